"""Sorting by a float key, which the tick does many times."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

from market_env.core.frozen import Frozen

IS_COMPILED: Final = hasattr(Frozen, "__mypyc_attrs__")
RUN_LENGTH: Final = 16  # up to which an insertion sort beats merging


def descending(keys: vec[float]) -> vec[i64]:
    """Positions from the highest key down, ties in the order given."""
    if IS_COMPILED:  # `sorted` would box every number
        return merge_sort(keys)
    return vec[i64](sorted(range(len(keys)), key=list(keys).__getitem__, reverse=True))


def position_of_highest(keys: tuple[float, ...]) -> i64:
    """The first such, if several tie. Compiled, it is far quicker than `max` and `index`."""
    best: i64 = 0
    highest = keys[0]
    for position in range(1, len(keys)):
        key = keys[position]
        if key > highest:
            best = position
            highest = key
    return best


def merge_sort(keys: vec[float]) -> vec[i64]:
    """As `descending`: short runs are sorted by insertion, and then merged in pairs."""
    count: i64 = len(keys)
    order = vec[i64]([0] * count)
    for position in range(count):
        key = keys[position]
        run_start = position - position % RUN_LENGTH
        place = position
        while place > run_start and keys[order[place - 1]] < key:
            order[place] = order[place - 1]
            place -= 1
        order[place] = position
    run_length: i64 = RUN_LENGTH
    while run_length < count:
        order = _merge_runs(keys, order, run_length)
        run_length *= 2
    return order


def _merge_runs(keys: vec[float], order: vec[i64], run_length: i64) -> vec[i64]:
    count: i64 = len(order)
    merged = vec[i64]([0] * count)
    start: i64 = 0
    while start < count:
        middle = min(start + run_length, count)
        end = min(middle + run_length, count)
        left = start
        right = middle
        for place in range(start, end):
            if left < middle and (right == end or keys[order[left]] >= keys[order[right]]):
                merged[place] = order[left]
                left += 1
            else:
                merged[place] = order[right]
                right += 1
        start = end
    return merged
