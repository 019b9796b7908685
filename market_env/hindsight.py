"""An upper bound on an episode's job welfare with full hindsight, from a linear programme solved by HiGHS.

The programme keeps pool capacity, arrival times, deadlines, top speeds and that a job needs its parents.
It relaxes the rest: a gang may run in part, preemption is free, no node fails and services take no GPUs.
"""

import math

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from market_env.cluster.heat import CAP_SPEED
from market_env.engine.game import Game
from scenarios.job_plan import JobPlan
from scenarios.loading import ScenarioLike, load
from scenarios.units import MILLI
from scenarios.workload import first_tick

MOST_CELLS = 20_000  # job-periods; past this, ticks are merged, which can only loosen the bound
Terms = list[tuple[int, float]]


class _Programme:
    """Maximises over variables from 0 to a limit, subject to sums being at most a limit."""

    def __init__(self) -> None:
        self.gains: list[float] = []
        self.highest: list[float] = []
        self.entries: list[tuple[float, int, int]] = []
        self.limits: list[float] = []

    def variable(self, gain: float = 0.0, highest: float = 1.0) -> int:
        self.gains.append(gain)
        self.highest.append(highest)
        return len(self.gains) - 1

    def at_most(self, terms: Terms, limit: float = 0.0) -> None:
        self.entries += [(weight, len(self.limits), variable) for variable, weight in terms]
        self.limits.append(limit)

    def best(self) -> float:
        weights, rows, columns = zip(*self.entries)
        matrix = coo_array((weights, (rows, columns)), shape=(len(self.limits), len(self.gains)))
        bounds = [(0.0, highest) for highest in self.highest]
        solution = linprog(-np.array(self.gains), matrix, self.limits, bounds=bounds)  # type: ignore[call-overload]
        assert solution.fun is not None, solution.message  # doing nothing is always feasible
        return -float(solution.fun)


def _windows(plans: dict[int, JobPlan], tick_s: float, end_s: float, boost: float) -> dict[int, tuple[float, float]]:
    windows: dict[int, tuple[float, float]] = {}
    finish_s: dict[int, float] = {}
    for index, plan in plans.items():
        start_s = max([first_tick(plan.arrival_s, tick_s) * tick_s, *(finish_s.get(p, end_s) for p in plan.parents)])
        finish_s[index] = start_s + plan.duration_s / (boost * max(plan.speeds))
        windows[index] = start_s, max(min(plan.deadline_s, end_s), start_s)
    return windows


def _add_work(lp: _Programme, plans: dict[int, JobPlan], game: Game, boost: float) -> dict[int, int]:
    """For each job, a variable for the share of its work that is done."""
    tick_s = game.tick_s
    windows = _windows(plans, tick_s, game.ticks * tick_s, boost)
    period_s = tick_s * math.ceil(max(sum(b - a for a, b in windows.values()) / tick_s / MOST_CELLS, 1))
    loads: dict[tuple[int, int], Terms] = {}
    progress = {}
    for index, plan in plans.items():
        (start_s, stop_s), done = windows[index], list[tuple[int, float]]()
        for period in range(int(start_s // period_s), math.ceil(stop_s / period_s)):
            open_share = min(stop_s / period_s, period + 1) - max(start_s / period_s, period)
            shares = {pool: lp.variable(0.0, open_share) for pool, speed in enumerate(plan.speeds) if speed}
            if len(shares) > 1:
                lp.at_most([(share, 1.0) for share in shares.values()], open_share)
            for pool, share in shares.items():
                loads.setdefault((pool, period), []).append((share, plan.gpus))
                done.append((share, -boost * plan.speeds[pool]))
        progress[index] = lp.variable()
        lp.at_most([(progress[index], plan.duration_s / period_s), *done])
    for (pool, _), terms in loads.items():
        if game.cloud is None or not (game.cloud.on_demand[pool] or game.cloud.interruptible[pool]):
            lp.at_most(terms, game.pools[pool].total_milli / MILLI)
    return progress


def hindsight_bound(scenario: ScenarioLike, seed: int) -> float:
    """Dollars that no play can beat in `job_welfare`: job value delivered, less miss penalties."""
    game = Game(load(scenario), seed)
    end_s = game.ticks * game.tick_s
    penalty = game.book.miss_penalty
    plans = {j.index: j.plan for j in game.book.all if first_tick(j.plan.arrival_s, game.tick_s) < game.ticks}
    if not plans:
        return 0.0
    lp = _Programme()
    boost = max(CAP_SPEED) if game.cluster.operator else 1.0
    progress = _add_work(lp, plans, game, boost)
    work = {index: plan.gpus * plan.duration_s for index, plan in plans.items()}
    workflows: dict[int, list[int]] = {}
    for index, plan in plans.items():
        workflows.setdefault(plan.workflow, []).append(index)
    completed: dict[int, int] = {}
    alive: dict[int, int] = {}  # not missed
    for index, plan in plans.items():
        completed[index] = lp.variable(plan.value)
        alive[index] = lp.variable(penalty * plan.value)
        lp.at_most([(completed[index], 1.0), (progress[index], -1.0)])
        for parent in (parent for parent in plan.parents if parent in plans):
            lp.at_most([(completed[index], 1.0), (completed[parent], -1.0)])
            lp.at_most([(alive[index], 1.0), (alive[parent], -1.0)])
        later_s = max(plan.deadline_s - end_s, 0.0) * max(plan.speeds)
        lp.at_most([(alive[index], max(plan.duration_s - later_s, 0.0)), (progress[index], -plan.duration_s)])
        if plan.deadline_s <= end_s:
            lp.at_most([(alive[index], 1.0), (completed[index], -1.0)])
            continue
        # An unfinished job is paid by the progress of its workflow, which holds at least it and its ancestors.
        credit = lp.variable(plan.value)
        members = workflows[plan.workflow]
        lp.at_most([(credit, 1.0), (completed[index], 1.0), (alive[index], -1.0)])
        lineage = {index}
        for member in reversed(members):
            lineage.update(plans[member].parents if member in lineage else ())
        least = sum(work.get(member, 0.0) for member in lineage)
        if least:
            lp.at_most([(credit, 1.0), *((progress[member], -work[member] / least) for member in members)])
    return lp.best() - penalty * sum(plan.value for plan in plans.values())
