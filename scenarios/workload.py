"""From a scenario and a seed, the episode's jobs."""

import math

from scenarios.arrivals import Stream, sources_of
from scenarios.job_plan import JobPlan
from scenarios.randomness import Redraws, exponential, normal, redraw, series, stream, uniform
from scenarios.schema.scenario import Scenario
from scenarios.vectors import whole_numbers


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
    sources = sources_of(scenario)
    for name, seat in scenario.seats.items():
        for source in sources[name]:
            Stream(source, seed).add_to(plans, load, later)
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
    speeds = tuple([1.0] * len(scenario.pools))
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
    known_speeds: dict[tuple[float, ...], tuple[float, ...]] = {}  # like jobs share them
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
        speeds = tuple([job.speedups.get(pool, 1.0) if fits else 0.0 for pool, fits in zip(pools, usable)])
        plan.speeds = known_speeds.setdefault(speeds, speeds)
        plan.listed = job
        plan.batch = job.batch
        plan.deploy = job.deploy
        plans.append(plan)
    return plans
