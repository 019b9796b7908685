"""Turns what a seat would pay into well-formed orders. Scripts and learners' actions both go through here."""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.core.sorting import descending, position_of_highest
from market_env.market.bid_table import OrderWriter, spelled_out
from market_env.orders import LARGEST, Order, bid_for_capacity, delay_job, post_offer, return_to_spot, schedule_job
from market_env.views.market import JobView, PoolView, View
from market_env.views.roles import ServiceView
from scenarios.units import HOUR_S
from scenarios.vectors import real_numbers

URGENT_TICKS: Final = 2.0
HEADROOM: Final = 1.4  # service capacity over load, for seats that do not choose


@mypyc_attr(acyclic=True)
class _Wanted:
    """A step before it is trimmed to the budget."""

    def __init__(self, job: JobView, pool: int, price: float) -> None:
        self.job = job
        self.pool = pool
        self.price = price


def live_jobs(view: View) -> list[JobView]:
    """The ready jobs that can still earn something."""
    return [job for job in view.jobs if job.ready and job.value_per_gpu_hour > 0.0]


def best_speed(job: JobView) -> float:
    """The job's highest speed in any pool."""
    return job.speeds[position_of_highest(job.speeds)]


def is_urgent(view: View, job: JobView) -> bool:
    """Still on time, with under two ticks of slack."""
    return 0.0 <= job.slack_s + 1e-6 < URGENT_TICKS * view.rules.tick_s


def _class_multiple(view: View, job: JobView, running: float, urgent: float, other: float) -> float:
    if job.status == "running":
        return running
    return urgent if is_urgent(view, job) else other


def class_prices(view: View, jobs: list[JobView], running: float, urgent: float, other: float) -> list[float]:
    """For each job, its value per GPU-hour times the multiple for its class."""
    return [job.value_per_gpu_hour * _class_multiple(view, job, running, urgent, other) for job in jobs]


def bid_by_class(view: View, running: float, urgent: float, other: float) -> list[Order]:
    """Bid for every live job by its class, and keep any service going."""
    jobs = live_jobs(view)
    return serve_and_work(view, HEADROOM, 1.0, jobs, class_prices(view, jobs, running, urgent, other))


def bid_patiently(view: View, running: float, waiting: float, patience: float) -> list[Order]:
    """As `bid_by_class`, but a job with slack bids at most `patience` times the recent price."""
    jobs = live_jobs(view)
    prices = class_prices(view, jobs, running, waiting, waiting)
    if view.rules.priced:
        most = 0.0
        for pool in view.pools:
            most = max(most, patience * max(mean_price(pool), pool.reserve))
        for index, job in enumerate(jobs):
            if job.status != "running" and not is_urgent(view, job):
                prices[index] = min(prices[index], most)
    return serve_and_work(view, HEADROOM, 1.0, jobs, prices)


def hold_back(view: View, jobs: list[JobView], prices: list[float], patience: float) -> list[Order]:
    """Delay each waiting job whose bid is below `patience` times every pool's price, unless a tick would finish it."""
    orders: list[Order] = []
    for job, price in zip(jobs, prices):
        waits = job.status != "running" and job.remaining_s > view.rules.tick_s
        for index, pool in enumerate(view.pools):
            waits = waits and price * job.speeds[index] < patience * pool.price
        if waits:
            orders.append(delay_job(job.name))
    return orders


def shaded(view: View, orders: list[Order]) -> list[Order]:
    """Where a bid sets its own payment, squeeze spot bids below twice the usual price, keeping their order.

    A job's value per GPU-hour soars as it nears its end, and paying that in every tick would cost more than the job.
    """
    if not view.rules.bid_sets_payment:
        return orders
    kept: list[Order] = []
    for order in spelled_out(orders, view):
        if isinstance(order, bid_for_capacity) and order.duration == 1:
            pool = view.pool(order.pool)
            room = 2.0 * pool.term_reserve - pool.reserve
            above = order.price - pool.reserve
            price = pool.reserve + (room * above / (2.0 * room + above) if above > 0.0 else 0.0)
            kept.append(bid_for_capacity(order.gpus, price, 1, order.job, order.pool))
        else:
            kept.append(order)
    return kept


def paced_multiple(view: View, start: float, gain: float, curve: float, ceiling: float) -> float:
    """Falls below `start` as the budget runs ahead of the clock."""
    planned = math.pow(view.ticks_left / view.rules.ticks, curve)
    left = view.budget / max(view.rules.starting_budget, 1e-9)
    return min(start * math.pow(left / planned, gain), ceiling)


