"""One seat's tick as it can be read: its orders, what came of each, what it was told, and its ledger."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from market_env.plots.numbers import money
from market_env.plots.page import notebook_html
from market_env.plots.tables import Tables
from market_env.records.wording import KIND_WORDS, order_words, outcome_words
from scenarios.errors import InputError
from scenarios.units import MICROS

if TYPE_CHECKING:
    import pandas as pd


def told_orders(orders: "pd.DataFrame") -> "pd.DataFrame":
    """Rows of the `orders` table, with `order` and `outcome` in words, and the job that each names."""
    given = [json.loads(text) for text in orders.order]
    ends = zip(orders.filled_gpus, orders.filled_price, orders.refusal)
    return orders[["tick", "seat"]].assign(
        order=[order_words(order) for order in given],
        outcome=[outcome_words(order["type"], *end) for order, end in zip(given, ends)],
        job=[order.get("job") or "" for order in given],
    )


def entries(tables: Tables) -> "pd.DataFrame":
    """The ledger from each seat's side: dollars by tick, seat, kind and item. An owner's takes in its teams'."""
    import pandas as pd

    ledger = tables.ledger.astype({"micro_dollars": float})
    sides = pd.concat(
        [
            ledger.assign(seat=ledger.payee, dollars=ledger.micro_dollars / MICROS),
            ledger.assign(seat=ledger.payer, dollars=-ledger.micro_dollars / MICROS),
        ]
    )
    sides = sides[sides.seat.isin(list(tables.scenario.seats))]
    owners = {seat["seat"]: seat["owner"] for seat in tables.rows("seats") if seat["owner"]}
    of_teams = sides[sides.seat.isin(list(owners))]
    for_owners = of_teams.assign(seat=of_teams.seat.map(owners), item=of_teams.seat)
    by_line = pd.concat([sides, for_owners]).groupby(["tick", "seat", "kind", "item"], as_index=False)
    lines = by_line[["dollars"]].sum()
    return lines[lines.dollars.abs() > 1e-9]


@dataclass(repr=False)
class TickStory:
    """What `result.why(seat, tick)` gives. `reward` is the sum of the dollars in `ledger`."""

    seat: str
    tick: int
    reward: float
    orders: "pd.DataFrame"  # order and outcome
    events: list[str]
    ledger: "pd.DataFrame"  # kind, item and dollars

    def _heading(self) -> str:
        return f"In tick {self.tick}, {self.seat}'s reward was {money(self.reward, 2)}."

    def _lines(self) -> list[str]:
        lines = [f"{order}: {outcome}".removesuffix(": ") for order, outcome in self.orders.itertuples(index=False)]
        for kind, item, dollars in self.ledger.itertuples(index=False):
            lines.append(f"{money(dollars, 2)}: {KIND_WORDS[kind]}" + f" ({item})" * bool(item))
        return lines + self.events

    def __repr__(self) -> str:
        return "\n".join([self._heading(), *self._lines()])

    def _repr_html_(self) -> str:
        return notebook_html(self._heading(), self._lines())


def tick_story(tables: Tables, seat: str, tick: int) -> TickStory:
    """Raises InputError if that tick was not recorded."""

    def own(table: "pd.DataFrame") -> "pd.DataFrame":
        return table[(table.seat == seat) & (table.tick == tick)].reset_index(drop=True)

    if own(tables.holdings).empty:
        raise InputError(f"the record has no tick {tick} of a seat {seat!r}")
    messages = own(tables.messages)
    return TickStory(
        seat=seat,
        tick=tick,
        reward=float(own(tables.holdings).reward.iloc[0]),
        orders=told_orders(own(tables.orders))[["order", "outcome"]],
        events=list(messages.text[messages.kind == "event"]),
        ledger=own(entries(tables))[["kind", "item", "dollars"]],
    )
