from dataclasses import dataclass

from agents.strategy import tunable
from market_env.orders import Order, set_reserve
from market_env.views.market import View


@dataclass
class FixedReserve:
    """Keeps the reserve at one price.

    price: dollars per GPU-hour. For values that are uniform from $0 to $1, Myerson (1981) shows that $0.50 earns most.
    """

    roles = ("house",)
    price: float = tunable(1.0, 0.0, 4.0)

    def act(self, view: View) -> list[Order]:
        return [set_reserve(self.price)] if view.rules.priced and view.pool().reserve != self.price else []
