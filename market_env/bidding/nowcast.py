"""Short forecasts that also read demand: the GPUs that all seats bid for in the last tick.

They are regressions of log prices, each over its pool's term reserve, which `benchmarks/flagship.py nowcast` fits to
the flagship's days. Where prices are at the reserve they say little.
"""

import math
from typing import Final

from market_env.bidding.blocks import window_price
from market_env.bidding.outlook import LEAST_PRICE, Outlook
from market_env.views.market import View

# For the first pool and for the others: a constant, and the weight of each of `terms_now` or `terms_ahead`.
NOW_WEIGHTS: Final[list[list[float]]] = [
    [-0.04, 0.66, 0.06, 0.09, -0.83, 0.27],
    [-0.26, 0.86, -0.43, 0.31, -0.46, 0.15],
]
AHEAD_WEIGHTS: Final[list[list[float]]] = [[-0.24, 0.68, -0.48, 0.82], [-0.45, 0.55, -0.45, 0.86]]


def pressure(outlook: Outlook) -> float:
    """GPUs bid for in the last tick, over those that are there."""
    return max(outlook.shared.bid_gpus, 1.0) / outlook.shared.all_gpus


def _log_over_reference(outlook: Outlook, pool: int, price: float) -> float:
    return math.log(max(price, LEAST_PRICE) / outlook.references[pool])


def terms_now(outlook: Outlook, pool: int, growth: float) -> list[float]:
    """Logs of the last prices of all pools, this one's recent and usual prices, its growth, and the pressure."""
    view = outlook.view
    last = 0.0
    for index, each in enumerate(view.pools):
        last += _log_over_reference(outlook, index, each.price) / float(len(view.pools))
    recent = _log_over_reference(outlook, pool, outlook.near[pool])
    usual = _log_over_reference(outlook, pool, outlook.price(pool, view.tick, outlook.gpus_now))
    return [1.0, last, recent, usual, math.log(growth), math.log(pressure(outlook))]


def terms_ahead(outlook: Outlook, position: int) -> list[float]:
    """Logs of the usual price in the window at this position, the growth in supply by then, and the pressure."""
    book = outlook.view.forwards
    assert book is not None
    window = book.windows[position]
    pool = position * len(outlook.gpus_now) // len(book.windows)
    growth = outlook.supply(outlook.gpus_at(window.first_tick)) / outlook.supply(outlook.gpus_now)
    usual = _log_over_reference(outlook, pool, window_price(outlook, book, window))
    return [1.0, usual, math.log(growth), math.log(pressure(outlook))]


def _price(outlook: Outlook, pool: int, weights: list[list[float]], terms: list[float]) -> float:
    total = 0.0
    for weight, term in zip(weights[min(pool, 1)], terms):
        total += weight * term
    return max(outlook.references[pool] * math.exp(total), outlook.floor(pool))


def price_now(outlook: Outlook, pool: int, growth: float = 1.0) -> float:
    """To expect in this tick's auction. `growth` is the pool's GPUs now, over those of the last tick."""
    if outlook.view.tick == 0:
        return outlook.near[pool]
    return _price(outlook, pool, NOW_WEIGHTS, terms_now(outlook, pool, growth))


def next_window(view: View, pool: int) -> int:
    """The position of the pool's first open window, or -1 if there is none."""
    book = view.forwards
    if book is None or not book.windows:
        return -1
    return pool * len(book.windows) // len(view.pools)


def price_next_window(outlook: Outlook, pool: int) -> float:
    """The mean spot price to expect in the first open window, of which there must be one."""
    return _price(outlook, pool, AHEAD_WEIGHTS, terms_ahead(outlook, next_window(outlook.view, pool)))


def is_sold_out(view: View, pool: int) -> bool:
    """Whether the last auction cleared above its reserve at one price, so that more GPUs would have sold."""
    return view.rules.acts_as == "uniform" and view.pools[pool].price > view.pools[pool].reserve
