"""How a figure reads in a table, in the terminal or on a page."""

from collections.abc import Sequence
from typing import Any


class Figures(str):
    """Text that a table sets as a number, such as an interval."""


def money(dollars: float, places: int | None = None) -> Figures:
    """As $3.50, $1,204 or -$204. Without `places`, sums from $100 up have no cents."""
    if places is None:
        places = 0 if abs(dollars) >= 100 else 2
    sign = "-" if round(dollars, places) < 0 else ""
    return Figures(f"{sign}${abs(dollars):,.{places}f}")


def cell_text(cell: Any) -> str:
    """A table's cell as it is shown."""
    if isinstance(cell, float):
        if cell != cell:  # NaN
            return ""
        return f"{cell:z,.0f}" if abs(cell) >= 1e4 else f"{cell:z,.2f}"
    return "" if cell is None else str(cell)


def with_interval(mean: float, interval: Sequence[float]) -> Figures:
    """A mean, plus or minus half its interval."""
    half = (interval[1] - interval[0]) / 2
    largest = max(abs(mean), half)
    places = 2
    if largest >= 100:
        places = 0
    elif largest >= 10:
        places = 1
    return Figures(f"{mean:z,.{places}f} ± {half:z,.{places}f}")


def money_with_interval(mean: float, interval: Sequence[float]) -> Figures:
    """As -$204 ± 31."""
    text = with_interval(mean, interval)
    return Figures(f"-${text[1:]}" if text.startswith("-") else f"${text}")


def is_words(cell: Any) -> bool:
    """Whether a cell is text, and so is set to the left."""
    return isinstance(cell, str) and not isinstance(cell, Figures)
