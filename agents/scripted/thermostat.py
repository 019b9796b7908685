from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding.operating import keep_cool
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Thermostat:
    """Gives each node the least cooling that keeps it from throttling, and repairs failed nodes.

    limit_c: the temperature that it lets a node settle at.
    expected_load: the least load that it plans for.
    """

    roles = ("operator",)
    limit_c: float = tunable(85.0, 75.0, 95.0)
    expected_load: float = tunable(0.5, 0.0, 1.0)

    def act(self, view: View) -> list[Order]:
        assert view.cluster is not None
        return keep_cool(view.cluster, "normal", self.limit_c, self.expected_load)
