"""The PettingZoo environments. The AEC and Parallel forms are the same game."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium.spaces import Box, Space
from gymnasium.utils.seeding import np_random
from pettingzoo import AECEnv, ParallelEnv

from market_env.episode import Episode
from market_env.game import ENV_VERSION, Game
from market_env.market.resolving import MechanismLike, under
from market_env.orders import Order, checked
from market_env.serving.backend import Backend
from market_env.spaces.declaring import LIMIT, Spaces
from market_env.spaces.gym import (
    Observation,
    action_list,
    action_space,
    as_array,
    observation_fields,
    observation_space,
)
from market_env.spaces.roles import spaces_named
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import role_of
from scenarios.units import MICROS, MILLI

SECRETS = 4
LARGEST_STATE = 1e30


class Playable(Protocol):
    """What an environment plays. `Episode` is one, in which every seat is an agent."""

    @property
    def game(self) -> Game:
        """The engine, to be read."""

    def view(self, index: int) -> View:
        """For the seat at this position."""

    def step(self, orders: list[list[Order]]) -> list[int]:
        """From the agents' orders to every seat's gain in micro-dollars."""

    def itemise(self, index: int) -> dict[str, float]:
        """That seat's dollars by kind since this was last called."""


class MarketBase:
    """What the two forms share."""

    metadata: ClassVar[dict[str, Any]] = {
        "name": f"gpu_market_v{ENV_VERSION}",
        "render_modes": ["ansi", "rgb_array"],
        "render_fps": 4,
        "is_parallelizable": True,
    }

    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        *,
        mechanism: MechanismLike = None,
        overrides: Mapping[str, Any] | None = None,
        serving_backend: Callable[[], Backend] | None = None,
        shared_spaces: bool = False,
        render_mode: str | None = None,
        spaces: str | Spaces | None = None,
    ) -> None:
        """`spaces` replaces the scenario's observations and actions.

        `shared_spaces` gives every role the same two Boxes, for libraries that need one policy shape.
        """
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(unknown("render_mode", render_mode, self.metadata["render_modes"]))
        self.scenario = under(load(scenario, overrides), mechanism)
        self.render_mode = render_mode
        self.possible_agents = self._playing()
        self.agents: list[str] = []
        self._serving_backend = serving_backend
        self._seats = tuple(self.possible_agents)  # the public lists are the caller's to change
        self._positions = {name: index for index, name in enumerate(self.scenario.seats)}
        self._index = {name: self._positions[name] for name in self._seats}
        self.spaces = chosen = spaces_named(spaces or self.scenario.spaces)
        self._role_spaces = {name: chosen.of(role_of(name)) for name in self.possible_agents}
        sizes = {role: len(observation_fields(role, chosen)) for role in chosen.by_role}
        self._shared_size = max(sizes.values()) if shared_spaces else 0
        most_heads = max(len(role_spaces.heads) for role_spaces in chosen.by_role.values())
        self.observation_spaces: dict[str, Space[Any]] = {}
        self.action_spaces: dict[str, Space[Any]] = {}
        for name in self.possible_agents:
            if shared_spaces:
                self.observation_spaces[name] = Box(-LIMIT, LIMIT, (self._shared_size,), np.float32)
                self.action_spaces[name] = Box(-1.0, 1.0, (most_heads,), np.float32)
            else:
                self.observation_spaces[name] = observation_space(role_of(name), chosen)
                self.action_spaces[name] = action_space(role_of(name), chosen)
        size = sum(sizes[role_of(name)] + SECRETS for name in self.possible_agents)
        self.state_space = Box(-LARGEST_STATE, LARGEST_STATE, (size,), np.float32)
        self._scale = self.scenario.reward_scale / MICROS
        self._luck = np_random()[0]
        self._history: list[tuple[float, list[float]]] = []  # price and holdings, for pictures

    def _playing(self) -> list[str]:
        """The seats that are agents."""
        return list(self.scenario.seats)

    def _new_episode(self, seed: int) -> Playable:
        return Episode(Game(self.scenario, seed, self._serving_backend))

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on with this episode, but draws its own later ones, as vector wrappers expect."""
        return vars(self) | {"_luck": np_random()[0]}

    def observation_space(self, agent: str) -> Space[Any]:
        """That seat's, which is the same object on every call."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """That seat's, which is the same object on every call."""
        return self.action_spaces[agent]

    @cached_property
    def _episode(self) -> Playable:
        """The episode that is being played. Until the first `reset` sets it, asking for it is an error."""
        raise InputError("call reset() first")

    def _start(self, seed: int | None) -> None:
        if seed is not None:
            self._luck = np_random(int(seed))[0]
        seed = int(self._luck.integers(2**32, 2**62) if seed is None else seed)
        self._episode = self._new_episode(seed)
        self.agents = list(self._index)
        self._history = []

    def view(self, agent: str) -> View:
        """What a strategy in this seat would be shown."""
        if agent not in self._positions:
            raise InputError(unknown("seat", agent, self._positions))
        return self._episode.view(self._positions[agent])

    def observe(self, agent: str) -> Observation:
        """That seat's observation in this tick, as a new array."""
        return as_array(self._role_spaces[agent].encode(self._episode.view(self._index[agent])), self._shared_size)

    def state(self) -> Observation:
        """For each seat, its observation, then its budget, swap floor, open job value and statement."""
        episode = self._episode
        parts: list[Any] = []
        for name, index in self._index.items():
            parts += [as_array(self._role_spaces[name].encode(episode.view(index))), _secrets(episode.game, index)]
        return np.concatenate(parts, dtype=np.float32)

    def _orders(self, agent: str, action: Any) -> list[Order]:
        if not isinstance(action, np.ndarray):
            listed = isinstance(action, list | tuple) and (not action or isinstance(action[0], Order))
            if listed or isinstance(action, Order):
                return checked(action)
        choices = self._from_box(agent, action) if self._shared_size else action_list(action)
        return self._role_spaces[agent].decode(self._episode.view(self._index[agent]), choices)

    def _from_box(self, agent: str, action: Any) -> list[int]:
        """Each head's choices divide [-1, 1] evenly."""
        array = np.asarray(action)
        shape = self.action_spaces[agent].shape
        if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise InputError(f"an action is an array of shape {shape} from -1 to 1, got {action!r:.80}")
        sizes = self._role_spaces[agent].sizes
        return [min(max(int((x + 1) / 2 * size), 0), size - 1) for x, size in zip(array.tolist(), sizes)]

    def _tick(self, orders: list[list[Order]]) -> tuple[dict[str, float], dict[str, dict[str, Any]]]:
        episode = self._episode
        gains = episode.step(orders)
        rewards = {name: gains[index] * self._scale for name, index in self._index.items()}
        if self.render_mode == "rgb_array":
            held = [sum(holding.held for holding in seat.holdings) / MILLI for seat in episode.game.seats]
            self._history.append((episode.game.pools[0].price, held))
        return rewards, {name: {"breakdown": episode.itemise(index)} for name, index in self._index.items()}

    def render(self) -> Any:
        """Text under `ansi`, a picture under `rgb_array`, and otherwise None."""
        if self.render_mode == "rgb_array":
            from market_env.plots.frame import frame

            return frame(self.scenario, self._history)
        if self.render_mode is None:
            return None
        game = self._episode.game
        prices = ", ".join(f"{pool.name} ${pool.price:.2f}" for pool in game.pools)
        lines = [f"{self.scenario.name}, tick {game.tick} of {game.ticks}: {prices}"]
        for seat in game.seats:
            held = sum(holding.held for holding in seat.holdings) / MILLI
            jobs = len(game.book.open[seat.index])
            lines.append(f"{seat.name:<12}{held:>8g} GPUs {jobs:>5} jobs {seat.statement() / MICROS:>+14,.2f}")
        return "\n".join(lines)

    def close(self) -> None:
        """There is nothing to release."""


