"""The tenant and broker of the `open` spaces, which add the forward book, the cloud and a second pool.

Prices are observed over each pool's term reserve, and GPUs in nodes of 8.
"""

import math
from typing import Final

from market_env.orders import Order, inspect_market, set_swap_floor
from market_env.plans.bidding import mean_price, most_spent, resell, serve_only
from market_env.plans.forwards import (
    Forecast,
    block_cost,
    buy_blocks,
    known_need,
    lift_asks,
    next_windows,
    pool_index,
    quote,
)
from market_env.plans.outside import bid_with_cloud, sublet, with_cloud_replicas
from market_env.spaces import tenant
from market_env.spaces.common import (
    HEADROOMS,
    SERVICE_HEADS,
    SERVICE_MULTIPLES,
    decode_settings,
    encode_market,
    encode_service,
    encode_time,
)
from market_env.spaces.declaring import SLOTS, Features, Head, flag, log_ratio
from market_env.views.market import View
from scenarios.units import HOUR_S

POOLS: Final = 2
NODE_GPUS: Final = 8.0
BURSTS: Final[tuple[float, ...]] = (0.0, 0.3, 0.5, 0.8, 1.2)
THRIFTS: Final[tuple[float, ...]] = (0.0, 0.5, 0.8, 1.2, 1.8)
SHARES: Final[tuple[float, ...]] = (0.0, 0.3, 0.6, 1.0)
DISCOUNTS: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0)
QUOTES: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0, 1.15, 1.35, 1.6)
FLOORS: Final[tuple[float, ...]] = (0.0, 0.5, 0.8, 1.0, 1.25)
OFFERS: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0, 1.2)
BLOCK_HEADS: Final[list[Head]] = [
    Head(
        f"block_{pool}",
        "Buy a node of that pool, if a window opens in the next tick",
        (False, True),
        0,
        f"pool_{pool}.for_sale",
    )
    for pool in range(POOLS)
]
TENANT_HEADS: Final[list[Head]] = [
    *tenant.HEADS[:3],
    Head("burst", "Most paid on demand for a job that cannot wait, over its value", BURSTS, 2),
    Head("thrift", "Most paid for interruptible capacity, over the job's bid", THRIFTS, 2),
    Head("hedge", "Share of its known need to buy from asks below the term reserve", SHARES, 1, "ahead.hedging"),
    Head("sublet", "Price offered to holders for GPUs under running gangs, over the spot price", DISCOUNTS, 2),
    *SERVICE_HEADS,
    *tenant.HEADS[tenant.SLOTS_AT :],
]
SERVICE_AT: Final = 7
SLOTS_AT: Final = 15
BROKER_HEADS: Final[list[Head]] = [
    *BLOCK_HEADS,
    Head(
        "quote",
        "Forward asks for all that it holds, over the usual price at that hour and supply; 0 withdraws them",
        QUOTES,
        3,
        "ahead.quoting",
    ),
    Head("floor", "Asking price in the spot auction, over the recent price", FLOORS, 0),
    Head("offer", "Offers for the next tick and the swap floor, over the recent price; 0 is neither", OFFERS, 2),
    Head("inspect", "Inspect the market, if a window opens two ticks from now", (False, True), 1),
]


def _encode_pool(features: Features, view: View, index: int) -> None:
    pool, book, cloud = view.pools[index], view.forwards, view.cloud
    reference, held, ask, for_sale, sold, cost, block_price = pool.term_reserve, 0.0, 0.0, 0, 0, 0.0, 0.0
    if book is not None:
        for position, window in enumerate(book.windows):
            if window.pool == pool.name:
                held += book.positions[position] / len(book.windows) * len(view.pools)
                if block_price == 0.0:
                    for_sale, sold, block_price = window.nodes_for_sale, window.nodes_sold, window.block_price
                    cost, ask = block_cost(view, book, window), window.asks[0][0] if window.asks else 0.0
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


