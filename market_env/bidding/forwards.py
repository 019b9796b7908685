"""Plans for the forward book that scripts and learners' actions share: a forecast, blocks, quotes and hedges."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.orders import Order, buy_block, buy_forward, cancel_forward, sell_forward
from market_env.views.ahead import ForwardView, ShockView, WindowView
from market_env.views.market import View
from scenarios.units import HOUR_S

# These were fitted to the spot prices of thin_market.
PEAK_HOUR: Final = 14.5
SWING: Final = 0.45  # of the log price over the day
NODE_IMPACT: Final = 0.12  # fall in the log price for each wholesale node
SHOCK_IMPACT: Final = 0.5  # rise in the log price for each unit of log load
SHOCK_LAG_HOURS: Final = 2.0  # work that arrives in a shock is there for a while after it
MEMORY_HOURS: Final = 6.0


@mypyc_attr(serializable=True)
class Forecast:
    """Expects each pool's price to keep its recent level, moved by the time of day, known shocks and added nodes."""

    def __init__(self) -> None:
        self.levels: list[float] = []  # log prices with those three taken out
        self.shocks: dict[int, ShockView] = {}  # by first tick; an inspection shows them only once

    def update(self, view: View) -> None:
        """Once in each tick."""
        for shock in view.shocks:
            self.shocks[shock.first_tick] = shock
        if not self.levels:
            self.levels = [math.log(max(pool.term_reserve, 0.01)) for pool in view.pools]
        elif view.tick:
            weight = min(view.tick_hours / MEMORY_HOURS, 1.0)
            for index, pool in enumerate(view.pools):
                nodes = 0 if view.forwards is None else view.forwards.nodes_sold[index]
                level = math.log(max(pool.price, 0.01)) - self._shape(view, view.tick - 1.0, nodes)
                self.levels[index] += weight * (level - self.levels[index])

    def _shape(self, view: View, tick: float, nodes: int) -> float:
        hours = view.tick_hours
        shape = SWING * math.cos((tick * hours - PEAK_HOUR) * math.pi / 12.0) - NODE_IMPACT * nodes
        for shock in self.shocks.values():
            if shock.first_tick <= tick - SHOCK_LAG_HOURS / 2.0 / hours < shock.end_tick + SHOCK_LAG_HOURS / hours:
                shape += SHOCK_IMPACT * math.log(shock.load)
        return shape

    def price(self, view: View, pool: int, tick: float, nodes: int) -> float:
        """In a tick, with so many wholesale nodes there. The reserve and the cloud bound it."""
        price = max(math.exp(self.levels[pool] + self._shape(view, tick, nodes)), view.pools[pool].reserve)
        return price if view.cloud is None or not view.cloud.on_demand[pool] else min(price, view.cloud.on_demand[pool])

    def window_price(self, view: View, book: ForwardView, window: WindowView, more_nodes: int = 0) -> float:
        """In the middle of a window."""
        middle = window.first_tick + book.window_ticks / 2.0
        return self.price(view, pool_index(view, window.pool), middle, window.nodes_sold + more_nodes)

    def block_return(self, view: View, book: ForwardView, first: int) -> float:
        """The expected spot price over the block price, for one more node from the window at this position."""
        block_windows = [
            at for at in book.windows[first : first + book.block_windows] if at.pool == book.windows[first].pool
        ]
        total = 0.0
        for window in block_windows:
            total += self.window_price(view, book, window, 1)
        return total / len(block_windows) / max(block_windows[0].block_price, 1e-9)


def pool_index(view: View, name: str) -> int:
    """Its position in the view's pools."""
    for index, pool in enumerate(view.pools):
        if pool.name == name:
            return index
    return 0


def next_windows(view: View) -> list[int]:
    """The positions of the windows that open in the next tick: the last chance to buy a block from them."""
    book = view.forwards
    if book is None or (view.tick + 1) % book.window_ticks:
        return []
    return [at for at, window in enumerate(book.windows) if window.first_tick == view.tick + 1]


def block_cost(view: View, book: ForwardView, window: WindowView) -> float:
    """Dollars for one node from this window."""
    ticks = min(book.block_windows * book.window_ticks, view.rules.ticks - window.first_tick)
    return window.block_price * window.block_gpus * ticks * view.tick_hours


def buy_blocks(view: View, wanted: list[int], keep: float = 0.0) -> list[Order]:
    """A node from each window at these positions, while one is for sale and `keep` dollars would be left."""
    book = view.forwards
    orders = list[Order]()
    left = view.budget - keep
    if book is not None:
        for position in wanted:
            window = book.windows[position]
            if window.nodes_for_sale > 0 and block_cost(view, book, window) <= left:
                left -= block_cost(view, book, window)
                orders.append(buy_block(window.window, 1, window.pool))
    return orders


def quote(book: ForwardView, prices: list[float]) -> list[Order]:
    """Replace the seat's orders with an ask for all that it holds in each window. A price of 0 leaves one out."""
    orders: list[Order] = [cancel_forward()] if book.resting else []
    for position, window in enumerate(book.windows):
        if book.positions[position] > 0 and prices[position] > 0.0:
            orders.append(sell_forward(window.window, book.positions[position], prices[position], window.pool))
    return orders


def lift_asks(view: View, book: ForwardView, gpus: list[float], limits: list[float], dollars: float) -> list[Order]:
    """Buy, from asks within each window's limit, what the seat lacks of so many GPUs, for at most some dollars."""
    orders: list[Order] = []
    for position, window in enumerate(book.windows):
        if window.asks and window.asks[0][0] <= limits[position]:
            price, offered = window.asks[0]
            dollars_per_gpu = max(price, 1e-9) * book.window_ticks * view.tick_hours
            count = min(min(int(gpus[position]) - book.positions[position], offered), int(dollars / dollars_per_gpu))
            if count > 0:
                dollars -= count * dollars_per_gpu
                orders.append(buy_forward(window.window, count, price, window.pool, 1))
    return orders


def known_need(view: View, book: ForwardView, least_value: float) -> list[float]:
    """For each window, the mean GPUs that the seat's running and announced work would keep busy in it.

    Work worth less than `least_value` per GPU-hour is left out. Announced work counts in the first pool.
    """
    tick_s = view.rules.tick_s
    length = float(book.window_ticks)
    need = [0.0] * len(book.windows)
    for job in view.jobs:
        if job.value_per_gpu_hour >= least_value and not job.cloud_pool:
            _add_span(need, book, job.pool or view.pools[0].name, (view.tick, job.remaining_s / tick_s, job.gpus))
    for work in view.announced:
        if work.value * HOUR_S >= least_value * work.gpus * work.duration_s:
            _add_span(need, book, view.pools[0].name, (work.tick, work.duration_s / tick_s, work.gpus))
    return [gpu_ticks / length for gpu_ticks in need]


def _add_span(need: list[float], book: ForwardView, pool: str, span: tuple[int, float, float]) -> None:
    start, ticks, gpus = span
    for position, window in enumerate(book.windows):
        overlap = min(start + ticks, float(window.first_tick + book.window_ticks)) - max(start, window.first_tick)
        if overlap > 0.0 and pool == window.pool:
            need[position] = need[position] + gpus * overlap
