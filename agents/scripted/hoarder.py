from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_for_term, mean_price, resell
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Hoarder:
    """Corners the term auction, and holds GPUs back from the spot auction to raise the price.

    trigger: the recent spot price, over the term reserve, at which it buys all that is on sale.
    markup: its term bid, over the term reserve.
    ask: the least it sells for, over the recent price.
    """

    roles = ("broker",)
    trigger: float = tunable(0.9, 0.3, 1.6)
    markup: float = tunable(1.2, 1.0, 2.0)
    ask: float = tunable(1.1, 0.8, 2.0)

    def act(self, view: View) -> list[Order]:
        orders = resell(view, self.ask, 0.0)
        for pool in view.pools:
            if mean_price(pool) >= self.trigger * pool.term_reserve:
                orders += bid_for_term(view, pool, pool.term_gpus, self.markup * pool.term_reserve, view.ticks_left)
        return orders
