"""`ppo_config` and `SlotModule`, used as RLlib's manual says."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

import agents
from agents.games import GAMES
from agents.learning.export import export
from agents.learning.rl_module import SlotModule
from agents.policies.policy import VALUE_NOTE, Policy
from market_env.spaces.gym import action_space, observation_space
from scenarios import load
from scenarios.errors import InputError

pytestmark = pytest.mark.xdist_group("rllib")
DOCS = Path(__file__).parents[3] / "docs"
SHORT = {"ticks": 10}


def small(game, **options):
    config = agents.ppo_config(game, overrides=SHORT, **options).debugging(seed=0)
    return config.training(train_batch_size_per_learner=40, minibatch_size=40)


@pytest.mark.parametrize("game", GAMES)
def test_every_game_trains_with_rllibs_result_keys_and_its_learner_can_be_watched(game):
    config = small(game)
    algorithm = config.build_algo()
    results = algorithm.train()
    sampled = results["env_runners"]
    assert isinstance(config, PPOConfig) and results["training_iteration"] == 1 and sampled["episode_len_mean"] == 10
    assert sampled["episode_return_mean"] == pytest.approx(sum(sampled["agent_episode_returns_mean"].values()))
    assert results["num_env_steps_sampled_lifetime"] == 10 * sampled["num_episodes"] > 0
    for key in config.policies:
        assert np.isfinite([results["learners"][key][name] for name in ("policy_loss", "vf_loss", "entropy")]).all()
    seats = load(game).learning_seats
    notes = agents.Match(game, 0, dict.fromkeys(seats, algorithm.policy())).run(2).result().notes
    assert set(notes.seat[notes.name == VALUE_NOTE]) == set(seats)
    assert game == "open_market" or notes.name.str.startswith("action: ").any()


def test_it_learns_the_equilibrium_bid():
    algorithm = agents.ppo_config("private_values").debugging(seed=0).build_algo()
    for _ in range(12):
        algorithm.train()
    assert agents.exploitability(algorithm.policy()) < 0.015  # the first policy's is 0.15


def test_a_checkpoint_goes_on_as_the_run_would_and_exports_its_policy(tmp_path):
    algorithm = small("company").build_algo()
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    exported = export(tmp_path)
    assert all((exported.by_role["finops"][name] == own).all() for name, own in algorithm.weights()["finops"].items())
    again = Algorithm.from_checkpoint(str(tmp_path))
    assert again.train()["training_iteration"] == algorithm.train()["training_iteration"] == 2
    assert all(np.allclose(again.weights()["tenant"][name], own) for name, own in algorithm.weights()["tenant"].items())


def test_callbacks_see_each_episode_and_evaluation_uses_rllibs_runner():
    class Counting(RLlibCallback):
        def on_episode_end(self, *, episode, metrics_logger, **_):
            metrics_logger.log_value("return_seen", episode.get_return(), reduce="mean", window=100)
            metrics_logger.log_value("rent", episode.get_infos(-1)["tenant_0"]["spot_rent"], reduce="min")

        def on_train_result(self, *, result, **_):
            result["noted"] = True

    config = small("nine_labs").callbacks(Counting).evaluation(evaluation_interval=1, evaluation_duration=1)
    config.evaluation(evaluation_config={"callbacks_class": RLlibCallback})
    results = config.build_algo().train()
    assert results["env_runners"]["return_seen"] == pytest.approx(results["env_runners"]["episode_return_mean"])
    assert results["noted"] and results["evaluation"]["env_runners"]["episode_len_mean"] == 10


def test_what_the_sampler_would_ignore_is_refused():
    with pytest.raises(InputError, match="no connectors"):
        small("one_lab").env_runners(env_to_module_connector=lambda *_, **__: []).build_algo()


@pytest.mark.parametrize("spaces", ["full", "compact", "compact_discrete", "graph"])
def test_the_module_acts_as_its_policy_does_and_its_distribution_is_sound(spaces):
    module = SlotModule(
        observation_space=observation_space("tenant", spaces),
        action_space=action_space("tenant", spaces),
        model_config={},
    )
    for array in module.parameters():
        array.data += 0.2 * torch.randn_like(array) * array.requires_grad
    policy = Policy({"tenant": {name: own.detach().numpy() for name, own in module.arrays.items()}}, spaces)
    played = [
        agents.Match("open_market", 0, {"tenant_0": player}).run(6).scores()["tenant_0"]
        for player in (policy, agents.as_strategy(module, spaces))
    ]
    assert played[0] == pytest.approx(played[1], abs=0.01)
    observation = agents.parallel_env("one_lab", spaces=spaces).reset(seed=0)[0]["tenant_0"]
    inputs = module.forward_train({"obs": torch.tensor(observation).repeat(3000, 1)})["action_dist_inputs"].detach()
    one, other = (module.get_train_action_dist_cls().from_logits(own) for own in (inputs, inputs.clone()))
    assert -one.logp(one.sample()).mean().item() == pytest.approx(one.entropy()[0].item(), abs=0.4)
    assert one.kl(other).max() < 1e-5


OUTSIDER = """
import sys
from pathlib import Path
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
import agents
from agents.learning.ray_start import ray_session
from agents.learning.rl_module import SlotModule