def resell(view: View, ask: float, offer: float) -> list[Order]:
    """Return all leased GPUs at `ask` times the recent price, and unless `offer` is 0, offer them for the next tick."""
    orders: list[Order] = []
    for pool in view.pools:
        if pool.owned_gpus > 0.0:
            orders.append(return_to_spot(pool.owned_gpus, ask * mean_price(pool), pool.name))
            lasting = 0.0
            for lease in view.leases:
                if lease.pool == pool.name and lease.ticks_left > 1:
                    lasting += -lease.gpus if lease.sold else lease.gpus
            if offer and lasting >= 0.001:
                orders.append(post_offer(lasting, offer * mean_price(pool), 1, 1, pool.name))
    return orders


def bid_for_jobs(view: View, jobs: list[JobView], prices: list[float], set_aside: float = 0.0) -> list[Order]:
    """One tagged step for each job, at its price for speed 1, in the pool where it gains most.

    GPUs already leased go to the highest bids, and the rest of them back to the auction. Prices are trimmed to fit
    the budget less `set_aside`.
    """
    writer = OrderWriter(view)
    owned = spare_leased_gpus(view)
    wanted: list[_Wanted] = []
    prices = prices if view.rules.priced else _by_priority(jobs, prices)
    room = None if view.rules.priced or len(view.pools) == 1 else _room_without_prices(view)
    for position in descending(real_numbers(prices)):
        job = jobs[position]
        index = _best_pool(view, job, prices[position]) if room is None else _pool_with_room(view, job, room)
        pool = view.pools[index]
        price = prices[position] * job.speeds[index]
        if price <= 0.0 or price < pool.reserve:
            continue
        if job.gpus <= owned[index] and price >= pool.price:
            owned[index] -= job.gpus
            writer.add(schedule_job(job.name, pool.name))
        else:
            wanted.append(_Wanted(job, index, price))
    for index, pool in enumerate(view.pools):
        if owned[index] >= 0.001:
            writer.add(return_to_spot(owned[index], 0.0, pool.name))
    ceiling = _trim_to_budget(view, wanted, (view.budget - set_aside) / view.tick_hours) if view.rules.priced else 1e9
    for step in wanted:
        writer.bid(step.job, step.pool, min(step.price, ceiling))
    return writer.finish()


def spare_leased_gpus(view: View) -> vec[float]:
    """By pool. A service takes those of its own pool."""
    service = view.service
    return vec[float](
        [0.0 if service is not None and service.pool == pool.name else pool.owned_gpus for pool in view.pools]
    )


def _best_pool(view: View, job: JobView, price: float) -> int:
    best = 0
    best_gain = -1e18
    if len(view.pools) > 1:
        for index, pool in enumerate(view.pools):
            speed = job.speeds[index]
            if pool.name == job.pool:
                return index
            if speed > 0.0:
                late_s = job.remaining_s / speed - job.remaining_s / best_speed(job) - max(job.slack_s, 0.0)
                gain = price - pool.price / speed
                gain -= 1e9 if late_s > 0.0 else 0.0
                if gain > best_gain:
                    best, best_gain = index, gain
    return best


def _by_priority(jobs: list[JobView], prices: list[float]) -> list[float]:
    """Without prices a bid only ranks a seat's jobs, and the priority that their owner gave them comes first."""
    levels = sorted({job.priority for job in jobs})
    if len(levels) < 2:
        return prices
    band = LARGEST / (1000.0 * len(levels))  # leaves room for a pool's speed
    floors = {level: band * rank for rank, level in enumerate(levels)}
    return [floors[job.priority] + min(price, band / 2.0) if price > 0.0 else 0.0 for job, price in zip(jobs, prices)]


def _room_without_prices(view: View) -> list[float]:
    """By pool, the GPUs that the seat can hope for: the rest of its quota, or those that nobody holds."""
    left = {pool.name: pool.quota_gpus for pool in view.pools}
    for job in view.jobs:
        if job.pool:
            left[job.pool] -= job.gpus
    return [max(left[pool.name], pool.unsold_gpus) for pool in view.pools]


def _pool_with_room(view: View, job: JobView, room: list[float]) -> int:
    """Where it runs, else its fastest pool with room. Room can be someone else's, so a job that waits tries each."""
    for index, pool in enumerate(view.pools):
        if pool.name == job.pool:
            return index
    usable = [index for index in descending(vec[float](job.speeds)) if job.speeds[index] > 0.0]
    choices = [index for index in usable if room[index] >= job.gpus] or usable
    chosen = choices[job.delays % len(choices)]
    room[chosen] -= job.gpus
    return chosen


