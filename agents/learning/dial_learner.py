"""RLlib's Learner for spaces of dials.

Its PPO loss has a ratio and an advantage for each row, and it can also imitate.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from agents.learning.learner import BaseLearner
from agents.learning.settings import PpoSettings
from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.policy import Policy
from market_env.spaces.declaring import Spaces
from market_env.spaces.layout import SlotLayout, layout_of
from scenarios.schema.scenario import role_of

NUMBER_ERROR = 0.05  # an imitated number that is this far out costs about as much as a wrong choice


class _Module(TorchRLModule, ValueFunctionAPI):  # type: ignore[misc]
    def setup(self) -> None:
        role, spaces = self.model_config["role"], self.model_config["spaces"]
        first = network.first_weights(role, self.model_config["seed"], spaces, *self.model_config["shape"])
        self.layouts = layout_of(role, spaces)
        self.arrays = {name: torch.nn.Parameter(torch.from_numpy(array)) for name, array in first.items()}
        for name, array in self.arrays.items():
            self.register_parameter(name.replace(".", "_"), array)

    def _forward(self, batch: Any, **_: Any) -> dict[str, Any]:
        seat = self._with_memory(batch) if network.has_memory(self.arrays) else batch["seat"]
        return {layout.part.name: network.outputs(self.arrays, layout, batch, seat, torch) for layout in self.layouts}

    def _with_memory(self, batch: Any) -> torch.Tensor:
        """A recurrent network's minibatch holds whole episodes, one after another."""
        by_tick = batch["seat"].reshape(int((batch["tick"] == 0).sum()), -1, batch["seat"].shape[1]).unbind(1)
        memories = [torch.zeros(len(by_tick[0]), network.MEMORY_WIDTH)]
        for seat in by_tick:
            memories.append(network.remember(self.arrays, seat, memories[-1], torch))
        return torch.cat([batch["seat"], torch.stack(memories[1:], 1).flatten(0, 1)], 1)

    def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
        """Of the seat's whole reward."""
        return network.seat_values(self.arrays, batch, torch)


class _RowLearner(PPOTorchLearner):  # type: ignore[misc]
    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Any, fwd_out: Any) -> torch.Tensor:
        """A batch without advantages is one to imitate."""
        module = self.module[module_id].unwrapped()
        imitating = "value_target" not in batch
        loss = torch.zeros(())
        for layout in module.layouts:
            means, logits = fwd_out[layout.part.name]
            if len(means) and imitating:
                loss = loss + _imitation_loss(layout, batch, means, logits.log_softmax(2))
            elif len(means):
                loss = loss + _ppo_loss(module.arrays, layout, batch, means, logits.log_softmax(2), config)
        if not imitating:
            loss = loss + config.vf_loss_coeff * (module.compute_values(batch) - batch["value_target"]).square().mean()
        return loss


def _imitation_loss(layout: SlotLayout, batch: Any, means: torch.Tensor, logs: torch.Tensor) -> torch.Tensor:
    name = layout.part.name
    choices = batch[f"{name}.choices"].long()  # -1 where it makes no difference
    chosen_logs = logs.gather(2, choices.clamp(min=0)[:, :, None])[:, :, 0]
    possible = (choices >= 0) & (chosen_logs > -1e3)
    errors = torch.nn.functional.smooth_l1_loss(
        means, batch[f"{name}.numbers"], reduction="none", beta=NUMBER_ERROR / 2
    )
    total: torch.Tensor = (batch[f"{name}.counted"] * errors).sum() / NUMBER_ERROR - (possible * chosen_logs).sum()
    return total / len(batch["seat"])


