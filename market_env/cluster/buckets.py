"""Nodes grouped by how many whole GPUs they have free, so that placing a job need not look at them all."""

from typing import final

from mypy_extensions import i64, mypyc_attr


@final
@mypyc_attr(serializable=True)
class Bucket:
    """The positions, in order, of some of a placer's nodes."""

    def __init__(self) -> None:
        self.positions: list[i64] = []
        self.least_free_cpu_milli = 0  # none of them has less

    def add(self, position: i64, free_cpu_milli: int) -> None:
        """A node has come to have so many GPUs free."""
        if not self.positions or free_cpu_milli < self.least_free_cpu_milli:
            self.least_free_cpu_milli = free_cpu_milli
        self.positions.insert(self._place_of(position), position)

    def remove(self, position: i64) -> None:
        """One of its nodes is about to change."""
        self.positions.pop(self._place_of(position))

    def _place_of(self, position: i64) -> i64:
        """As `bisect_left`, which compiled code could call only through the interpreter."""
        low: i64 = 0
        high: i64 = len(self.positions)
        while low < high:
            middle = (low + high) >> 1
            if self.positions[middle] < position:
                low = middle + 1
            else:
                high = middle
        return low
