"""Orders as JSON: their schema, made from the classes, and a reader that says how to mend each bad one."""

import json
import re
from collections.abc import Iterable
from typing import Any

from agents.order_fields import KINDS, TYPES, field_type, parameters, summary, usage
from market_env import orders as o
from scenarios.errors import InputError, unknown

MOST_ORDERS = 200  # in one decision
MOST_MENDS = 5
SHAPE = 'Reply with one JSON object, {"orders": [{"type": "NAME", ...}, ...]}; an empty list does nothing.'
TOOL_SHAPE = (
    'Call the tool give_orders once for each tick, with orders such as [{"type": "NAME", ...}, ...]; an empty list '
    "does nothing. A reply with no call ends the episode, which then scores nothing."
)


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
        properties[key] = field_type(key)
        if parameter.default is parameter.empty:
            required.append(key)
        elif strict:
            required.append(key)
            properties[key] = {"anyOf": [field_type(key), {"type": "null"}]}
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
                raise InputError(f"{key} must be a JSON {field_type(key)['type']}")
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
