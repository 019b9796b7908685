"""A game and the skipping clock share their rules."""

from random import Random

import pandas as pd
import pytest

from agents import compare, play
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from market_env.market.lottery import Lottery
from market_env.orders import bid_for_capacity
from scenarios import InputError, Scenario

TICK_S = 600


def scenario_of(jobs, mechanism, **fields):
    return Scenario.model_validate({
        "tick_s": TICK_S, "ticks": 150, "nodes": [{"count": 1}], "jobs": jobs,
        "market": {"mechanism": mechanism, "reserve": 1, "posted_price": 2},
        "job_rules": {"checkpoint_s": 2 * TICK_S, "restart_s": TICK_S, "span_speed": 1},
        "seats": {f"tenant_{index}": {"budget": 1e8} for index in range(3)},
    } | fields)  # fmt: skip


class Standing:
    """Bids each job's value per GPU-hour and never changes it, as teams do in a replay."""

    def __init__(self, scenario):
        self.prices = {job.name: job.value * 3600 / (job.gpus * job.duration_s) for job in scenario.jobs}

    def act(self, view):
        ready = [job for job in view.jobs if job.ready]
        ready.sort(key=lambda job: (job.status != "running", -self.prices[job.name]))
        return [bid_for_capacity(job.gpus, self.prices[job.name], job=job.name) for job in ready]


@pytest.mark.parametrize("mechanism", ["fifo", "backfill", "posted_price", "quota", "uniform", "pay_as_bid", "vcg"])
@pytest.mark.parametrize("seed", range(5))
def test_the_two_clocks_give_the_same_starts_and_ends(mechanism, seed):
    """One node, and times in whole ticks. In a replay a loser runs on while there is room, so gangs are alike."""
    rng, jobs = Random(seed), []
    for index in range(24):
        gpus = 2 if mechanism in ("uniform", "pay_as_bid", "vcg") else rng.choice([1, 2, 4])
        duration_s = TICK_S * rng.randint(1, 7)
        jobs.append({
            "name": f"j{index}", "seat": f"tenant_{rng.randrange(3)}", "gpus": gpus, "duration_s": duration_s,
            "arrival_s": TICK_S * (index // 2), "time_limit_s": 2 * duration_s, "deadline_s": 1e6,
            "value": rng.uniform(3, 9) * gpus * duration_s / 3600,
        })  # fmt: skip
    scenario = scenario_of(jobs, mechanism)
    in_game = play(scenario, seed, dict.fromkeys(scenario.seats, Standing(scenario))).jobs.set_index("job")
    skipping = job_rows(replay(scenario, plans_of(scenario, seed), TICK_S, seed=seed)).set_index("job")
    columns = ["started_s", "ended_s"]
    pd.testing.assert_frame_equal(in_game[columns], skipping[columns], check_like=True)
    assert skipping.wait_s.max() > 0


def test_a_ticks_lottery_is_the_same_whether_or_not_ticks_were_skipped():
    every, skipping = Lottery(3, 6), Lottery(3, 6)
    drawn = [every.draw(tick) for tick in range(50)]
    assert [skipping.draw(tick) for tick in (0, 7, 8, 49)] == [drawn[tick] for tick in (0, 7, 8, 49)]


def test_teams_that_are_alike_wait_alike():
    jobs = [
        {"name": f"{team}{index}", "seat": f"tenant_{team}", "gpus": 8, "duration_s": 3600, "value": 80}
        for team in range(2)
        for index in range(10)
    ]
    scenario = scenario_of(jobs, "posted_price")
    rows = pd.concat(job_rows(replay(scenario, plans_of(scenario, 0), TICK_S, seed=seed)) for seed in range(60))
    assert (rows.groupby("seat").wait_s.mean() / 3600).tolist() == pytest.approx([9.5, 9.5], abs=0.6)


def test_a_reserve_is_honoured():
    jobs = [{"name": name, "gpus": 1, "duration_s": 3600, "value": value} for name, value in (("low", 2), ("high", 5))]
    scenario = scenario_of(jobs, "uniform", market={"reserve": 3})
    played = replay(scenario, plans_of(scenario, 0), TICK_S)
    assert job_rows(played).set_index("job").started_s.fillna(-1).to_dict() == {"low": -1, "high": 0}
    assert played.desks[0].bidding[0].spent == pytest.approx(3)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("job_rules.span_speed", 0.3),
        ("job_rules", {"span_speed": 0.3}),
        ("job_rules.miss_penalty", 0.9),
        ("market.reserve.swing", 0.5),
        ("seats.tenant_0.strategy", "pacing"),
        ("facility.placement", "random"),
    ],
)
def test_a_setting_that_a_replay_would_ignore_is_refused(write, key, value):
    with pytest.raises(InputError, match=f"{key}.* cannot be honoured"):
        compare(jobs=write("jobs.csv", "gpus,duration\n1,60"), gpus=8, overrides={key: value})
