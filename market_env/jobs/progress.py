"""How far a job has got: its work, its checkpoints, and what a preemption loses. Both clocks keep it this way."""

import math

from mypy_extensions import mypyc_attr

from scenarios.job_plan import JobPlan


@mypyc_attr(serializable=True, acyclic=True)
class Progress:
    """Times are seconds from the episode's start, with -1 for never. Work is seconds at speed 1."""

    def __init__(self, plan: JobPlan) -> None:
        self.plan = plan
        self.gpus = plan.gpus
        self.duration_s = plan.duration_s
        self.done_s = 0.0
        self.saved_s = 0.0  # checkpointed out of turn, by a migration
        self.furthest_s = 0.0  # work redone earns the operator nothing
        self.setup_s = 0.0  # of a restart, still to go
        self.node_speed = 1.0
        self.pool_speed = 1.0  # its speed in the pool where it runs
        self.since_s = 0.0  # progress is booked up to here
        self.preemptions = 0
        self.wasted_gpu_s = 0.0  # lost work and restarts
        self.ready_s = plan.arrival_s
        self.started_s = -1.0
        self.ended_s = -1.0

    def begin_run(self, now_s: float, pool: int, restart_s: float) -> None:
        """It starts in that pool. If it has work to resume, it first pays a restart."""
        self.setup_s = restart_s if self.done_s > 0.0 else 0.0
        self.pool_speed = self.plan.speeds[pool]
        self.since_s = now_s
        if self.started_s < 0.0:
            self.started_s = now_s

    def remaining_s(self) -> float:
        """Work left, at speed 1."""
        return self.duration_s - self.done_s

    def finish_s(self) -> float:
        """When it ends if it keeps running as it is."""
        return self.since_s + self.setup_s + self.remaining_s() / (self.node_speed * self.pool_speed)

    def advance(self, now_s: float) -> float:
        """Book progress up to now, and return the seconds that went into new work."""
        elapsed_s = now_s - self.since_s
        setup_s = min(elapsed_s, self.setup_s)
        self.setup_s -= setup_s
        self.wasted_gpu_s += setup_s * self.gpus
        self.done_s = min(self.done_s + (elapsed_s - setup_s) * self.node_speed * self.pool_speed, self.duration_s)
        self.since_s = now_s
        new_s = max(self.done_s - self.furthest_s, 0.0)
        self.furthest_s += new_s
        return new_s / self.pool_speed

    def checkpointed_s(self, every_s: float) -> float:
        """The work that would survive a preemption now."""
        if every_s == 0.0:
            return self.done_s
        return min(max(math.floor(self.done_s / every_s + 1e-9) * every_s, self.saved_s), self.done_s)

    def fall_back(self, checkpoint_s: float) -> None:
        """It is preempted, and loses the work since its last checkpoint."""
        kept_s = self.checkpointed_s(checkpoint_s)
        self.wasted_gpu_s += (self.done_s - kept_s) * self.gpus
        self.done_s = kept_s
        self.setup_s = 0.0
        self.preemptions += 1
