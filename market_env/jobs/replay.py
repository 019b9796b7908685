"""Plays jobs alone through a mechanism, and skips every tick in which nothing happens, so that ticks can be short.

It uses the same mechanisms as a game. But bids stand until they change, a late job still runs, and there are no
services, leases, failures or heat. That is what a log of a cluster holds.
"""

import math
from heapq import heappop, heappush
from typing import Final

from market_env.jobs.job import ticket_for
from market_env.jobs.standing import Bidding, Desk, Work
from market_env.market.auction import Ticket
from market_env.market.node_map import FOREVER_S, Entry
from market_env.market.registry import MechanismLike
from market_env.market.schedulers import in_outage
from scenarios.schema.scenario import Scenario
from scenarios.units import MILLI, to_milli
from scenarios.workload import JobPlan

PLACEHOLDER_S: Final = 86400.0  # a squatter's idle job, and its time limit


class Replay:
    """Owns the clock and every job's progress. After `run`, `works` holds what became of each job."""

    def __init__(
        self,
        scenario: Scenario,
        plans: list[JobPlan],
        mechanism: MechanismLike,
        tick_s: float,
        bidding: list[Bidding],
        squatted_share: float = 0.0,
    ) -> None:
        """`bidding` is by seat. With `squatted_share`, the first seat keeps that much of a pool under idle jobs."""
        seats = {name: index for index, name in enumerate(scenario.seats)}
        self.site = scenario.site
        self.tick_s = tick_s
        self.checkpoint_s = float(scenario.job_rules.checkpoint_s)
        self.restart_s = float(scenario.job_rules.restart_s)
        self.works = [
            Work(Entry(ticket_for(index, plan), to_milli(plan.gpus), plan.arrival_s), plan, seats[plan.seat])
            for index, plan in enumerate(plans)
        ]
        self.jobs = len(plans)  # placeholders come after these
        self.desks = [
            Desk(scenario=scenario, pool=index, mechanism=mechanism, works=self.works, bidding=bidding)
            for index in range(len(scenario.pools))
        ]

        self.arrivals: list[tuple[float, int]] = []  # heap
        self.endings: list[tuple[float, int, int]] = []  # heap, with the run that each belongs to
        for index, plan in enumerate(plans):
            for parent in plan.parents:
                self.works[parent].children.append(index)
            if not plan.parents:
                self.arrivals.append((plan.arrival_s, index))
        self.arrivals.sort()
        self.last_arrival_s = max([0.0] + [plan.arrival_s for plan in plans])
        self.now_s = 0.0
        if squatted_share and plans:
            self._add_placeholders(squatted_share)

    def _add_placeholders(self, share: float) -> None:
        model = next(iter([work for work in self.works if work.seat == 0] or self.works))
        own, pool = model.entry.ticket, model.plan.speeds.index(max(model.plan.speeds))
        for _ in range(int(share * self.desks[pool].map.total_milli / MILLI)):
            plan = JobPlan("placeholder", model.plan.seat, 1.0, PLACEHOLDER_S, -1)
            plan.speeds = [1.0 if desk.pool == pool else 0.0 for desk in self.desks]
            ticket = Ticket(len(self.works), own.qos, PLACEHOLDER_S, own.user, own.account)
            heappush(self.arrivals, (0.0, ticket.id))
            self.works.append(Work(Entry(ticket, MILLI, 0.0), plan, model.seat))

    def _next_tick_s(self) -> float:
        while self.endings and self.works[self.endings[0][1]].runs != self.endings[0][2]:
            heappop(self.endings)
        next_s = self.arrivals[0][0] if self.arrivals else FOREVER_S
        next_s = min(next_s, self.endings[0][0]) if self.endings else next_s
        for desk in self.desks:
            next_s = min(next_s, desk.next_change_s())
        for _, end_s in self.site.outages:
            next_s = min(next_s, end_s) if end_s > self.now_s else next_s
        return next_s if next_s == FOREVER_S else math.ceil(next_s / self.tick_s - 1e-9) * self.tick_s

    def run(self) -> "Replay":
        """Until nothing more can happen."""
        self.now_s, outages = -1.0, bool(self.site.outages)
        while (next_s := self._next_tick_s()) < FOREVER_S:
            now_s = self.now_s = next_s if next_s > self.now_s else self.now_s + self.tick_s
            for desk in self.desks:
                desk.advance(now_s)
            while self.endings and self.endings[0][0] <= now_s + 1e-6:
                end_s, index, run = heappop(self.endings)
                if self.works[index].runs == run:
                    self._finish(self.works[index], end_s)
            while self.arrivals and self.arrivals[0][0] <= now_s + 1e-6:
                ready_s, index = heappop(self.arrivals)
                self._submit(self.works[index], ready_s)
            if not (outages and in_outage(self.site, now_s)):
                for desk in self.desks:
                    self._clear(desk)
        return self

    def _submit(self, work: Work, ready_s: float) -> None:
        """A job that can use several pools joins the one that is least in demand."""
        best, least = -1, FOREVER_S
        for desk in self.desks:
            speed = work.plan.speeds[desk.pool]
            if (
                speed > 0.0
                and (
                    load := max(desk.asked_milli + work.entry.milli, desk.map.total_milli)
                    / desk.map.total_milli
                    / speed
                )
                < least
            ):
                best, least = desk.pool, load
        work.ready_s = work.entry.submitted_s = ready_s
        work.pool = best
        if best >= 0:
            self.desks[best].submit(work)

    def _clear(self, desk: Desk) -> None:
        started, stopped = desk.clear()
        if len(self.works) > self.jobs:
            self._swap_in(desk, started)
        for work in stopped:
            self._preempt(work, desk)
        for work in started:
            work.runs += 1
            work.started_s = self.now_s if work.started_s < 0.0 else work.started_s
            work.since_s = self.now_s + (self.restart_s if work.done_s > 0.0 else 0.0)
            work.wasted_s += work.since_s - self.now_s
            end_s = work.since_s + (work.plan.duration_s - work.done_s) / work.plan.speeds[work.pool]
            heappush(self.endings, (end_s, work.entry.id, work.runs))

    def _swap_in(self, desk: Desk, started: list[Work]) -> None:
        """The squatter's real jobs take the place of its idle ones, without queueing."""
        for work in desk.waiting_of(self.works[-1].seat):
            idle = [
                own.entry
                for own in self.works[self.jobs :]
                if own.entry.nodes and own.pool == desk.pool and own not in started
            ]
            if not idle:
                return
            victims = desk.map.victims(work.entry, idle) if work.entry.id < self.jobs else []
            for victim in victims:
                self._finish(self.works[victim.id], self.now_s)
            if victims:
                desk.force_start(work)
                started.append(work)

    def _preempt(self, work: Work, desk: Desk) -> None:
        work.runs += 1
        work.preemptions += 1
        done_s = work.done_s + max(self.now_s - work.since_s, 0.0) * work.plan.speeds[work.pool]
        kept_s = math.floor(done_s / self.checkpoint_s + 1e-9) * self.checkpoint_s if self.checkpoint_s else done_s
        work.done_s, work.wasted_s = kept_s, work.wasted_s + done_s - kept_s
        qos = self.site.qos.get(work.entry.ticket.qos)
        if desk.queue is None or qos is None or not qos.cancelled:
            desk.submit(work)

    def _finish(self, work: Work, end_s: float) -> None:
        work.runs += 1
        work.ended_s = end_s
        self.desks[work.pool].finish(work, end_s)
        if work.entry.id >= self.jobs and end_s < self.last_arrival_s:
            heappush(self.arrivals, (end_s, work.entry.id))
        for index in work.children:
            child = self.works[index]
            child.parents_left -= 1
            if child.parents_left == 0:
                heappush(self.arrivals, (max(end_s, child.plan.arrival_s), index))
