"""PettingZoo environments whose agents are the learners alone, with strategies in the other seats."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any

from agents.catalogue import Recipe, StrategyLike, recipe
from agents.match import Match
from market_env.environments import MarketBase, MarketEnv, ParallelMarketEnv, Playable
from market_env.market.resolving import under
from market_env.orders import Order
from market_env.records.result import Result
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.units import MICROS


class _PlayedMatch:
    """A match as an environment plays it: by position, and with orders for the learners alone."""

    def __init__(self, match: Match, learners: Sequence[str]) -> None:
        self.match = match
        self.game = match.game
        self.seats = list(match.scenario.seats)
        self.learners = learners
        self.history: list[dict[str, list[Order]]] = []  # every seat's orders in each tick

    def view(self, index: int) -> View:
        """For the seat at this position."""
        return self.match.view(self.seats[index])

    def itemise(self, index: int) -> dict[str, float]:
        """That seat's dollars by kind since this was last called."""
        return self.match.itemise(self.seats[index])

    def step(self, orders: list[list[Order]]) -> list[int]:
        """From the learners' orders to every seat's gain in micro-dollars."""
        given = dict(zip(self.learners, orders))
        given |= {seat: self.match.orders(seat) for seat in self.seats if seat not in given}
        dollars = self.match.step(given)
        self.history.append(given)
        return [round(gain * MICROS) for gain in dollars.values()]


class _AmongScripts(MarketBase):
    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        learners: Sequence[str] | None = None,
        rivals: Mapping[str, StrategyLike | Sequence[StrategyLike]] | None = None,
        *,
        seeds: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        """`learners` defaults to the first seat, and the rest play the scenario's strategies unless `rivals` names one.

        A list there is a population, from which each episode's seed draws. A reset without a seed takes the next of
        `seeds`, if they are given. The other options are those of `market_env.env`.
        """
        loaded = under(load(scenario, options.pop("overrides", None)), options.pop("mechanism", None))
        if isinstance(learners, str):
            learners = [learners]
        self._learners = list(learners or list(loaded.seats)[:1])
        self._rivals = {seat: _population(given) for seat, given in (rivals or {}).items()}
        for seat in [*self._learners, *self._rivals]:
            if seat not in loaded.seats:
                raise InputError(f"{loaded.source}: {unknown('seat', seat, loaded.seats)}")
            if seat in self._rivals and (seat in self._learners or not self._rivals[seat]):
                raise InputError(f"rivals: {seat} is a learner, or its population is empty")
        self._seeds = list(seeds or ())
        self._unseeded_resets = 0
        super().__init__(loaded, **options)

    def _playing(self) -> list[str]:
        return [seat for seat in self.scenario.seats if seat in self._learners]

    def _start(self, seed: int | None) -> None:
        if seed is None and self._seeds:
            seed = self._seeds[self._unseeded_resets % len(self._seeds)]
            self._unseeded_resets += 1
        super()._start(seed)

    def _new_episode(self, seed: int) -> Playable:
        return _PlayedMatch(self._new_match(seed, record=False), self._seats)

    def _new_match(self, seed: int, record: bool) -> Match:
        luck = Random(f"{seed}/rivals")
        seating: dict[str, StrategyLike] = dict.fromkeys(self._learners, learner)
        for seat, population in sorted(self._rivals.items()):
            seating[seat] = luck.choice(population)
        return Match(self.scenario, seed, seating, serving_backend=self._serving_backend, record=record)

    def result(self) -> Result:
        """The episode so far, with all its tables. They are made now, from its orders, so that steps stay quick."""
        played = self._episode
        assert isinstance(played, _PlayedMatch)
        again = self._new_match(played.match.seed, record=True)
        for orders in played.history:
            again.step(orders)
        return again.result()


def _population(given: Any) -> list[Recipe]:
    if isinstance(given, list | tuple):
        return [recipe(member) for member in given]
    return [recipe(given)]


class learner:
    """Holds a learner's seat, and gives it its name in the tables."""

    def act(self, view: object) -> list[Order]:
        """The environment gives this seat's orders."""
        return []


class env(_AmongScripts, MarketEnv):
    """The AEC form."""


class parallel_env(_AmongScripts, ParallelMarketEnv):
    """The Parallel form."""
