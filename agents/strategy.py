"""What a strategy is."""

import math
from collections.abc import Sequence
from dataclasses import field
from itertools import islice
from numbers import Real
from typing import Any, Protocol

from market_env.orders import Order
from market_env.views.market import View
from scenarios.errors import InputError

MOST_NOTES = 50  # in a tick
NOTE_CHARACTERS = 300


class NoAnswer(InputError):
    """A strategy could not answer through no fault of its play, as when a model's server is down.

    The episode has no score. A tournament counts a fault, and plays it again when it resumes.
    """


class Strategy(Protocol):
    """What plays a seat: any object with `act`. One is made for each episode.

    It may list the `roles` that it plays, take a `seed` for its own randomness, and leave `notes(view)` for the record.
    """

    def act(self, view: View) -> Sequence[Order] | None:
        """This tick's orders, or None for none."""


def tunable(default: float, low: float, high: float) -> float:
    """A dataclass field that `gpu-market tune` searches between two bounds.

    Args:
        default: Its value until it is tuned.
        low: The least that is tried.
        high: The most.

    Returns:
        The field.
    """
    return field(default=default, metadata={"bounds": (low, high)})


def notes_of(strategy: Any, view: View) -> dict[str, float | str]:
    """What a strategy's optional `notes(view)` gives, as finite numbers and short texts."""
    given = strategy.notes(view) if callable(getattr(strategy, "notes", None)) else None
    notes: dict[str, float | str] = {}
    for name, value in islice(dict(given or {}).items(), MOST_NOTES):
        is_number = isinstance(value, Real) and math.isfinite(value)
        notes[str(name)[:NOTE_CHARACTERS]] = float(value) if is_number else str(value)[:NOTE_CHARACTERS]
    return notes
