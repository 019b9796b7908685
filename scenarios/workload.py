"""From a scenario and a seed, the episode's jobs."""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from scenarios.graphs import JobGraph, shape
from scenarios.randomness import Redraws, exponential, integer, normal, redraw, series, stream, uniform, weighted
from scenarios.schema.jobs import Arrivals, Batch, Job, Stage, Upgrade
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S
from scenarios.vectors import whole_numbers

LEAST_TIME_ALLOWED: Final = 1.1  # over its critical path, for a workflow whose deadline the episode's end cuts short
NO_SPEEDS: Final[list[float]] = []  # shared and never changed, which spares the garbage collector a list for each job


@final
@mypyc_attr(serializable=True, acyclic=True)
class JobPlan:
    """A job as it is submitted. Parents are positions in the workload, and always earlier ones."""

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
        self.speeds = NO_SPEEDS  # by pool; 0 where it cannot run
        self.listed: Job | None = None  # its entry in the scenario, unless it was drawn
        self.batch: Batch | None = None
        self.deploy: Upgrade | None = None


def first_tick(arrival_s: float, tick_s: float) -> int:
    """The first auction at which a job can be bid for."""
    return math.ceil(arrival_s / tick_s - 1e-9)


def _after_notice(scenario: Scenario, redraws: Redraws) -> Redraws:
    """Work that has been announced will come, so a redraw reaches the workload only after the longest notice."""
    if not redraws:
        return redraws
    notice_ticks = math.ceil(max([seat.notice_s for seat in scenario.seats.values()]) / scenario.tick_s)
    return tuple([(tick + notice_ticks, seed) for tick, seed in redraws])


def draw_shocks(scenario: Scenario, seed: int, redraws: Redraws = ()) -> list[tuple[int, int, float]]:
    """(first tick, end tick, load) for each, in order. They do not overlap."""
    spec = scenario.shocks
    shocks = list[tuple[int, int, float]]()
    if spec is None:
        return shocks
    tick_s = scenario.tick_s
    for from_tick, its_seed in [(0, seed), *_after_notice(scenario, redraws)]:
        shocks = [shock for shock in shocks if shock[0] < from_tick]
        rng = stream(its_seed, "shocks")
        tick = max([from_tick - 1, 0] + [shock[1] for shock in shocks])
        tick += math.ceil(exponential(rng) * spec.every_s / tick_s)
        while tick < scenario.ticks:
            end_tick = tick + math.ceil(uniform(rng, spec.duration_s[0], spec.duration_s[1]) / tick_s)
            shocks.append((tick, end_tick, uniform(rng, spec.load[0], spec.load[1])))
            tick = end_tick + math.ceil(exponential(rng) * spec.every_s / tick_s)
    return shocks


def draw_jobs(scenario: Scenario, seed: int, redraws: Redraws = ()) -> list[JobPlan]:
    """Every job of an episode, listed or drawn, with parents before their children."""
    plans = _listed_jobs(scenario, seed) if scenario.jobs else []
    later = _after_notice(scenario, redraws)
    load = series(scenario.load, seed, "load", scenario.ticks, scenario.tick_s, later)
    for first, end_tick, factor in draw_shocks(scenario, seed, redraws):
        for tick in range(first, min(end_tick, len(load))):
            load[tick] *= factor
    for name, seat in scenario.seats.items():
        for index, arrivals in enumerate(seat.arrivals):
            if arrivals.gpus > 0:
                _Stream(scenario, arrivals, name, index, seed).add_to(plans, load, scenario.tick_s, later)
        if seat.tick_value is not None:
            _add_tick_jobs(plans, scenario, name, seat.tick_value, seed, later)
    return plans


def _add_tick_jobs(
    plans: list[JobPlan], scenario: Scenario, seat: str, dollars: tuple[float, float], seed: int, redraws: Redraws
) -> None:
    """Unit demand with independent private values, as in auction theory."""
    name = f"tick_value/{seat}"
    rng = stream(seed, name)
    tick_s: float = scenario.tick_s
    speeds = [1.0] * len(scenario.pools)
    for tick in range(scenario.ticks):
        redraw(rng, name, redraws, tick)
        plan = JobPlan(f"{seat}.{tick}", seat, 1.0, tick_s, len(plans))
        plan.arrival_s = tick * tick_s
        plan.deadline_s = (tick + 1) * tick_s
        plan.value = uniform(rng, dollars[0], dollars[1])
        plan.speeds = speeds
        plans.append(plan)


