"""Going back into a finished episode, and asking what would have happened."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agents.analysis.evaluation import interval
from agents.catalogue import StrategyLike, names
from agents.match import Match, Seating
from market_env.game import ENV_VERSION
from market_env.market.resolving import MechanismLike
from market_env.orders import Order
from market_env.plots.numbers import with_interval
from market_env.plots.page import notebook_html
from market_env.records.result import Result, older_rules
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


def _stored_seating(result: Result, given: list[dict[str, list[Order]]], known: Seating) -> dict[str, StrategyLike]:
    """A record holds no code, so only bundled strategies can be seated again."""
    seating: dict[str, StrategyLike] = {}
    for seat, outcome in result.summary["seats"].items():
        name = outcome["strategy"]
        is_bundled = name.partition(":")[0] in names() and seat not in result.summary.get("not_bundled", ())
        if not is_bundled and seat not in known:
            log.warning("The record does not hold %s, so %s repeats its recorded orders. Pass it in seats.", name, seat)
            seating[seat] = recorded_orders([orders[seat] for orders in given])
        elif name != result.scenario.seats[seat].strategy:
            seating[seat] = name
    return seating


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
    players = result.players or {"seats": _stored_seating(result, given, seats or {})}
    arguments: dict[str, Any] = players | {"seats": {**players["seats"], **(seats or {})}} | options
    match = Match(result.scenario_under(mechanism), result.summary["seed"], redraws=result.redraws(), **arguments)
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
    on_this_luck: float  # in the future that the episode itself had
    gains: pd.DataFrame  # by future: each seat, and welfare

    def table(self) -> pd.DataFrame:
        """Everyone's mean gain, with its interval."""
        rows = [(name, with_interval(gains.mean(), interval(gains))) for name, gains in self.gains.items()]
        return pd.DataFrame(rows, columns=["who", "gain ($)"])

    def __repr__(self) -> str:
        return (
            f"From tick {self.tick}, over {len(self.gains)} futures, {self.seat} gains "
            f"${with_interval(self.gain, self.gain_ci95)}. "
            f"On the episode's own luck it gains ${self.on_this_luck:z,.2f}."
        )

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

    `orders` take the place of those seats' orders in this one tick. `seats` take those seats from here on.
    """
    changed = [*(orders or {}), *(seats or {})]
    if not changed or match.done or futures < 2:
        raise InputError("what_if needs other orders or seats, a tick that is still to be played, and two futures")
    for seat in changed:
        match.position(seat)

    def gains_on(seed: int | None) -> dict[str, float]:
        without = match.fork(seed=seed, record=False).run().scores()
        branch = match.fork(seats, seed, record=False)
        for seat in orders or {}:
            branch.orders(seat)  # so that a strategy with memory still sees the tick
        branch.step(orders)
        with_change = branch.run().scores()
        return {name: with_change[name] - without[name] for name in (*match.scenario.seats, "welfare")}

    # Below zero, so that no future repeats the draws of an episode's own seed.
    gains = pd.DataFrame([gains_on(-1 - future) for future in range(futures)])
    seat = changed[0]
    return WhatIf(seat, match.tick, float(gains[seat].mean()), interval(gains[seat]), gains_on(None)[seat], gains)
