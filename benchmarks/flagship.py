"""Is open_market worth playing? Name a part to run only that, and a number to change the seeds.

prices: how calm the spot price is
outlook: the constants of `bidding/outlook.py`, fitted to days on which blocks are bought at random
nowcast: the weights of `bidding/nowcast.py`, by least squares
skill: each role's script against the simpler ones
roles: the welfare that is lost when a role is idle, after the others are retuned
FILE.py=SEAT: a challenger, retuned in that seat, against the seat's script
"""

import sys
from functools import partial
from random import Random

import numpy as np
import pandas as pd
from common import show, spread
from retune import BROKERS, settled_brokers, tuned_field
from scipy.optimize import minimize

from agents import Match
from agents.analysis.tuning import bounds_of, tune
from agents.catalogue import Recipe
from agents.workers import Workers
from market_env.bidding import nowcast as forecasts
from market_env.bidding.blocks import sell_in_two_steps
from market_env.bidding.outlook import SHOCK_LAG_HOURS, Outlook
from market_env.orders import buy_block
from scenarios import load

SEEDS = range(next((int(word) for word in sys.argv[1:] if word.isdigit()), 200))
FLAGSHIP = load("open_market")
IDLE = {"brokers": BROKERS, "budget owner": ("finops_0",), "operator": ("operator_0",)}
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


def spot_prices(seating, seed, scenario=FLAGSHIP):
    """Each auction of a day, with the supply that it had and the log of the load that shocks added."""
    match = Match(scenario, seed, seating, record=False)
    rows = []
    while not match.done:
        view = match.view("tenant_0")
        lag_ticks = SHOCK_LAG_HOURS / view.tick_hours
        felt = [
            each for each in view.shocks if each.first_tick <= view.tick - lag_ticks / 2 < each.end_tick + lag_ticks
        ]
        seen = Outlook(view)
        whole = np.log(seen.supply(seen.gpus_now) / seen.usual_supply)
        match.step()
        for index, pool in enumerate(match.view("tenant_0").pools):
            row = {"seed": seed, "tick": view.tick, "pool": pool.name, "price": pool.price, "reserve": pool.reserve}
            row |= {"reference": pool.term_reserve, "shock": sum(np.log(each.load) for each in felt), "whole": whole}
            rows.append(row | {"share": np.log(seen.gpus_now[index] / seen.usual_gpus[index]) - whole})
    return pd.DataFrame(rows)


