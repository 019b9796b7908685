"""Stock RLlib's PPO on the flagship's discrete spaces, with the action mask, and the global state for its critic."""

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env
from torch import nn

import agents
from agents.learning.ray_start import ray_session


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, outputs))


class Masked(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        choices = self.action_space.nvec.tolist()
        self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=choices)
        self.actor = network(self.observation_space["observation"].shape[0], sum(choices))
        self.critic = network(self.observation_space["state"].shape[0], 1)

    def _forward(self, batch, **_):
        seen = batch["obs"]
        return {"action_dist_inputs": torch.where(seen["mask"] > 0, self.actor(seen["observation"]), -1e9)}

    def compute_values(self, batch, embeddings=None):
        return self.critic(batch["obs"]["state"])[:, 0]


def market(overrides):
    options = {"spaces": "full_discrete", "dict_observations": True, "overrides": {"reward_scale": 0.002, **overrides}}
    return ParallelPettingZooEnv(agents.parallel_env("open_market", ["broker_0"], **options))


def build(**overrides):
    register_env("masked_market", market)
    config = PPOConfig().environment("masked_market", env_config=overrides).env_runners(num_env_runners=0)
    config.multi_agent(policies={"broker"}, policy_mapping_fn=lambda *_, **__: "broker")
    config.rl_module(rl_module_spec=RLModuleSpec(module_class=Masked))
    return config.training(
        train_batch_size_per_learner=768, minibatch_size=192, num_epochs=3, lr=3e-3, lambda_=0.95, use_kl_loss=False
    )


if __name__ == "__main__":
    with ray_session():
        algorithm = build().reporting(metrics_num_episodes_for_smoothing=8).build_algo()
        for _ in range(12):
            print(f"${algorithm.train()['env_runners']['episode_return_mean'] / 0.002:,.0f}", flush=True)
