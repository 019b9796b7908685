from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding.finops import cut_idle_seats, route_within_budget
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class BudgetGuard:
    """Cuts idle seats, and buys the best API quality that the budget can carry to the end without a breach.

    cushion: the share of the remaining budget that it plans not to spend.
    """

    roles = ("finops",)
    cushion: float = tunable(0.02, 0.005, 0.3)

    def act(self, view: View) -> list[Order]:
        assert view.finops is not None
        return cut_idle_seats(view.finops) + route_within_budget(view, view.finops, 0.0, self.cushion)
