"""The outside cloud. Work there holds nothing in the cluster, and its bill is a real cost."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.core.ledger import CLOUD, CLOUD_SPOT
from market_env.core.seat import Seat
from market_env.jobs.job import COMPLETED, EPSILON_S, PAUSED, Job
from market_env.jobs.scheduler import Scheduler
from market_env.market.pool import Pool
from market_env.orders import rent_cloud
from scenarios.randomness import Redraws, redraw, stream
from scenarios.schema.open_markets import Cloud as CloudSpec
from scenarios.units import HOUR_S, MICROS, MILLI, rent_micros

NO_NODE: Final = -1  # in the table of runs


def _spells(spec: CloudSpec, seed: int, pool: str, ticks: int, tick_s: float, redraws: Redraws) -> list[bool]:
    """Whether interruptible capacity is there in each tick: a chain of two states."""
    name = f"cloud/{pool}"
    rng = stream(seed, name)
    up = rng.random() < spec.up_s / (spec.up_s + spec.down_s)
    spells = list[bool]()
    leaves = tick_s / spec.up_s
    returns = tick_s / spec.down_s
    for tick in range(ticks):
        spells.append(up)
        redraw(rng, name, redraws, tick + 1)
        up = up != (rng.random() < (leaves if up else returns))
    return spells


@mypyc_attr(serializable=True)
class Cloud:
    """Owns the jobs that run outside. It takes, once the cluster has placed its own, those that were ordered to it."""

    def __init__(self, spec: CloudSpec, scheduler: Scheduler, seed: int, ticks: int, redraws: Redraws) -> None:
        self.scheduler = scheduler
        self.book = scheduler.book
        self.tick_s = scheduler.tick_s
        self.startup_s = float(spec.startup_s)
        listed = [spec.prices.get(pool.name) for pool in scheduler.pools]
        self.on_demand = [0.0 if prices is None else float(prices.on_demand) for prices in listed]  # by pool; 0 is none
        self.interruptible = [0.0 if prices is None else float(prices.interruptible or 0.0) for prices in listed]
        self.up = [_spells(spec, seed, pool.name, ticks, self.tick_s, redraws) for pool in scheduler.pools]
        self.ordered: list[tuple[Seat, rent_cloud, Job | None, Pool]] = []
        self.running: list[Job] = []

    def price(self, pool: int, interruptible: bool, tick: int) -> float:
        """Dollars per GPU-hour, or 0 if there is none to be had."""
        if interruptible:
            return self.interruptible[pool] if self.up[pool][tick] else 0.0
        return self.on_demand[pool]

    def take(self, seat: Seat, order: rent_cloud, tick: int) -> None:
        """Note an order for after the auctions, or refuse it."""
        scheduler = self.scheduler
        job = None
        pool = None
        service = scheduler.services[seat.index]
        if order.job is not None:
            job = self.book.ready_job(seat, order.job, order)
            if job is not None and job.cloud_pool >= 0 and order.pool is None:
                pool = scheduler.pools[job.cloud_pool]
            elif job is not None:
                pool = self.book.pool_for(job, order.pool, scheduler.pools, order)
        elif service is not None and service.deployed and order.replicas:
            pool = service.pool
        else:
            seat.refuse(order, "unsuitable", "name a job, or replicas of a service that is deployed")
        if pool is not None and self.price(pool.index, order.interruptible, tick) == 0.0:
            seat.refuse(
                order, "unavailable", f"the cloud has no {'interruptible ' * order.interruptible}{pool.name} now"
            )
        elif pool is not None:
            self.ordered.append((seat, order, job, pool))

    def run(self, seats: list[Seat], tick: int) -> None:
        """Run what was ordered and can be paid for. A job that was there and is not kept there is preempted."""
        for seat in seats:
            for holding in seat.holdings:
                holding.cloud_milli_s = 0.0
        before = self.running
        self.running = []
        served: set[int] = set()
        for seat, order, job, pool in self.ordered:
            if job is not None:
                if job.ran_tick != tick and job.delayed_tick != tick and job.status < COMPLETED:
                    self._run_job(job, order, pool, tick)
            elif seat.index not in served:
                served.add(seat.index)
                self._top_up(seat, order, pool, tick)
        self.ordered = []
        for job in before:
            if job.cloud_pool >= 0 and job.ran_tick != tick and job.status < COMPLETED:
                job.stop(self.book.checkpoint_s, "was stopped in the cloud")
        for seat, service in zip(seats, self.scheduler.services):
            if service is not None and seat.index not in served:
                service.keep_outside(0, 0.0)

    def _paid(self, seat: Seat, order: rent_cloud, pool: Pool, milli: int, seconds: float, tick: int) -> bool:
        bill = rent_micros(self.price(pool.index, order.interruptible, tick), milli, seconds)
        if bill > seat.available():
            seat.refuse(
                order, "over_budget", f"it costs ${bill / MICROS:,.2f} and ${seat.available() / MICROS:,.2f} is left"
            )
            return False
        ledger = self.book.ledger
        hours = milli * seconds / (MILLI * HOUR_S)
        ledger.post(seat.account, ledger.outside, CLOUD_SPOT if order.interruptible else CLOUD, bill, pool.name, hours)
        seat.holdings[pool.index].cloud_milli_s += milli * seconds
        seat.gpu_hours += hours
        seat.fill(order, milli, self.price(pool.index, order.interruptible, tick))
        return True

    def _top_up(self, seat: Seat, order: rent_cloud, pool: Pool, tick: int) -> None:
        service = self.scheduler.services[seat.index]
        assert service is not None
        count = max(min(order.replicas, service.replica_cap) - len(service.placed), 0)
        if not self._paid(seat, order, pool, count * service.demand.milli, self.tick_s, tick):
            count = 0
        if order.interruptible != service.interruptible:  # those are other machines
            service.keep_outside(0, 0.0)
        service.interruptible = order.interruptible
        service.keep_outside(count, tick * self.tick_s + self.startup_s + service.hosting.startup_s)

    def _run_job(self, job: Job, order: rent_cloud, pool: Pool, tick: int) -> None:
        book = self.book
        now_s = tick * self.tick_s
        speed = job.speeds[pool.index]
        if job.cloud_pool >= 0 and (job.cloud_pool != pool.index or job.interruptible != order.interruptible):
            job.stop(book.checkpoint_s, "moved to other machines in the cloud")
        setup_s = job.setup_s if job.cloud_pool >= 0 else self.startup_s + (book.restart_s if job.done_s > 0.0 else 0.0)
        needed_s = setup_s + job.remaining_s() / speed
        seconds = min(needed_s, self.tick_s)
        if not self._paid(job.seat, order, pool, job.milli, seconds, tick):
            return
        job.credit(0, rent_micros(self.price(pool.index, order.interruptible, tick), job.milli, seconds))
        job.status = PAUSED
        job.cloud_pool = pool.index
        job.interruptible = order.interruptible
        job.ran_tick = tick
        job.started_s = now_s if job.started_s < 0.0 else job.started_s
        job.setup_s = max(setup_s - seconds, 0.0)
        job.wasted_gpu_s += (setup_s - job.setup_s) * job.gpus
        job.done_s = min(job.done_s + max(seconds - setup_s, 0.0) * speed, job.duration_s)
        job.furthest_s = max(job.furthest_s, job.done_s)
        if self.scheduler.runner.keep_runs:
            self.scheduler.runner.runs.append((job.name, pool.index, NO_NODE, now_s, now_s + seconds))
        if needed_s <= self.tick_s + EPSILON_S:
            self.scheduler.conclude(job, now_s + seconds)
        else:
            self.running.append(job)
