"""The tenant's observation and action."""

import math
from typing import Final

from market_env.core.sorting import descending
from market_env.orders import Order
from market_env.plans.bidding import class_prices, is_urgent, live_jobs, mean_price, serve_and_work
from market_env.spaces.common import (
    HEADROOMS,
    SERVICE_HEADS,
    SERVICE_MULTIPLES,
    TERM_HEADS,
    decode_settings,
    decode_term,
    encode_market,
    encode_service,
    encode_time,
    reference_price,
)
from market_env.spaces.declaring import SLOTS, Features, Head, flag, log_ratio
from market_env.views.market import JobView, View
from scenarios.units import HOUR_S

SLOT_FIELDS: Final = 13
MULTIPLES: Final[tuple[float, ...]] = (0.0, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
ADJUSTMENTS: Final[tuple[float, ...]] = (0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0, 2.5, 3.2, 4.5)
HEADS: Final[list[Head]] = [
    Head("running", "Bid for running jobs, over their value per GPU-hour", MULTIPLES, 5),
    Head("urgent", "Likewise for waiting jobs with under 2 ticks of slack", MULTIPLES, 4),
    Head("other", "Likewise for the other ready jobs", MULTIPLES, 4),
    *TERM_HEADS,
    *SERVICE_HEADS,
    *[Head(f"job_{slot}", "Multiplies that job's bid", ADJUSTMENTS, 7) for slot in range(SLOTS)],
]
TERM_AT: Final = 3
SERVICE_AT: Final = 6
SLOTS_AT: Final = 14


def slotted_jobs(view: View) -> list[JobView]:
    """Live jobs, most valuable per GPU-hour first. The first eight have slots."""
    jobs = live_jobs(view)
    return [jobs[index] for index in descending([job.value_per_gpu_hour for job in jobs])]


def encode(features: Features, view: View) -> None:
    """Time, budget, the market, the service, and a slot for each of the best jobs."""
    encode_time(features, view)
    encode_market(features, view)
    encode_service(features, view)
    encode_jobs(features, view)


def encode_jobs(features: Features, view: View) -> None:
    """The backlog, and then the slots."""
    jobs = slotted_jobs(view)
    encode_backlog(features, view, jobs)
    for slot, job in enumerate(jobs[:SLOTS]):
        features.enter("job", slot)
        encode_job(features, view, job)
    features.blank(max(SLOTS - len(jobs), 0) * SLOT_FIELDS)


def encode_backlog(features: Features, view: View, jobs: list[JobView]) -> None:
    """Totals over the live jobs, and over all that can be on time."""
    tick_s, quarter, reference = view.rules.tick_s, view.pools[0].total_gpus / 4.0, reference_price(view)
    running, waiting, work_s, good_s, value = 0.0, 0.0, 0.0, 0.0, 0.0
    for job in jobs:
        running += job.gpus if job.status == "running" else 0.0
        waiting += 0.0 if job.status == "running" else job.gpus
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
    """One slot."""
    pool, tick_s = view.pools[0], view.rules.tick_s
    quarter, reference, price = pool.total_gpus / 4.0, reference_price(view), mean_price(pool)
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


def decode(view: View, action: list[int]) -> list[Order]:
    """A price for each live job, a size for the service, and a term bid."""
    return decode_slots(view, action, SLOTS)


def slot_prices(view: View, jobs: list[JobView], action: list[int], at: int, slots: int) -> list[float]:
    """From the first three heads, and the slots' heads, which start at position `at`."""
    prices = class_prices(view, jobs, MULTIPLES[action[0]], MULTIPLES[action[1]], MULTIPLES[action[2]])
    for slot in range(min(len(jobs), slots)):
        prices[slot] = prices[slot] * ADJUSTMENTS[action[at + slot]]
    return prices


def decode_slots(view: View, action: list[int], slots: int) -> list[Order]:
    """As `decode`, for an action with so many slots."""
    jobs = slotted_jobs(view)
    prices = slot_prices(view, jobs, action, SLOTS_AT, slots)
    orders = serve_and_work(
        view, HEADROOMS[action[SERVICE_AT]], SERVICE_MULTIPLES[action[SERVICE_AT + 1]], jobs, prices
    )
    return orders + decode_term(view, action, TERM_AT) + decode_settings(view.service, action, SERVICE_AT)
