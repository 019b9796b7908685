from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_by_class, shaded
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Urgent:
    """Puts deadlines first: pays up for a job that is nearly late, and defends work that has started.

    multiple: the bid for a waiting job, over its value per GPU-hour.
    urgency: multiplies that when under two ticks of slack are left.
    running: multiplies it for a running job.
    """

    roles = ("tenant",)
    multiple: float = tunable(0.4, 0.1, 1.2)
    urgency: float = tunable(1.3, 1.0, 3.0)
    running: float = tunable(2.0, 0.5, 5.0)

    def act(self, view: View) -> list[Order]:
        multiple = self.multiple
        return shaded(view, bid_by_class(view, multiple * self.running, multiple * self.urgency, multiple))
