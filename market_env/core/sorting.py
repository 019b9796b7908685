"""Sorting by a float key, which the tick does many times on short lists."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from market_env.core.frozen import Frozen

# Compiled, an insertion sort of unboxed numbers beats `sorted` up to about this length. Interpreted, it never does.
LONGEST_INSERTED: Final = 200 if hasattr(Frozen, "__mypyc_attrs__") else 1


def descending(keys: vec[float]) -> vec[i64]:
    """Positions from the highest key down, ties in the order given."""
    if len(keys) <= LONGEST_INSERTED:
        return by_insertion(keys)
    boxed = list(keys)
    return vec[i64](sorted(range(len(boxed)), key=boxed.__getitem__, reverse=True))


def position_of_highest(keys: tuple[float, ...]) -> int:
    """The first such, if several tie. Compiled, it is far quicker than `max` and `index`."""
    best = 0
    for position, key in enumerate(keys):
        if key > keys[best]:
            best = position
    return best


def by_insertion(keys: vec[float]) -> vec[i64]:
    """As `descending`, in time that grows with the square of the length."""
    count: i64 = len(keys)
    order = vec[i64]([0] * count)
    for position in range(count):
        key = keys[position]
        place = position
        while place and keys[order[place - 1]] < key:
            order[place] = order[place - 1]
            place -= 1
        order[place] = position
    return order
