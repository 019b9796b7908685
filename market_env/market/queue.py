"""A batch scheduler's queue: first come, first served, with backfill, limits, priorities and preemption by class.

It follows Slurm's manual, except that only the first blocked job holds a reservation.
"""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.market.fair_tree import NO_LIMIT, FairTree, Member, limit_milli
from market_env.market.node_map import FOREVER_S, Entry, NodeMap, add
from scenarios.schema.site import Qos, Site

PREEMPTS_FIRST: Final = 1e15  # jobs that can preempt are looked at before all others


@mypyc_attr(serializable=True)
class _Class:
    """One QOS, and what runs under it."""

    def __init__(self, spec: Qos, highest_priority: float) -> None:
        self.factor = spec.priority / highest_priority if highest_priority else 0.0
        self.preempts = spec.preempts
        self.max_milli = limit_milli(spec.max_gpus)
        self.max_user_milli = limit_milli(spec.max_user_gpus)
        self.running_milli = 0
        self.by_user: dict[str, int] = {}


def _turn(entry: Entry) -> tuple[float, float, int]:
    return -entry.priority, entry.submitted_s, entry.id


@mypyc_attr(serializable=True)
class Queue:
    """Owns the waiting and running jobs of one pool. Call `advance` before anything else at each new time."""

    def __init__(self, site: Site, node_sizes: list[int], backfills: bool, prioritises: bool) -> None:
        self.map = NodeMap(node_sizes, site.whole_nodes)
        self.tree = FairTree(site)
        highest = max([0.0] + [own.priority for own in site.qos.values()])
        self.classes = {name: _Class(own, highest) for name, own in site.qos.items()}
        self.no_class = _Class(Qos(), 0.0)
        self.backfills = backfills
        self.prioritises = prioritises
        self.reserves = site.reserves
        self.depth = site.depth
        self.weights = (
            float(site.age_weight),
            float(site.fair_share_weight),
            float(site.qos_weight),
            float(site.size_weight),
        )
        self.max_age_s = float(site.max_age_s)
        self.period_s = float(site.period_s)
        self.preempting = any(own.preempts for own in site.qos.values())
        self.accounted = prioritises or bool(site.associations) or bool(site.qos)
        self.waiting: list[Entry] = []  # in turn
        self.running: dict[int, Entry] = {}
        self.stopped: list[Entry] = []  # by the last `schedule`; the caller queues them again or drops them
        self.now_s = 0.0
        self.updated_s = -1.0  # when priorities were last worked out

    def _user(self, entry: Entry) -> Member:
        return self.tree.user(entry.ticket.account, entry.ticket.user)

    def _class(self, entry: Entry) -> _Class:
        return self.classes.get(entry.ticket.qos, self.no_class)

    def advance(self, now_s: float) -> None:
        """Priorities change only at whole periods."""
        self.now_s = now_s
        if self.prioritises and (now_s >= self.updated_s + self.period_s or self.updated_s < 0.0):
            self.updated_s = math.floor(now_s / self.period_s) * self.period_s
            self.tree.update(self.updated_s)
            for entry in self.waiting:
                self._prioritise(entry)
            self.waiting.sort(key=_turn)

    def next_change_s(self) -> float:
        """When the order could change although no job came or went."""
        moves = self.prioritises and len(self.waiting) > 1 and self.map.free_milli > 0 and bool(self.running)
        return self.updated_s + self.period_s if moves else FOREVER_S

    def _prioritise(self, entry: Entry) -> None:
        entry.priority = PREEMPTS_FIRST if self.preempting and self._class(entry).preempts else 0.0
        if self.prioritises:
            age, fair_share, qos, size = self.weights
            total = age * min(max(self.updated_s - entry.submitted_s, 0.0) / self.max_age_s, 1.0)
            total += fair_share * self._user(entry).factor + qos * self._class(entry).factor
            entry.priority += math.floor(total + size * entry.milli / self.map.total_milli + 1e-6)

    def submit(self, entry: Entry) -> None:
        """A job that the pool could never hold is left out, as Slurm refuses it."""
        self.map.cut(entry)
        if entry.milli > self.map.total_milli:
            return
        self._prioritise(entry)
        at = len(self.waiting)
        while at and _turn(self.waiting[at - 1]) > _turn(entry):
            at -= 1
        self.waiting.insert(at, entry)

    def start(self, entry: Entry, nodes: list[int]) -> None:
        """On those nodes. The caller takes it off `waiting`."""
        self.map.take(entry, nodes)
        entry.started_s = self.now_s
        self.running[entry.id] = entry
        self._count(entry, entry.milli)

    def finish(self, entry: Entry) -> None:
        """A running job has ended, or is stopped."""
        self.map.release(entry)
        del self.running[entry.id]
        self._count(entry, -entry.milli)

    def _count(self, entry: Entry, milli: int) -> None:
        if self.accounted:
            own = self._class(entry)
            self.tree.change(self._user(entry), milli, self.now_s)
            own.running_milli += milli
            own.by_user[entry.ticket.user] = own.by_user.get(entry.ticket.user, 0) + milli

    def _allowed(self, entry: Entry) -> bool:
        own = self._class(entry)
        if own.max_user_milli != NO_LIMIT and own.by_user.get(entry.ticket.user, 0) + entry.milli > own.max_user_milli:
            return False
        return own.running_milli + entry.milli <= own.max_milli and self.tree.allows(self._user(entry), entry.milli)

    def schedule(self) -> list[Entry]:
        """Start what can start now, and return it. A job over a limit waits, and holds nobody up."""
        started: list[Entry] = []
        self.stopped = []
        blocked: Entry | None = None
        reservation: _Reservation | None = None
        smallest_refused, looked, seen = NO_LIMIT, 0, 0
        for entry in self.waiting:
            can_preempt = self.preempting and entry.priority >= PREEMPTS_FIRST
            if (self.map.free_milli == 0 and not can_preempt) or looked >= self.depth:
                break
            seen += 1
            if self.accounted and not self._allowed(entry):
                continue
            looked += blocked is not None
            single = len(entry.parts) == 1
            no_room = entry.milli > self.map.free_milli or (single and entry.milli >= smallest_refused)
            nodes = [] if no_room else self.map.find(entry, self.map.free)
            if not nodes and can_preempt and self._make_room(entry):
                nodes, reservation, smallest_refused = self.map.find(entry, self.map.free), None, NO_LIMIT
            elif not nodes:
                smallest_refused = min(smallest_refused, entry.milli) if single else smallest_refused
            elif blocked is not None and self.reserves:
                reservation = reservation or _Reservation(self, blocked)
                nodes = reservation.admit(entry, nodes)
            if nodes:
                self.start(entry, nodes)
                started.append(entry)
            elif blocked is None:
                blocked = entry
                if not self.backfills:
                    break
        if started:
            self.waiting[:seen] = [entry for entry in self.waiting[:seen] if not entry.nodes]
        return started

    def _make_room(self, entry: Entry) -> bool:
        """Stop jobs of the classes that it preempts: the lowest class first, and in it the latest to start."""
        names = self._class(entry).preempts
        candidates = [own for own in self.running.values() if own.ticket.qos in names and own.started_s < self.now_s]
        candidates.sort(key=lambda own: (self._class(own).factor, -own.started_s, -own.id))
        victims = self.map.victims(entry, candidates)
        for victim in victims:
            self.finish(victim)
        self.stopped += victims
        return bool(victims)


