"""Jobs: listed one by one, or drawn from a stream of arrivals."""

from functools import cached_property
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scenarios.graphs import JobGraph, analyse, jobs_of
from scenarios.schema.base import (
    MAX_GPUS,
    Amount,
    Count,
    CountRange,
    GpuName,
    LlmName,
    Map,
    Model,
    Positive,
    Range,
    ReadOnly,
    Share,
)
from scenarios.units import HOUR_S

SchedulingRule = Literal["priority", "earliest_deadline", "value_density", "critical_path"]


def _whole_or_fraction(gpus: float) -> float:
    if gpus > 1 and gpus != int(gpus):
        raise ValueError(f"a gang is whole GPUs or a fraction of one, got {gpus:g}")
    return gpus


Gang = Annotated[float, Field(ge=0.001, le=MAX_GPUS), AfterValidator(_whole_or_fraction)]


class Batch(Model):
    """The requests of a `batch_inference` job. The serving model says how long they take."""

    model: LlmName = Field("Llama-3-8B", description="Model to run, in one replica over the whole gang")
    requests: Count = Field(description="Requests")
    prompt_tokens: Count = Field(512, description="Per request")
    output_tokens: Count = Field(128, description="Per request")


class Upgrade(Model):
    """What a `deploy` job does to its seat's service, besides bringing it up."""

    quality: Positive = Field(1.0, description="Multiplies the value of a token")
    model: LlmName | None = Field(None, description="A new model to serve")


class Job(Model):
    """One job that the scenario lists."""

    name: str = Field(min_length=1, description="Unique in the scenario")
    seat: str = Field("tenant_0", description="Its owner")
    gpus: Gang = Field(description="Whole GPUs, or a fraction of one")
    duration_s: Amount | None = Field(None, description="Work at speed 1; left out for a batch")
    arrival_s: Amount = Field(0.0, description="It is seen at the first tick from then on")
    deadline_s: Amount | None = Field(None, description="From the episode's start; drawn if left out")
    value: Amount | None = Field(None, description="Dollars on completion; drawn if left out")
    priority: int = Field(0, description="Higher goes first under the `priority` rule")
    depends_on: tuple[str, ...] = Field((), description="Jobs that must complete first")
    cpus: Amount = Field(0.0, description="Cores, over the whole gang")
    ram_gb: Amount = Field(0.0, description="Over the whole gang")
    vram_gb: Amount = Field(0.0, description="On each GPU")
    gpu_types: tuple[GpuName, ...] = Field((), description="Pools it may use; empty means any")
    speedups: Map[GpuName, Positive] = Field(default_factory=ReadOnly, description="Speed by pool, if not 1")
    batch: Batch | None = Field(None, description="Makes it a `batch_inference` job")
    deploy: Upgrade | None = Field(None, description="Makes it a `deploy` job")
    user: str = Field("", description="Who submitted it")
    account: str = Field("", description="The account that it is charged to, if not its seat's own")
    partition: str = Field("", description="The partition that it was submitted to")
    qos: str = Field("", description="Its class of service")
    time_limit_s: Amount | None = Field(None, description="The limit asked for, which schedulers plan on")
    nodes: Count | None = Field(None, description="Schedulers spread its GPUs evenly over this many")
    gres: str = Field("", description="Schedulers place it only on nodes with this `gres`")
    billing: Amount | None = Field(None, description="The use that fair share counts each second, if not its GPUs")
    priority_points: float = Field(0.0, allow_inf_nan=False, description="Added to its priority in a queue")
    recorded_wait_s: Amount | None = Field(None, description="The wait in the log it came from")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.batch is None and self.duration_s is None:
            raise ValueError("needs duration_s, or a batch")
        if self.batch and (self.duration_s is not None or self.deadline_s is None or self.value is None):
            raise ValueError("a batch job needs deadline_s and value, and no duration_s")
        return self


class Assumptions(Model):
    """How listed jobs get the values and deadlines that they lack."""

    value_per_gpu_hour: Positive = Field(5.0, description="Median, in dollars")
    values: Literal["lognormal", "uniform"] = Field(
        "lognormal", description="`uniform` draws from 0 to twice the median, as textbook auctions do"
    )
    job_sigma: Amount = Field(0.5, le=3, description="Lognormal spread between workflows")
    team_sigma: Amount = Field(0.3, le=3, description="Lognormal spread between teams")
    deadline_factor: Range = Field((1.5, 3.0), description="Time allowed, over the critical path")
    grace_s: Amount = Field(4 * HOUR_S, description="Added to the time allowed")
    late_half_life_s: Positive = Field(24 * HOUR_S, description="In `compare`, a job this late has lost half its value")
    budget_share: Amount = Field(
        0.5, description="In `compare`, a team without a budget gets this share of its GPU time at the median value"
    )


