from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import class_prices, live_jobs, serve_at_rate, shaded
from market_env.orders import Order
from market_env.views.market import View

SLOW_S = 600.0  # a replica that starts within a small part of a tick needs no spare beside it


@dataclass
class Autoscaler:
    """Sizes its service to the recent peak of its traffic, and bids for jobs at a fixed multiple.

    headroom: capacity over load, with ticks of ten minutes or more.
    burst_headroom: likewise with shorter ticks, when a new replica comes too late for a burst.
    hold_s: how long it takes to forget half of a peak.
    service: its bid for replicas, over what they earn.
    multiple: its bid for a waiting job, over the job's value per GPU-hour.
    running: multiplies that for a running job.
    """

    roles = ("tenant",)
    headroom: float = tunable(1.2, 1.1, 2.0)
    burst_headroom: float = 2.0
    hold_s: float = 200.0
    service: float = tunable(1.5, 0.5, 4.0)
    multiple: float = tunable(0.9, 0.2, 1.5)
    running: float = tunable(1.2, 0.5, 2.5)

    def __post_init__(self) -> None:
        self.peak_per_s = 0.0

    def act(self, view: View) -> list[Order]:
        tick_s = view.rules.tick_s
        jobs = live_jobs(view)
        if view.service is not None:
            self.peak_per_s = max(view.service.arrival_rate, self.peak_per_s * 0.5 ** (tick_s / self.hold_s))
        multiple = self.multiple
        prices = class_prices(view, jobs, multiple * self.running, multiple, multiple)
        headroom = self.headroom if tick_s >= SLOW_S else self.burst_headroom
        return shaded(
            view,
            serve_at_rate(
                view=view,
                requests_per_s=self.peak_per_s,
                headroom=headroom,
                multiple=self.service,
                jobs=jobs,
                prices=prices,
            ),
        )
