"""A job as it is submitted."""

from typing import final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from scenarios.schema.jobs import Batch, Job, Upgrade


@final
@mypyc_attr(serializable=True, acyclic=True)
class JobPlan:
    """Parents are positions in the workload, and always earlier ones."""

    def __init__(self, name: str, seat: str, gpus: float, duration_s: float, workflow: int) -> None:
        self.name = name
        self.seat = seat
        self.gpus = gpus
        self.duration_s = duration_s
        self.workflow = workflow
        self.arrival_s = 0.0
        self.deadline_s = 0.0
        self.value = 0.0
        self.priority = 0
        self.cpus = 0.0
        self.ram_gb = 0.0
        self.vram_gb = 0.0
        self.parents = vec[i64]()
        self.speeds: tuple[float, ...] = ()  # by pool; 0 where it cannot run
        self.listed: Job | None = None  # its entry in the scenario, unless it was drawn
        self.batch: Batch | None = None
        self.deploy: Upgrade | None = None
