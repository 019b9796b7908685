from market_env.orders import Order
from market_env.views.market import View


class Noop:
    """Does nothing, in any role."""

    def act(self, view: View) -> list[Order]:
        return []
