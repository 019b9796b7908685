"""One job's state: what it may bid, what it is worth and where it stands in its workflow."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from market_env.cluster.node import Demand, Slot
from market_env.core.seat import Seat
from market_env.core.sorting import position_of_highest
from market_env.jobs.progress import Progress
from market_env.market.auction import Step, Ticket
from market_env.views.live import LiveJob
from scenarios.job_plan import JobPlan
from scenarios.units import HOUR_S

PENDING: Final = 0
RUNNING: Final = 1
PAUSED: Final = 2
COMPLETED: Final = 3
MISSED: Final = 4
STATUSES: Final[tuple[str, ...]] = ("pending", "running", "paused", "completed", "missed")
EPSILON_S: Final = 1e-6
NO_SLOTS: Final[list[Slot]] = []  # shared and never changed, which spares the garbage collector a list for each job

# These two stop a job as the next tick opens.
BLOCK_ENDED: Final = "left a node whose block ended"
NODE_FAILED: Final = "was stopped by a node failure"


@final
@mypyc_attr(serializable=True, acyclic=True)
class Job(Progress):
    """One job in a game: its progress, its status, its nodes and its place in its workflow."""

    def __init__(self, index: int, plan: JobPlan, seat: Seat, demand: Demand) -> None:
        super().__init__(plan)
        self.index: i64 = index
        self.name = plan.name
        self.seat = seat
        self.deadline_s = plan.deadline_s
        self.value = plan.value
        self.priority = plan.priority
        self.kind = _kind_of(plan)
        self.demand = demand
        self.milli = self.demand.milli
        self.speeds = plan.speeds
        self.fastest_pool = position_of_highest(plan.speeds)
        self.best_speed = plan.speeds[self.fastest_pool]
        self.children = vec[i64]()  # positions, because deep chains of objects overflow pickle
        self.parents_left: i64 = len(plan.parents)
        # From the graph: what hangs on this job.
        self.latest_finish_s = plan.deadline_s
        self.tail_s = 0.0  # the longest path after it
        self.value_after = 0.0  # its share of its descendants' value
        self.gpu_s_after = 0.0  # and of their work

        self.status: i64 = PENDING
        self.arrived = False
        self.arrival_number: i64 = 0  # how many jobs arrived before it
        self.open_position: i64 = 0  # among its seat's open jobs
        self.workflow_number = 0  # counts only its own seat's, so it tells nothing of rivals' work
        self.pool: i64 = -1
        self.next_pool: i64 = -1  # where it has been chosen to start
        self.cloud_pool: i64 = -1  # the GPU type that it runs on outside; its status stays paused
        self.interruptible = False  # there
        self.slots = NO_SLOTS
        self.run_position: i64 = -1  # in the runner's list, while it is on the nodes
        self.ends_s = 0.0  # set if it is due to end within this tick
        self.ticket: Ticket | None = None  # made when it is first bid for
        self.shown: LiveJob | None = None  # made when it is first shown to its seat
        self.bid_tick: i64 = -1  # this and the next three: the last tick in which it happened
        self.delayed_tick: i64 = -1
        self.chosen_tick: i64 = -1
        self.ran_tick: i64 = -1
        self.delays = 0

    def credit(self, earned: int, paid: int) -> None:
        """Note micro-dollars of its seat's reward in this tick that are this job's doing."""
        if self.seat.notes_job_dollars:
            self.seat.job_dollars.append((self.name, self.workflow_number, earned, paid))

    def ready(self) -> bool:
        """Arrived, unfinished and waiting for no parent."""
        return self.arrived and self.parents_left == 0 and self.status < COMPLETED

    def step_at(self, price: float, pool: i64, tick: i64, now_s: float) -> Step:
        """Its one step of this tick."""
        self.bid_tick = tick
        if self.ticket is None:
            self.ticket = ticket_for(self.index, self.plan)
        return Step(
            seat=self.seat.index,
            milli_gpus=self.milli,
            price=price,
            whole=True,
            running=self.pool == pool,
            age_s=now_s - self.ready_s,
            job=self.ticket,
        )

    def needs_s(self, restart_s: float) -> float:
        """Wall time to finish at its best speed."""
        resuming = self.status == PAUSED and self.done_s > 0.0 and self.cloud_pool < 0
        return self.remaining_s() / self.best_speed + (restart_s if resuming else self.setup_s)

    def value_per_gpu_hour(self, now_s: float, tick_s: float, needs_s: float) -> float:
        """Value still within reach over the GPU time it takes at speed 1, which is at least a tick's. See `needs_s`."""
        finish_s = now_s + needs_s - EPSILON_S
        if finish_s > self.deadline_s:
            return 0.0
        value = self.value
        gpu_s = self.gpus * max(needs_s * self.best_speed, tick_s)
        if finish_s <= self.latest_finish_s:
            value += self.value_after
            gpu_s += self.gpu_s_after
        return value * HOUR_S / gpu_s

    def stop(self, checkpoint_s: float, why: str) -> None:
        """Pause at the last checkpoint. `why` completes the event that its seat sees."""
        self.fall_back(checkpoint_s)
        self.status = PAUSED
        self.cloud_pool = -1
        self.seat.tell("job_stopped", f"{self.name} {why}")


def _kind_of(plan: JobPlan) -> str:
    if plan.batch is not None:
        return "batch_inference"
    return "compute" if plan.deploy is None else "deploy"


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
        gres=listed.gres,
        billing=-1.0 if listed.billing is None else listed.billing,
        priority_points=listed.priority_points,
    )


def link(jobs: list[Job]) -> None:
    """Work back through the graph for slack and downstream value. Parents share a child by their work."""
    for job in reversed(jobs):
        parents = job.plan.parents
        runs_s = job.duration_s / job.best_speed
        total_gpu_s = 0.0
        for index in parents:
            total_gpu_s += jobs[index].gpus * jobs[index].duration_s
        for index in parents:
            parent = jobs[index]
            share = parent.gpus * parent.duration_s / total_gpu_s if total_gpu_s else 1.0 / float(len(parents))
            parent.children = append(parent.children, job.index)
            parent.latest_finish_s = min(parent.latest_finish_s, job.latest_finish_s - runs_s)
            parent.tail_s = max(parent.tail_s, job.tail_s + runs_s)
            parent.value_after += share * (job.value_after + job.value)
            parent.gpu_s_after += share * (job.gpu_s_after + job.gpus * job.duration_s)
