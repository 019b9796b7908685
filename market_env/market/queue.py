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
        highest = max([0.0] + [spec.priority for spec in site.qos.values()])
        self.classes = {name: _Class(spec, highest) for name, spec in site.qos.items()}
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
        self.preempting = any(spec.preempts for spec in site.qos.values())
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
            job_class = self._class(entry)
            self.tree.change(self._user(entry), milli, self.now_s)
            job_class.running_milli += milli
            job_class.by_user[entry.ticket.user] = job_class.by_user.get(entry.ticket.user, 0) + milli

    def _allowed(self, entry: Entry) -> bool:
        job_class = self._class(entry)
        if (
            job_class.max_user_milli != NO_LIMIT
            and job_class.by_user.get(entry.ticket.user, 0) + entry.milli > job_class.max_user_milli
        ):
            return False
        return job_class.running_milli + entry.milli <= job_class.max_milli and self.tree.allows(
            self._user(entry), entry.milli
        )

    def schedule(self) -> list[Entry]:
        """Start what can start now, and return it. A job over a limit waits, and holds nobody up."""
        self.stopped = []
        turn = _Pass()
        passed = 0  # jobs at the front of the queue that this pass has come to
        for entry in self.waiting:
            can_preempt = self.preempting and entry.priority >= PREEMPTS_FIRST
            if (self.map.free_milli == 0 and not can_preempt) or turn.tried_behind >= self.depth:
                break
            passed += 1
            if self.accounted and not self._allowed(entry):
                continue
            nodes = self._nodes_for(entry, can_preempt, turn)
            if nodes:
                self.start(entry, nodes)
                turn.started.append(entry)
            elif turn.blocked is None:
                turn.blocked = entry
                if not self.backfills:
                    break
        if turn.started:
            self.waiting[:passed] = [entry for entry in self.waiting[:passed] if not entry.nodes]
        return turn.started

    def _nodes_for(self, entry: Entry, can_preempt: bool, turn: "_Pass") -> list[int]:
        """Where it can start now, or nothing."""
        if turn.blocked is not None:
            turn.tried_behind += 1
        nodes = self._free_nodes_for(entry, turn)
        if not nodes:
            if can_preempt and self._make_room(entry):
                turn.forget_room()
                return self.map.find(entry, self.map.free)
            return []
        if turn.blocked is None or not self.reserves:
            return nodes
        if turn.reservation is None:
            turn.reservation = _Reservation(self, turn.blocked)
        return turn.reservation.admit(entry, nodes)

    def _free_nodes_for(self, entry: Entry, turn: "_Pass") -> list[int]:
        on_one_node = len(entry.parts) == 1
        if entry.milli > self.map.free_milli or (on_one_node and entry.milli >= turn.smallest_refused_milli):
            return []
        nodes = self.map.find(entry, self.map.free)
        if on_one_node and not nodes:
            turn.smallest_refused_milli = entry.milli
        return nodes

    def _make_room(self, entry: Entry) -> bool:
        """Stop jobs of the classes that it preempts: the lowest class first, and in it the latest to start."""
        names = self._class(entry).preempts
        candidates = [
            other for other in self.running.values() if other.ticket.qos in names and other.started_s < self.now_s
        ]
        candidates.sort(key=lambda other: (self._class(other).factor, -other.started_s, -other.id))
        victims = self.map.victims(entry, candidates)
        for victim in victims:
            self.finish(victim)
        self.stopped += victims
        return bool(victims)


class _Pass:
    """What one pass down the queue has found so far."""

    def __init__(self) -> None:
        self.started: list[Entry] = []
        self.blocked: Entry | None = None  # the first job that could not start
        self.tried_behind = 0  # jobs after that one
        self.reservation: _Reservation | None = None  # for that one, made when it is first needed
        self.smallest_refused_milli = NO_LIMIT  # no node has this much free, so larger jobs need no search

    def forget_room(self) -> None:
        """A preemption has freed nodes, so what was known of them is out of date."""
        self.reservation = None
        self.smallest_refused_milli = NO_LIMIT


class _Reservation:
    """When and where the first blocked job will start, if every running job takes its whole time limit."""

    def __init__(self, queue: Queue, blocked: Entry) -> None:
        self.queue = queue
        self.spare = list(queue.map.free)  # at that time, beside the blocked job
        self.start_s = FOREVER_S
        self.smallest_refused = NO_LIMIT
        endings = sorted([(entry.started_s + entry.limit_s, entry.id) for entry in queue.running.values()])
        could_fit = False  # searching the nodes is slow, so it waits until there is a chance
        for position, (end_s, job_id) in enumerate(endings):
            ended = queue.running[job_id]
            add(self.spare, ended, ended.nodes, 1)
            on_several_nodes = len(ended.nodes) > 1 or len(blocked.parts) > 1
            could_fit = could_fit or on_several_nodes or self.spare[ended.nodes[0]] >= blocked.parts[0]
            last_to_end_then = position + 1 == len(endings) or endings[position + 1][0] > end_s
            if could_fit and last_to_end_then:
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
