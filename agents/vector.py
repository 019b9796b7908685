"""Many episodes stepped by one call: the Parallel API with a leading batch axis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from numpy.typing import NDArray

from agents.environments import Rivals, parallel_env
from agents.match import Match
from market_env.environments import Scenarios
from market_env.orders import Order
from market_env.spaces.batch import SeatBatch
from market_env.spaces.gym import as_array
from market_env.spaces.layout import action_mask
from market_env.spaces.state import encode_state
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of
from scenarios.units import MICROS

BySeat = dict[str, NDArray[Any]]
Infos = dict[str, dict[str, Any]]  # of one copy, by seat


class vector_env:
    """Many copies of `agents.parallel_env`, stepped by one call. Each plays as that would.

    Observations, actions and rewards are arrays by seat, with a row for each copy. The rest follows Gymnasium's vector
    environments: a seat's info has an array for each key, with a mask under `_key`, and the step after a copy's last
    ignores its action and resets it.

    Args:
        scenario: With `learners`, `rivals` and `**options`, as in `agents.env`.
        num_envs: How many copies.
        infos: False leaves the infos empty, which is quicker.

    Raises:
        InputError: For `shared_spaces`, `dict_observations` or `render_mode`, which it lacks.
    """

    def __init__(
        self,
        scenario: Scenarios = "baseline",
        learners: Sequence[str] | None = None,
        num_envs: int = 8,
        rivals: Rivals | None = None,
        *,
        infos: bool = True,
        **options: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, got {num_envs}")
        for option in ("shared_spaces", "dict_observations", "render_mode"):
            if options.get(option):
                raise InputError(f"vector_env has no {option}; use its action_masks() and state(), or parallel_env")
        first = parallel_env(scenario, learners, rivals, **options)
        self.gives_infos = infos
        self.num_envs = num_envs
        self.copies = [first, *(first.twin() for _ in range(num_envs - 1))]
        self.possible_agents = list(first.possible_agents)
        self.agents = list(first.possible_agents)
        self.spaces = first.spaces
        self.state_space = first.state_space
        self.batches = {seat: SeatBatch(self.spaces.of(role_of(seat))) for seat in self.agents}
        self.matches: list[Match] = []
        self._observations: BySeat = {}
        self._positions: dict[int, list[int]] = {}  # by copy, those of the agents' seats

    def observation_space(self, agent: str) -> Space[Any]:
        """That seat's space in one copy."""
        return self.copies[0].observation_space(agent)

    def action_space(self, agent: str) -> Space[Any]:
        """That seat's space in one copy."""
        return self.copies[0].action_space(agent)

    def reset(
        self, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[BySeat, dict[str, BySeat]]:
        """Copy i plays `seed + i`, or its own of a list of seeds. Without one, each draws its next episode.

        `options["reset_mask"]`, a Boolean for each copy, resets only some. The other options are `parallel_env`'s.
        """
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if isinstance(seeds, int | np.integer):
            seeds = range(int(seeds), int(seeds) + self.num_envs)
        if len(seeds) != self.num_envs:
            raise InputError(f"there are {self.num_envs} copies and {len(seeds)} seeds")
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise InputError(f"reset_mask is {self.num_envs} Booleans, of which at least one is true")
        if not self.matches and not mask.all():
            raise InputError("reset every copy before you give a reset_mask")
        self.matches = [
            self._begin(index, seeds[index], options) if mask[index] else self.matches[index]
            for index in range(self.num_envs)
        ]
        return self._observe(), self._stacked([copy.first_infos() for copy in self.copies], mask)

    def _begin(self, index: int, seed: int | None, options: dict[str, Any] | None) -> Match:
        match = self.copies[index].begin(seed, options)
        self._positions[index] = [match.position(seat) for seat in self.agents]
        return match

    def _observe(self) -> BySeat:
        self._observations = {
            seat: as_array(batch.observe([match.view(seat) for match in self.matches])).reshape(self.num_envs, -1)
            for seat, batch in self.batches.items()
        }
        return dict(self._observations)

    def step(self, actions: Mapping[str, Any]) -> tuple[BySeat, BySeat, BySeat, BySeat, dict[str, BySeat]]:
        """Play a tick of every episode. A seat left out of the actions gives no orders."""
        if not self.matches:
            raise InputError("call reset() first")
        strangers = actions.keys() - self.batches
        if strangers:
            raise InputError(unknown("seat", strangers.pop(), self.agents))
        if all(match.done for match in self.matches):
            actions = {}
        by_seat = [self._orders(seat, actions.get(seat)) for seat in self.agents]
        rewards, infos = zip(*(self._step_copy(index, list(orders)) for index, orders in enumerate(zip(*by_seat))))
        ended = np.array([match.done for match in self.matches])
        return (
            self._observe(),
            dict(zip(self.agents, np.array(rewards).T)),
            {seat: ended.copy() for seat in self.agents},
            {seat: np.zeros(self.num_envs, bool) for seat in self.agents},
            self._stacked(infos, np.ones(self.num_envs, bool)),
        )

    def _step_copy(self, index: int, orders: list[list[Order]]) -> tuple[list[float], Infos]:
        copy, match = self.copies[index], self.matches[index]
        if match.done:
            self.matches[index] = self._begin(index, None, None)
            return [0.0] * len(orders), copy.first_infos()
        if self.gives_infos:
            rewards, infos = copy.play_tick(orders)
            return list(rewards.values()), infos
        positions = self._positions[index]
        gains = match.play_tick(positions, orders)
        scale = match.scenario.reward_scale / MICROS
        return [gains[position] * scale for position in positions], {}

    def _stacked(self, by_copy: Sequence[Infos], mask: NDArray[np.bool_]) -> dict[str, BySeat]:
        """Each seat's infos as arrays, each with the mask of the copies that it holds for."""
        stacked: dict[str, BySeat] = {seat: {} for seat in self.agents}
        if not self.gives_infos:
            return stacked
        for seat, arrays in stacked.items():
            infos = [infos[seat] for infos in by_copy]
            for key, values in zip(infos[0], zip(*(info.values() for info in infos))):
                arrays[key] = np.array(values)
                arrays[f"_{key}"] = mask.copy()
        return stacked

    def _orders(self, seat: str, given: Any) -> list[list[Order]]:
        if given is None:
            return [[] for _ in self.matches]
        batch = self.batches[seat]
        actions = np.asarray(given)
        shape = self.num_envs, len(batch.role_spaces.heads)
        if batch.role_spaces.continuous:
            if actions.shape != shape or actions.dtype.kind not in "fiu" or not np.isfinite(actions).all():
                raise InputError(f"{seat}'s actions are an array of shape {shape}, from -1 to 1")
            return batch.orders_of_values(actions.astype(float).tolist())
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
