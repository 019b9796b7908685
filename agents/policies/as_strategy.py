"""Seats a model from any other library."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self

from market_env.orders import Order
from market_env.spaces.declaring import Spaces
from market_env.spaces.draft import Draft
from market_env.spaces.gym import as_array, orders_of, shared_sizes
from market_env.spaces.layout import action_mask
from market_env.spaces.roles import spaces_named
from market_env.views.market import View
from scenarios.errors import InputError


class as_strategy:
    """Makes a strategy of a model from any other library.

    Args:
        function: From one observation to one action. Or a Stable-Baselines3 model, which plays its likeliest action,
            with its memory, masks and normaliser.
        spaces: Those that it was trained on; by default the scenario's.
        memory: Call it as `action, memory = function(observation, memory)`, with None in the first tick.
        shared_spaces: Whether it was trained with them.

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
    ) -> None:
        self.is_baselines_model = hasattr(function, "predict") and hasattr(function, "observation_space")
        if not (callable(function) or self.is_baselines_model):
            raise InputError(
                "as_strategy takes a function from an observation to an action, or a Stable-Baselines3 model"
            )
        self.function: Any = function
        self.spaces = spaces
        self.has_memory = memory
        self.shared_spaces = shared_spaces
        self.memory: Any = None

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
        return orders_of(role_spaces, Draft(view), action, shared_heads)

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
