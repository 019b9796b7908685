"""A progress bar, in a terminal or a notebook."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress_bar(items: Iterable[T], total: int, what: str = "Playing") -> Iterable[T]:
    """The same items, with a bar on stderr."""
    from rich import progress
    from rich.console import Console

    if not total:
        return items
    return progress.track(items, what, total, console=Console(stderr=True))
