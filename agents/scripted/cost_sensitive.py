from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_patiently, shaded
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class CostSensitive:
    """Starts a job with slack only when GPUs are no more expensive than they have lately been.

    multiple: the most it bids for a waiting job, over its value per GPU-hour.
    patience: the most it bids while the job has slack, over the recent price.
    running: multiplies `multiple` for a running job.
    """

    roles = ("tenant",)
    multiple: float = tunable(0.4, 0.1, 1.2)
    patience: float = tunable(1.1, 0.5, 3.0)
    running: float = tunable(2.0, 0.5, 5.0)

    def act(self, view: View) -> list[Order]:
        multiple = self.multiple
        return shaded(view, bid_patiently(view, multiple * self.running, multiple, self.patience))