def _trim_to_budget(view: View, wanted: list[_Wanted], per_hour: float) -> float:
    """The price ceiling at which the steps fit a budget. Drops the cheapest while it would be too low to win."""
    while wanted:
        gpus, cost = 0.0, 0.0
        for step in wanted:
            cost += step.job.gpus * step.price
        if cost <= per_hour:
            return 1e9
        ceiling = 0.0
        for step in wanted:
            gpus += step.job.gpus
            cost -= step.job.gpus * step.price
            ceiling = max(ceiling, (per_hour - cost) / gpus * (1.0 - 1e-9))
        last_pool, last_price = view.pools[wanted[-1].pool], wanted[-1].price
        if ceiling >= last_pool.reserve and (len(wanted) == 1 or ceiling >= min(last_price, 1.5 * last_pool.price)):
            return ceiling
        wanted.pop()
    return 0.0


def replicas_for(service: ServiceView, requests_per_s: float, headroom: float) -> int:
    """That serve a rate with `headroom` times the capacity it needs."""
    if requests_per_s <= 0.0 or headroom <= 0.0 or not service.deployed:
        return 0
    needed = math.ceil(requests_per_s * headroom / service.replica_requests_per_s)
    return min(max(needed, 2 if service.settings.prefill_decode_split else 1), service.max_replicas)


def bid_for_replicas(view: View, service: ServiceView, replicas: int, price: float) -> list[Order]:
    """An untagged step for the GPUs that leases do not cover, or a return of those that are not needed."""
    pool = view.pool(service.pool)
    short = replicas * service.gpus_per_replica - pool.owned_gpus
    if short <= -0.001:
        return [return_to_spot(-short, 0.0, pool.name, replicas * service.gpus_per_replica)]
    if short < 0.001:
        return []
    affordable = view.budget / (short * view.tick_hours) * (1.0 - 1e-9) if view.rules.priced else LARGEST
    price = min(price, min(affordable, LARGEST))
    return [bid_for_capacity(short, price, 1, None, pool.name)] if price >= pool.reserve else []


def service_value_per_gpu_hour(service: ServiceView, requests_per_s: float, replicas: int) -> float:
    """What so many replicas would earn at this rate, in dollars."""
    served_per_s = min(requests_per_s, replicas * service.replica_requests_per_s)
    return served_per_s * HOUR_S * service.value_per_request / max(replicas * service.gpus_per_replica, 1)


def serve_and_work(
    view: View, headroom: float, multiple: float, jobs: list[JobView], prices: list[float]
) -> list[Order]:
    """Bid for the service's last arrival rate, at a multiple of what it earns, and then for the jobs."""
    service = view.service
    return serve_at_rate(
        view=view,
        requests_per_s=0.0 if service is None else service.arrival_rate,
        headroom=headroom,
        multiple=multiple,
        jobs=jobs,
        prices=prices,
    )


def serve_at_rate(
    view: View, requests_per_s: float, headroom: float, multiple: float, jobs: list[JobView], prices: list[float]
) -> list[Order]:
    """As `serve_and_work`, for an arrival rate of your own."""
    orders = _for_service(view, requests_per_s, headroom, multiple)[0]
    return orders + bid_for_jobs(view, jobs, prices, most_spent(view, orders))


def serve_only(view: View, headroom: float, multiple: float) -> tuple[list[Order], float]:
    """The service's part of `serve_and_work`, and what its replicas earn per GPU-hour."""
    return _for_service(view, 0.0 if view.service is None else view.service.arrival_rate, headroom, multiple)


def _for_service(view: View, requests_per_s: float, headroom: float, multiple: float) -> tuple[list[Order], float]:
    service = view.service
    if service is None:
        return [], 0.0
    rate = requests_per_s + service.queue_depth / max(view.rules.tick_s, 10.0)
    replicas = replicas_for(service, rate, headroom)
    worth = service_value_per_gpu_hour(service, rate, replicas)
    return bid_for_replicas(view, service, replicas, multiple * worth), worth


def most_spent(view: View, orders: list[Order]) -> float:
    """What the bids among some orders could cost."""
    total = 0.0
    for order in spelled_out(orders, view):
        if isinstance(order, bid_for_capacity):
            total += order.gpus * order.price * min(order.duration, view.ticks_left) * view.tick_hours
    return total


def bid_for_term(view: View, pool: PoolView, gpus: float, price: float, ticks: int) -> list[Order]:
    """A term bid cut down to what is on sale and what the budget allows."""
    ticks = min(ticks, min(view.rules.term_max_ticks, view.ticks_left))
    if not view.rules.priced or ticks < 2 or price < pool.term_reserve:
        return []
    whole = int(min(min(gpus, pool.term_gpus), view.budget / max(price * ticks * view.tick_hours, 1e-9)))
    return [bid_for_capacity(float(whole), price, ticks, None, pool.name)] if whole >= 1 else []


def mean_price(pool: PoolView) -> float:
    """Over the recent ticks."""
    total = 0.0
    for price in pool.recent_prices:
        total += price
    count = len(pool.recent_prices)
    return total / count if count else pool.price
