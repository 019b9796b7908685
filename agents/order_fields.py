"""What each order takes, read off its class. Forms and language models' schemas are both made from this."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from market_env import orders as o
from market_env.engine.handlers import HANDLERS
from market_env.views.market import View

KINDS: dict[str, Any] = {name: kind for kind, name in o.ORDER_KINDS.items()}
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


def field_type(key: str) -> dict[str, Any]:
    """An argument's JSON Schema."""
    kind = next((kind for kind, keys in TYPES.items() if key in keys), "number")
    return {"type": kind} | ({"enum": list(CHOICES[key])} if key in CHOICES else {})


def summary(name: str) -> str:
    """What an order does, in the first line of its docstring."""
    return (KINDS[name].__doc__ or "").partition("\n")[0]