class Stage(Model):
    """One job of a workflow that arrivals are drawn from. What it leaves out is drawn as its stream says."""

    name: str = Field(min_length=1, description="Unique in its graph")
    depends_on: tuple[str, ...] = Field((), description="Stages that must complete first")
    gpus: Gang | None = Field(None, description="Drawn from `gangs` if left out")
    duration_s: Positive | None = Field(None, description="Drawn from `duration_s` if left out")
    value: Amount | None = Field(None, description="Dollars on completion; its share of a drawn value if left out")


def _stages_of_a_graph(given: Any) -> Any:
    return jobs_of(given, Stage.model_fields)


def _parents_first(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return tuple(stages[index] for index in _graph_of(stages).order)


def _graph_of(stages: tuple[Stage, ...]) -> JobGraph:
    return analyse([(stage.name, stage.depends_on) for stage in stages])


Workflow = Annotated[
    tuple[Stage, ...],
    Field(min_length=1, max_length=1024),
    BeforeValidator(_stages_of_a_graph),
    AfterValidator(_parents_first),
]


class Arrivals(Model):
    """A Poisson stream of workflows."""

    gpus: Amount = Field(description="GPUs it would keep busy at a load of 1")
    value_per_gpu_hour: Positive = Field(5.0, description="Median, in dollars")
    value_sigma: Amount = Field(0.5, le=3, description="Lognormal spread between workflows")
    gangs: Map[Gang, Positive] = Field(
        {1: 0.2, 2: 0.22, 4: 0.28, 8: 0.22, 16: 0.08}, min_length=1, description="Weight of each gang size"
    )
    duration_s: Range = Field((2700.0, 11700.0), description="Of each job, uniform")
    workflow_jobs: CountRange = Field((1, 4), description="Jobs in a workflow, uniform; at most 64")
    fork_share: Share = Field(0.3, description="Workflows of four or more jobs that fork and join")
    graphs: tuple[Workflow, ...] = Field(
        (), max_length=1024, description="Draws evenly from these, in place of the last two: DiGraphs, files or lists"
    )
    final_value_share: Share = Field(0.85, description="Value that sits on the last job")
    deadline_factor: Range = Field((1.5, 3.0), description="Time allowed, over the critical path")
    priority: int = Field(0, description="Of each job")
    cpus_per_gpu: Amount = Field(8.0, description="Cores")
    ram_gb_per_gpu: Amount = Field(64.0, description="RAM")
    vram_gb: Amount = Field(0.0, description="On each GPU")
    gpu_types: tuple[GpuName, ...] = Field((), description="Pools it may use; empty means any")
    speedups: Map[GpuName, Range] = Field(default_factory=ReadOnly, description="Speed by pool, uniform")

    @model_validator(mode="after")
    def _small_workflows(self) -> Self:
        if self.workflow_jobs[1] > 64:
            raise ValueError("workflow_jobs is limited to 64; list larger workflows under jobs")
        return self

    @cached_property
    def shapes(self) -> list[JobGraph]:
        """Of each of `graphs`."""
        return [_graph_of(stages) for stages in self.graphs]

    @cached_property
    def all_gangs(self) -> list[float]:
        """The sizes that are drawn, and then those that stages state."""
        sizes = [stage.gpus for stages in self.graphs for stage in stages]
        drawn = self.gangs if None in sizes or not self.graphs else ()
        return list(dict.fromkeys([*drawn, *(gpus for gpus in sizes if gpus is not None)]))

    @cached_property
    def jobs_per_s(self) -> float:
        """At a load of 1."""
        mean_gang = sum(gpus * weight for gpus, weight in self.gangs.items()) / sum(self.gangs.values())
        if not self.graphs:
            return self.gpus / (mean_gang * sum(self.duration_s) / 2)
        mean_s = sum(self.duration_s) / 2
        stages = [stage for stages in self.graphs for stage in stages]
        return self.gpus / fmean((stage.gpus or mean_gang) * (stage.duration_s or mean_s) for stage in stages)

    @cached_property
    def jobs_per_workflow(self) -> float:
        """The mean number of jobs in a workflow."""
        return fmean(map(len, self.graphs)) if self.graphs else sum(self.workflow_jobs) / 2.0

    @cached_property
    def longest_workflow_s(self) -> float:
        """From its arrival to its end, on a cluster without limits."""
        if not self.graphs:
            return self.workflow_jobs[1] * self.duration_s[1]
        longest_s = 0.0
        for stages, graph in zip(self.graphs, self.shapes):
            runs_s = [stage.duration_s or self.duration_s[1] for stage in stages]
            longest_s = max(longest_s, *graph.earliest_finish_s([0.0] * len(stages), runs_s))
        return longest_s


class JobRules(Model):
    """What preemption, lateness and spanning nodes cost."""

    checkpoint_s: Amount = Field(HOUR_S, description="Work between checkpoints; 0 loses nothing")
    restart_s: Amount = Field(900.0, description="To resume from a checkpoint, or to migrate")
    miss_penalty: Amount = Field(0.3, le=10, description="Share of a missed job's value")
    due_by_end: bool = Field(
        False, description="Drawn work is due by the episode's end, and none arrives that could not be done by then"
    )
    span_speed: Share = Field(0.85, gt=0, description="Speed of a gang on more nodes than it needs")