class _Reservation:
    """When and where the first blocked job will start, if every running job takes its whole time limit."""

    def __init__(self, queue: Queue, blocked: Entry) -> None:
        self.queue = queue
        self.spare = list(queue.map.free)  # at that time, beside the blocked job
        self.start_s = FOREVER_S
        self.smallest_refused = NO_LIMIT
        ending = sorted([(own.started_s + own.limit_s, own.id) for own in queue.running.values()])
        enough = max(blocked.parts)
        for position, (end_s, id) in enumerate(ending):
            own = queue.running[id]
            add(self.spare, own, own.nodes, 1)
            enough = 0 if self.spare[own.nodes[0]] >= enough or len(own.nodes) > 1 or len(blocked.parts) > 1 else enough
            if enough == 0 and (position + 1 == len(ending) or ending[position + 1][0] > end_s):
                nodes = queue.map.find(blocked, self.spare)
                if nodes:
                    add(self.spare, blocked, nodes, -1)
                    self.start_s = end_s
                    return

    def admit(self, entry: Entry, nodes: list[int]) -> list[int]:
        """The nodes on which a later job can start now without delaying that start, or nothing."""
        queue = self.queue
        if queue.now_s + entry.limit_s <= self.start_s and entry.limit_s < FOREVER_S:
            return nodes
        if len(entry.parts) == 1 and entry.milli >= self.smallest_refused:
            return []
        nodes = queue.map.find(entry, [min(now, then) for now, then in zip(queue.map.free, self.spare)])
        add(self.spare, entry, nodes, -1)
        if not nodes and len(entry.parts) == 1:
            self.smallest_refused = entry.milli
        return nodes
