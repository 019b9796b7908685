"""A scheduler's map of one pool's nodes, and the jobs that it places on them."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.market.auction import Ticket
from scenarios.vectors import whole_numbers

FOREVER_S: Final = 1e18


NodeKinds = list[tuple[str, tuple[str, ...]]]  # by node: its `gres`, and its partitions


@mypyc_attr(serializable=True, acyclic=True)
class Gate:
    """A limit, and how much of it the running jobs take."""

    def __init__(self, max_milli: int, max_jobs: int) -> None:
        self.max_milli = max_milli
        self.max_jobs = max_jobs
        self.milli = 0
        self.jobs = 0


@mypyc_attr(serializable=True)
class Entry:
    """One job, waiting or running."""

    def __init__(self, ticket: Ticket, milli: int, submitted_s: float) -> None:
        self.ticket = ticket
        self.id = ticket.id
        self.milli = milli
        self.submitted_s = submitted_s
        self.limit_s = ticket.time_limit_s or FOREVER_S
        self.zone = 0  # the position of the nodes that it may use, among the map's zones
        self.parts: list[int] = []  # thousandths on each of its nodes
        self.nodes: list[int] = []  # those nodes, while it runs
        self.gates: list[Gate] = []  # that can hold it back
        self.counted_in: list[Gate] = []  # those, and any that its QOS lets it pass
        self.user = -1  # its position in the fair tree
        self.fixed_priority = 0.0  # the part that does not change while it waits
        self.started_s = 0.0
        self.priority = 0.0


@mypyc_attr(serializable=True)
class NodeMap:
    """Owns the thousandths free on each node. Each part of a job goes on the first node that it may use and fits on."""

    def __init__(self, sizes: list[int], whole_nodes: bool, kinds: NodeKinds | None = None) -> None:
        self.free = whole_numbers(sizes)
        self.total_milli = sum(sizes)
        self.free_milli = self.total_milli
        self.sizes = sizes
        self.whole_nodes = whole_nodes
        self.kinds: NodeKinds = kinds if kinds and any(gres or names for gres, names in kinds) else []
        self.zones = [whole_numbers(list(range(len(sizes))))]  # each is the nodes that some jobs may use
        self.zone_sizes = [sorted(sizes, reverse=True)]
        self.zone_of: dict[tuple[str, str], int] = {}  # by `gres` and partition

    def _zone_for(self, ticket: Ticket) -> int:
        if not self.kinds:
            return 0
        key = ticket.gres, ticket.partition
        if key not in self.zone_of:
            nodes = [
                node
                for node, (gres, partitions) in enumerate(self.kinds)
                if ticket.gres in ("", gres)
                and (not ticket.partition or not partitions or ticket.partition in partitions)
            ]
            known = [list(zone) for zone in self.zones]
            if nodes not in known:
                known.append(nodes)
                self.zones.append(whole_numbers(nodes))
                self.zone_sizes.append(sorted([self.sizes[node] for node in nodes], reverse=True))
            self.zone_of[key] = known.index(nodes)
        return self.zone_of[key]

    def cut(self, entry: Entry) -> bool:
        """Set its zone and its parts: evenly over the nodes that it names, or else on as few as can hold it.

        Returns whether the empty cluster could hold it.
        """
        entry.zone = self._zone_for(entry.ticket)
        sizes = self.zone_sizes[entry.zone]
        largest = sizes[0] if sizes else 0
        count = entry.ticket.nodes
        milli = entry.milli
        if count > 1 and milli % count == 0 and milli // count <= largest:
            entry.parts = [largest if self.whole_nodes else milli // count] * count
            if self.find(entry, whole_numbers(self.sizes)):
                return True
        entry.parts = []
        for size in sizes:
            if milli == 0:
                break
            entry.parts.append(min(size, milli))
            milli -= entry.parts[-1]
        if milli > 0:
            entry.parts.append(milli)
        return milli == 0

    def find(self, entry: Entry, free: vec[i64]) -> list[int]:
        """A node for each part, or nothing."""
        zone = self.zones[entry.zone]
        nodes: list[int] = []
        place: i64 = 0
        last_part: i64 = -1
        taken: list[int] = []  # by parts of other sizes; the search has already passed the nodes of like parts
        for part in entry.parts:
            if part == last_part:
                place += 1
            else:
                place = 0
                taken = list(nodes)
            while place < len(zone) and (free[zone[place]] < part or zone[place] in taken):
                place += 1
            if place == len(zone):
                return []
            nodes.append(zone[place])
            last_part = part
        return nodes

    def take(self, entry: Entry, nodes: list[int]) -> None:
        """Occupy those nodes for a job."""
        entry.nodes = nodes
        add(self.free, entry.parts, nodes, -1)
        self.free_milli -= sum(entry.parts)

    def release(self, entry: Entry) -> None:
        """Free the nodes that a job held."""
        add(self.free, entry.parts, entry.nodes, 1)
        self.free_milli += sum(entry.parts)
        entry.nodes = []

    def victims(self, entry: Entry, candidates: list[Entry]) -> list[Entry]:
        """The running jobs to stop so that it fits, trying them in order and sparing those that would not help."""
        free = self.free[:]
        lacking_milli = entry.milli - self.free_milli
        for count, other in enumerate(candidates, 1):
            add(free, other.parts, other.nodes, 1)
            for part in other.parts:
                lacking_milli -= part
            if lacking_milli <= 0 and self.find(entry, free):
                needed: list[Entry] = []
                for tried in reversed(candidates[:count]):
                    add(free, tried.parts, tried.nodes, -1)
                    if not self.find(entry, free):
                        add(free, tried.parts, tried.nodes, 1)
                        needed.append(tried)
                return needed
        return []


def add(free: vec[i64], parts: list[int], nodes: list[int], sign: i64) -> None:
    """Give a job's parts back to those nodes, or with a sign of -1 take them."""
    for node, part in zip(nodes, parts):
        free[node] += sign * i64(part)
