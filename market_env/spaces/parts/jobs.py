"""A tenant's jobs as a graph. Each one that is ready has a price, a pool and a fallback in the cloud."""

import math
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from market_env.bidding import most_spent
from market_env.bidding.forwards import pool_index
from market_env.bidding.workflows import HELD_BACK, INTERRUPTIBLE, ON_DEMAND, JobBid, place
from market_env.core.sorting import descending
from market_env.orders import Order, bid_for_capacity, delay_job, rent_cloud, schedule_job
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import EDGE_STEP, Features, RoleSpaces, flag, log_ratio
from market_env.spaces.dials import UNUSED, Credit, Dial, SlotPart, parts_of
from market_env.spaces.draft import Draft
from market_env.views.market import JobView, View
from scenarios.units import HOUR_S, MICROS

JOB_SLOTS: Final = 36  # ready jobs come first; any past the last slot bid as a dial at 0 does
EDGES: Final = 48
FIELDS: Final = 26
READY_FIELDS: Final = 20
HOLD_BACK: Final = 3
PRICE: Final = Dial("price", "Its bid for a GPU-hour of work, over its worth", low=0.02, high=6.0)
DIALS: Final[list[Dial]] = [
    PRICE,
    Dial(
        "pool",
        "Where it runs or is fastest, the other pools by their cost, or nowhere in this tick",
        ("usual", "second", "third", "hold_back"),
        ("has_second", "has_third", "ready"),
    ),
    Dial(
        "cloud",
        "Where it goes if it gets no GPUs here",
        ("nowhere", "interruptible", "on_demand"),
        ("has_interruptible", "has_on_demand"),
    ),
]


def ranked_pools(draft: Draft, bid: JobBid) -> vec[i64]:
    """Its usual pool, and then the others that it can use, cheapest work first."""
    pools = append(vec[i64](capacity=len(bid.job.speeds)), bid.usual_pool)
    for pool, speed in enumerate(bid.job.speeds):
        if speed > 0.0 and pool != bid.usual_pool:
            pools = append(pools, pool)
    if len(pools) > 2:
        others = pools[1:]
        work_per_dollar = vec[float]([bid.job.speeds[other] / draft.outlook.near[other] for other in others])
        for rank, position in enumerate(descending(work_per_dollar)):
            pools[rank + 1] = others[position]
    return pools


def _hours(seconds: float) -> float:
    return math.log(1.0 + max(seconds, 0.0) / 900.0) / 2.0


