"""Rows of an episode's tables, and its summary."""

import json
from typing import Any

from market_env.core.ledger import JOB_VALUE, KINDS, MISS_PENALTY
from market_env.episode import Episode
from market_env.game import Game
from market_env.jobs.job import COMPLETED, MISSED, STATUSES
from market_env.market.forwards import Window
from market_env.orders import Order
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
        "started_s", "ended_s", "delays", "preemptions", "wasted_gpu_s", "depends_on",
    ),
    "market": ("tick", "pool", "price", "term_price", "reserve", "supply_gpus", "unsold_gpus", "failed_gpus"),
    "holdings": ("tick", "seat", "gpus", "reward", "spent", "budget_left", "swap_floor"),
    "positions": ("tick", "seat", "pool", "held_gpus", "leased_gpus", "idle_gpus", "forward_gpus", "cloud_gpus"),
    "forwards": ("tick", "pool", "window", "price", "traded_gpus", "bid", "bid_gpus", "ask", "ask_gpus", "depth"),
    "bids": ("tick", "pool", "seat", "gpus", "price", "won_gpus", "paid_price"),
    "runs": ("job", "pool", "node", "from_s", "to_s"),
    "ledger": ("tick", "payer", "payee", "kind", "micro_dollars", "item", "quantity"),
    "orders": ("tick", "seat", "order"),
    "messages": ("tick", "seat", "kind", "text"),
    "serving": ("tick", "seat", "served", *SERVING),
    "nodes": ("tick", "node", "utilization", "temperature_c", "ambient_c", "cooling", "speed", "failed"),
}  # fmt: skip
SINCE_FORMAT_2 = ("positions", "forwards")
Rows = dict[str, list[tuple[Any, ...]]]
NAN = float("nan")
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


def note_tick(rows: Rows, episode: Episode, orders: list[list[Order]], gains: list[int]) -> None:
    """Add the tick that has just been played."""
    game = episode.game
    tick = game.tick - 1
    cluster = game.cluster
    for pool in game.pools:
        offered = pool.supply_milli, pool.unsold_milli, pool.total_milli - pool.cleared_healthy_milli
        prices = pool.price, pool.term_price, pool.reserves[tick]
        rows["market"].append((tick, pool.name, *prices, *(milli / MILLI for milli in offered)))
        awards = {award.step: (award.milli_gpus / MILLI, award.price) for award in pool.awards}
        bidders = [step.seat for step in pool.steps if step.seat < len(game.seats)] + pool.sellers
        rows["bids"] += [
            (tick, pool.name, game.seats[seat].name, step.milli_gpus / MILLI, step.price, *awards.get(i, (0.0, 0.0)))
            for i, (seat, step) in enumerate(zip(bidders, pool.steps))
        ]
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
        rows["orders"] += [(tick, name, json.dumps(order.to_json())) for order in given]
        rows["messages"] += [(tick, name, "event", text) for text in seat.events]
        rows["messages"] += [(tick, name, "refusal", text) for text in seat.refusals]
        if service is not None:
            view = service.view(game.tick)
            rows["serving"].append((tick, name, service.report.served, *(getattr(view, field) for field in SERVING)))
    if tick % (1 + game.ticks * len(cluster.nodes) // MAX_NODE_ROWS) == 0:
        rows["nodes"] += [
            (
                tick,
                m.node.index,
                m.load,
                m.temperature_c,
                cluster.ambient_c[tick],
                m.cooling,
                m.node.speed,
                m.node.failed,
            )
            for m in cluster.machines
        ]


def closing_rows(game: Game, strategies: dict[str, str]) -> Rows:
    """The tables that are read off the game as it stands."""
    owner_of = {team.name: seat.name for seat in game.seats for team in seat.teams}
    seats = [
        (
            seat.name, spec.label, seat.role, strategies[seat.name], seat.statement() / MICROS, seat.stake / MICROS,
            seat.account.spent / MICROS, seat.gpu_hours, seat.bankrupt, owner_of.get(seat.name, ""),
            *(amount / MICROS for amount in seat.account.by_kind),
        )
        for seat, spec in zip(game.seats, game.scenario.seats.values())
    ]  # fmt: skip
    jobs = [
        (
            job.name, job.seat.name, job.kind, STATUSES[job.status], job.plan.gpus, job.plan.duration_s, job.done_s,
            job.plan.value, job.plan.arrival_s, job.plan.deadline_s, job.ready_s, _time(job.started_s),
            _time(job.ended_s), job.delays, job.preemptions, job.wasted_gpu_s, list(job.depends_on),
        )
        for job in game.book.all
    ]  # fmt: skip
    runs = [(job, game.pools[pool].name, *rest) for job, pool, *rest in game.runner.runs]
    return {"seats": [*seats], "jobs": [*jobs], "runs": [*runs], "ledger": [*game.ledger.journal]}


def _time(seconds: float) -> float:
    return seconds if seconds >= 0 else NAN


def market_figures(game: Game) -> dict[str, float]:
    """Welfare, the house's takings, the mean price and utilisation, so far."""
    capacity = sum(pool.total_milli for pool in game.pools) * max(min(game.tick, game.measured_ticks), 1)
    tenants = [seat.account.by_kind for seat in game.seats if seat.role == "tenant"]
    return {
        "welfare": -game.ledger.outside.balance / MICROS,
        "job_welfare": sum(kinds[JOB_VALUE] + kinds[MISS_PENALTY] for kinds in tenants) / MICROS,
        "house": game.ledger.house.balance / MICROS,
        "mean_price": game.price_sum / capacity,
        "utilization": game.busy_milli_s / (max(capacity - game.absent_milli, 1) * game.tick_s),
    }


def summarise(game: Game, strategies: dict[str, str]) -> dict[str, Any]:
    """A result's summary. `strategies` names who plays each seat."""
    jobs = game.book.all
    completed, missed = (sum(job.status == status for job in jobs) for status in (COMPLETED, MISSED))
    summary: dict[str, Any] = {
        "scenario": game.scenario.name,
        "seed": game.seed,
        "mechanism": game.exchange.mechanism_name,
        "ticks": game.tick,
        **market_figures(game),
        "energy_kwh": game.cluster.kwh,
        "jobs": {
            "total": len(jobs),
            "completed": completed,
            "missed": missed,
            "unfinished": len(jobs) - completed - missed,
            "gpu_hours": sum(job.plan.gpus * job.plan.duration_s for job in jobs) / 3600,
        },
        "seats": {},
        "warnings": [service.warning() for service in game.services if service and service.too_long],
    }
    for seat, service, owner in zip(game.seats, game.services, game.owners):
        outcome = summary["seats"][seat.name] = {
            "strategy": strategies[seat.name],
            "reward": seat.statement() / MICROS,
            "spent": (owner.spent() if owner else seat.account.spent) / MICROS,
            "gpu_hours": seat.gpu_hours,
            "bankrupt": seat.bankrupt,
        }
        if service is not None:
            outcome["requests"] = service.totals()
        if owner is not None:
            view = owner.view(game.tick)
            outcome |= {"remaining": view.remaining, "weekly_burn": view.weekly_burn, "savings": view.savings}
            outcome |= {name: getattr(view, name) for name in ("coverage", "commitment_use", "effective_savings")}
    return summary
