"""How well simulated waits agree with the recorded ones, and whether that is well enough to go on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from agents.cluster_study.twin.recorded import overfull_share, overtaken, recorded_use
from scenarios.units import HOUR_S, WEEK_S

MEAN_WITHIN = 0.25
MEAN_WITHIN_S = 120.0  # where waits are so short that a share of them means nothing
SHARE_WITHIN = 0.05
LEAST_CORRELATION = 0.7
JOB_ERROR_WEIGHT = 2.0  # in the search; matching each job is surer than matching their mean
STRETCHES = 20  # of equal numbers of jobs, over which that is taken
OVERTAKEN_WITHIN = 0.1  # of the jobs, or half of the recorded share if that is more
MOST_OVERFULL = 0.05  # of the recorded GPU time; real logs have some rows that overlap


def figures(waits_s: "pd.Series[float]") -> dict[str, float]:
    return {
        "mean_wait_s": float(waits_s.mean()),
        "p95_wait_s": float(waits_s.quantile(0.95)),
        "share_over_1h": float((waits_s > HOUR_S).mean()),
    }


def _with_order(jobs: pd.DataFrame, waits_s: "pd.Series[float]") -> dict[str, float]:
    return figures(waits_s) | {"share_overtaken": float(overtaken(jobs.ready_s, jobs.ready_s + waits_s).mean())}


def _correlation(jobs: pd.DataFrame, groups: Any) -> float | None:
    means = jobs.groupby(groups)[["recorded_wait_s", "wait_s"]].mean()
    if len(means) < 4 or means.recorded_wait_s.std() < MEAN_WITHIN_S:
        return None
    return float(means.recorded_wait_s.corr(means.wait_s)) if means.wait_s.std() > 0 else 0.0


@dataclass
class Agreement:
    """How near a replay's waits are to the recorded ones."""

    recorded: dict[str, float]
    simulated: dict[str, float]
    weekly_correlation: float | None
    stretch_correlation: float | None
    overfull: float
    never_started: int
    job_error: float  # the mean error of one job's wait, over the mean wait
    gpus: int

    @classmethod
    def of(cls, jobs: pd.DataFrame, gpus: int) -> "Agreement":
        """Over the jobs that have a recorded wait."""
        jobs = jobs.dropna(subset="recorded_wait_s")
        stretches = (jobs.ready_s.rank(method="first") - 1) * min(STRETCHES, len(jobs) // 2) // len(jobs)
        errors_s = (jobs.wait_s - jobs.recorded_wait_s).abs()
        return cls(
            recorded=_with_order(jobs, jobs.recorded_wait_s),
            simulated=_with_order(jobs, jobs.wait_s),
            weekly_correlation=_correlation(jobs, jobs.ready_s // WEEK_S),
            stretch_correlation=_correlation(jobs, stretches),
            overfull=overfull_share(recorded_use(jobs), gpus),
            never_started=int(jobs.started_s.isna().sum()),
            job_error=float(errors_s.mean() / max(jobs.recorded_wait_s.mean(), MEAN_WITHIN_S)),
            gpus=gpus,
        )

    @property
    def mean_error(self) -> float:
        """Like the next, 1 is the most that still fits."""
        recorded = self.recorded["mean_wait_s"]
        simulated = self.simulated["mean_wait_s"]
        return abs(simulated - recorded) / max(MEAN_WITHIN * recorded, MEAN_WITHIN_S)

    @property
    def share_error(self) -> float:
        return abs(self.simulated["share_over_1h"] - self.recorded["share_over_1h"]) / SHARE_WITHIN

    @property
    def order_error(self) -> float:
        """Likewise for the share of jobs that a later one passes."""
        recorded = self.recorded["share_overtaken"]
        return abs(self.simulated["share_overtaken"] - recorded) / max(OVERTAKEN_WITHIN, recorded / 2)

    @property
    def relative_error(self) -> float:
        """Of the mean wait."""
        return self.mean_error * MEAN_WITHIN

    def summary(self) -> dict[str, Any]:
        """Its figures, as JSON."""
        return {
            "recorded": self.recorded,
            "simulated": self.simulated,
            "correlation": self.stretch_correlation,
            "weekly_correlation": self.weekly_correlation,
        }

    @property
    def distance(self) -> float:
        """What a fit makes least."""
        unlike = [
            (1 - correlation) / (1 - LEAST_CORRELATION)
            for correlation in (self.weekly_correlation, self.stretch_correlation)
            if correlation is not None
        ]
        errors = [self.mean_error, self.share_error, self.order_error, JOB_ERROR_WEIGHT * self.job_error, *unlike]
        return float(np.square(errors).sum() + 100 * (self.overfull > MOST_OVERFULL or self.never_started > 0))

    @property
    def reasons(self) -> list[str]:
        """Why it does not fit. Empty if it does."""
        recorded = self.recorded
        simulated = self.simulated
        found = []
        if self.overfull > MOST_OVERFULL:
            found.append(
                f"The rows cannot all have run on {self.gpus:,} GPUs: {self.overfull:.0%} of their GPU time lies above "
                "that. Supply the log of one cluster, without repeated rows, or its true size."
            )
        if self.never_started:
            found.append(
                f"{self.never_started:,} jobs that ran could never start here. Supply the true nodes and limits."
            )
        unexplained = []
        if self.mean_error > 1:
            hours = [waits["mean_wait_s"] / HOUR_S for waits in (simulated, recorded)]
            unexplained.append(f"the mean wait is {hours[0]:.2f} h against {hours[1]:.2f} recorded")
        if self.share_error > 1:
            unexplained.append(
                f"{simulated['share_over_1h']:.0%} wait over an hour against {recorded['share_over_1h']:.0%} recorded"
            )
        if self.stretch_correlation is not None and self.stretch_correlation < LEAST_CORRELATION:
            unexplained.append(f"the long waits fall at other times (correlation {self.stretch_correlation:z.2f})")
        if self.order_error > 1:
            shares = [waits["share_overtaken"] for waits in (simulated, recorded)]
            unexplained.append(f"{shares[0]:.0%} are passed by a later job against {shares[1]:.0%} recorded")
        if unexplained:
            found.append(f"The policy does not explain the waits: {'; '.join(unexplained)}.")
        return found
