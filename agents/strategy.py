"""What a strategy is."""

from collections.abc import Sequence
from dataclasses import field
from typing import Protocol

from market_env.orders import Order
from market_env.views.market import View
from scenarios.errors import InputError


class NoAnswer(InputError):
    """A strategy could not answer through no fault of its play, as when a model's server is down.

    The episode has no score. A tournament counts a fault, and plays it again when it resumes.
    """


class Strategy(Protocol):
    """Made anew for each episode. It may list the `roles` that it plays, and take a `seed` for its own luck."""

    def act(self, view: View) -> Sequence[Order] | None:
        """This tick's orders, or None for none."""


def tunable(default: float, low: float, high: float) -> float:
    """A dataclass field that `gpu-market tune` searches between two bounds."""
    return field(default=default, metadata={"bounds": (low, high)})
