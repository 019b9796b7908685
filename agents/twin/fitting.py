"""Finds the policy, the capacity and the outages under which a log's waits come out as they were recorded."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from agents.twin.agreement import MOST_OVERFULL, Agreement, overfull_share, recorded_use
from agents.twin.replaying import Packed, changed, job_rows, plans_of, replay, under_mechanism, with_sizes
from agents.workers import Workers
from scenarios.errors import InputError
from scenarios.from_data import pool_name
from scenarios.progress import Track, untracked
from scenarios.readers.slurm_site import SlurmSite
from scenarios.schema.cluster import NodeGroup
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S

TICK_S = 1.0
SEARCH_TICK_S = 30.0  # for long logs, where it saves time and moves no figure that is compared
LONG_LOG_JOBS = 5000
OUTAGE_S = 2 * HOUR_S  # the shortest
MOST_OUTAGES = 5
OUTAGE_LOAD = 0.5  # of the usual peak, which use must fall below
# Name: the mechanism, and how the site differs.
POLICIES: dict[str, tuple[str, dict[str, Any]]] = {
    "backfill": ("backfill", {}),
    "first_fit": ("backfill", {"reserves": False, "depth": 10**6}),
    "fifo": ("fifo", {}),
    "multifactor": ("multifactor", {}),
}


@dataclass
class Twin:
    """A scenario under today's policy, its jobs as replayed, and how they agree with the log."""

    scenario: Scenario
    jobs: pd.DataFrame
    agreement: Agreement
    fitted: dict[str, Any] = field(default_factory=dict)
    not_modelled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def policy(self) -> str:
        """In words."""
        name = self.scenario.market.mechanism
        return f"{name} without reservations (first fit)" if not self.scenario.site.reserves else name

    def summary(self) -> dict[str, Any]:
        """What `gpu-market fit --json` prints."""
        agreement = self.agreement
        return {
            "policy": self.scenario.market.mechanism,
            "gpus": agreement.gpus,
            "fits": not agreement.reasons,
            "reasons": agreement.reasons,
            "recorded": agreement.recorded,
            "simulated": agreement.simulated,
            "weekly_correlation": agreement.weekly_correlation,
            "fitted": self.fitted,
            "not_modelled": self.not_modelled,
            "notes": self.notes,
        }


def has_waits(scenario: Scenario) -> bool:
    """Whether any of its jobs has a recorded wait."""
    return any(job.recorded_wait_s is not None for job in scenario.jobs)


def checked(scenario: Scenario, tick_s: float = TICK_S) -> Twin:
    """The scenario as it is, against its jobs' recorded waits."""
    if not has_waits(scenario):
        raise InputError(f"{scenario.source}: it has no recorded waits; a log needs both submission and start times")
    jobs = job_rows(replay(scenario, plans_of(scenario, 0), tick_s))
    return Twin(scenario, jobs, Agreement.of(jobs, sum(scenario.pools.values())))


def from_slurm(scenario: Scenario, slurm: SlurmSite) -> Twin:
    """With the site's own nodes and policy. Nothing is fitted."""
    usual = next(iter(scenario.pools))
    nodes = tuple(NodeGroup(gpu=pool_name(kind) or usual, count=count, gpus=gpus) for kind, count, gpus in slurm.nodes)
    pools = {group.gpu for group in nodes}
    jobs = tuple(
        job if pools.issuperset(job.gpu_types) else job.model_copy(update={"gpu_types": ()}) for job in scenario.jobs
    )
    twin = checked(under_mechanism(changed(scenario, nodes=nodes, site=slurm.site, jobs=jobs), slurm.mechanism))
    twin.not_modelled, twin.notes = slurm.not_modelled, slurm.notes
    return twin


def _recorded(scenario: Scenario) -> pd.DataFrame:
    rows = [(job.arrival_s, job.recorded_wait_s, job.duration_s, job.gpus, job.nodes or 0) for job in scenario.jobs]
    return pd.DataFrame(
        rows, columns=["ready_s", "recorded_wait_s", "duration_s", "gpus", "nodes"], dtype=float
    ).dropna()


def find_outages(jobs: pd.DataFrame, use: "pd.Series[float]", peak: float) -> list[tuple[float, float]]:
    """The longest spells in which no job started, although several waited and most of the cluster fell idle."""
    starts_s = (jobs.ready_s + jobs.recorded_wait_s).to_numpy()
    order = np.sort(starts_s)
    found = list[tuple[float, float]]()
    for at in np.flatnonzero(np.diff(order) >= OUTAGE_S):
        first_s = order[at]
        end_s = order[at + 1]
        idle = use[(use.index >= first_s) & (use.index < end_s)]
        waiting = jobs[(jobs.ready_s < end_s - OUTAGE_S / 2) & (starts_s >= end_s)]
        if len(waiting) > 1 and idle.min() + waiting.gpus.min() <= OUTAGE_LOAD * peak:
            goes_on = found and first_s - found[-1][1] < OUTAGE_S  # a few starts, such as tests, do not end one
            found.append((found.pop()[0] if goes_on else float(first_s) + TICK_S, float(end_s)))
    return sorted(sorted(found, key=lambda outage: outage[0] - outage[1])[:MOST_OUTAGES])


