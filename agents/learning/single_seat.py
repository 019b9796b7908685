"""A Gymnasium environment for one seat among scripted rivals. It wraps the Parallel one."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from agents.analysis.evaluation import TRAINING_SEEDS
from agents.environments import parallel_env
from agents.match import Seating
from market_env.game import ENV_VERSION
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import Observation
from scenarios.loading import ScenarioLike


class SingleSeatEnv(gymnasium.Env[Observation, Any]):
    """`seat` defaults to the scenario's first. The other arguments are those of `agents.parallel_env`."""

    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        seat: str | None = None,
        rivals: Seating | None = None,
        overrides: Mapping[str, Any] | None = None,
        spaces: str | Spaces | None = None,
        **options: Any,
    ) -> None:
        self.parallel = parallel_env(scenario, seat, rivals, overrides=overrides, spaces=spaces, **options)
        (self.seat,) = self.parallel.possible_agents
        self.scenario = self.parallel.scenario
        self.observation_space = self.parallel.observation_space(self.seat)
        self.action_space = self.parallel.action_space(self.seat)

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on with this episode, but draws its own later ones."""
        return vars(self) | {"_np_random": None, "_np_random_seed": None}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin the episode of that seed, or without one, a drawn episode that no evaluation uses."""
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(TRAINING_SEEDS, 2**62)) if seed is None else seed
        observations, infos = self.parallel.reset(episode_seed, options)
        return observations[self.seat], infos[self.seat]

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one tick."""
        by_seat = self.parallel.step({self.seat: action})
        observation, reward, terminated, truncated, info = (values[self.seat] for values in by_seat)
        return observation, reward, terminated, truncated, info


for _version in range(1, ENV_VERSION + 1):
    gymnasium.register(f"GpuMarket-v{_version}", f"{__name__}:SingleSeatEnv")
