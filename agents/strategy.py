"""What a strategy is."""

from collections.abc import Sequence
from dataclasses import field
from typing import Protocol

from market_env.orders import Order
from market_env.views.market import View


class Strategy(Protocol):
    """Made anew for each episode. It may list the `roles` that it plays, and take a `seed` for its own luck."""

    def act(self, view: View) -> Sequence[Order] | None: ...


def tunable(default: float, low: float, high: float) -> float:
    """A dataclass field that `gpu-market tune` searches between two bounds."""
    return field(default=default, metadata={"bounds": (low, high)})
