"""How a team bids in a comparison."""

from dataclasses import dataclass

from market_env.orders import Order
from market_env.plans.bidding import bid_for_jobs, live_jobs
from market_env.views.market import View


@dataclass
class Bidder:
    """A job's value per GPU-hour rises as it nears its end. Following it there is costly where you pay your own bid."""

    multiple: float = 1.0  # of a job's value per GPU-hour
    rising: bool = True  # otherwise it keeps to the value that the job had when first seen

    def __post_init__(self) -> None:
        self.first_values: dict[str, float] = {}

    def act(self, view: View) -> list[Order]:
        jobs = live_jobs(view)
        values = [job.value_per_gpu_hour for job in jobs]
        if not self.rising:
            values = [self.first_values.setdefault(job.name, value) for job, value in zip(jobs, values)]
        # A quarter more keeps a running job from being displaced by one that is hardly better.
        prices = [self.multiple * value * (1.25 if job.pool else 1.0) for job, value in zip(jobs, values)]
        return bid_for_jobs(view, jobs, prices)

    def __str__(self) -> str:
        return f"{self.multiple:g} times the value {'of the work left' if self.rising else 'at submission'}"
