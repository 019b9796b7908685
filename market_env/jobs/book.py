"""Every job of an episode: arrivals, completions, misses and what each is worth."""

from collections.abc import Callable
from typing import final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.cluster.node import Demand, gang_demand
from market_env.core.ledger import JOB_VALUE, MISS_PENALTY, Ledger
from market_env.core.seat import Seat
from market_env.jobs.job import COMPLETED, EPSILON_S, MISSED, RUNNING, Job, link
from market_env.market.pool import Pool, find_pool
from market_env.orders import Order
from market_env.serving.backend import Backend
from market_env.serving.batch import time_batch
from scenarios.job_plan import JobPlan
from scenarios.randomness import Redraws
from scenarios.schema.scenario import Scenario
from scenarios.units import micros, to_milli
from scenarios.vectors import zeros
from scenarios.workload import draw_jobs, first_tick


def _demand_of(plan: JobPlan, latest_of_size: dict[int, Job]) -> Demand:
    """That of the last job of this size, if it asked for the same. Shared, demands stay in the CPU's cache."""
    like = latest_of_size.get(to_milli(plan.gpus))
    if like is not None and like.plan.cpus == plan.cpus and like.plan.ram_gb == plan.ram_gb:
        return like.demand
    return gang_demand(plan.gpus, plan.cpus, plan.ram_gb)


