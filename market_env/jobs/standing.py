"""One pool in a replay: a queue, or standing bids that a mechanism clears whenever they change."""

import math
from typing import Final

from market_env.market.auction import Step, Supply
from market_env.market.node_map import FOREVER_S, Entry, NodeMap
from market_env.market.queue import Queue
from market_env.market.registry import Auctioneer, MechanismLike
from market_env.market.schedulers import Fifo
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MILLI
from scenarios.workload import JobPlan

MOST_SHOWN: Final = 64  # of a seat's waiting jobs, best first; no one clearing could start many more
PRIORITY_BAND: Final = 1e6  # without prices, a job's priority comes before its value


class Bidding:
    """How one seat bids in a replay, and what it has spent. The parameters are those of the `adaptive` strategy."""

    def __init__(self, multiple: float, running: float, budget: float, horizon_s: float) -> None:
        self.multiple = multiple
        self.running = running
        self.budget = budget
        self.horizon_s = horizon_s  # over which it means the budget to last
        self.spent = 0.0

    def paced(self, now_s: float) -> float:
        """Its multiple, less if it has spent ahead of the clock."""
        planned = self.budget * max(1.0 - now_s / self.horizon_s, 0.0)
        left = self.budget - self.spent
        return 0.0 if left <= 0.0 else self.multiple * (left / planned if left < planned else 1.0)


class Work:
    """One job's progress and outcome. Times are seconds, and -1 is never."""

    def __init__(self, entry: Entry, plan: JobPlan, seat: int) -> None:
        self.entry = entry
        self.plan = plan
        self.seat = seat
        self.rate = plan.value * HOUR_S / (plan.gpus * max(plan.duration_s, 1.0))  # dollars per GPU-hour
        self.children: list[int] = []
        self.parents_left = len(plan.parents)
        self.pool = -1
        self.step: Step | None = None  # its standing bid
        self.runs = 0  # rises at each start and stop, which makes an older ending void
        self.preemptions = 0
        self.ready_s = plan.arrival_s
        self.started_s = -1.0
        self.ended_s = -1.0
        self.since_s = 0.0  # when its present run began to do work
        self.done_s = 0.0  # before that run
        self.held_s = 0.0
        self.wasted_s = 0.0


