"""RLlib's PPO Learner, with our network as its RLModule and array batches as its input."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from agents.learning.network import FIXED, Weights, first_weights, logits, values
from agents.learning.sampling import Batch
from market_env.spaces.gym import action_space, observation_space

EPOCHS = 3
MINIBATCH = 1024
LEARNING_RATE = 1.5e-3
ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class _Heads:
    """All heads as one padded categorical distribution. RLlib's own loops over them, slowly."""

    def __init__(self, scores: torch.Tensor) -> None:
        self.scores = scores

    @classmethod
    def from_logits(cls, scores: torch.Tensor) -> "_Heads":
        return cls(scores)

    def logp(self, actions: torch.Tensor) -> torch.Tensor:
        return self.scores.log_softmax(2).gather(2, actions.long()[:, :, None]).sum((1, 2))

    def entropy(self) -> torch.Tensor:
        chances = self.scores.detach().softmax(2)  # only logged
        return -torch.xlogy(chances, chances).sum((1, 2))


class _Module(TorchRLModule, ValueFunctionAPI):  # type: ignore[misc]
    def setup(self) -> None:
        self.arrays: dict[str, torch.Tensor] = {}
        for name, array in first_weights(**self.model_config).items():
            self.arrays[name] = torch.from_numpy(array)
            if not name.startswith(FIXED):
                self.arrays[name] = torch.nn.Parameter(self.arrays[name])
                self.register_parameter(name.replace(".", "_"), self.arrays[name])
        self.action_dist_cls = _Heads

    def _forward(self, batch: Any, **_: Any) -> dict[str, torch.Tensor]:
        return {"action_dist_inputs": logits(self.arrays, batch["obs"], torch)}

    def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
        return values(self.arrays, batch["obs"], torch)


class Learner:
    """One module for each role."""

    def __init__(self, roles: list[str], seed: int) -> None:
        torch.set_num_threads(1)  # more threads only fight the samplers for cores
        specs = {
            role: RLModuleSpec(
                _Module, observation_space(role), action_space(role), model_config={"role": role, "seed": seed}
            )
            for role in roles
        }
        config = PPOConfig().multi_agent(policies=set(roles), policy_mapping_fn=lambda *_: roles[0])
        config.training(lr=LEARNING_RATE, use_kl_loss=False, clip_param=0.2, vf_clip_param=1e9, grad_clip=1.0)
        self.roles = roles
        # RLlib warns of its own use of RLModuleConfig.
        logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
        self.rllib = config.learner_class(config=config, module_spec=MultiRLModuleSpec(rl_module_specs=specs))
        self.rllib.build()

    def weights(self) -> dict[str, Weights]:
        return {
            role: {name: array.detach().numpy().copy() for name, array in self.rllib.module[role].arrays.items()}
            for role in self.roles
        }

    def update(self, batches: Mapping[str, Batch], rate_share: float) -> dict[str, float]:
        """PPO epochs at a share of the full learning rate. Returns figures to log."""
        figures = {}
        for role, batch in batches.items():
            self.rllib.get_optimizer(role).param_groups[0]["lr"] = LEARNING_RATE * rate_share
            size = len(batch["obs"])
            advantages = batch["advantages"] / (batch["advantages"].std() + 1e-8)
            # The old logits serve only a KL penalty, which is off.
            arrays = SampleBatch(batch | {"advantages": advantages, "action_dist_inputs": np.zeros(size, np.float32)})
            results = self.rllib.update(
                batch=MultiAgentBatch({role: arrays}, size),
                num_epochs=EPOCHS,
                minibatch_size=min(MINIBATCH, size),
                shuffle_batch_per_epoch=True,
            )
            for name in ("entropy", "vf_explained_var", "policy_loss", "vf_loss"):
                figures[f"{role}/{name}"] = float(results[role][name].peek())
        return figures

    def state(self) -> Weights:
        """Weights and the optimiser's moments."""
        arrays: Weights = {}
        for role in self.roles:
            for name, array in self.rllib.module[role].arrays.items():
                parts = {"weights": array.detach(), **self.rllib.get_optimizer(role).state.get(array, {})}
                arrays |= {f"{role}/{name}/{part}": tensor.numpy().copy() for part, tensor in parts.items()}
        return arrays

    def restore(self, arrays: Weights) -> None:
        for role in self.roles:
            for name, array in self.rllib.module[role].arrays.items():
                array.data.copy_(torch.tensor(arrays[f"{role}/{name}/weights"]))
                if f"{role}/{name}/step" in arrays:
                    moments = {part: torch.tensor(arrays[f"{role}/{name}/{part}"]) for part in ADAM_STATE}
                    self.rllib.get_optimizer(role).state[array] = moments
