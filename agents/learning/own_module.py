"""A user's own torch RLModule, in training and as a strategy. It follows RLlib's conventions for PPO."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import MultiDiscrete
from numpy.typing import NDArray
from ray.rllib.core.rl_module.torch import TorchRLModule

from agents.policies.network import Weights, padding
from agents.policies.policy import Policy, by_network, noted_spaces, read_arrays, spaces_note, write_arrays
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import observation_space
from market_env.user_code import describe_failure, read_code, run_code
from scenarios.errors import InputError
from scenarios.outputs import write_output
from scenarios.schema.scenario import role_of

STRATEGY = '''"""Written by `gpu-market train --module`. It needs torch, and the two files beside it."""

from pathlib import Path

from agents.learning.own_module import ModulePolicy

HERE = Path(__file__).parent
POLICY = ModulePolicy.from_files(HERE / "trained_module.py", HERE / "weights.safetensors")


class Entry:
    roles = POLICY.roles

    def act(self, view):
        return POLICY.act(view)
'''


@dataclass(frozen=True)
class OwnModule:
    """Its file, in a form that can go to another process."""

    source: str
    code: bytes

    @classmethod
    def read(cls, path: Path) -> "OwnModule":
        """From a user's file, which is not run yet."""
        return cls(str(path), read_code(path))

    def build(self, role: str, spaces: Spaces) -> Any:
        """A new one, tried on an observation."""
        observations = observation_space(role, spaces)
        actions = MultiDiscrete(spaces.of(role).sizes)
        try:
            module = _class_in(self)(observation_space=observations, action_space=actions, model_config={})
            batch = {"obs": torch.zeros(2, *observations.shape)}
            shapes = module.forward_train(batch)["action_dist_inputs"].shape, module.compute_values(batch).shape
        except InputError:
            raise
        except Exception as error:
            raise InputError(describe_failure(error, self.source)) from error
        if shapes != ((2, actions.nvec.sum()), (2,)):
            raise InputError(
                f"{self.source}: for a {role}, it must give {actions.nvec.sum()} logits and one value a row"
            )
        return module


@cache
def _class_in(user_module: OwnModule) -> Any:
    kinds = [kind for kind in vars(run_code(user_module.code, user_module.source)).values() if isinstance(kind, type)]
    found = [kind for kind in kinds if issubclass(kind, TorchRLModule) and not kind.__module__.startswith("ray.")]
    if not found:
        raise InputError(f"{user_module.source}: define a subclass of TorchRLModule and ValueFunctionAPI")
    return found[-1]


class ModulePolicy(Policy):
    """Plays a user's modules, with torch."""

    def __init__(self, by_key: dict[str, Weights], spaces: Spaces, user_module: OwnModule) -> None:
        super().__init__(by_key, spaces)
        self.own = user_module
        self._built = dict[str, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": {}}

    def _module(self, key: str) -> Any:
        if key not in self._built:
            torch.set_num_threads(1)
            module = self._built[key] = self.own.build(role_of(key), self.spaces)
            module.load_state_dict({name: torch.tensor(array) for name, array in self.by_role[key].items()})
            module.eval()
        return self._built[key]

    @torch.no_grad()
    def scores(self, key: str, observations: NDArray[np.float32]) -> Any:
        """By observation, head and choice."""
        positions, illegal = padding(self.spaces.of(role_of(key)).sizes)
        row = self._module(key).forward_exploration({"obs": torch.from_numpy(observations)})["action_dist_inputs"]
        return row.numpy()[:, positions] + illegal

    @torch.no_grad()
    def values(self, key: str, observations: NDArray[np.float32]) -> Any:
        """The critic's estimate for each observation."""
        return self._module(key).compute_values({"obs": torch.from_numpy(observations)}).numpy()

    def save(self, path: Path) -> None:
        """As a strategy's file, beside its weights and a copy of its code."""
        arrays = {f"{key}/{name}": array for key, weights in self.by_role.items() for name, array in weights.items()}
        write_output(path.with_name("trained_module.py"), self.own.code)
        write_arrays(path.with_name("weights.safetensors"), "module", arrays, spaces_note(self.spaces))
        write_output(path.with_suffix(".py"), STRATEGY)

    @classmethod
    def from_files(cls, code: Path, weights: Path) -> "ModulePolicy":
        """From the module's code and its weights, as `save` wrote them."""
        arrays, notes = read_arrays(weights, "module")
        return cls(by_network(arrays), noted_spaces(notes, weights), OwnModule.read(code))
