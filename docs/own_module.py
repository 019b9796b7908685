"""An RLModule of your own, for `gpu-market train --module`. Stock RLlib's PPO trains it as it is, too."""

from gymnasium.spaces import Box
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class Small(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        if isinstance(self.action_space, Box):
            outputs = 2 * self.action_space.shape[0]  # means, and then log standard deviations
        else:
            choices = self.action_space.nvec.tolist()
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=choices)
            outputs = sum(choices)
        self.trunk = nn.Sequential(nn.Linear(self.observation_space.shape[0], 64), nn.Tanh())
        self.actor = nn.Linear(64, outputs)
        self.critic = nn.Linear(64, 1)

    def _forward(self, batch, **_):
        return {"action_dist_inputs": self.actor(self.trunk(batch["obs"]))}

    def compute_values(self, batch, embeddings=None):
        return self.critic(self.trunk(batch["obs"]))[:, 0]
