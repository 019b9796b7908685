"""Trains two learners among scripts with stock RLlib. Then: gpu-market export checkpoint"""

from pathlib import Path

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import agents
from agents.learning.ray_start import ray_session

LEARNERS = ["tenant_0", "broker_0"]


def build():
    scaled = {"reward_scale": 0.01}  # rewards are dollars, and RLlib's defaults suit rewards near 1
    register_env("market", lambda own: ParallelPettingZooEnv(agents.parallel_env("baseline", LEARNERS, **own)))
    config = PPOConfig().environment("market", env_config={"overrides": scaled}).env_runners(num_env_runners=0)
    config.multi_agent(policies=set(LEARNERS), policy_mapping_fn=lambda seat, *_, **__: seat)
    return config.training(train_batch_size_per_learner=1536, minibatch_size=1024, num_epochs=3, vf_clip_param=1e4)


if __name__ == "__main__":
    with ray_session():
        algorithm = build().build_algo()
        print(algorithm.train()["env_runners"]["module_episode_returns_mean"])
        algorithm.save_to_path(Path("checkpoint").absolute())
