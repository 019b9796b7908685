"""An episode as the viewer reads it: its tables by column, and its stories."""

import base64
import gzip
import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from market_env.plots.roles import role_charts
from market_env.records.days import entries, told_orders
from market_env.records.differences import parting, side_names
from market_env.records.result import Result
from market_env.records.stories import Storyteller
from market_env.records.wording import KIND_WORDS

MOST_BID_ROWS = 150_000  # past this, auctions, orders and ledgers are kept only for every so many ticks
MOST_CHARTED_SEATS = 40
MOST_SENTENCES = 40  # of a job's story
SHOWN = {
    "market": ("tick", "pool", "price", "reserve", "supply_gpus", "unsold_gpus"),
    "bids": ("tick", "pool", "seat", "gpus", "price", "won_gpus", "paid_price", "job", "buys_back"),
    "forwards": ("tick", "pool", "window", "price", "traded_gpus", "bid", "bid_gpus", "ask", "ask_gpus"),
    "positions": ("tick", "seat", "pool", "leased_gpus", "forward_gpus", "cloud_gpus"),
    "holdings": ("tick", "seat", "gpus", "reward", "earned", "spent", "budget_left"),
    "serving": ("tick", "seat", "replicas", "arrival_rate", "ttft_p99_ms", "slo_ttft_ms", "slo_compliance"),
    "notes": ("tick", "seat", "name", "number", "text"),
    "down": ("tick", "node", "absent"),
    "orders": ("tick", "seat", "order", "outcome", "job"),
    "entries": ("tick", "seat", "kind", "item", "dollars"),
    "messages": ("tick", "seat", "text"),
    "runs": ("job", "node", "from_s", "to_s"),
    "placements": ("seat", "job", "node", "gpus", "from_s", "to_s"),
    "causes": ("job", "cause", "from_tick", "to_tick", "done_s"),
    "jobs": (
        "job", "seat", "status", "gpus", "duration_s", "best_speed", "value", "arrival_s", "deadline_s", "ended_s",
        "depends_on", "story",
    ),
}  # fmt: skip


def packed(result: Result, other: Result | None = None) -> str:
    """Gzipped JSON, in base 64. Nothing in it can end a script or be read as HTML."""
    document: dict[str, Any] = {"episodes": [_episode(result)], "parting": None}
    if other is not None:
        document["episodes"].append(_episode(other))
        for episode, name in zip(document["episodes"], side_names(result, other)):
            episode["side"] = name
        parted = parting(result, other)
        document["parting"] = parted and asdict(parted)
    return base64.b64encode(gzip.compress(json.dumps(document, allow_nan=False).encode(), 6, mtime=0)).decode()


def _episode(result: Result) -> dict[str, Any]:
    scenario = result.scenario
    ticks = result.summary.get("ticks", result.holdings.tick.nunique())
    teller = Storyteller(result)
    jobs = result.jobs[result.jobs.arrival_s <= ticks * scenario.tick_s]
    bids_every = 1 + max(len(result.bids), len(result.orders)) // MOST_BID_ROWS

    def thinned(table: pd.DataFrame) -> pd.DataFrame:
        return table[table.tick % bids_every == 0]

    tables = {
        "bids": thinned(result.bids),
        "orders": told_orders(thinned(result.orders)),
        "entries": thinned(entries(result)),
        "messages": thinned(
            result.messages[(result.messages.kind == "event") | bool(result.orders.filled_gpus.isna().any())]
        ),
        "holdings": result.holdings.assign(
            earned=result.holdings.astype({"reward": float}).groupby("seat").reward.cumsum()
        ),
        "down": _down(result),
        "placements": result.placements if len(result.placements) else _placements_from_runs(result),
        "causes": result.causes if len(result.causes) else _causes_from_runs(result),
        "jobs": jobs.assign(story=[_shortened(teller.job_story(name).sentences) for name in jobs.job]),
    }
    forwards = scenario.market.forwards
    return {
        "title": f"{scenario.name}, seed {result.summary['seed']}, {result.summary['mechanism']}",
        "ticks": ticks,
        "tick_s": scenario.tick_s,
        "restart_s": scenario.job_rules.restart_s,
        "window_ticks": forwards.window_ticks if forwards else 0,
        "bids_every": bids_every,
        "pools": list(scenario.pools),
        "nodes": [{"pool": group.gpu, "gpus": group.gpus} for group in scenario.nodes for _ in range(group.count)],
        "kind_words": KIND_WORDS,
        "references": result.references,
        "seats": [_seat(result, teller, seat, at < MOST_CHARTED_SEATS) for at, seat in enumerate(result.rows("seats"))],
        "tables": {
            name: _columns(tables[name] if name in tables else getattr(result, name), columns)
            for name, columns in SHOWN.items()
        },
    }


def _seat(result: Result, teller: Storyteller, seat: dict[str, Any], is_charted: bool) -> dict[str, Any]:
    story = teller.seat_story(seat["seat"])
    charts = role_charts(result, seat["seat"]) if is_charted else {}
    return {name: seat[name] for name in ("seat", "label", "role", "strategy", "owner", "reward")} | {
        "story": story.sentences,
        "parts": story.parts,
        "charts": [
            {"title": title, "ticks": lines.index.tolist(), "lines": _columns(lines, tuple(lines.columns))}
            for title, lines in charts.items()
        ],
    }


def _down(result: Result) -> pd.DataFrame:
    down = result.nodes[result.nodes.failed.astype(bool)]
    if result.env_version >= 3:
        return down
    # An earlier record noted each node as the next tick found it, and an unsold node as a failed one.
    wholesale = [group.wholesale for group in result.scenario.nodes for _ in range(group.count)]
    return down.assign(tick=down.tick + 1, absent=[wholesale[node] for node in down.node])


def _shortened(sentences: list[str]) -> list[str]:
    if len(sentences) <= MOST_SENTENCES:
        return sentences
    kept = MOST_SENTENCES // 2
    return [*sentences[:kept], f"(result.why has {len(sentences) - 2 * kept} more steps.)", *sentences[-kept:]]


def _columns(table: pd.DataFrame, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: json.loads(table[name].to_json(orient="records", double_precision=4)) for name in names}


def _placements_from_runs(result: Result) -> pd.DataFrame:
    """An earlier format has only each gang's first node."""
    return result.runs[result.runs.node >= 0].merge(result.jobs[["job", "seat", "gpus"]], on="job")


def _causes_from_runs(result: Result) -> pd.DataFrame:
    """An earlier format says only when each job ran."""
    runs = result.runs.astype({"from_s": float, "to_s": float})
    from_tick = runs.from_s // result.scenario.tick_s
    done_s = (runs.to_s - runs.from_s).groupby(runs.job).cumsum()
    return runs.assign(cause="ran", from_tick=from_tick, to_tick=from_tick + 1, done_s=done_s)
