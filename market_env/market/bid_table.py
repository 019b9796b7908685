"""A seat's spot bids and delays as rows of numbers. A live view takes them so, which spares an object for each."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from market_env.orders import LARGEST, Order, bid_for_capacity, delay_job
from market_env.views.live import LiveJob
from market_env.views.market import JobView, View

DELAYED: Final = -1  # in place of a pool


@final
@mypyc_attr(acyclic=True)
class BidTable(Order):
    """Stands for an order in each row. No strategy of a user's can give one, and no record holds one."""

    def __init__(self, jobs: vec[i64], pools: vec[i64], prices: vec[float]) -> None:
        self.jobs: Final = jobs  # positions in `view.jobs`
        self.pools: Final = pools
        self.prices: Final = prices


def _order_for(view: View, job: JobView, pool: i64, price: float) -> Order:
    if pool == DELAYED:
        return delay_job(job.name)
    return bid_for_capacity(job.gpus, price, 1, job.name, view.pools[pool].name)


def spelled_out(orders: list[Order], view: View) -> list[Order]:
    """With each table replaced by its orders. The view is of the seat and the tick that they were given for."""
    plain: list[Order] = []
    for order in orders:
        if isinstance(order, BidTable):
            for row, position in enumerate(order.jobs):
                plain.append(_order_for(view, view.jobs[position], order.pools[row], order.prices[row]))
        else:
            plain.append(order)
    return plain


@final
@mypyc_attr(acyclic=True)
class OrderWriter:
    """Collects a seat's orders. For a live view, bids and delays that come together go into one table."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.orders: list[Order] = []
        self.jobs = vec[i64]()
        self.pools = vec[i64]()
        self.prices = vec[float]()

    def bid(self, job: JobView, pool: i64, price: float) -> None:
        """A spot bid for a ready job, in a pool where it can run."""
        if not isinstance(job, LiveJob) or not 0.0 <= price <= LARGEST:  # for a bad price, making the order raises
            self.add(_order_for(self.view, job, pool, price))
            return
        if len(self.jobs) == 0:
            most = len(self.view.jobs)
            self.jobs = vec[i64](capacity=most)
            self.pools = vec[i64](capacity=most)
            self.prices = vec[float](capacity=most)
        self.jobs = append(self.jobs, job.position)
        self.pools = append(self.pools, pool)
        self.prices = append(self.prices, price)

    def delay(self, job: JobView) -> None:
        """Keep a job from running in this tick."""
        self.bid(job, DELAYED, 0.0)

    def add(self, order: Order) -> None:
        """Any other order."""
        self.finish().append(order)

    def finish(self) -> list[Order]:
        """All so far, in the order given."""
        if len(self.jobs) > 0:
            self.orders.append(BidTable(self.jobs, self.pools, self.prices))
            self.jobs = vec[i64]()
        return self.orders
