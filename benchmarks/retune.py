"""Tunes the bundled scripts and rewrites `agents/scripted/tuned.json`.

Name strategies, mechanisms or open_market to tune only those. The scripts that hold other seats of `baseline` go first,
since tenants are tuned against them.
"""

import json
import sys

from agents.analysis.tuning import tune
from agents.catalogue import Recipe
from agents.tuned import TUNED, tuned
from agents.workers import Workers
from scenarios import load
from scenarios.schema.scenario import role_of

TENANTS = ("pacing", "forecaster", "urgent", "cost_sensitive")
# Strategy, scenario, seat, mechanism, seeds in a round, rounds.
PLAN = [
    ("thermostat", "thermal_management", "operator_0", "uniform", 10, 10),
    ("energy_saver", "gpu_cpu_allocation", "operator_0", "uniform", 10, 10),
    ("defragmenter", "heuristic_fragmentation", "operator_0", "uniform", 20, 10),
    ("autoscaler", "baseline", "tenant_3", "uniform", 30, 10),
    ("market_maker", "baseline", "broker_0", "uniform", 30, 10),
    ("momentum", "baseline", "broker_1", "uniform", 30, 10),
    ("commitment_planner", "make_or_buy", "finops_0", "uniform", 20, 10),
    ("hoarder", "baseline", "broker_0", "uniform", 20, 10),
    ("static_provisioner", "baseline", "tenant_3", "uniform", 20, 10),
    ("budget_guard", "finops_medium", "finops_0", "uniform", 1, 10),
    *[(name, "baseline", "tenant_0", "uniform", 40, 25 if name in TENANTS[:2] else 12) for name in TENANTS],
    *[("best_constant", "baseline", seat, "uniform", 25, 2) for seat in ("tenant_0", "broker_0")],
    *[("best_constant", "baseline", seat, "uniform", 4, 2) for seat in ("finops_0", "operator_0")],
    # An episode of open_market turns on small things, so two strategies need many more seeds to be told apart.
    ("site_manager", "open_market", "operator_0", "uniform", 30, 4),
    ("portfolio_manager", "open_market", "finops_0", "uniform", 50, 8),
    ("hedger", "open_market", "tenant_0", "uniform", 50, 8),
    ("wholesaler", "open_market", "broker_0", "uniform", 40, 8),  # after its customers
    *[(name, "open_market", "tenant_0", "uniform", 40, 5) for name in TENANTS[:2]],
    *[("best_constant", "open_market", seat, "uniform", 25, 2) for seat in ("tenant_0", "broker_0", "finops_0")],
    ("best_constant", "open_market", "operator_0", "uniform", 25, 2),
    *[
        (name, "baseline", "tenant_0", mechanism, 10, 7)
        for mechanism in ("pay_as_bid", "vcg", "proportional", "posted_price")
        for name in TENANTS
    ],
]

if __name__ == "__main__":
    for name, scenario, seat, mechanism, seeds, rounds in PLAN:
        if sys.argv[1:] and not {name if mechanism == "uniform" else mechanism, scenario} & set(sys.argv):
            continue
        with Workers() as workers:
            best = tune(
                Recipe(name), load(scenario, {"market.mechanism": mechanism}), seat, seeds, range(rounds), workers
            )
        key = mechanism if load(scenario).spaces == "flat" else f"{mechanism}/{load(scenario).spaces}"
        tuned().setdefault(name, {}).setdefault(role_of(seat), {})[key] = dict(best.params)
        TUNED.write_text(json.dumps(tuned(), indent=1) + "\n")
        print(seat, mechanism, best.name, flush=True)
