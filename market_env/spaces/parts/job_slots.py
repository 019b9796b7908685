"""A tenant's most valuable ready jobs, each with a slot and a bid."""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.bidding import (
    bid_for_jobs,
    class_prices,
    is_urgent,
    live_jobs,
    mean_price,
)
from market_env.bidding.outside import bid_with_cloud
from market_env.core.sorting import descending
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import SLOTS, Features, Head, flag, log_ratio, reference_price
from market_env.spaces.draft import Draft
from market_env.views.market import JobView, View
from scenarios.units import HOUR_S

SLOT_FIELDS: Final = 13
ADJUSTMENTS: Final[tuple[float, ...]] = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0, 2.5, 3.2, 4.5)
UNADJUSTED: Final = 7
SLOT_HEADS: Final[list[Head]] = [
    Head(f"job_{slot}", "Multiplies that job's bid", ADJUSTMENTS, UNADJUSTED) for slot in range(SLOTS)
]


@mypyc_attr(serializable=True)
class JobSlots(Part):
    """Ready jobs past the last slot get their class's bid."""

    def __init__(self) -> None:
        super().__init__(SLOT_HEADS, slots=SLOTS, slot_fields=SLOT_FIELDS)

    def observe(self, features: Features, view: View) -> None:
        """The backlog, and then the slots."""
        jobs = slotted_jobs(view)
        encode_backlog(features, view, jobs)
        for slot, job in enumerate(jobs[:SLOTS]):
            features.enter("job", slot)
            encode_job(features, view, job)
        features.blank(max(SLOTS - len(jobs), 0) * SLOT_FIELDS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """A bid for each ready job."""
        bid_by_slot(view, choices, draft)


def slotted_jobs(view: View) -> list[JobView]:
    """Live jobs, most valuable per GPU-hour first. The first eight have slots."""
    jobs = live_jobs(view)
    return [jobs[index] for index in descending(vec[float]([job.value_per_gpu_hour for job in jobs]))]


def bid_by_slot(view: View, choices: list[int], draft: Draft) -> None:
    """Bid each job's class price, times its slot's adjustment, from the budget that the service leaves."""
    jobs = slotted_jobs(view)
    prices = class_prices(view, jobs, draft.running_multiple, draft.urgent_multiple, draft.other_multiple)
    for slot in range(min(len(jobs), len(choices))):
        prices[slot] = prices[slot] * ADJUSTMENTS[choices[slot]]
    if draft.uses_cloud:
        draft.orders += bid_with_cloud(view, jobs, prices, draft.burst, draft.thrift, draft.service_dollars)
    else:
        draft.orders += bid_for_jobs(view, jobs, prices, draft.service_dollars)


def encode_backlog(features: Features, view: View, jobs: list[JobView]) -> None:
    """Totals over the live jobs, and over all that can be on time."""
    tick_s = view.rules.tick_s
    quarter = view.pools[0].total_gpus / 4.0
    reference = reference_price(view)
    running = 0.0
    waiting = 0.0
    work_s = 0.0
    good_s = 0.0
    value = 0.0
    for job in jobs:
        if job.status == "running":
            running += job.gpus
        else:
            waiting += job.gpus
    for job in view.jobs:
        if job.slack_s >= 0.0:
            work_s += job.gpus * job.remaining_s
            good_s += job.gpus * job.remaining_s if job.value_per_gpu_hour > 2.0 * reference else 0.0
            value += job.value
    features.enter("jobs")
    features.put("running", "GPUs of running jobs, in quarters of the pool", running / quarter)
    features.put("waiting", "GPUs of waiting jobs, in quarters of the pool", waiting / quarter)
    features.put(
        "backlog", "Work that can be on time, in 16 ticks of a quarter of the pool", work_s / (16.0 * tick_s * quarter)
    )
    features.put("rich_backlog", "The part worth over twice the term reserve", good_s / (16.0 * tick_s * quarter))
    features.put(
        "value",
        "Its value, over 32 ticks of a quarter of the pool at the term reserve",
        value / (32.0 * view.tick_hours * quarter * reference),
    )
    features.put(
        "backlog_cost",
        "Log(1 + its cost at the term reserve, over the budget)",
        math.log(1.0 + work_s / HOUR_S * reference / max(view.budget, 1e-6)),
    )


def encode_job(features: Features, view: View, job: JobView) -> None:
    """Put the fields of one job's slot."""
    pool = view.pools[0]
    tick_s = view.rules.tick_s
    quarter = pool.total_gpus / 4.0
    reference = reference_price(view)
    price = mean_price(pool)
    remaining_ticks = job.remaining_s / tick_s
    features.put("present", "1 if a job is in this slot; all of it is 0 otherwise", 1.0)
    features.put("running", "1 if running", flag(job.status == "running"))
    features.put("urgent", "1 with under 2 ticks of slack", flag(is_urgent(view, job)))
    features.put("last_chance", "1 with under 1 tick of slack", flag(0.0 <= job.slack_s < tick_s))
    features.put("gpus", "Log of its gang, over a sixteenth of the pool", log_ratio(job.gpus, quarter / 4.0))
    features.put("remaining", "Ticks of work left, over 8", remaining_ticks / 8.0)
    features.put(
        "slack",
        "Log(1 + ticks of slack) over 2; -1 once its workflow is lost",
        math.log(1.0 + job.slack_s / tick_s) / 2.0 if job.slack_s >= 0.0 else -1.0,
    )
    features.put(
        "slack_past_end", "1 if it could wait beyond the episode", flag(job.slack_s >= view.ticks_left * tick_s)
    )
    features.put("value", "Log value per GPU-hour, over the term reserve", log_ratio(job.value_per_gpu_hour, reference))
    features.put("margin", "Likewise over the recent price", log_ratio(job.value_per_gpu_hour, price))
    features.put("unsaved", "Ticks of work that preemption would lose, over 4", job.unsaved_s / tick_s / 4.0)
    features.put(
        "own_value",
        "Its own share of the value at stake",
        min(job.value / (job.value_per_gpu_hour * job.gpus * max(remaining_ticks, 1.0) * view.tick_hours), 2.0),
    )
    features.put(
        "cost",
        "Log(1 + its cost at the term reserve, over a quarter of the budget)",
        math.log(1.0 + 4.0 * job.gpus * job.remaining_s / HOUR_S * reference / max(view.budget, 1e-6)),
    )
