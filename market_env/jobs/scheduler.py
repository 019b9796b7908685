"""Runs a tick's work on the GPUs that each seat holds."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.clearing.auctioneer import Auctioneer
from market_env.core.seat import Seat
from market_env.core.sorting import descending
from market_env.jobs.job import BLOCK_ENDED, COMPLETED, EPSILON_S, NODE_FAILED, RUNNING, Job
from market_env.jobs.rules import ranked
from market_env.jobs.runner import Runner
from market_env.market.pool import Pool
from market_env.orders import delay_job, schedule_job
from market_env.serving.service import Service

NO_REQUESTS: Final[list[tuple[Job, schedule_job]]] = []


@final
@mypyc_attr(serializable=True)
class Scheduler:
    """GPUs go to jobs that won them, then to `schedule_job` orders, then to the service, then by the rule."""

    def __init__(
        self, runner: Runner, pools: list[Pool], services: list[Service | None], rules: list[str], tick_s: float
    ) -> None:
        self.runner = runner
        self.book = runner.book
        self.pools = pools
        self.services = services
        self.rules = rules
        self.tick_s = tick_s
        self.tick: i64 = 0
        # By pool, if the mechanism is a queue. It then chooses the nodes, and no seat hands GPUs on within a tick.
        self.queues: list[Auctioneer] = []
        self.requested: dict[int, list[tuple[Job, schedule_job]]] = {}  # by seat, for this tick
        self.candidates: list[list[Job] | None] = []  # by seat, once it has had GPUs free in this tick
        self.endings: list[Job] = []  # those that end within this tick, the latest first

    def request(self, seat: Seat, order: schedule_job) -> None:
        """Note a `schedule_job` for this tick."""
        job = self.book.ready_job(seat, order.job, order)
        if job is not None and self.book.pool_for(job, order.pool, self.pools, order) is not None:
            self.requested.setdefault(seat.index, []).append((job, order))

    def delay(self, seat: Seat, order: delay_job, tick: int) -> None:
        """Keep a job from running in this tick."""
        job = self.book.own_job(seat, order.job, order)
        if job is not None:
            job.delayed_tick = tick

    def run(self, lottery: list[Seat], tick: int) -> None:
        """Choose each seat's work, preempt the rest, place it, and run to the tick's end."""
        runner = self.runner
        now_s = tick * self.tick_s
        end_s = (tick + 1) * self.tick_s
        self.tick = tick
        self.candidates = [None] * len(lottery)
        runner.tick_start_s = now_s
        runner.tick_end_s = end_s
        starts: list[Job] = []
        for seat in lottery:
            self._choose(seat, starts, now_s)
        self.requested.clear()
        for job in runner.running():
            if job.chosen_tick != tick:
                runner.preempt(job, now_s, "was preempted")
        runner.migrate_ordered()
        runner.may_migrate = True
        self._place(starts, lottery, now_s)
        runner.may_migrate = False

        for job in runner.running():
            runner.set_speed(job)
            self._watch(job)
        while self.endings:
            job = self.endings.pop()
            self._finish(job, job.ends_s)
        for job in runner.running():
            runner.advance(job, end_s)

    def _choose(self, seat: Seat, starts: list[Job], now_s: float) -> None:
        for pool, holding in enumerate(seat.holdings):
            holding.free = holding.held
            holding.idle_milli_s = holding.held * self.tick_s
            for position in range(holding.win_count):
                win = holding.wins[position]
                winner = self.book.all[win.job]
                winner.credit(0, win.rent)
                self._claim(winner, pool, starts, now_s)
        for job, order in self.requested.get(seat.index, NO_REQUESTS):
            pool = self._roomy_pool(job, order.pool)
            if job.chosen_tick != self.tick and (pool < 0 or not self._claim_held(job, pool, starts, now_s)):
                seat.refuse(order, "not_held", f"{job.name} is delayed, or you lack {job.gpus:g} free GPUs")
        service = self.services[seat.index]
        if service is not None:
            service.claim(self.tick_s)
        for job in self._waiting(seat, now_s):
            pool = self._roomy_pool(job, None)
            if pool >= 0:
                self._claim_held(job, pool, starts, now_s)

    def _claim_held(self, job: Job, pool: i64, starts: list[Job], now_s: float) -> bool:
        """As `_claim`, on GPUs that were not won for this job. Its share of their cost is what they would sell for."""
        claimed = self._claim(job, pool, starts, now_s)
        if claimed:
            job.credit(0, self.pools[pool].rent(self.pools[pool].price, job.milli))
        return claimed

    def _claim(self, job: Job, pool: i64, starts: list[Job], now_s: float) -> bool:
        holding = job.seat.holdings[pool]
        if not self._may_be_chosen(job) or job.milli > holding.free:
            return False
        self._use(job, pool, -1, now_s)
        job.chosen_tick = self.tick
        if job.pool != pool:
            if job.status == RUNNING:
                self.runner.preempt(job, now_s, "moved to another pool")
            job.next_pool = pool
            starts.append(job)
        return True

    def _use(self, job: Job, pool: i64, sign: i64, now_s: float) -> None:
        holding = job.seat.holdings[pool]
        milli = job.milli if sign > 0 else -job.milli
        holding.free += milli
        holding.idle_milli_s += milli * (self.runner.tick_end_s - now_s)

    def _waiting(self, seat: Seat, now_s: float) -> list[Job]:
        """In rule order, the jobs that could use the seat's free GPUs and still be on time."""
        most_free: i64 = 0
        for holding in seat.holdings:
            most_free = max(most_free, holding.free)
        if most_free == 0:
            return []
        restart_s = self.book.restart_s
        waiting = [
            job
            for job in self._candidates(seat)
            if job.milli <= most_free
            and self._may_be_chosen(job)
            and job.cloud_pool < 0  # only an order brings it back
            and now_s + job.needs_s(restart_s) <= job.deadline_s + EPSILON_S
        ]
        return ranked(waiting, self.rules[seat.index], now_s, self.tick_s, restart_s)

    def _may_be_chosen(self, job: Job) -> bool:
        return job.ready() and job.chosen_tick != self.tick and job.delayed_tick != self.tick

    def _candidates(self, seat: Seat) -> list[Job]:
        """In order of arrival, every job of the seat's that may be chosen, and some that no longer may."""
        candidates = self.candidates[seat.index]
        if candidates is None:
            candidates = [job for job in self.book.open[seat.index] if self._may_be_chosen(job)]
            self.candidates[seat.index] = candidates
        return candidates

    def _add_candidates(self, parent: Job) -> None:
        """The children that its completion has made ready."""
        for index in parent.children:
            child = self.book.all[index]
            candidates = self.candidates[child.seat.index]
            if candidates is not None and child.ready():
                place = len(candidates)
                while place and candidates[place - 1].arrival_number > child.arrival_number:
                    place -= 1
                candidates.insert(place, child)

    def _roomy_pool(self, job: Job, name: str | None) -> i64:
        """Among the seat's pools with room: where the job is running, else where it is fastest. Else -1."""
        best: i64 = -1
        best_speed = 0.0
        for pool, holding in enumerate(job.seat.holdings):
            if holding.free >= job.milli and (name is None or name == self.pools[pool].name):
                if pool == job.pool:
                    return pool
                if job.speeds[pool] > best_speed:
                    best = pool
                    best_speed = job.speeds[pool]
        return best

    def _place(self, starts: list[Job], lottery: list[Seat], now_s: float) -> None:
        if len(starts) > 1:
            starts = [starts[index] for index in descending(vec[float]([job.gpus for job in starts]))]
        unplaced: list[Job] = []
        for job in starts:
            pool = job.next_pool
            given = self.queues[pool].nodes_given_to(job.index) if self.queues else None
            if not self.runner.start(job, pool, now_s, given):
                unplaced.append(job)
        for seat in lottery:
            service = self.services[seat.index]
            if service is not None:
                service.place(self.runner.cluster, self.tick)
        for job in unplaced:
            self._use(job, job.next_pool, 1, now_s)
            self.runner.cluster.undelivered_gpu_s += job.gpus * self.tick_s
            job.seat.tell("no_room", f"{job.name} found no room on the nodes")
        for job in unplaced:
            self._hand_on(job.seat, now_s)

    def _watch(self, job: Job) -> None:
        job.ran_tick = self.tick
        finish_s = job.finish_s()
        if finish_s <= self.runner.tick_end_s + EPSILON_S:
            job.ends_s = min(finish_s, self.runner.tick_end_s)
            self.endings.insert(self._place_among_endings(job), job)

    def _place_among_endings(self, job: Job) -> i64:
        """By bisection. Of two that end together, the earlier in the workload ends first."""
        low: i64 = 0
        high: i64 = len(self.endings)
        while low < high:
            middle = (low + high) >> 1
            other = self.endings[middle]
            if other.ends_s > job.ends_s or (other.ends_s == job.ends_s and other.index > job.index):
                low = middle + 1
            else:
                high = middle
        return low

    def _finish(self, job: Job, now_s: float) -> None:
        self.runner.advance(job, now_s)
        self._use(job, job.pool, 1, now_s)
        self.runner.remove(job, now_s)
        self.conclude(job, now_s)
        if now_s < self.runner.tick_end_s - EPSILON_S:
            for started in self._hand_on(job.seat, now_s):
                self._watch(started)

    def conclude(self, job: Job, now_s: float) -> None:
        """Its work is done, in time or not."""
        if now_s > job.deadline_s + EPSILON_S:
            self.book.miss(job, now_s)
        else:
            self.book.complete(job, now_s)
            self._add_candidates(job)
            service = self.services[job.seat.index]
            if job.plan.deploy is not None and service is not None:
                service.upgrade = job.plan.deploy

    def _hand_on(self, seat: Seat, now_s: float) -> list[Job]:
        """Start waiting jobs on GPUs that have come free within the tick."""
        started: list[Job] = []
        if self.queues:
            return started
        for job in self._waiting(seat, now_s):
            pool = self._roomy_pool(job, None)
            if pool >= 0 and self.runner.start(job, pool, now_s):
                self._use(job, pool, -1, now_s)
                job.chosen_tick = self.tick
                started.append(job)
        return started

    def settle(self, seat: Seat) -> None:
        """Miss what is late, or everything if the seat is bankrupt, and count delays."""
        end_s = self.runner.tick_end_s
        for job in self.book.open[seat.index]:
            if job.status < COMPLETED and (job.deadline_s <= end_s + EPSILON_S or seat.bankrupt):
                if job.status == RUNNING:
                    self.runner.remove(job, end_s)
                self.book.miss(job, end_s)
            elif job.ran_tick != self.tick and job.ready() and job.ready_s < end_s:
                job.delays += 1

    def lose_failed_nodes(self) -> None:
        """Preempt the jobs, and drop the replicas, that touch a failed node."""
        for job in self.runner.running():
            gone = [self.runner.cluster.machines[slot.node.index] for slot in job.slots if slot.node.failed]
            if gone and all(machine.absent for machine in gone):
                job.saved_s = job.done_s  # the end of a block is known in advance
                self.runner.preempt(job, self.runner.tick_end_s, BLOCK_ENDED)
            elif gone:
                self.runner.preempt(job, self.runner.tick_end_s, NODE_FAILED)
        for service in self.services:
            if service is not None:
                service.lose_failed_nodes()
