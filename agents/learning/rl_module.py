"""The bundled network as an RLModule, which RLlib's own PPO and APPO can train too."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import TARGET_NETWORK_ACTION_DIST_INPUTS, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule

from agents.learning.distributions import COUNTED, LOG_STD, LOGITS, MEAN, Dials, Heads
from agents.policies import dial_network, network
from agents.policies.policy import DOLLARS
from market_env.spaces.declaring import Spaces
from market_env.spaces.dials import has_only_dials
from market_env.spaces.gym import action_space, observation_space
from market_env.spaces.layout import SlotLayout, layout_of
from market_env.spaces.roles import SPACES, spaces_named
from scenarios.errors import InputError

# RLlib warns of its own use of RLModuleConfig.
logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)
NO_CHOICE = 1e6  # as a choice's value: no action is near it


def fitting_roles(module: Any, candidates: Mapping[str, Spaces] = SPACES) -> dict[str, str]:
    """For each of these spaces that has a role of the module's shapes, that role."""
    return {
        name: role
        for name, spaces in candidates.items()
        for role in spaces.by_role
        if observation_space(role, spaces).shape == module.observation_space.shape
        and action_space(role, spaces) == module.action_space
    }


class SlotModule(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI):  # type: ignore[misc]
    """One small network for each kind of slot, shared by all the slots of that kind, and a critic.

    It suits every role of every bundled set of spaces, which it recognises by their shapes. Masks are built in. To
    subclass it, extend `setup` and `_forward`, as for any RLModule.

    Its `model_config` may have `spaces`; `first_std`, the noise that each number starts with; and for discrete spaces,
    `start` and `hold`, as in `PpoSettings`. `memory` and `state_fields` are for `ppo_config` alone.
    """

    def setup(self) -> None:
        """Draws the weights, from torch's generator."""
        config = self.model_config
        self.spaces, self.role = self._recognised(config.get("spaces"))
        role_spaces = self.spaces.of(self.role)
        seed = int(torch.randint(2**31, ()))
        self.layouts = layout_of(self.role, self.spaces) if role_spaces.continuous else []
        if not role_spaces.continuous:
            first = network.first_weights(self.role, seed, self.spaces, config.get("start"), config.get("hold", ()))
            self.action_dist_cls = Heads.for_space(self.action_space)
            self._is_choice = torch.from_numpy(first["fixed.illegal"] == 0)
        elif has_only_dials(role_spaces):
            shape = {name: config[name] for name in ("memory", "state_fields", "first_std") if name in config}
            first = dial_network.first_weights(self.role, seed, self.spaces, **shape)
            self._choice_values = _choice_values(self.layouts)
            self.action_dist_cls = Dials.get_partial_dist_cls(values=self._choice_values)
        else:
            raise InputError(
                f"the bundled network takes a Box only if all its heads are the dials of slots, and a {self.role}'s in "
                f"{self.spaces.name} are not; choose discrete spaces, or give a module of your own"
            )
        first[DOLLARS] = np.zeros(1, np.float32)
        self._names = list(first)
        self.weights = torch.nn.ParameterList(
            torch.nn.Parameter(torch.from_numpy(array), not name.startswith(network.FIXED))
            for name, array in first.items()
        )

    def _recognised(self, named: str | Spaces | None) -> tuple[Spaces, str]:
        candidates = {"named": spaces_named(named)} if named else SPACES
        for name, role in fitting_roles(self, candidates).items():
            return candidates[name], role
        raise InputError("its observations and actions are those of no role; put your spaces in its model_config")

    @property
    def arrays(self) -> dict[str, torch.Tensor]:
        """Its weights, by the names that a policy's file gives them."""
        return dict(zip(self._names, self.weights))

    def _forward(self, batch: Any, **_: Any) -> dict[str, Any]:
        """`ppo_config` trains on rows, with a loss for each slot. Any other caller gives observations."""
        if "obs" in batch:
            return {"action_dist_inputs": self._action_dist_inputs(self.arrays, batch["obs"])}
        arrays = self.arrays
        seat = _with_memory(arrays, batch) if dial_network.has_memory(arrays) else batch["seat"]
        return {layout.part.name: dial_network.outputs(arrays, layout, batch, seat, torch) for layout in self.layouts}

    def _rows(self, observations: torch.Tensor) -> dict[str, torch.Tensor]:
        if self.model_config.get("memory") or self.model_config.get("state_fields"):
            raise InputError("with a memory or a central critic, evaluate `algorithm.policy()` in RLlib's place")
        rows = dial_network.rows_of(self.layouts, observations.detach().cpu().numpy())
        return {name: torch.as_tensor(array, device=observations.device) for name, array in rows.items()}

    def _action_dist_inputs(self, arrays: Mapping[str, Any], observations: torch.Tensor) -> torch.Tensor:
        if not self.layouts:
            by_head: torch.Tensor = network.logits(arrays, observations, torch)
            return by_head[:, self._is_choice]
        rows = self._rows(observations)
        choices = self._choice_values.shape[1]
        return torch.cat([_dial_inputs(arrays, layout, rows, choices).flatten(1) for layout in self.layouts], 1)

    def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
        """Of the seat's whole reward to come."""
        if not self.layouts:
            return network.values(self.arrays, batch["obs"], torch)
        critic = batch["critic"] if "critic" in batch else self._rows(batch["obs"])["seat"]
        return dial_network.seat_values(self.arrays, {"critic": critic}, torch)

    def make_target_networks(self) -> None:
        """For APPO."""
        self.target_weights = make_target_network(self.weights)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        """For APPO."""
        return [(self.weights, self.target_weights)]

    def forward_target(self, batch: Any) -> dict[str, torch.Tensor]:
        """For APPO."""
        arrays = dict(zip(self._names, self.target_weights.parameters()))
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self._action_dist_inputs(arrays, batch["obs"])}


