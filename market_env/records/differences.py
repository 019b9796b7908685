"""Where two episodes part: the first orders that differ in meaning, and what tells the two apart."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from market_env.plots.tables import Tables
from market_env.records.wording import order_words

# Left out, the pool of these is the first. Any other order without one means every pool, or the first that suits a job.
FIRST_POOL_BY_DEFAULT = (
    "bid_for_capacity", "return_to_spot", "post_offer", "propose_swap", "buy_forward", "sell_forward", "buy_block",
    "cover_teams",
)  # fmt: skip


@dataclass(frozen=True)
class Parting:
    """`orders` has a seat, a side (0 or 1) and an order, for each that only one side gave in that tick."""

    tick: int
    orders: list[tuple[str, int, str]]


def _meaning(text: str, pools: list[str]) -> str:
    order = json.loads(text)
    if order["type"] in FIRST_POOL_BY_DEFAULT and (len(pools) == 1 or not order.get("job")):
        order["pool"] = order["pool"] or pools[0]
    return order_words(order)


def _orders_by_tick(tables: Tables) -> dict[int, Counter[tuple[str, str]]]:
    pools = list(tables.scenario.pools)
    by_tick: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
    for row in tables.rows("orders"):
        by_tick[row["tick"]][row["seat"], _meaning(row["order"], pools)] += 1
    return by_tick


def parting(one: Tables, other: Tables) -> Parting | None:
    """The first tick, of those that both played, in which orders differ to the cent, or else rewards do."""
    orders = [_orders_by_tick(side) for side in (one, other)]
    rewards: list[dict[int, dict[str, Any]]] = [defaultdict(dict), defaultdict(dict)]
    for by_tick, side in zip(rewards, (one, other)):
        for row in side.rows("holdings"):
            by_tick[row["tick"]][row["seat"]] = round(row["reward"], 2)
    for tick in sorted(rewards[0].keys() & rewards[1].keys()):
        only = [
            (seat, side, words)
            for side in (0, 1)
            for seat, words in (orders[side][tick] - orders[1 - side][tick]).elements()
        ]
        if only or rewards[0][tick] != rewards[1][tick]:
            return Parting(int(tick), sorted(only, key=lambda row: row[:2]))
    return None


def side_names(one: Tables, other: Tables) -> list[str]:
    """A and B, each with whatever sets it apart."""
    marks: list[list[str]] = [[], []]
    for key, words in (("scenario", "{}"), ("seed", "seed {}"), ("mechanism", "{}")):
        if one.summary[key] != other.summary[key]:
            for mark, side in zip(marks, (one, other)):
                mark.append(words.format(side.summary[key]))
    players = [{seat["seat"]: seat["strategy"] for seat in side.rows("seats")} for side in (one, other)]
    for seat in [seat for seat in players[0] if players[1].get(seat, players[0][seat]) != players[0][seat]][:2]:
        for mark, by_seat in zip(marks, players):
            mark.append(f"{by_seat[seat]} as {seat}")
    return [f"{letter} ({', '.join(mark)})" if mark else letter for letter, mark in zip("AB", marks)]