class Timid(SlotModule):
    def setup(self):
        super().setup()
        self.arrays["policy.job.out.b"].data[0] = -0.2

short = {"ticks": 10}
batch = {"train_batch_size_per_learner": 40, "minibatch_size": 40}
with ray_session(cpus=3):
    options = {"spaces": "full", "overrides": short}
    tune.register_env("market", lambda _: ParallelPettingZooEnv(agents.parallel_env("one_lab", **options)))
    for name, config in {"ppo": PPOConfig(), "appo": APPOConfig()}.items():
        config.environment("market").env_runners(num_env_runners=0, rollout_fragment_length=10).training(**batch)
        config.multi_agent(policies={"tenant"}, policy_mapping_fn=lambda *_, **__: "tenant")
        config.rl_module(rl_module_spec=RLModuleSpec(Timid)).reporting(min_time_s_per_iteration=1)
        algorithm = config.build_algo()
        first = algorithm.get_module("tenant").arrays["policy.job.out.w"].detach().clone()
        while (first == algorithm.get_module("tenant").arrays["policy.job.out.w"]).all() and algorithm.iteration < 20:
            algorithm.train()
        assert algorithm.iteration < 20, name
        algorithm.save_to_path(Path(name).absolute())
        algorithm.stop()

    config = agents.ppo_config("nine_labs", overrides=short).training(**batch).debugging(seed=0)
    here, there = (config.copy().env_runners(num_env_runners=count).build_algo() for count in (0, 2))
    assert here.train()["env_runners"]["episode_return_mean"] == there.train()["env_runners"]["episode_return_mean"]
    there.stop()

    results = tune.Tuner(
        config.algo_class,
        param_space=config.training(lr=tune.grid_search([1e-3, 1e-4])),
        run_config=tune.RunConfig(
            storage_path=Path("sweep").absolute(),
            stop={"training_iteration": 2},
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
            verbose=0,
        ),
    ).fit()
    assert len(results) == 2 and not results.errors
    print(results.get_best_result("env_runners/episode_return_mean", "max").checkpoint.path)
"""


def test_stock_algorithms_runners_and_a_tune_sweep_all_lead_to_a_tournament(cli, tmp_path):
    best = subprocess.check_output([sys.executable, "-c", OUTSIDER], cwd=tmp_path, text=True).splitlines()[-1]
    entries = [tmp_path / f"{name}.safetensors" for name in ("ppo", "appo", "best")]
    for checkpoint, entry in zip((tmp_path / "ppo", tmp_path / "appo", best), entries):
        assert "plays tenant" in cli("export", checkpoint, "--out", entry)
    options = "--scenario", "nine_labs", "--set", "ticks=10", "--seeds", "0:2", "--workers", 1
    board = cli.json("tournament", *entries, *options, "--out", tmp_path / "out")["leaderboard"]
    assert [row["faults"] for row in board] == [0, 0, 0]


def test_the_manuals_script_is_ten_lines_and_trains_nine_labs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train_nine_labs.py", "1"])
    assert len([line for line in (DOCS / "train_nine_labs.py").read_text().splitlines() if line]) <= 10
    monkeypatch.setattr(agents, "ppo_config", lambda game, whole=agents.ppo_config: whole(game, overrides=SHORT))
    runpy.run_path(str(DOCS / "train_nine_labs.py"))
    assert Policy.load(tmp_path / "nine_labs.safetensors").spaces.name == "compact"


def test_without_env_runners_no_ray_is_started(tmp_path):
    algorithm = small("one_lab").evaluation(evaluation_interval=1, evaluation_duration=1).build_algo()
    algorithm.train()
    Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path)).train()
    algorithm.stop()
    assert not ray.is_initialized()
