"""Is the game worth playing? Tenant strategies by scenario, brokers, and adaptive play in the other roles."""

import numpy as np
from common import scores, show, spread

from agents import Match
from agents.analysis.tuning import tune
from agents.catalogue import Recipe
from agents.workers import Workers
from market_env.bidding.finops import host, route
from scenarios import load

SEEDS = range(200)
TENANTS = ("pacing", "forecaster", "urgent", "cost_sensitive", "truthful", "best_constant", "random", "noop")
SCENARIOS = (
    *("baseline", "tight_capacity", "price_shock", "policy_shift", "job_mix", "mixed_fleet", "tiny"),
    *("make_or_buy", "gpu_cpu_allocation", "thermal_management", "heuristic_fragmentation"),
)
FLAT = {"load.swing": 0, "seats.tenant_3.service.requests_per_s.swing": 0, "seats.finops_0.organisation.traffic": 1}


def tenants():
    by_scenario = {name: scores(TENANTS, load(name), "tenant_0", SEEDS) for name in SCENARIOS}
    rows = []
    for scenario, own in by_scenario.items():
        first, second = sorted(own, key=lambda name: -own[name].mean())[:2]
        lead = f"{first}, by {spread(own[first] - own[second])}"
        rows.append((scenario, *(f"{own[name].mean():,.0f}" for name in TENANTS), lead))
    show("tenant_0's reward", ("scenario", *TENANTS, "best"), rows)
    own = by_scenario["baseline"]
    show(
        "pacing's lead on baseline",
        ("over", "$"),
        [(n, spread(own["pacing"] - own[n])) for n in ("truthful", "random", "noop")],
    )


def markets():
    rows = []
    for label, scenario in (
        ("baseline", load()),
        ("tight_capacity", load("tight_capacity")),
        ("flat demand", load("baseline", FLAT)),
    ):
        runs = [Match(scenario, seed, record=False).run().scores() for seed in range(500)]
        brokers = [run["broker_0"] + run["broker_1"] for run in runs]
        rows.append(
            (label, *(spread([run[key] for run in runs]) for key in ("mean_price", "utilization")), spread(brokers))
        )
    show("The market, over 500 seeds", ("", "mean price", "utilisation", "both brokers' profit"), rows)


def operators():
    rows = []
    for name in ("gpu_cpu_allocation", "thermal_management", "heuristic_fragmentation"):
        scenario = load(name)
        with Workers() as workers:
            constant = tune(Recipe("best_constant"), scenario, "operator_0", 6, range(2), workers).name
        script = scenario.seats["operator_0"].strategy
        own = scores((script, constant), scenario, "operator_0", SEEDS)
        rows.append(
            (
                name,
                script,
                f"{own[script].mean():.1f}",
                f"{own[constant].mean():.1f}",
                spread(own[script] - own[constant]),
            )
        )
    show(
        "Operators against the best constant action for each scenario",
        ("scenario", "script", "its reward", "constant", "lead"),
        rows,
    )


class AlwaysBuy:
    share = 0.0

    def act(self, view):
        return route(view.finops, self.share, 1.0) + host(view, view.finops, self.share, 1.1, 20.0)


class AlwaysMake(AlwaysBuy):
    share = 1.0


def make_or_buy():
    choices = {"commitment_planner": "commitment_planner", "always self-host": AlwaysMake, "always the API": AlwaysBuy}
    runs = {
        label: [Match("make_or_buy", seed, {"finops_0": own}, record=False).run().scores() for seed in SEEDS]
        for label, own in choices.items()
    }
    reward = {label: np.array([run["finops_0"] for run in own]) for label, own in runs.items()}
    rows = [
        (
            label,
            f"{reward[label].mean():,.0f}",
            spread(reward["commitment_planner"] - reward[label]),
            spread([run["mean_price"] for run in own]),
        )
        for label, own in runs.items()
    ]
    show("make_or_buy", ("finops_0", "reward", "the planner's lead", "mean price"), rows)


if __name__ == "__main__":
    import sys

    for part in (operators, make_or_buy, markets, tenants):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