def encode_ahead(features: Features, view: View) -> None:
    """Both pools, and the shocks and work that the seat knows of."""
    for index in range(POOLS):
        _encode_pool(features, view, min(index, len(view.pools) - 1))
    load_ticks, work_s = 0.0, 0.0
    for shock in view.shocks:
        load_ticks += (shock.load - 1.0) * (shock.end_tick - max(shock.first_tick, view.tick))
    for own in view.announced:
        work_s += own.gpus * own.duration_s
    features.enter("ahead")
    features.put("quoting", "1 in the ticks in which forward asks are placed", flag(reviews(view, 0)))
    features.put("hedging", "1 in the ticks in which they are bought from", flag(reviews(view, 1)))
    features.put("shocks", "Extra load of the shocks that it knows of, in 4 hours", load_ticks * view.tick_hours / 4.0)
    features.put("announced", "Log(1 + announced work, in 100 GPU-hours)", math.log(1.0 + work_s / HOUR_S / 100.0))


def blocks(view: View, action: list[int], at: int) -> list[Order]:
    """From BLOCK_HEADS, which start at position `at`."""
    book = view.forwards
    if book is None:
        return []
    pools = [(position, pool_index(view, book.windows[position].pool)) for position in next_windows(view)]
    return buy_blocks(view, [position for position, pool in pools if pool < POOLS and action[at + pool]])


def term_reserves(view: View, multiple: float) -> list[float]:
    """For each window."""
    windows = () if view.forwards is None else view.forwards.windows
    return [multiple * view.pool(window.pool).term_reserve for window in windows]


def reviews(view: View, before: int) -> bool:
    """The book is dealt with twice in a window, so many ticks before its middle and its end."""
    return view.forwards is not None and (view.tick + before) % max(view.forwards.window_ticks // 2, 1) == 0


def encode_tenant(features: Features, view: View) -> None:
    """The flat tenant's fields, with the pools and what lies ahead before the jobs."""
    encode_time(features, view)
    encode_market(features, view)
    encode_service(features, view)
    encode_ahead(features, view)
    tenant.encode_jobs(features, view)


def decode_tenant(view: View, action: list[int]) -> list[Order]:
    """A price for each live job with the cloud behind it, a size for the service, hedges and sublets."""
    jobs, book = tenant.slotted_jobs(view), view.forwards
    prices = tenant.slot_prices(view, jobs, action, SLOTS_AT, SLOTS)
    orders, worth = serve_only(view, HEADROOMS[action[SERVICE_AT]], SERVICE_MULTIPLES[action[SERVICE_AT + 1]])
    orders = with_cloud_replicas(view, orders, worth if action[3] else 0.0)
    orders += bid_with_cloud(view, jobs, prices, BURSTS[action[3]], THRIFTS[action[4]], most_spent(view, orders))
    if book is not None and action[5] and reviews(view, 1):
        need = [SHARES[action[5]] * gpus for gpus in known_need(view, book, 2.0 * view.pools[0].term_reserve)]
        orders += lift_asks(view, book, need, term_reserves(view, 1.0), view.budget / 3.0)
    if action[6] and view.rules.priced:
        orders += sublet(view, DISCOUNTS[action[6]], 2)
    return orders + decode_settings(view.service, action, SERVICE_AT)


def encode_broker(features: Features, view: View) -> None:
    """Time, budget, the market, both pools and what lies ahead."""
    encode_time(features, view)
    encode_market(features, view)
    encode_ahead(features, view)


def decode_broker(view: View, action: list[int]) -> list[Order]:
    """Blocks, forward quotes, and the resale of what it holds now."""
    book, orders = view.forwards, resell(view, FLOORS[action[3]], OFFERS[action[4]])
    if orders and action[4]:
        orders.append(set_swap_floor(OFFERS[action[4]] * view.pools[0].price))
    if book is not None and book.windows:
        if action[5] and (view.tick + 2) % book.window_ticks == 0:
            orders.append(inspect_market())
        if reviews(view, 0):
            usual = Forecast()
            usual.update(view)
            orders += quote(book, [QUOTES[action[2]] * usual.window_price(view, book, own) for own in book.windows])
    return orders + blocks(view, action, 0)
