"""How long work shows its progress."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Track(Protocol):
    """Wraps so many items, as a progress bar does."""

    def __call__(self, items: Iterable[T], total: int, what: str = ...) -> Iterable[T]: ...


def untracked(items: Iterable[T], total: int, what: str = "") -> Iterable[T]:
    """The same items, with no progress shown."""
    return items
