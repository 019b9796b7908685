from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import (
    HEADROOM,
    class_prices,
    hold_back,
    live_jobs,
    most_spent,
    paced_multiple,
    serve_only,
    shaded,
)
from market_env.bidding.forwards import Forecast, known_need, lift_asks
from market_env.bidding.outside import bid_with_cloud, sublet, with_cloud_replicas
from market_env.orders import Order
from market_env.views.market import View

SWAP_TICKS = 2
HEDGE_EVERY_TICKS = 4


@dataclass
class Hedger:
    """Paces its bids, buys forward for the gangs that it knows of, and bursts to the cloud before a deadline.

    start, gain, ceiling, urgency, running: its multiple of a job's value, paced as in `pacing`.
    hedge: the share of its known need that it buys forward.
    premium: the most that it pays for that, over the spot price that it expects.
    burst: the share of a job's value, paced, that it will pay on demand when the job cannot wait.
    thrift: multiplies its bid, to give the most that it pays for interruptible capacity.
    discount: what it offers holders for GPUs under its running gangs, over the spot price.
    patience: it holds back a job whose bid is below this times the price, so that a spare GPU does not start it.
    """

    roles = ("tenant",)
    start: float = tunable(0.5, 0.1, 1.2)
    gain: float = tunable(1.0, 0.0, 4.0)
    ceiling: float = tunable(1.0, 0.3, 2.0)
    urgency: float = tunable(0.8, 0.1, 2.0)
    running: float = tunable(2.0, 0.5, 5.0)
    hedge: float = tunable(0.4, 0.05, 1.0)
    premium: float = tunable(1.0, 0.6, 1.4)
    burst: float = tunable(1.0, 0.2, 3.0)
    thrift: float = tunable(0.8, 0.1, 2.0)
    discount: float = tunable(0.9, 0.5, 1.1)
    patience: float = tunable(0.5, 0.1, 1.0)

    def __post_init__(self) -> None:
        self.forecast = Forecast()

    def act(self, view: View) -> list[Order]:
        jobs = live_jobs(view)
        multiple = paced_multiple(view, self.start, self.gain, 1.0, self.ceiling)
        prices = class_prices(view, jobs, multiple * self.running, multiple * self.urgency, multiple)
        orders, worth = serve_only(view, HEADROOM, 2.0)
        orders = with_cloud_replicas(view, orders, worth)
        orders += bid_with_cloud(view, jobs, prices, self.burst * multiple, self.thrift, most_spent(view, orders))
        if not view.rules.priced:
            return orders
        orders += hold_back(view, jobs, prices, self.patience)
        return sublet(view, self.discount, SWAP_TICKS) + self._hedges(view, multiple) + shaded(view, orders)

    def _hedges(self, view: View, multiple: float) -> list[Order]:
        self.forecast.update(view)
        book = view.forwards
        if book is None or (view.tick + 1) % HEDGE_EVERY_TICKS:
            return []
        need = known_need(view, book, view.pools[0].term_reserve / max(multiple, 1e-9))
        limits = [self.premium * self.forecast.window_price(view, book, window) for window in book.windows]
        return lift_asks(view, book, [self.hedge * gpus for gpus in need], limits, view.budget / 3)
