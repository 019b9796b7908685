"""Lets a game that keeps a `vec` of numbers be copied and pickled. Compiled, one is far quicker than a list."""

import copyreg
from typing import Any

from librt.vecs import vec
from mypy_extensions import i64


def whole_numbers(numbers: list[int]) -> vec[i64]:
    """As a vector. Each must fit in 64 bits, so none is a sum of money."""
    vector = vec[i64]([0] * len(numbers))
    for position, number in enumerate(numbers):
        vector[position] = number
    return vector


def real_numbers(numbers: list[float]) -> vec[float]:
    """As a vector. `vec[float](numbers)` is slower when compiled, since it first tries to read a buffer."""
    vector = zeros(len(numbers))
    for position, number in enumerate(numbers):
        vector[position] = number
    return vector


def zeros(count: i64) -> vec[float]:
    """A vector of so many."""
    return vec[float]([0.0] * count)


def _reduce_whole(vector: Any) -> Any:
    return whole_numbers, (list(vector),)


def _reduce_real(vector: Any) -> Any:
    return real_numbers, (list(vector),)


copyreg.pickle(type(whole_numbers([])), _reduce_whole)
copyreg.pickle(type(real_numbers([])), _reduce_real)
