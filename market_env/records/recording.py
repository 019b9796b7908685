"""Rows of an episode's tables."""

import copy
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from market_env.core.ledger import KINDS
from market_env.core.seat import Seat
from market_env.engine.game import Game
from market_env.engine.handlers import TOO_MANY
from market_env.jobs.job import STATUSES
from market_env.market.forwards import Window
from market_env.market.pool import Pool
from market_env.orders import POWER_LEVELS, Order
from market_env.records.causes import Before, Cause, TickCauses, open_jobs
from scenarios.units import MICROS, MILLI

SERVING = (
    "replicas", "arrival_rate", "queue_depth", "dropped", "ttft_p50_ms", "ttft_p99_ms", "slo_ttft_ms", "itl_p50_ms",
    "tokens_per_s", "slo_compliance", "kv_occupancy",
)  # fmt: skip
COLUMNS = {
    "seats": (
        "seat", "label", "role", "strategy", "reward", "budget", "spent", "gpu_hours", "bankrupt", "owner", *KINDS,
    ),
    "jobs": (
        "job", "seat", "kind", "status", "gpus", "duration_s", "done_s", "value", "arrival_s", "deadline_s", "ready_s",
        "started_s", "ended_s", "delays", "preemptions", "wasted_gpu_s", "depends_on", "best_speed",
    ),
    "market": ("tick", "pool", "price", "term_price", "reserve", "supply_gpus", "unsold_gpus", "failed_gpus"),
    "holdings": ("tick", "seat", "gpus", "reward", "spent", "budget_left", "swap_floor"),
    "positions": ("tick", "seat", "pool", "held_gpus", "leased_gpus", "idle_gpus", "forward_gpus", "cloud_gpus"),
    "forwards": ("tick", "pool", "window", "price", "traded_gpus", "bid", "bid_gpus", "ask", "ask_gpus", "depth"),
    "bids": ("tick", "pool", "seat", "gpus", "price", "won_gpus", "paid_price", "job", "buys_back"),
    "runs": ("job", "pool", "node", "from_s", "to_s"),
    "ledger": ("tick", "payer", "payee", "kind", "micro_dollars", "item", "quantity"),
    "orders": ("tick", "seat", "order", "filled_gpus", "filled_price", "refusal"),
    "messages": ("tick", "seat", "kind", "text"),
    "serving": ("tick", "seat", "served", *SERVING),
    "nodes": (
        "tick", "node", "utilization", "temperature_c", "ambient_c", "cooling", "speed", "failed", "absent", "power",
    ),
    "causes": Cause._fields,
    "placements": ("seat", "job", "node", "gpus", "from_s", "to_s"),
    "notes": ("tick", "seat", "name", "number", "text"),
}  # fmt: skip
# What a record of an earlier format lacks.
FIRST_FORMATS = {"positions": 2, "forwards": 2, "causes": 3, "placements": 3, "notes": 3}
NAN = float("nan")
# With what stands in for each.
LATER_COLUMNS: dict[str, Any] = {
    "best_speed": 1.0, "job": "", "buys_back": False, "filled_gpus": NAN, "filled_price": NAN, "refusal": "",
    "absent": False, "power": "",
}  # fmt: skip
Rows = dict[str, list[tuple[Any, ...]]]
MAX_NODE_ROWS = 500_000  # past this, nodes are noted only in every so many ticks


def _window_row(tick: int, window: Window) -> tuple[Any, ...]:
    """The best bid and ask, with all the GPUs on that side. `depth` has every level, with asks as negative GPUs."""
    sides = [window.side(buys) for buys in (True, False)]
    best = [
        figure for side in sides for figure in (side[0].price if side else NAN, sum(resting.gpus for resting in side))
    ]
    depth = json.dumps(
        [(resting.price, resting.gpus if resting.buys else -resting.gpus) for side in sides for resting in side]
    )
    return tick, window.pool.name, window.number, window.price or NAN, window.traded_gpus, *best, depth


