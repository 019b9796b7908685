"""A seat's orders as a form, and the orders that a filled form stands for. Each control comes from an order's class."""

from collections.abc import Mapping, Sequence
from typing import Any

from agents.order_fields import CHOICES, KINDS, field_type, open_orders, parameters, summary
from market_env.orders import Order
from market_env.plots.numbers import money
from market_env.records.wording import span
from market_env.views.market import View
from scenarios.errors import InputError

ANY_POOL = "any"
Row = Mapping[str, Any]  # an order's type and arguments


def _names(view: View) -> dict[str, list[str]]:
    """The names that each argument of text can take in this tick."""
    pools = [pool.name for pool in view.pools]
    names = {"pool": pools, "give_pool": pools, "job": [job.name for job in view.jobs if job.ready]}
    if view.finops is not None:
        tiers = [tier.name for tier in view.finops.tiers]
        names |= {"team": [team.name for team in view.finops.teams], "source": tiers, "target": tiers}
        names["tool"] = [tool.name for tool in view.finops.tools]
    return names | {name: list(choices) for name, choices in CHOICES.items()}


def controls(view: View, orders: Sequence[Order]) -> dict[str, Any]:
    """For each order that the seat can give: what it does, and each argument with its choices, if it has a list."""
    names = _names(view)
    kinds = {}
    for kind in [*open_orders(view), *(type(order).__name__ for order in orders)]:
        fields = []
        for name, parameter in parameters(kind).items():
            choices = ["yes", "no"] if field_type(name)["type"] == "boolean" else names.get(name)
            if (kind, name) == ("bid_for_capacity", "pool"):
                choices = [*names["pool"], ANY_POOL]
            fields.append({"name": name, "choices": choices, "required": parameter.default is parameter.empty})
        kinds[kind] = {"summary": summary(kind), "fields": fields}
    return kinds


def rows_for(view: View, orders: Sequence[Order]) -> list[dict[str, Any]]:
    """Each order, and then a bid with no price for each ready job that none of them bids for."""
    rows = [order.to_json() for order in orders]
    bid_for = {row["job"] for row in rows if row["type"] == "bid_for_capacity"}
    rows += [
        {"type": "bid_for_capacity", "gpus": job.gpus, "price": None, "duration": 1, "job": job.name, "pool": job.pool}
        for job in view.jobs
        if job.ready and job.name not in bid_for
    ]
    hints = {
        job.name: f"worth {money(job.value_per_gpu_hour, 2)} a GPU-hour, "
        + (f"{span(job.slack_s)} of slack" if job.slack_s >= 0 else "already late")
        for job in view.jobs
    }
    return [row | {"hint": hints.get(row.get("job", ""), "")} for row in rows]


def _typed(name: str, typed: Any) -> Any:
    """What is typed is text. What was left alone keeps its exact value."""
    kind = field_type(name)["type"]
    if not isinstance(typed, str) or kind == "string":
        return typed
    if kind == "boolean":
        return typed == "yes"
    try:
        number = float(typed.strip().removeprefix("$"))
    except ValueError:
        raise InputError(f"{name} must be a number, got {typed!r}") from None
    return int(number) if kind == "integer" and number.is_integer() else number


def _any_pool(view: View, job_name: str | None, price: float) -> str:
    """One bid goes to one pool: the fastest whose last price it meets, or else the one where it comes nearest."""
    speeds = next((job.speeds for job in view.jobs if job.name == job_name), [1.0] * len(view.pools))
    ranked = [
        (min(price / max(pool.price, pool.reserve, 1e-9), 1.0), speed, pool.name)
        for pool, speed in zip(view.pools, speeds)
        if speed > 0
    ]
    return max(ranked, key=lambda entry: entry[:2])[2]


def label(row: Row) -> str:
    """Names a row in a message."""
    return f"{row['type']} for {row['job']}" if row.get("job") else str(row["type"])


def order_of(view: View, row: Row) -> Order | None:
    """None for a job's bid that has no price. Raises InputError, naming the row, for anything that is no order."""
    kind = row["type"]
    typed = {name: row.get(name) for name in parameters(kind)}
    filled = {name: value for name, value in typed.items() if value is not None and str(value).strip()}
    if kind == "bid_for_capacity" and "job" in filled and "price" not in filled:
        return None
    try:
        arguments = {name: _typed(name, value) for name, value in filled.items()}
        for name, parameter in parameters(kind).items():
            if parameter.default is parameter.empty and name not in arguments:
                raise InputError(f"give its {name}")
        if arguments.get("pool") == ANY_POOL:
            arguments["pool"] = _any_pool(view, arguments.get("job"), arguments["price"])
        order: Order = KINDS[kind](**arguments)
    except InputError as error:
        raise InputError(f"{label(row)}: {error}") from None
    return order
