"""What one replay of a log did for each team."""

import numpy as np
import pandas as pd

from agents.match import Match, Seating
from scenarios.schema.scenario import Scenario

ALL = "all teams"
SHORTEST_S = 600.0  # a shorter job counts as this long in a slowdown, which it would otherwise swamp


def replay(scenario: Scenario, mechanism: str, seed: int, seating: Seating) -> pd.DataFrame:
    """A row for each seat, and one for ALL."""
    market = scenario.market.model_copy(update={"mechanism": mechanism})
    match = Match(scenario.model_copy(update={"market": market}), seed, seating, record=False)
    match.run(scenario.measured_ticks)
    while not match.done and not match.jobs_ended:  # the horizon allows for the latest possible deadline
        match.run(match.tick + 200)
    result = match.result()
    jobs, seats = result.jobs, result.seats.set_index("seat")
    done = jobs.status == "completed"
    # A job that never started waited until its deadline.
    ended_s = jobs.ended_s.fillna(match.tick * scenario.tick_s)
    recorded_s = jobs.job.map({job.name: job.recorded_wait_s for job in scenario.jobs}).astype(float)
    each = pd.DataFrame({
        "wait_h": (jobs.started_s.fillna(ended_s) - jobs.ready_s).clip(lower=0) / 3600,
        "recorded_wait_h": recorded_s / 3600,
        "deadlines_met": done,
        "slowdown": ((ended_s - jobs.ready_s) / jobs.duration_s.clip(lower=SHORTEST_S)).clip(lower=1),
    })  # fmt: skip
    table = each.groupby(jobs.seat).mean().reindex(seats.index)
    table["waste_gpu_hours"] = jobs.groupby("seat").wasted_gpu_s.sum() / 3600
    table["gpu_hours"], table["spend"] = seats.gpu_hours, seats.spent
    table["welfare"] = seats.job_value + seats.miss_penalty
    asked = (jobs.gpus * jobs.duration_s).groupby(jobs.seat).sum().reindex(seats.index, fill_value=0)
    shares = pd.Series({seat: asked[seat] if own.quota is None else own.quota for seat, own in scenario.seats.items()})
    # The money is internal, so what the market takes in goes back to the teams by their shares.
    table["net"] = table.welfare - table.spend + table.spend.sum() * shares / (shares.sum() or 1)
    overall = table.sum()
    overall.update(each.mean())
    overall[each.columns[each.isna().all()]] = np.nan
    table.loc[ALL] = overall
    table.loc[ALL, "worst_slowdown"] = table.slowdown.max()
    table.loc[ALL, "utilization"] = result.summary["utilization"]
    table.loc[ALL, "mean_price"] = result.summary["mean_price"]
    return table.astype(float)
