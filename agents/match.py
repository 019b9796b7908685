"""Strategies at their seats, playing an episode."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agents.catalogue import Recipe, StrategyLike, names, recipe, tuned
from agents.own_mechanism import tuned_as, under, untuned_note
from agents.strategy import Strategy
from market_env.episode import Episode
from market_env.game import Game
from market_env.market.registry import MechanismLike
from market_env.orders import Order, checked
from market_env.records.recording import Rows, closing_rows, market_figures, note_tick, summarise
from market_env.records.result import Result
from market_env.serving.backend import Backend
from market_env.serving.caveats import caveats
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario
from scenarios.units import MICROS

Seating = Mapping[str, StrategyLike]


class _Shifting:
    def __init__(self, before: Strategy, tick: int, after: Strategy) -> None:
        self.before, self.tick, self.after = before, tick, after

    def act(self, view: View) -> Sequence[Order] | None:
        return (self.before if view.tick < self.tick else self.after).act(view)


def _scripted(scenario: Scenario, seat: str, mechanism: str, seed: int) -> Strategy:
    """The strategy that the scenario names. Only bundled ones, so that opening a scenario runs no one's code."""

    def make(name: str, params: Mapping[str, float]) -> Strategy:
        try:
            if name not in names():
                raise InputError(unknown("strategy", name, names()))
            return Recipe(name, params).make(seat, mechanism, seed)
        except InputError as error:
            raise InputError(f"{scenario.source}: seats.{seat}.strategy: {error}") from None

    spec = scenario.seats[seat]
    first = make(spec.strategy, spec.params)
    return _Shifting(first, spec.shift.tick, make(spec.shift.strategy, spec.shift.params)) if spec.shift else first


class Match:
    """An episode that you can step by hand. Seats left out of `seats` play the scenario's strategy.

    `record=False` is quicker, and keeps only the summary and the seats and jobs tables.
    """

    def __init__(
        self,
        scenario: ScenarioLike = "baseline",
        seed: int = 0,
        seats: Seating | None = None,
        *,
        mechanism: MechanismLike = None,
        overrides: Mapping[str, Any] | None = None,
        serving_backend: Callable[[], Backend] | None = None,
        record: bool = True,
    ) -> None:
        if isinstance(mechanism, str | Path):
            scenario, mechanism, overrides = under(load(scenario, overrides), mechanism), None, None
        self.scenario, own_mechanism = load(scenario, overrides), mechanism
        recipes = {seat: recipe(given) for seat, given in (seats or {}).items()}
        self._check(recipes)
        self._episode = Episode(Game(self.scenario, int(seed), own_mechanism, serving_backend, record))
        exchange = self._episode.game.exchange
        name = tuned_as(exchange.mechanism_name, exchange.auctioneers[0].bid_sets_payment, self.scenario.spaces)
        self._strategies = {
            seat: recipes[seat].make(seat, name, seed)
            if seat in recipes
            else _scripted(self.scenario, seat, name, seed)
            for seat in self.scenario.seats
        }
        self._names = {seat: spec.strategy for seat, spec in self.scenario.seats.items()}
        self._names |= {seat: given.name for seat, given in recipes.items()}
        self._rows: Rows | None = defaultdict(list) if record else None

    def _check(self, seats: Iterable[str]) -> None:
        for seat in seats:
            if seat not in self.scenario.seats:
                raise InputError(f"{self.scenario.source}: {unknown('seat', seat, self.scenario.seats)}")

    @property
    def tick(self) -> int:
        return self._episode.game.tick

    @property
    def done(self) -> bool:
        return self._episode.game.done()

    @property
    def jobs_ended(self) -> bool:
        """Whether every job has arrived, and completed or been missed."""
        book = self._episode.game.book
        return not any(book.open) and max(book.arrivals, default=0) <= self.tick

    def view(self, seat: str) -> View:
        self._check([seat])
        return self._episode.view(self._episode.game.by_name[seat].index)

    def step(self, orders: Mapping[str, Order | Sequence[Order]] | None = None) -> dict[str, float]:
        """Play a tick, with these orders in place of those seats' strategies. Returns each seat's dollars."""
        self._check(orders or {})
        given = {seat: checked(own) for seat, own in (orders or {}).items()}
        gains = self._play(self._with_rivals(given))
        return {seat: gain / MICROS for seat, gain in zip(self._strategies, gains)}

    def _with_rivals(self, given: Mapping[str, list[Order]]) -> list[list[Order]]:
        asked = self._episode.ask([None if seat in given else own.act for seat, own in self._strategies.items()])
        return [given.get(seat, own) for seat, own in zip(self._strategies, asked)]

    def _play(self, orders: list[list[Order]]) -> list[int]:
        gains = self._episode.step(orders)
        if self._rows is not None:
            note_tick(self._rows, self._episode, orders, gains)
        return gains

    def run(self, until: int | None = None) -> "Match":
        """Let the strategies play up to a tick, or to the end."""
        acts: list[Any] = [strategy.act for strategy in self._strategies.values()]
        for _ in range(self.tick, self.scenario.ticks if until is None else min(until, self.scenario.ticks)):
            self._play(self._episode.ask(acts))
        return self

    def fork(self) -> "Match":
        """An independent copy that will meet the same luck."""
        rows = None if self._rows is None else defaultdict(list, {name: [*own] for name, own in self._rows.items()})
        return copy.deepcopy(self, {id(self.scenario): self.scenario, id(self._rows): rows})

    def itemise(self, seat: str) -> dict[str, float]:
        """A seat's dollars by kind since this was last called."""
        self._check([seat])
        return self._episode.itemise(self._episode.game.by_name[seat].index)

    def scores(self) -> dict[str, float]:
        """So far: each seat's dollars, and welfare, job_welfare, house, mean_price and utilization."""
        game = self._episode.game
        return {seat.name: seat.statement() / MICROS for seat in game.seats} | market_figures(game)

    def result(self) -> Result:
        game = self._episode.game
        rows = {name: [*own] for name, own in (self._rows or {}).items()} | closing_rows(game, self._names)
        summary = summarise(game, self._names)
        for hosted in (own for own in game.services if own is not None):
            summary["warnings"] += caveats(hosted.pool.name, hosted.model, hosted.hosting.engine, tp=hosted.tp)
        for seat, own in self._strategies.items():
            if isinstance(usage := getattr(getattr(own, "strategy", own), "usage", None), Counter):
                summary.setdefault("usage", {})[seat] = dict(usage)
        if any(name.partition(":")[0] in tuned() for name in self._names.values()):
            summary["warnings"] += untuned_note(game.exchange.mechanism_name, game.exchange.auctioneers[0])
        return Result(self.scenario, summary, rows)


def play(scenario: ScenarioLike = "baseline", seed: int = 0, seats: Seating | None = None, **options: Any) -> Result:
    """Play a whole episode. It takes the arguments of Match."""
    return Match(scenario, seed, seats, **options).run().result()
