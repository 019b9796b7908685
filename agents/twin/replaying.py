"""Replays a scenario's jobs, here or in a worker, and gives a row for each."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from agents.own_mechanism import mechanism_of
from market_env.jobs.replay import Replay
from market_env.jobs.standing import Bidding
from market_env.market.registry import mechanism_named
from market_env.serving.batch import time_batch
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S
from scenarios.workload import JobPlan, draw_jobs

NO_BUDGET = 1e9  # a seat's budget from here up stands for none
Bids = Mapping[str, tuple[float, float]]  # by seat: its multiple of a job's value, and of that for a running job


def changed(scenario: Scenario, **fields: Any) -> Scenario:
    """A copy with other parts, without checking its many jobs again."""
    copy = scenario.model_copy(update=fields)
    for cached in ("pools", *["graph"] * ("jobs" in fields)):
        vars(copy).pop(cached, None)
    return copy


def under_mechanism(scenario: Scenario, name: str) -> Scenario:
    if name == scenario.market.mechanism:
        return scenario
    mechanism_named(name)
    copy = changed(scenario, market=scenario.market.model_copy(update={"mechanism": name, "params": {}}))
    copy._own_mechanism = None
    return copy


def with_sizes(scenario: Scenario, share: float) -> Scenario:
    """Each group has that share of its nodes, and no pool is smaller than its largest gang."""
    groups = [own.model_copy(update={"count": max(round(own.count * share), 1)}) for own in scenario.nodes]
    gangs = [(own.gpus, own.gpu_types) for own in scenario.jobs]
    gangs += [(max(own.gangs), own.gpu_types) for seat in scenario.seats.values() for own in seat.arrivals]
    for pool, today in scenario.pools.items():
        largest = min(max((gpus for gpus, kinds in gangs if not kinds or pool in kinds), default=0), today)
        at = next(at for at, own in enumerate(groups) if own.gpu == pool)
        while sum(own.count * own.gpus for own in groups if own.gpu == pool) < largest:
            groups[at] = groups[at].model_copy(update={"count": groups[at].count + 1})
    return changed(scenario, nodes=tuple(groups))


@dataclass(frozen=True)
class Packed:
    """A scenario that is pickled once, and unpickled once in each worker, however many tasks it goes with."""

    content: bytes = field(repr=False)

    @classmethod
    def of(cls, scenario: Scenario) -> "Packed":
        return cls(pickle.dumps(scenario))

    @property
    def scenario(self) -> Scenario:
        return _unpacked(self.content)


@lru_cache(maxsize=2)
def _unpacked(content: bytes) -> Scenario:
    scenario: Scenario = pickle.loads(content)
    _ = scenario.graph
    return scenario


def plans_of(scenario: Scenario, seed: int) -> list[JobPlan]:
    plans = draw_jobs(scenario, seed)
    for plan in plans:
        if plan.batch is not None:
            time_batch(plan, plan.batch, list(scenario.pools))
    return plans


def budgets(scenario: Scenario, plans: list[JobPlan]) -> dict[str, float]:
    """A seat's own, or else the assumed share of its GPU time at the median value."""
    hours = pd.Series([plan.gpus * plan.duration_s / HOUR_S for plan in plans], [plan.seat for plan in plans], float)
    rate = np.median([plan.value / own for plan, own in zip(plans, hours) if own] or [0.0])
    assumed = hours.groupby(level=0).sum() * rate * scenario.assumptions.budget_share
    return {
        seat: own.budget if own.budget < NO_BUDGET else float(assumed.get(seat, 0))
        for seat, own in scenario.seats.items()
    }


def replay(
    scenario: Scenario,
    plans: list[JobPlan],
    tick_s: float,
    bids: Bids | None = None,
    budget_scale: float = 1.0,
    squatted_share: float = 0.0,
    counts_busy: bool = False,
) -> Replay:
    """Under the scenario's mechanism. Seats without `bids` bid their jobs' values."""
    horizon_s, limits = max([tick_s, *(plan.arrival_s + plan.duration_s for plan in plans)]), budgets(scenario, plans)
    bidding = [
        Bidding(*(bids or {}).get(seat, (1.0, 1.0)), budget_scale * own, horizon_s) for seat, own in limits.items()
    ]
    made = Replay(
        scenario=scenario,
        plans=plans,
        mechanism=mechanism_of(scenario),
        tick_s=tick_s,
        bidding=bidding,
        squatted_share=squatted_share,
    )
    for desk in made.desks:
        desk.counts_busy = counts_busy
    return made.run()


def job_rows(played: Replay) -> pd.DataFrame:
    """A job that never started has waited until the last one ended, and one that never ended has no `ended_s`."""
    columns = [
        "job",
        "seat",
        "gpus",
        "duration_s",
        "value",
        "deadline_s",
        "recorded_wait_s",
        "ready_s",
        "started_s",
        "ended_s",
        "held_s",
        "wasted_s",
    ]
    rows = [
        (
            (plan := own.plan).name, plan.seat, plan.gpus, plan.duration_s, plan.value, plan.deadline_s,
            plan.listed and plan.listed.recorded_wait_s, own.ready_s, own.started_s, own.ended_s, own.held_s,
            own.wasted_s,
        )
        for own in played.works[: played.jobs]
    ]  # fmt: skip
    jobs = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[2:], float))
    jobs[["started_s", "ended_s"]] = jobs[["started_s", "ended_s"]].replace(-1.0, np.nan)
    return jobs.assign(wait_s=(jobs.started_s.fillna(played.now_s) - jobs.ready_s).clip(lower=0))
