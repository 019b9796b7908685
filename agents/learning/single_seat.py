"""A Gymnasium environment for one seat among scripted rivals. It wraps the Parallel one."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from agents.environments import parallel_env
from agents.match import Seating
from market_env.environments import Scenarios, listed_scenarios
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import Observation
from scenarios.loading import load

ID = "GpuMarket-v1"


class SingleSeatEnv(gymnasium.Env[Observation, Any]):
    """`seat` defaults to the scenario's first learner. The other arguments are those of `agents.parallel_env`."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        scenario: Scenarios = "baseline",
        seat: str | None = None,
        rivals: Seating | None = None,
        overrides: Mapping[str, Any] | None = None,
        spaces: str | Spaces | None = None,
        **options: Any,
    ) -> None:
        seat = seat or load(listed_scenarios(scenario)[0], overrides).learning_seats[0]
        self.parallel = parallel_env(scenario, seat, rivals, overrides=overrides, spaces=spaces, **options)
        (self.seat,) = self.parallel.possible_agents
        self.scenario = self.parallel.scenario
        self.render_mode = self.parallel.render_mode
        self.observation_space = self.parallel.observation_space(self.seat)
        self.action_space = self.parallel.action_space(self.seat)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin the episode of that seed, or without one, a drawn episode that no evaluation uses."""
        super().reset(seed=seed)
        observations, infos = self.parallel.reset(seed, options)
        return observations[self.seat], dict(infos[self.seat])

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one tick with this action."""
        by_seat = self.parallel.step({self.seat: action})
        observation, reward, terminated, truncated, info = (values[self.seat] for values in by_seat)
        return observation, reward, terminated, truncated, dict(info)  # recorders take only a plain dict

    def twin(self) -> Self:
        """Another environment that is set up like this one, and draws its own episodes."""
        twin = copy.copy(self)
        twin.parallel = self.parallel.twin()
        return twin

    def action_masks(self) -> Any:
        """What can be done in this tick, under the name that sb3-contrib looks for."""
        return self.parallel.action_mask(self.seat)

    def render(self) -> Any:
        """Text or a picture, by its `render_mode`."""
        return self.parallel.render()


class SingleSeatVector(SyncVectorEnv):
    """What `gymnasium.make_vec` returns: Gymnasium's own vector environment, with `action_masks` too."""

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        first = SingleSeatEnv(**options)
        # A copy draws its own episodes from `seeds`, where another new one would play the same as the first.
        super().__init__([lambda: first, *[first.twin] * (num_envs - 1)])

    def action_masks(self) -> Any:
        """A row for each copy."""
        return np.stack(self.call("action_masks"))


gymnasium.register(ID, f"{__name__}:SingleSeatEnv", vector_entry_point=f"{__name__}:SingleSeatVector")