def _listed_jobs(scenario: Scenario, seed: int) -> list[JobPlan]:
    jobs = scenario.jobs
    graph = scenario.graph
    assumed = scenario.assumptions
    tick_s = scenario.tick_s
    seen_s = [first_tick(job.arrival_s, tick_s) * tick_s for job in jobs]
    finish_s = graph.earliest_finish_s(seen_s, [job.duration_s or 0.0 for job in jobs])
    opens_s: dict[int, float] = {}
    ends_s: dict[int, float] = {}
    for index, workflow in enumerate(graph.workflow):
        opens_s[workflow] = min(opens_s.get(workflow, math.inf), seen_s[index])
        ends_s[workflow] = max(ends_s.get(workflow, 0.0), finish_s[index])

    # Every draw is made whether used or not, so changing one assumption leaves the other draws alone.
    rng = stream(seed, "assumptions")
    team_rate = {name: math.exp(assumed.team_sigma * normal(rng)) for name in scenario.seats}
    rates: dict[int, float] = {}
    deadlines_s: dict[int, float] = {}
    low, high = assumed.deadline_factor
    for workflow, start_s in opens_s.items():
        spread = uniform(rng, 0.0, 2.0) if assumed.values == "uniform" else math.exp(assumed.job_sigma * normal(rng))
        rates[workflow] = assumed.value_per_gpu_hour * spread
        deadlines_s[workflow] = start_s + uniform(rng, low, high) * (ends_s[workflow] - start_s) + assumed.grace_s

    position = {index: place for place, index in enumerate(graph.order)}
    pools = list(scenario.pools)
    plans: list[JobPlan] = []
    usable_by_needs: dict[tuple[object, ...], list[bool]] = {}
    for index in graph.order:
        job = jobs[index]
        workflow = graph.workflow[index]
        plan = JobPlan(job.name, job.seat, job.gpus, job.duration_s or 0.0, position[workflow])
        drawn_value = rates[workflow] * team_rate[job.seat] * plan.gpus * plan.duration_s / 3600.0
        plan.value = drawn_value if job.value is None else job.value
        plan.deadline_s = deadlines_s[workflow] if job.deadline_s is None else job.deadline_s
        plan.arrival_s, plan.priority = job.arrival_s, job.priority
        plan.cpus = job.cpus
        plan.ram_gb = job.ram_gb
        plan.vram_gb = job.vram_gb
        plan.parents = whole_numbers([position[parent] for parent in graph.parents[index]])
        needs = job.gpu_types, plan.vram_gb, plan.gpus
        if needs not in usable_by_needs:
            usable_by_needs[needs] = scenario.usable_pools(job, plan.gpus)
        usable = usable_by_needs[needs]
        plan.speeds = [job.speedups.get(pool, 1.0) if fits else 0.0 for pool, fits in zip(pools, usable)]
        plan.listed = job
        plan.batch = job.batch
        plan.deploy = job.deploy
        plans.append(plan)
    return plans


class _Template:
    """A workflow's shape. A gang of -1, a duration of 0 and a value of -1 are drawn."""

    def __init__(self, parents: list[list[int]]) -> None:
        self.parents = parents
        self.names = [str(index) for index in range(len(parents))]
        self.gangs = [-1] * len(parents)  # positions in the stream's gangs
        self.durations_s = [0.0] * len(parents)
        self.values = [-1.0] * len(parents)


def _given_template(stages: tuple[Stage, ...], graph: JobGraph, gangs: list[float]) -> _Template:
    template = _Template(graph.parents)
    for index, stage in enumerate(stages):
        template.names[index] = stage.name
        template.durations_s[index] = float(stage.duration_s or 0.0)
        if stage.gpus is not None:
            template.gangs[index] = gangs.index(stage.gpus)
        if stage.value is not None:
            template.values[index] = float(stage.value)
    return template


