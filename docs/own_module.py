"""An RLModule of your own, for `gpu-market train --module`. It is written as for stock RLlib's PPO."""

from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class Small(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.trunk = nn.Sequential(nn.Linear(self.observation_space.shape[0], 64), nn.Tanh())
        self.actor, self.critic = nn.Linear(64, int(self.action_space.nvec.sum())), nn.Linear(64, 1)

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.actor(self.trunk(batch["obs"]))}

    def compute_values(self, batch, embeddings=None):
        return self.critic(self.trunk(batch["obs"]))[:, 0]
