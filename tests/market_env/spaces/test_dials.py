"""The flagship's spaces, the vector environment, and what other libraries expect of the environments."""

import pickle

import gymnasium
import numpy as np
import pytest

import agents
from agents import Match
from agents.analysis.field import alike_seats
from market_env import FULL
from market_env.spaces.dials import nearest_values
from scenarios import InputError, load

SHORT = load("open_market", {"ticks": 12})
EACH_ROLE = ["tenant_0", "broker_0", "finops_0", "operator_0"]
ONE_SEAT = "agents.learning.single_seat:GpuMarket-v1"


@pytest.mark.parametrize(("scenario", "spaces"), [("baseline", "flat"), (SHORT, "full"), (SHORT, "full_discrete")])
def test_the_vector_env_gives_exactly_the_episodes_of_parallel_env(scenario, spaces):
    options = {"spaces": spaces, "rivals": {"tenant_1": ["noop", "random"]}, "overrides": {"ticks": 6}}
    vector = agents.vector_env(scenario, EACH_ROLE, 2, **options)
    singles = [agents.parallel_env(scenario, EACH_ROLE, **options) for _ in range(2)]
    observations = vector.reset(seed=4)[0]
    expected = [env.reset(seed=4 + copy)[0] for copy, env in enumerate(singles)]
    for _ in range(9):  # through the end of an episode
        for copy, env in enumerate(singles):
            assert (vector.state()[copy] == env.state()).all()
            for seat in EACH_ROLE:
                assert (observations[seat][copy] == expected[copy][seat]).all()
                assert (vector.action_masks(seat)[copy] == env.action_mask(seat)).all()
        actions = {seat: np.array([vector.action_space(seat).sample() for _ in singles]) for seat in EACH_ROLE}
        observations, rewards, ended, _, _ = vector.step(actions)
        for copy, env in enumerate(singles):
            if not env.agents:
                expected[copy] = env.reset()[0]
                continue
            expected[copy], single_rewards, single_ended, _, _ = env.step({s: actions[s][copy] for s in EACH_ROLE})
            assert single_rewards == {seat: rewards[seat][copy] for seat in EACH_ROLE}
            assert single_ended["tenant_0"] == ended["tenant_0"][copy]


@pytest.mark.parametrize("seat", EACH_ROLE)
def test_the_action_nearest_to_a_scripts_orders_earns_what_the_script_does(seat):
    role_spaces = FULL.of(seat[:-2])
    scenario = load("open_market", {"ticks": 32})
    seats = alike_seats(scenario, seat)  # all of them, so that who happens to win a close auction cancels out
    match = Match(scenario, record=False)
    while not match.done:
        actions = {
            each: np.nan_to_num(nearest_values(role_spaces, match.view(each), match.orders(each))) for each in seats
        }
        match.step({each: role_spaces.decode_values(match.view(each), actions[each].tolist()) for each in seats})
    scripted = Match(scenario, record=False).run()
    idle = Match(scenario, 0, dict.fromkeys(seats, "noop"), record=False).run()
    imitated, script, nothing = (sum(played.scores()[each] for each in seats) for played in (match, scripted, idle))
    assert abs(imitated - script) <= 0.1 * abs(script - nothing)


def test_a_dial_that_is_masked_changes_nothing():
    env = agents.parallel_env(SHORT, EACH_ROLE)
    env.reset(seed=0)
    while env.agents:
        actions = {seat: env.action_space(seat).sample() for seat in EACH_ROLE}
        for seat, action in actions.items():
            other = np.where(env.action_mask(seat), action, -action)
            role_spaces = FULL.of(seat[:-2])
            assert role_spaces.decode_values(env.view(seat), other.tolist()) == role_spaces.decode_values(
                env.view(seat), action.tolist()
            )
        env.step(actions)


def test_jobs_shares_add_up_to_a_tenants_reward_and_no_dollar_is_counted_twice():
    env = agents.parallel_env(SHORT, ["tenant_0", "tenant_1", "finops_0"])
    env.reset(seed=0)
    paid = 0.0
    while env.agents:
        _, rewards, _, _, infos = env.step({seat: np.zeros(env.action_space(seat).shape) for seat in env.agents})
        assert sum(env.job_rewards("tenant_0").values()) == pytest.approx(rewards["tenant_0"], abs=1e-5)
        assert infos["finops_0"]["own_reward"] + infos["tenant_1"]["own_reward"] == pytest.approx(rewards["finops_0"])
        paid += abs(infos["tenant_0"]["job_rewards"]).sum()
    assert paid > 10


def test_the_state_is_the_same_whichever_seats_learn():
    envs = [agents.parallel_env(SHORT, learners) for learners in (["tenant_0"], EACH_ROLE)]
    for env in envs:
        env.reset(seed=1)
    assert (envs[0].state() == envs[1].state()).all() and envs[0].state_space.contains(envs[0].state())


def test_the_one_seat_env_renders_keeps_one_info_structure_and_refuses_a_step_past_the_end():
    env = gymnasium.make(ONE_SEAT, scenario="tiny", render_mode="rgb_array")
    keys = {tuple(env.reset(seed=0)[1])} | {tuple(env.step(env.action_space.sample())[4]) for _ in range(12)}
    assert len(keys) == 1 and env.render().shape[2] == 3
    with pytest.raises(InputError, match="reset"):
        env.step(env.action_space.sample())


def test_copies_draw_from_a_list_of_seeds_and_options_vary_the_world():
    env = agents.parallel_env(["tiny", load("tiny", {"ticks": 3})], seeds=range(100, 10_000))
    copies = [pickle.loads(pickle.dumps(env)) for _ in range(4)]
    for copy in copies:
        copy.reset()
    assert len({copy.result().summary["seed"] for copy in copies}) > 2
    assert {(env.reset(seed=seed), env.scenario.ticks)[1] for seed in range(9)} == {3, 12}
    env.reset(options={"overrides": {"market.reserve": 7}})
    assert env.view("tenant_0").pool().reserve == 7


def test_a_model_with_memory_and_shared_spaces_earns_in_a_match_what_it_did_in_the_environment():
    env = agents.parallel_env("baseline", shared_spaces=True, overrides={"ticks": 12})
    shape = env.observation_space("tenant_0").shape + env.action_space("tenant_0").shape
    weights = np.random.default_rng(0).normal(0, 0.1, shape)

    def model(observation, memory):
        action = np.tanh(observation @ weights + (0 if memory is None else memory))
        return action, action

    observations, memory, earned = env.reset(seed=1)[0], None, 0.0
    while env.agents:
        action, memory = model(observations["tenant_0"], memory)
        observations, rewards, *_ = env.step({"tenant_0": action})
        earned += rewards["tenant_0"]
    strategy = agents.as_strategy(model, memory=True, shared_spaces=True)
    assert Match(env.scenario, 1, {"tenant_0": strategy}).run().scores()["tenant_0"] == pytest.approx(earned)


def test_a_dataset_repeats_in_the_environment(cli, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    cli("dataset", "planner", "test/planner-v0", "--scenario", "tiny", "--seeds", "3:5")
    episode = minari.load_dataset("test/planner-v0")[0]
    env = gymnasium.make(ONE_SEAT, scenario="tiny", spaces="full")
    env.reset(seed=3)
    assert [env.step(action)[1] for action in episode.actions] == pytest.approx(list(episode.rewards))
    assert sum(episode.rewards) > 100 and "test/planner-v0" in cli.error(
        "dataset", "planner", "test/planner-v0", "--scenario", "tiny", "--seeds", "0:2"
    )
