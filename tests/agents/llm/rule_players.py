"""Simple players for the tasks: one small rule that reads either the view or only its text, and random orders."""

import math
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace

from agents.llm import read_orders, text_view
from agents.llm.text import TABLES
from agents.order_fields import CHOICES, TYPES, open_orders, parameters


def rule(seen, ticks_left):
    for job in (job for job in seen["jobs"] if job.ready and job.slack_s >= 0):
        price = job.value_per_gpu_hour * (1.0 if job.status == "running" else 0.7)
        yield {"type": "bid_for_capacity", "gpus": job.gpus, "price": price, "job": job.name}
    for own in seen["service"]:
        replicas = min(math.ceil(1.3 * own.arrival_rate / own.replica_requests_per_s), own.max_replicas) or 1
        yield {"type": "bid_for_capacity", "gpus": replicas * own.gpus_per_replica, "price": 6}
    for node in seen["nodes"]:
        level = node.cooling + (node.temperature_c > 84) - (node.temperature_c < 68)
        yield {"type": "set_cooling", "level": min(max(level, 0), 3), "node": node.index}
        yield from [{"type": "maintain", "node": node.index}] * node.failed
    yield from ({"type": "change_seats", "tool": own.name, "seats": -own.inactive} for own in seen["tools"])
    for own in seen["organisation"] if seen["tiers"] else ():
        if own.weekly_burn * ticks_left > own.remaining:
            yield {"type": "route_traffic", "source": "premium", "target": "standard", "share": 0.3}


def cell(text):
    try:
        return float(text)
    except ValueError:
        return {"yes": True, "no": False}.get(text, text)


def parsed(text):
    """The tables of a text view, and the ticks left."""
    opening, *blocks = text.split("\n\n")
    seen = {name: [] for name in TABLES}
    for header, *rows in map(str.splitlines, blocks):
        name, _, columns = header.partition(": ")
        seen[name] = [
            SimpleNamespace(**dict(zip(columns.split(), map(cell, row.split())))) for row in rows if row[0] != "."
        ]
    return seen, int(opening.split()[3])


class FromView:
    def act(self, view):
        seen = {name: table.rows(view) for name, table in TABLES.items()}
        return read_orders(list(rule(seen, view.ticks_left)))[0]


class FromText:
    def act(self, view):
        return read_orders(list(rule(*parsed(text_view(view)))))[0]


@dataclass
class RandomOrders:
    """Up to six well-formed orders a tick, with names from the view and numbers on a log scale."""

    seed: int = 0

    def act(self, view):
        rng = Random(f"{self.seed}/{view.tick}")
        named = {"job": "jobs", "pool": "pools", "tool": "tools", "source": "tiers", "target": "tiers", "team": "teams"}

        def value(key):
            if key in TYPES["string"]:
                return rng.choice(
                    CHOICES.get(key) or [own.name for own in TABLES[named.get(key, "rivals")].rows(view)] or ["x"]
                )
            if key in TYPES["boolean"]:
                return rng.random() < 0.5
            if key == "seats":
                return rng.randint(-100, 100)
            return rng.randint(0, 3 if key == "level" else 8) if key in TYPES["integer"] else 2 ** rng.uniform(-3, 4)

        orders = [
            {"type": name}
            | {
                key: value(key)
                for key, own in parameters(name).items()
                if own.default is own.empty or rng.random() < 0.5
            }
            for name in rng.choices(open_orders(view), k=rng.randint(1, 6))
        ]
        return read_orders(orders)[0]
