"""Both pools, the forward book, and the shocks and work that a seat knows of.

Prices are observed over each pool's term reserve, and GPUs in nodes of 8.
"""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import (
    mean_price,
)
from market_env.bidding.forwards import (
    block_cost,
    next_windows,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.views.market import View
from scenarios.units import HOUR_S

POOLS: Final = 2
NODE_GPUS: Final = 8.0


@mypyc_attr(serializable=True)
class Ahead(Part):
    """It has no heads, but its fields gate those of `Blocks`, `Hedge`, `Dealing` and `Reserve`."""

    def observe(self, features: Features, view: View) -> None:
        """Each pool, and then what is coming."""
        for index in range(POOLS):
            _encode_pool(features, view, min(index, len(view.pools) - 1))
        load_ticks, work_s = 0.0, 0.0
        for shock in view.shocks:
            load_ticks += (shock.load - 1.0) * (shock.end_tick - max(shock.first_tick, view.tick))
        for work in view.announced:
            work_s += work.gpus * work.duration_s
        features.enter("ahead")
        features.put("quoting", "1 in the ticks in which forward asks are placed", flag(reviews(view, 0)))
        features.put("hedging", "1 in the ticks in which they are bought from", flag(reviews(view, 1)))
        features.put(
            "shocks", "Extra load of the shocks that it knows of, in 4 hours", load_ticks * view.tick_hours / 4.0
        )
        features.put("announced", "Log(1 + announced work, in 100 GPU-hours)", math.log(1.0 + work_s / HOUR_S / 100.0))


def _encode_pool(features: Features, view: View, index: int) -> None:
    pool = view.pools[index]
    book = view.forwards
    cloud = view.cloud
    reference = pool.term_reserve
    held = 0.0
    ask = 0.0
    for_sale = 0
    sold = 0
    cost = 0.0
    block_price = 0.0
    if book is not None:
        for position, window in enumerate(book.windows):
            if window.pool == pool.name:
                held += book.positions[position] / len(book.windows) * len(view.pools)
                if block_price == 0.0:
                    for_sale = window.nodes_for_sale
                    sold = window.nodes_sold
                    block_price = window.block_price
                    cost = block_cost(view, book, window)
                    ask = window.asks[0][0] if window.asks else 0.0
    features.enter("pool", index)
    features.put("price", "Log last spot price", log_ratio(pool.price, reference))
    features.put("price_mean", "Log mean of 8 ticks", log_ratio(mean_price(pool), reference))
    features.put("unsold", "Nodes that nobody held", pool.unsold_gpus / NODE_GPUS)
    features.put("owned", "Nodes held under leases", pool.owned_gpus / NODE_GPUS)
    features.put("forward", "Nodes bought, on average over the open windows", held / NODE_GPUS)
    features.put("ask", "Log best ask in the next window, or 0", log_ratio(ask, reference) if ask else 0.0)
    buyable = for_sale > 0 and cost <= view.budget and len(next_windows(view)) > 0
    features.put("for_sale", "1 if it can buy a block in this tick", flag(buyable))
    features.put("sold", "Wholesale nodes sold for the next window, over 2", sold / 2.0)
    features.put("margin", "Log of the mean price over the block price", log_ratio(mean_price(pool), block_price))
    features.put(
        "interruptible",
        "1 if the cloud has such GPUs now",
        flag(cloud is not None and cloud.interruptible[index] > 0.0),
    )


def term_reserves(view: View, multiple: float) -> list[float]:
    """That multiple of the term reserve, for each open window."""
    windows = () if view.forwards is None else view.forwards.windows
    return [multiple * view.pool(window.pool).term_reserve for window in windows]


def reviews(view: View, before: int) -> bool:
    """The book is dealt with twice in a window, so many ticks before its middle and its end."""
    return view.forwards is not None and (view.tick + before) % max(view.forwards.window_ticks // 2, 1) == 0
