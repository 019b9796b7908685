"""Each role's observation and action, by name."""

from typing import Final

from market_env.orders import Order
from market_env.spaces import broker, finops, operator, tenant
from market_env.spaces.common import SERVICE_HEADS
from market_env.spaces.declaring import Features, Head
from market_env.views.market import View
from scenarios.errors import InputError

HEADS: Final[dict[str, list[Head]]] = {
    "tenant": tenant.HEADS,
    "broker": broker.HEADS,
    "finops": finops.HEADS,
    "operator": operator.HEADS,
}
# The observation of these roles ends with eight slots of this many fields, and the action with a head for each.
SLOT_FIELDS: Final[dict[str, int]] = {"tenant": tenant.SLOT_FIELDS, "operator": operator.SLOT_FIELDS}


def live_heads(role: str, serving: bool) -> list[bool]:
    """The heads that can change anything for a seat with, or without, a service."""
    return [serving or head not in SERVICE_HEADS for head in HEADS[role]]


def write(features: Features, view: View) -> None:
    if view.role == "tenant":
        tenant.encode(features, view)
    elif view.role == "broker":
        broker.encode(features, view)
    elif view.role == "finops":
        finops.encode(features, view)
    else:
        operator.encode(features, view)


def encode(view: View) -> list[float]:
    features = Features()
    write(features, view)
    return features.values


def decode(view: View, action: list[int]) -> list[Order]:
    heads = HEADS[view.role]
    if len(action) != len(heads):
        raise InputError(f"a {view.role}'s action has {len(heads)} numbers, got {len(action)}")
    for index, head in enumerate(heads):
        if not 0 <= action[index] < len(head.choices):
            raise InputError(
                f"action[{index}] ({head.name}) must be from 0 to {len(head.choices) - 1}, got {action[index]}"
            )
    if view.bankrupt:
        return []
    if view.role == "tenant":
        return tenant.decode(view, action)
    if view.role == "broker":
        return broker.decode(view, action)
    return finops.decode(view, action) if view.role == "finops" else operator.decode(view, action)
