"""Steps for planning whole workflows. Each takes a list of `JobBid`s and changes it, and `place` gives the orders."""

import math
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import mypyc_attr

from market_env.bidding import spare_leased_gpus
from market_env.bidding.forwards import pool_index
from market_env.bidding.outlook import Outlook
from market_env.core.sorting import descending, position_of_highest
from market_env.market.bid_table import OrderWriter
from market_env.orders import LARGEST, Order, rent_cloud, return_to_spot, schedule_job
from market_env.views.market import JobView, View
from scenarios.units import HOUR_S

HELD_BACK: Final = -1  # in place of a pool
NO_CLOUD: Final = 0
INTERRUPTIBLE: Final = 1
ON_DEMAND: Final = 2
TOLERANCE_S: Final = 1e-6
LONGEST_WAIT_S: Final = 6 * 3600.0  # that a job looks ahead for a better price
KEPT_SHARE: Final = 0.8  # of an interruptible job's billed time is assumed to be work that is kept


@mypyc_attr(acyclic=True)
class Workflow:
    """What is left of some jobs that are joined by edges."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.value = 0.0  # dollars still to earn, with the penalties that earning them avoids
        self.gpu_hours = 0.0  # of work still to do, at speed 1
        self.slack_s = 1e18  # of its most pressed ready job
        self.path_s = 0.0  # the longest run of jobs that is left
        self.has_a_bid = False


@mypyc_attr(acyclic=True)
class _Workflows:
    """Those met so far. They nearly always come in order of their numbers, and then no index is needed."""

    def __init__(self) -> None:
        self.highest_number = -1
        self.not_indexed: list[Workflow] = []
        self.by_number: dict[int, Workflow] = {}

    def numbered(self, number: int) -> Workflow:
        """A new one, if it has not been met."""
        if number <= self.highest_number:
            while self.not_indexed:
                earlier = self.not_indexed.pop()
                self.by_number[earlier.number] = earlier
            if number in self.by_number:
                return self.by_number[number]
        self.highest_number = max(self.highest_number, number)
        workflow = Workflow(number)
        self.not_indexed.append(workflow)
        return workflow


@mypyc_attr(acyclic=True)
class JobBid:
    """What a seat means to do about one ready job. Prices are dollars for a GPU-hour of work at speed 1."""

    def __init__(self, job: JobView, workflow: Workflow, view: View) -> None:
        self.job = job
        self.workflow = workflow
        self.leads = False  # it is the most valuable of its workflow, and stands for that in a total
        self.fastest_pool: int = position_of_highest(job.speeds)
        self.best_speed = job.speeds[self.fastest_pool]
        self.usual_pool = pool_index(view, job.pool) if job.pool else self.fastest_pool
        self.pool = self.usual_pool
        self.slack_s = job.slack_s
        self.worth = 0.0  # what its work earns
        self.limit = 0.0  # the most that it is worth paying, given the budget
        self.price = 0.0  # what it bids
        self.cloud = NO_CLOUD  # where it goes if it gets no GPUs here


def _unpriced_bids(view: View) -> list[JobBid]:
    """One for each ready job that can still earn something, with its workflow's totals."""
    bids: list[JobBid] = []
    workflows = _Workflows()
    stake = 1.0 + view.rules.miss_penalty
    workflow = Workflow(-1)
    for job in view.jobs:
        if job.workflow != workflow.number:  # a workflow's jobs usually lie together
            workflow = workflows.numbered(job.workflow)
        workflow.value += stake * job.value
        workflow.gpu_hours += job.gpus * job.remaining_s / HOUR_S
        if job.ready and job.slack_s < workflow.slack_s:
            workflow.slack_s = job.slack_s
            workflow.path_s = job.deadline_in_s - job.slack_s
        if job.ready and job.value_per_gpu_hour > 0.0:
            bids.append(JobBid(job, workflow, view))
    return bids


def bids_at_worth(view: View) -> list[JobBid]:
    """A bid for each ready job that can still earn something, most valuable first, where it runs or is fastest.

    A job is worth what its whole workflow earns for each GPU-hour left. If that is lost, only its own value counts.
    """
    bids = _unpriced_bids(view)
    for bid in bids:
        job, workflow = bid.job, bid.workflow
        least_hours = job.gpus * view.tick_hours
        bid.worth = workflow.value / max(workflow.gpu_hours, least_hours)
        if workflow.slack_s < -TOLERANCE_S:
            bid.slack_s = job.deadline_in_s - job.remaining_s / bid.best_speed
            hours = max(job.gpus * job.remaining_s / HOUR_S, least_hours)
            bid.worth = (1.0 + view.rules.miss_penalty) * job.value / hours
        bid.limit = bid.price = bid.worth
    ranked: list[JobBid] = []
    for position in descending(vec[float]([bid.worth for bid in bids])):
        bid = bids[position]
        if bid.worth > 0.0:
            bid.leads = not bid.workflow.has_a_bid
            bid.workflow.has_a_bid = True
            ranked.append(bid)
    return ranked


