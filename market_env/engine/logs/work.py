"""A job and a seat, as the skipping clock keeps them."""

from mypy_extensions import mypyc_attr

from market_env.jobs.progress import Progress
from market_env.market.auction import Step
from market_env.schedulers.node_map import Entry
from scenarios.job_plan import JobPlan
from scenarios.units import HOUR_S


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
        if left <= 0.0:
            return 0.0
        if left < planned:
            return self.multiple * (left / planned)
        return self.multiple


@mypyc_attr(serializable=True, acyclic=True)
class Work(Progress):
    """One job's progress, its place on the nodes and its standing bid."""

    def __init__(self, entry: Entry, plan: JobPlan, seat: int) -> None:
        super().__init__(plan)
        self.entry = entry
        self.seat = seat
        self.value_per_gpu_hour = plan.value * HOUR_S / (plan.gpus * max(plan.duration_s, 1.0))
        self.children: list[int] = []
        self.parents_left = len(plan.parents)
        self.pool = -1
        self.step = Step(seat, entry.milli, 0.0)
        self.has_won = False  # in the latest auction
        self.price_paid = 0.0  # since then, if it runs
        self.runs = 0  # rises at each start and stop, which makes an older ending void
        self.held_s = 0.0  # on GPUs, in all

    def is_running(self) -> bool:
        """Whether it is on any nodes."""
        return len(self.entry.nodes) > 0
