"""Streams of workflows, drawn from a seed."""

import math
from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from scenarios.graphs import JobGraph, shape
from scenarios.job_plan import JobPlan
from scenarios.randomness import Redraws, exponential, integer, normal, redraw, stream, uniform, weighted
from scenarios.schema.jobs import Arrivals, Stage
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S
from scenarios.vectors import whole_numbers, zeros

LEAST_TIME_ALLOWED: Final = 1.1  # over its critical path, for a workflow whose deadline the episode's end cuts short
LEFT_OUT: Final = -1  # in place of a position, for a job that was done before the episode


@final
class _Stage:
    """One job of a workflow's shape. A gang of -1, a duration of 0 and a value of -1 are drawn."""

    def __init__(self, name: str, parents: list[int]) -> None:
        self.name = name
        self.parents = whole_numbers(parents)
        self.gang: i64 = -1  # a position in the source's gangs
        self.duration_s = 0.0
        self.value = -1.0


def _given_stages(given: tuple[Stage, ...], graph: JobGraph, gangs: list[float]) -> list[_Stage]:
    stages: list[_Stage] = []
    for spec, parents in zip(given, graph.parents):
        stage = _Stage(spec.name, parents)
        stage.duration_s = float(spec.duration_s or 0.0)
        if spec.gpus is not None:
            stage.gang = gangs.index(spec.gpus)
        if spec.value is not None:
            stage.value = float(spec.value)
        stages.append(stage)
    return stages


@final
class Source:
    """One of a seat's `arrivals`, in a form that is quick to read. No seed changes it, so episodes share it."""

    def __init__(self, scenario: Scenario, spec: Arrivals, seat: str, index: int) -> None:
        self.seat = seat
        self.prefix = f"t{seat.partition('_')[2]}.{f'{index}.' if index else ''}"
        self.name = f"arrivals/{seat}/{index}"
        self.tick_s: float = scenario.tick_s
        self.due_s: float = scenario.ticks * scenario.tick_s if scenario.job_rules.due_by_end else math.inf
        self.per_tick: float = spec.jobs_per_s * scenario.tick_s / spec.jobs_per_workflow
        self.longest_workflow_s = float(spec.longest_workflow_s)
        self.gangs = [float(gpus) for gpus in spec.all_gangs]
        self.weights = list(spec.gangs.values())
        self.total_weight = sum(self.weights, 0.0)
        self.usable = [scenario.usable_pools(spec, gpus) for gpus in self.gangs]
        self.like_gangs = whole_numbers([self.usable.index(pools) for pools in self.usable])  # that use the same pools
        self.speedups = [spec.speedups.get(pool, (1.0, 1.0)) for pool in scenario.pools]
        self.given = [_given_stages(stages, graph, self.gangs) for stages, graph in zip(spec.graphs, spec.shapes)]
        self.built: dict[tuple[int, bool], list[_Stage]] = {}  # chains and forks, by size and whether they fork
        self.fewest_jobs, self.most_jobs = spec.workflow_jobs
        self.fork_share = float(spec.fork_share)
        self.shortest_s, self.longest_s = spec.duration_s
        self.least_allowed, self.most_allowed = spec.deadline_factor
        self.value_per_gpu_hour = float(spec.value_per_gpu_hour)
        self.value_sigma = float(spec.value_sigma)
        self.final_value_share = float(spec.final_value_share)
        self.cpus_per_gpu = float(spec.cpus_per_gpu)
        self.ram_gb_per_gpu = float(spec.ram_gb_per_gpu)
        self.vram_gb = float(spec.vram_gb)
        self.priority = spec.priority

    def built_stages(self, size: int, forks: bool) -> list[_Stage]:
        """A chain of so many jobs, or a fork and a join."""
        stages = self.built.get((size, forks))
        if stages is None:
            stages = [_Stage(str(index), parents) for index, parents in enumerate(shape(size, forks).parents)]
            self.built[size, forks] = stages
        return stages


# The scenario that was played last and its sources, since a run resets the same one again and again.
_LATEST: Final[dict[str, tuple[Scenario, dict[str, list[Source]]]]] = {}


def sources_of(scenario: Scenario) -> dict[str, list[Source]]:
    """By seat."""
    latest = _LATEST.get("scenario")
    if latest is not None and latest[0] is scenario:
        return latest[1]
    sources = {
        name: [Source(scenario, spec, name, index) for index, spec in enumerate(seat.arrivals) if spec.gpus > 0]
        for name, seat in scenario.seats.items()
    }
    if any(sources.values()):
        _LATEST["scenario"] = scenario, sources
    return sources