@final
@mypyc_attr(serializable=True)
class JobBook:
    """Owns every job's outcome, and posts its value or its penalty."""

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        seats: list[Seat],
        ledger: Ledger,
        backend: Callable[[], Backend] | None = None,
        redraws: Redraws = (),
    ) -> None:
        rules = scenario.job_rules
        tick_s: float = scenario.tick_s
        self.ledger = ledger
        self.checkpoint_s = rules.checkpoint_s
        self.restart_s = rules.restart_s
        self.miss_penalty = rules.miss_penalty
        owners = {seat.name: seat for seat in seats}
        self.all: list[Job] = []
        self.arrivals: dict[int, list[Job]] = {}
        before: JobPlan | None = None
        latest_of_size: dict[int, Job] = {}
        arriving: list[Job] = []
        for plan in draw_jobs(scenario, seed, redraws):
            if plan.batch is not None:
                time_batch(plan, plan.batch, list(scenario.pools), backend)
            if before is None or plan.arrival_s != before.arrival_s:
                arriving = self.arrivals.setdefault(first_tick(plan.arrival_s, tick_s), [])
            job = Job(len(self.all), plan, owners[plan.seat], _demand_of(plan, latest_of_size))
            latest_of_size[job.milli] = job
            self.all.append(job)
            arriving.append(job)
            before = plan
        link(self.all)
        self.arrived: i64 = 0
        self.workflow_numbers: list[dict[int, int]] = [{} for _ in seats]  # by seat, in order of arrival
        self.open: list[list[Job]] = [[] for _ in seats]  # by seat; ended ones leave when the tick is settled
        self.open_by_name: list[dict[str, Job] | None] = [None] * len(seats)  # made in a tick if an order names a job

    def arrive(self, tick: int, now_s: float) -> None:
        """Open the jobs that are first seen in this tick. A bankrupt's are missed at once."""
        for job in self.arrivals.get(tick) or []:
            job.arrived = True
            job.arrival_number = self.arrived
            self.arrived += 1
            numbers = self.workflow_numbers[job.seat.index]
            job.workflow_number = numbers.setdefault(job.plan.workflow, len(numbers))
            if job.status == MISSED:
                self._charge_miss(job, now_s)
            elif job.seat.bankrupt:
                self.miss(job, now_s)
            else:
                job.open_position = len(self.open[job.seat.index])
                self.open[job.seat.index].append(job)

    def tidy(self, seat: Seat) -> None:
        """Drop a seat's ended jobs from its open ones."""
        self.open_by_name[seat.index] = None
        jobs = self.open[seat.index]
        kept: i64 = 0
        for job in jobs:
            if job.status < COMPLETED:
                jobs[kept] = job
                job.open_position = kept
                kept += 1
            else:
                job.shown = None
                job.ticket = None
        while len(jobs) > kept:
            jobs.pop()

    def parents_of(self, job: Job) -> tuple[str, ...]:
        """Their names."""
        return tuple([self.all[index].name for index in job.plan.parents])

    def own_job(self, seat: Seat, name: str, order: Order) -> Job | None:
        """The seat's unfinished job of that name. Otherwise the order is refused."""
        by_name = self.open_by_name[seat.index]
        if by_name is None:
            by_name = self.open_by_name[seat.index] = {job.name: job for job in self.open[seat.index]}
        job = by_name.get(name)
        if job is None or job.status >= COMPLETED:
            seat.refuse(order, "unknown_name", f"you have no unfinished job {name!r}")
            return None
        return job

    def ready_job(self, seat: Seat, name: str, order: Order) -> Job | None:
        """As `own_job`, and its parents must have completed."""
        job = self.own_job(seat, name, order)
        if job is not None and job.parents_left:
            seat.refuse(order, "not_ready", f"{name} is waiting for {', '.join(self.parents_of(job)[:5])}")
            return None
        return job

    def pool_for(self, job: Job, name: str | None, pools: list[Pool], order: Order) -> Pool | None:
        """The pool named, else the one it is running in, else its fastest."""
        if name is None:
            return pools[job.pool if job.status == RUNNING else job.fastest_pool]
        pool = find_pool(pools, name, job.seat, order)
        if pool is not None and job.speeds[pool.index] == 0.0:
            job.seat.refuse(order, "unsuitable", f"{job.name} cannot run on {name}")
            return None
        return pool

    def complete(self, job: Job, now_s: float) -> None:
        """Pay its value, and release its children."""
        job.status = COMPLETED
        job.ended_s = now_s
        job.done_s = job.duration_s
        job.seat.tell("job_completed", f"{job.name} completed")
        self._earn(job, micros(job.value))
        for index in job.children:
            child = self.all[index]
            child.parents_left -= 1
            child.ready_s = max(child.ready_s, now_s)

    def miss(self, job: Job, now_s: float) -> None:
        """A miss takes its descendants with it. Those still to arrive are charged when they do."""
        doomed = [job]
        while doomed:
            job = doomed.pop()
            if job.status != MISSED:
                job.status = MISSED
                if job.arrived:
                    self._charge_miss(job, now_s)
                doomed += [self.all[index] for index in job.children]

    def _charge_miss(self, job: Job, now_s: float) -> None:
        job.ended_s = now_s
        job.seat.tell("job_missed", f"{job.name} missed")
        penalty = micros(self.miss_penalty * job.value)
        self.ledger.post(job.seat.account, self.ledger.outside, MISS_PENALTY, penalty, job.name)
        job.credit(-penalty, 0)

    def _earn(self, job: Job, amount: int) -> None:
        self.ledger.post(self.ledger.outside, job.seat.account, JOB_VALUE, amount, job.name)
        job.credit(amount, 0)

    def close_books(self, now_s: float) -> None:
        """At the horizon, miss what can no longer be on time, and pay the rest by its workflow's progress."""
        finish_s = vec[float]([now_s] * len(self.all))
        for job in self.all:
            if job.arrived and job.status < COMPLETED:
                for parent in job.plan.parents:
                    finish_s[job.index] = max(finish_s[job.index], finish_s[parent])
                finish_s[job.index] += job.needs_s(self.restart_s)
                if finish_s[job.index] > job.deadline_s + EPSILON_S:
                    self.miss(job, now_s)
        done = zeros(len(self.all))  # by workflow, whose number is the position of one of its jobs
        total = zeros(len(self.all))
        for job in self.all:
            if job.arrived and job.status != MISSED:
                workflow = job.plan.workflow
                done[workflow] += job.gpus * job.done_s
                total[workflow] += job.gpus * job.duration_s
        for job in self.all:
            if job.arrived and job.status < COMPLETED and total[job.plan.workflow]:
                credit = micros(job.value * done[job.plan.workflow] / total[job.plan.workflow])
                self._earn(job, credit)
