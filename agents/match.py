"""Strategies at their seats, playing an episode."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agents.catalogue import Recipe, StrategyLike, names, recipe, takes_live_views
from agents.games.references import references_of
from agents.strategy import Strategy, notes_of
from agents.tuned import tuned, tuning_for, untuned_notes
from market_env.clearing.resolving import MechanismLike, mechanism_of, under
from market_env.engine.episode import Episode
from market_env.engine.game import Game
from market_env.orders import Order, checked
from market_env.records.recording import Recorder, closing_rows, job_placements
from market_env.records.result import Result, StoredSeating
from market_env.records.summary import market_figures, summarise
from market_env.serving.backend import Backend
from market_env.serving.caveats import caveats
from market_env.views.graph import live_graph
from market_env.views.market import View
from scenarios.errors import InputError, unknown
from scenarios.loading import ScenarioLike, load
from scenarios.randomness import Redraws
from scenarios.schema.scenario import role_of
from scenarios.units import MICROS

if TYPE_CHECKING:
    import networkx as nx

Seating = Mapping[str, StrategyLike]


@dataclass(frozen=True)
class Seated:
    """A strategy that has a seat from some tick on. `revision` is that of its files when it took the seat."""

    tick: int
    seat: str
    recipe: Recipe
    revision: object = None


class Match:
    """An episode that you can step by hand.

    Args:
        scenario: A bundled name, a YAML file or a Scenario.
        seed: Fixes every random draw.
        seats: By seat, a strategy. The others play the scenario's.
        mechanism: A name, a file, a function or a class, in place of the scenario's.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        serving_backend: Makes what simulates each service, in place of the scenario's.
        record: False is quicker, and keeps only the summary and the seats and jobs tables.
        redraws: What `fork(seed=...)` has done so far.

    Raises:
        InputError: For a bad scenario, or an unknown seat or strategy.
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
        redraws: Redraws = (),
    ) -> None:
        self.scenario = under(load(scenario, overrides), mechanism)
        self.seed = int(seed)
        self._positions = {seat: position for position, seat in enumerate(self.scenario.seats)}
        self._serving_backend = serving_backend
        self._check(seats or {})
        self._episode = Episode(Game(self.scenario, self.seed, serving_backend, record, redraws))
        self._recorder = Recorder() if record else None
        self._asked: dict[str, list[Order]] = {}  # in this tick
        self._strategies: dict[str, Strategy] = {}
        self._is_live = [False] * len(self._positions)  # by position, whether a live view will do
        self.latest_orders: list[list[Order]] = []  # by position
        self._seated: list[Seated] = []  # for each seat, in the order of their ticks
        self._names = {seat: spec.strategy for seat, spec in self.scenario.seats.items()}  # for the tables
        self._tuning = tuning_for(self.scenario)
        for seat in self.scenario.seats:
            if seats and seat in seats:
                self.seat(seat, seats[seat])
            else:
                self._seat_script(seat)

    def seat(self, seat: str, strategy: StrategyLike, from_tick: int | None = None) -> None:
        """Give a seat to a strategy, from this tick or a later one. One that has the seat already goes on as it was."""
        self._check([seat])
        given = recipe(strategy)
        self._take(Seated(self.tick if from_tick is None else from_tick, seat, given, given.revision()))
        self._names[seat] = given.name

    def _seat_script(self, seat: str) -> None:
        """The strategy that the scenario names. Only bundled ones, so that opening a scenario runs no one's code."""
        spec = self.scenario.seats[seat]
        scripts = [(0, spec.strategy, spec.params)]
        if spec.shift is not None:
            scripts.append((spec.shift.tick, spec.shift.strategy, spec.shift.params))
        try:
            for tick, name, params in scripts:
                if name not in names():
                    raise InputError(unknown("strategy", name, names()))
                self._take(Seated(tick, seat, Recipe(name, params, label=spec.strategy)))
        except InputError as error:
            raise InputError(f"{self.scenario.source}: seats.{seat}.strategy: {error}") from None

    def _take(self, new: Seated) -> None:
        seat = new.seat
        if seat in self._strategies:
            latest = [seated for seated in self._seated if seated.seat == seat][-1]
            if latest.tick <= new.tick and self._plays_alike(latest, new):
                return
            self._seated = [seated for seated in self._seated if seated.seat != seat or seated.tick < new.tick]
        strategy = new.recipe.make(seat, self._tuning, self.seed)
        if new.tick > self.tick:
            strategy = _Shifting(self._strategies[seat], new.tick, strategy)
        else:
            self._asked.pop(seat, None)
        self._seated.append(new)
        self._strategies[seat] = strategy
        # A recorded tick shows each view to the strategy's notes too, so then a live one saves nothing.
        self._is_live[self._positions[seat]] = self._recorder is None and takes_live_views(strategy)

    def _plays_alike(self, one: Seated, other: Seated) -> bool:
        is_same_code = (one.recipe.source, one.revision) == (other.recipe.source, other.revision)
        return is_same_code and self._settings(one) == self._settings(other)

    def _settings(self, seated: Seated) -> dict[str, float]:
        return seated.recipe.settings(role_of(seated.seat), self._tuning)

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
    def episode(self) -> Episode:
        """The game with its views, for the environments to read."""
        return self._episode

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
        by_position = self._episode.ask(acts, self._is_live)
        for position, listed in zip(positions, orders):
            by_position[position] = listed
        return self._play(by_position, acts)

    def _play(self, orders: list[list[Order]], acts: Sequence[Any]) -> list[int]:
        """`acts` has None for each seat whose strategy was not asked just now."""
        recorder = self._recorder
        if recorder is not None and not self.done:
            for (seat, strategy), act in zip(self._strategies.items(), acts):
                if act is not None or seat in self._asked:
                    recorder.add_notes(self.tick, seat, notes_of(strategy, self.view(seat)))
            recorder.open_tick(self.game)
        gains = self._episode.step(orders)
        self._asked = {}
        self.latest_orders = orders
        if recorder is not None:
            recorder.close_tick(self.game, orders, gains)
        return gains

    def run(self, until: int | None = None) -> "Match":
        """Let the strategies play up to a tick, or to the end."""
        acts: list[Any] = [strategy.act for strategy in self._strategies.values()]
        end_tick = self.scenario.ticks if until is None else min(until, self.scenario.ticks)
        for _ in range(self.tick, end_tick):
            if self._asked:
                self.step()
            else:
                self._play(self._episode.ask(acts, self._is_live), acts)
        return self

    def fork(self, seats: Seating | None = None, seed: int | None = None, *, record: bool = True) -> "Match":
        """An independent copy.

        Args:
            seats: New strategies for some seats, from this tick.
            seed: Gives other random draws from the next tick on. Work that has been announced still comes.
            record: False stops the copy from recording, which is quicker.

        Raises:
            InputError: If a strategy's file holds something that cannot be copied, such as an open file.
        """
        self._check(seats or {})
        # These never change, so the copy shares them.
        shared: dict[int, Any] = {
            id(kept): kept for kept in (self.scenario, self._serving_backend, self.latest_orders, *self._seated)
        }
        if seed is not None:
            shared[id(self._episode)] = self._redrawn(int(seed), record)
        if not record:
            shared[id(self._recorder)] = None
        twin = copy.deepcopy(self, shared)
        twin._is_live = [twin._recorder is None and takes_live_views(player) for player in twin._strategies.values()]
        for seat, strategy in (seats or {}).items():
            twin.seat(seat, strategy)
        return twin

    def _redrawn(self, seed: int, record: bool) -> Episode:
        """A new game whose random draws are the same so far, brought to this tick by the same orders."""
        if self._recorder is None:
            raise InputError("a fork with a seed plays the past again, so its match must be made with record=True")
        redraws = (*(pair for pair in self.game.redraws if pair[0] <= self.tick), (self.tick + 1, seed))
        episode = Episode(Game(self.scenario, self.seed, self._serving_backend, record, redraws))
        for orders in self._recorder.history:
            episode.step(orders)
        episode.itemised = copy.deepcopy(self._episode.itemised)
        return episode

    def take_seat(self, seat: str) -> Any:
        """A widget in which you play that seat from here, on a copy of this match, beside its strategy."""
        from agents.analysis.playing import SeatWidget

        return SeatWidget(self, seat)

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
        rows = dict(copy.deepcopy(self._recorder or Recorder()).rows) | closing_rows(self.game, self._names)
        rows["placements"] = rows.get("placements", []) + job_placements(self.game)
        summary = summarise(self.game, self._names)
        if own_code := [seated.seat for seated in self._seated if seated.recipe.source not in names()]:
            summary["not_bundled"] = list(dict.fromkeys(own_code))
        summary["warnings"] += self._warnings()
        for seat, strategy in self._strategies.items():
            usage = getattr(getattr(strategy, "strategy", strategy), "usage", None)  # a file's strategy is wrapped
            if isinstance(usage, Counter):
                summary.setdefault("usage", {})[seat] = dict(usage)
        result = Result(self.scenario, summary, rows)
        result.seatings = [self._stored(seated) for seated in self._seated]
        result.references = references_of(self.scenario) if self._recorder else {}
        result.players = {"recipes": [seated.recipe for seated in self._seated], "backend": self._serving_backend}
        return result

    def _stored(self, seated: Seated) -> StoredSeating:
        source = seated.recipe.source
        return StoredSeating(
            tick=seated.tick,
            seat=seated.seat,
            name=seated.recipe.name,
            script=source if source in names() else None,
            params=self._settings(seated),
        )

    def _warnings(self) -> list[str]:
        warnings = []
        for service in self.game.services:
            if service is not None:
                warnings += caveats(service.pool.name, service.model, service.hosting.engine, tp=service.tp)
        if any(name.partition(":")[0] in tuned() for name in self._names.values()):
            warnings += untuned_notes(mechanism_of(self.scenario))
        return warnings


def play(scenario: ScenarioLike = "baseline", seed: int = 0, seats: Seating | None = None, **options: Any) -> Result:
    """Play a whole episode.

    Args:
        scenario: A bundled name, a YAML file or a Scenario.
        seed: Fixes every random draw.
        seats: By seat, a strategy. The others play the scenario's.
        **options: Those of `Match`.

    Returns:
        The episode's summary and tables. Money is in dollars.

    Raises:
        InputError: As `Match` does.
    """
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

    def notes(self, view: View) -> dict[str, float | str]:
        """The notes of whichever has the seat now."""
        return notes_of(self.before if view.tick < self.tick else self.after, view)
