"""Nodes grouped by how much room they have, so that placing a job need not look at every node."""

from bisect import bisect_left, insort
from typing import Final

from mypy_extensions import mypyc_attr

# A node's level of room is one of these two, or PARTS_FREE plus the number of its GPUs that are wholly free.
FULL: Final = 0
PARTS_FREE: Final = 1


@mypyc_attr(serializable=True)
class Vacancies:
    """For each level of room, the positions of the nodes at that level, in order."""

    def __init__(self, levels: list[int], most_gpus: int) -> None:
        self.by_level: list[list[int]] = [[] for _ in range(PARTS_FREE + most_gpus + 1)]
        for position, level in enumerate(levels):
            self.by_level[level].append(position)

    def move(self, position: int, old_level: int, new_level: int) -> None:
        """Note that a node's room has changed."""
        left_behind = self.by_level[old_level]
        left_behind.pop(bisect_left(left_behind, position))
        insort(self.by_level[new_level], position)

    def at_least(self, lowest_level: int) -> list[int]:
        """The positions of the nodes with this much room or more, in order."""
        positions: list[int] = []
        for level in range(lowest_level, len(self.by_level)):
            if self.by_level[level]:
                positions.extend(self.by_level[level])
        positions.sort()
        return positions
