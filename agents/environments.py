"""PettingZoo environments whose agents are the learners alone, with strategies in the other seats."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, Self

from pettingzoo import AECEnv, ParallelEnv

from agents.catalogue import Recipe, StrategyLike, recipe
from agents.match import Match
from market_env.engine.episode import Episode
from market_env.environments import MarketBase, MarketEnv, ParallelMarketEnv, Scenarios, listed_scenarios
from market_env.market.bid_table import spelled_out
from market_env.orders import Order
from market_env.records.result import Result
from market_env.spaces.learners import Learners
from scenarios.errors import InputError, unknown
from scenarios.loading import load
from scenarios.schema.scenario import Scenario

Rivals = Mapping[str, StrategyLike | Sequence[StrategyLike]]


class _AmongScripts(MarketBase):
    def __init__(
        self,
        scenario: Scenarios = "baseline",
        learners: Sequence[str] | None = None,
        rivals: Rivals | None = None,
        *,
        seeds: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        overrides = options.pop("overrides", None)
        loaded = [load(given, overrides) for given in listed_scenarios(scenario)]
        if isinstance(learners, str):
            learners = [learners]
        self._learning = list(learners or loaded[0].learning_seats)
        if not learners:
            self._learning = [seat for seat in self._learning if seat not in (rivals or {})] or self._learning
        self._rivals = {seat: population(given) for seat, given in (rivals or {}).items()}
        for world in loaded:
            check_seats(world, self._learning, self._rivals)
        self._learning = [seat for seat in loaded[0].seats if seat in self._learning]
        self._seeds = list(seeds or ())
        self._next_seed = 0  # its position in those, which goes round and round
        super().__init__(loaded, **options)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_next_seed": Random().getrandbits(32)}

    def twin(self) -> Self:
        """Another environment that is set up like this one, and draws its own episodes."""
        return copy.copy(self)

    def _playing(self) -> list[str]:
        return [seat for seat in self._learning if seat in self.scenario.seats]

    def _start(self, seed: int | None, options: Mapping[str, Any] | None = None) -> None:
        if seed is not None:
            self._next_seed = Random(f"{seed}/seeds").getrandbits(32)
        elif self._seeds:
            seed = self._seeds[self._next_seed % len(self._seeds)]
            self._next_seed += 1
        super()._start(seed, options)

    def begin(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> tuple[Match, Learners]:
        """Start an episode as `reset` does, and hand it over, for the caller to play."""
        self._start(seed, options)
        return self._match, self._learners

    def _new_episode(self, seed: int) -> Episode:
        self._match = self._new_match(seed, record=False)
        self._orders_by_tick: list[list[list[Order]]] = []  # and by position
        return self._match.episode

    def _step_episode(self, orders: list[list[Order]]) -> list[int]:
        gains = self._match.play_tick(self._learners.positions, orders)
        self._orders_by_tick.append(self._match.latest_orders)
        return gains

    def _new_match(self, seed: int, record: bool) -> Match:
        seating = draw_rivals(self._rivals, seed) | dict.fromkeys(self._learning, learner)
        return Match(self.scenario, seed, seating, serving_backend=self._serving_backend, record=record)

    def result(self) -> Result:
        """The episode so far, with all its tables. They are made now, from its orders, so that steps stay quick."""
        again = self._new_match(self._episode.game.seed, record=True)
        for orders in self._orders_by_tick:
            again.step({seat: spelled_out(own, again.view(seat)) for seat, own in zip(self.scenario.seats, orders)})
        return again.result()


def check_seats(scenario: Scenario, learners: Sequence[str], rivals: Rivals) -> None:
    """Raises InputError unless the scenario has all these seats, and each rival's has someone to play it."""
    for seat in [*learners, *rivals]:
        if seat not in scenario.seats:
            raise InputError(f"{scenario.source}: {unknown('seat', seat, scenario.seats)}")
        if seat in rivals and (seat in learners or not rivals[seat]):
            raise InputError(f"rivals: {seat} is a learner, or its population is empty")


def draw_rivals(rivals: Rivals, seed: int) -> dict[str, StrategyLike]:
    """Who plays each of these seats in the episode of that seed."""
    rng = Random(f"{seed}/rivals")
    return {seat: rng.choice(population(rivals[seat])) for seat in sorted(rivals)}


def population(given: Any) -> list[Recipe]:
    """One strategy or several, as a list."""
    if isinstance(given, list | tuple):
        return [recipe(member) for member in given]
    return [recipe(given)]


class learner:
    """Holds a learner's seat, and gives it its name in the tables."""

    def act(self, view: object) -> list[Order]:
        """The environment gives this seat's orders."""
        return []


# Each names PettingZoo's class again, since some libraries tell an environment's kind by its direct bases.
class env(_AmongScripts, MarketEnv, AECEnv):  # type: ignore[misc]
    """A PettingZoo AEC environment whose agents are the learners alone. Strategies play the other seats.

    Args:
        scenario: A bundled name, a YAML file or a Scenario. With a list, each episode's seed draws one.
        learners: Their seats; by default the scenario's `learners`, or else its first seat.
        rivals: By seat, a strategy in place of the scenario's. A list is a population, from which each episode's seed
            draws.
        seeds: A reset without a seed takes the next of these. One with a seed picks the place to go on from, and a copy
            picks one at random.
        **options: Those of `market_env.env`.

    Raises:
        InputError: For a bad scenario, or an unknown seat.
    """


class parallel_env(_AmongScripts, ParallelMarketEnv, ParallelEnv):  # type: ignore[misc]
    """A PettingZoo Parallel environment whose agents are the learners alone. Strategies play the other seats.

    It takes the arguments of `agents.env`, and raises as that does.
    """
