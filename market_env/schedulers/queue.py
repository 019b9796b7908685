"""A batch scheduler's queue: first come, first served, with backfill, limits, priorities and preemption by class.

It follows Slurm's manual.
"""

import math

from mypy_extensions import mypyc_attr

from market_env.schedulers.backfill import Timetable
from market_env.schedulers.fair_tree import FairTree
from market_env.schedulers.limits import NO_LIMIT, Limits, count_running, is_within_limits
from market_env.schedulers.node_map import FOREVER_S, Entry, NodeKinds, NodeMap
from scenarios.schema.site import Qos, Site
from scenarios.units import MILLI


@mypyc_attr(serializable=True)
class _Class:
    """One quality of service (QOS)."""

    def __init__(self, spec: Qos, highest_priority: float) -> None:
        self.factor = spec.priority / highest_priority if highest_priority else 0.0
        self.preempts = spec.preempts


def _turn(entry: Entry) -> tuple[float, float, int]:
    return -entry.priority, entry.submitted_s, entry.id


def _comes_before(entry: Entry, other: Entry) -> bool:
    """As comparing their turns, without making the tuples."""
    if entry.priority != other.priority:
        return entry.priority > other.priority
    if entry.submitted_s != other.submitted_s:
        return entry.submitted_s < other.submitted_s
    return entry.id < other.id


