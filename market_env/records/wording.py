"""Orders, their outcomes and kinds of money, in words."""

import math
from collections.abc import Mapping
from typing import Any

from market_env.plots.numbers import money

KIND_WORDS = {
    "job_value": "jobs' value",
    "request_value": "requests' value",
    "miss_penalty": "penalties for missed jobs",
    "work_fee": "fees for work delivered",
    "undelivered": "penalties for work not delivered",
    "spot_rent": "spot rent",
    "term_rent": "rent for leases and blocks",
    "resale": "GPUs resold between seats",
    "inspection": "inspection fees",
    "api": "API calls",
    "saas_seats": "software seats",
    "overhead": "overhead",
    "sla_breach": "breaches of service levels",
    "churn": "churn",
    "bankruptcy": "bankruptcy",
    "energy": "electricity",
    "upkeep": "upkeep",
    "cloud_on_demand": "cloud, on demand",
    "cloud_interruptible": "cloud, interruptible",
}
PRICES = ("price", "ask", "dollars")
# For each order that moves GPUs: the verb if it did, and what to say if it did not.
OUTCOMES = {
    "bid_for_capacity": ("won", "lost"),
    "return_to_spot": ("sold", "not sold"),
    "accept_offer": ("bought", "nothing bought"),
    "propose_swap": ("bought", "nothing bought"),
    "buy_block": ("bought", "nothing bought"),
    "buy_forward": ("bought", "not filled in this tick"),
    "sell_forward": ("sold", "not filled in this tick"),
    "rent_cloud": ("rented", "not needed"),
    "cover_teams": ("passed on", "not needed"),
}


def span(seconds: float) -> str:
    """In the unit that suits it."""
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def count(number: float, thing: str) -> str:
    """Such as 1 job, or 2 jobs."""
    return f"{number:,g} {thing}" if number == 1 else f"{number:,g} {thing}s"


def order_words(order: Mapping[str, Any]) -> str:
    """An order's JSON as it is shown, with prices to the cent, and without the arguments that say nothing."""
    words = []
    for name, value in order.items():
        is_unused = value is None or (not value and name in ("keep", "give_gpus", "replicas", "interruptible"))
        if name == "type" or is_unused or (name, value) == ("duration", 1):
            continue
        if name in PRICES:
            value = money(value, 2)
        words.append(f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}")
    return f"{order['type']}({', '.join(words)})"


def outcome_words(kind: str, filled_gpus: float, filled_price: float, refusal: str) -> str:
    """What came of an order in its own tick. A record from before format 4 does not say."""
    if refusal:
        return f"refused: {refusal}"
    if math.isnan(filled_gpus):
        return ""
    if kind not in OUTCOMES:
        return "taken"
    verb, otherwise = OUTCOMES[kind]
    return f"{verb} {filled_gpus:g} at {money(filled_price, 2)}" if filled_gpus else otherwise
