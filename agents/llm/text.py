"""A view as short text. Each table's columns are fields of the view, so what a script reads, a model can read."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from market_env.views.market import View

MOST_TOKENS = 960  # by the estimate, which leaves a margin under 1,000
LONGEST_TEXT = 240  # characters
PLAIN = re.compile(r"[A-Za-z][\w.-]{0,39}", re.A)
# As a small tokenizer would: it spells out every digit, and cuts long words into pieces.
TOKEN = re.compile(r" ?[A-Za-z]{1,6}|.", re.S)
# What to do about each type of refusal.
MENDS = {
    "unknown_name": "use a name or an id from the view",
    "over_budget": "ask for less, or at a lower price",
    "bankrupt": "no order can mend that",
    "self_trade": "trade with another seat",
    "below_reserve": "bid at least the reserve",
    "over_limit": "keep within that limit",
    "declined": "offer more",
    "not_ready": "run its parents first",
    "not_held": "get the GPUs first, or name fewer",
    "unsuitable": "change or drop that order",
    "unavailable": "leave it out for now",
}


@dataclass(frozen=True)
class Table:
    legend: str  # for the briefing
    columns: str
    rows: Callable[[View], Sequence[Any]]  # the most important first
    weight: int = 1  # when there is too little room, the rows that it keeps, relative to other tables


def _part(name: str, inner: str = "") -> Callable[[View], Sequence[Any]]:
    def rows(view: View) -> Sequence[Any]:
        part = getattr(view, name)
        part = getattr(part, inner) if inner and part else part
        if part is None:
            return []
        return part if isinstance(part, tuple) else [part]

    return rows


def _pools(view: View) -> Sequence[Any]:
    return view.pools if view.role != "operator" else ()


def _cloud(view: View) -> Sequence[Any]:
    prices = zip(_pools(view), view.cloud.on_demand, view.cloud.interruptible) if view.cloud else ()
    return [SimpleNamespace(pool=pool.name, on_demand=firm, interruptible=spot) for pool, firm, spot in prices]


def _windows(view: View) -> Sequence[Any]:
    rows = [
        SimpleNamespace(
            **window.fields(),
            bid=window.bids[0][0] if window.bids else 0,
            ask=window.asks[0][0] if window.asks else 0,
            held=held,
        )
        for window, held in (
            zip(view.forwards.windows, view.forwards.positions) if view.forwards and _pools(view) else ()
        )
    ]
    return sorted(rows, key=lambda window: window.window)


def _rivals(view: View) -> Sequence[Any]:
    return sorted(
        (rival for rival in _pools(view) and view.rivals if rival.last_bid_gpus), key=lambda rival: -rival.last_bid_gpus
    )


def _jobs(view: View) -> Sequence[Any]:
    return sorted(view.jobs, key=lambda job: (not job.ready, job.slack_s < 0, -job.gpus * job.value_per_gpu_hour))


TABLES = {
    "pools": Table(
        "GPU types; price is the last spot price, and reserve the lowest bid allowed",
        "name free_gpus owned_gpus price reserve term_reserve", _pools, 4,
    ),
    "jobs": Table(
        "yours; only ready ones can run, slack_s is how long one can still wait, and speeds are by pool",
        "name ready status gpus remaining_s slack_s value_per_gpu_hour speeds", _jobs, 4,
    ),
    "service": Table(
        "your model in the last tick; bid for replicas x gpus_per_replica GPUs with no job. Rates are a second",
        "deployed pool replicas max_replicas gpus_per_replica arrival_rate replica_requests_per_s value_per_request "
        "queue_depth slo_compliance ttft_p99_ms slo_ttft_ms kv_occupancy mean_prompt_tokens", _part("service"),
    ),
    "settings": Table(
        "of the service; a change of cache, precision or split reloads it, and lower precision earns less",
        "batch_cap kv_budget_fraction speculation_depth quantization_tier prefill_decode_split priority_routing",
        _part("service", "settings"),
    ),
    "organisation": Table(
        "its dollars; passing the budget is bankruptcy", "remaining weekly_burn projected_overrun", _part("finops")
    ),
    "tiers": Table(
        "where LLM traffic can go, with price and value for a request; p95_ms rises by 40% of base_p95_ms as all the "
        "load comes from above starting_requests, and passing sla_ms is fined",
        "name weekly_requests starting_requests price value base_p95_ms p95_ms sla_ms", _part("finops", "tiers"), 4,
    ),
    "tools": Table(
        "subscriptions; cutting more than the inactive seats is fined",
        "name seats inactive price_per_month", _part("finops", "tools"), 4,
    ),
    "teams": Table("tenants that spend your money", "name allowance last_gpus last_spend", _part("finops", "teams"), 2),
    "cluster": Table(
        "its fee for each GPU-hour of work, and its costs",
        "placement electricity_per_kwh work_fee undelivered_gpus last_cost", _part("cluster"),
    ),
    "nodes": Table(
        "above 85 C a node slows down; cooling and power cost energy",
        "index pool failed gpu_utilization temperature_c ambient_c cooling power spanning_gpus",
        lambda view: [node for node in _part("cluster", "nodes")(view) if not node.absent], 4,
    ),
    "leases": Table("GPUs that you hold, or have sold on", "pool gpus price ticks_left sold", _part("leases")),
    "offers": Table("leases for sale", "id pool gpus price ticks", lambda view: _pools(view) and view.offers),
    "cloud": Table("prices outside; 0 is none", "pool on_demand interruptible", _cloud, 2),
    "windows": Table(
        "the forward book's best prices; 0 is none",
        "pool window first_tick bid ask held block_price nodes_for_sale", _windows, 2,
    ),
    "resting": Table("your forward orders", "id pool window buys gpus price", _part("forwards", "resting")),
    "shocks": Table("spells of more work", "first_tick end_tick load", _part("shocks")),
    "announced": Table("your coming jobs", "tick gpus duration_s value", _part("announced")),
    "rivals": Table("what others bid in the last tick", "name last_bid_gpus last_bid_price", _rivals),
    "demand": Table("the last auction's bids, after inspect_market", "pool gpus price", _part("demand_curve")),
}  # fmt: skip


def quoted(text: str) -> str:
    """On one line, and with nothing that a chat template could take for its own markup."""
    return json.dumps(text[:LONGEST_TEXT]).replace("<", "\\u003c")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value if PLAIN.fullmatch(value) else quoted(value)
    if isinstance(value, tuple):
        return "/".join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def count_tokens(text: str) -> int:
    """A high estimate of the tokens in a text."""
    return len(TOKEN.findall(text))


def _first(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"... and {len(lines) - most} more"]


def text_view(view: View, mends: Sequence[str] = ()) -> str:
    """A view as text for a language model.

    Args:
        view: Its seat's.
        mends: What was wrong with its last reply.

    Returns:
        At most 1,000 tokens: the least important rows make room.
    """
    opening = f"{view.seat}, tick {view.tick}, {view.ticks_left} left. Budget ${view.budget:.2f}."
    notes = [f"malformed: {quoted(mend)}" for mend in mends]
    refused = dict.fromkeys(zip(view.refusal_types, view.refusals))
    notes += [f"refused, {kind}: {quoted(message)}; {MENDS[kind]}" for kind, message in refused]
    events = [f"event, {kind}: {quoted(message)}" for kind, message in zip(view.event_types, view.events)]
    tables = [
        (name, table, [" ".join(_cell(getattr(row, key)) for key in table.columns.split()) for row in rows])
        for name, table in TABLES.items()
        if (rows := table.rows(view))
    ]
    for room in (64, 32, 24, 20, 16, 14, 12, 10, 8, 6, 4, 3, 2, 1, 0):
        parts = [
            "\n".join(
                [opening + " Bankrupt." * view.bankrupt, *_first(notes, (room + 3) // 4), *_first(events, room // 4)]
            )
        ]
        for name, table, lines in tables:
            if most := (room * table.weight + 3) // 4:
                parts.append("\n".join([f"{name}: {table.columns}", *_first(lines, most)]))
        if count_tokens(text := "\n\n".join(parts)) <= MOST_TOKENS:
            break
    return text
