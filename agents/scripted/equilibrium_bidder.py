from dataclasses import dataclass

from market_env.bidding import bid_for_jobs, live_jobs
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class EquilibriumBidder:
    """The symmetric Bayes-Nash bid of an auction for one GPU, among tenants whose values are uniform (Vickrey, 1961).

    Under second price it bids its value. Under first price it bids the highest rival value that it expects, given that
    its own is the highest.

    lowest: the lowest value that a tenant can have, in dollars per GPU-hour.
    """

    roles = ("tenant",)
    lowest: float = 0.0

    def act(self, view: View) -> list[Order]:
        jobs = live_jobs(view)
        prices = [job.value_per_gpu_hour for job in jobs]
        if view.rules.bid_sets_payment:
            bidders = sum(seat.role == "tenant" for seat in view.seats)
            prices = [self._first_price_bid(value, bidders, view.pool().reserve) for value in prices]
        return bid_for_jobs(view, jobs, prices)

    def _first_price_bid(self, value: float, bidders: int, reserve: float) -> float:
        if value <= max(self.lowest, reserve):
            return value
        above = value - self.lowest
        excluded_share = max(reserve - self.lowest, 0.0) / above
        return value - above / bidders * (1.0 - excluded_share**bidders)
