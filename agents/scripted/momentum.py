from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_for_term, mean_price, resell
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Momentum:
    """Leases when the spot price is climbing past the term reserve, and sells into the spot auction.

    memory: the weight of the past in its slow average of the price.
    lead: how much of the gap between the recent price and that average it expects to come again.
    margin: the expected price, over the term reserve, at which it buys.
    size: the share of the GPUs on term sale that it bids for.
    """

    roles = ("broker",)
    memory: float = tunable(0.95, 0.7, 0.99)
    lead: float = tunable(0.5, 0.05, 2.0)
    margin: float = tunable(1.1, 0.7, 2.0)
    size: float = tunable(0.5, 0.1, 1.0)

    def __post_init__(self) -> None:
        self.slow: dict[str, float] = {}

    def act(self, view: View) -> list[Order]:
        orders = resell(view, 0.0, 0.0)
        for pool in view.pools:
            recent = mean_price(pool)
            slow = self.slow.get(pool.name, pool.term_reserve)
            self.slow[pool.name] = self.memory * slow + (1 - self.memory) * pool.price
            worth = (recent + self.lead * (recent - slow)) / self.margin
            if recent > slow and worth >= pool.term_reserve:
                orders += bid_for_term(view, pool, self.size * pool.term_gpus, worth, view.ticks_left)
        return orders