@final
class Stream:
    """One source's Poisson stream of workflows in one episode."""

    def __init__(self, source: Source, seed: int) -> None:
        self.source = source
        self.rng = stream(seed, source.name)
        self.drawn = 0
        self.whole_gpu_hours = 0.0  # of the latest workflow, with what was done before the episode

    def add_to(self, plans: list[JobPlan], load: list[float], redraws: Redraws) -> None:
        """Draw its jobs. `load` multiplies its rate in each tick."""
        source = self.source
        # Starting before the episode leaves work in progress when it opens.
        early_s = exponential(self.rng) * source.tick_s / max(source.per_tick * load[0], 1e-12)
        while early_s < source.longest_workflow_s:
            self._add_workflow(plans, -early_s)
            early_s += exponential(self.rng) * source.tick_s / (source.per_tick * load[0])
        until_next = exponential(self.rng)
        for tick in range(1, len(load)):
            if redraws and redraw(self.rng, source.name, redraws, tick):
                until_next = exponential(self.rng)
            until_next -= source.per_tick * load[tick]
            while until_next < 0.0:
                self._add_workflow(plans, tick * source.tick_s)
                until_next += exponential(self.rng)

    def _draw_stages(self) -> list[_Stage]:
        source = self.source
        if source.given:
            return source.given[integer(self.rng, 0, len(source.given) - 1)]
        size = integer(self.rng, source.fewest_jobs, source.most_jobs)
        return source.built_stages(size, self.rng.random() < source.fork_share and size >= 4)

    def _add_workflow(self, plans: list[JobPlan], arrival_s: float) -> None:
        source = self.source
        stages = self._draw_stages()
        rate = source.value_per_gpu_hour * math.exp(source.value_sigma * normal(self.rng))
        first = len(plans)
        path_s = self._add_jobs(plans, stages, arrival_s) - arrival_s
        allowed_s = uniform(self.rng, source.least_allowed, source.most_allowed) * path_s
        if arrival_s + min(allowed_s, LEAST_TIME_ALLOWED * path_s) > source.due_s:
            del plans[first:]
            return
        gpu_hours = 0.0
        for index in range(first, len(plans)):
            gpu_hours += plans[index].gpus * plans[index].duration_s / HOUR_S
        kept = len(plans) - first
        final_share = source.final_value_share if kept > 1 else 1.0
        stated_share = self._share_of_stated_value(plans[first:], stages, gpu_hours) if arrival_s < 0.0 else 1.0
        for index in range(kept):
            plan = plans[first + index]
            if plan.value < 0.0:
                share = final_share if index == kept - 1 else (1.0 - final_share) / (kept - 1)
                plan.value = rate * gpu_hours * share
            else:
                plan.value *= stated_share
            plan.arrival_s = max(arrival_s, 0.0)
            plan.deadline_s = min(arrival_s + allowed_s, source.due_s)
            plan.cpus = source.cpus_per_gpu * plan.gpus
            plan.ram_gb = source.ram_gb_per_gpu * plan.gpus
            plan.priority = source.priority
            plan.vram_gb = source.vram_gb

    def _share_of_stated_value(self, left: list[JobPlan], stages: list[_Stage], gpu_hours_left: float) -> float:
        """A workflow in progress is worth no more than its work left, even if all its value sits on its last job."""
        value_left = sum([max(plan.value, 0.0) for plan in left], 0.0)
        if value_left == 0.0:
            return 1.0
        whole_value = sum([max(stage.value, 0.0) for stage in stages], 0.0)
        return min(whole_value * gpu_hours_left / self.whole_gpu_hours / value_left, 1.0)

    def _add_jobs(self, plans: list[JobPlan], stages: list[_Stage], arrival_s: float) -> float:
        """Add one workflow's jobs, and return when it would end on a cluster without limits."""
        source = self.source
        drawn_speeds = vec[float]([uniform(self.rng, low, high) for low, high in source.speedups])
        workflow = len(plans)
        self.drawn += 1
        self.whole_gpu_hours = 0.0
        prefix = f"{source.prefix}w{self.drawn}."
        finish_s = zeros(len(stages))
        positions = vec[i64]([LEFT_OUT] * len(stages))
        last_s = arrival_s
        speeds: tuple[float, ...] = ()  # jobs that can use the same pools share them
        gang_of_speeds: i64 = -1
        for index, stage in enumerate(stages):
            gang = stage.gang
            if gang < 0:
                gang = weighted(self.rng, source.weights, source.total_weight)
            start_s = arrival_s
            for parent in stage.parents:
                start_s = max(start_s, finish_s[parent])
            end_s = start_s + (stage.duration_s or uniform(self.rng, source.shortest_s, source.longest_s))
            self.whole_gpu_hours += source.gangs[gang] * (end_s - start_s) / HOUR_S
            finish_s[index] = end_s
            last_s = max(last_s, end_s)
            if end_s <= 0.0:  # work done before the episode is left out, and its share of the value with it
                continue
            if source.like_gangs[gang] != gang_of_speeds:
                gang_of_speeds = source.like_gangs[gang]
                speeds = _where_usable(drawn_speeds, source.usable[gang])
            plan = JobPlan(prefix + stage.name, source.seat, source.gangs[gang], end_s - max(start_s, 0.0), workflow)
            plan.parents = _parents_in_episode(stage, positions)
            plan.speeds = speeds
            plan.value = stage.value
            if start_s < 0.0 and plan.value > 0.0:
                plan.value *= end_s / (end_s - start_s)
            positions[index] = len(plans)
            plans.append(plan)
        return last_s


def _where_usable(speeds: vec[float], usable: list[bool]) -> tuple[float, ...]:
    return tuple([speeds[pool] if fits else 0.0 for pool, fits in enumerate(usable)])


def _parents_in_episode(stage: _Stage, positions: vec[i64]) -> vec[i64]:
    parents = vec[i64]()
    for parent in stage.parents:
        if positions[parent] != LEFT_OUT:
            parents = append(parents, positions[parent])
    return parents
