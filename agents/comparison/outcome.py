"""What one replay of a log did for each team."""

import numpy as np
import pandas as pd

from agents.twin.replaying import job_rows
from market_env.logs.clock import Replay
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S

ALL = "all teams"
SHORTEST_S = 600.0  # a shorter job counts as this long in a slowdown, which it would otherwise swamp


def team_rows(scenario: Scenario, played: Replay) -> pd.DataFrame:
    """A row for each seat that has jobs, and one for ALL. A late job's value halves with each half-life."""
    jobs = job_rows(played)
    late_s = (jobs.ended_s - jobs.deadline_s).clip(lower=0)
    took_s = jobs.ended_s.fillna(played.now_s) - jobs.ready_s
    means = pd.DataFrame({
        "wait_h": jobs.wait_s / HOUR_S,
        "recorded_wait_h": jobs.recorded_wait_s / HOUR_S,
        "deadlines_met": late_s <= 1e-6,
        "slowdown": (took_s / jobs.duration_s.clip(lower=SHORTEST_S)).clip(lower=1),
    })  # fmt: skip
    sums = pd.DataFrame({
        "waste_gpu_hours": jobs.wasted_s * jobs.gpus / HOUR_S,
        "gpu_hours": jobs.held_s * jobs.gpus / HOUR_S,
        "welfare": (jobs.value * 0.5 ** (late_s / scenario.assumptions.late_half_life_s)).fillna(0.0),
        "total_wait_h": means.wait_h,
        "never_ran": jobs.ended_s.isna(),
    })  # fmt: skip
    table = pd.concat([means.groupby(jobs.seat).mean(), sums.groupby(jobs.seat).sum()], axis=1)
    seats = list(scenario.seats)
    table["spend"] = pd.Series([bidder.spent for bidder in played.desks[0].bidding], seats)
    shares = pd.Series(sum(np.array(desk.shares) * desk.map.total_milli for desk in played.desks), seats)[table.index]
    # The money is internal, so what the market takes in goes back to the teams by their shares.
    table["net"] = table.welfare - table.spend + table.spend.sum() * shares / (shares.sum() or 1)
    overall = table.sum()
    overall[means.columns] = means.mean()
    table.loc[ALL] = overall
    window_s = (scenario.measured_ticks or scenario.ticks) * scenario.tick_s
    within = ((window_s - jobs.started_s) / (jobs.ended_s - jobs.started_s).clip(lower=1e-9)).clip(0, 1).fillna(0)
    table.loc[ALL, "worst_slowdown"] = table.slowdown.max()
    table.loc[ALL, "utilization"] = (within * sums.gpu_hours).sum() * HOUR_S / (sum(scenario.pools.values()) * window_s)
    table.loc[ALL, "mean_price"] = overall.spend / (overall.gpu_hours or 1)
    return table.astype(float)
