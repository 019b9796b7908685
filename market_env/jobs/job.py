"""One job's state: its progress, checkpoints and place in its workflow."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.cluster.node import Slot, gang_demand
from market_env.core.seat import Seat
from market_env.market.auction import Step, Ticket
from market_env.orders import bid_for_capacity
from scenarios.units import HOUR_S, to_milli
from scenarios.workload import JobPlan

PENDING: Final = 0
RUNNING: Final = 1
PAUSED: Final = 2
COMPLETED: Final = 3
MISSED: Final = 4
STATUSES: Final[tuple[str, ...]] = ("pending", "running", "paused", "completed", "missed")
EPSILON_S: Final = 1e-6
# Shared and never changed. Two lists for each job would have the garbage collector take a tenth of the time.
NO_CHILDREN: Final[list[int]] = []
NO_SLOTS: Final[list[Slot]] = []


@mypyc_attr(serializable=True, acyclic=True)
class Job:
    """Owns one job's progress. Times are seconds from the episode's start, and work is seconds at speed 1."""

    def __init__(self, index: int, plan: JobPlan, seat: Seat) -> None:
        self.index = index
        self.plan = plan
        self.name = plan.name
        self.seat = seat
        self.kind = "batch_inference" if plan.batch is not None else "deploy" if plan.deploy is not None else "compute"
        self.demand = gang_demand(plan.gpus, plan.cpus, plan.ram_gb)
        self.milli = self.demand.milli
        self.speeds = tuple(plan.speeds)
        self.best_speed = 0.0
        for speed in plan.speeds:
            self.best_speed = max(self.best_speed, speed)
        self.children = NO_CHILDREN  # positions, because deep chains of objects overflow pickle
        self.depends_on: tuple[str, ...] = ()
        self.parents_left = len(plan.parents)
        # From the graph: what hangs on this job.
        self.latest_finish_s = plan.deadline_s
        self.tail_s = 0.0  # the longest path after it
        self.value_after = 0.0  # its share of its descendants' value
        self.gpu_s_after = 0.0  # and of their work

        self.status = PENDING
        self.arrived = False
        self.done_s = 0.0
        self.saved_s = 0.0  # checkpointed out of turn, by a migration
        self.furthest_s = 0.0  # work redone earns the operator nothing
        self.setup_s = 0.0  # of a restart, still to go
        self.pool = -1
        self.cloud_pool = -1  # the GPU type that it runs on outside; its status stays paused
        self.interruptible = False  # there
        self.slots = NO_SLOTS
        self.node_speed = 1.0
        self.pool_speed = 1.0  # its own in the pool where it runs
        self.since_s = 0.0  # progress is booked up to here
        self.ticket: Ticket | None = None  # made when it is first bid for
        self.bid_tick = -1  # this and the next three: the last tick in which it happened
        self.delayed_tick = -1
        self.chosen_tick = -1
        self.ran_tick = -1
        self.delays = 0
        self.preemptions = 0
        self.wasted_gpu_s = 0.0  # lost work and restarts
        self.ready_s = plan.arrival_s
        self.started_s = -1.0
        self.ended_s = -1.0

    def ready(self) -> bool:
        """Arrived, unfinished and waiting for no parent."""
        return self.arrived and self.parents_left == 0 and self.status < COMPLETED

    def step_for(self, order: bid_for_capacity, pool: int, tick: int, now_s: float) -> Step | None:
        """Its one step of this tick, or None if the order is refused."""
        if to_milli(order.gpus) != self.milli or self.bid_tick == tick:
            self.seat.refuse(
                order, "over_limit", f"{self.name} takes one step a tick, for its gang of {self.plan.gpus:g}"
            )
            return None
        self.bid_tick = tick
        if self.ticket is None:
            self.ticket = ticket_for(self.index, self.plan)
        return Step(
            seat=self.seat.index,
            milli_gpus=self.milli,
            price=order.price,
            whole=True,
            running=self.pool == pool,
            age_s=now_s - self.ready_s,
            job=self.ticket,
        )

    def remaining_s(self) -> float:
        """Work left, at speed 1."""
        return self.plan.duration_s - self.done_s

    def needs_s(self, restart_s: float) -> float:
        """Wall time to finish at its best speed."""
        resuming = self.status == PAUSED and self.done_s > 0.0 and self.cloud_pool < 0
        return self.remaining_s() / self.best_speed + (restart_s if resuming else self.setup_s)

    def value_per_gpu_hour(self, now_s: float, tick_s: float, restart_s: float) -> float:
        """Value still within reach over the GPU time it takes at speed 1, which is at least a tick's."""
        finish_s = now_s + self.needs_s(restart_s) - EPSILON_S
        if finish_s > self.plan.deadline_s:
            return 0.0
        value = self.plan.value
        gpu_s = self.plan.gpus * max(self.needs_s(restart_s) * self.best_speed, tick_s)
        if finish_s <= self.latest_finish_s:
            value += self.value_after
            gpu_s += self.gpu_s_after
        return value * HOUR_S / gpu_s

    def checkpointed_s(self, every_s: float) -> float:
        """The work that would survive a preemption now."""
        if every_s == 0.0:
            return self.done_s
        return min(max(math.floor(self.done_s / every_s + 1e-9) * every_s, self.saved_s), self.done_s)

    def stop(self, checkpoint_s: float, why: str) -> None:
        """Pause at the last checkpoint. `why` completes the event that its seat sees."""
        kept_s = self.checkpointed_s(checkpoint_s)
        self.wasted_gpu_s += (self.done_s - kept_s) * self.plan.gpus
        self.status, self.done_s, self.setup_s, self.cloud_pool = PAUSED, kept_s, 0.0, -1
        self.preemptions += 1
        self.seat.tell("job_stopped", f"{self.name} {why}")

    def finish_s(self) -> float:
        """When it ends if it keeps running as it is."""
        return self.since_s + self.setup_s + self.remaining_s() / (self.node_speed * self.pool_speed)

    def advance(self, now_s: float) -> float:
        """Book progress up to now, and return the seconds at speed 1 that went into new work."""
        elapsed_s, pool_speed = now_s - self.since_s, self.pool_speed
        setup_s = min(elapsed_s, self.setup_s)
        self.setup_s -= setup_s
        self.wasted_gpu_s += setup_s * self.plan.gpus
        self.done_s = min(self.done_s + (elapsed_s - setup_s) * self.node_speed * pool_speed, self.plan.duration_s)
        self.since_s = now_s
        new_s = max(self.done_s - self.furthest_s, 0.0)
        self.furthest_s += new_s
        return new_s / pool_speed


