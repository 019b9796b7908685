from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_by_class, paced_multiple, shaded
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Pacing:
    """Shades every bid by one multiple, steered so that the budget lasts the episode, as ad exchanges do.

    start: the multiple of a job's value per GPU-hour when spending is on schedule.
    gain: how hard the multiple follows the share of budget left over the share of time left.
    ceiling: the highest multiple.
    curve: above 1 plans to spend early, below 1 late.
    urgency, running: multiply the bid for a nearly late job, and for a running one.
    """

    roles = ("tenant",)
    start: float = tunable(0.35, 0.1, 1.0)
    gain: float = tunable(1.0, 0.0, 4.0)
    ceiling: float = tunable(1.0, 0.3, 2.0)
    curve: float = tunable(1.0, 0.4, 2.0)
    urgency: float = tunable(0.8, 0.1, 2.0)
    running: float = tunable(2.0, 0.5, 5.0)

    def act(self, view: View) -> list[Order]:
        multiple = paced_multiple(view, self.start, self.gain, self.curve, self.ceiling)
        return shaded(view, bid_by_class(view, multiple * self.running, multiple * self.urgency, multiple))
