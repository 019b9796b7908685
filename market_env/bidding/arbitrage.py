"""Trades on the short forecasts: leases and forwards that are cheaper than the spot price to come, and fair quotes."""

from typing import Final

from market_env.bidding import bid_for_term, nowcast
from market_env.bidding.blocks import quote_ticks, unquoted_gpus, window_price
from market_env.bidding.outlook import Outlook
from market_env.orders import Order, bid_for_capacity, buy_forward, return_to_spot, sell_forward

SHORTEST_LEASE_TICKS: Final = 2
CLOSING_TICKS: Final = 6  # at the end of an episode, in which prices collapse


def lease_and_resell(outlook: Outlook, price: float, margin: float) -> list[Order]:
    """Lease the first pool at its term reserve if `price` is `margin` times that, and return it to the spot auction."""
    view = outlook.view
    pool = view.pools[0]
    if price < margin * pool.term_reserve or view.ticks_left < CLOSING_TICKS or not nowcast.is_sold_out(view, 0):
        return []
    orders = bid_for_term(view, pool, pool.term_gpus, pool.term_reserve, SHORTEST_LEASE_TICKS)
    for order in list(orders):
        if isinstance(order, bid_for_capacity):
            orders.append(return_to_spot(order.gpus, 0.0, pool.name))
    return orders


def lift_cheap_asks(outlook: Outlook, margin: float, dollars: float) -> list[Order]:
    """In the last tick before a window, buy what is offered under the forecast over `margin`, for so many dollars."""
    view = outlook.view
    book = view.forwards
    orders: list[Order] = []
    if book is None or not book.windows or book.windows[0].first_tick != view.tick + 1:
        return orders
    for pool in range(len(view.pools)):
        window = book.windows[nowcast.next_window(view, pool)]
        if not window.asks or not nowcast.is_sold_out(view, pool):
            continue
        own_asks = [resting.price for resting in book.resting if resting.window == window.window and not resting.buys]
        limit = min([nowcast.price_next_window(outlook, pool) / margin, *own_asks])
        cheap = [level for level in window.asks if level[0] < limit]
        if cheap:
            price = cheap[-1][0]
            dollars_per_gpu = max(price, 1e-9) * book.window_ticks * view.tick_hours
            gpus = min(sum([level[1] for level in cheap]), int(dollars / dollars_per_gpu))
            if gpus > 0:
                dollars -= gpus * dollars_per_gpu
                orders.append(buy_forward(window.window, gpus, price, window.pool, 1))
    return orders


def quote_forward(outlook: Outlook, premium: float) -> list[Order]:
    """Offer what the seat holds in each coming window, at `premium` times the spot price that it expects.

    A buyer knows more than a quote that has stood for a while. So the next window is quoted afresh in every other tick,
    on the higher of the two forecasts.
    """
    view = outlook.view
    book = view.forwards
    orders: list[Order] = []
    if book is None:
        return orders
    for position, window in enumerate(book.windows):
        gpus = unquoted_gpus(book, position) if book.positions[position] else 0
        if gpus <= 0:
            continue
        pool = position * len(view.pools) // len(book.windows)
        price = window_price(outlook, book, window)
        ticks = quote_ticks(view)
        if position == nowcast.next_window(view, pool):
            price = max(price, nowcast.price_next_window(outlook, pool))
            ticks = 2
        orders.append(sell_forward(window.window, gpus, premium * price, window.pool, ticks))
    return orders
