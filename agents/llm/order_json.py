"""Orders as JSON: their schema, made from the classes, and a reader that says how to mend each bad one."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from market_env import orders as o
from market_env.engine.handlers import HANDLERS
from market_env.views.market import View
from scenarios.errors import InputError, unknown

MOST_ORDERS = 200  # in one decision
MOST_MENDS = 5
KINDS: dict[str, Any] = {name: kind for kind, name in o.ORDER_KINDS.items()}
SHAPE = 'Reply with one JSON object, {"orders": [{"type": "NAME", ...}, ...]}; an empty list does nothing.'
TOOL_SHAPE = (
    'Call the tool give_orders once for each tick, with orders such as [{"type": "NAME", ...}, ...]; an empty list '
    "does nothing. A reply with no call ends the episode, which then scores nothing."
)
CHOICES = {"power": o.POWER_LEVELS, "rule": o.PLACEMENT_RULES, "quantization_tier": o.QUANTIZATION_TIERS}
# Every other argument is a number.
TYPES = {
    "string": ("job", "pool", "give_pool", "holder", "team", "tool", "source", "target", *CHOICES),
    "boolean": ("interruptible", "prefill_decode_split", "priority_routing", "spanning_only"),
    "integer": (
        "duration", "expires_in", "offer", "window", "id", "nodes", "node", "level", "seats", "replicas", "batch_cap",
        "speculation_depth",
    ),
}  # fmt: skip
# The part of a view without which an order is of no use.
NEEDS = {
    "forwards": ("buy_forward", "sell_forward", "cancel_forward", "buy_block"),
    "cloud": ("rent_cloud",),
    "service": ("configure_service",),
    "pools": (
        "bid_for_capacity", "return_to_spot", "post_offer", "accept_offer", "propose_swap", "set_swap_floor",
        "inspect_market", "cover_teams",
    ),
}  # fmt: skip


@cache
def parameters(name: str) -> Mapping[str, inspect.Parameter]:
    """The arguments of the order with this name."""
    found = inspect.signature(KINDS[name]).parameters
    return {key: parameter for key, parameter in found.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD}


def usage(name: str) -> str:
    """Such as `allocate(power=low|normal|high, node?)`, where ? marks what may be left out."""
    words = []
    for key, parameter in parameters(name).items():
        word = key if parameter.default is parameter.empty else f"{key}?"
        if key in CHOICES:
            word += f"={'|'.join(CHOICES[key])}"
        words.append(word)
    return f"{name}({', '.join(words)})"


def open_orders(view: View) -> list[str]:
    """The orders that this seat has a use for."""
    useless = {name for part, names in NEEDS.items() if not getattr(view, part) for name in names}
    useless |= set() if view.role == "tenant" else {"schedule_job", "delay_job"}
    return [name for name, kind in KINDS.items() if view.role in HANDLERS[kind].roles and name not in useless]


def _field(key: str) -> dict[str, Any]:
    kind = next((kind for kind, keys in TYPES.items() if key in keys), "number")
    return {"type": kind} | ({"enum": list(CHOICES[key])} if key in CHOICES else {})


def summary(name: str) -> str:
    """What an order does, in the first line of its docstring."""
    return (KINDS[name].__doc__ or "").partition("\n")[0]


def order_schema(names: Iterable[str] = KINDS, strict: bool = False) -> dict[str, Any]:
    """The JSON Schema of `{"orders": [...]}`.

    Args:
        names: The orders to allow; by default all.
        strict: Every argument is required, and an optional one may be null. OpenAI enforces only such a schema.

    Returns:
        The schema, as a dict.
    """
    kinds = [_schema_of(name, strict) for name in names]
    orders = {"type": "array", "items": {"anyOf": kinds}, "maxItems": MOST_ORDERS}
    return {"type": "object", "properties": {"orders": orders}, "required": ["orders"], "additionalProperties": False}


def _schema_of(name: str, strict: bool) -> dict[str, Any]:
    properties: dict[str, Any] = {"type": {"type": "string", "const": name}}
    required = ["type"]
    for key, parameter in parameters(name).items():
        properties[key] = _field(key)
        if parameter.default is parameter.empty:
            required.append(key)
        elif strict:
            required.append(key)
            properties[key] = {"anyOf": [_field(key), {"type": "null"}]}
    return {
        "type": "object",
        "description": summary(name),
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _order(given: Any) -> o.Order:
    if not isinstance(given, dict) or not isinstance(given.get("type"), str):
        raise InputError('write it as an object with a "type", such as {"type": "inspect_market"}')
    name = given["type"]
    fields = {key: value for key, value in given.items() if key != "type" and value is not None}
    if name not in KINDS:
        raise InputError(unknown("type", name[:40], KINDS))
    try:
        for key, value in fields.items():
            if key not in parameters(name):
                raise InputError(f"leave out {key!r:.40}")
            if isinstance(value, bool) != (key in TYPES["boolean"]):
                raise InputError(f"{key} must be a JSON {_field(key)['type']}")
            if key in TYPES["integer"] and isinstance(value, float) and value.is_integer():
                fields[key] = int(value)
        for key, parameter in parameters(name).items():
            if parameter.default is parameter.empty and key not in fields:
                raise InputError(f"add {key}")
        order: o.Order = KINDS[name](**fields)
    except (InputError, OverflowError) as error:
        raise InputError(f"{error!s:.160}; the form is {usage(name)}") from None
    return order


def _parsed(text: str) -> Any:
    """Models put their JSON in fences, or after their reasoning. Reasoning that never ends holds only drafts."""
    text = re.split(r"</think(?:ing)?>|\[/THINK\]", text)[-1]
    text = re.split(r"<think(?:ing)?>|\[THINK\]", text)[0]
    starts = [text.rfind("{", 0, max(text.rfind('"orders"'), 0)), text.find("[")]
    try:
        return json.JSONDecoder().raw_decode(text, next((at for at in starts if at >= 0), 0))[0]
    except (ValueError, RecursionError):
        return None


def read_orders(given: Any, shape: str = SHAPE) -> tuple[list[o.Order], list[str]]:
    """Find the orders in a language model's reply.

    Args:
        given: Text or parsed JSON.
        shape: Tells the model again how to give orders, if it did not.

    Returns:
        The sound orders, and a sentence for each of the first bad ones.
    """
    given = _parsed(given) if isinstance(given, str) else given
    listed = given.get("orders") if isinstance(given, dict) else given
    if not isinstance(listed, list):
        return [], [f"That was not a list of orders. {shape}"]
    if len(listed) > MOST_ORDERS:
        return [], [f"That was {len(listed):,} orders, so none was taken. Give at most {MOST_ORDERS}."]
    orders = []
    mends = []
    for number, written in enumerate(listed, 1):
        try:
            orders.append(_order(written))
        except InputError as error:
            mends.append(f"Order {number} was skipped: {error}.")
    return orders, mends[:MOST_MENDS]
