from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import class_prices, live_jobs, serve_at_rate, shaded
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class StaticProvisioner:
    """Sizes its service once, from the opening traffic, and keeps that size.

    headroom: capacity over the opening load.
    service: its bid for replicas, over what they would earn at that load.
    multiple: its bid for a job, over the job's value per GPU-hour.
    """

    roles = ("tenant",)
    headroom: float = tunable(2.5, 1.0, 6.0)
    service: float = tunable(3.0, 0.5, 6.0)
    multiple: float = tunable(0.9, 0.2, 1.5)

    def __post_init__(self) -> None:
        self.opening_per_s = 0.0

    def act(self, view: View) -> list[Order]:
        if view.service is not None and not self.opening_per_s:
            self.opening_per_s = view.service.arrival_rate
        jobs = live_jobs(view)
        multiple = self.multiple
        prices = class_prices(view, jobs, multiple, multiple, multiple)
        return shaded(
            view,
            serve_at_rate(
                view=view,
                requests_per_s=self.opening_per_s,
                headroom=self.headroom,
                multiple=self.service,
                jobs=jobs,
                prices=prices,
            ),
        )
