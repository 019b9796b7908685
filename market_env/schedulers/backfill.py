"""When and where blocked jobs will start if every running job takes its whole time limit, and who may pass them."""

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.schedulers.node_map import FOREVER_S, Entry, NodeMap, add


@mypyc_attr(acyclic=True)
class _Change:
    """A job gives its nodes back, or with a negative sign takes them."""

    def __init__(self, at_s: float, sign: i64, parts: list[int], nodes: list[int]) -> None:
        self.at_s = min(at_s, FOREVER_S)
        self.sign = sign
        self.parts = parts  # thousandths on each
        self.nodes = nodes


class Timetable:
    """The nodes' future, as one pass down the queue sees it."""

    def __init__(
        self, nodes: NodeMap, running: list[Entry], now_s: float, window_s: float, keeps_whole_nodes: bool
    ) -> None:
        self.keeps_whole_nodes = keeps_whole_nodes
        self.map = nodes
        self.now_s = now_s
        self.window_s = window_s
        self.changes: list[_Change] = []  # in order of time, with endings before starts
        self.first_start_s = FOREVER_S  # of any reservation
        self.has_reservations = False
        self.refused: list[Entry] = []  # a job that is as large and as long as one of these needs no search
        for entry in running:
            self._insert(_Change(entry.started_s + entry.limit_s, 1, entry.parts, entry.nodes))

    def _insert(self, change: _Change) -> None:
        low = 0
        high = len(self.changes)
        while low < high:
            middle = (low + high) // 2
            other = self.changes[middle]
            if other.at_s < change.at_s or (other.at_s == change.at_s and other.sign >= change.sign):
                low = middle + 1
            else:
                high = middle
        self.changes.insert(low, change)

    def reserve(self, blocked: Entry) -> None:
        """Keep the earliest start that it can have beside the reservations so far, if that is within the window."""
        free = self.map.free[:]
        could_fit = False  # searching the nodes is slow, so it waits until there is a chance
        for position, change in enumerate(self.changes):
            if change.at_s - self.now_s > self.window_s:
                return
            add(free, change.parts, change.nodes, change.sign)
            if change.sign > 0 and not could_fit:
                could_fit = len(change.nodes) > 1 or free[change.nodes[0]] >= blocked.parts[-1]
            is_last_then = position + 1 == len(self.changes) or self.changes[position + 1].at_s > change.at_s
            if not (could_fit and is_last_then):
                continue
            could_fit = False
            nodes = self.map.find(blocked, free)
            if nodes and self.has_reservations:
                nodes = self.map.find(blocked, self._least_free(free, position + 1, change.at_s + blocked.limit_s))
            if nodes:
                kept = [self.map.sizes[node] for node in nodes] if self.keeps_whole_nodes else blocked.parts
                self._insert(_Change(change.at_s, -1, kept, nodes))
                if change.at_s + blocked.limit_s < FOREVER_S:
                    self._insert(_Change(change.at_s + blocked.limit_s, 1, kept, nodes))
                self.first_start_s = min(self.first_start_s, change.at_s)
                self.has_reservations = True
                return

    def _least_free(self, free_at_first: vec[i64], first: int, until_s: float) -> vec[i64]:
        """On each node, from before the change at that position until that time."""
        free = free_at_first[:]
        least = free_at_first[:]
        for position in range(first, len(self.changes)):
            change = self.changes[position]
            if change.at_s >= until_s and until_s < FOREVER_S:
                break
            add(free, change.parts, change.nodes, change.sign)
            if change.sign < 0:
                for node in change.nodes:
                    least[node] = min(least[node], free[node])
        return least

    def admit(self, entry: Entry, nodes: list[int]) -> list[int]:
        """The nodes on which a later job can start now without delaying any reservation, or nothing.

        `nodes` is where it would go if there were none.
        """
        end_s = self.now_s + entry.limit_s
        if self.has_reservations and (end_s > self.first_start_s or end_s >= FOREVER_S):
            for other in self.refused:
                is_as_large = len(entry.parts) == 1 and entry.milli >= other.milli and entry.zone == other.zone
                if is_as_large and entry.limit_s >= other.limit_s:
                    return []
            nodes = self.map.find(entry, self._least_free(self.map.free, 0, end_s))
        if nodes:
            self._insert(_Change(end_s, 1, entry.parts, nodes))
        elif len(entry.parts) == 1:
            self.refused.append(entry)
        return nodes