def money_left(view: View) -> float:
    """Dollars that are still to be turned into work: the budget, and the rent set aside for GPUs to come."""
    dollars = view.budget
    for lease in view.leases:
        if not lease.sold:
            dollars += lease.gpus * lease.price * lease.ticks_left * view.tick_hours
    book = view.forwards
    if book is not None:
        for position, gpus in enumerate(book.positions):
            if gpus:
                dollars += gpus * book.windows[position].block_price * book.window_ticks * view.tick_hours
    return dollars


def planned_dollars(view: View, curve: float) -> float:
    """What would be left if spending kept to plan. Above 1, `curve` plans to spend early."""
    return view.rules.starting_budget * math.pow(max(view.ticks_left, 1) / view.rules.ticks, curve)


def backlog_dollars(outlook: Outlook, bids: list[JobBid], least_worth: float) -> float:
    """What the known work that is worth at least so much would cost at the usual price."""
    gpu_hours = 0.0
    for bid in bids:
        if bid.leads and bid.worth >= least_worth:
            gpu_hours += bid.workflow.gpu_hours
    return gpu_hours * outlook.near[0]


def discount(bids: list[JobBid], shadow_price: float, width: float) -> None:
    """A dollar spent here is not spent on other work, so a job is worth paying only its worth over the shadow price.

    `width` raises the limit of a wide gang, which loses more ties for the last GPUs.
    """
    for bid in bids:
        bid.limit = bid.worth / shadow_price * math.pow(bid.job.gpus / 2.0, width)
        bid.price = bid.limit


def use_slower_gpus(bids: list[JobBid], outlook: Outlook, slack_share: float, saving: float) -> None:
    """Send a job to a slower pool if its work costs `saving` times less there and uses only a share of its slack."""
    for bid in bids:
        job = bid.job
        fastest = bid.best_speed
        if job.pool:
            late_s = job.remaining_s / job.speeds[bid.pool] - job.remaining_s / fastest - bid.slack_s
            moving_s = job.unsaved_s + outlook.view.rules.restart_s
            if late_s > 0.0 and moving_s < bid.slack_s < moving_s + 2.0 * outlook.view.rules.tick_s:
                bid.pool = bid.fastest_pool  # it would be late where it is, and this is its last chance
            continue
        best_cost = outlook.near[bid.pool] / fastest
        for pool, speed in enumerate(job.speeds):
            if 0.0 < speed < fastest and saving * outlook.near[pool] / speed < best_cost:
                longer_s = job.remaining_s / speed - job.remaining_s / fastest
                if longer_s <= slack_share * bid.slack_s:
                    best_cost = saving * outlook.near[pool] / speed
                    bid.pool = pool


def protect_running_work(bids: list[JobBid], multiple: float) -> None:
    """A running job bids more, since stopping it loses work."""
    for bid in bids:
        if bid.job.pool:
            bid.price = multiple * bid.limit


def wait_for_better_prices(bids: list[JobBid], outlook: Outlook, safety: float, patience: float) -> None:
    """A job with time to spare bids at most `patience` times the best price that it expects within that time.

    It keeps `safety` of its workflow's length as a margin.
    """
    for bid in bids:
        spare_s = bid.slack_s - safety * bid.workflow.path_s - outlook.view.rules.tick_s
        if spare_s > 0.0 and not bid.job.pool:
            best = min(outlook.change(min(spare_s, LONGEST_WAIT_S)), 1.0)
            bid.price = min(bid.price, patience * best * outlook.near[bid.pool] / bid.job.speeds[bid.pool])


