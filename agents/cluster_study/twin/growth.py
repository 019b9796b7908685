"""A log with more or less of its own work, for asking what next year will need."""

import math
import re
from collections import defaultdict
from random import Random

from agents.cluster_study.twin.replaying import changed
from scenarios.errors import InputError
from scenarios.schema.base import MAX_JOBS
from scenarios.schema.jobs import Job
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S, HOUR_S, WEEK_S

MOST_GROWTH = 10.0


def growth_factor(given: float | str) -> float:
    """From 1.5 or "50%". A bare 0.5 or 50 could mean either, so it is refused."""
    found = re.fullmatch(r"([+-]?\d+\.?\d*|\.\d+) *(%?)", str(given).strip())
    if found:
        factor = 1 + float(found[1]) / 100 if found[2] else float(found[1])
        if (0.1 if found[2] else 1.0) <= factor <= MOST_GROWTH:
            return factor
    raise InputError(
        f"growth is a factor from 1 to {MOST_GROWTH:g} such as 1.5, or a percentage such as 50% or -20%, not {given}"
    )


def _bursts(scenario: Scenario) -> list[list[Job]]:
    """What one user submitted in one day, with each workflow kept whole. Waits come from bursts, so they stay."""
    bursts: dict[tuple[str, str, float], list[Job]] = defaultdict(list)
    for job, workflow in zip(scenario.jobs, scenario.graph.workflow):
        first = scenario.jobs[workflow]
        bursts[first.seat, first.user, first.arrival_s // DAY_S].append(job)
    return list(bursts.values())


def _gpu_s(jobs: list[Job]) -> float:
    return sum(job.gpus * (job.duration_s or 0.0) for job in jobs)


def _moved(jobs: list[Job], copy: int, span_s: float, rng: Random) -> list[Job]:
    """A copy at another time. It moves by whole weeks, or else days or hours, and so keeps its place in the cycle."""
    first_s = min(job.arrival_s for job in jobs)
    step_s = next((step_s for step_s in (WEEK_S, DAY_S) if span_s >= 2 * step_s), HOUR_S)
    shifts = range(-math.floor(first_s / step_s), math.floor((span_s - first_s) / step_s) + 1)
    shift_s = step_s * rng.choice([shift for shift in shifts if shift] or [0])
    return [
        job.model_copy(
            update={
                "name": f"{job.name} (copy {copy})",
                "depends_on": tuple(f"{parent} (copy {copy})" for parent in job.depends_on),
                "arrival_s": job.arrival_s + shift_s,
                "deadline_s": None if job.deadline_s is None else job.deadline_s + shift_s,
            }
        )
        for job in jobs
    ]


def grown(scenario: Scenario, factor: float) -> Scenario:
    """With about so many times the GPU-hours, in the same span of time."""
    if factor == 1:
        return scenario
    if factor * len(scenario.jobs) > MAX_JOBS:
        raise InputError(f"{scenario.source}: that growth is past the limit of {MAX_JOBS:,} jobs")
    rng = Random("growth")
    bursts = _bursts(scenario)
    span_s = max((job.arrival_s for job in scenario.jobs), default=0.0)
    total_gpu_s = _gpu_s(list(scenario.jobs))
    jobs: list[Job] = []
    for copy in range(math.ceil(factor)):
        left_gpu_s = (factor - copy) * total_gpu_s
        for burst in rng.sample(bursts, len(bursts)):
            if factor - copy < 1 and left_gpu_s < _gpu_s(burst) / 2:
                break
            left_gpu_s -= _gpu_s(burst)
            jobs += _moved(burst, copy, span_s, rng) if copy else burst
    places = {job.name: place for place, job in enumerate(scenario.jobs)}
    jobs.sort(key=lambda job: places.get(job.name, len(places)))
    streams = scenario.load.model_copy(update={"mean": factor * scenario.load.mean})
    return changed(scenario, jobs=tuple(jobs), load=streams)
