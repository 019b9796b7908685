import math
from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import (
    HEADROOM,
    bid_for_term,
    class_prices,
    live_jobs,
    mean_price,
    paced_multiple,
    serve_and_work,
    shaded,
)
from market_env.orders import Order
from market_env.views.market import JobView, View


@dataclass
class Forecaster:
    """Expects prices to follow the day: moves slack work to cheaper hours, and leases ahead of expensive ones.

    peak_hour, swing: when it expects the price to peak, and by how much in log terms.
    start, gain, ceiling, urgency, running: its multiple of a job's value, paced as in `pacing`.
    thrift: how much of the saving from waiting comes off the bid for a job that can wait.
    hedge: the share of its ready GPUs to lease when the forecast is above the term reserve.
    margin: how far above it the forecast must be.
    """

    roles = ("tenant",)
    peak_hour: float = tunable(16.0, 10.0, 22.0)
    swing: float = tunable(0.5, 0.0, 1.5)
    start: float = tunable(0.35, 0.1, 1.0)
    gain: float = tunable(1.0, 0.0, 4.0)
    ceiling: float = tunable(1.0, 0.3, 2.0)
    urgency: float = tunable(0.8, 0.1, 2.0)
    running: float = tunable(2.0, 0.5, 5.0)
    thrift: float = tunable(0.5, 0.0, 2.0)
    hedge: float = tunable(0.3, 0.0, 1.0)
    margin: float = tunable(1.3, 0.8, 2.5)

    def act(self, view: View) -> list[Order]:
        pool = view.pools[0]
        jobs = live_jobs(view)
        multiple = paced_multiple(view, self.start, self.gain, 1.0, self.ceiling)
        prices = class_prices(view, jobs, multiple * self.running, multiple * self.urgency, multiple)
        prices = [price * self._discount(view, job) for job, price in zip(jobs, prices)]
        orders = serve_and_work(view, HEADROOM, 1.0, jobs, prices)
        expected = mean_price(pool) * self._change(view, view.rules.term_max_ticks * view.tick_hours / 2)
        if expected > self.margin * pool.term_reserve:
            wanted = sum(job.gpus for job, price in zip(jobs, prices) if price > pool.term_reserve)
            gpus = self.hedge * wanted - pool.owned_gpus
            orders += bid_for_term(view, pool, gpus, expected / self.margin, view.ticks_left)
        return shaded(view, orders)

    def _change(self, view: View, hours: float) -> float:
        """The price in some hours, over the price now."""
        angle = (view.hour - self.peak_hour) * math.pi / 12
        return math.exp(self.swing * (math.cos(angle + hours * math.pi / 12) - math.cos(angle)))

    def _discount(self, view: View, job: JobView) -> float:
        if job.status == "running" or job.slack_s < view.rules.tick_s:
            return 1.0
        wait_hours = min(job.slack_s / 3600, view.ticks_left * view.tick_hours, 12.0)
        return math.pow(min(self._change(view, wait_hours), 1.0), self.thrift)
