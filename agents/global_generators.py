"""The global generators of `random`, NumPy and torch, lent to one user at a time."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class GlobalGenerators:
    """One user's states of those generators, which start from a seed. A shallow copy is independent."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.states: tuple[Any, Any] = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        self.torch_state: Any = None

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within the block, draws come from these states. The caller's are put back afterwards."""
        callers_states = _swap(self.states)
        try:
            with self._torch_in_place():
                yield
        finally:
            self.states = _swap(callers_states)

    @contextmanager
    def _torch_in_place(self) -> Iterator[None]:
        if "torch" not in sys.modules:
            yield
            return
        generator = sys.modules["torch"].default_generator
        callers_state = generator.get_state()
        if self.torch_state is None:
            generator.manual_seed(self.seed)
        else:
            generator.set_state(self.torch_state)
        try:
            yield
        finally:
            self.torch_state = generator.get_state()
            generator.set_state(callers_state)


def _swap(states: tuple[Any, Any]) -> tuple[Any, Any]:
    """Set the global generators of `random` and NumPy, and return the states that they had."""
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before
