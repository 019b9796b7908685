"""An episode's summary, and the figures of its market."""

import math
from typing import Any

from market_env.core.ledger import JOB_VALUE, MISS_PENALTY
from market_env.engine.game import Game
from market_env.jobs.job import COMPLETED, MISSED
from scenarios.units import MICROS


def market_figures(game: Game) -> dict[str, float]:
    """Welfare, the house's takings, the mean price and utilisation, so far."""
    capacity = sum(pool.total_milli for pool in game.pools) * max(min(game.tick, game.measured_ticks), 1)
    tenants = [seat.account for seat in game.seats if seat.role == "tenant"]
    return {
        "welfare": -game.ledger.outside.balance / MICROS,
        "job_welfare": sum(account.total(JOB_VALUE) + account.total(MISS_PENALTY) for account in tenants) / MICROS,
        "house": 0.0 if game.house_is_seated else game.ledger.house.balance / MICROS,  # or it would count twice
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
            "gpu_hours": math.fsum(job.plan.gpus * job.plan.duration_s for job in jobs) / 3600,
        },
        "seats": {},
        "warnings": [service.warning() for service in game.services if service and service.too_long],
    }
    if game.redraws:
        summary["redraws"] = [list(pair) for pair in game.redraws]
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