def fall_back_on_cloud(bids: list[JobBid], outlook: Outlook, burst: float, thrift: float) -> None:
    """A job that cannot wait goes on demand if `burst` times its limit pays for that. One that can wait takes
    interruptible capacity if that costs under `thrift` times what it would pay here.
    """
    view = outlook.view
    cloud = view.cloud
    if cloud is None:
        return
    for bid in bids:
        job = bid.job
        pool = bid.fastest_pool
        if job.cloud_pool:
            bid.cloud = INTERRUPTIBLE if job.interruptible else ON_DEMAND
            if not job.interruptible or cloud.interruptible[pool]:
                bid.price = 0.0  # it stays there
            continue
        if job.pool:
            continue
        billed = (1.0 + cloud.startup_s / max(job.remaining_s, 1.0)) / job.speeds[pool]  # hours, for one of work
        here = outlook.near[bid.pool] / job.speeds[bid.pool]
        spare_s = bid.slack_s - cloud.startup_s
        if 0.0 <= spare_s < view.rules.tick_s and cloud.on_demand[pool]:
            share = job.gpus * job.remaining_s / HOUR_S / max(bid.workflow.gpu_hours, 1e-9)
            if share * billed * cloud.on_demand[pool] + (1.0 - share) * here <= burst * bid.limit:
                bid.cloud = ON_DEMAND
        elif spare_s > 2.0 * view.rules.tick_s and cloud.interruptible[pool]:
            cost = billed * cloud.interruptible[pool] / KEPT_SHARE
            if cost <= thrift * min(bid.limit, here):
                bid.cloud = INTERRUPTIBLE
                bid.price = min(bid.price, cost)


def hold_back_hopeless(bids: list[JobBid], outlook: Outlook, share: float) -> None:
    """Keep a job that bids under a share of the usual price from starting on a spare GPU, only to be preempted."""
    for bid in bids:
        job = bid.job
        waiting = not job.pool and bid.cloud == NO_CLOUD and job.remaining_s > outlook.view.rules.tick_s
        if waiting and bid.price * job.speeds[bid.pool] < share * outlook.near[bid.pool]:
            bid.pool = HELD_BACK


def place(view: View, bids: list[JobBid], set_aside: float = 0.0, returns_spare: bool = True) -> list[Order]:
    """The orders. Leased GPUs go to the highest-bidding jobs, and bids are trimmed to the budget less `set_aside`."""
    writer = OrderWriter(view)
    owned = spare_leased_gpus(view)
    wanted: list[JobBid] = []
    prices = vec[float]([0.0 if bid.pool == HELD_BACK else bid.price * bid.job.speeds[bid.pool] for bid in bids])
    offered = vec[float](capacity=len(bids))
    for position in descending(prices):
        bid = bids[position]
        job = bid.job
        if bid.pool == HELD_BACK:
            writer.delay(job)
            continue
        pool = view.pools[bid.pool]
        if job.gpus <= owned[bid.pool] and prices[position] >= pool.price:
            owned[bid.pool] -= job.gpus
            writer.add(schedule_job(job.name, pool.name))
        elif prices[position] >= pool.reserve and prices[position] > 0.0:
            wanted.append(bid)
            offered = append(offered, min(prices[position], LARGEST))
        if bid.cloud != NO_CLOUD:
            writer.add(rent_cloud(job.name, 0, bid.cloud == INTERRUPTIBLE))
    for index, pool in enumerate(view.pools):
        if returns_spare and owned[index] >= 0.001:
            writer.add(return_to_spot(owned[index], 0.0, pool.name))
    ceiling = _ceiling(view, wanted, offered, (view.budget - set_aside) / view.tick_hours)
    for position, bid in enumerate(wanted):
        writer.bid(bid.job, bid.pool, min(offered[position], ceiling))
    return writer.finish()


def _ceiling(view: View, wanted: list[JobBid], prices: vec[float], per_hour: float) -> float:
    """The price at which to cap the bids so that they fit the budget. Drops the cheapest while that would lose."""
    while wanted and view.rules.priced:
        cost = 0.0
        for position, bid in enumerate(wanted):
            cost += bid.job.gpus * prices[position]
        if cost <= per_hour:
            break
        ceiling = 0.0
        capped_gpus = 0.0
        for position, bid in enumerate(wanted):
            capped_gpus += bid.job.gpus
            cost -= bid.job.gpus * prices[position]
            ceiling = max(ceiling, (per_hour - cost) / capped_gpus * (1.0 - 1e-9))
        pool = view.pools[wanted[-1].pool]
        lowest_price = prices[len(wanted) - 1]
        if ceiling >= pool.reserve and (len(wanted) == 1 or ceiling >= min(lowest_price, 1.3 * pool.price)):
            return ceiling
        wanted.pop()
    return LARGEST