def _candidate(scenario: Scenario, policy: str, share: float) -> Scenario:
    mechanism, changes = POLICIES[policy]
    sized = changed(with_sizes(scenario, share), site=scenario.site.model_copy(update=changes))
    return under_mechanism(sized, mechanism)


def _agreement(packed: Packed, tick_s: float, task: tuple[str, float]) -> Agreement:
    return checked(_candidate(packed.scenario, *task), tick_s).agreement


def _with_node_size(scenario: Scenario, jobs: pd.DataFrame, gpus: float) -> Scenario:
    """Nodes are as large as the most that a job had on one, if the log says, and there are about so many GPUs."""
    per_node = (jobs.gpus / jobs.nodes)[jobs.nodes > 0]
    size = min(math.ceil(per_node.max()), 128) if len(per_node) and per_node.max() > 1 else 8
    total_gpus = sum(scenario.pools.values())
    nodes = []
    for pool, pool_gpus in scenario.pools.items():
        by_share = round(gpus * pool_gpus / total_gpus / size)
        for_largest_gang = math.ceil(min(pool_gpus, jobs.gpus.max()) / size)
        nodes.append(NodeGroup(gpu=pool, gpus=size, count=max(by_share, for_largest_gang)))
    return changed(scenario, nodes=tuple(nodes))


def infer(scenario: Scenario, workers: Workers, sized: bool = False, track: Track = untracked) -> Twin:
    """Each policy gets the number of nodes that brings its mean wait nearest, unless the scenario is `sized`."""
    if not has_waits(scenario):
        return checked(scenario)
    jobs = _recorded(scenario)
    use = recorded_use(jobs)
    peak_gpus = _usual_peak(use, jobs)
    outages = find_outages(jobs, use, peak_gpus)
    if not sized:
        scenario = _with_node_size(scenario, jobs, peak_gpus)
    scenario = changed(scenario, site=scenario.site.model_copy(update={"outages": tuple(outages)}))

    nodes = scenario.node_count
    counts = range(nodes, nodes + 1) if sized else _plausible_counts(scenario, use, len(jobs))
    tick_s = SEARCH_TICK_S if len(jobs) > LONG_LOG_JOBS else TICK_S
    tried = _bisect_each_policy(scenario, counts, tick_s, workers, track)
    # Among equally near ones, the plainest policy and the fewest nodes.
    policy, count = min(tried, key=lambda key: (round(tried[key].distance, 3), list(POLICIES).index(key[0]), key[1]))

    twin = checked(_candidate(scenario, policy, count / nodes))
    twin.fitted = {"policy": policy, "outages_s": outages}
    if not sized:
        twin.fitted |= {"nodes": twin.scenario.node_count, "gpus_per_node": scenario.nodes[0].gpus}
    return twin


def _usual_peak(use: "pd.Series[float]", jobs: pd.DataFrame) -> float:
    """The GPUs in use that are passed for only 1% of the time."""
    if len(use) <= 1:
        return float(jobs.gpus.max())
    lasted_s = np.diff(use.index.to_numpy(float))
    return float(np.quantile(use.iloc[:-1], 0.99, weights=lasted_s, method="inverted_cdf"))


def _plausible_counts(scenario: Scenario, use: "pd.Series[float]", job_count: int) -> range:
    """From the fewest nodes that could have held the recorded work, to a few more than its usual peak needs."""
    nodes, node_gpus = scenario.node_count, scenario.nodes[0].gpus
    fewest = 1
    while fewest < nodes and overfull_share(use, fewest * node_gpus) > 2 * MOST_OVERFULL:
        fewest += 1
    most = math.ceil(1.1 * nodes)
    if job_count < LONG_LOG_JOBS:  # a short log's very highest use may be its whole cluster
        most = max(most, math.ceil(use.max() / node_gpus))
    return range(fewest, most + 1)


def _bisect_each_policy(
    scenario: Scenario, counts: range, tick_s: float, workers: Workers, track: Track
) -> dict[tuple[str, int], Agreement]:
    """Every policy and count of nodes that was tried on the way to the recorded mean wait."""
    play = partial(_agreement, Packed.of(scenario), tick_s)
    untried = dict.fromkeys(POLICIES, counts)
    tried: dict[tuple[str, int], Agreement] = {}
    halvings = len(counts).bit_length()
    for _ in track(range(halvings), halvings, "Fitting"):
        middles = {policy: left[(len(left) - 1) // 2] for policy, left in untried.items() if left}
        tasks = [(policy, count / scenario.node_count) for policy, count in middles.items()]
        for (policy, count), agreement in zip(middles.items(), workers.map(play, tasks)):
            tried[policy, count] = agreement
            waits_too_long = agreement.simulated["mean_wait_s"] > agreement.recorded["mean_wait_s"] + TICK_S
            if waits_too_long or agreement.overfull > MOST_OVERFULL:
                untried[policy] = range(count + 1, untried[policy].stop)
            else:
                untried[policy] = range(untried[policy].start, count)
    return tried
