from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding.operating import keep_cool
from market_env.orders import Order, migrate_load, set_placement
from market_env.views.market import View


@dataclass
class Defragmenter:
    """Compacts small jobs to make room for gangs, and gathers a gang that spans nodes if that repays the restart.

    payback: the work that such a gang must have left, in restarts.
    limit_c, expected_load: as in `thermostat`.
    """

    roles = ("operator",)
    payback: float = tunable(4.0, 0.0, 12.0)
    limit_c: float = tunable(85.0, 75.0, 95.0)
    expected_load: float = tunable(0.5, 0.0, 1.0)

    def act(self, view: View) -> list[Order]:
        assert view.cluster is not None
        worth_s = self.payback * view.rules.restart_s
        orders = keep_cool(view.cluster, "normal", self.limit_c, self.expected_load)
        if view.cluster.placement != "compact":
            orders.append(set_placement("compact"))
        if view.ticks_left * view.rules.tick_s > worth_s:
            orders += [migrate_load(node.index, True) for node in view.cluster.nodes if node.spanning_s > worth_s]
        return orders
