"""What makes a live view quick. Only bundled scripts and spaces get one, since it holds for one tick and no longer."""

from typing import Any, final

from mypy_extensions import i64, mypyc_attr

from market_env.views.market import JobView


@final
@mypyc_attr(acyclic=True)
class LiveJob(JobView):
    """Made once for a job, and written over in each tick. It has only what the job's seat may know."""

    position: i64 = 0  # in its view's jobs

    def fields(self) -> dict[str, Any]:
        """Those of a `JobView`."""
        return self.snapshot().fields()

    def snapshot(self) -> JobView:
        """A read-only copy, which is safe to keep."""
        return JobView(
            name=self.name,
            kind=self.kind,
            status=self.status,
            ready=self.ready,
            gpus=self.gpus,
            remaining_s=self.remaining_s,
            deadline_in_s=self.deadline_in_s,
            slack_s=self.slack_s,
            value=self.value,
            value_per_gpu_hour=self.value_per_gpu_hour,
            unsaved_s=self.unsaved_s,
            priority=self.priority,
            delays=self.delays,
            pool=self.pool,
            speeds=self.speeds,
            depends_on=self.depends_on,
            cloud_pool=self.cloud_pool,
            interruptible=self.interruptible,
            workflow=self.workflow,
        )


@final
class Memos:
    """What has been worked out in this tick from the public part of live views. A copy of it starts empty."""

    def __init__(self) -> None:
        self.by_shocks: dict[int, dict[str, Any]] = {}

    def for_seat(self, shocks_known: int) -> dict[str, Any]:
        """Seats differ only in how many of the next shocks they know of, so those that know as many share one."""
        memo = self.by_shocks.get(shocks_known)
        if memo is None:
            memo = self.by_shocks[shocks_known] = {}
        return memo

    def __reduce__(self) -> Any:
        return Memos, ()
