from itertools import product

import pytest

from agents import Match
from market_env.clearing.registry import MECHANISMS
from market_env.hindsight import hindsight_bound
from scenarios import load


def brute_force(scenario):
    """Every choice of a starting tick, or none, for each job."""
    jobs, best = scenario.jobs, -1e9
    for starts in product([None, *range(scenario.ticks)], repeat=len(jobs)):
        spans = {j.name: (s, s + j.duration_s / 3600) for j, s in zip(jobs, starts) if s is not None}
        run = [job for job in jobs if job.name in spans]
        if (
            all(spans[job.name][1] <= job.deadline_s / 3600 for job in run)
            and all(p in spans and spans[p][1] <= spans[job.name][0] for job in run for p in job.depends_on)
            and all(
                sum(j.gpus for j in run if spans[j.name][0] <= t < spans[j.name][1]) <= scenario.pools["H100"]
                for t in range(12)
            )
        ):
            best = max(best, sum(job.value * (1 if job in run else -0.3) for job in jobs))
    return best


@pytest.mark.parametrize("changes", [{}, {"jobs.0.deadline_s": 7200, "jobs.1.deadline_s": 7200, "nodes.0.gpus": 4}])
def test_on_tiny_the_bound_is_brute_force(changes):
    scenario = load("tiny", changes)
    assert hindsight_bound(scenario, 0) == pytest.approx(brute_force(scenario))


@pytest.mark.parametrize("name", ["baseline", "mixed_fleet", "job_mix", "gpu_cpu_allocation", "make_or_buy"])
def test_no_episode_beats_the_bound(name):
    for seed, roomy in ((0, False), (1, True)):
        scenario = load(name, {"nodes.0.count": 60, "market.reserve": 0} if roomy else {})
        bound = hindsight_bound(scenario, seed)
        scores = [
            Match(scenario, seed, mechanism=own, record=False).run().scores()["job_welfare"] for own in MECHANISMS
        ]
        assert 0.5 * bound < max(scores) <= bound * (1 + 1e-9)