def ticket_for(index: int, plan: JobPlan) -> Ticket:
    """What a mechanism is told of the job at this position."""
    listed = plan.listed
    if listed is None:
        return Ticket(id=index, account=plan.seat)
    return Ticket(
        id=index,
        qos=listed.qos,
        time_limit_s=listed.time_limit_s or 0.0,
        user=listed.user,
        account=listed.account or plan.seat,
        partition=listed.partition,
        nodes=listed.nodes or 0,
    )


def link(jobs: list[Job]) -> None:
    """Work back through the graph for slack and downstream value. Parents share a child by their work."""
    for job in reversed(jobs):
        plan = job.plan
        if not plan.parents:
            continue
        parents = [jobs[index] for index in plan.parents]
        job.depends_on = tuple([parent.name for parent in parents])
        runs_s = plan.duration_s / job.best_speed
        total_gpu_s = 0.0
        for parent in parents:
            total_gpu_s += parent.plan.gpus * parent.plan.duration_s
        for parent in parents:
            share = parent.plan.gpus * parent.plan.duration_s / total_gpu_s if total_gpu_s else 1.0 / len(parents)
            parent.children = parent.children or []
            parent.children.append(job.index)
            parent.latest_finish_s = min(parent.latest_finish_s, job.latest_finish_s - runs_s)
            parent.tail_s = max(parent.tail_s, job.tail_s + runs_s)
            parent.value_after += share * (job.value_after + plan.value)
            parent.gpu_s_after += share * (job.gpu_s_after + plan.gpus * plan.duration_s)
