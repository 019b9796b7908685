"""Plans for getting GPUs other than in the spot auction: from the cloud, and from rivals who hold them."""

from typing import Final

from market_env.bidding import best_speed, bid_for_jobs, mean_price, most_spent
from market_env.bidding.blocks import seats_of_role
from market_env.bidding.forwards import pool_index
from market_env.orders import Order, accept_offer, bid_for_capacity, propose_swap, rent_cloud
from market_env.views.ahead import CloudView
from market_env.views.market import JobView, View

LEAST_SHARE_OF_SPELL: Final = 0.75  # of an interruptible job's billed time is assumed to be work that is kept


def _cheapest(view: View, cloud: CloudView, job: JobView, prices: tuple[float, ...]) -> tuple[int, float]:
    """The pool where it can finish in time outside for least, and that cost per GPU-hour of work. -1 if none."""
    best = -1
    best_cost = 1e18
    setup_s = cloud.startup_s + (view.rules.restart_s if job.pool else 0.0)
    for index, price in enumerate(prices):
        speed = job.speeds[index]
        if price > 0.0 and speed > 0.0:
            work_s = (job.remaining_s + job.unsaved_s) / speed
            cost = price * (work_s + setup_s) / max(job.remaining_s, 1.0)
            if setup_s + work_s - job.remaining_s / best_speed(job) <= job.slack_s and cost < best_cost:
                best, best_cost = index, cost
    return best, best_cost


def bid_with_cloud(
    view: View, jobs: list[JobView], prices: list[float], burst: float, thrift: float, set_aside: float = 0.0
) -> list[Order]:
    """As `bid_for_jobs`, bidding no more than the cloud would cost, with the cloud to fall back on.

    A job that cannot wait another tick goes on demand if `burst` times its value covers the cost. Any waiting job
    goes to interruptible capacity if `thrift` times its bid does.
    """
    cloud = view.cloud
    if cloud is None:
        return bid_for_jobs(view, jobs, prices, set_aside)
    here: list[JobView] = []
    capped: list[float] = []
    rentals: list[Order] = []
    for job, price in zip(jobs, prices):
        if job.cloud_pool and (not job.interruptible or cloud.interruptible[pool_index(view, job.cloud_pool)]):
            rentals.append(rent_cloud(job.name, 0, job.interruptible))
            continue
        pool, cost = _cheapest(view, cloud, job, cloud.on_demand)
        if pool >= 0:
            last_chance = job.slack_s < view.rules.tick_s + cloud.startup_s + (job.unsaved_s if job.pool else 0.0)
            if last_chance and cost <= burst * job.value_per_gpu_hour:
                rentals.append(rent_cloud(job.name, 0, False, view.pools[pool].name))
                price = cost
            price = min(price, cost)
        if not job.pool and thrift > 0.0 and job.slack_s > 4.0 * view.rules.tick_s:
            pool, cost = _cheapest(view, cloud, job, cloud.interruptible)
            if pool >= 0 and cost / LEAST_SHARE_OF_SPELL <= thrift * price:
                rentals.append(rent_cloud(job.name, 0, True, view.pools[pool].name))
                price = min(price, cost / LEAST_SHARE_OF_SPELL)
        here.append(job)
        capped.append(price)
    return bid_for_jobs(view, here, capped, set_aside) + rentals


def with_cloud_replicas(view: View, orders: list[Order], worth: float) -> list[Order]:
    """Back a service's bid with the cloud, if a replica there earns its price: `worth` per GPU-hour."""
    service, cloud = view.service, view.cloud
    if service is None or cloud is None:
        return orders
    listed = cloud.on_demand[pool_index(view, service.pool)]
    for order in orders:
        if isinstance(order, bid_for_capacity) and order.job is None and order.duration == 1 and 0.0 < listed <= worth:
            replicas = round((order.gpus + view.pool(service.pool).owned_gpus) / service.gpus_per_replica)
            return [*orders, rent_cloud(None, replicas)]
    return orders


def sublet(view: View, discount: float, swap_ticks: int) -> list[Order]:
    """For running gangs that are on spot GPUs, take offers and propose swaps at `discount` times the recent price."""
    orders: list[Order] = []
    brokers = seats_of_role(view, "broker")
    for pool in view.pools:
        need = -pool.owned_gpus
        limit = discount * min(pool.price, 1.3 * mean_price(pool))
        for job in view.jobs:
            need += job.gpus if job.pool == pool.name and job.remaining_s >= swap_ticks * view.rules.tick_s else 0.0
        if need < 1.0 or need * limit * swap_ticks * view.tick_hours > view.budget / 4.0 - most_spent(view, orders):
            continue
        for offer in view.offers:
            if offer.pool == pool.name and offer.seller != view.seat and offer.price <= limit and need >= 1.0:
                orders.append(accept_offer(offer.id, min(need, offer.gpus)))
                need -= offer.gpus
        if need >= 1.0 and brokers and swap_ticks and limit > pool.reserve:
            holder = brokers[view.tick % len(brokers)]
            orders.append(propose_swap(holder, min(need, 4.0), limit, swap_ticks, pool.name))
    return orders