class Desk:
    """Owns one pool's nodes, its waiting and running jobs, and what its seats pay."""

    def __init__(
        self, scenario: Scenario, pool: int, mechanism: MechanismLike, works: list[Work], bidding: list[Bidding]
    ) -> None:
        self.pool = pool
        self.name = list(scenario.pools)[pool]
        self.works = works
        self.bidding = bidding
        groups = [own for own in scenario.nodes if own.gpu == self.name]
        sizes = [own.gpus * MILLI for own in groups for _ in range(own.count)]
        self.auctioneer = Auctioneer(mechanism, scenario.market.params, scenario.site)
        own = self.auctioneer.mechanism
        self.queue: Queue | None = own.new_queue(sizes) if isinstance(own, Fifo) else None
        self.map = NodeMap(sizes, scenario.site.whole_nodes) if self.queue is None else self.queue.map
        self.posted_price = scenario.market.posted_price * groups[0].price_factor
        self.half_life_s = float(scenario.market.usage_half_life_s)
        asked = [0.0] * len(bidding)
        for work in works:
            asked[work.seat] += work.plan.gpus * work.plan.duration_s if work.plan.speeds[pool] else 0.0
        if any(spec.quota is not None for spec in scenario.seats.values()):
            horizon_s = scenario.ticks * scenario.tick_s
            asked = [
                own / horizon_s if spec.quota is None else spec.quota
                for own, spec in zip(asked, scenario.seats.values())
            ]
        self.shares = tuple([own / (sum(asked) or 1.0) for own in asked])
        self.waiting: list[list[Work]] = [[] for _ in bidding]  # by seat, highest bid first
        self.running: dict[int, Work] = {}
        self.usage = [0.0] * len(bidding)  # GPU-hours, fading
        self.held_milli = [0] * len(bidding)
        self.rent = [0.0] * len(bidding)  # dollars an hour, as last cleared
        self.asked_milli = 0  # waiting and running
        self.changed = False
        self.now_s = 0.0
        self.counts_busy = False  # which costs time
        self.node_busy_s = [0.0] * len(sizes)  # time with any job on it

    def advance(self, now_s: float) -> None:
        """Charge the rent since the last time. A seat that runs out bids nothing from then on."""
        hours, self.now_s = (now_s - self.now_s) / HOUR_S, now_s
        for node in range(len(self.node_busy_s) if self.counts_busy else 0):
            self.node_busy_s[node] += hours * HOUR_S if self.map.free[node] < self.map.sizes[node] else 0.0
        if self.queue is not None:
            self.queue.advance(now_s)
            return
        kept = math.pow(0.5, hours * HOUR_S / self.half_life_s)
        faded_hours = (1.0 - kept) * self.half_life_s / (HOUR_S * math.log(2.0))
        for seat, own in enumerate(self.bidding):
            self.usage[seat] = self.usage[seat] * kept + self.held_milli[seat] * faded_hours / MILLI
            if self.rent[seat]:
                own.spent = min(own.spent + self.rent[seat] * hours, own.budget)
                if own.spent >= own.budget:
                    for work in self.waiting[seat] + [work for work in self.running.values() if work.seat == seat]:
                        self._bid(work)
                    self.changed = True

    def next_change_s(self) -> float:
        """When it must be cleared although no job came or went."""
        return FOREVER_S if self.queue is None else self.queue.next_change_s()

    def _bid(self, work: Work) -> float:
        own, running = self.bidding[work.seat], bool(work.entry.nodes)
        price = max(work.plan.priority + 1000.0, 0.0) * PRIORITY_BAND + work.rate
        if self.auctioneer.priced:
            price = work.rate * work.plan.speeds[self.pool] * own.paced(self.now_s) * (own.running if running else 1.0)
        age_s = self.now_s - work.ready_s
        work.step = Step(
            seat=work.seat,
            milli_gpus=work.entry.milli,
            price=price,
            whole=True,
            running=running,
            age_s=age_s,
            job=work.entry.ticket,
        )
        return price

    def submit(self, work: Work) -> None:
        """A job is ready, or has been preempted."""
        self.asked_milli += work.entry.milli
        self.changed = True
        if self.queue is not None:
            self.queue.submit(work.entry)
            return
        self.map.cut(work.entry)
        price, own = self._bid(work), self.waiting[work.seat]
        low, high = 0, len(own)
        while low < high:
            middle = (low + high) // 2
            step = own[middle].step
            low, high = (middle + 1, high) if step is not None and step.price >= price else (low, middle)
        own.insert(low, work)

    def waiting_of(self, seat: int) -> list[Work]:
        """The first few."""
        if self.queue is None:
            return self.waiting[seat][:MOST_SHOWN]
        return [self.works[own.id] for own in self.queue.waiting if self.works[own.id].seat == seat][: 4 * MOST_SHOWN]

    def force_start(self, work: Work) -> None:
        """Start a waiting job that fits, out of turn."""
        nodes = self.map.find(work.entry, self.map.free)
        if self.queue is None:
            self.waiting[work.seat].remove(work)
            self.map.take(work.entry, nodes)
            self._bid(work)
        else:
            self.queue.waiting.remove(work.entry)
            self.queue.start(work.entry, nodes)
        self._began(work)

    def _began(self, work: Work) -> None:
        work.entry.started_s = self.now_s
        self.running[work.entry.id] = work
        self.held_milli[work.seat] += work.entry.milli

    def _ended(self, work: Work, end_s: float) -> None:
        del self.running[work.entry.id]
        self.held_milli[work.seat] -= work.entry.milli
        self.asked_milli -= work.entry.milli
        work.held_s += end_s - work.entry.started_s
        self.changed = True

    def finish(self, work: Work, end_s: float) -> None:
        """Take a running job off its nodes."""
        if self.queue is None:
            self.map.release(work.entry)
        else:
            self.queue.finish(work.entry)
        self._ended(work, end_s)

    def clear(self) -> tuple[list[Work], list[Work]]:
        """The jobs that start now, and those that are stopped for them."""
        if self.queue is None:
            return self._auction() if self.changed else ([], [])
        started = [self.works[entry.id] for entry in self.queue.schedule()]
        stopped = [self.works[entry.id] for entry in self.queue.stopped]
        for work in stopped:
            self._ended(work, self.now_s)
        for work in started:
            self._began(work)
        return started, stopped

    def _auction(self) -> tuple[list[Work], list[Work]]:
        """A winner starts if it fits on the nodes. A loser runs on, at its bid, unless a winner needs its place."""
        self.changed = False
        waiting = [work for own in self.waiting for work in own[:MOST_SHOWN]]
        if not waiting and not self.auctioneer.priced:
            return [], []
        works = list(self.running.values()) + waiting
        steps = [work.step for work in works if work.step is not None]
        supply = Supply(
            milli_gpus=self.map.total_milli,
            posted_price=self.posted_price,
            shares=self.shares,
            usage=tuple(self.usage),
            now_s=self.now_s,
            pool=self.name,
            node_room=tuple(self.map.free),
        )
        prices = [-1.0] * len(works)
        for award in self.auctioneer.run(steps, supply):
            prices[award.step] = award.price
        first = len(works) - len(waiting)
        losers = [works[at].entry for at in reversed(range(first)) if prices[at] < 0.0]
        started, stopped = list[Work](), list[Work]()
        for at in sorted(
            [at for at in range(first, len(works)) if prices[at] >= 0.0], key=lambda at: -steps[at].milli_gpus
        ):
            work = works[at]
            fits = bool(self.map.find(work.entry, self.map.free))
            for victim in [] if fits else self.map.victims(work.entry, losers):
                losers.remove(victim)
                self.finish(self.works[victim.id], self.now_s)
                stopped.append(self.works[victim.id])
                fits = True
            if fits:
                self.force_start(work)
                started.append(work)
        self.rent = [0.0] * len(self.bidding)
        for at, work in enumerate(works if self.auctioneer.priced else []):
            if work.entry.nodes:
                self.rent[work.seat] += work.plan.gpus * (prices[at] if prices[at] >= 0.0 else steps[at].price)
        return started, stopped
