"""Trains a policy for each role with stock RLlib. Only the environment, and how Ray starts, are ours."""

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune import register_env

import market_env
from agents.learning.ray_start import ray_session


def build():
    # Rewards are dollars, and RLlib's default value clipping suits rewards near 1.
    register_env("market", lambda _: PettingZooEnv(market_env.env("baseline", overrides={"reward_scale": 0.01})))
    config = (
        PPOConfig()
        .environment("market")
        .env_runners(num_env_runners=0)
        .multi_agent(
            policies={"tenant", "broker", "finops", "operator"},
            policy_mapping_fn=lambda seat, *_, **__: seat.partition("_")[0],
        )
        .training(train_batch_size_per_learner=3072, minibatch_size=1024, num_epochs=3, vf_clip_param=1e4)
    )
    return config.build_algo()


if __name__ == "__main__":
    with ray_session():
        algorithm = build()
        print(algorithm.train()["env_runners"]["module_episode_returns_mean"])
        algorithm.stop()
