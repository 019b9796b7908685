from market_env.bidding import bid_by_class
from market_env.orders import Order
from market_env.views.market import View


class Truthful:
    """Bids what each job is worth per GPU-hour, with no thought for the budget. It has no parameters."""

    roles = ("tenant",)

    def act(self, view: View) -> list[Order]:
        return bid_by_class(view, 1.0, 1.0, 1.0)
