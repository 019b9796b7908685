"""Finds the policy, the size and the limits under which the earlier part of a log has the waits that it recorded."""

import math
from dataclasses import replace
from functools import partial

import pandas as pd

from agents.cluster_study.twin.agreement import MOST_OVERFULL
from agents.cluster_study.twin.hidden_limits import find_evidence, held_back, limits_from
from agents.cluster_study.twin.near_misses import with_near_misses
from agents.cluster_study.twin.policies import POLICIES
from agents.cluster_study.twin.recorded import (
    find_outages,
    overfull_share,
    overtaken,
    recorded_jobs,
    recorded_use,
    usual_peak,
)
from agents.cluster_study.twin.replaying import changed, with_site
from agents.cluster_study.twin.search import LONG_LOG_JOBS, Candidate, Search
from agents.cluster_study.twin.twin import Twin, checked, has_waits, held_out_from_s
from agents.workers import Workers
from scenarios.progress import Track, untracked
from scenarios.schema.cluster import NodeGroup
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import Limit

MOST_LIMITS = 6  # that are tried one at a time
MOST_OVERTAKEN = 0.002  # of the jobs, for a log to be fifo; a hold or a requeue can pass a few
ALIKE_DISTANCE = 0.3
ADVICE = (
    "Supply the site's own settings with `fit --slurm`, and a log with Eligible times, so that holds and dependencies "
    "are not taken for waits."
)


def _policies(jobs: pd.DataFrame, limits: tuple[Limit, ...]) -> list[str]:
    """Not fifo if jobs overtake one another, unless a limit held back those that were passed."""
    held = held_back(limits, jobs)
    passed = sum(
        int((overtaken(alike.ready_s, alike.start_s) & ~alike.job.isin(held)).sum())
        for _, alike in jobs.groupby("gpu_type")
    )
    return [policy for policy in POLICIES if policy != "fifo" or passed <= MOST_OVERTAKEN * len(jobs)]


def infer(scenario: Scenario, workers: Workers, sized: bool = False, track: Track = untracked) -> Twin:
    """Only the earlier part's waits are fitted. The later part's outages are given to the twin, as facts."""
    if not has_waits(scenario):
        return checked(scenario)
    every_job = recorded_jobs(scenario)
    split_s = held_out_from_s(every_job.ready_s) or math.inf
    jobs = every_job[every_job.ready_s < split_s]
    use = recorded_use(jobs)
    peak_gpus = usual_peak(use, jobs)
    if not sized:
        scenario = _with_node_size(scenario, every_job, peak_gpus)
    nodes = scenario.node_count
    counts = range(nodes, nodes + 1) if sized else _plausible_counts(scenario, use, len(jobs))
    outages = find_outages(every_job, recorded_use(every_job), peak_gpus)
    scenario = with_site(scenario, outages=tuple(outages))
    gpus_at_most = sum(scenario.pools.values()) * counts[-1] / nodes
    evidence = find_evidence(jobs, min(use.max(), gpus_at_most), outages)
    limits = tuple(limits_from(evidence, jobs))

    search = Search(scenario, split_s, workers)
    steps = [partial(search.bisect, _policies(every_job, ()), counts, ())]
    if limits:
        steps.append(partial(search.bisect, _policies(jobs, limits), counts, limits))
        steps.append(partial(_prune_limits, search, limits))
    steps.append(partial(_try_neighbours, search, counts))
    for step in track(steps, len(steps), "Fitting"):
        step()
    best = search.ranked()[0]
    alike = _alike_policies(search, best)

    twin = checked(with_site(best.applied(scenario), alike_policies=alike))
    twin.advice = [ADVICE]
    twin.fitted = {
        "policy": best.policy,
        "outages_s": outages,
        "limits": [limit.model_dump(exclude_defaults=True) for limit in best.limits],
    }
    if not sized:
        twin.fitted |= {"nodes": twin.scenario.node_count, "gpus_per_node": scenario.nodes[0].gpus}
    return with_near_misses(twin, list(dict.fromkeys(candidate.policy for candidate in search.ranked())), workers)


def _prune_limits(search: Search, limits: tuple[Limit, ...]) -> None:
    """Each of the first few is left out in turn, and stays out if the twin is no worse."""
    if len(limits) < 2:
        return
    for limit in limits[:MOST_LIMITS]:
        best = next(candidate for candidate in search.ranked() if candidate.limits)
        if limit in best.limits:
            search.attempt([replace(best, limits=tuple(other for other in best.limits if other != limit))])


def _try_neighbours(search: Search, counts: range) -> None:
    """The mean wait is not quite monotone in the size, so the bisection can stop a node short."""
    best = search.ranked()[0]
    policies = {candidate.policy for candidate in search.tried if bool(candidate.limits) == bool(best.limits)}
    candidates = [replace(best, policy=policy) for policy in POLICIES if policy in policies]
    candidates += [replace(best, nodes=count) for count in (best.nodes - 1, best.nodes + 1) if count in counts]
    search.attempt(candidates)


def _alike_policies(search: Search, best: Candidate) -> tuple[str, ...]:
    """Those that fit about as well, on the same nodes and limits."""
    nearest = search.tried[best].distance
    alike = []
    for policy in POLICIES:
        agreement = search.tried.get(replace(best, policy=policy))
        is_near = agreement and agreement.distance <= nearest + min(ALIKE_DISTANCE + nearest / 4, 4 * nearest + 1e-4)
        if policy != best.policy and agreement and is_near and not agreement.reasons:
            alike.append(policy)
    return tuple(alike)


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
