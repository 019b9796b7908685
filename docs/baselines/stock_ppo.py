"""RLlib's own PPO, env runner and default module on a game, with one policy for all agents.

python stock_ppo.py GAME [STEPS]. The game's agents must all have one role.
"""

import sys

import pettingzoo
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import agents
from agents.learning.ray_start import ray_session

BATCH_TICKS = 3072


def train(game, steps):
    """The trained policy, as a strategy."""
    torch.set_num_threads(1)
    register_env(game, lambda _: ParallelPettingZooEnv(pettingzoo.make("parallel", f"gpu_market/{game}-v0")))
    iterations = max(steps // (BATCH_TICKS * len(agents.parallel_env(game).possible_agents)), 1)
    config = (
        PPOConfig()
        .environment(game)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False, "free_log_std": True})
        .training(gamma=1.0, lambda_=0.85, train_batch_size_per_learner=BATCH_TICKS, minibatch_size=512, num_epochs=6)
        .training(
            lr=[[0, 1e-3], [iterations * BATCH_TICKS, 1e-5]], clip_param=0.2, vf_clip_param=1e4, use_kl_loss=False
        )
        .debugging(seed=0)
    )
    algorithm = config.build_algo()
    for _ in range(iterations):
        algorithm.train()
    module = algorithm.get_module("shared")

    def greedy(observation):
        outputs = module.forward_inference({"obs": torch.as_tensor(observation)[None]})["action_dist_inputs"][0]
        return outputs[: len(outputs) // 2].clamp(-1, 1).numpy()  # the means, and not the log standard deviations

    return agents.as_strategy(greedy)


if __name__ == "__main__":
    with ray_session():
        policy = train(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 400_000)
    print(agents.evaluate(policy, sys.argv[1], seeds=range(20)))
