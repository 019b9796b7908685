"""Each missed job's lost time, worked out again second by second from the `runs` and `bids` tables."""

from collections import Counter

import numpy as np
import pytest

from agents import play
from market_env.records.stories import Storyteller

# What those two tables can tell apart.
KINDS = {
    "outbid": "lost", "could_not_afford": "lost", "did_not_fit": "lost", "lost_auction": "lost",
    "waited_for_gpus": "waited", "ran_slowly": "ran", "stopped": "ran",
}  # fmt: skip


def recomputed(job, runs, bids, tick_s):
    """For a job with no parents: seconds by kind, and those in which it was not bid for."""
    seconds = np.arange(int(job.arrival_s), int(job.ended_s)) + 0.5
    running = np.zeros(len(seconds), bool)
    for run in runs.itertuples():
        running |= (run.from_s <= seconds) & (seconds < run.to_s)
    ticks = seconds // tick_s
    short_runs = runs.from_s // tick_s  # one of under a second can fall between two samples
    in_part = np.isin(ticks, [*ticks[running], *short_runs]) | (ticks * tick_s < job.arrival_s)
    lost = np.isin(ticks, bids.tick[bids.won_gpus == 0])
    kinds = Counter(
        waited=(~running & in_part).sum(),
        lost=(~in_part & lost).sum(),
        ran=max(running.sum() - job.done_s / job.best_speed, 0),
    )
    return kinds, (~in_part & ~lost).sum()


@pytest.mark.parametrize("seed", range(20))
def test_every_main_cause_and_its_cost_follow_from_the_runs_and_bids(seed):
    result = play("open_market", seed)
    teller = Storyteller(result)
    runs, bids = dict(list(result.runs.groupby("job"))), dict(list(result.bids.groupby("job")))
    missed = result.jobs.query("status == 'missed' and ended_s >= 0")
    completed = set(result.jobs.job[result.jobs.status == "completed"])
    checked = 0
    for job in missed.itertuples():
        if not completed >= set(job.depends_on):
            assert teller.own_lost_time(teller.jobs[job.job]) == {}
            continue
        ready_s = max([job.arrival_s, *(teller.jobs[parent]["ended_s"] for parent in job.depends_on)])
        own = runs.get(job.job, result.runs[:0]), bids.get(job.job, result.bids[:0])
        kinds, unbid_s = recomputed(job._replace(arrival_s=ready_s), *own, result.scenario.tick_s)
        told = Counter()
        for cause, lost_s in teller.own_lost_time(teller.jobs[job.job]).items():
            told[KINDS.get(cause, "not bid for")] += lost_s
        assert {kind: told[kind] for kind in kinds} == pytest.approx(dict(kinds), abs=12), job.job
        assert told["not bid for"] <= unbid_s + 12  # the rest came when it was already too late
        main = teller.main_cause(teller.jobs[job.job])
        if not len(job.depends_on) and main in KINDS:
            assert kinds[KINDS[main]] >= max(kinds["waited"], kinds["ran"] / 2, kinds["lost"] / 2) - 12
        checked += 1
    assert checked > 20


def test_a_job_that_starts_late_in_a_tick_waited_and_did_not_run_slowly():
    result = play("open_market", 0)
    runs = result.runs.assign(run_s=result.runs.to_s - result.runs.from_s).groupby("job").run_s.sum()
    teller = Storyteller(result)
    lost = {name: teller.own_lost_time(job) for name, job in teller.jobs.items() if job["status"] == "missed"}
    assert all(seconds["ran_slowly"] <= runs.get(name, 0) for name, seconds in lost.items())
    late = next(name for name in lost if teller.main_cause(teller.jobs[name]) == "waited_for_gpus")
    assert "waited for GPUs for part of a tick" in result.why(late).sentences[-1]