@mypyc_attr(serializable=True)
class Jobs(SlotPart):
    """A workflow's jobs share its value, less what they pay."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("job", JOB_SLOTS, FIELDS, DIALS, continuous, credited=True, filled_field="ready")

    def count(self, draft: Draft) -> int:
        """Those that can be bid for, and then those that wait for them."""
        return len(draft.bids) + len(draft.blocked)

    def acting(self, draft: Draft) -> int:
        """Those that can be bid for."""
        return min(len(draft.bids), self.slots)

    def job(self, draft: Draft, slot: int) -> JobView:
        """The one in a filled slot."""
        bids = draft.bids
        return bids[slot].job if slot < len(bids) else draft.blocked[slot - len(bids)]

    def slots_by_name(self, draft: Draft) -> dict[str, int]:
        """For the jobs in the filled slots."""
        if draft.job_slots is None:
            draft.job_slots = {self.job(draft, slot).name: slot for slot in range(self.filled(draft))}
        return draft.job_slots

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """A job that waits for a parent has only the first six."""
        job = self.job(draft, slot)
        features.put("ready", "1 if it can be bid for; the fields after the sixth are 0 otherwise", flag(job.ready))
        features.put("present", "1 if the slot holds a job", 1.0)
        features.put("gpus", "Log of its gang, over 2", math.log(job.gpus / 2.0))
        features.put("remaining", "Half of log(1 + quarter hours of work)", _hours(job.remaining_s))
        features.put("deadline", "Likewise for the time to its deadline", _hours(job.deadline_in_s))
        features.put("value", "Half of log(1 + its own dollars)", math.log(1.0 + job.value) / 2.0)
        if job.ready:
            self._observe_bid(features, draft, draft.bids[slot])
        else:
            features.blank(READY_FIELDS)

    def _observe_bid(self, features: Features, draft: Draft, bid: JobBid) -> None:
        view = draft.view
        job = bid.job
        workflow = bid.workflow
        near = draft.outlook.near
        pools = ranked_pools(draft, bid)
        usual = pools[0]
        second = pools[min(1, len(pools) - 1)]
        cost = near[usual] / job.speeds[usual]
        slack_s = max(bid.slack_s, 0.0)
        fastest_s = job.remaining_s / bid.best_speed
        fastest = bid.fastest_pool
        features.put(
            "worth",
            "Log of its workflow's dollars a GPU-hour, over three times its cost",
            log_ratio(bid.worth, 3.0 * cost),
        )
        features.put(
            "cost",
            "Log of the usual price of its work, over the term reserve",
            log_ratio(cost, view.pools[0].term_reserve),
        )
        features.put("stake", "Half of log(1 + its workflow's dollars)", math.log(1.0 + workflow.value) / 2.0)
        features.put(
            "share",
            "Its share of its workflow's work",
            job.gpus * job.remaining_s / HOUR_S / max(workflow.gpu_hours, 1e-9),
        )
        features.put("slack", "Half of log(1 + quarter hours that it can wait)", _hours(slack_s))
        features.put(
            "slack_share",
            "Slack less a tick, over its workflow's length",
            min((slack_s - view.rules.tick_s) / max(workflow.path_s, 1.0), 2.0),
        )
        features.put("last_chance", "1 if it cannot wait a tick", flag(slack_s < view.rules.tick_s))
        features.put("running", "1 if it is running in the cluster", flag(bool(job.pool)))
        features.put("on_slower", "1 if that is not its fastest pool", flag(usual != fastest))
        features.put("ending", "1 if a tick would finish it", flag(job.remaining_s <= view.rules.tick_s))
        features.put("unsaved", "Ticks of work that preemption would lose", job.unsaved_s / view.rules.tick_s)
        features.put("has_second", "1 if it can use a second pool", flag(len(pools) > 1))
        features.put("has_third", "1 if it can use a third", flag(len(pools) > 2))
        features.put(
            "second_cost",
            "Twice the log of its work's cost there, over the usual",
            2.0 * log_ratio(near[second] / job.speeds[second], cost),
        )
        slower_s = job.remaining_s / min(job.speeds[second], job.speeds[usual]) - fastest_s
        features.put(
            "slower_fit",
            "Log of its slack, over the time that the slower of the two adds",
            min(log_ratio(slack_s, slower_s), 3.0),
        )
        cloud = view.cloud
        interruptible = 0.0 if cloud is None else cloud.interruptible[fastest]
        on_demand = 0.0 if cloud is None else cloud.on_demand[fastest]
        startup_s = 0.0 if cloud is None else cloud.startup_s
        billed = (1.0 + startup_s / max(job.remaining_s, 1.0)) / job.speeds[fastest]
        features.put("has_interruptible", "1 if the cloud has interruptible GPUs for it", flag(interruptible > 0.0))
        features.put("has_on_demand", "1 if it has them on demand", flag(on_demand > 0.0))
        features.put(
            "cloud_cost",
            "Log of the cheaper one's cost, over the usual",
            log_ratio(billed * (interruptible or on_demand or cost), cost),
        )
        features.put("in_interruptible", "1 if it is running on the first", flag(job.interruptible))
        features.put("in_on_demand", "1 if on the second", flag(bool(job.cloud_pool) and not job.interruptible))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """A choice that is not allowed counts as the first."""
        bid = draft.bids[slot]
        bid.price = settings[0] * bid.worth
        choice = int(settings[1])
        if choice == HOLD_BACK:
            bid.pool = HELD_BACK
        elif choice:
            pools = ranked_pools(draft, bid)
            bid.pool = pools[choice] if choice < len(pools) else bid.pool
        bid.cloud = int(settings[2])
        if bid.job.cloud_pool and bid.cloud == (INTERRUPTIBLE if bid.job.interruptible else ON_DEMAND):
            cloud = draft.view.cloud
            if not bid.job.interruptible or (
                cloud is not None and cloud.interruptible[pool_index(draft.view, bid.job.cloud_pool)]
            ):
                bid.price = 0.0  # it stays there

    def finish(self, draft: Draft) -> None:
        """Leased GPUs that jobs take are not returned, so this part comes before `Pools`."""
        for bid in draft.bids[JOB_SLOTS:]:
            bid.price = PRICE.setting(0.0) * bid.worth
        draft.orders += place(draft.view, draft.bids, most_spent(draft.view, draft.orders), False)

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """A job that is not bid for gets a price under the reserve."""
        if slot >= len(draft.bids):
            return [UNUSED] * len(DIALS)
        view = draft.view
        bid = draft.bids[slot]
        job = bid.job
        pool = bid.pool
        price = UNUSED if job.cloud_pool else 0.7 * view.pools[pool].reserve
        cloud = 0
        for order in orders:
            if isinstance(order, delay_job) and order.job == job.name:
                return [UNUSED, float(HOLD_BACK), 0.0]
            if isinstance(order, bid_for_capacity) and order.job == job.name:
                pool = pool_index(view, order.pool) if order.pool else pool
                price = order.price
            elif isinstance(order, schedule_job) and order.job == job.name:
                pool = pool_index(view, order.pool) if order.pool else pool
                price = 1.3 * view.pools[pool].price
            elif isinstance(order, rent_cloud) and order.job == job.name:
                cloud = INTERRUPTIBLE if order.interruptible else ON_DEMAND
        pools = list(ranked_pools(draft, bid))
        rank = pools.index(pool) if pool in pools[:HOLD_BACK] else 0
        return [price / job.speeds[pools[rank]] / bid.worth, float(rank), float(cloud)]

    def key(self, draft: Draft, slot: int) -> int:
        """The number of its workflow."""
        return self.job(draft, slot).workflow

    def credit(self, after: View, job_dollars: list[tuple[str, int, int, int]]) -> Credit:
        """What each workflow earned and paid."""
        return [(workflow, earned / MICROS, paid / MICROS) for _, workflow, earned, paid in job_dollars]


@mypyc_attr(serializable=True)
class JobEdges(Part):
    """The edges between the slots of `Jobs`."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(edges=EDGES)
        self.jobs = jobs

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """A parent and a child for each, with zeros for padding."""
        count = self.jobs.filled(draft)
        edges = 0
        if features.describing:
            for edge in range(EDGES):
                self._put_edge(features, edge, 0, 0)
            return
        slots = self.jobs.slots_by_name(draft)
        for child in range(len(draft.bids), count):
            for name in self.jobs.job(draft, child).depends_on:
                parent = slots.get(name, -1)
                if parent >= 0 and edges < EDGES:
                    self._put_edge(features, edges, parent, child)
                    edges += 1
        features.blank(2 * (EDGES - edges))

    def _put_edge(self, features: Features, edge: int, parent: int, child: int) -> None:
        features.enter("edge", edge)
        features.put("parent", "A quarter of (its slot + 1), or 0 for no edge", (parent + 1) * EDGE_STEP)
        features.put("child", "Likewise", (child + 1) * EDGE_STEP)


def jobs_part(role_spaces: RoleSpaces) -> Jobs | None:
    """The one among these spaces' parts, if there is one."""
    for part in parts_of(role_spaces):
        if isinstance(part, Jobs):
            return part
    return None
