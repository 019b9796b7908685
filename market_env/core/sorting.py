"""Sorting by a float key, which the tick does many times on short lists."""

from librt.vecs import vec
from mypy_extensions import i64


def descending(keys: list[float]) -> list[int]:
    """Positions from the highest key down, ties in the order given."""
    count: i64 = len(keys)
    if count < 2:
        return [0] if count else []
    if count > 64:
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=True)
    # Compiled, an insertion sort of unboxed numbers is several times as quick as calling `sorted`.
    ranked = vec[float]([0.0] * count)
    order = vec[i64]([0] * count)
    for position in range(count):
        key = keys[position]
        place = position
        while place and ranked[place - 1] < key:
            ranked[place] = ranked[place - 1]
            order[place] = order[place - 1]
            place -= 1
        ranked[place] = key
        order[place] = position
    return [int(index) for index in order]