class _Stream:
    """One seat's Poisson stream of workflows."""

    def __init__(self, scenario: Scenario, spec: Arrivals, seat: str, index: int, seed: int) -> None:
        self.spec = spec
        self.seat = seat
        self.prefix = f"t{seat.partition('_')[2]}.{f'{index}.' if index else ''}"
        self.name = f"arrivals/{seat}/{index}"
        self.rng = stream(seed, self.name)
        self.gangs = [float(gpus) for gpus in spec.all_gangs]
        self.weights = list(spec.gangs.values())
        self.total_weight = sum(self.weights, 0.0)
        self.usable = [scenario.usable_pools(spec, gpus) for gpus in self.gangs]
        self.speedups = [spec.speedups.get(pool, (1.0, 1.0)) for pool in scenario.pools]
        self.given = [_given_template(stages, graph, self.gangs) for stages, graph in zip(spec.graphs, spec.shapes)]
        self.built: dict[tuple[int, bool], _Template] = {}  # chains and forks, by size and whether they fork
        self.due_s = scenario.ticks * scenario.tick_s if scenario.job_rules.due_by_end else math.inf
        self.drawn = 0
        self.whole_gpu_hours = 0.0  # of the latest workflow, with what was done before the episode
        self.last_speeds: list[float] = []  # like jobs share one list
        # Each job reads these, and a compiled attribute is far quicker to read than the spec's.
        self.cpus_per_gpu = float(spec.cpus_per_gpu)
        self.ram_gb_per_gpu = float(spec.ram_gb_per_gpu)
        self.vram_gb = float(spec.vram_gb)
        self.priority = spec.priority

    def add_to(self, plans: list[JobPlan], load: list[float], tick_s: float, redraws: Redraws) -> None:
        per_tick = self.spec.jobs_per_s * tick_s / self.spec.jobs_per_workflow
        # Starting before the episode leaves work in progress when it opens.
        early_s = exponential(self.rng) * tick_s / max(per_tick * load[0], 1e-12)
        while early_s < self.spec.longest_workflow_s:
            self._add_workflow(plans, -early_s)
            early_s += exponential(self.rng) * tick_s / (per_tick * load[0])
        until_next = exponential(self.rng)
        for tick in range(1, len(load)):
            if redraws and redraw(self.rng, self.name, redraws, tick):
                until_next = exponential(self.rng)
            until_next -= per_tick * load[tick]
            while until_next < 0.0:
                self._add_workflow(plans, tick * tick_s)
                until_next += exponential(self.rng)

    def _draw_template(self) -> _Template:
        spec, rng = self.spec, self.rng
        if self.given:
            return self.given[integer(rng, 0, len(self.given) - 1)]
        size = integer(rng, spec.workflow_jobs[0], spec.workflow_jobs[1])
        forks = rng.random() < spec.fork_share and size >= 4
        if (size, forks) not in self.built:
            self.built[size, forks] = _Template(shape(size, forks).parents)
        return self.built[size, forks]

    def _add_workflow(self, plans: list[JobPlan], arrival_s: float) -> None:
        spec, rng = self.spec, self.rng
        template = self._draw_template()
        rate = spec.value_per_gpu_hour * math.exp(spec.value_sigma * normal(rng))
        first = len(plans)
        path_s = self._add_jobs(plans, template, arrival_s) - arrival_s
        allowed_s = uniform(rng, spec.deadline_factor[0], spec.deadline_factor[1]) * path_s
        if arrival_s + min(allowed_s, LEAST_TIME_ALLOWED * path_s) > self.due_s:
            del plans[first:]
            return
        gpu_hours = 0.0
        for index in range(first, len(plans)):
            gpu_hours += plans[index].gpus * plans[index].duration_s / HOUR_S
        kept = len(plans) - first
        final_share = spec.final_value_share if kept > 1 else 1.0
        stated_share = self._share_of_stated_value(plans[first:], template, gpu_hours) if arrival_s < 0.0 else 1.0
        for index in range(kept):
            plan = plans[first + index]
            if plan.value < 0.0:
                share = final_share if index == kept - 1 else (1.0 - final_share) / (kept - 1)
                plan.value = rate * gpu_hours * share
            else:
                plan.value *= stated_share
            plan.arrival_s = max(arrival_s, 0.0)
            plan.deadline_s = min(arrival_s + allowed_s, self.due_s)
            plan.cpus = self.cpus_per_gpu * plan.gpus
            plan.ram_gb = self.ram_gb_per_gpu * plan.gpus
            plan.priority = self.priority
            plan.vram_gb = self.vram_gb

    def _share_of_stated_value(self, left: list[JobPlan], template: _Template, gpu_hours_left: float) -> float:
        """A workflow in progress is worth no more than its work left, even if all its value sits on its last job."""
        value_left = sum([max(plan.value, 0.0) for plan in left], 0.0)
        if value_left == 0.0:
            return 1.0
        whole_value = sum([max(value, 0.0) for value in template.values], 0.0)
        return min(whole_value * gpu_hours_left / self.whole_gpu_hours / value_left, 1.0)

    def _add_jobs(self, plans: list[JobPlan], template: _Template, arrival_s: float) -> float:
        """Add one workflow's jobs, and return when it would end on a cluster without limits."""
        rng = self.rng
        speeds = [uniform(rng, low, high) for low, high in self.speedups]
        shortest_s, longest_s = self.spec.duration_s
        workflow = len(plans)
        self.drawn += 1
        self.whole_gpu_hours = 0.0
        finish_s: list[float] = []
        position: list[int] = []
        last_s = arrival_s
        usable_before: list[bool] = []
        for index, parents in enumerate(template.parents):
            gang = template.gangs[index]
            if gang < 0:
                gang = weighted(rng, self.weights, self.total_weight)
            start_s = arrival_s
            for parent in parents:
                start_s = max(start_s, finish_s[parent])
            end_s = start_s + (template.durations_s[index] or uniform(rng, shortest_s, longest_s))
            self.whole_gpu_hours += self.gangs[gang] * (end_s - start_s) / HOUR_S
            finish_s.append(end_s)
            last_s = max(last_s, end_s)
            # Work done before the episode is left out, and its share of the value with it.
            position.append(len(plans) if end_s > 0.0 else -1)
            if end_s > 0.0:
                name = f"{self.prefix}w{self.drawn}.{template.names[index]}"
                plan = JobPlan(name, self.seat, self.gangs[gang], end_s - max(start_s, 0.0), workflow)
                plan.parents = vec[i64]([position[parent] for parent in parents if position[parent] >= 0])
                plan.value = template.values[index]
                if start_s < 0.0 and plan.value > 0.0:
                    plan.value *= end_s / (end_s - start_s)
                if self.usable[gang] != usable_before:
                    usable_before = self.usable[gang]
                    usable_speeds = [speed if fits else 0.0 for speed, fits in zip(speeds, usable_before)]
                    if usable_speeds != self.last_speeds:
                        self.last_speeds = usable_speeds
                plan.speeds = self.last_speeds
                plans.append(plan)
        return last_s