def _choice_values(layouts: list[SlotLayout]) -> torch.Tensor:
    """As `Dials` takes them."""
    choices = max(layout.gates.shape[1] for layout in layouts)
    by_part = []
    for layout in layouts:
        values = np.full((len(layout.part.dials), choices), NO_CHOICE, np.float32)
        values[layout.switches, : layout.gates.shape[1]] = np.where(layout.is_choice, layout.choice_values, NO_CHOICE)
        values[:, 0] = 0.0
        by_part.append(np.tile(values, (layout.part.slots, 1)))
    return torch.from_numpy(np.concatenate(by_part))


def _dial_inputs(arrays: Mapping[str, Any], layout: SlotLayout, rows: Any, choices: int) -> torch.Tensor:
    """By observation, slot and dial, what `Dials` takes. An empty slot stays at its first choice."""
    name = layout.part.name
    means, logits = dial_network.outputs(arrays, layout, rows, rows["seat"], torch)
    inputs = means.new_zeros(len(rows["seat"]), layout.part.slots, len(layout.part.dials), LOGITS + choices)
    inputs[:, :, :, LOGITS + 1 :] = network.ILLEGAL
    owner, slot = rows[f"{name}.owner"][:, None], rows[f"{name}.slot"][:, None]
    numbers, switches = torch.as_tensor(layout.numbers), torch.as_tensor(layout.switches)
    inputs[owner, slot, numbers, MEAN] = means
    inputs[owner, slot, numbers, LOG_STD] = arrays[f"policy.{name}.log_std"][: len(numbers)]
    inputs[owner, slot, numbers, COUNTED] = (rows[f"{name}.rows"][:, layout.number_gates] > 0).float()
    inputs[owner, slot, switches, LOGITS : LOGITS + logits.shape[2]] = logits
    by_dial: torch.Tensor = inputs
    return by_dial


def _with_memory(arrays: Mapping[str, Any], batch: Any) -> torch.Tensor:
    """A recurrent network's minibatch holds whole episodes, one after another."""
    by_tick = batch["seat"].reshape(int((batch["tick"] == 0).sum()), -1, batch["seat"].shape[1]).unbind(1)
    memories = [torch.zeros(len(by_tick[0]), dial_network.MEMORY_WIDTH)]
    for seat in by_tick:
        memories.append(dial_network.remember(arrays, seat, memories[-1], torch))
    return torch.cat([batch["seat"], torch.stack(memories[1:], 1).flatten(0, 1)], 1)


def learns_by_slot(module: Any) -> bool:
    """Whether each slot has its own loss. A subclass may compute anything, so it is trained on whole actions."""
    return type(module) is SlotModule and bool(module.layouts)


def arrays_of(module: Any) -> dict[str, torch.Tensor]:
    """Any module's weights, by the names that a checkpoint gives them."""
    return module.arrays if type(module) is SlotModule else dict(module.state_dict(keep_vars=True))


def weights_of(module: Any) -> network.Weights:
    """A copy of those, for NumPy."""
    return {name: array.detach().cpu().numpy().copy() for name, array in arrays_of(module).items()}
