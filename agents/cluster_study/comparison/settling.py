"""How teams bid under a market: all alike, at the largest team's best response to the rest."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from agents.analysis.equilibria import WIDEST_STEP, Profile, Responder
from agents.cluster_study.comparison.outcome import Outcome
from agents.cluster_study.comparison.trials import under_resolved
from agents.cluster_study.twin.replaying import changed, plans_of, replay
from agents.scripted.adaptive import Adaptive
from agents.workers import Workers
from market_env.clearing.resolving import ResolvedMechanism
from market_env.core.collector import collector_paused
from scenarios.schema.scenario import Scenario
from scenarios.units import WEEK_S

TUNING_JOBS = 4000


@collector_paused()
def _earnings(tick_s: float, scenario: Scenario, seed: int, profile: Profile) -> Mapping[str, float]:
    bids = {seat: (bidder.multiple, bidder.running) for seat, bidder in profile.items()}
    plans = plans_of(scenario, seed)
    outcome = Outcome.of(scenario, replay(scenario, plans, tick_s, bids, seed=seed))
    table = outcome.team_rows(plans, scenario.assumptions.late_half_life_s)
    return {seat: float((table.welfare - table.spend).get(seat, 0.0)) for seat in profile}


def busiest_part(scenario: Scenario) -> Scenario:
    """Of a long log of independent jobs, the week, or less, with most work in it."""
    jobs = sorted(scenario.jobs, key=lambda job: job.arrival_s)
    if len(jobs) <= TUNING_JOBS or any(job.depends_on for job in jobs):
        return scenario
    work = np.cumsum([0, *(job.gpus * (job.duration_s or 0) for job in jobs)])
    spans_s = np.array([last.arrival_s - first.arrival_s for first, last in zip(jobs, jobs[TUNING_JOBS - 1 :])])
    first = int(((work[TUNING_JOBS:] - work[:-TUNING_JOBS]) / spans_s.clip(WEEK_S / 2)).argmax())
    opens_s = jobs[first].arrival_s
    part = [
        job.model_copy(
            update={"arrival_s": job.arrival_s - opens_s, "deadline_s": job.deadline_s and job.deadline_s - opens_s}
        )
        for job in jobs[first : first + TUNING_JOBS]
    ]
    return changed(scenario, jobs=tuple(part), site=scenario.site.model_copy(update={"outages": ()}))


def settled_bidder(scenario: Scenario, tick_s: float, mechanism: ResolvedMechanism) -> Adaptive:
    """As `equilibrium` does, but with all teams alike: the largest takes its best response, and the rest follow."""
    scenario = under_resolved(scenario, mechanism)
    plans = plans_of(scenario, 0)
    work = pd.Series([plan.gpus * plan.duration_s for plan in plans]).groupby([plan.seat for plan in plans]).sum()
    largest_team = str(work.idxmax())
    responder = Responder(scenario, Workers(1), 1 if len(plans) > 1000 else 3, partial(_earnings, tick_s))
    bidder = Adaptive(multiple=0.5, running=2.0)
    for step in (2.0, WIDEST_STEP):
        bidder = responder.respond(dict.fromkeys(scenario.seats, bidder), largest_team, step, ("multiple", "running"))
        # One team may lose nothing by bidding less for running jobs. If all did, jobs would stop each other for ever.
        bidder = replace(bidder, running=max(bidder.running, 1.0))
    return bidder
