"""Plays jobs alone through a mechanism, and skips every tick in which nothing happens, so that ticks can be short.

Unlike in a game, bids stand until they change, a late job still runs, and there are no services, leases, failures
or heat. That is what a log of a cluster holds. `supported` refuses the settings that this leaves out.
"""

import math
from heapq import heappop, heappush
from typing import Final

from market_env.engine.logs.standing_bids import Desk
from market_env.engine.logs.work import Bidding, Work
from market_env.jobs.job import EPSILON_S, ticket_for
from market_env.market.auction import Ticket
from market_env.market.lottery import Lottery
from market_env.schedulers.node_map import FOREVER_S, Entry
from market_env.schedulers.schedulers import in_outage
from scenarios.job_plan import JobPlan
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S, MILLI, to_milli

PLACEHOLDER_S: Final = DAY_S  # a squatter's idle job, and its time limit


class Replay:
    """Owns the clock and every job's progress. After `run`, `works` holds what became of each job."""

    def __init__(
        self,
        scenario: Scenario,
        plans: list[JobPlan],
        seed: int,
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
        self.lottery = Lottery(seed, len(seats))
        self.is_mirrored = False  # each draw is turned round, so that a pair of replays cancels the lottery's noise
        self.works = [
            Work(Entry(ticket_for(index, plan), to_milli(plan.gpus), plan.arrival_s), plan, seats[plan.seat])
            for index, plan in enumerate(plans)
        ]
        self.jobs = len(plans)  # placeholders come after these
        self.desks = [Desk(scenario, pool, self.works, bidding) for pool in range(len(scenario.pools))]

        self.arrivals: list[tuple[float, int]] = []  # heap of (second, job)
        self.endings: list[tuple[float, int, int]] = []  # heap of (second, job, the run that it ends)
        for index, plan in enumerate(plans):
            for parent in plan.parents:
                self.works[parent].children.append(index)
            if not plan.parents:
                self.arrivals.append((plan.arrival_s, index))
        self.arrivals.sort()
        self.last_arrival_s = max([0.0] + [plan.arrival_s for plan in plans])
        self.now_s = -1.0  # before the first tick
        if squatted_share and plans:
            self._add_placeholders(squatted_share)

    def run(self) -> "Replay":
        """Play until nothing more can happen."""
        has_outages = bool(self.site.outages)
        while (next_s := self._next_tick_s()) < FOREVER_S:
            self.now_s = next_s if next_s > self.now_s else self.now_s + self.tick_s
            for desk in self.desks:
                desk.advance(self.now_s)
            self._take_endings_and_arrivals()
            if has_outages and in_outage(self.site, self.now_s):
                continue
            order: list[int] = []
            for desk in self.desks:
                if desk.needs_lottery() and not order:
                    order = list(self.lottery.draw(int(self.now_s / self.tick_s + 0.5)))
                    if self.is_mirrored:
                        order.reverse()
                self._clear(desk, order)
        return self

    def _next_tick_s(self) -> float:
        while self.endings and self.works[self.endings[0][1]].runs != self.endings[0][2]:
            heappop(self.endings)
        next_s = FOREVER_S
        if self.arrivals:
            next_s = self.arrivals[0][0]
        if self.endings:
            next_s = min(next_s, self.endings[0][0])
        for desk in self.desks:
            next_s = min(next_s, desk.next_change_s())
        for _, end_s in self.site.outages:
            if end_s > self.now_s:
                next_s = min(next_s, end_s)
        if next_s == FOREVER_S:
            return FOREVER_S
        return math.ceil(next_s / self.tick_s - 1e-9) * self.tick_s

    def _take_endings_and_arrivals(self) -> None:
        while self.endings and self.endings[0][0] <= self.now_s + EPSILON_S:
            end_s, index, run = heappop(self.endings)
            if self.works[index].runs == run:
                self.works[index].advance(end_s)
                self._finish(self.works[index], end_s)
        while self.arrivals and self.arrivals[0][0] <= self.now_s + EPSILON_S:
            ready_s, index = heappop(self.arrivals)
            self._submit(self.works[index], ready_s)

    def _submit(self, work: Work, ready_s: float) -> None:
        """A job that can use several pools joins the one that is least in demand."""
        work.ready_s = ready_s
        work.entry.submitted_s = ready_s
        work.pool = -1
        least_load = FOREVER_S
        for desk in self.desks:
            speed = work.plan.speeds[desk.pool]
            if speed > 0.0:
                load = max(desk.asked_milli + work.entry.milli, desk.map.total_milli) / desk.map.total_milli / speed
                if load < least_load:
                    work.pool = desk.pool
                    least_load = load
        if work.pool >= 0:
            self.desks[work.pool].submit(work)

    def _clear(self, desk: Desk, lottery: list[int]) -> None:
        started, stopped = desk.clear(lottery)
        if len(self.works) > self.jobs:
            self._swap_in(desk, started)
        for work in stopped:
            self._preempt(work, desk)
        for work in started:
            work.runs += 1
            work.begin_run(self.now_s, work.pool, self.restart_s)
            heappush(self.endings, (work.finish_s(), work.entry.id, work.runs))

    def _preempt(self, work: Work, desk: Desk) -> None:
        work.runs += 1
        work.advance(self.now_s)
        work.fall_back(self.checkpoint_s)
        qos = self.site.qos.get(work.entry.ticket.qos)
        is_cancelled = desk.queue is not None and qos is not None and qos.cancelled
        if not is_cancelled:
            desk.submit(work)

    def _finish(self, work: Work, end_s: float) -> None:
        work.runs += 1
        work.ended_s = end_s
        self.desks[work.pool].finish(work, end_s)
        is_placeholder = work.entry.id >= self.jobs
        if is_placeholder and end_s < self.last_arrival_s:
            work.done_s = 0.0
            heappush(self.arrivals, (end_s, work.entry.id))
        for index in work.children:
            child = self.works[index]
            child.parents_left -= 1
            if child.parents_left == 0:
                heappush(self.arrivals, (max(end_s, child.plan.arrival_s), index))

    def _add_placeholders(self, share: float) -> None:
        """Idle jobs of one GPU, in the name of the first seat's first job."""
        example = next(iter([work for work in self.works if work.seat == 0] or self.works))
        named = example.entry.ticket
        pool = example.plan.speeds.index(max(example.plan.speeds))
        for _ in range(int(share * self.desks[pool].map.total_milli / MILLI)):
            plan = JobPlan("placeholder", example.plan.seat, 1.0, PLACEHOLDER_S, -1)
            plan.speeds = tuple([1.0 if desk.pool == pool else 0.0 for desk in self.desks])
            ticket = Ticket(len(self.works), named.qos, PLACEHOLDER_S, named.user, named.account)
            heappush(self.arrivals, (0.0, ticket.id))
            self.works.append(Work(Entry(ticket, MILLI, 0.0), plan, example.seat))

    def _swap_in(self, desk: Desk, started: list[Work]) -> None:
        """The squatter's real jobs take the place of its idle ones, without queueing."""
        for work in desk.waiting_of(self.works[-1].seat):
            if work.entry.id >= self.jobs:
                continue
            idle = [
                placeholder.entry
                for placeholder in self.works[self.jobs :]
                if placeholder.is_running() and placeholder.pool == desk.pool and placeholder not in started
            ]
            if not idle:
                return
            victims = desk.map.victims(work.entry, idle)
            for victim in victims:
                self._finish(self.works[victim.id], self.now_s)
            if victims:
                desk.force_start(work)
                started.append(work)
