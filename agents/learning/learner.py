"""RLlib's PPO Learner, with our network as its RLModule and array batches as its input."""

import logging
from abc import ABC, abstractmethod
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

from agents.learning.own_module import ModulePolicy, OwnModule
from agents.learning.sampling import Batch
from agents.learning.settings import PpoSettings
from agents.policies.network import FIXED, Weights, check_start, first_weights, logits, padding, values
from agents.policies.policy import Policy
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import action_space, observation_space
from scenarios.errors import InputError
from scenarios.schema.scenario import role_of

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
        logs = self.scores.log_softmax(2)
        return -(logs.exp() * logs).sum((1, 2))


class _UnrewardedHeads(_Heads):
    def entropy(self) -> torch.Tensor:
        """Only logged, so a few rows will do."""
        return _Heads(self.scores[:64].detach()).entropy().mean().expand(len(self.scores))


class _Module(TorchRLModule, ValueFunctionAPI):  # type: ignore[misc]
    """Our network, or a user's module with its logits laid out as ours are."""

    def setup(self) -> None:
        role, seed, spaces, user_module = (self.model_config[name] for name in ("role", "seed", "spaces", "own"))
        self.action_dist_cls = _Heads if self.model_config["rewards_entropy"] else _UnrewardedHeads
        self.inner = None
        if user_module is not None:
            torch.manual_seed(seed)
            self.inner = user_module.build(role, spaces)
            self.arrays = dict(self.inner.state_dict(keep_vars=True))
            self.positions, self.illegal = map(torch.from_numpy, padding(spaces.of(role).sizes))
            return
        first = first_weights(role, seed, spaces, *self.model_config["start"])
        self.arrays = {name: torch.from_numpy(array) for name, array in first.items()}
        for name in (name for name in self.arrays if not name.startswith(FIXED)):
            self.arrays[name] = torch.nn.Parameter(self.arrays[name])
            self.register_parameter(name.replace(".", "_"), self.arrays[name])

    def _forward(self, batch: Any, **_: Any) -> dict[str, torch.Tensor]:
        if self.inner is None:
            return {"action_dist_inputs": logits(self.arrays, batch["obs"], torch)}
        out: dict[str, torch.Tensor] = self.inner.forward_train(batch)
        return out | {"action_dist_inputs": out["action_dist_inputs"][:, self.positions] + self.illegal}

    def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
        return (
            values(self.arrays, batch["obs"], torch)
            if self.inner is None
            else self.inner.compute_values(batch, embeddings)
        )


class BaseLearner(ABC):
    """RLlib's Learner, with one module for each key, which is a role or a seat.

    A module keeps its weights in `arrays`.
    """

    def __init__(
        self,
        keys: list[str],
        seed: int,
        spaces: Spaces,
        ppo: PpoSettings,
        config: Any,
        module_class: type,
        model_config: dict[str, Any],
    ) -> None:
        torch.set_num_threads(1)  # more threads only fight the samplers for cores
        specs = {
            key: RLModuleSpec(
                module_class,
                observation_space(role_of(key), spaces),
                action_space(role_of(key), spaces),
                model_config=model_config
                | {"spaces": spaces, "role": role_of(key), "seed": seed + 1000 * int(key.partition("_")[2] or 0)},
            )
            for key in keys
        }
        config.multi_agent(policies=set(keys), policy_mapping_fn=lambda *_: keys[0])
        theirs = ppo.model_dump(include={"lr", "clip_param", "grad_clip", "entropy_coeff", "vf_loss_coeff"})
        config.training(use_kl_loss=False, vf_clip_param=1e9, **theirs)
        self.keys = keys
        self.spaces = spaces
        self.ppo = ppo
        # RLlib warns of its own use of RLModuleConfig.
        logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
        self.rllib = config.learner_class(config=config, module_spec=MultiRLModuleSpec(rl_module_specs=specs))
        self.rllib.build()

    @abstractmethod
    def policy(self) -> Policy:
        """With a copy of the weights as they are now."""

    @abstractmethod
    def update(self, batches: Mapping[str, Batch], rate_share: float, seed: int) -> dict[str, float]:
        """PPO epochs at a share of the full learning rate. Returns figures to log."""

    def weights(self) -> dict[str, Weights]:
        """A copy, by key."""
        return {
            key: {name: array.detach().numpy().copy() for name, array in self.rllib.module[key].arrays.items()}
            for key in self.keys
        }

    def state(self) -> Weights:
        """Weights and the optimiser's moments."""
        arrays: Weights = {}
        for key in self.keys:
            for name, array in self.rllib.module[key].arrays.items():
                parts = {"weights": array.detach(), **self.rllib.get_optimizer(key).state.get(array, {})}
                arrays |= {f"{key}/{name}/{part}": tensor.numpy().copy() for part, tensor in parts.items()}
        return arrays

    def restore(self, arrays: Weights) -> None:
        """Go on from these arrays of a checkpoint. Weights that come without moments start the optimiser afresh."""
        for key in self.keys:
            for name, array in self.rllib.module[key].arrays.items():
                if f"{key}/{name}/weights" not in arrays:
                    continue
                array.data.copy_(torch.tensor(arrays[f"{key}/{name}/weights"]))
                self.rllib.get_optimizer(key).state.pop(array, None)
                if f"{key}/{name}/step" in arrays:
                    moments = {part: torch.tensor(arrays[f"{key}/{name}/{part}"]) for part in ADAM_STATE}
                    self.rllib.get_optimizer(key).state[array] = moments


class Learner(BaseLearner):
    """For discrete spaces, with the bundled network or a user's module."""

    def __init__(
        self, keys: list[str], seed: int, spaces: Spaces, ppo: PpoSettings, user_module: OwnModule | None
    ) -> None:
        if user_module and (ppo.start or ppo.hold):
            raise InputError("start and hold are for the bundled network, and not for a module of your own")
        check_start(ppo.start, ppo.hold, [spaces.of(role_of(key)) for key in keys])
        self.user_module = user_module
        model_config = {"own": user_module, "start": (ppo.start, ppo.hold), "rewards_entropy": ppo.entropy_coeff > 0}
        super().__init__(keys, seed, spaces, ppo, PPOConfig(), _Module, model_config)

    def policy(self) -> Policy:
        """With a copy of the weights as they are now."""
        if self.user_module:
            return ModulePolicy(self.weights(), self.spaces, self.user_module)
        return Policy(self.weights(), self.spaces)

    def update(self, batches: Mapping[str, Batch], rate_share: float, seed: int) -> dict[str, float]:
        """PPO epochs at a share of the full learning rate. Returns figures to log."""
        figures = {}
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        for key, batch in batches.items():
            size = len(batch["obs"])
            advantages = batch["advantages"] / (batch["advantages"].std() + 1e-8)
            # The old logits serve only a KL penalty, which is off.
            arrays = batch | {"advantages": advantages, "action_dist_inputs": np.zeros(size, np.float32)}
            for _ in range(self.ppo.num_epochs):
                # RLlib puts its own rate back after each update.
                self.rllib.get_optimizer(key).param_groups[0]["lr"] = self.ppo.lr * rate_share
                order = rng.permutation(size)  # RLlib's own shuffle takes no seed, and skips the first epoch
                results = self.rllib.update(
                    batch=MultiAgentBatch(
                        {key: SampleBatch({name: array[order] for name, array in arrays.items()})}, size
                    ),
                    minibatch_size=min(self.ppo.minibatch_size, size),
                )
            for name in ("entropy", "vf_explained_var", "policy_loss", "vf_loss"):
                figures[f"{key}/{name}"] = float(results[key][name].peek())
        return figures
