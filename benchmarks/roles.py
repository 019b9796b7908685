"""On open_market: what each role is worth, what each order is worth to the script that uses it, and forward prices.

Name a part (roles, orders, constants, prices) to run only that, and a number to change the seeds.
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from common import scores, show, spread

from agents import Match, play
from agents.analysis.tuning import tune
from agents.catalogue import Recipe, names_for
from agents.workers import Workers
from market_env.orders import ORDER_KINDS
from scenarios import load
from scenarios.schema.scenario import role_of

SEEDS = range(next((int(word) for word in sys.argv[1:] if word.isdigit()), 200))
OPEN = load("open_market")
ROLES = {"brokers": ("broker_0", "broker_1"), "budget owner": ("finops_0",), "operator": ("operator_0",)}
RETUNED = ("tenant_0", "tenant_1", "tenant_2", "broker_0", "finops_0")
FORWARD_TRADERS = ("broker_0", "broker_1")
# The seats whose scripts are tried without each order.
USERS = {
    "open_market": ("tenant_0", "tenant_1", "broker_0", "finops_0", "operator_0"),
    "baseline": ("broker_0", "operator_0"),
    "heuristic_fragmentation": ("operator_0",),
}


def own_script(scenario, seat):
    return Recipe(scenario.seats[seat].strategy, scenario.seats[seat].params)


def figures(scenario, seating, seed):
    return Match(scenario, seed, seating, record=False).run().scores()


def table(workers, scenario, seating=None):
    return pd.DataFrame(workers.map(partial(figures, scenario, seating), SEEDS))


def retuned(scenario, idle, workers, seats=RETUNED):
    """Each other bidder in turn takes its best response, starting from its own parameters."""
    for seat in (seat for seat in seats if seat not in idle):
        best = tune(own_script(scenario, seat), scenario, seat, 8, range(5), workers, hold=False)
        scenario = load(scenario, {f"seats.{seat}.params": dict(best.params)})
    return scenario


def roles(workers):
    usual, rows = table(workers, OPEN), []
    settled = table(workers, retuned(OPEN, (), workers))
    for name, seats in ROLES.items():
        idle = load(
            OPEN, {f"seats.{seat}.{key}": own for seat in seats for key, own in (("strategy", "noop"), ("params", {}))}
        )
        pairs = (usual, table(workers, idle)), (settled, table(workers, retuned(idle, seats, workers)))
        rows.append((name, *(spread(100 * (a.welfare - b.welfare) / a.welfare.mean()) for a, b in pairs)))
    show(
        f"Welfare is {spread(usual.welfare)}. Lost (%) by idling:",
        ("role", "as the others are", "with them retuned"),
        rows,
    )
    for seat in ROLES["brokers"]:
        print(f"{seat} earns {spread(usual[seat])}, and loses in {(usual[seat] < 0).mean():.0%} of episodes")


@dataclass
class Without:
    """A seat's own script, with one kind of order taken away."""

    scenario: str
    kind: str

    def act(self, view):
        if not view.tick:
            self.script = own_script(load(self.scenario), view.seat).make(view.seat, f"uniform/{view.rules.spaces}", 0)
        return [order for order in self.script.act(view) if type(order).__name__ != self.kind]


def orders(workers):
    found = {}
    for name, seats in USERS.items():
        usual = table(workers, load(name))
        given = pd.concat(play(name, seed).orders for seed in range(4))
        given = given.assign(kind=given.order.str.extract(r'"type": "(\w+)"')[0])
        for seat, kind in given[given.seat.isin(seats)][["seat", "kind"]].drop_duplicates().values:
            if found.get(kind, (0,))[0] < 4:  # until one clearly needs it
                loss = usual[seat] - table(workers, load(name), {seat: Without(name, kind)})[seat]
                row = (
                    loss.mean() / (loss.sem() or 1),
                    kind,
                    load(name).seats[seat].strategy,
                    f"{seat} of {name}",
                    spread(loss),
                )
                found[kind] = max(found.get(kind, row), row)
    rows = [found.get(kind, (0, kind, "none", "", ""))[1:] for kind in ORDER_KINDS.values()]
    show("Dollars lost without each order", ("order", "script", "as", "loses"), rows)


def constants(_):
    rows = []
    for seat in ("tenant_0", "broker_0", "finops_0", "operator_0"):
        names = [name for name in names_for(role_of(seat)) if name != "random"]
        earned = scores(names, OPEN, seat, SEEDS)
        best = max(
            (name for name in names if name not in ("best_constant", "pretrained")),
            key=lambda name: earned[name].mean(),
        )
        scale = 100 / (earned[best] - earned["noop"]).mean()
        gaps = (
            spread(scale * (earned[name] - earned[best])) if name in earned else ""
            for name in ("best_constant", "pretrained")
        )
        rows.append((role_of(seat), f"{earned['noop'].mean():,.0f}", best, f"{earned[best].mean():,.0f}", *gaps))
    header = "role", "doing nothing ($)", "best script", "it earns ($)", "best fixed action (%)", "pretrained (%)"
    show("Against the best script, on the scale from doing nothing to it", header, rows)


def price_figures(scenario, seed):
    result = play(scenario, seed)
    spot, trades = result.market.query("pool == 'H100'"), result.forwards.query("pool == 'H100' and traded_gpus > 0")
    later = trades.window.map(spot.groupby(spot.tick // scenario.market.forwards.window_ticks).price.mean())
    listed = scenario.cloud.prices["H100"].on_demand if scenario.cloud else 6.88
    gpus = trades.traded_gpus
    return gpus.sum(), gpus @ trades.price, gpus @ later, spot.price.quantile(0.99), (spot.price > 1.25 * listed).mean()


def prices(workers):
    rich = {f"seats.{seat}.budget": 1e7 if seat == "finops_0" else 1e6 for seat in OPEN.seats}
    rows = []
    for name, changes in (("with the cloud", {}), ("without it", {"cloud": None})):
        scenario = retuned(load(OPEN, rich | {"shocks": None} | changes), (), workers, FORWARD_TRADERS)
        gpus, forward, spot, high, above = np.array(list(workers.map(partial(price_figures, scenario), SEEDS))).T
        rows.append(
            (
                name,
                f"{forward.sum() / gpus.sum():.2f}",
                f"{spot.sum() / gpus.sum():.2f}",
                spread(high),
                spread(100 * above),
            )
        )
    header = (
        "H100",
        "forward price",
        "spot price that followed",
        "a day's p99 spot price",
        "ticks 25% above the cloud's $6.88 (%)",
    )
    show("With no shocks and no limits on cash", header, rows)


if __name__ == "__main__":
    with Workers() as pool:
        for part in (roles, orders, constants, prices):
            if part.__name__ in sys.argv or not any(word.isalpha() for word in sys.argv[1:]):
                part(pool)