@mypyc_attr(serializable=True)
class Queue:
    """Owns the waiting and running jobs of one pool. Call `advance` before anything else at each new time."""

    def __init__(self, site: Site, node_sizes: list[int], backfills: bool, prioritises: bool, kinds: NodeKinds) -> None:
        self.map = NodeMap(node_sizes, site.whole_nodes, kinds)
        self.limits = Limits(site)
        self.tree = FairTree(site)
        highest = max([0.0] + [spec.priority for spec in site.qos.values()])
        self.classes = {name: _Class(spec, highest) for name, spec in site.qos.items()}
        self.no_class = _Class(Qos(), 0.0)
        self.backfills = backfills
        self.prioritises = prioritises
        self.reservations = site.reservations if site.reserves else 0
        self.reserves_whole_nodes = site.reserves_whole_nodes
        self.window_s = float(site.window_s or 2 * FOREVER_S)
        self.depth = site.depth
        self.age_weight = float(site.age_weight)
        self.fair_share_weight = float(site.fair_share_weight)
        self.qos_weight = float(site.qos_weight)
        self.size_weight = float(site.size_weight)
        self.max_age_s = float(site.max_age_s)
        self.period_s = float(site.period_s)
        self.preempting = any(spec.preempts for spec in site.qos.values())
        self.waiting: list[Entry] = []  # in turn
        self.running: dict[int, Entry] = {}
        self.stopped: list[Entry] = []  # by the last `schedule`; the caller queues them again or drops them
        self.now_s = 0.0
        self.updated_s = -1.0  # when priorities were last worked out

    def _class(self, entry: Entry) -> _Class:
        return self.classes.get(entry.ticket.qos, self.no_class)

    def _can_preempt(self, entry: Entry) -> bool:
        return self.preempting and len(self._class(entry).preempts) > 0

    def advance(self, now_s: float) -> None:
        """Priorities change only at whole periods."""
        self.now_s = now_s
        if self.prioritises and (now_s >= self.updated_s + self.period_s or self.updated_s < 0.0):
            self.updated_s = math.floor(now_s / self.period_s) * self.period_s
            self.tree.update(self.updated_s)
            is_in_turn = True
            for position, entry in enumerate(self.waiting):
                self._prioritise(entry)
                if position and is_in_turn:
                    is_in_turn = not _comes_before(entry, self.waiting[position - 1])
            if not is_in_turn:
                self.waiting.sort(key=_turn)

    def next_change_s(self) -> float:
        """When the order could change although no job came or went."""
        moves = self.prioritises and len(self.waiting) > 1 and self.map.free_milli > 0 and bool(self.running)
        return self.updated_s + self.period_s if moves else FOREVER_S

    def _prioritise(self, entry: Entry) -> None:
        points = entry.fixed_priority
        if self.prioritises:
            points += self.age_weight * min(max(self.updated_s - entry.submitted_s, 0.0) / self.max_age_s, 1.0)
            points += self.fair_share_weight * self.tree.by_position[entry.user].factor
        entry.priority = float(math.floor(points + 1e-6))

    def submit(self, entry: Entry) -> None:
        """A job that its nodes could never hold, or that is over the limit for one job, is left out, as in Slurm."""
        if not self.map.cut(entry) or not self.limits.admit(entry):
            return
        ticket = entry.ticket
        entry.fixed_priority = ticket.priority_points
        if self.prioritises:
            entry.user = self.tree.user(ticket.account, ticket.user, ticket.partition).position
            entry.fixed_priority += self.qos_weight * self._class(entry).factor
            entry.fixed_priority += self.size_weight * entry.milli / self.map.total_milli
        self._prioritise(entry)
        at = len(self.waiting)
        while at and _comes_before(entry, self.waiting[at - 1]):
            at -= 1
        self.waiting.insert(at, entry)

    def start(self, entry: Entry, nodes: list[int]) -> None:
        """On those nodes. The caller takes it off `waiting`."""
        self.map.take(entry, nodes)
        entry.started_s = self.now_s
        self.running[entry.id] = entry
        self._count(entry, True)

    def finish(self, entry: Entry) -> None:
        """A running job has ended, or is stopped."""
        self.map.release(entry)
        del self.running[entry.id]
        self._count(entry, False)

    def _count(self, entry: Entry, is_running: bool) -> None:
        count_running(entry, is_running)
        if self.prioritises:
            billed = entry.milli if entry.ticket.billing < 0.0 else int(entry.ticket.billing * MILLI)
            self.tree.change(self.tree.by_position[entry.user], billed if is_running else -billed, self.now_s)

    def schedule(self) -> list[Entry]:
        """Start what can start now, and return it. A job over a limit waits, and holds nobody up."""
        self.stopped = []
        turn = _Pass(len(self.map.zones))
        passed = 0  # jobs at the front of the queue that this pass has come to
        for entry in self._with_preemptors_ahead() if self.preempting else self.waiting:
            can_preempt = self._can_preempt(entry)
            if (self.map.free_milli == 0 and not self.preempting) or turn.tried_behind >= self.depth:
                break
            passed += 1
            if not is_within_limits(entry):
                continue
            nodes = self._nodes_for(entry, can_preempt, turn)
            if nodes:
                self.start(entry, nodes)
                turn.started.append(entry)
            elif self.backfills:
                turn.is_blocked = True
                if len(turn.blocked) < self.reservations:
                    turn.blocked.append(entry)
            elif entry.zone:  # it holds up only the jobs that want its nodes
                turn.closed_nodes.update(self.map.zones[entry.zone])
            else:
                break
        if turn.started:
            passed = len(self.waiting) if self.preempting else passed
            self.waiting[:passed] = [entry for entry in self.waiting[:passed] if not entry.nodes]
        return turn.started

    def _with_preemptors_ahead(self) -> list[Entry]:
        """As Slurm's `sort_job_queue2`: a job passes those that it can preempt, and otherwise goes by priority."""
        order: list[Entry] = []
        for entry in self.waiting:
            victims = self._class(entry).preempts
            at = len(order)
            while at and order[at - 1].ticket.qos in victims:
                at -= 1
            order.insert(at, entry)
        return order

    def _nodes_for(self, entry: Entry, can_preempt: bool, turn: "_Pass") -> list[int]:
        """Where it can start now, or nothing."""
        if turn.is_blocked:
            turn.tried_behind += 1
        nodes = self._free_nodes_for(entry, turn)
        if not nodes:
            if can_preempt and self._make_room(entry):
                turn.forget_room()
                return self.map.find(entry, self.map.free)
            return []
        if not turn.blocked:
            return nodes
        if turn.timetable is None:
            turn.timetable = Timetable(
                self.map, list(self.running.values()), self.now_s, self.window_s, self.reserves_whole_nodes
            )
        while turn.reserved < len(turn.blocked):
            turn.timetable.reserve(turn.blocked[turn.reserved])
            turn.reserved += 1
        return turn.timetable.admit(entry, nodes)

    def _free_nodes_for(self, entry: Entry, turn: "_Pass") -> list[int]:
        on_one_node = len(entry.parts) == 1
        if entry.milli > self.map.free_milli or (on_one_node and entry.milli >= turn.refused_milli[entry.zone]):
            return []
        free = self.map.free
        if turn.closed_nodes:
            free = free[:]
            for node in turn.closed_nodes:
                free[node] = 0
        nodes = self.map.find(entry, free)
        if on_one_node and not nodes:
            turn.refused_milli[entry.zone] = entry.milli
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

    def __init__(self, zones: int) -> None:
        self.started: list[Entry] = []
        self.is_blocked = False  # whether any job could not start
        self.tried_behind = 0  # jobs after the first of those
        self.blocked: list[Entry] = []  # those whose start is kept
        self.timetable: Timetable | None = None  # made when a later job first has room
        self.reserved = 0  # how many of the blocked are in it
        self.closed_nodes: set[int] = set()  # without backfill, those that a blocked job waits for
        self.refused_milli = [NO_LIMIT] * zones  # no node there has this much free, so larger jobs need no search

    def forget_room(self) -> None:
        """A preemption has freed nodes, so what was known of them is out of date."""
        self.timetable = None
        self.reserved = 0
        self.refused_milli = [NO_LIMIT] * len(self.refused_milli)
