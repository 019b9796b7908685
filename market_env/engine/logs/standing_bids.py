"""One pool in a replay: a queue, or standing bids that a mechanism clears whenever they change."""

import math
from typing import Final

from librt.vecs import vec

from market_env.clearing.auctioneer import Auctioneer
from market_env.clearing.resolving import mechanism_of
from market_env.engine.logs.work import Bidding, Work
from market_env.market.auction import Step, Supply
from market_env.market.quotas import quota_shares
from market_env.schedulers.node_map import FOREVER_S, NodeMap
from market_env.schedulers.queue import Queue
from market_env.schedulers.schedulers import Fifo, node_kinds
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MILLI

MOST_SHOWN: Final = 64  # of a seat's waiting jobs, best first; no one clearing could start many more
PRIORITY_BAND: Final = 1e6  # without prices, a job's priority comes before its value
LOWEST_PRIORITY: Final = -1000.0


class Desk:
    """Owns one pool's nodes, its waiting and running jobs, and what its seats pay."""

    def __init__(self, scenario: Scenario, pool: int, works: list[Work], bidding: list[Bidding]) -> None:
        self.pool = pool
        self.name = list(scenario.pools)[pool]
        self.works = works
        self.bidding = bidding
        groups = [group for group in scenario.nodes if group.gpu == self.name]
        sizes = [group.gpus * MILLI for group in groups for _ in range(group.count)]
        self.auctioneer = Auctioneer(mechanism_of(scenario), scenario, self.name)
        mechanism = self.auctioneer.mechanism
        self.queue: Queue | None = mechanism.new_queue(sizes) if isinstance(mechanism, Fifo) else None
        self.map = NodeMap(sizes, scenario.site.whole_nodes, node_kinds(scenario, self.name))
        if self.queue is not None:
            self.map = self.queue.map
        price_factor = groups[0].price_factor if self.auctioneer.priced else 0.0
        self.posted_price = scenario.market.posted_price * price_factor
        self.reserve = scenario.market.reserve.mean * price_factor
        self.half_life_s = float(scenario.market.usage_half_life_s)
        self.shares = quota_shares(scenario, [work.plan for work in works], pool, {})

        self.waiting: list[list[Work]] = [[] for _ in bidding]  # by seat, highest bid first
        self.running: dict[int, Work] = {}
        self.usage = [0.0] * len(bidding)  # GPU-hours, fading
        self.held_milli = [0] * len(bidding)
        self.rent = vec[float]([0.0] * len(bidding))  # dollars an hour, as last cleared
        self.asked_milli = 0  # waiting and running
        self.changed = False  # since the last auction
        self.now_s = 0.0
        self.measured_s = (scenario.measured_ticks or scenario.ticks) * float(scenario.tick_s)
        self.busy_milli_s = 0.0  # up to then
        self.counts_busy = False  # which costs time
        self.node_busy_s = [0.0] * len(sizes)  # time with any job on it

    def advance(self, now_s: float) -> None:
        """Move to a new time, and charge the rent since the last."""
        elapsed_s = now_s - self.now_s
        self.now_s = now_s
        if self.counts_busy:
            for node in range(len(self.node_busy_s)):
                if self.map.free[node] < self.map.sizes[node]:
                    self.node_busy_s[node] += elapsed_s
        if self.queue is not None:
            self.queue.advance(now_s)
            return
        kept = math.pow(0.5, elapsed_s / self.half_life_s)
        faded_hours = (1.0 - kept) * self.half_life_s / (HOUR_S * math.log(2.0))
        for seat in range(len(self.bidding)):
            self.usage[seat] = self.usage[seat] * kept + self.held_milli[seat] * faded_hours / MILLI
            if self.rent[seat]:
                self._charge(seat, self.rent[seat] * elapsed_s / HOUR_S)

    def _charge(self, seat: int, dollars: float) -> None:
        """A seat that runs out bids nothing from then on."""
        bidder = self.bidding[seat]
        bidder.spent = min(bidder.spent + dollars, bidder.budget)
        if bidder.spent >= bidder.budget:
            for work in self.waiting[seat] + [work for work in self.running.values() if work.seat == seat]:
                self._bid(work)
            self.changed = True

    def next_change_s(self) -> float:
        """When it must be cleared although no job came or went."""
        return FOREVER_S if self.queue is None else self.queue.next_change_s()

    def _bid(self, work: Work) -> None:
        bidder = self.bidding[work.seat]
        if self.auctioneer.priced:
            price = work.value_per_gpu_hour * work.plan.speeds[self.pool] * bidder.paced(self.now_s)
            if work.is_running():
                price *= bidder.running
        else:
            price = max(work.plan.priority - LOWEST_PRIORITY, 0.0) * PRIORITY_BAND + work.value_per_gpu_hour
        work.step = Step(
            seat=work.seat,
            milli_gpus=work.entry.milli,
            price=price,
            whole=True,
            running=work.is_running(),
            age_s=self.now_s - work.ready_s,
            job=work.entry.ticket,
        )

    def submit(self, work: Work) -> None:
        """A job is ready, or has been preempted."""
        self.asked_milli += work.entry.milli
        self.changed = True
        if self.queue is not None:
            self.queue.submit(work.entry)
            return
        self.map.cut(work.entry)
        self._bid(work)
        waiting = self.waiting[work.seat]
        low = 0
        high = len(waiting)
        while low < high:  # to the place behind every bid that is as high
            middle = (low + high) // 2
            if waiting[middle].step.price >= work.step.price:
                low = middle + 1
            else:
                high = middle
        waiting.insert(low, work)

    def waiting_of(self, seat: int) -> list[Work]:
        """The first few of a seat's waiting jobs."""
        if self.queue is None:
            return self.waiting[seat][:MOST_SHOWN]
        queued = [self.works[entry.id] for entry in self.queue.waiting]
        return [work for work in queued if work.seat == seat][: 4 * MOST_SHOWN]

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
        self.busy_milli_s += work.entry.milli * max(min(end_s, self.measured_s) - work.entry.started_s, 0.0)
        self.changed = True

    def finish(self, work: Work, end_s: float) -> None:
        """Take a running job off its nodes."""
        if self.queue is None:
            self.map.release(work.entry)
        else:
            self.queue.finish(work.entry)
        self._ended(work, end_s)

    def needs_lottery(self) -> bool:
        """Whether there is an auction to hold. A queue has an order of its own."""
        return self.queue is None and self.changed

    def clear(self, lottery: list[int]) -> tuple[list[Work], list[Work]]:
        """The jobs that start now, and those that are stopped for them."""
        if self.queue is None:
            return self._auction(lottery) if self.changed else ([], [])
        started = [self.works[entry.id] for entry in self.queue.schedule()]
        stopped = [self.works[entry.id] for entry in self.queue.stopped]
        for work in stopped:
            self._ended(work, self.now_s)
        for work in started:
            self._began(work)
        return started, stopped

    def _auction(self, lottery: list[int]) -> tuple[list[Work], list[Work]]:
        """A winner starts if it fits on the nodes. A loser runs on, at its bid, unless a winner needs its place."""
        self.changed = False
        if not self.auctioneer.priced and not any(self.waiting):
            return [], []
        bidders = self._bidders(lottery)
        started: list[Work] = []
        stopped: list[Work] = []
        # Where jobs are kept to some nodes, each such zone has its own auction, the smallest first.
        for zone in sorted(range(len(self.map.zones)), key=lambda zone: len(self.map.zones[zone])):
            rivals = [work for work in bidders if work.entry.zone == zone] if self.map.kinds else bidders
            if rivals:
                self._award(rivals, self._room_in(zone))
                winners = [work for work in rivals if work.has_won and not work.is_running()]
                if winners:
                    self._start_winners(winners, started, stopped)
        if self.auctioneer.priced:
            self.rent = vec[float]([0.0] * len(self.bidding))
            for work in self.running.values():
                self.rent[work.seat] += work.plan.gpus * work.price_paid
        return started, stopped

    def _room_in(self, zone: int) -> int:
        """Its nodes' thousandths, less what the jobs of other zones hold on them."""
        if not self.map.kinds:
            return self.map.total_milli
        held = sum([sum(work.entry.parts) for work in self.running.values() if work.entry.zone == zone])
        return held + sum([self.map.free[node] for node in self.map.zones[zone]])

    def _bidders(self, lottery: list[int]) -> list[Work]:
        """The jobs whose bids meet the reserve, seat by seat in the lottery's order."""
        by_seat: list[list[Work]] = [[] for _ in self.bidding]
        for work in self.running.values():
            by_seat[work.seat].append(work)
        bidders: list[Work] = []
        for seat in lottery:
            for work in by_seat[seat] + self.waiting[seat][:MOST_SHOWN]:
                if work.step.price < self.reserve:
                    self._bid(work)  # its seat may have saved enough since
                work.has_won = False
                work.price_paid = work.step.price
                if work.step.price >= self.reserve:
                    bidders.append(work)
        return bidders

    def _award(self, bidders: list[Work], room_milli: int) -> None:
        supply = Supply(
            milli_gpus=room_milli,
            reserve=self.reserve,
            posted_price=self.posted_price,
            shares=self.shares,
            usage=tuple(self.usage),
            now_s=self.now_s,
            pool=self.name,
            node_room=tuple(self.map.free),
        )
        for award in self.auctioneer.run([work.step for work in bidders], supply):
            winner = bidders[award.step]
            winner.has_won = True
            winner.price_paid = award.price

    def _start_winners(self, winners: list[Work], started: list[Work], stopped: list[Work]) -> None:
        """The largest first. Room is made by stopping the losers that started last."""
        zone = winners[0].entry.zone
        losers = [work.entry for work in self.running.values() if not work.has_won and work.entry.zone == zone]
        losers.reverse()
        for work in sorted(winners, key=lambda winner: -winner.entry.milli):
            if not self.map.find(work.entry, self.map.free):
                victims = self.map.victims(work.entry, losers)
                if not victims:
                    continue
                for victim in victims:
                    losers.remove(victim)
                    self.finish(self.works[victim.id], self.now_s)
                    stopped.append(self.works[victim.id])
            self.force_start(work)
            started.append(work)
