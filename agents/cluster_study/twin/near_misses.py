"""When no twin fits: the nearest ones on either side of the recorded waits, on which a study can still agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from agents.cluster_study.twin.agreement import MEAN_WITHIN_S, MOST_OVERFULL, SHARE_WITHIN, Agreement
from agents.cluster_study.twin.policies import in_words
from agents.cluster_study.twin.replaying import with_site
from agents.cluster_study.twin.search import AS_IT_IS, Candidate, Search
from agents.cluster_study.twin.twin import Twin
from agents.workers import Workers
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import NearMiss

MOST_POLICIES = 3
ON_EACH_SIDE = 2
SIZES = 0.7, 1.4  # the shares of the best twin's nodes that are tried
# What a near miss must still have of the log.
MEAN_FACTOR = 4.0
SHARE_POINTS = 0.25
LEAST_CORRELATION = 0.4


def is_near(agreement: Agreement) -> bool:
    """Whether it could have run the log's work, and has about its waits at about the same times."""
    recorded, simulated = (waits["mean_wait_s"] + MEAN_WITHIN_S for waits in (agreement.recorded, agreement.simulated))
    correlation = agreement.stretch_correlation
    return (
        agreement.overfull <= MOST_OVERFULL
        and not agreement.never_started
        and 1 / MEAN_FACTOR <= simulated / recorded <= MEAN_FACTOR
        and agreement.share_error * SHARE_WITHIN <= SHARE_POINTS
        and (correlation is None or correlation >= LEAST_CORRELATION)
    )


def _sides(agreement: Agreement) -> tuple[bool, bool]:
    """Whether it waits too little, and whether too long. One with the recorded mean counts as both."""
    excess_s = agreement.simulated["mean_wait_s"] - agreement.recorded["mean_wait_s"]
    return excess_s <= MEAN_WITHIN_S, excess_s >= -MEAN_WITHIN_S


def with_near_misses(twin: Twin, policies: Sequence[str], workers: Workers) -> Twin:
    """If it does not fit, its scenario gets the near misses. They are judged on the whole log, and predict nothing."""
    scenario = twin.scenario
    if not twin.reasons or scenario.site.not_modelled:
        return twin
    nodes = scenario.node_count
    search = Search(scenario, math.inf, workers)
    counts = range(max(math.floor(SIZES[0] * nodes), 1), math.ceil(SIZES[1] * nodes) + 1)
    search.bisect(list(policies[:MOST_POLICIES]), counts, scenario.site.limits)
    near = [candidate for candidate in search.ranked() if is_near(search.tried[candidate])]
    by_size: dict[tuple[str, int], Candidate] = {}  # a cluster cannot shrink below its largest job, so sizes can repeat
    for candidate in near:
        by_size.setdefault((candidate.policy, search.tried[candidate].gpus), candidate)
    kept = [[own for own in by_size.values() if _sides(search.tried[own])[side]][:ON_EACH_SIDE] for side in (0, 1)]
    misses = [NearMiss(policy=own.policy, size_share=own.nodes / nodes) for own in dict.fromkeys(kept[0] + kept[1])]
    twin.scenario = with_site(scenario, near_misses=tuple(misses))
    return twin


@dataclass(frozen=True)
class NearTwin:
    """A near miss as a scenario, and how near it is."""

    miss: NearMiss
    scenario: Scenario
    agreement: Agreement

    @property
    def name(self) -> str:
        """Such as "backfill on 96 GPUs"."""
        return f"{in_words(self.miss.policy or self.scenario.market.mechanism)} on {self.agreement.gpus:,} GPUs"

    def summary(self) -> dict[str, object]:
        """As JSON."""
        return {
            "policy": self.miss.policy or self.scenario.market.mechanism,
            "gpus": self.agreement.gpus,
            "mean_wait_s": self.agreement.simulated["mean_wait_s"],
        }


def candidate_of(scenario: Scenario, miss: NearMiss) -> Candidate:
    """What makes a near miss of its twin's scenario."""
    return Candidate(
        miss.policy or AS_IT_IS, max(round(miss.size_share * scenario.node_count), 1), scenario.site.limits
    )


def near_twins(scenario: Scenario, workers: Workers) -> list[NearTwin]:
    """The scenario's near misses, checked again, since its file may have been edited."""
    if not scenario.site.near_misses or scenario.site.not_modelled:
        return []
    search = Search(scenario, math.inf, workers)
    candidates = {miss: candidate_of(scenario, miss) for miss in scenario.site.near_misses}
    search.attempt(list(candidates.values()))
    twins = [NearTwin(miss, own.applied(scenario), search.tried[own]) for miss, own in candidates.items()]
    return list({twin.name: twin for twin in twins if is_near(twin.agreement)}.values())


def lacking(twins: Sequence[NearTwin]) -> str:
    """Why these cannot stand in for a twin that fits, or nothing if they can."""
    too_little, too_long = (any(_sides(twin.agreement)[side] for twin in twins) for side in (0, 1))
    if not twins:
        return "No simulation of your cluster comes near the waits in your log."
    if not too_long:
        return "Each simulation that comes near has shorter waits than your log, so something else held jobs back."
    return "" if too_little else "Each simulation that comes near has longer waits than your log."


def what_would_settle(twins: Sequence[NearTwin], answers: Sequence[object]) -> str:
    """The setting on which twins with these different answers part."""
    by_size: dict[int, set[object]] = {}
    for twin, answer in zip(twins, answers):
        by_size.setdefault(twin.agreement.gpus, set()).add(answer)
    if any(len(alike) > 1 for alike in by_size.values()):
        return "The scheduler's own settings would settle it: give slurm.conf and the exports to `fit --slurm`."
    return (
        f"It turns on whether {min(by_size):,} or {max(by_size):,} GPUs were really there for these jobs. The nodes in "
        "slurm.conf and the limits in the exports would settle it: give them to `fit --slurm`."
    )
