"""Lets a game that keeps a `vec[i64]` be copied and pickled. Compiled, one is far quicker than a list of numbers."""

import copyreg
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64


def whole_numbers(numbers: list[int]) -> vec[i64]:
    """As a vector that can be copied. Each must fit in 64 bits, so none is a sum of money."""
    return vec[i64](numbers)


def _reduce(vector: Any) -> Any:
    return whole_numbers, (list(vector),)


copyreg.pickle(type(whole_numbers([])), _reduce)
