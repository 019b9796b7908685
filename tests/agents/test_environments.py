"""The environments that seat scripts, wrapped callables, and explanations."""

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import agents
from market_env.spaces.roles import spaces_named
from scenarios import InputError, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LEARNERS = ["tenant_0", "broker_0"]
SHORT = load("thin_market", {"ticks": 18})


@pytest.mark.parametrize("spaces", ["open", "graph", "full", "full_discrete"])
def test_pettingzoos_own_checks(spaces):
    options = {"learners": LEARNERS, "rivals": {"tenant_1": ["urgent", "random"]}, "spaces": spaces}
    api_test(agents.env(SHORT, **options), 60)
    parallel_api_test(agents.parallel_env(SHORT, **options), 30)
    seed_test(lambda: agents.env(SHORT, **options), 40)
    parallel_seed_test(lambda: agents.parallel_env(SHORT, **options), 20)


def test_both_forms_give_the_episode_that_match_does():
    rivals, spaces = {"tenant_2": "random"}, spaces_named("open")
    match, envs = (
        agents.Match(SHORT, 3, rivals),
        [make(SHORT, LEARNERS, rivals) for make in (agents.parallel_env, agents.env)],
    )
    for env in envs:
        env.reset(seed=3)
    while not match.done:
        actions = {seat: envs[0].action_space(seat).sample() for seat in LEARNERS}
        gains = match.step(
            {seat: spaces.of(seat[:6]).decode(match.view(seat), own.tolist()) for seat, own in actions.items()}
        )
        for action in actions.values():
            envs[1].step(action)
        assert envs[0].step(actions)[1] == envs[1].rewards == pytest.approx({seat: gains[seat] for seat in LEARNERS})
    for env in envs:
        assert env.unwrapped.result().ledger.equals(match.result().ledger)
    assert envs[0].result().seats.strategy.tolist()[:3] == ["learner", "hedger", "random"]


def test_rivals_are_drawn_from_a_population_by_the_seed():
    env, drawn = agents.parallel_env("baseline", rivals={"broker_1": ["noop", "hoarder"]}, seeds=range(8)), []
    for _ in range(16):
        env.reset()
        drawn.append(env.result().summary["seats"]["broker_1"]["strategy"])
    assert drawn[:8] == drawn[8:] and set(drawn) == {"noop", "hoarder"}
    with pytest.raises(InputError, match="is a learner"):
        agents.env("baseline", LEARNERS, {"broker_0": "noop"})


def test_any_callable_is_a_strategy_in_a_line():
    action = np.array([head.default for head in spaces_named("flat").of("tenant").heads])
    assert agents.evaluate(agents.as_strategy(lambda observation: action), "tiny", seeds=range(2))["mean"] == 157


def test_explain_by_hand(cli, tmp_path):
    found = cli.json(
        "explain", "truthful", "--against", "noop", "--scenario", "tiny", "--seeds", "0:2", "--out", tmp_path / "x.html"
    )
    assert {row["kind"]: row["gain"] for row in found["by_kind"]} == {
        "job_value": 170,
        "miss_penalty": 51,
        "spot_rent": -13,
    }
    assert [(row["job"], row["gain"]) for row in found["by_job"][::2]] == [
        ("a", 130),
        ("b", pytest.approx(59.8)),
        ("c", pytest.approx(31.2)),
    ]
    assert [row["gain"] for row in found["by_hour"]][:3] == [-6, 140, 23]
    assert (found["gain"], found["others"], {round(row["bid_over_value"], 1) for row in found["bids"]}) == (
        208,
        {"house": 13},
        {1},
    )
    assert "gains -$1.00" in cli(
        "explain", "wholesaler", "--against", "noop", "--scenario", "open_market", "--set", "ticks=18", "--seeds", "0:2"
    )
