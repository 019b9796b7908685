"""A scheduler's map of one pool's nodes, and the jobs that it places on them."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.market.auction import Ticket

FOREVER_S: Final = 1e18


@mypyc_attr(serializable=True)
class Entry:
    """One job, waiting or running."""

    def __init__(self, ticket: Ticket, milli: int, submitted_s: float) -> None:
        self.ticket = ticket
        self.id = ticket.id
        self.milli = milli
        self.submitted_s = submitted_s
        self.limit_s = ticket.time_limit_s or FOREVER_S
        self.parts: list[int] = []  # thousandths on each of its nodes
        self.nodes: list[int] = []  # those nodes, while it runs
        self.started_s = 0.0
        self.priority = 0.0


@mypyc_attr(serializable=True)
class NodeMap:
    """Owns the thousandths free on each node. Each part of a job goes on the first node that has room for it."""

    def __init__(self, sizes: list[int], whole_nodes: bool) -> None:
        self.free = list(sizes)
        self.total_milli = sum(sizes)
        self.free_milli = self.total_milli
        self.largest = max(sizes)
        self.sizes = sizes
        self.whole_nodes = whole_nodes

    def cut(self, entry: Entry) -> None:
        """Set its parts: evenly over the nodes that it names, or else on as few as can hold it."""
        count, milli = entry.ticket.nodes, entry.milli
        if count > 1 and milli % count == 0 and milli // count <= self.largest:
            entry.parts = [self.largest if self.whole_nodes else milli // count] * count
            if self.find(entry, self.sizes):
                return
        entry.parts = []
        if 0 < milli <= self.largest:
            entry.parts.append(milli)
            return
        for size in sorted(self.sizes, reverse=True):
            if milli > 0:
                entry.parts.append(min(size, milli))
                milli -= size
        if milli > 0:  # larger than the pool
            entry.parts.append(milli)

    def find(self, entry: Entry, free: list[int]) -> list[int]:
        """A node for each part, or nothing."""
        nodes: list[int] = []
        node = 0
        last_part = -1
        for part in entry.parts:
            node = node + 1 if part == last_part else 0

            while node < len(free) and (free[node] < part or node in nodes):
                node += 1
            if node == len(free):
                return []
            nodes.append(node)
            last_part = part
        return nodes

    def take(self, entry: Entry, nodes: list[int]) -> None:
        """Occupy those nodes."""
        entry.nodes = nodes
        add(self.free, entry, nodes, -1)
        self.free_milli -= sum(entry.parts)

    def release(self, entry: Entry) -> None:
        """Free its nodes."""
        add(self.free, entry, entry.nodes, 1)
        self.free_milli += sum(entry.parts)
        entry.nodes = []

    def victims(self, entry: Entry, candidates: list[Entry]) -> list[Entry]:
        """The running jobs to stop so that it fits, trying them in order and sparing those that would not help."""
        free = list(self.free)
        for count, other in enumerate(candidates, 1):
            add(free, other, other.nodes, 1)
            if self.find(entry, free):
                needed: list[Entry] = []
                for tried in reversed(candidates[:count]):
                    add(free, tried, tried.nodes, -1)
                    if not self.find(entry, free):
                        add(free, tried, tried.nodes, 1)
                        needed.append(tried)
                return needed
        return []


def add(free: list[int], entry: Entry, nodes: list[int], sign: int) -> None:
    """Give a job's parts back to those nodes, or with a negative sign take them."""
    for position, node in enumerate(nodes):
        free[node] += entry.parts[position] if sign > 0 else -entry.parts[position]
