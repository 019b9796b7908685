"""Strategies at their seats, playing an episode."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agents.catalogue import Recipe, StrategyLike, names, recipe
from agents.strategy import Strategy
from agents.tuned import tuned, tuning_for, untuned_notes
from market_env.episode import Episode
from market_env.game import Game
from market_env.market.resolving import MechanismLike, mechanism_of, under
from market_env.orders import Order, checked
from market_env.records.recording import Rows, closing_rows, market_figures, note_tick, summarise
from market_env.records.result import Result
from market_env.serving.backend import Backend
from market_env.serving.caveats import caveats
from market_env.views.graph import live_graph
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario
from scenarios.units import MICROS

if TYPE_CHECKING:
    import networkx as nx

Seating = Mapping[str, StrategyLike]


class Match:
    """An episode that you can step by hand. Seats left out of `seats` play the scenario's strategy.

    `mechanism` is a name, a file, a function or a class, and `overrides` changes the scenario's fields.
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
        self.scenario = under(load(scenario, overrides), mechanism)
        self.seed = int(seed)
        self._positions = {seat: position for position, seat in enumerate(self.scenario.seats)}
        recipes = {seat: recipe(given) for seat, given in (seats or {}).items()}
        self._check(recipes)
        self._episode = Episode(Game(self.scenario, self.seed, serving_backend, record))
        self._strategies: dict[str, Strategy] = {}
        self._names: dict[str, str] = {}
        tuning = tuning_for(self.scenario)
        for seat, spec in self.scenario.seats.items():
            if seat in recipes:
                self._strategies[seat] = recipes[seat].make(seat, tuning, seed)
                self._names[seat] = recipes[seat].name
            else:
                self._strategies[seat] = _scripted(self.scenario, seat, tuning, seed)
                self._names[seat] = spec.strategy
        self._asked: dict[str, list[Order]] = {}  # in this tick
        self._rows: Rows | None = defaultdict(list) if record else None

    def _check(self, seats: Iterable[str]) -> None:
        for seat in seats:
            self.position(seat)

    def position(self, seat: str) -> int:
        """Among the scenario's seats. Raises InputError if there is no such seat."""
        if seat not in self._positions:
            raise InputError(f"{self.scenario.source}: {unknown('seat', seat, self.scenario.seats)}")
        return self._positions[seat]

    @property
    def game(self) -> Game:
        """The engine, with what no seat may see. It is there to be read, and its parts may change between releases."""
        return self._episode.game

    @property
    def tick(self) -> int:
        """The tick that is played next."""
        return self._episode.game.tick

    @property
    def done(self) -> bool:
        """Whether the last tick has been played."""
        return self._episode.game.done()

    def view(self, seat: str) -> View:
        """What that seat sees in this tick."""
        return self._episode.view(self.position(seat))

    def orders(self, seat: str) -> list[Order]:
        """What that seat's strategy would give in this tick. It is asked at most once a tick.

        So `match.step({seat: match.orders(seat) + mine})` plays the strategy's orders with yours on top.
        """
        if seat not in self._asked:
            view = self.view(seat)
            if self.done:
                raise InputError("the episode is over; reset it")
            self._asked[seat] = checked(self._strategies[seat].act(view))
        return list(self._asked[seat])

    def step(self, orders: Mapping[str, Order | Sequence[Order]] | None = None) -> dict[str, float]:
        """Play a tick, with these orders in place of those seats' strategies. Returns each seat's dollars."""
        self._check(orders or {})
        given = self._asked | {seat: checked(listed) for seat, listed in (orders or {}).items()}
        gains = self.play_tick([self._positions[seat] for seat in given], list(given.values()))
        return {seat: gain / MICROS for seat, gain in zip(self._strategies, gains)}

    def play_tick(self, positions: Sequence[int], orders: Sequence[list[Order]]) -> list[int]:
        """A quicker `step`: checked orders for the seats at these positions, and every seat's gain in micro-dollars."""
        acts: list[Any] = [strategy.act for strategy in self._strategies.values()]
        for position in positions:
            acts[position] = None
        by_position = self._episode.ask(acts)
        for position, listed in zip(positions, orders):
            by_position[position] = listed
        return self._play(by_position)

    def _play(self, orders: list[list[Order]]) -> list[int]:
        gains = self._episode.step(orders)
        self._asked = {}
        if self._rows is not None:
            note_tick(self._rows, self._episode, orders, gains)
        return gains

    def run(self, until: int | None = None) -> "Match":
        """Let the strategies play up to a tick, or to the end."""
        acts: list[Any] = [strategy.act for strategy in self._strategies.values()]
        end_tick = self.scenario.ticks if until is None else min(until, self.scenario.ticks)
        for _ in range(self.tick, end_tick):
            if self._asked:
                self.step()
            else:
                self._play(self._episode.ask(acts))
        return self

    def fork(self) -> "Match":
        """An independent copy that will meet the same luck."""
        # The scenario and the rows so far never change, so the copy shares them.
        shared = {id(self.scenario): self.scenario, id(self._rows): self._copied_rows()}
        return copy.deepcopy(self, shared)

    def _copied_rows(self) -> Rows | None:
        if self._rows is None:
            return None
        return defaultdict(list, {table: list(rows) for table, rows in self._rows.items()})

    def job_graph(self, seat: str | None = None) -> "nx.DiGraph[str]":
        """The unfinished jobs of a seat, or of all, as they stand. See `View.job_graph`."""
        seats = list(self.scenario.seats) if seat is None else [seat]
        graph: nx.DiGraph[str] = live_graph([(name, self.view(name).jobs) for name in seats])
        return graph

    def itemise(self, seat: str) -> dict[str, float]:
        """A seat's dollars by kind since this was last called."""
        return self._episode.itemise(self.position(seat))

    def scores(self) -> dict[str, float]:
        """So far: each seat's dollars, and welfare, job_welfare, house, mean_price and utilization."""
        return {seat.name: seat.statement() / MICROS for seat in self.game.seats} | market_figures(self.game)

    def result(self) -> Result:
        """The episode so far, as a summary and tables."""
        rows = dict(self._copied_rows() or {}) | closing_rows(self.game, self._names)
        summary = summarise(self.game, self._names)
        summary["warnings"] += self._warnings()
        for seat, strategy in self._strategies.items():
            usage = getattr(getattr(strategy, "strategy", strategy), "usage", None)  # a file's strategy is wrapped
            if isinstance(usage, Counter):
                summary.setdefault("usage", {})[seat] = dict(usage)
        return Result(self.scenario, summary, rows)

    def _warnings(self) -> list[str]:
        warnings = []
        for service in self.game.services:
            if service is not None:
                warnings += caveats(service.pool.name, service.model, service.hosting.engine, tp=service.tp)
        if any(name.partition(":")[0] in tuned() for name in self._names.values()):
            warnings += untuned_notes(mechanism_of(self.scenario))
        return warnings


