import math
from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import HEADROOM, class_prices, live_jobs, paced_multiple, serve_and_work
from market_env.orders import Order
from market_env.views.market import View

USUAL_PRICE = 2.6  # dollars per GPU-hour, where there is no term reserve to go by


@dataclass
class Adaptive:
    """The family of bidders that `equilibrium` searches. It knows nothing of the mechanism, and starts out truthful.

    multiple: its bid for a waiting job, over the job's value per GPU-hour.
    running: multiplies that for a running job.
    cap: the most that it bids for a job, over the term reserve.
    pacing: how hard its bids fall when it has spent ahead of the clock.
    service: its bid for replicas, over what they earn.
    soft_cap: 1 bends its bids towards the cap, so that they keep their order, and 0 cuts them off there.
    """

    roles = ("tenant",)
    multiple: float = tunable(1.0, 0.1, 1.5)
    running: float = tunable(1.0, 0.5, 4.0)
    cap: float = tunable(10.0, 0.5, 20.0)
    pacing: float = tunable(1.0, 0.1, 4.0)
    service: float = tunable(1.0, 0.2, 4.0)
    soft_cap: float = 0.0

    def act(self, view: View) -> list[Order]:
        jobs = live_jobs(view)
        multiple = paced_multiple(view, self.multiple, self.pacing, 1.0, self.multiple)
        prices = class_prices(view, jobs, multiple * self.running, multiple, multiple)
        if view.rules.priced:
            most = self.cap * (view.pools[0].term_reserve or USUAL_PRICE)
            prices = [self._capped(price, most) for price in prices]
        return serve_and_work(view, HEADROOM, self.service, jobs, prices)

    def _capped(self, price: float, most: float) -> float:
        return price / math.hypot(1.0, price / most) if self.soft_cap else min(price, most)
