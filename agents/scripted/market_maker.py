from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_for_term, mean_price, resell
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class MarketMaker:
    """Leases stock when spot has run above the term reserve, and quotes it back in every tick.

    margin: the recent spot price, over the term reserve, at which it buys.
    size: the share of the GPUs on term sale that it bids for.
    term: the lease, as a share of the longest.
    spread: its offer for the next tick, over the recent price.
    """

    roles = ("broker",)
    margin: float = tunable(1.3, 0.8, 2.2)
    size: float = tunable(0.5, 0.1, 1.0)
    term: float = tunable(1.0, 0.15, 1.0)
    spread: float = tunable(1.1, 1.0, 2.0)

    def act(self, view: View) -> list[Order]:
        orders = resell(view, 0.0, self.spread)
        for pool in view.pools:
            worth = mean_price(pool) / self.margin
            if worth >= pool.term_reserve:
                ticks = round(self.term * view.rules.term_max_ticks)
                orders += bid_for_term(view, pool, self.size * pool.term_gpus, worth, ticks)
        return orders
