"""Seats a model from any other library."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from agents.policies.policy import VALUE_NOTE, action_notes
from market_env.orders import Order
from market_env.spaces.declaring import Spaces
from market_env.spaces.draft import Draft
from market_env.spaces.gym import as_array, orders_of, shared_sizes
from market_env.spaces.layout import action_mask
from market_env.spaces.roles import spaces_named
from market_env.views.market import View
from scenarios.errors import InputError


def _likeliest(module: Any, observation: Any) -> Any:
    import torch

    with torch.no_grad():
        outputs = module.forward_inference({"obs": torch.tensor(observation)[None]})
    if "actions" in outputs:  # as DQN's does
        return outputs["actions"][0].numpy()
    distribution = module.get_inference_action_dist_cls().from_logits(outputs["action_dist_inputs"])
    action = distribution.to_deterministic().sample()[0]
    return (action.clamp(-1, 1) if action.is_floating_point() else action).numpy()


class as_strategy:
    """Makes a strategy of a model from any other library.

    Args:
        function: From one observation to one action. Or a Stable-Baselines3 model, which plays its likeliest action,
            with its memory, masks and normaliser. Or an RLlib `RLModule` that has no memory and needs no connector.
        spaces: Those that it was trained on; by default the scenario's.
        memory: Call it as `action, memory = function(observation, memory)`, with None in the first tick.
        shared_spaces: Whether it was trained with them.
        value: From one observation to the critic's estimate, in dollars. The viewer shows it beside the action.

    Raises:
        InputError: If it is neither, or in play if its action is outside the space.
    """

    def __init__(
        self,
        function: Callable[..., Any] | Any,
        spaces: str | Spaces | None = None,
        *,
        memory: bool = False,
        shared_spaces: bool = False,
        value: Callable[[Any], float] | None = None,
    ) -> None:
        if hasattr(function, "forward_inference"):
            function = partial(_likeliest, function)
        self.is_baselines_model = hasattr(function, "predict") and hasattr(function, "observation_space")
        if not (callable(function) or self.is_baselines_model):
            raise InputError("as_strategy takes a function of an observation, a Stable-Baselines3 model or an RLModule")
        self.function: Any = function
        self.spaces = spaces
        self.has_memory = memory
        self.shared_spaces = shared_spaces
        self.value = value
        self.memory: Any = None
        self._latest: tuple[Any, Any] = None, None  # observation and action

    def act(self, view: View) -> list[Order]:
        """The orders of the function's action."""
        spaces = spaces_named(self.spaces or view.rules.spaces)
        role_spaces = spaces.of(view.role)
        shared_fields, shared_heads = shared_sizes(spaces) if self.shared_spaces else (0, 0)
        observation = as_array(role_spaces.encode(view), shared_fields)
        if self.is_baselines_model:
            action = self._predict(observation, view, spaces)
        elif self.has_memory:
            action, self.memory = self.function(observation, self.memory if view.tick else None)
        else:
            action = self.function(observation)
        self._latest = observation, action
        return orders_of(role_spaces, Draft(view), action, shared_heads)

    def notes(self, view: View) -> dict[str, float | str]:
        """Its last action, and the estimate of `value`."""
        observation, action = self._latest
        notes: dict[str, float | str] = {VALUE_NOTE: float(self.value(observation))} if self.value else {}
        if self.shared_spaces:
            return notes
        return notes | action_notes(spaces_named(self.spaces or view.rules.spaces).of(view.role), action)

    def _predict(self, observation: Any, view: View, spaces: Spaces) -> Any:
        model = self.function
        if model.observation_space.shape != observation.shape:
            raise InputError(
                f"the model takes observations of shape {model.observation_space.shape}, but a {view.role}'s in the "
                f"{spaces.name} spaces have {observation.shape}; give as_strategy the spaces that it was trained on"
            )
        options = {"state": self.memory if view.tick else None, "deterministic": True}
        if "action_masks" in inspect.signature(model.predict).parameters:
            options["action_masks"] = action_mask(view.role, spaces, observation)
        if hasattr(model, "get_vec_normalize_env") and (normaliser := model.get_vec_normalize_env()):
            observation = normaliser.normalize_obs(observation)
        action, self.memory = model.predict(observation, **options)
        return action

    def __deepcopy__(self, copied: dict[int, Any]) -> Self:
        twin = copy.copy(self)  # a model can be large, and is not ours to copy
        twin.memory = copy.deepcopy(self.memory, copied)
        return twin