def _ppo_loss(
    arrays: Mapping[str, Any], layout: SlotLayout, batch: Any, means: torch.Tensor, logs: torch.Tensor, config: Any
) -> torch.Tensor:
    name = layout.part.name
    log_std = arrays[f"policy.{name}.log_std"][: means.shape[1]]
    noise = (batch[f"{name}.numbers"] - means) / log_std.exp()
    log_prob = logs.gather(2, batch[f"{name}.choices"].long()[:, :, None]).sum((1, 2))
    log_prob = log_prob - (batch[f"{name}.counted"] * (noise.square() / 2 + log_std)).sum(1)
    ratio = (log_prob - batch[f"{name}.log_prob"]).clamp(max=3.0).exp()
    advantage = batch[f"{name}.advantage"]
    clipped = ratio.clamp(1 - config.clip_param, 1 + config.clip_param)
    loss: torch.Tensor = -torch.minimum(ratio * advantage, clipped * advantage).mean()
    if config.entropy_coeff:
        loss = loss - config.entropy_coeff * (log_std.sum() - (logs.exp() * logs).sum((1, 2)).mean())
    if f"{name}.value_target" in batch:
        errors = network.slot_values(arrays, name, batch, torch) - batch[f"{name}.value_target"]
        loss = loss + config.vf_loss_coeff * errors.square().mean()
    return loss


def minibatches(batch: Rows, size: int, whole_episodes: bool, rng: np.random.Generator) -> Iterator[Rows]:
    """One shuffled pass. Each observation takes its rows with it."""
    count = len(batch["seat"])
    units = np.cumsum(batch["tick"] == 0) - 1 if whole_episodes else np.arange(count)
    parts = min(max(round(count / size), 1), units[-1] + 1)
    part_of = (rng.permutation(units[-1] + 1) % parts)[units]
    names = [name.removesuffix(".owner") for name in batch if name.endswith(".owner")]
    part_of_row = {slots: part_of[batch[f"{slots}.owner"]] for slots in names}
    for part in range(parts):
        taken = part_of == part
        taken_rows = {slots: np.flatnonzero(parts_of == part) for slots, parts_of in part_of_row.items()}
        minibatch = {
            name: array[taken_rows[name.partition(".")[0]] if "." in name else taken] for name, array in batch.items()
        }
        for slots in names:
            minibatch[f"{slots}.owner"] = (np.cumsum(taken) - 1)[minibatch[f"{slots}.owner"]]
        yield minibatch


class DialLearner(BaseLearner):
    """One module for each key, which is a role or a seat."""

    def __init__(
        self, keys: list[str], seed: int, spaces: Spaces, ppo: PpoSettings, memory: bool, state_fields: int
    ) -> None:
        self.memory = memory
        config = PPOConfig().learners(learner_class=_RowLearner)
        super().__init__(keys, seed, spaces, ppo, config, _Module, {"shape": (memory, state_fields)})

    def policy(self) -> Policy:
        """With a copy of the weights as they are now."""
        return Policy(self.weights(), self.spaces)

    def update(self, batches: Mapping[str, Rows], rate_share: float, seed: int) -> dict[str, float]:
        """PPO epochs at a share of the full learning rate. Returns figures to log."""
        figures = {}
        for key, batch in batches.items():
            scaled = dict(batch)
            for layout in layout_of(role_of(key), self.spaces):
                advantages = batch[f"{layout.part.name}.advantage"]
                if len(advantages):
                    scaled[f"{layout.part.name}.advantage"] = advantages / (advantages.std() + 1e-6)
            figures[f"{key}/loss"] = self.descend(key, scaled, self.ppo.num_epochs, self.ppo.lr * rate_share, seed)
        return figures

    def descend(self, key: str, batch: Rows, epochs: int, rate: float, seed: int, size: int | None = None) -> float:
        """So many passes over a batch. Returns the last loss."""
        rng = np.random.default_rng(seed)
        for _ in range(epochs):
            for minibatch in minibatches(batch, size or self.ppo.minibatch_size, self.memory, rng):
                self.rllib.get_optimizer(key).param_groups[0]["lr"] = rate  # RLlib puts its own back after each update
                samples = SampleBatch({"seat": minibatch["seat"]} | minibatch)
                results = self.rllib.update(batch=MultiAgentBatch({key: samples}, len(minibatch["seat"])))
        return float(results[key]["total_loss"].peek())
