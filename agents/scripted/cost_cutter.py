from market_env.bidding.finops import cut_idle_seats, route
from market_env.orders import Order
from market_env.views.market import View


class CostCutter:
    """Cuts every idle seat and fills the cheapest tiers short of a breach, whatever the quality. No parameters."""

    roles = ("finops",)

    def act(self, view: View) -> list[Order]:
        assert view.finops is not None
        return cut_idle_seats(view.finops) + route(view.finops, 0.0, 1e6)
