from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding.operating import follow_tariff
from market_env.orders import Order, migrate_load, set_placement
from market_env.views.market import View


@dataclass
class SiteManager:
    """Runs each node as fast as the tariff and the heat allow, repairs failures, and keeps gangs on whole nodes.

    thrift, limit_c, expected_load: as in `energy_saver`.
    payback: as in `defragmenter`.
    """

    roles = ("operator",)
    thrift: float = tunable(1.0, 0.5, 2.0)
    limit_c: float = tunable(85.0, 75.0, 95.0)
    expected_load: float = tunable(0.5, 0.0, 1.0)
    payback: float = tunable(4.0, 0.0, 40.0)

    def act(self, view: View) -> list[Order]:
        cluster = view.cluster
        assert cluster is not None
        orders = follow_tariff(cluster, self.thrift, self.limit_c, self.expected_load)
        if cluster.placement != "compact":
            orders.append(set_placement("compact"))
        worth_s = self.payback * view.rules.restart_s
        return orders + [migrate_load(node.index, True) for node in cluster.nodes if node.spanning_s > worth_s]
