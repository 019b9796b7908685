"""What one replay of a log did for each team."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from agents.cluster_study.twin.replaying import job_rows
from market_env.engine.logs.clock import Replay
from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S

ALL = "all teams"
SHORTEST_S = 600.0  # a shorter job counts as this long in a slowdown, which it would otherwise swamp
MOST_NAMED = 5  # of the jobs that never run


@dataclass(frozen=True)
class Outcome:
    """When each job ran and what each team paid. What that is worth depends on the values and deadlines."""

    jobs: pd.DataFrame
    end_s: float
    spend: "pd.Series[float]"  # by seat, as is the next
    shares: "pd.Series[float]"
    utilization: float

    @classmethod
    def of(cls, scenario: Scenario, played: Replay) -> "Outcome":
        """Of a finished replay."""
        seats = list(scenario.seats)
        desks = played.desks
        return cls(
            jobs=job_rows(played),
            end_s=played.now_s,
            spend=pd.Series([bidder.spent for bidder in desks[0].bidding], seats),
            shares=pd.Series(sum(np.array(desk.shares) * desk.map.total_milli for desk in desks), seats),
            utilization=sum(desk.busy_milli_s for desk in desks)
            / sum(desk.map.total_milli * desk.measured_s for desk in desks),
        )

    def never_ran(self) -> str:
        """The first few such jobs, by name."""
        return ", ".join(self.jobs.job[self.jobs.ended_s.isna()][:MOST_NAMED])

    def team_rows(self, plans: list[JobPlan], half_life_s: float) -> pd.DataFrame:
        """A row for each seat that has jobs, and one for ALL. A late job's value halves with each half-life.

        `wait_h` is all of a job's delay, and `lost_work_h` is the part of it spent on work that was lost or restarted.
        """
        jobs = self.jobs
        values = np.array([plan.value for plan in plans])
        late_s = (jobs.ended_s - [plan.deadline_s for plan in plans]).clip(lower=0)
        took_s = jobs.ended_s.fillna(self.end_s) - jobs.ready_s
        means = pd.DataFrame({
            "wait_h": jobs.delay_s / HOUR_S,
            "lost_work_h": jobs.wasted_s / HOUR_S,
            "recorded_wait_h": jobs.recorded_wait_s / HOUR_S,
            "deadlines_met": late_s <= 1e-6,
            "slowdown": (took_s / jobs.duration_s.clip(lower=SHORTEST_S)).clip(lower=1),
        })  # fmt: skip
        sums = pd.DataFrame({
            "waste_gpu_hours": jobs.wasted_s * jobs.gpus / HOUR_S,
            "gpu_hours": jobs.held_s * jobs.gpus / HOUR_S,
            "welfare": (values * 0.5 ** (late_s / half_life_s)).fillna(0.0),
            "full_value": values,
            "total_wait_h": means.wait_h,
            "never_ran": jobs.ended_s.isna(),
        })  # fmt: skip
        table = pd.concat([means.groupby(jobs.seat).mean(), sums.groupby(jobs.seat).sum()], axis=1)
        table["spend"] = self.spend
        shares = self.shares[table.index]
        # The money is internal, so what the market takes in goes back to the teams by their shares.
        table["net"] = table.welfare - table.spend + table.spend.sum() * shares / (shares.sum() or 1)
        overall = table.sum()
        overall[means.columns] = means.mean()
        table.loc[ALL] = overall
        table.loc[ALL, "worst_slowdown"] = table.slowdown.max()
        table.loc[ALL, "utilization"] = self.utilization
        table.loc[ALL, "mean_price"] = overall.spend / (overall.gpu_hours or 1)
        return table.astype(float)