class Recorder:
    """An episode's rows so far. Call `open_tick` before each tick is played, and `close_tick` after it."""

    def __init__(self) -> None:
        self.rows: Rows = defaultdict(list)
        self.history: list[list[list[Order]]] = []  # by tick and seat
        self._latest_causes: dict[str, int] = {}  # by job, the position of its row
        self._open_jobs: list[Before] = []
        self._money: list[tuple[int, int]] = []  # by seat, what was available and committed as the tick opened
        self._down: list[tuple[bool, bool]] = []  # by node, whether it was out and whether it was an unsold one

    def __deepcopy__(self, _: object) -> "Recorder":
        """A row never changes, so the copy shares them."""
        twin = copy.copy(self)
        twin.rows = defaultdict(list, {table: list(rows) for table, rows in self.rows.items()})
        twin.history = list(self.history)
        twin._latest_causes = dict(self._latest_causes)
        return twin

    def add_notes(self, tick: int, seat: str, notes: Mapping[str, float | str]) -> None:
        """What a strategy says of this tick."""
        for name, value in notes.items():
            self.rows["notes"].append((tick, seat, name, *((NAN, value) if isinstance(value, str) else (value, ""))))

    def open_tick(self, game: Game) -> None:
        """See how things stand."""
        self._open_jobs = open_jobs(game)
        self._money = [(seat.available(), seat.committed) for seat in game.seats]
        self._down = [(machine.node.failed, machine.absent) for machine in game.cluster.machines]

    def close_tick(self, game: Game, orders: list[list[Order]], gains: list[int]) -> None:
        """Add the tick that has just been played."""
        self.history.append(orders)
        _note_tick(self.rows, game, orders, gains)
        self.rows["nodes"] += _node_rows(game, self._down)
        # Blocks, swaps and forwards come before the spot auction, and leave less for it.
        for_bids = [
            available - max(seat.committed - committed, 0)
            for seat, (available, committed) in zip(game.seats, self._money)
        ]
        causes = TickCauses(game, orders, for_bids)
        for before in self._open_jobs:
            for cause in causes.of(before):
                self._add_cause(cause)
        self._open_jobs = []

    def _add_cause(self, cause: Cause) -> None:
        rows: list[Any] = self.rows["causes"]
        position = self._latest_causes.get(cause.job)
        if position is not None and cause.cause != "stopped":
            longer = cause._replace(from_tick=rows[position].from_tick)
            if longer == rows[position]._replace(to_tick=cause.to_tick, done_s=cause.done_s):
                rows[position] = longer
                return
        self._latest_causes[cause.job] = len(rows)
        rows.append(cause)


def _bid_rows(game: Game, pool: Pool) -> list[tuple[Any, ...]]:
    awards = {award.step: (award.milli_gpus / MILLI, award.price) for award in pool.awards}
    bidders = [step.seat for step in pool.steps if step.seat < len(game.seats)] + pool.sellers
    return [
        (
            game.tick - 1, pool.name, game.seats[seat].name, step.milli_gpus / MILLI, step.price,
            *awards.get(index, (0.0, 0.0)), game.book.all[step.job.id].name if step.job else "", step.seat != seat,
        )
        for index, (seat, step) in enumerate(zip(bidders, pool.steps))
    ]  # fmt: skip


def _note_tick(rows: Rows, game: Game, orders: list[list[Order]], gains: list[int]) -> None:
    tick = game.tick - 1
    for pool in game.pools:
        offered = pool.supply_milli, pool.unsold_milli, pool.total_milli - pool.cleared_healthy_milli
        prices = pool.price, pool.term_price, pool.reserves[tick]
        rows["market"].append((tick, pool.name, *prices, *(milli / MILLI for milli in offered)))
        rows["bids"] += _bid_rows(game, pool)
    if game.exchange.forwards is not None:
        rows["forwards"] += [_window_row(tick, window) for window in game.exchange.forwards.cleared]
    for seat, given, gain, service, owner in zip(game.seats, orders, gains, game.services, game.owners):
        name = seat.name
        held = sum(holding.held for holding in seat.holdings) / MILLI
        spent = owner.spent() if owner else seat.account.spent
        money = gain / MICROS, spent / MICROS, (seat.budget - spent) / MICROS
        rows["holdings"].append((tick, name, held, *money, seat.swap_floor))
        for pool, in_pool in zip(game.pools, seat.holdings):
            idle_milli = max(in_pool.idle_milli_s, 0.0) / game.tick_s
            millis = in_pool.held, in_pool.leased, idle_milli, in_pool.forward, in_pool.cloud_milli_s / game.tick_s
            if any(millis):
                rows["positions"].append((tick, name, pool.name, *(milli / MILLI for milli in millis)))
        rows["orders"] += [(tick, name, *row) for row in _order_rows(seat, given)]
        rows["messages"] += [(tick, name, "event", text) for text in seat.events]
        rows["messages"] += [(tick, name, "refusal", text) for text in seat.refusals]
        if service is not None:
            view = service.view(game.tick)
            rows["serving"].append((tick, name, service.report.served, *(getattr(view, field) for field in SERVING)))
            rows["placements"] += [
                (name, "", slot.node.index, slot.demand.milli / MILLI, tick * game.tick_s, game.tick * game.tick_s)
                for slots in service.placed
                for slot in slots
            ]


