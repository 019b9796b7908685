"""Is open_market worth playing? Name a part to run only that, and a number to change the seeds.

prices: how calm the spot price is, and the constants of `bidding/outlook.py` fitted to it
skill: each role's script against the simpler ones
roles: the welfare that is lost when a role is idle, after the others are retuned
FILE.py=SEAT: a challenger, retuned in that seat, against the seat's script
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import show, spread
from retune import tuned_field

from agents import Match
from agents.analysis.tuning import bounds_of, tune
from agents.catalogue import Recipe
from agents.workers import Workers
from market_env.bidding.outlook import SHOCK_LAG_HOURS, USUAL_WHOLESALE_SHARE
from scenarios import load

SEEDS = range(next((int(word) for word in sys.argv[1:] if word.isdigit()), 200))
FLAGSHIP = load("open_market")
IDLE = {"brokers": ("broker_0", "broker_1"), "budget owner": ("finops_0",), "operator": ("operator_0",)}
LADDERS = {
    "tenant_0": ("hedger", "best_constant"),
    "broker_0": ("wholesaler", "best_constant"),
    "finops_0": ("portfolio_manager", "best_constant"),
    "operator_0": ("thermostat", "best_constant"),
}


def figures(seating, seed):
    return Match(FLAGSHIP, seed, seating, record=False).run().scores()


def table(workers, seating=None):
    return pd.DataFrame(workers.map(partial(figures, seating), SEEDS))


def spot_prices(seed):
    """The H100 auction of each tick, with the log of the load that shocks add."""
    match = Match(FLAGSHIP, seed)
    shock_logs, present = [], []
    while not match.done:
        view = match.view("tenant_0")
        shock_logs.append(
            sum(np.log(shock.load) for shock in view.shocks if shock.first_tick <= view.tick < shock.end_tick)
        )
        present.append(view.pools[0].present_gpus)
        match.step()
    spot = match.result().market.query("pool == 'H100'")
    lag_ticks = round(SHOCK_LAG_HOURS * 3600 / FLAGSHIP.tick_s)
    lagged = pd.Series(shock_logs).rolling(lag_ticks, min_periods=1).max().to_numpy()
    return spot.assign(seed=seed, shock=lagged, present=present)


def prices(workers):
    spot = pd.concat(workers.map(spot_prices, SEEDS))
    spot["jumps"] = np.log(spot.price).groupby(spot.seed).diff().abs() >= np.log(2)
    spot["at_reserve"] = spot.price <= spot.reserve
    by_seed = spot.groupby("seed")
    by_hour = spot.groupby(spot.tick * FLAGSHIP.tick_s // 3600).price.mean()
    by_shock = spot.groupby(spot.shock > 0).price.mean()
    rows = [
        ("ticks in which it doubles or halves (%)", spread(100 * by_seed.jumps.mean())),
        ("ticks at the reserve (%)", spread(100 * by_seed.at_reserve.mean())),
        ("cheapest and dearest hour ($)", f"{by_hour.min():.2f} and {by_hour.max():.2f}"),
        ("outside and inside a shock ($)", f"{by_shock[False]:.2f} and {by_shock[True]:.2f}"),
    ]
    show("The H100 spot price", ("", ""), rows)
    angle = spot.tick * FLAGSHIP.tick_s * np.pi / 43200
    house_gpus, wholesale_gpus = (8 * FLAGSHIP.nodes[group].count for group in (0, 2))
    terms = {
        "LEVEL": np.ones(len(spot)),
        "DAY_COS": np.cos(angle),
        "DAY_SIN": np.sin(angle),
        "HALF_DAY_COS": np.cos(2 * angle),
        "HALF_DAY_SIN": np.sin(2 * angle),
        "ELASTICITY": -np.log(spot.present / (house_gpus + USUAL_WHOLESALE_SHARE * wholesale_gpus)),
        "SHOCK_IMPACT": spot.shock,
    }
    log_prices = np.log(spot.price / FLAGSHIP.market.term_reserve.mean)
    fitted = np.linalg.lstsq(np.column_stack(list(terms.values())), log_prices)[0]
    show("Least squares", terms, [fitted.round(2)])


def skill(workers):
    usual = table(workers)
    rows = []
    for seat, simpler in LADDERS.items():
        script = FLAGSHIP.seats[seat].strategy
        idle = table(workers, {seat: "noop"})[seat]
        for name in simpler:
            lead = usual[seat] - table(workers, {seat: name})[seat]
            earned = f"{usual[seat].mean():,.0f}", f"{idle.mean():,.0f}"
            rows.append((f"`{script}`", *earned, f"`{name}`", spread(lead), f"{lead.std():,.0f}"))
    header = "script", "it earns ($)", "doing nothing ($)", "against", "its lead ($)", "deviation of one seed ($)"
    show("Each role's script against simpler ones", header, rows)


def roles(workers):
    usual = table(workers).welfare
    rows = []
    for name, seats in IDLE.items():
        idle = dict.fromkeys(seats, Recipe("noop"))
        retuned = tuned_field(workers, idle, steps=16, seeds=8)
        losses = [usual - table(workers, seating).welfare for seating in (idle, retuned)]
        rows.append((name, *(spread(100 * loss / usual.mean()) for loss in losses)))
    show(f"Welfare is {spread(usual)}. Lost (%) by idling:", ("role", "as the others are", "with them retuned"), rows)


def challenger(workers, file, seat):
    entrant = Recipe(file)
    if bounds_of(entrant):
        entrant = tune(entrant, FLAGSHIP, seat, 6, range(8), workers)
    usual, idle, theirs = (table(workers, seating)[seat] for seating in (None, {seat: "noop"}, {seat: entrant}))
    share = 100 * (theirs - usual) / (usual - idle).mean()
    print(f"{file} gains {spread(theirs - usual)} dollars, {spread(share)}% of the script's lead over doing nothing")


if __name__ == "__main__":
    with Workers() as pool:
        for word in sys.argv[1:]:
            if "=" in word:
                challenger(pool, *word.split("="))
        for part in (prices, skill, roles):
            if part.__name__ in sys.argv or all(word.isdigit() for word in sys.argv[1:]):
                part(pool)
