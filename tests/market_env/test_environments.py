import copy
import json
import pickle
import warnings
from statistics import fmean, stdev

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test

import market_env
import scenarios
from agents import Match
from agents.learning.single_seat import SingleSeatEnv
from market_env.orders import bid_for_capacity
from scenarios import InputError, load

# api_test says these of any environment with a MultiDiscrete action, or with roles that observe different things.
ABOUT_SPACES = "Action space for each agent probably should be|Agents have different|Observations are different shapes"


@pytest.mark.parametrize("shared_spaces", [False, True])
@pytest.mark.parametrize("name", scenarios.names())
def test_pettingzoo_conformance(name, shared_spaces):
    scenario = scenarios.load(name)
    scenario = scenarios.load(scenario, {"ticks": min(scenario.ticks, 12)})  # so that each test meets the end

    def aec():
        return market_env.env(scenario, shared_spaces=shared_spaces)

    def parallel():
        return market_env.parallel_env(scenario, shared_spaces=shared_spaces)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if not shared_spaces:
            warnings.filterwarnings("ignore", ABOUT_SPACES)
        api_test(aec(), 250)
        parallel_api_test(parallel(), 250)
        seed_test(aec, 50)
        parallel_seed_test(parallel, 20)
        state_test(aec(), parallel(), 10)


def test_it_is_registered_under_a_versioned_id():
    assert pettingzoo.make("aec", "gpu_market-v3", scenario="tiny").possible_agents == ["tenant_0"]
    assert len(pettingzoo.make("parallel", "gpu_market-v3").possible_agents) == 8


def test_aec_and_parallel_play_the_same_episode_and_rewards_are_itemised():
    aec, parallel = market_env.env(), market_env.parallel_env()
    aec.reset(seed=3)
    observations, _ = parallel.reset(seed=3)
    rewards = dict.fromkeys(parallel.agents, 0)
    while parallel.agents:
        actions = {agent: parallel.action_space(agent).sample() for agent in parallel.agents}
        for agent, action in actions.items():
            observation, reward, *_ = aec.last()
            assert np.array_equal(observation, observations[agent]) and reward == rewards[agent]
            aec.step(action)
        observations, rewards, _, _, infos = parallel.step(actions)
        assert {agent: sum(info["breakdown"].values()) for agent, info in infos.items()} == pytest.approx(rewards)
    assert all(aec.terminations.values())


def test_orders_are_sealed():
    quiet, loud = market_env.env(), market_env.env()
    for env, orders in ((quiet, []), (loud, [bid_for_capacity(30, 20)])):
        env.reset(seed=0)
        env.step(orders)
    assert all(quiet.view(agent) == loud.view(agent) for agent in quiet.agents)


def test_identical_seats_earn_the_same_in_any_position():
    seat = {"strategy": "truthful"}
    jobs = [
        {
            "name": f"{i}/{t}",
            "seat": f"tenant_{i}",
            "gpus": 8,
            "duration_s": 3600,
            "arrival_s": 3600 * t,
            "deadline_s": 3600 * t + 3600,
            "value": 80,
        }
        for i in range(3)
        for t in range(12)
    ]
    changes = {"seats": {f"tenant_{i}": seat for i in range(3)}, "jobs": jobs, "market.mechanism": "posted_price"}
    scenario = scenarios.load("tiny", changes)
    scores = [Match(scenario, seed, record=False).run().scores() for seed in range(400)]
    for other in ("tenant_1", "tenant_2"):
        gaps = [score["tenant_0"] - score[other] for score in scores]
        assert stdev(gaps) > 0 and abs(fmean(gaps)) < 3 * stdev(gaps) / 20


@pytest.mark.parametrize(
    "action", [None, "bid", [1, 2], np.full(22, 0.5), np.full(22, 99), [bid_for_capacity(1, 1), 3]]
)
def test_a_malformed_action_raises_and_changes_nothing(action):
    env = market_env.env()
    env.reset(seed=0)
    before = env.state()
    with pytest.raises(InputError):
        env.step(action)
    assert env.agent_selection == "tenant_0" and np.array_equal(env.state(), before)


@pytest.mark.parametrize("price", [float("nan"), -1, "3", None, float("inf")])
def test_a_malformed_order_raises(price):
    with pytest.raises(InputError, match="price must be"):
        bid_for_capacity(1, price)


def test_views_and_orders_survive_json():
    match = Match().run(30)
    values = [*map(match.view, match.scenario.seats), bid_for_capacity(np.int64(2), np.float32(1.5), job="a")]
    assert [market_env.from_json(json.loads(json.dumps(value.to_json()))) for value in values] == values


def test_rendering():
    text, picture = (market_env.env(render_mode="ansi"), market_env.parallel_env("tiny", render_mode="rgb_array"))
    text.reset(seed=0)
    picture.reset(seed=0)
    first = picture.render()
    picture.step({"tenant_0": [bid_for_capacity(4, 2)]})
    assert "operator_0" in text.render()
    assert first.shape == picture.render().shape == (500, 900, 3) and not np.array_equal(first, picture.render())


@pytest.mark.parametrize("make", [market_env.parallel_env, SingleSeatEnv])
def test_copies_go_on_identically_and_then_draw_their_own_episodes(make):
    def observed(env):
        outcome = [env.step({} if make is not SingleSeatEnv else [5] * 3 + [0] * 19)[0] for _ in range(3)][-1]
        return (outcome if make is SingleSeatEnv else outcome["tenant_0"]).tolist()

    env = make()
    env.reset(seed=1)
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({tuple(observed(own)) for own in copies}) == 1
    for own in copies:
        own.reset()
    assert len({tuple(observed(own)) for own in copies}) == 3


def test_nothing_handed_out_changes_later_or_changes_the_game():
    env, handed = market_env.env(load("baseline", {"ticks": 2})), []
    env.reset(seed=0)
    view = env.view("tenant_0")
    for target, name in (
        (view, "budget"),
        (view.rules, "ticks"),
        (view.seats[1], "name"),
        (bid_for_capacity(1, 1), "price"),
    ):
        with pytest.raises(AttributeError):
            setattr(target, name, 1)
    with pytest.raises(TypeError):
        load("baseline").seats.pop("broker_0")
    for _ in env.agent_iter():
        parts = [env.rewards, env.terminations, env.infos, env.agents, env.last()[0].tolist()]
        handed.append((parts, copy.deepcopy(parts)))
        env.step(None if env.last()[2] else [])
    assert all(parts == before for parts, before in handed)
