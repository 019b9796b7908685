"""Where a job's time went: from when it was ready to its end, all that was not work at its best speed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]
NOT_LOST = ("too_late",)  # by then the job had been missed


def lost_seconds(job: Row, causes: Sequence[Row], runs: Sequence[Row], tick_s: float, until_s: float) -> Counter[str]:
    """By cause, up to `until_s`. A second in which it did not run goes to the cause of that tick."""
    spans = [row for row in causes if row["cause"] != "stopped" and row["from_tick"] * tick_s < until_s]
    if not spans:
        return Counter()
    lost: Any = Counter()
    from_s = job["ready_s"]
    running_s = 0.0
    for row in spans:
        to_s = min(row["to_tick"] * tick_s, until_s)
        if to_s <= from_s:
            continue
        ran_s = sum(max(min(run["to_s"], to_s) - max(run["from_s"], from_s), 0.0) for run in runs)
        before_s = max(row["from_tick"] * tick_s - from_s, 0.0)  # it came between two auctions
        lost["waited_for_gpus"] += before_s
        is_part_of_a_tick = row["cause"] in ("ran", "waited_for_parent")
        lost["waited_for_gpus" if is_part_of_a_tick else row["cause"]] += to_s - from_s - ran_s - before_s
        running_s += ran_s
        from_s = to_s
    while_running_s = running_s - spans[-1]["done_s"] / job["best_speed"]  # a node at high power wins some back
    lost["stopped"] = min(_redone_s(job, causes, runs, running_s, until_s / tick_s), while_running_s)
    lost["ran_slowly"] = while_running_s - lost["stopped"]
    return Counter({cause: seconds for cause, seconds in lost.items() if seconds >= 1.0 and cause not in NOT_LOST})


def _redone_s(job: Row, causes: Sequence[Row], runs: Sequence[Row], running_s: float, until_tick: float) -> float:
    """Work that was lost, and starts after the first. The record has only the total of those starts."""
    stops = [row for row in causes if row["cause"] == "stopped"]
    restarts_s = max(job["wasted_gpu_s"] / job["gpus"] - sum(row["lost_s"] for row in stops), 0.0)
    share = running_s / max(sum(run["to_s"] - run["from_s"] for run in runs), 1e-9)
    lost_work_s = sum(row["lost_s"] for row in stops if row["from_tick"] < until_tick)
    return float(lost_work_s / job["best_speed"] + share * restarts_s)
