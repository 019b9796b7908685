"""Finds the limits that a log shows: someone's jobs wait beside idle GPUs just when they hold their most."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agents.cluster_study.twin.recorded import SAME_MOMENT_S, level_at, level_over_time, recorded_use, seconds_when
from scenarios.schema.site import Limit
from scenarios.units import HOUR_S

SCOPES = ("partition", "account", "user")
EACH = "*"
LEAST_HOURS = 1.0  # of being held back, for a limit to be believed
LEAST_JOBS = 5  # likewise, that were held back and then started as one of their own ended
LEAST_SHARE = 0.3  # of the time in which the group waited beside idle GPUs
MOST_BROKEN = 0.02  # of its GPU time or job time, that may lie above the limit


@dataclass(frozen=True)
class Evidence:
    """A limit on one group, and what it would explain."""

    scope: str
    name: str
    measure: str  # gpus or jobs
    most: float
    held_jobs: frozenset[str]  # that it held back at some time
    explained_s: float  # summed over those jobs

    def limit(self) -> Limit:
        """As a site has it."""
        return Limit.model_validate({self.scope: self.name, f"max_{self.measure}": self.most})


def _scope_of(limit: Limit) -> str:
    return next(scope for scope in SCOPES if getattr(limit, scope))


def in_words(limit: Limit, labels: dict[str, str]) -> str:
    """Such as "each user runs at most 4 jobs at once". `labels` names the seats."""
    scope = _scope_of(limit)
    name = getattr(limit, scope)
    who = f"each {scope}" if name == EACH else f"{scope} {labels.get(name, name)}"
    if limit.max_gpus is not None:
        return f"{who} holds at most {limit.max_gpus:g} GPUs at once"
    return f"{who} runs at most {limit.max_jobs:g} jobs at once"


def _amounts(jobs: pd.DataFrame, measure: str) -> NDArray[np.float64]:
    return jobs.gpus.to_numpy(float) if measure == "gpus" else np.ones(len(jobs))


def _evidence(
    jobs: pd.DataFrame,
    scope: str,
    measure: str,
    use: "pd.Series[float]",
    gpus: float,
    outages: list[tuple[float, float]],
) -> Evidence | None:
    """For one group's jobs."""
    amounts = _amounts(jobs, measure)
    held = level_over_time(jobs.start_s, jobs.end_s, amounts)
    if len(held) < 2:
        return None
    lasted_s = np.diff(held.index.to_numpy(float))
    busy = held.to_numpy()[:-1]
    if not (busy @ lasted_s) > 0:
        return None
    most = float(np.quantile(busy, 1 - MOST_BROKEN / 4, weights=lasted_s * (busy > 0), method="inverted_cdf"))
    most = max(most, amounts.max())
    waited = jobs.recorded_wait_s.to_numpy() > SAME_MOMENT_S
    moments_s = np.union1d(use.index, [jobs.ready_s.min() - 1.0, *np.ravel(outages)])
    free = gpus - level_at(use, moments_s)
    for from_s, to_s in outages:
        free[(moments_s >= from_s) & (moments_s < to_s)] = 0
    held_then = level_at(held, moments_s)
    idle_s = np.zeros(len(jobs))
    explained_s = np.zeros(len(jobs))
    at_limit_s = np.zeros(len(jobs))
    for gang in np.unique(jobs.gpus[waited]):
        rows = waited & (jobs.gpus.to_numpy() == gang)
        spans = moments_s, jobs.ready_s[rows], jobs.start_s[rows]
        is_at_limit = held_then + amounts[rows][0] > most
        idle_s[rows] = seconds_when(free >= gang, *spans)
        explained_s[rows] = seconds_when((free >= gang) & is_at_limit, *spans)
        at_limit_s[rows] = seconds_when(is_at_limit, *spans)
    # The mark of a limit is a job that starts just as one of its own ends, although there was room before.
    before_s = jobs.start_s.to_numpy() - SAME_MOMENT_S
    was_held = (level_at(held, before_s) + amounts > most) & (gpus - level_at(use, before_s) >= jobs.gpus.to_numpy())
    releases = jobs.start_s[waited & was_held].nunique()
    if releases < LEAST_JOBS or explained_s.sum() < max(LEAST_HOURS * HOUR_S, LEAST_SHARE * idle_s.sum()):
        return None
    held_jobs = frozenset(jobs.job[at_limit_s > 0])
    return Evidence(scope, str(jobs[scope].iloc[0]), measure, most, held_jobs, float(explained_s.sum()))


def find_evidence(jobs: pd.DataFrame, gpus: float, outages: list[tuple[float, float]]) -> list[Evidence]:
    """The limits that explain most come first. One that explains only what another does is left out."""
    use = recorded_use(jobs)
    found = []
    for scope in SCOPES:
        if jobs[scope].nunique() < 2:  # a limit on everyone is the cluster's size
            continue
        for name, group in jobs.groupby(scope):
            if name and (group.recorded_wait_s > SAME_MOMENT_S).sum() >= LEAST_JOBS:
                found += [_evidence(group, scope, measure, use, gpus, outages) for measure in ("gpus", "jobs")]
    kept: list[Evidence] = []
    covered: set[str] = set()
    for evidence in sorted(filter(None, found), key=lambda limit: -round(limit.explained_s)):
        if evidence.most < gpus and len(evidence.held_jobs - covered) > len(evidence.held_jobs) / 2:
            kept.append(evidence)
            covered |= evidence.held_jobs
    return kept


def limits_from(found: list[Evidence], jobs: pd.DataFrame) -> list[Limit]:
    """Where several show the same limit and nobody passes it, it is taken to hold for each, newcomers included."""
    limits: list[Limit] = []
    for evidence in found:
        rule = evidence.scope, evidence.measure, evidence.most
        alike = [other for other in found if (other.scope, other.measure, other.most) == rule]
        limit = evidence.limit()
        if len(alike) > 1 and _nobody_passes(jobs, evidence):
            limit = limit.model_copy(update={evidence.scope: EACH})
        if limit not in limits:
            limits.append(limit)
    return limits


def _nobody_passes(jobs: pd.DataFrame, evidence: Evidence) -> bool:
    return all(
        level_over_time(group.start_s, group.end_s, _amounts(group, evidence.measure)).max() <= evidence.most
        for _, group in jobs.groupby(evidence.scope)
    )


def held_back(limits: Sequence[Limit], jobs: pd.DataFrame) -> set[str]:
    """The jobs that one of these limits kept from starting, at some time while they waited."""
    names: set[str] = set()
    for limit in limits:
        scope = _scope_of(limit)
        measure, most = ("jobs", limit.max_jobs) if limit.max_gpus is None else ("gpus", limit.max_gpus)
        for name, group in jobs.groupby(scope):
            if getattr(limit, scope) in (EACH, name):
                amounts = _amounts(group, measure)
                held = level_over_time(group.start_s, group.end_s, amounts)
                for amount in np.unique(amounts):
                    alike = group[amounts == amount]
                    is_at_limit = held.to_numpy() + amount > most
                    names.update(alike.job[seconds_when(is_at_limit, held.index, alike.ready_s, alike.start_s) > 0])
    return names
