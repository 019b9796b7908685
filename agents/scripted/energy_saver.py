from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding.operating import follow_tariff
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class EnergySaver:
    """Caps each node's power whenever the electricity saved is worth more than the work lost.

    thrift: multiplies the price of electricity in that sum.
    caution: multiplies it again while costs are on course to pass the budget.
    limit_c, expected_load: as in `thermostat`.
    """

    roles = ("operator",)
    thrift: float = tunable(1.0, 0.5, 2.0)
    caution: float = tunable(3.0, 1.0, 6.0)
    limit_c: float = tunable(85.0, 75.0, 95.0)
    expected_load: float = tunable(0.5, 0.0, 1.0)

    def act(self, view: View) -> list[Order]:
        cluster = view.cluster
        assert cluster is not None
        overspending = cluster.last_cost * view.ticks_left > view.budget
        thrift = self.thrift * (self.caution if overspending else 1.0)
        return follow_tariff(cluster, thrift, self.limit_c, self.expected_load)
