"""The PettingZoo environments. The AEC and Parallel forms are the same game."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Space
from gymnasium.utils.seeding import np_random
from numpy.typing import NDArray
from pettingzoo import AECEnv, ParallelEnv

from market_env.clearing.resolving import MechanismLike, under
from market_env.core.ledger import KINDS
from market_env.engine.episode import Episode
from market_env.engine.game import ENV_VERSION, Game
from market_env.orders import Order, checked
from market_env.rewards import RewardLike, check_reward, shared_dollars
from market_env.serving.backend import Backend
from market_env.spaces.declaring import LIMIT, Spaces
from market_env.spaces.extra import Fields, with_extra_fields
from market_env.spaces.gym import (
    Observation,
    action_space,
    as_array,
    observation_space,
    orders_of,
    shared_sizes,
)
from market_env.spaces.layout import action_mask, mask_fields
from market_env.spaces.learners import INFO_KEYS, Learners
from market_env.spaces.parts.jobs import jobs_part
from market_env.spaces.roles import spaces_named
from market_env.spaces.state import encode_state, state_size
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario, role_of
from scenarios.units import MICROS, MILLI

Scenarios = ScenarioLike | Sequence[ScenarioLike]
RESET_OPTIONS = ("scenario", "overrides", "mechanism")
NO_REWARDS = dict.fromkeys(INFO_KEYS, 0.0)


class Info(dict[str, Any]):
    """A tick's reward by kind of money, with the same flat keys from the reset on. All are in the reward's unit.

    That is dollars times `reward_scale`, so the kinds add up to the seat's own reward.
    `info["breakdown"]` leaves out the zeros.
    `own_reward` is the reward less that of any of the seat's teams that are agents too, so it sums without doubling.
    """

    def __missing__(self, key: str) -> dict[str, float]:
        if key != "breakdown":
            raise KeyError(key)
        return {kind: self[kind] for kind in KINDS if self[kind]}


def listed_scenarios(given: Scenarios) -> list[ScenarioLike]:
    """One scenario or several, as a list."""
    if isinstance(given, str | Path | Scenario | Mapping):
        return [given]
    if not given:
        raise InputError("the list of scenarios is empty")
    return list(given)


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
        scenario: Scenarios = "baseline",
        *,
        mechanism: MechanismLike = None,
        overrides: Mapping[str, Any] | None = None,
        serving_backend: Callable[[], Backend] | None = None,
        shared_spaces: bool = False,
        dict_observations: bool = False,
        render_mode: str | None = None,
        spaces: str | Spaces | None = None,
        reward: RewardLike | None = None,
        extra_fields: Fields | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(unknown("render_mode", render_mode, self.metadata["render_modes"]))
        if shared_spaces and dict_observations:
            raise InputError("shared_spaces has no masks, so it cannot go with dict_observations")
        self.scenarios = [under(load(given, overrides), mechanism) for given in listed_scenarios(scenario)]
        self.scenario = self.scenarios[0]
        self.render_mode = render_mode
        self.possible_agents = self._playing()
        self.agents: list[str] = []
        self._serving_backend = serving_backend
        self._seats = tuple(self.possible_agents)  # the public lists are the caller's to change
        self._numbers = {name: number for number, name in enumerate(self._seats)}
        for world in reversed(self.scenarios):
            self._enter(world)
        self.spaces = spaces_named(spaces or self.scenario.spaces)
        if extra_fields:
            self.spaces = with_extra_fields(self.spaces, extra_fields)
        self._reward = None if reward is None else check_reward(reward)
        self._role_spaces = {name: self.spaces.of(role_of(name)) for name in self._seats}
        self._shared_size, self._shared_heads = shared_sizes(self.spaces) if shared_spaces else (0, 0)
        self._dict_observations = dict_observations
        size = max(state_size(len(world.pools), len(world.seats)) for world in self.scenarios)
        self.state_space = Box(-LIMIT, LIMIT, (size,), np.float32)
        self.observation_spaces = {name: self._observation_space(role_of(name)) for name in self._seats}
        self.action_spaces: dict[str, Space[Any]] = {
            name: Box(-1.0, 1.0, (self._shared_heads,), np.float32)
            if shared_spaces
            else action_space(role_of(name), self.spaces)
            for name in self._seats
        }
        self._jobs_parts = {
            name: part for name, role_spaces in self._role_spaces.items() if (part := jobs_part(role_spaces))
        }
        self.choosers = [name for name, space in self.action_spaces.items() if isinstance(space, Discrete)]
        self._rng = np_random()[0]
        self._history: list[tuple[float, list[float]]] = []  # price and holdings, for pictures

    def _observation_space(self, role: str) -> Space[Any]:
        if self._shared_size:
            return Box(-LIMIT, LIMIT, (self._shared_size,), np.float32)
        own_space = observation_space(role, self.spaces)
        if not self._dict_observations:
            return own_space
        key, dtype = self._mask_form(role)
        mask_space = Box(0, 1, mask_fields(role, self.spaces).shape, dtype)
        return Dict({"observation": own_space, key: mask_space, "state": self.state_space})

    def _mask_form(self, role: str) -> tuple[str, Any]:
        """Libraries hand an `action_mask` to the space's `sample`, which takes a flat array only for a `Discrete`."""
        return ("action_mask", np.int8) if self.spaces.of(role).is_one_choice else ("mask", np.float32)

    def _enter(self, scenario: Scenario) -> None:
        """Make it the one that is played. Raises unless it has the agents' seats."""
        before = self.scenario
        self.scenario = scenario
        if tuple(self._playing()) != self._seats:
            self.scenario = before
            raise InputError(f"{scenario.source}: its agents are not {', '.join(self._seats)}, in that order")
        self._positions = {name: index for index, name in enumerate(scenario.seats)}

    def _playing(self) -> list[str]:
        """The seats that are agents."""
        return list(self.scenario.seats)

    def _new_episode(self, seed: int) -> Episode:
        return Episode(Game(self.scenario, seed, self._serving_backend))

    def _step_episode(self, orders: list[list[Order]]) -> list[int]:
        """From the agents' orders to every seat's gain in micro-dollars."""
        return self._episode.step(orders)

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on with this episode, but draws its own later ones, as vector wrappers expect."""
        return vars(self) | {"_rng": np_random()[0]}

    def observation_space(self, agent: str) -> Space[Any]:
        """That seat's, which is the same object on every call."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        """That seat's, which is the same object on every call."""
        return self.action_spaces[agent]

    @cached_property
    def _learners(self) -> Learners:
        """Those of the episode that is being played. Until the first `reset` sets them, asking is an error."""
        raise InputError("call reset() first")

    @property
    def _episode(self) -> Episode:
        return self._learners.episode

    def _start(self, seed: int | None, options: Mapping[str, Any] | None = None) -> None:
        if seed is not None:
            self._rng = np_random(int(seed))[0]
        seed = int(self._rng.integers(2**32, 2**62) if seed is None else seed)
        scenario = self._scenario_for(seed, options or {})
        if scenario is not self.scenario:
            self._enter(scenario)
        positions = [self._positions[name] for name in self._seats]
        role_spaces = list(self._role_spaces.values())
        self._learners = Learners(self._new_episode(seed), positions, role_spaces, float(scenario.reward_scale))
        self.agents = list(self._seats)
        self._history = []

    def _scenario_for(self, seed: int, options: Mapping[str, Any]) -> Scenario:
        """Libraries pass options of their own, so only a near miss of one of ours is an error."""
        for name in options.keys() - RESET_OPTIONS:
            if get_close_matches(str(name), RESET_OPTIONS, cutoff=0.8):
                raise InputError(unknown("option", name, RESET_OPTIONS))
        drawn = self.scenarios[0] if len(self.scenarios) == 1 else Random(f"{seed}/scenario").choice(self.scenarios)
        return under(load(options.get("scenario", drawn), options.get("overrides")), options.get("mechanism"))

    def view(self, agent: str) -> View:
        """What a strategy in this seat would be shown."""
        if agent not in self._positions:
            raise InputError(unknown("seat", agent, self._positions))
        return self._episode.view(self._positions[agent])

    def observe(self, agent: str) -> Any:
        """That seat's observation in this tick, as a new array, or a dict of them under `dict_observations`."""
        observation = as_array(self._learners.encode(self._numbers[agent]), self._shared_size)
        if not self._dict_observations:
            return observation
        key, dtype = self._mask_form(role_of(agent))
        mask = action_mask(role_of(agent), self.spaces, observation).astype(dtype)
        return {"observation": observation, key: mask, "state": self.state()}

    def action_mask(self, agent: str) -> NDArray[np.bool_]:
        """What that seat can do in this tick. See `market_env.action_mask`."""
        fields = mask_fields(role_of(agent), self.spaces)
        if fields.max() < 0:
            return fields < 0
        return action_mask(role_of(agent), self.spaces, as_array(self._learners.encode(self._numbers[agent])))

    def state(self) -> Observation:
        """The market and every seat, scripted or not, with what rivals cannot see. It is scaled as observations are."""
        state = as_array(encode_state(self._episode.game), self.state_space.shape[0])
        if state.shape != self.state_space.shape:
            raise InputError("this scenario has a larger state than the first; list it when you make the environment")
        return state

    def job_rewards(self, agent: str) -> dict[str, float]:
        """By job, its share of that seat's last reward: its value or its penalty, less the cost of its GPUs."""
        return self._learners.job_rewards(self._numbers[agent])

    def _orders(self, agent: str, action: Any) -> list[Order]:
        if not isinstance(action, np.ndarray):
            listed = isinstance(action, list | tuple) and (not action or isinstance(action[0], Order))
            if listed or isinstance(action, Order):
                return checked(action)
        draft = self._learners.draft(self._numbers[agent])
        return orders_of(self._role_spaces[agent], draft, action, self._shared_heads)

    def _first_infos(self) -> dict[str, dict[str, Any]]:
        infos: dict[str, dict[str, Any]] = {name: Info(NO_REWARDS) for name in self._seats}
        for name, part in self._jobs_parts.items():
            infos[name]["job_rewards"] = np.zeros(part.slots, np.float32)
            infos[name]["job_workflows"] = np.zeros(part.slots, np.int64)
        return self._with_masks(infos)

    def _with_masks(self, infos: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name in self.choosers:
            infos[name]["action_mask"] = self.action_mask(name).astype(np.int8)
        return infos

    def rewards_of(self, gains: list[int]) -> list[float]:
        """By agent, from every seat's gain in the tick that has just been played, in micro-dollars."""
        reward = self._reward or self.scenario.reward
        if reward == "own":
            return self._learners.own_rewards(gains)
        scale = self.scenario.reward_scale
        return [dollars * scale for dollars in shared_dollars(reward, self._episode.game, gains, self._seats)]

    def _play_tick(self, orders: list[list[Order]]) -> tuple[dict[str, float], dict[str, dict[str, Any]]]:
        """From each agent's checked orders, in turn order, to the rewards and the infos."""
        learners, game = self._learners, self._episode.game
        if game.done():
            raise InputError("the episode is over; reset it")
        learners.note_slots()
        gains = self._step_episode(orders)
        infos: dict[str, dict[str, Any]] = {
            name: Info(NO_REWARDS, **learners.info(number, gains)) for name, number in self._numbers.items()
        }
        for name in self._jobs_parts:
            infos[name]["job_rewards"] = as_array(learners.slot_rewards(self._numbers[name]))
            infos[name]["job_workflows"] = np.array(learners.slotted_workflows[self._numbers[name]])
        if self.render_mode == "rgb_array":
            held = [sum(holding.held for holding in seat.holdings) / MILLI for seat in game.seats]
            self._history.append((game.pools[0].price, held))
        return dict(zip(self._seats, self.rewards_of(gains))), self._with_masks(infos)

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


class MarketEnv(MarketBase, AECEnv):  # type: ignore[misc]
    """A PettingZoo AEC environment in which every seat is an agent.

    Orders stay sealed until the last seat has acted, and then the tick is played. A reward is the change in the seat's
    statement: dollars times the scenario's `reward_scale`.

    Args:
        scenario: A bundled name, a YAML file or a Scenario. With a list, each episode's seed draws one.
        mechanism: A name, a file, a function or a class, in place of the scenario's.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        serving_backend: Makes what simulates each service, in place of the scenario's.
        shared_spaces: Gives every role the same two Boxes, for libraries that need one policy shape.
        dict_observations: Puts the action's `mask` and the global `state` beside each `observation`.
        render_mode: "ansi" or "rgb_array".
        spaces: In place of the first scenario's.
        reward: In place of the scenario's: "own", "team", "welfare", or `function(dollars, agent)`, which is given the
            tick's dollars by seat and under "welfare". `reward_scale` multiplies the result.
        extra_fields: By name, a function from a view to a number, which is added to the end of every observation.

    Raises:
        InputError: For a bad scenario, or options that do not go together.
    """

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Begin the episode of that seed, or a drawn one.

        `options` may give it a scenario, overrides or a mechanism.
        """
        self._start(seed, options)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict(self.terminations)
        self.infos = self._first_infos()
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
        self.rewards, self.infos = self._play_tick(sealed)
        self._cumulative_rewards = dict(self.rewards)
        self.agent_selection = seats[0]
        if self._episode.game.done():
            self.terminations = dict.fromkeys(self.agents, True)


class ParallelMarketEnv(MarketBase, ParallelEnv):  # type: ignore[misc]
    """All seats act at once. A seat left out of the actions gives no orders.

    It takes the arguments of `market_env.env`, and raises as that does.
    """

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        """As the AEC form's. Returns the observations and the infos."""
        self._start(seed, options)
        return {name: self.observe(name) for name in self.agents}, self._first_infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Play a tick. Each action is one of the seat's space, or orders."""
        names = self._seats
        strangers = actions.keys() - self._numbers
        if strangers:
            raise InputError(unknown("seat", strangers.pop(), names))
        rewards, infos = self._play_tick([self._orders(name, actions.get(name, [])) for name in names])
        done = self._episode.game.done()
        self.agents = [] if done else self.agents
        observations = {name: self.observe(name) for name in names}
        return observations, rewards, dict.fromkeys(names, done), dict.fromkeys(names, False), infos
