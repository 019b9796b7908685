"""Many episodes stepped by one call: the Parallel API with a leading batch axis."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import NDArray

from agents.environments import Rivals, parallel_env
from agents.match import Match
from market_env.batch import SeatBatch
from market_env.environments import Scenarios
from market_env.orders import Order
from market_env.spaces.gym import as_array
from market_env.spaces.layout import action_mask
from market_env.spaces.state import encode_state
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of
from scenarios.units import MICROS

BySeat = dict[str, NDArray[Any]]


class vector_env:
    """`num_envs` copies of `agents.parallel_env`, which takes the other arguments. Each plays as that would.

    Observations, actions and rewards are arrays by seat, with a row for each copy. All the episodes end in the same
    step, and the step after that one ignores its actions and resets them, as Gymnasium's vector environments do.
    """

    def __init__(
        self,
        scenario: Scenarios = "baseline",
        learners: Sequence[str] | None = None,
        num_envs: int = 8,
        rivals: Rivals | None = None,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, got {num_envs}")
        for option in ("shared_spaces", "dict_observations", "render_mode"):
            if options.get(option):
                raise InputError(f"vector_env has no {option}; use its action_masks() and state(), or parallel_env")
        first = parallel_env(scenario, learners, rivals, **options)
        if len({world.ticks for world in first.scenarios}) > 1:
            raise InputError("vector_env steps its episodes together, so its scenarios must have the same ticks")
        self.num_envs = num_envs
        self.copies = [first, *(first.twin() for _ in range(num_envs - 1))]
        self.possible_agents = list(first.possible_agents)
        self.agents = list(first.possible_agents)
        self.spaces = first.spaces
        self.state_space = first.state_space
        self.batches = {seat: SeatBatch(self.spaces.of(role_of(seat))) for seat in self.agents}
        self.matches: list[Match] = []
        self._observations: BySeat = {}

    def observation_space(self, agent: str) -> Space[Any]:
        """Of one copy."""
        return self.copies[0].observation_space(agent)

    def action_space(self, agent: str) -> Space[Any]:
        """Of one copy."""
        return self.copies[0].action_space(agent)

    def reset(
        self, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[BySeat, dict[str, dict[str, Any]]]:
        """Copy i plays `seed + i`, or its own of a list of seeds. Without one, each draws its next episode."""
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if isinstance(seeds, int | np.integer):
            seeds = range(int(seeds), int(seeds) + self.num_envs)
        if len(seeds) != self.num_envs:
            raise InputError(f"there are {self.num_envs} copies and {len(seeds)} seeds")
        self.matches = [copy.begin(own_seed, options) for copy, own_seed in zip(self.copies, seeds)]
        self._positions = [[match.position(seat) for seat in self.agents] for match in self.matches]
        self._scales = np.array([[match.scenario.reward_scale / MICROS] for match in self.matches])
        self._viewers = {seat: [partial(match.view, seat) for match in self.matches] for seat in self.agents}
        return self._observe(), {seat: {} for seat in self.agents}

    def _observe(self) -> BySeat:
        self._observations = {
            seat: as_array(batch.observe(self._viewers[seat])).reshape(self.num_envs, -1)
            for seat, batch in self.batches.items()
        }
        return dict(self._observations)

    def step(self, actions: Mapping[str, Any]) -> tuple[BySeat, BySeat, BySeat, BySeat, dict[str, dict[str, Any]]]:
        """Play a tick of every episode. A seat left out of the actions gives no orders."""
        if not self.matches:
            raise InputError("call reset() first")
        strangers = actions.keys() - self.batches
        if strangers:
            raise InputError(unknown("seat", strangers.pop(), self.agents))
        if self.matches[0].done:
            observations = self.reset()[0]
            rewards = np.zeros((self.num_envs, len(self.agents)))
        else:
            by_seat = [self._orders(seat, actions.get(seat)) for seat in self.agents]
            gains = []
            for match, positions, orders in zip(self.matches, self._positions, zip(*by_seat)):
                by_position = match.play_tick(positions, orders)
                gains.append([by_position[position] for position in positions])
            rewards = np.array(gains) * self._scales
            observations = self._observe()
        ended = np.full(self.num_envs, self.matches[0].done)
        return (
            observations,
            dict(zip(self.agents, rewards.T)),
            dict.fromkeys(self.agents, ended),
            dict.fromkeys(self.agents, np.zeros(self.num_envs, bool)),
            {seat: {} for seat in self.agents},
        )

    def _orders(self, seat: str, given: Any) -> list[list[Order]]:
        if given is None:
            return [[] for _ in self.matches]
        batch = self.batches[seat]
        actions = np.asarray(given)
        shape = self.num_envs, len(batch.role_spaces.heads)
        if batch.role_spaces.continuous:
            if actions.shape != shape or actions.dtype.kind not in "fiu" or not np.isfinite(actions).all():
                raise InputError(f"{seat}'s actions are an array of shape {shape}, from -1 to 1")
            return batch.orders_of_turns(actions.astype(float).tolist())
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise InputError(f"{seat}'s actions are whole numbers, in an array of shape {shape}")
        return batch.orders_of_choices(actions.tolist())

    def action_masks(self, agent: str) -> NDArray[np.bool_]:
        """For its latest observations. See `market_env.action_mask`."""
        return action_mask(role_of(agent), self.spaces, self._observations[agent])

    def state(self) -> NDArray[np.float32]:
        """Each copy's global state."""
        size = self.state_space.shape[0]
        return np.stack([as_array(encode_state(match.game), size) for match in self.matches])

    def close(self) -> None:
        """There is nothing to release."""
