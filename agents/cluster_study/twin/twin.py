"""A twin: a scenario under today's policy, checked against the earlier and the later part of its log."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from agents.cluster_study.twin.agreement import Agreement, figures
from agents.cluster_study.twin.diagnosis import explanations
from agents.cluster_study.twin.policies import in_words
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S

TICK_S = 1.0
FITTED_SHARE = 2 / 3  # of the time in which jobs arrive
LEAST_SHARE_OF_JOBS = 0.2  # in each part
LEAST_JOBS = 10  # likewise


def held_out_from_s(arrivals_s: "pd.Series[float]") -> float | None:
    """When the later part begins, or None if the log is too short to have two."""
    low, high = arrivals_s.quantile([LEAST_SHARE_OF_JOBS, 1 - LEAST_SHARE_OF_JOBS])
    split_s = min(max(arrivals_s.min() + FITTED_SHARE * (arrivals_s.max() - arrivals_s.min()), low), high)
    earlier = int((arrivals_s < split_s).sum())
    return float(split_s) if min(earlier, len(arrivals_s) - earlier) >= LEAST_JOBS else None


@dataclass
class Twin:
    """`jobs` are as replayed. `agreement` is over all of them, and `earlier` and `later` over the two parts."""

    scenario: Scenario
    jobs: pd.DataFrame
    fitted: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # for when it does not fit

    def __post_init__(self) -> None:
        jobs = self.jobs.dropna(subset="recorded_wait_s")
        gpus = sum(self.scenario.pools.values())
        self.agreement = Agreement.of(jobs, gpus)
        self.split_s = held_out_from_s(jobs.ready_s)
        self.earlier = self.agreement
        self.later: Agreement | None = None
        if self.split_s is not None:
            self.earlier = Agreement.of(jobs[jobs.ready_s < self.split_s], gpus)
            self.later = Agreement.of(jobs[jobs.ready_s >= self.split_s], gpus)

    @property
    def policy(self) -> str:
        """The twin's scheduling policy, in words."""
        return in_words(self.fitted.get("policy", self.scenario.market.mechanism))

    @property
    def error(self) -> float:
        """The larger of the two parts' errors in the mean wait, as a share of it."""
        return max(part.relative_error for part in (self.earlier, self.later) if part)

    @cached_property
    def reasons(self) -> list[str]:
        """Why it does not fit, and what would explain that. Empty if it does."""
        found = list(self.earlier.reasons)
        if self.later and self.split_s is not None:
            day = self.split_s / DAY_S
            found = [f"Up to day {day:.1f}: {reason}" for reason in found]
            found += [f"From day {day:.1f}, which was held out: {reason}" for reason in self.later.reasons]
        if found:
            found += explanations(self.scenario, self.jobs) + self.advice
        if self.fitted and not self.later:
            found.append(f"The log is too short to check on later days: it needs {LEAST_JOBS} jobs in each part.")
        if self.scenario.site.not_modelled:
            settings = ", ".join(self.scenario.site.not_modelled)
            found.append(f"These settings would change the waits, and are not modelled: {settings}.")
        return found

    def _held_out(self) -> dict[str, Any] | None:
        if self.later is None or self.split_s is None:
            return None
        earlier_waits_s = self.jobs.recorded_wait_s[self.jobs.ready_s < self.split_s].dropna()
        return self.later.summary() | {
            "from_s": self.split_s,
            "fits": not self.later.reasons,
            "naive": figures(earlier_waits_s),  # the forecast that the later part is like the earlier
            "outages_given_s": [list(outage) for outage in self.scenario.site.outages if outage[1] > self.split_s],
        }

    def summary(self) -> dict[str, Any]:
        """What `gpu-market fit --json` prints. `recorded` and `simulated` are of the whole log."""
        return {
            "policy": self.scenario.market.mechanism,
            "gpus": self.agreement.gpus,
            "fits": not self.reasons,
            "reasons": self.reasons,
            **self.agreement.summary(),
            "fitted_part": self.earlier.summary() | {"fits": not self.earlier.reasons},
            "held_out": self._held_out(),
            "alike_policies": list(self.scenario.site.alike_policies),
            "near_misses": [miss.model_dump() for miss in self.scenario.site.near_misses],
            "fitted": self.fitted,
            "not_modelled": list(self.scenario.site.not_modelled),
            "notes": self.notes,
        }


def has_waits(scenario: Scenario) -> bool:
    """Whether any of its jobs has a recorded wait."""
    return any(job.recorded_wait_s is not None for job in scenario.jobs)


def checked(scenario: Scenario, tick_s: float = TICK_S) -> Twin:
    """The scenario as it is, against its jobs' recorded waits."""
    if not has_waits(scenario):
        raise InputError(f"{scenario.source}: it has no recorded waits; a log needs both submission and start times")
    return Twin(scenario, job_rows(replay(scenario, plans_of(scenario, 0), tick_s)))
