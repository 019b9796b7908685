"""A Gymnasium environment for one seat among scripted rivals. It wraps the Parallel one."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from agents.environments import parallel_env
from agents.match import Seating
from agents.vector import vector_env
from market_env.environments import Scenarios
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import Observation


class SingleSeatEnv(gymnasium.Env[Observation, Any]):
    """`seat` defaults to the scenario's first. The other arguments are those of `agents.parallel_env`."""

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
        return observations[self.seat], infos[self.seat]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one tick."""
        by_seat = self.parallel.step({self.seat: action})
        observation, reward, terminated, truncated, info = (values[self.seat] for values in by_seat)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> Any:
        """What can be done in this tick, under the name that sb3-contrib looks for."""
        return self.parallel.action_mask(self.seat)

    def render(self) -> Any:
        """Text or a picture, by its `render_mode`."""
        return self.parallel.render()


class SingleSeatVector(VectorEnv[Any, Any, Any]):
    """What `gymnasium.make_vec` returns. It wraps `agents.vector_env`."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        scenario: Scenarios = "baseline",
        seat: str | None = None,
        rivals: Seating | None = None,
        **options: Any,
    ) -> None:
        self.vector = vector_env(scenario, seat, num_envs, rivals, **options)
        (self.seat,) = self.vector.possible_agents
        self.num_envs = num_envs
        self.single_observation_space = self.vector.observation_space(self.seat)
        self.single_action_space = self.vector.action_space(self.seat)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Copy i plays `seed + i`."""
        return self.vector.reset(seed, options)[0][self.seat], {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Play a tick of every episode."""
        observations, rewards, terminated, truncated, _ = self.vector.step({self.seat: actions})
        return observations[self.seat], rewards[self.seat], terminated[self.seat], truncated[self.seat], {}


gymnasium.register("GpuMarket-v1", f"{__name__}:SingleSeatEnv", vector_entry_point=f"{__name__}:SingleSeatVector")
