"""A user's own torch RLModule, in training and as a strategy. It follows RLlib's conventions for PPO."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Box
from ray.rllib.core.rl_module.torch import TorchRLModule

from agents.learning.distributions import Heads
from agents.policies.as_strategy import as_strategy
from agents.policies.network import Weights
from agents.policies.policy import Policy, by_network, network_for, noted_spaces, read_arrays, spaces_note, write_arrays
from market_env.orders import Order
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import action_space, observation_space
from market_env.user_code import describe_failure, read_code, run_code
from market_env.views.market import View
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

    def checked_class(self, roles: Collection[str], spaces: Spaces) -> type:
        """Its class, once it has been tried on an observation of each of these roles."""
        for role in roles:
            self.build(role, spaces)
        return _class_in(self)

    def build(self, role: str, spaces: Spaces) -> Any:
        """A new one. Raises InputError unless it suits that role of those spaces."""
        observations, actions = observation_space(role, spaces), action_space(role, spaces)
        wanted = f"a {role}'s actions in {spaces.name} are a {type(actions).__name__}; --spaces chooses others"
        try:
            module = _class_in(self)(
                observation_space=observations, action_space=actions, model_config={"spaces": spaces}
            )
            batch = {"obs": torch.zeros(2, *observations.shape)}
            inputs, values = module.forward_train(batch)["action_dist_inputs"], module.compute_values(batch)
            if not isinstance(actions, Box) and inputs.shape != (2, sum(spaces.of(role).sizes)):
                raise InputError(f"{self.source}: for a {role}, it must give {sum(spaces.of(role).sizes)} logits a row")
            drawn = module.get_exploration_action_dist_cls().from_logits(inputs).sample()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{describe_failure(error, self.source)}. Note that {wanted}") from error
        if (drawn.shape, values.shape) != ((2, *(actions.shape or ())), (2,)):
            raise InputError(f"{self.source}: it must give one action and one value a row, and {wanted}")
        return module

    def policy(self, by_key: dict[str, Weights], spaces: Spaces) -> "ModulePolicy":
        """With these weights."""
        return ModulePolicy(by_key, spaces, self)


@cache
def _class_in(user_module: OwnModule) -> type:
    file_module = run_code(user_module.code, user_module.source)
    del sys.modules[file_module.__name__]  # so that a worker is sent the class itself, and not a name that it lacks
    kinds = [kind for kind in vars(file_module).values() if isinstance(kind, type)]
    found: list[Any] = [
        kind
        for kind in kinds
        if issubclass(kind, TorchRLModule) and not kind.__module__.startswith(("ray.", "agents."))
    ]
    if not found:
        raise InputError(f"{user_module.source}: define a subclass of TorchRLModule and ValueFunctionAPI")

    def setup(module: Any) -> None:
        found[-1].setup(module)
        if not isinstance(module.action_space, Box):
            module.action_dist_cls = Heads.for_space(module.action_space)

    return type(found[-1].__name__, (found[-1],), {"setup": setup, "from_file": user_module})


class ModulePolicy(Policy):
    """Plays a user's modules, with torch."""

    def __init__(self, by_key: dict[str, Weights], spaces: Spaces, user_module: OwnModule) -> None:
        super().__init__(by_key, spaces)
        self.own = user_module
        self._built = dict[str, as_strategy]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": {}}

    def _player(self, seat: str) -> as_strategy:
        key = network_for(self.by_role, seat)
        if key not in self._built:
            torch.set_num_threads(1)
            module = self.own.build(role_of(key), self.spaces)
            module.load_state_dict({name: torch.tensor(array) for name, array in self.by_role[key].items()})
            self._built[key] = as_strategy(module.eval(), self.spaces)
        return self._built[key]

    def act(self, view: View) -> list[Order]:
        """The orders of its likeliest action."""
        return self._player(view.seat).act(view)

    def notes(self, view: View) -> dict[str, float | str]:
        """Its last action."""
        return self._player(view.seat).notes(view)

    def save(self, path: str | Path) -> None:
        """As a strategy's file, beside its weights and a copy of its code."""
        arrays = {f"{key}/{name}": array for key, weights in self.by_role.items() for name, array in weights.items()}
        path = Path(path)
        write_output(path.with_name("trained_module.py"), self.own.code)
        write_arrays(path.with_name("weights.safetensors"), "module", arrays, spaces_note(self.spaces))
        write_output(path.with_suffix(".py"), STRATEGY)

    @classmethod
    def from_files(cls, code: Path, weights: Path) -> "ModulePolicy":
        """From the module's code and its weights, as `save` wrote them."""
        arrays, notes = read_arrays(weights, "module")
        return cls(by_network(arrays), noted_spaces(notes, weights), OwnModule.read(code))
