import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import data_equivalence

import agents
from market_env.core.ledger import KINDS
from market_env.engine.game import ENV_VERSION
from scenarios import InputError

ID = "agents.learning.single_seat:GpuMarket-v1"


@pytest.mark.parametrize("scenario", ["baseline", "open_market"])
def test_our_vector_environments_beside_gymnasiums_own(scenario):
    options = {"scenario": scenario, "seeds": range(100, 900), "overrides": {"ticks": 5, "reward_scale": 0.1}}
    theirs = gymnasium.make_vec(ID, 3, vectorization_mode="sync", **options)
    made = gymnasium.make_vec(ID, 3, **options)
    ours = agents.vector_env(learners=["tenant_0"], num_envs=3, **options)
    theirs.action_space.seed(0)
    for step in range(22):
        if step in (0, 2, 9, 15):
            mask = {"reset_mask": np.array([step == 2, True, False])} if step in (2, 9) else {}
            seed = None if step == 9 else step
            wanted, *got = (env.reset(seed=seed, options=dict(mask)) for env in (theirs, made, ours))
        else:
            actions = theirs.action_space.sample()
            wanted, *got = theirs.step(actions), made.step(actions), ours.step({"tenant_0": actions})
        assert data_equivalence(got[0], wanted, exact=True)
        assert data_equivalence(tuple(part["tenant_0"] for part in got[1]), wanted, exact=True)
        masks = np.stack(theirs.call("action_masks"))
        assert np.array_equal(made.action_masks(), masks) and np.array_equal(ours.action_masks("tenant_0"), masks)


def test_all_of_info_is_in_the_rewards_unit():
    env = agents.parallel_env("open_market", ["tenant_0", "finops_0"], overrides={"reward_scale": 0.01, "ticks": 12})
    env.reset(seed=0)
    while env.agents:
        _, rewards, _, _, infos = env.step({seat: np.zeros(env.action_space(seat).shape) for seat in env.agents})
        for seat, info in infos.items():
            assert sum(info[kind] for kind in KINDS) == pytest.approx(rewards[seat]) == info["own_reward"]
    assert rewards["finops_0"] != 0


def test_an_older_id_is_refused_and_todays_is_named():
    with pytest.raises(Exception, match=f"Available version: v{ENV_VERSION}"):
        pettingzoo.make("parallel", "gpu_market-v0")


def test_a_stable_baselines_model_plays_as_it_does_in_its_environment():
    from stable_baselines3 import PPO

    env = gymnasium.make(ID, scenario="baseline", overrides={"ticks": 12})
    model = PPO("MlpPolicy", env, seed=0)
    observation, _ = env.reset(seed=4)
    earned = 0
    for _ in range(12):
        observation, reward, *_ = env.step(model.predict(observation, deterministic=True)[0])
        earned += reward
    match = agents.Match("baseline", 4, {"tenant_0": agents.as_strategy(model)}, overrides={"ticks": 12})
    assert match.run().scores()["tenant_0"] == pytest.approx(earned)
    with pytest.raises(InputError, match="spaces that it was trained on"):
        agents.play("tiny", seats={"tenant_0": agents.as_strategy(model, "full")})


def test_a_dataset_gives_back_its_environment(write, tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    scenario = write("mine.yaml", "extends: baseline\nticks: 9\nreward_scale: 0.5\n")
    agents.write_dataset("pacing", "mine/pacing-v0", scenario, "tenant_1", [7])
    scenario.unlink()
    for taken_or_wrong in ("mine/pacing-v0", "pacing", "a b-v0"):
        with pytest.raises(InputError, match="id"):
            agents.write_dataset("pacing", taken_or_wrong, "tiny", seeds=[0])
    assert list(minari.list_local_datasets()) == ["mine/pacing-v0"]
    dataset = minari.load_dataset("mine/pacing-v0")
    env = dataset.recover_environment()
    env.reset(seed=7)
    assert [env.step(action)[1] for action in dataset[0].actions] == pytest.approx(dataset[0].rewards.tolist())


def test_export_does_not_choose_among_checkpoints(cli, tmp_path):
    for trial in ("one", "other"):
        module = tmp_path / trial / "learner_group" / f"{trial}_policy"
        module.mkdir(parents=True)
        (module / "module_state.pkl").touch()
        (tmp_path / trial / "class_and_ctor_args.pkl").touch()
    said = cli.error("export", tmp_path, "--out", tmp_path / "a.safetensors")
    assert "2 checkpoints" in said and str(tmp_path / "other") in said
