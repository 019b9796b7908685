"""Many episodes stepped by one call: the Parallel API with a leading batch axis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Space
from librt.strings import BytesWriter
from numpy.typing import NDArray

from agents.environments import Rivals, parallel_env
from agents.match import Match
from market_env.core.collector import collector_paused
from market_env.environments import Scenarios
from market_env.spaces.batch import Batch
from market_env.spaces.gym import as_array
from market_env.spaces.layout import action_mask
from market_env.spaces.learners import INFO_KEYS, Learners
from market_env.spaces.state import encode_state
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of

BySeat = dict[str, NDArray[Any]]
INFO_MASKS = tuple(f"_{key}" for key in INFO_KEYS)


def _rows(buffer: BytesWriter, dtype: str, copies: int) -> NDArray[Any]:
    return np.frombuffer(bytearray(buffer.getvalue()), dtype).reshape(copies, -1)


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
        self.matches: list[Match] = []
        self.learners: list[Learners] = []  # by copy, as the matches are
        self._observations: BySeat = {}
        self._batch = Batch(len(self.agents), infos)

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
        batch = self._batch
        batch.clear()
        with collector_paused():
            begun = [
                copy.begin(seeds[index], options) if mask[index] else (self.matches[index], self.learners[index])
                for index, copy in enumerate(self.copies)
            ]
            self.matches = [match for match, _ in begun]
            self.learners = [learners for _, learners in begun]
            for learners in self.learners:
                batch.add(learners, None, [0.0] * len(self.agents))
        self._observations = self._observations_in(batch)
        return dict(self._observations), self._infos(batch, mask)

    def step(self, actions: Mapping[str, Any]) -> tuple[BySeat, BySeat, BySeat, BySeat, dict[str, BySeat]]:
        """Play a tick of every episode. A seat left out of the actions gives no orders."""
        if not self.matches:
            raise InputError("call reset() first")
        strangers = actions.keys() - set(self.agents)
        if strangers:
            raise InputError(unknown("seat", strangers.pop(), self.agents))
        if all(match.done for match in self.matches):
            actions = {}
        batch = self._batch
        batch.clear()
        with collector_paused():
            by_agent = [self._checked(seat, actions.get(seat)) for seat in self.agents]
            for index in range(self.num_envs):
                gains = self._step_copy(index, by_agent)
                rewards = [0.0] * len(self.agents) if gains is None else self.copies[index].rewards_of(gains)
                batch.add(self.learners[index], gains, rewards)
            del by_agent  # before the collector would count its lists
        self._observations = self._observations_in(batch)
        ended = np.array([match.done for match in self.matches])
        return (
            dict(self._observations),
            dict(zip(self.agents, _rows(batch.rewards, "<f8", self.num_envs).T)),
            {seat: ended.copy() for seat in self.agents},
            {seat: np.zeros(self.num_envs, bool) for seat in self.agents},
            self._infos(batch, np.ones(self.num_envs, bool)),
        )

    def _observations_in(self, batch: Batch) -> BySeat:
        return {
            seat: _rows(features.buffer, "<f4", self.num_envs)
            for seat, features in zip(self.agents, batch.observations)
        }

    def _infos(self, batch: Batch, mask: NDArray[np.bool_]) -> dict[str, BySeat]:
        """Each seat's infos as arrays, each with the mask of the copies that it holds for."""
        infos: dict[str, BySeat] = {seat: {} for seat in self.agents}
        if not self.gives_infos:
            return infos
        values = _rows(batch.infos, "<f8", self.num_envs).T.copy().reshape(len(self.agents), -1, self.num_envs)
        masks = np.broadcast_to(mask, values.shape).copy()
        for agent, info in enumerate(infos.values()):
            info.update(zip(INFO_KEYS, values[agent]))
            info.update(zip(INFO_MASKS, masks[agent]))
            if len(batch.slot_rewards[agent]):
                info["job_rewards"] = _rows(batch.slot_rewards[agent], "<f4", self.num_envs)
                info["job_workflows"] = _rows(batch.slot_workflows[agent], "<i8", self.num_envs)
                info["_job_rewards"], info["_job_workflows"] = mask.copy(), mask.copy()
        for seat in self.copies[0].choosers:
            infos[seat] |= {"action_mask": self.action_masks(seat).astype(np.int8), "_action_mask": mask.copy()}
        return infos

    def _step_copy(self, index: int, actions: list[Any]) -> list[int] | None:
        """Every seat's gain in micro-dollars, or None if the copy was reset."""
        match, learners = self.matches[index], self.learners[index]
        if match.done:
            self.matches[index], self.learners[index] = self.copies[index].begin()
            return None
        orders = learners.orders(actions, index)
        if self.gives_infos:
            learners.note_slots()
        return match.play_tick(learners.positions, orders)

    def _checked(self, seat: str, given: Any) -> Any:
        """A seat's actions, as `Learners.orders` takes them.

        They are checked before any copy moves, so that bad ones change nothing.
        """
        if given is None:
            return None
        role_spaces = self.spaces.of(role_of(seat))
        actions = np.asarray(given)
        if role_spaces.is_one_choice and actions.ndim == 1:
            actions = actions[:, None]
        shape = self.num_envs, len(role_spaces.heads)
        if role_spaces.continuous:
            if actions.shape != shape or actions.dtype.kind not in "fiu" or not np.isfinite(actions).all():
                raise InputError(f"{seat}'s actions are an array of shape {shape}, from -1 to 1")
            return np.ascontiguousarray(actions, float)
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise InputError(f"{seat}'s actions are whole numbers, in an array of shape {shape}")
        outside = (actions < 0) | (actions >= role_spaces.sizes)
        if outside.any():
            role_spaces.check_positions(actions[outside.any(1)][0].tolist())
        return actions.tolist()

    def action_masks(self, agent: str) -> NDArray[np.bool_]:
        """For its latest observations. See `market_env.action_mask`."""
        return action_mask(role_of(agent), self.spaces, self._observations[agent])

    def state(self) -> NDArray[np.float32]:
        """Each copy's global state."""
        size = self.state_space.shape[0]
        return np.stack([as_array(encode_state(match.game), size) for match in self.matches])

    def close(self) -> None:
        """There is nothing to release."""
