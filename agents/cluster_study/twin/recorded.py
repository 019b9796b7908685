"""What a log itself shows, before anything is replayed: its use over time, its outages, and who passed whom."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, WEEK_S

Floats = NDArray[np.float64]
OUTAGE_S = 2 * HOUR_S  # the shortest
OUTAGE_LOAD = 0.5  # of the usual peak, which use must fall below
OUTAGES_A_WEEK = 0.6  # the most that are inferred, or at least five
SAME_MOMENT_S = 120.0  # a scheduler takes about this long to notice, so a shorter wait or lead means nothing


def recorded_jobs(scenario: Scenario) -> pd.DataFrame:
    """Those that have a recorded wait, with the times at which they started and ended."""
    waited = [job for job in scenario.jobs if job.recorded_wait_s is not None]
    jobs = pd.DataFrame({
        "job": [job.name for job in waited],
        "seat": [job.seat for job in waited],
        "user": [job.user for job in waited],
        "account": [job.account or job.seat for job in waited],
        "partition": [job.partition for job in waited],
        "gpu_type": [job.gres or "".join(job.gpu_types) for job in waited],
        "ready_s": [job.arrival_s for job in waited],
        "recorded_wait_s": [job.recorded_wait_s for job in waited],
        "duration_s": [job.duration_s or 0.0 for job in waited],
        "gpus": [job.gpus for job in waited],
        "nodes": [job.nodes or 0 for job in waited],
    })  # fmt: skip
    start_s = jobs.ready_s + jobs.recorded_wait_s
    return jobs.assign(start_s=start_s, end_s=start_s + jobs.duration_s)


def level_over_time(from_s: Any, to_s: Any, amounts: Any) -> "pd.Series[float]":
    """The sum of the amounts that hold, from each moment at which that changes."""
    amounts = np.broadcast_to(np.asarray(amounts, float), len(from_s))
    changes = pd.Series(np.concatenate([amounts, -amounts]), np.concatenate([from_s, to_s]))
    level: pd.Series[float] = changes.groupby(level=0).sum().cumsum().round(3)
    return level


def level_at(level: "pd.Series[float]", times_s: Any) -> Floats:
    """Its value at each of those times."""
    values: Floats = np.concatenate([[0.0], level.to_numpy()])[np.searchsorted(level.index, times_s, "right")]
    return values


def seconds_when(holds: Any, moments_s: Any, from_s: Any, to_s: Any) -> Floats:
    """For each span, the seconds of it in which something holds. `holds` is from each of `moments_s` to the next."""
    so_far = np.concatenate([[0.0], np.cumsum(np.diff(moments_s) * holds[:-1])])
    seconds: Floats = np.interp(to_s, moments_s, so_far) - np.interp(from_s, moments_s, so_far)
    return seconds


def recorded_use(jobs: pd.DataFrame) -> "pd.Series[float]":
    """The GPUs in use, as the log has it."""
    start_s = jobs.ready_s + jobs.recorded_wait_s
    return level_over_time(start_s, start_s + jobs.duration_s, jobs.gpus)


def usual_peak(use: "pd.Series[float]", jobs: pd.DataFrame) -> float:
    """The GPUs in use that are passed for only 1% of the time."""
    if len(use) <= 1:
        return float(jobs.gpus.max())
    lasted_s = np.diff(use.index.to_numpy(float))
    return float(np.quantile(use.iloc[:-1], 0.99, weights=lasted_s, method="inverted_cdf"))


def overfull_share(use: "pd.Series[float]", gpus: float) -> float:
    """Of the recorded GPU time, the part that a cluster of this size could not have held."""
    seconds = np.diff(use.index.to_numpy(float))
    return float((use.to_numpy()[:-1] - gpus).clip(0) @ seconds / max(use.to_numpy()[:-1] @ seconds, 1e-9))


def idle_waits_s(jobs: pd.DataFrame, gpus: float) -> Floats:
    """For each job, the part of its wait in which a cluster of this size had enough GPUs free for it."""
    use = recorded_use(jobs)
    moments_s = np.concatenate([[min(jobs.ready_s.min(), use.index[0]) - 1.0], use.index])
    free = gpus - level_at(use, moments_s)
    seconds = np.zeros(len(jobs))
    for gang, rows in jobs.groupby("gpus").indices.items():
        alike = jobs.iloc[rows]
        seconds[rows] = seconds_when(free >= gang, moments_s, alike.ready_s, alike.start_s)  # type: ignore[operator]
    return seconds


def overtaken(ready_s: Any, start_s: Any) -> NDArray[np.bool_]:
    """For each job, whether one that came later started well before it."""
    order = np.lexsort((start_s, ready_s))
    starts_s = np.asarray(start_s, float)[order]
    first_later_s = np.minimum.accumulate(np.append(starts_s, np.inf)[::-1])[::-1][1:]
    passed = np.zeros(len(order), bool)
    passed[order] = first_later_s < starts_s - SAME_MOMENT_S
    return passed


def find_outages(jobs: pd.DataFrame, use: "pd.Series[float]", peak: float) -> list[tuple[float, float]]:
    """The longest spells in which no job started, although several waited and most of the cluster fell idle."""
    order = np.sort(jobs.start_s.to_numpy())
    found = list[tuple[float, float]]()
    for at in np.flatnonzero(np.diff(order) >= OUTAGE_S):
        first_s = order[at]
        end_s = order[at + 1]
        idle = use[(use.index >= first_s) & (use.index < end_s)]
        waiting = jobs[(jobs.ready_s < end_s - OUTAGE_S / 2) & (jobs.start_s >= end_s)]
        if len(waiting) > 1 and idle.min() + waiting.gpus.min() <= OUTAGE_LOAD * peak:
            goes_on = found and first_s - found[-1][1] < OUTAGE_S  # a few starts, such as tests, do not end one
            found.append((found.pop()[0] if goes_on else float(first_s) + 1.0, float(end_s)))
    most = max(round(OUTAGES_A_WEEK * jobs.ready_s.max() / WEEK_S), 5)
    return sorted(sorted(found, key=lambda outage: outage[0] - outage[1])[:most])
