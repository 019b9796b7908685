"""One mechanism on one draw of the assumptions. Trials that would run alike share a replay."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from agents.cluster_study.comparison.outcome import Outcome
from agents.cluster_study.comparison.variants import AS_ASSUMED, VARIANTS, Variant
from agents.cluster_study.twin.near_misses import candidate_of
from agents.cluster_study.twin.policies import under_policy
from agents.cluster_study.twin.replaying import Packed, plans_of, replay, under_mechanism
from agents.scripted.adaptive import Adaptive
from market_env.clearing.resolving import ResolvedMechanism, mechanism_of
from market_env.core.collector import collector_paused
from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import NearMiss

SQUATTED_SHARE = 0.5
BUNDLED_SCHEDULERS = ("fifo", "backfill", "multifactor")  # they never read a job's value, and hold no lottery


@dataclass(frozen=True)
class Trial:
    """`policy` is one that fits the log as well as today's, to be played in its place."""

    mechanism: str
    seed: int
    bidder: Adaptive
    name: str = AS_ASSUMED
    variant: Variant = VARIANTS[AS_ASSUMED]
    gamed: bool = False  # by the first team
    policy: str = ""
    near_miss: NearMiss | None = None  # the twin that it is played on, in the scenario's place
    is_today: bool = False


def sharing_replays(trials: Sequence[Trial], priced: Mapping[str, bool], jobs_are_drawn: bool) -> list[list[Trial]]:
    """No mechanism reads a deadline or the cost of lateness, and only a market reads a budget."""
    groups: dict[tuple[object, ...], list[Trial]] = defaultdict(list)
    for trial in trials:
        variant = trial.variant
        key: tuple[object, ...] = (trial.mechanism, trial.policy, trial.gamed, variant.size_share, trial.near_miss)
        if jobs_are_drawn or trial.mechanism not in BUNDLED_SCHEDULERS:
            key += (trial.seed, variant.value_power, variant.budget_scale if priced[trial.mechanism] else 1.0)
        groups[key].append(trial)
    return list(groups.values())


def under_resolved(scenario: Scenario, mechanism: ResolvedMechanism) -> Scenario:
    """Today's keeps its parameters."""
    return scenario if mechanism == mechanism_of(scenario) else under_mechanism(scenario, mechanism)


def _drawn(today: Scenario, trial: Trial) -> tuple[Scenario, list[JobPlan]]:
    scenario = trial.variant.applied(today)
    if trial.near_miss:
        scenario = candidate_of(today, trial.near_miss).applied(scenario)
    plans = plans_of(scenario, trial.seed)
    trial.variant.revalue(plans)
    return scenario, plans


def _outcome(
    scenario: Scenario, plans: list[JobPlan], tick_s: float, mechanism: ResolvedMechanism, trial: Trial
) -> Outcome:
    if trial.policy:
        scenario = under_policy(scenario, trial.policy)
    elif not (trial.near_miss and trial.is_today):  # a near miss has its own idea of today's policy
        scenario = under_resolved(scenario, mechanism)
    bids = dict.fromkeys(scenario.seats, (trial.bidder.multiple, trial.bidder.running))
    squatted_share = 0.0
    if trial.gamed:
        bids[next(iter(bids))] = trial.bidder.multiple / 2, trial.bidder.running
        squatted_share = 0.0 if mechanism.traits.priced else SQUATTED_SHARE
    played = replay(
        scenario,
        plans,
        tick_s,
        bids,
        seed=trial.seed // 2,
        is_mirrored=trial.seed % 2 == 1,
        budget_scale=trial.variant.budget_scale,
        squatted_share=squatted_share,
    )
    return Outcome.of(scenario, played)


@collector_paused()
def play_trials(
    packed: Packed, tick_s: float, mechanisms: Mapping[str, ResolvedMechanism], trials: list[Trial]
) -> pd.DataFrame:
    """Each team's row for each of some trials that share a replay."""
    outcome = None
    tables = []
    for trial in trials:
        scenario, plans = _drawn(packed.scenario, trial)
        outcome = outcome or _outcome(scenario, plans, tick_s, mechanisms[trial.mechanism], trial)
        table = outcome.team_rows(plans, scenario.assumptions.late_half_life_s).rename_axis("team").reset_index()
        labels = {"variant": trial.name, "mechanism": trial.mechanism, "seed": trial.seed}
        tables.append(table.assign(**labels, never_ran_jobs=outcome.never_ran()))  # type: ignore[arg-type]
    return pd.concat(tables)