def play(scenario: ScenarioLike = "baseline", seed: int = 0, seats: Seating | None = None, **options: Any) -> Result:
    """Play a whole episode. It takes the arguments of Match."""
    return Match(scenario, seed, seats, **options).run().result()


class _Shifting:
    """Plays one strategy up to a tick, and another from there."""

    def __init__(self, before: Strategy, tick: int, after: Strategy) -> None:
        self.before = before
        self.tick = tick
        self.after = after

    def act(self, view: View) -> Sequence[Order] | None:
        """The orders of whichever has the seat now."""
        return (self.before if view.tick < self.tick else self.after).act(view)


def _scripted(scenario: Scenario, seat: str, tuning: str, seed: int) -> Strategy:
    """The strategy that the scenario names. Only bundled ones, so that opening a scenario runs no one's code."""

    def make(name: str, params: Mapping[str, float]) -> Strategy:
        try:
            if name not in names():
                raise InputError(unknown("strategy", name, names()))
            return Recipe(name, params).make(seat, tuning, seed)
        except InputError as error:
            raise InputError(f"{scenario.source}: seats.{seat}.strategy: {error}") from None

    spec = scenario.seats[seat]
    first = make(spec.strategy, spec.params)
    if spec.shift is None:
        return first
    return _Shifting(first, spec.shift.tick, make(spec.shift.strategy, spec.shift.params))
