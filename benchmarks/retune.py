"""Tunes the bundled scripts and rewrites `agents/scripted/tuned.json`.

Name strategies, mechanisms or scenarios to tune only those. `field` tunes the flagship's own scripts together, and
`brokers` then settles its brokers. The scripts that hold other seats of `baseline` go first, since tenants are tuned
against them.
"""

import json
import sys
from functools import partial

from agents.analysis.evaluation import TUNING_SEEDS, interval
from agents.analysis.field import alike_seats, play_recipes, script_group, tune_together
from agents.analysis.tuning import tune
from agents.catalogue import Recipe
from agents.learning.validation import Validation
from agents.tuned import TUNED, tuned
from agents.workers import Workers
from scenarios import load
from scenarios.schema.scenario import FLAGSHIP_ROLES, role_of

PERTURBED_ROLES = ("tenant", "finops", "operator")
BROKERS = ("broker_0", "broker_1")
BROKER_STEPS = {"margin": 0.08, "slow_margin": 0.08, "restraint": 0.4}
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
    # An episode of thin_market turns on small things, so two strategies need many more seeds to be told apart.
    ("site_manager", "thin_market", "operator_0", "uniform", 30, 4),
    ("portfolio_manager", "thin_market", "finops_0", "uniform", 50, 8),
    ("hedger", "thin_market", "tenant_0", "uniform", 50, 8),
    ("wholesaler", "thin_market", "broker_0", "uniform", 40, 8),  # after its customers
    *[(name, "thin_market", "tenant_0", "uniform", 40, 5) for name in TENANTS[:2]],
    *[("best_constant", "thin_market", seat, "uniform", 25, 2) for seat in ("tenant_0", "broker_0", "finops_0")],
    ("best_constant", "thin_market", "operator_0", "uniform", 25, 2),
    ("planner", "baseline", "tenant_0", "uniform", 30, 12),
    ("merchant", "baseline", "broker_0", "uniform", 20, 5),
    ("treasurer", "baseline", "finops_0", "uniform", 10, 10),
    # The rungs below the flagship's scripts, each tuned against its field.
    ("hedger", "open_market", "tenant_0", "uniform", 8, 10),
    ("wholesaler", "open_market", "broker_0", "uniform", 6, 6),
    *[("best_constant", "open_market", f"{role}_0", "uniform", 4, 1) for role in FLAGSHIP_ROLES],
    *[
        (name, "baseline", "tenant_0", mechanism, 10, 7)
        for mechanism in ("pay_as_bid", "vcg", "proportional", "posted_price")
        for name in TENANTS
    ],
]


def tuned_field(workers, fixed, steps, seeds):
    """A strategy for each tuned seat of the flagship, with those in `fixed` as they are given.

    The brokers are left to `settled_brokers`. They buy a few large blocks a day, and perturbations move them at random.
    """
    scenario = load("open_market")
    seats = [alike_seats(scenario, f"{role}_0") for role in PERTURBED_ROLES if f"{role}_0" not in fixed]
    recipes = {seat: Recipe(scenario.seats[seat].strategy) for alike in seats for seat in alike} | fixed
    groups = [script_group(scenario, recipes[alike[0]], alike) for alike in seats]
    found = tune_together(partial(play_recipes, scenario, recipes), groups, steps, seeds, workers)
    for group, params in zip(groups, found):
        recipes |= {seat: recipes[seat].with_params(params) for seat in group.seats}
    return recipes


def settled_brokers(workers, others, seeds=range(TUNING_SEEDS, TUNING_SEEDS + 60)):
    """Both brokers take any step that surely pays one broker alone, on average over the two seats."""
    validation = Validation(load("open_market"), {}, 0)
    merchant = Recipe("merchant", tuned()["merchant"]["broker"]["uniform/full"])

    def dollars(seat, strategy):
        return validation.scores(others | dict.fromkeys(BROKERS, merchant) | {seat: strategy}, workers, seeds)

    usual = dollars(BROKERS[0], merchant)
    for name, step in BROKER_STEPS.items():
        for change in (step, -step):
            stepped = merchant.with_params({name: round(merchant.params[name] + change, 2)})
            gains = sum(dollars(seat, stepped)[seat] - usual[seat] for seat in BROKERS) / len(BROKERS)
            if interval(gains)[0] > 0:
                merchant = stepped
                usual = dollars(BROKERS[0], merchant)
                break
    return merchant


def keep(strategy, seat, tuning):
    tuned().setdefault(strategy.source, {}).setdefault(role_of(seat), {})[tuning] = dict(strategy.params)
    TUNED.write_text(json.dumps(tuned(), indent=1) + "\n")
    print(seat, tuning, strategy.name, flush=True)


def asked(*words):
    return not sys.argv[1:] or any(word in sys.argv for word in words)


if __name__ == "__main__":
    if asked("field"):
        with Workers() as workers:
            field = tuned_field(workers, {}, steps=60, seeds=16)
        for role in PERTURBED_ROLES:
            keep(field[f"{role}_0"], f"{role}_0", "uniform/full")
    if asked("brokers"):
        with Workers() as workers:
            keep(settled_brokers(workers, {}), "broker_0", "uniform/full")
    for name, scenario_name, seat, mechanism, seeds, rounds in PLAN:
        if asked(name if mechanism == "uniform" else mechanism, scenario_name):
            scenario = load(scenario_name, {"market.mechanism": mechanism})
            with Workers() as workers:
                best = tune(Recipe(name), scenario, seat, seeds, range(rounds), workers)
            keep(best, seat, mechanism if scenario.spaces == "flat" else f"{mechanism}/{scenario.spaces}")