def prices(workers):
    spot = pd.concat(workers.map(partial(spot_prices, None), SEEDS)).query("pool == 'H100'").copy()
    spot["jumps"] = np.log(spot.price).groupby(spot.seed).diff().abs() >= np.log(2)
    spot["at_reserve"] = spot.price <= spot.reserve
    by_seed = spot.groupby("seed")
    by_hour = spot.groupby(spot.tick * FLAGSHIP.tick_s // 3600).price.mean()
    by_shock = spot.groupby(spot.shock > 0).price.mean()
    rows = [
        ("ticks in which it doubles or halves (%)", spread(100 * by_seed.jumps.mean())),
        ("ticks at the reserve (%)", spread(100 * by_seed.at_reserve.mean())),
        ("cheapest and most expensive hour ($)", f"{by_hour.min():.2f} and {by_hour.max():.2f}"),
        ("outside and inside a shock ($)", f"{by_shock[False]:.2f} and {by_shock[True]:.2f}"),
    ]
    show("The H100 spot price", ("", ""), rows)


class RandomBooker:
    """The scripts buy blocks when prices are high, which hides what blocks do to prices."""

    def __init__(self, seed):
        rng = Random(seed)
        self.blocks = []  # pool and first window
        for pool, by_day, by_evening in (("H100", (0, 3), (0, 1)), ("A100", (2, 12), (0, 4))):
            self.blocks += [(pool, rng.randint(1, 5)) for _ in range(rng.randint(*by_day))]
            self.blocks += [(pool, rng.randint(6, 10)) for _ in range(rng.randint(*by_evening))]

    def act(self, view):
        due = [(pool, window) for pool, window in self.blocks if window * view.forwards.window_ticks == view.tick + 1]
        return sell_in_two_steps(Outlook(view), 0, 0) + [buy_block(window, 1, pool) for pool, window in due]


def prices_after_random_blocks(seed):
    seating = {seat: "planner:stake=0" for seat in FLAGSHIP.seats if seat.startswith("tenant")}
    seating |= {"broker_0": partial(RandomBooker, seed), "broker_1": "noop"}
    seating["finops_0"] = "treasurer:margin=9,slow_margin=9"
    return spot_prices(seating, seed, load(FLAGSHIP, {"seats.broker_0.budget": 1e5}))


def outlook(workers):
    spot = pd.concat(workers.map(prices_after_random_blocks, SEEDS))
    angle = spot.tick * FLAGSHIP.tick_s * np.pi / 43200
    terms = {"LEVEL": np.ones(len(spot))}
    for waves in (1, 2, 3):
        terms |= {f"cosine {waves}": np.cos(waves * angle), f"sine {waves}": np.sin(waves * angle)}
    terms |= {
        "ELASTICITY": -spot.whole,
        "GLUT": -(spot.whole**2),
        "MIX_ELASTICITY": -spot.share,
        "SHOCK_IMPACT": spot.shock,
    }
    columns = np.column_stack(list(terms.values()))
    ratios = (spot.price / spot.reference).to_numpy()

    def gamma_loss(constants):  # it fits the mean price, which is what a block earns, and not the median
        logs = columns @ constants
        return np.mean(ratios * np.exp(-logs) + logs)

    show("A gamma regression", terms, [minimize(gamma_loss, np.zeros(len(terms))).x.round(2)])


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
        if seats != BROKERS:
            retuned |= dict.fromkeys(BROKERS, settled_brokers(workers, retuned))
        losses = [usual - table(workers, seating).welfare for seating in (idle, retuned)]
        rows.append((name, *(spread(100 * loss / usual.mean()) for loss in losses)))
    show(f"Welfare is {spread(usual)}. Lost (%) by idling:", ("role", "as the others are", "with them retuned"), rows)


def nowcast_rows(seed):
    """By forecast and pool: each tick's terms, and the log price that followed."""
    match = Match(FLAGSHIP, seed, record=False)
    ticks, paid, gpus_before = [], [], None
    while not match.done:
        view = match.view("broker_0")
        seen = Outlook(view)
        for pool in range(len(view.pools)) if gpus_before else ():
            growth = seen.gpus_now[pool] / gpus_before[pool]
            ticks.append(("now", pool, forecasts.terms_now(seen, pool, growth), view.tick, 1))
            position, length = forecasts.next_window(view, pool), FLAGSHIP.market.forwards.window_ticks
            if position >= 0:
                first_tick = view.forwards.windows[position].first_tick
                ticks.append(("ahead", pool, forecasts.terms_ahead(seen, position), first_tick, length))
        gpus_before = seen.gpus_now
        match.step()
        paid.append([pool.price / reference for pool, reference in zip(match.game.pools, seen.references)])
    paid = np.array(paid)
    return [
        (kind, pool, terms, np.log(paid[first : first + count, pool].mean()))
        for kind, pool, terms, first, count in ticks
    ]


def nowcast(workers):
    rows = pd.DataFrame([row for day in workers.map(nowcast_rows, range(1_000_000, 1_000_060)) for row in day])
    for (kind, pool), own in rows.groupby([0, 1]):
        print(kind, pool, np.linalg.lstsq(np.array(list(own[2])), own[3])[0].round(2).tolist())


def challenger(workers, file, seat):
    entrant = Recipe(file)
    if bounds_of(entrant):
        entrant = tune(entrant, FLAGSHIP, seat, 6, range(8), workers)
    usual, idle, theirs = (table(workers, seating)[seat] for seating in (None, {seat: "noop"}, {seat: entrant}))
    share = 100 * (theirs - usual) / (usual - idle).mean()
    print(entrant.name)
    print(f"{file} gains {spread(theirs - usual)} dollars, {spread(share)}% of the script's lead over doing nothing")


if __name__ == "__main__":
    with Workers() as pool:
        for word in sys.argv[1:]:
            if "=" in word:
                challenger(pool, *word.split("="))
        for part in (prices, outlook, nowcast, skill, roles):
            if part.__name__ in sys.argv or all(word.isdigit() for word in sys.argv[1:]):
                part(pool)
