"""Replays a scenario's jobs, here or in a worker, and gives a row for each."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from market_env.clearing.resolving import MechanismLike, under
from market_env.engine.logs.clock import Replay
from market_env.engine.logs.work import Bidding
from market_env.serving.batch import time_batch
from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S
from scenarios.workload import draw_jobs

NO_BUDGET = 1e9  # a seat's budget from here up stands for none
Bids = Mapping[str, tuple[float, float]]  # by seat: its multiple of a job's value, and of that for a running job


def changed(scenario: Scenario, **fields: Any) -> Scenario:
    """A copy with other parts, without checking its many jobs again."""
    copy = scenario.model_copy(update=fields)
    vars(copy).pop("pools", None)  # cached from the old parts
    if "jobs" in fields:
        vars(copy).pop("graph", None)
    return copy


def with_site(scenario: Scenario, **fields: Any) -> Scenario:
    """A copy with other fields in its `site`."""
    return changed(scenario, site=scenario.site.model_copy(update=fields))


def under_mechanism(scenario: Scenario, mechanism: MechanismLike) -> Scenario:
    """As `under`, but the scenario's parameters stay with the mechanism that they were given for."""
    if mechanism == scenario.market.mechanism:
        return scenario
    if scenario.market.params:
        scenario = changed(scenario, market=scenario.market.model_copy(update={"params": {}}))
    return under(scenario, mechanism)


def with_sizes(scenario: Scenario, share: float) -> Scenario:
    """Each group has that share of its nodes, and no pool is smaller than its largest gang."""
    counts = [max(round(group.count * share), 1) for group in scenario.nodes]
    gangs = list({(job.gpus, job.gpu_types) for job in scenario.jobs})
    gangs += [(max(stream.gangs), stream.gpu_types) for seat in scenario.seats.values() for stream in seat.arrivals]
    for pool, gpus_today in scenario.pools.items():
        largest_gang = max((gpus for gpus, kinds in gangs if not kinds or pool in kinds), default=0)
        groups = [index for index, group in enumerate(scenario.nodes) if group.gpu == pool]
        while sum(counts[index] * scenario.nodes[index].gpus for index in groups) < min(largest_gang, gpus_today):
            counts[groups[0]] += 1
    nodes = [group.model_copy(update={"count": count}) for group, count in zip(scenario.nodes, counts)]
    return changed(scenario, nodes=tuple(nodes))


@dataclass(frozen=True)
class Packed:
    """A scenario that is pickled once, and unpickled once in each worker, however many tasks it goes with."""

    content: bytes = field(repr=False)

    @classmethod
    def of(cls, scenario: Scenario) -> "Packed":
        """A scenario in the form that workers are sent."""
        return cls(pickle.dumps(scenario))

    @property
    def scenario(self) -> Scenario:
        """Unpack it, unless this process already has."""
        return _unpacked(self.content)

    @property
    def plans(self) -> list[JobPlan]:
        """Its jobs on seed 0, likewise made once. A replay does not change them."""
        return _first_plans(self.content)


@lru_cache(maxsize=2)
def _first_plans(content: bytes) -> list[JobPlan]:
    return plans_of(_unpacked(content), 0)


@lru_cache(maxsize=2)
def _unpacked(content: bytes) -> Scenario:
    scenario: Scenario = pickle.loads(content)
    _ = scenario.graph
    return scenario


def plans_of(scenario: Scenario, seed: int) -> list[JobPlan]:
    """The scenario's jobs, with whatever it leaves open drawn from the seed."""
    plans = draw_jobs(scenario, seed)
    for plan in plans:
        if plan.batch is not None:
            time_batch(plan, plan.batch, list(scenario.pools))
    return plans


def budgets(scenario: Scenario, plans: list[JobPlan]) -> dict[str, float]:
    """A seat's own, or else the assumed share of its GPU time at the median value."""
    gpu_hours = pd.Series(
        [plan.gpus * plan.duration_s / HOUR_S for plan in plans], [plan.seat for plan in plans], float
    )
    median_value = np.median([plan.value / hours for plan, hours in zip(plans, gpu_hours) if hours] or [0.0])
    assumed = gpu_hours.groupby(level=0).sum() * median_value * scenario.assumptions.budget_share
    return {
        seat: spec.budget if spec.budget < NO_BUDGET else float(assumed.get(seat, 0))
        for seat, spec in scenario.seats.items()
    }


def replay(
    scenario: Scenario,
    plans: list[JobPlan],
    tick_s: float,
    bids: Bids | None = None,
    *,
    seed: int = 0,
    budget_scale: float = 1.0,
    squatted_share: float = 0.0,
    counts_busy: bool = False,
    is_mirrored: bool = False,
) -> Replay:
    """Play the jobs under the scenario's mechanism. Seats without `bids` bid their values. `seed` draws the lottery."""
    horizon_s = max([tick_s, *(plan.arrival_s + plan.duration_s for plan in plans)])
    bidding = []
    for seat, budget in budgets(scenario, plans).items():
        multiple, running = (bids or {}).get(seat, (1.0, 1.0))
        bidding.append(Bidding(multiple, running, budget_scale * budget, horizon_s))
    clock = Replay(scenario, plans, seed, tick_s, bidding, squatted_share)
    clock.is_mirrored = is_mirrored
    for desk in clock.desks:
        desk.counts_busy = counts_busy
    return clock.run()


def job_rows(played: Replay) -> pd.DataFrame:
    """`wait_s` runs to a job's first start, as a log's waits do. `delay_s` is all the time from ready to finished,
    less the job's own run, and so it takes in `wasted_s`. A job that never ends is delayed until the last one does.
    """
    works = played.works[: played.jobs]
    plans = [work.plan for work in works]
    figures = {
        "gpus": [plan.gpus for plan in plans],
        "duration_s": [plan.duration_s for plan in plans],
        "value": [plan.value for plan in plans],
        "deadline_s": [plan.deadline_s for plan in plans],
        "recorded_wait_s": [plan.listed and plan.listed.recorded_wait_s for plan in plans],
        "ready_s": [work.ready_s for work in works],
        "started_s": [work.started_s for work in works],
        "ended_s": [work.ended_s for work in works],
        "held_s": [work.held_s for work in works],
        "own_run_s": [work.done_s / work.pool_speed for work in works],
        "wasted_s": [work.wasted_gpu_s / work.plan.gpus for work in works],
    }
    names = pd.DataFrame({"job": [plan.name for plan in plans], "seat": [plan.seat for plan in plans]})
    jobs = names.join(pd.DataFrame(figures, dtype=float))
    jobs[["started_s", "ended_s"]] = jobs[["started_s", "ended_s"]].replace(-1.0, np.nan)
    return jobs.assign(
        wait_s=(jobs.started_s.fillna(played.now_s) - jobs.ready_s).clip(lower=0),
        delay_s=(jobs.ended_s.fillna(played.now_s) - jobs.ready_s - jobs.own_run_s).clip(lower=0).round(6),
    )
