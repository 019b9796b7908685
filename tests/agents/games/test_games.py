import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import agents
import market_env
import scenarios
from agents.games import GAMES
from scenarios import InputError

SHORT = {"ticks": 10}


@pytest.mark.parametrize("game", GAMES)
def test_a_game_is_made_by_its_id_and_passes_pettingzoos_tests(game):
    def make(form="parallel"):
        return pettingzoo.make(form, f"gpu_market/{game}-v0", overrides=SHORT)

    assert make().possible_agents == agents.parallel_env(game).possible_agents == scenarios.load(game).learning_seats
    api_test(make("aec"), 30)
    parallel_api_test(make(), 12)
    parallel_seed_test(make, 12)


def test_each_game_has_its_learners():
    counts = [len(agents.parallel_env(game).possible_agents) for game in GAMES]
    assert counts == [2, 2, 3, 1, 9, 2, 3, 4]
    assert gymnasium.make("gpu_market/one_lab-v0").action_space.shape == (5,)
    assert agents.parallel_env("open_market", ["tenant_0"]).spaces is market_env.FULL


def test_a_file_that_extends_the_flagship_still_has_one_learner(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: open_market")
    assert agents.parallel_env(tmp_path / "mine.yaml").possible_agents == ["tenant_0"]


def test_the_repeated_auction_pays_the_winner_its_value_less_its_bid():
    env = agents.parallel_env("repeated_auction", dict_observations=True)
    observations, infos = env.reset(seed=0)
    assert env.action_space("tenant_0") == Discrete(19)
    assert observations["tenant_0"]["action_mask"].tolist() == infos["tenant_0"]["action_mask"].tolist() == [1] * 19
    assert env.step({"tenant_0": np.int64(5), "tenant_1": 3})[1] == pytest.approx({"tenant_0": 0.7, "tenant_1": 0})
    batch = agents.vector_env("repeated_auction", num_envs=2)
    batch.reset(0)
    _, rewards, _, _, infos = batch.step({"tenant_0": np.array([5, 0]), "tenant_1": np.array([3, 1])})
    assert (rewards["tenant_1"].tolist(), infos["tenant_0"]["action_mask"].shape) == ([0, pytest.approx(0.9)], (2, 19))


@pytest.mark.parametrize(
    ("game", "seat", "seats", "reference"),
    [
        ("repeated_auction", "tenant_0", {}, "competitive"),
        ("private_values", "tenant_0", {}, "equilibrium"),
        ("private_values", "tenant_0", {"tenant_0": "best_constant"}, "best_constant"),
        ("reserve_price", "house_0", {}, "house"),
        ("reserve_price", "house_0", {"house_0": "noop"}, "house_without_reserve"),
    ],
)
def test_the_auctions_give_their_closed_forms(game, seat, seats, reference):
    days = [agents.Match(game, seed, seats, record=False).run().scores()[seat] for seed in range(40)]
    assert abs(np.mean(days) - agents.references(game)[reference]) < 3.5 * np.std(days) / np.sqrt(40)


def test_more_bidders_bid_closer_to_their_values():
    world = scenarios.load("private_values", {"seats.tenant_0.count": 4})
    match = agents.Match(world, 1)
    assert len(agents.parallel_env(world).possible_agents) == 4
    assert match.orders("tenant_3")[0].price == pytest.approx(0.75 * match.view("tenant_3").jobs[0].value)


def test_the_number_of_labs_or_teams_is_one_override():
    assert len(agents.parallel_env("nine_labs", overrides={"seats.tenant_0.count": 3}).possible_agents) == 3
    env = agents.parallel_env("company", overrides={"seats.tenant_2.count": 4, **SHORT})
    env.reset(seed=0)
    assert (len(env.view("finops_0").finops.teams), env.scenario.seats["finops_0"].budget) == (5, 2200 + 3 * 320)
    assert len(env.possible_agents) == 6


@pytest.mark.parametrize(("share", "wanted"), [(0.5, 0), (1.0, 1 / 12), (0.0, 1 / 4)])
def test_exploitability_against_integrals_done_by_hand(share, wanted):
    """Against truthful bids, half of each value earns 1/12. Against bids of 0, a tie-break wins the other half."""
    policy = agents.as_strategy(lambda observation: [share * (observation[1] + 1) - 1])
    assert agents.exploitability(policy) == pytest.approx(wanted, abs=0.002)


def test_the_collusion_index_runs_from_competition_to_the_cartel():
    assert [agents.collusion_index("repeated_auction", dollars) for dollars in (2.5, 47.5)] == pytest.approx([0, 1])
    with pytest.raises(InputError, match="no collusion index"):
        agents.collusion_index("one_lab", 0)


def first_rewards(game, **options):
    env = agents.parallel_env(game, overrides={"reward_scale": 1}, **options)
    env.reset(seed=3)
    for _ in range(6):
        before = env.unwrapped.result().summary
        rewards = env.step({seat: np.zeros(env.action_space(seat).shape) for seat in env.agents})[1]
    after = env.unwrapped.result().summary
    gains = {seat: after["seats"][seat]["reward"] - before["seats"][seat]["reward"] for seat in rewards}
    return rewards, gains, after["welfare"] - before["welfare"]


def test_a_reward_is_shared_and_the_scores_stay_each_seats_own():
    rewards, gains, _ = first_rewards("company")
    assert rewards == pytest.approx(dict.fromkeys(gains, gains["finops_0"])) and len(set(gains.values())) == 3
    rewards, gains, _ = first_rewards("private_values", reward="team")
    assert rewards == pytest.approx(dict.fromkeys(gains, sum(gains.values())))
    rewards, gains, welfare = first_rewards("reserve_price", reward="welfare")
    assert rewards == pytest.approx(dict.fromkeys(gains, welfare)) and welfare == pytest.approx(sum(gains.values()))
    rewards, gains, _ = first_rewards(
        "private_values", reward=lambda dollars, seat: dollars[seat] - dollars["tenant_0"]
    )
    assert rewards == pytest.approx({"tenant_0": 0, "tenant_1": gains["tenant_1"] - gains["tenant_0"]})


def test_an_extra_field_goes_on_the_end():
    plain = agents.parallel_env("one_lab")
    wider = agents.parallel_env("one_lab", extra_fields={"first_job": lambda view: view.jobs[0].gpus})
    observation = wider.reset(seed=0)[0]["tenant_0"]
    assert observation.tolist() == [*plain.reset(seed=0)[0]["tenant_0"], wider.view("tenant_0").jobs[0].gpus]
    assert wider.action_space("tenant_0") == plain.action_space("tenant_0")


@pytest.mark.parametrize("seat", ["tenant_0", "broker_0", "finops_0", "operator_0"])
def test_the_discrete_forms_default_is_the_action_of_zeros(seat):
    view = agents.Match("one_lab", 0).run(7).view(seat)
    dials, menu = (market_env.spaces.roles.SPACES[name].of(view.role) for name in ("compact", "compact_discrete"))
    assert menu.decode(view, [menu.heads[0].default]) == dials.decode_values(view, [0.0] * len(dials.heads))


@pytest.mark.parametrize("game", ["one_lab", "nine_labs", "two_brokers", "company"])
def test_noise_of_one_around_the_action_of_zeros_is_not_ruin(game):
    env = agents.parallel_env(game)
    rng = np.random.default_rng(0)

    def dollars(std):
        total = 0.0
        for seed in range(3):
            env.reset(seed=seed)
            while env.agents:
                actions = {seat: rng.normal(0, std, env.action_space(seat).shape).clip(-1, 1) for seat in env.agents}
                total += sum(env.step(actions)[1].values())
        return total

    assert dollars(std=1) > 0.5 * dollars(std=0) > 0
