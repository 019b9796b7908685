"""Going back into a finished episode, and asking what would have happened."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agents.analysis.evaluation import interval
from agents.catalogue import Recipe, names, recipe
from agents.global_generators import GlobalGenerators
from agents.match import Match, Seated, Seating
from market_env.clearing.resolving import MechanismLike
from market_env.engine.game import ENV_VERSION
from market_env.orders import Order
from market_env.plots.numbers import money, money_with_interval, with_interval
from market_env.plots.page import notebook_html
from market_env.records.result import Result, StoredSeating, older_rules
from market_env.records.wording import order_words
from market_env.views.market import View
from scenarios.errors import InputError

log = logging.getLogger(__name__)
FUTURES = 40


class recorded_orders:
    """Stands in for a strategy that a stored record names but does not hold."""

    def __init__(self, by_tick: Sequence[list[Order]]) -> None:
        self.by_tick = by_tick

    def act(self, view: View) -> list[Order]:
        """What the seat gave in that tick of the record."""
        return self.by_tick[view.tick] if view.tick < len(self.by_tick) else []

    def __deepcopy__(self, _: object) -> "recorded_orders":
        return self


Given = list[dict[str, list[Order]]]  # every seat's orders, by tick


def _seatings(result: Result, given: Given, known: Seating, begin: Callable[[Seating], Match]) -> list[Seated]:
    """Who had each seat. A stored record holds no code, so only bundled strategies can be seated again."""
    stored = result.seatings or _unrecorded_seatings(result, given, begin)
    seatings = []
    for position, seating in enumerate(stored):
        seat = seating.seat
        if seat in known:
            continue
        if result.players:
            strategy = result.players["recipes"][position]
        elif seating.script in names():
            strategy = Recipe(str(seating.script), seating.params, seating.name)
        else:
            message = "The record does not hold %s, so %s repeats its recorded orders. Pass it in seats."
            log.warning(message, seating.name, seat)
            strategy = recipe(recorded_orders([orders[seat] for orders in given]))
        seatings.append(Seated(seating.tick, seat, strategy))
    return seatings + [Seated(0, seat, recipe(strategy)) for seat, strategy in known.items()]


def _unrecorded_seatings(result: Result, given: Given, begin: Callable[[Seating], Match]) -> list[StoredSeating]:
    """Before format 4 a record has only names. Where a name is the scenario's own, its orders show who played."""
    named = {seat: outcome["strategy"] for seat, outcome in result.summary["seats"].items()}
    specs = result.scenario.seats
    own_code = result.summary.get("not_bundled", ())
    as_scenario = [seat for seat in named if named[seat] == specs[seat].strategy and seat not in own_code]
    in_doubt = {seat: named[seat] for seat in as_scenario if specs[seat].params or specs[seat].shift}
    if in_doubt:
        scripted, by_name = (_agreeing_ticks(begin(seats), given, in_doubt) for seats in ({}, in_doubt))
        as_scenario = [seat for seat in as_scenario if scripted[seat] >= by_name[seat]]
    seatings = []
    for seat in [seat for seat in named if seat not in as_scenario]:
        is_bundled = named[seat].partition(":")[0] in names() and seat not in own_code
        script = named[seat].partition(":")[0] if is_bundled else None
        params = dict(recipe(named[seat]).params) if is_bundled else {}
        seatings.append(StoredSeating(tick=0, seat=seat, name=named[seat], script=script, params=params))
    return seatings


def _agreeing_ticks(match: Match, given: Given, seats: Collection[str]) -> Counter[str]:
    """By seat, the ticks in which its strategy would have given the recorded orders."""
    agreeing: Counter[str] = Counter()
    for orders in given:
        for seat in seats:
            agreeing[seat] += [order.to_json() for order in match.orders(seat)] == [o.to_json() for o in orders[seat]]
        match.step(orders)
    return agreeing


