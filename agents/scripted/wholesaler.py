from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import resell
from market_env.bidding.forwards import Forecast, buy_blocks, next_windows, quote
from market_env.orders import Order, inspect_market, set_swap_floor
from market_env.views.market import View

QUOTE_EVERY_TICKS = 4


@dataclass
class Wholesaler:
    """Buys whole nodes for half a day when it expects spot to pay for them, and sells them on in pieces.

    It inspects the market for shocks just before it can buy. What is unsold at delivery goes to the spot auction.

    margin: the expected spot price, over the block price, at which it buys.
    caution: added to that for each node that it already holds in the pool.
    ask: its forward quotes, over the spot price that it expects.
    floor: the least it takes in the spot auction, over the recent price.
    offer: its offer for the next tick, over the recent price.
    swap: its floor for swaps, over the first pool's price.
    """

    roles = ("broker",)
    margin: float = tunable(1.3, 0.8, 2.5)
    caution: float = tunable(0.1, 0.0, 0.6)
    ask: float = tunable(0.95, 0.6, 1.5)
    floor: float = tunable(0.3, 0.0, 1.2)
    offer: float = tunable(0.9, 0.6, 1.6)
    swap: float = tunable(0.85, 0.5, 1.3)

    def __post_init__(self) -> None:
        self.forecast = Forecast()

    def act(self, view: View) -> list[Order]:
        book = view.forwards
        forecast = self.forecast
        orders = resell(view, self.floor, self.offer)
        forecast.update(view)
        if orders:
            orders.append(set_swap_floor(self.swap * view.pools[0].price))
        if book is None or not book.windows:
            return orders
        if (view.tick + 2) % book.window_ticks == 0:
            orders.append(inspect_market())
        if view.tick % QUOTE_EVERY_TICKS == 0 and (any(book.positions) or book.resting):
            orders += quote(book, [self.ask * forecast.window_price(view, book, window) for window in book.windows])
        wanted = [
            at
            for at in next_windows(view)
            if forecast.block_return(view, book, at)
            >= self.margin + self.caution * book.positions[at] / max(book.windows[at].block_gpus, 1)
        ]
        return orders + buy_blocks(view, wanted)
