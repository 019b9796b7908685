import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import agents

sys.path.insert(0, str(Path(__file__).parents[1] / "docs" / "baselines"))


def test_ippo_moves_a_bid_towards_the_equilibrium():
    import ippo

    snapshots = ippo.train(lambda: agents.parallel_env("private_values"), ippo.Settings(12_000, batch_steps=1000))
    low_value = np.array([1, -0.8, -1], np.float32)
    assert snapshots[max(snapshots)]["tenant"].greedy(low_value) < snapshots[0]["tenant"].greedy(low_value) - 0.2


def test_generalised_advantages_by_hand():
    import ippo
    import torch

    found = ippo.advantages_of(torch.tensor([1.0, 2.0]), torch.tensor([0.5, 1.0]), gamma=0.9, gae_lambda=0.5)
    assert found.tolist() == pytest.approx([1 + 0.9 - 0.5 + 0.45 * 1, 1])


def test_q_learning_runs():
    import q_learning

    assert set(q_learning.train(agents.parallel_env("repeated_auction"), 300)) == {"tenant_0", "tenant_1"}


DQN = """
import gymnasium
from ray.rllib.algorithms.dqn import DQNConfig
from ray.tune import register_env
import agents
from agents.learning.ray_start import ray_session

options = {"spaces": "compact_discrete", "overrides": {"ticks": 12}}
register_env("one_lab", lambda _: gymnasium.make("agents:gpu_market/one_lab-v0", **options))
config = DQNConfig().environment("one_lab").env_runners(num_env_runners=0)
config.training(num_steps_sampled_before_learning_starts=24).reporting(min_sample_timesteps_per_iteration=48)
with ray_session():
    print(float(config.build_algo().train()["learners"]["default_policy"]["total_loss"]))
"""


@pytest.mark.xdist_group("ray")
def test_rllibs_dqn_runs_on_the_discrete_form():
    assert np.isfinite(float(subprocess.check_output([sys.executable, "-c", DQN], text=True).split()[-1]))


def test_mappo_moves_a_bid_towards_the_equilibrium_and_plays_unlike_roles():
    import mappo

    low_value = np.array([1, -0.8, -1], np.float32)
    assert mappo.train("private_values", 16_000)["tenant"].greedy(low_value) < -0.2
    assert list(mappo.train("company", 1, overrides={"ticks": 4})) == ["tenant", "finops"]


def test_ppo_with_credit_for_each_job_changes_its_bids():
    import job_ppo

    policies = job_ppo.train(1, ticks=12), agents.as_strategy(lambda _: np.zeros(188), "full")
    learned, plain = (agents.Match("open_market", 0, {"tenant_0": own}).run(4).orders("tenant_0") for own in policies)
    assert learned and learned != plain