def match_at(
    result: Result, tick: int, seats: Seating | None = None, mechanism: MechanismLike = None, **options: Any
) -> Match:
    """The recorded orders are played up to that tick, and the strategies watch, so that they have their memory.

    `seats` gives strategies that a stored record lacks, and `mechanism` and `serving_backend` likewise. Raises
    InputError if today's rules would play it differently.
    """
    given = result.given_orders()
    if not 0 <= tick <= len(given):
        raise InputError(f"the episode's ticks run from 0 to {len(given)}, so there is no tick {tick}")
    if given and result.holdings.empty:
        raise InputError("it was played with record=False, so its orders are not known")
    options = {"serving_backend": result.players.get("backend"), "redraws": result.redraws()} | options
    scenario = result.scenario_under(mechanism)

    def begin(seating: Seating) -> Match:
        return Match(scenario, result.summary["seed"], seating, **options)

    seatings = _seatings(result, given, seats or {}, begin)
    match = begin({seated.seat: seated.recipe for seated in seatings if seated.tick == 0})
    for seated in seatings:
        if seated.tick:
            match.seat(seated.seat, seated.recipe, seated.tick)
    for orders in given[:tick]:
        for seat in orders:
            match.orders(seat)
        match.step(orders)
    recorded = result.holdings[result.holdings.tick < tick].groupby("seat").reward.sum()
    scores = match.scores()
    if any(abs(scores[str(seat)] - dollars) > 1e-3 for seat, dollars in recorded.items()):
        if result.env_version != ENV_VERSION:
            raise InputError(older_rules(result.env_version))
        raise InputError("its orders now give another result; give the mechanism and serving backend that it had")
    return match


@dataclass(repr=False)
class WhatIf:
    """Dollars by the episode's end, with the change less without it. `gain` is the first changed seat's."""

    seat: str
    tick: int
    gain: float
    gain_ci95: list[float]
    in_this_future: float  # in the future that the episode itself had
    gains: pd.DataFrame  # by future: each seat, and welfare
    refusals: list[str]  # of the orders that were put in

    def table(self) -> pd.DataFrame:
        """Everyone's mean gain, with its interval."""
        rows = [(name, with_interval(gains.mean(), interval(gains))) for name, gains in self.gains.items()]
        return pd.DataFrame(rows, columns=["who", "gain ($)"])

    def __repr__(self) -> str:
        refused = [f"In tick {self.tick}, {refusal}." for refusal in self.refusals]
        gains = (
            f"From tick {self.tick}, over {len(self.gains)} futures, {self.seat} gains "
            f"{money_with_interval(self.gain, self.gain_ci95)}. "
            f"In the episode's own future it gains {money(self.in_this_future, 2)}."
        )
        return " ".join([*refused, gains])

    def _repr_html_(self) -> str:
        return notebook_html(repr(self), self.table())


def what_if(
    match: Match,
    *,
    orders: Mapping[str, Order | Sequence[Order]] | None = None,
    seats: Seating | None = None,
    futures: int = FUTURES,
) -> WhatIf:
    """Play on from a match with and without a change, on each of many futures. The match is left as it is.

    Args:
        match: As it stands when the change is made.
        orders: By seat, orders that take the place of its own in this one tick.
        seats: By seat, a strategy that takes it from here on.
        futures: How many to draw. Each is played with and without the change.

    Returns:
        The gains in dollars, with their 95% interval.

    Raises:
        InputError: If nothing is changed, the episode is over, or the match does not play the same way twice.
    """
    changed = [*(orders or {}), *(seats or {})]
    if not changed or match.done or futures < 2:
        raise InputError("what_if needs other orders or seats, a tick that is still to be played, and two futures")
    for seat in changed:
        match.position(seat)

    def scores_on(seed: int | None, is_changed: bool) -> dict[str, float]:
        # A strategy that draws from a global generator gets the same draws in both branches.
        with GlobalGenerators(abs(seed or 0)).in_place():
            branch = match.fork(seats if is_changed else None, seed, record=False)
            if is_changed:
                for seat in orders or {}:
                    branch.orders(seat)  # so that a strategy with memory still sees the tick
                branch.step(orders)
            return branch.run().scores()

    def gains_on(seed: int | None) -> dict[str, float]:
        without, with_change = scores_on(seed, False), scores_on(seed, True)
        return {name: with_change[name] - without[name] for name in (*match.scenario.seats, "welfare")}

    if scores_on(None, False) != scores_on(None, False):
        raise InputError(
            "two unchanged forks of this match end differently, so a gain would mean nothing. A strategy or mechanism "
            "keeps state outside its object, or uses the clock or an unseeded generator; keep that state on self"
        )
    # Below zero, so that no future repeats the draws of an episode's own seed.
    gains = pd.DataFrame([gains_on(-1 - future) for future in range(futures)])
    seat = changed[0]
    mean, refusals = float(gains[seat].mean()), _refusals(match, orders or {})
    return WhatIf(seat, match.tick, mean, interval(gains[seat]), gains_on(None)[seat], gains, refusals)


def _refusals(match: Match, orders: Mapping[str, Order | Sequence[Order]]) -> list[str]:
    branch = match.fork(record=False)
    with GlobalGenerators(0).in_place():
        branch.step(orders)
    return [
        f"{seat.name}'s {order_words(order.to_json())} is refused: {text.partition(': ')[2]}"
        for seat in map(branch.game.by_name.__getitem__, orders)
        for order, text in zip(seat.refused, seat.refusals)
    ]