def _order_rows(seat: Seat, given: list[Order]) -> list[tuple[str, float, float, str]]:
    """Each order, with the GPUs that it bought or sold in its own tick, their mean price, and any refusal."""
    fills: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for filled, gpus, price in seat.fills:
        fills[id(filled)].append((gpus, price))
    refusals: dict[int, list[str]] = defaultdict(list)
    for refused, text in zip(seat.refused, seat.refusals):
        refusals[id(refused)].append(text.partition(": ")[2])
    repeats_left = Counter(map(id, given))  # one object may be given several times
    past_limit: set[type] = set()
    rows = []
    for order in given:
        key = id(order)
        repeats_left[key] -= 1
        own = fills[key][:1] if repeats_left[key] else fills[key]
        fills[key] = fills[key][len(own) :]
        refusal = refusals[key].pop() if len(refusals[key]) > repeats_left[key] else ""
        if refusal == TOO_MANY or type(order) in past_limit:
            past_limit.add(type(order))
            refusal = TOO_MANY
        gpus = sum((part for part, _ in own), 0.0)
        mean_price = sum(part * price for part, price in own) / gpus if gpus else NAN
        rows.append((json.dumps(order.to_json()), gpus, mean_price, refusal))
    return rows


def _node_rows(game: Game, down: list[tuple[bool, bool]]) -> list[tuple[Any, ...]]:
    tick, cluster = game.tick - 1, game.cluster
    if tick % (1 + game.ticks * len(cluster.nodes) // MAX_NODE_ROWS):
        return []
    return [
        (
            tick, machine.node.index, machine.load, machine.temperature_c, cluster.ambient_c[tick], machine.cooling,
            machine.node.speed, *was_down, POWER_LEVELS[machine.cap],
        )
        for machine, was_down in zip(cluster.machines, down)
    ]  # fmt: skip


def closing_rows(game: Game, strategies: dict[str, str]) -> Rows:
    """The tables that are read off the game as it stands."""
    owner_of = {team.name: seat.name for seat in game.seats for team in seat.teams}
    seats = [
        (
            seat.name, spec.label, seat.role, strategies[seat.name], seat.statement() / MICROS, seat.stake / MICROS,
            (owner.spent() if owner else seat.account.spent) / MICROS, seat.gpu_hours, seat.bankrupt,
            owner_of.get(seat.name, ""), *(total.amount / MICROS for total in seat.account.totals),
        )
        for seat, spec, owner in zip(game.seats, game.scenario.seats.values(), game.owners)
    ]  # fmt: skip
    jobs = [
        (
            job.name, job.seat.name, job.kind, STATUSES[job.status], job.plan.gpus, job.plan.duration_s, job.done_s,
            job.plan.value, job.plan.arrival_s, job.plan.deadline_s, job.ready_s, _time(job.started_s),
            _time(job.ended_s), job.delays, job.preemptions, job.wasted_gpu_s, list(game.book.parents_of(job)),
            job.best_speed,
        )
        for job in game.book.all
    ]  # fmt: skip
    runs = [(job, game.pools[pool].name, *rest) for job, pool, *rest in game.runner.runs]
    return {"seats": [*seats], "jobs": [*jobs], "runs": [*runs], "ledger": [*game.ledger.journal]}


def job_placements(game: Game) -> list[tuple[Any, ...]]:
    """A row for each unbroken stay of a job on a node."""
    seat_of = {job.name: job.seat.name for job in game.book.all}
    stays: list[list[Any]] = []
    latest: dict[tuple[str, int, int], list[Any]] = {}
    for job, node, milli, from_s, to_s in game.runner.placements:
        stay = latest.get((job, node, milli))
        if stay is not None and stay[-1] == from_s:
            stay[-1] = to_s
        else:
            latest[job, node, milli] = [seat_of[job], job, node, milli / MILLI, from_s, to_s]
            stays.append(latest[job, node, milli])
    return [tuple(stay) for stay in stays]


def _time(seconds: float) -> float:
    return seconds if seconds >= 0 else NAN
