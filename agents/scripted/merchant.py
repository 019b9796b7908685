from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import arbitrage, nowcast
from market_env.bidding import blocks as steps
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import Appetite, Supply
from market_env.orders import Order
from market_env.views.market import View

FORWARD_PREMIUM = 1.25  # few seats of the flagship buy forward, so tuning cannot set it


@dataclass
class Merchant:
    """Books blocks in every pool and window where they pay, counting what they do to the price of those it holds.

    margin, slow_margin: what a block must return on its cost, in the first pool and in the others.
    patience: added to that for each hour until delivery.
    restraint: the weight of the fall in price of its other GPUs.
    held_back, ask: the share of its GPUs that it sells only at so many times the usual price.
    edge: what a short lease, or a rival's forward quote, must return on its cost.

    It never pays to inspect the market: it books most blocks before any shock can be seen.
    """

    roles = ("broker",)
    margin: float = tunable(1.15, 0.7, 2.0)
    slow_margin: float = tunable(1.15, 0.7, 2.0)
    patience: float = tunable(0.01, -0.02, 0.08)
    restraint: float = tunable(0.8, 0.0, 2.0)
    held_back: float = tunable(0.3, 0.0, 1.0)
    ask: float = tunable(0.9, 0.3, 1.3)
    edge: float = tunable(1.0, 0.8, 1.5)

    def __post_init__(self) -> None:
        self.gpus_before = 0.0  # in the first pool, in the last tick

    def act(self, view: View) -> list[Order]:
        outlook = Outlook(view)
        margins = [self.margin] + [self.slow_margin] * (len(view.pools) - 1)
        appetite = Appetite(margins, self.patience, self.restraint, own_use=[0.0] * len(view.pools))
        price = nowcast.price_now(outlook, 0, outlook.gpus_now[0] / (self.gpus_before or outlook.gpus_now[0]))
        self.gpus_before = outlook.gpus_now[0]
        return [
            *steps.sell_in_two_steps(outlook, self.held_back, self.ask),
            *steps.guard_swaps(outlook),
            *arbitrage.lift_cheap_asks(outlook, self.edge, view.budget / 2),
            *arbitrage.quote_forward(outlook, FORWARD_PREMIUM),
            *steps.buy_best_blocks(outlook, appetite, view.budget),
            *arbitrage.lease_and_resell(outlook, price, self.edge),
        ]

    def notes(self, view: View) -> dict[str, float]:
        """Recorded beside its orders."""
        outlook = Outlook(view)
        best_return = 0.0
        if view.forwards and view.forwards.windows:
            supply = Supply(outlook, view.forwards, as_seller=True)
            best_return = max(value.resale for value in supply.block_values(supply.holdings()))
        return {"expected price": outlook.near[0], "best return on a block": best_return}
