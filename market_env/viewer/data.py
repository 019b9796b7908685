"""An episode as the viewer reads it: its tables by column, and its stories."""

import base64
import gzip
import json
from typing import Any

import pandas as pd

from market_env.records.result import Result
from market_env.records.stories import Storyteller

MOST_BID_ROWS = 150_000  # past this, the auction is kept only for every so many ticks
MOST_SENTENCES = 40  # of a job's story
SHOWN = {
    "market": ("tick", "pool", "price", "reserve", "supply_gpus", "unsold_gpus"),
    "bids": ("tick", "pool", "seat", "gpus", "price", "won_gpus", "paid_price", "job", "buys_back"),
    "forwards": ("tick", "pool", "window", "price", "traded_gpus", "bid", "bid_gpus", "ask", "ask_gpus"),
    "positions": ("tick", "seat", "pool", "leased_gpus", "forward_gpus", "cloud_gpus"),
    "holdings": ("tick", "seat", "gpus", "earned", "spent", "budget_left"),
    "serving": ("tick", "seat", "replicas", "arrival_rate", "ttft_p99_ms", "slo_ttft_ms", "slo_compliance"),
    "notes": ("tick", "seat", "name", "number", "text"),
    "down": ("tick", "node"),
    "placements": ("seat", "job", "node", "gpus", "from_s", "to_s"),
    "causes": ("job", "cause", "from_tick", "to_tick", "done_s"),
    "jobs": (
        "job", "seat", "status", "gpus", "duration_s", "best_speed", "value", "arrival_s", "deadline_s", "ended_s",
        "depends_on", "story",
    ),
}  # fmt: skip


def packed(result: Result, other: Result | None = None) -> str:
    """Gzipped JSON, in base 64. Nothing in it can end a script or be read as HTML."""
    results = [result] if other is None else [result, other]
    document = {"episodes": list(map(_episode, results)), "parting_tick": other and parting_tick(result, other)}
    return base64.b64encode(gzip.compress(json.dumps(document, allow_nan=False).encode(), 6, mtime=0)).decode()


def parting_tick(one: Result, other: Result) -> int | None:
    """The first tick in which their orders or their money differ, or None if they never do."""
    ticks = []
    for table, columns in (("orders", ["tick", "seat", "order"]), ("holdings", ["tick", "seat", "reward"])):
        first, second = (set(getattr(result, table)[columns].itertuples(index=False)) for result in (one, other))
        ticks += [int(row.tick) for row in first ^ second]
    return min(ticks, default=None)


def _episode(result: Result) -> dict[str, Any]:
    scenario = result.scenario
    ticks = result.summary.get("ticks", result.holdings.tick.nunique())
    teller = Storyteller(result)
    jobs = result.jobs[result.jobs.arrival_s <= ticks * scenario.tick_s]
    bids_every = 1 + len(result.bids) // MOST_BID_ROWS
    tables = {
        "bids": result.bids[result.bids.tick % bids_every == 0],
        "holdings": result.holdings.assign(
            earned=result.holdings.astype({"reward": float}).groupby("seat").reward.cumsum()
        ),
        "down": result.nodes[result.nodes.failed.astype(bool)],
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
        "nodes": [
            {"pool": group.gpu, "gpus": group.gpus, "wholesale": group.wholesale}
            for group in scenario.nodes
            for _ in range(group.count)
        ],
        "seats": [
            {name: seat[name] for name in ("seat", "label", "role", "strategy", "owner")}
            | {"story": teller.seat_story(seat["seat"]).sentences}
            for seat in result.rows("seats")
        ],
        "tables": {
            name: _columns(tables[name] if name in tables else getattr(result, name), columns)
            for name, columns in SHOWN.items()
        },
    }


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
