"""A Gymnasium environment for one seat among scripted rivals."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from agents.analysis.evaluation import TRAINING_SEEDS
from agents.match import Match, Seating
from market_env.game import ENV_VERSION
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import Observation, action_list, action_space, as_array, observation_space
from market_env.spaces.roles import spaces_named
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import role_of


class SingleSeatEnv(gymnasium.Env[Observation, Any]):
    """`seat` defaults to the scenario's first. `rivals` replaces the scenario's scripts in other seats."""

    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        seat: str | None = None,
        rivals: Seating | None = None,
        overrides: Mapping[str, Any] | None = None,
        spaces: str | Spaces | None = None,
    ) -> None:
        self.scenario, self.rivals = load(scenario, overrides), rivals
        self.seat = seat or next(iter(self.scenario.seats))
        if self.seat not in self.scenario.seats:
            raise InputError(f"{self.scenario.source}: {unknown('seat', seat, self.scenario.seats)}")
        spaces = spaces_named(spaces or self.scenario.spaces)
        self._own = spaces.of(role_of(self.seat))
        self.observation_space = observation_space(role_of(self.seat), spaces)
        self.action_space = action_space(role_of(self.seat), spaces)

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on with this episode, but draws its own later ones."""
        return vars(self) | {"_np_random": None, "_np_random_seed": None}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(TRAINING_SEEDS, 2**62)) if seed is None else seed
        self.match = Match(self.scenario, episode_seed, self.rivals, record=False)
        return as_array(self._own.encode(self.match.view(self.seat))), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        match, seat = self.match, self.seat
        dollars = match.step({seat: self._own.decode(match.view(seat), action_list(action))})[seat]
        observation, info = as_array(self._own.encode(match.view(seat))), {"breakdown": match.itemise(seat)}
        return observation, dollars * self.scenario.reward_scale, match.done, False, info


for _version in range(ENV_VERSION + 1):
    gymnasium.register(f"GpuMarket-v{_version}", f"{__name__}:SingleSeatEnv")