def _secrets(game: Game, index: int) -> list[float]:
    """What rivals cannot see: budget, swap floor, value of open jobs and statement, in dollars."""
    seat = game.seats[index]
    open_value = sum(job.plan.value for job in game.book.open[index])
    return [seat.available() / MICROS, seat.swap_floor, open_value, seat.statement() / MICROS]


class MarketEnv(MarketBase, AECEnv):  # type: ignore[misc]
    """Seats act in turn. Orders stay sealed until the last seat has acted, and then the tick is played."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Begin the episode of that seed, or without one, a drawn episode."""
        self._start(seed)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict(self.terminations)
        self.infos: dict[str, dict[str, Any]] = {name: {} for name in self.agents}
        self.agent_selection = self.agents[0]
        self._sealed: list[list[Order]] = []

    def step(self, action: Any) -> None:
        """Takes an action of the seat's space, or orders."""
        if not self.agents:
            raise InputError("no episode is running; call reset()")
        agent, sealed = self.agent_selection, self._sealed
        if self.terminations[agent]:
            for name in ("agents", "rewards", "terminations", "truncations", "infos"):  # it empties them in place
                setattr(self, name, getattr(self, name).copy())
            self._was_dead_step(action)
            return
        sealed.append(self._orders(agent, action))
        seats = self._seats
        if len(sealed) < len(seats):
            if len(sealed) == 1:
                self.rewards = dict.fromkeys(seats, 0.0)
            self._cumulative_rewards[agent] = 0.0
            self.agent_selection = seats[len(sealed)]
            return
        self._sealed = []
        self.rewards, self.infos = self._tick(sealed)
        self._cumulative_rewards = dict(self.rewards)
        self.agent_selection = seats[0]
        if self._episode.game.done():
            self.terminations = dict.fromkeys(self.agents, True)


class ParallelMarketEnv(MarketBase, ParallelEnv):  # type: ignore[misc]
    """All seats act at once. A seat left out of the actions gives no orders."""

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        """Begin the episode of that seed, or a drawn one. Returns the observations and the infos."""
        self._start(seed)
        return {name: self.observe(name) for name in self.agents}, {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Play a tick. Each action is one of the seat's space, or orders."""
        names = self._seats
        strangers = actions.keys() - self._index
        if strangers:
            raise InputError(unknown("seat", strangers.pop(), names))
        rewards, infos = self._tick([self._orders(name, actions.get(name, [])) for name in names])
        done = self._episode.game.done()
        self.agents = [] if done else self.agents
        observations = {name: self.observe(name) for name in names}
        return observations, rewards, dict.fromkeys(names, done), dict.fromkeys(names, False), infos
