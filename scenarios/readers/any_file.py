"""Tells what a file is by its content, and reads it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.readers.job_log import JobLog
from scenarios.readers.job_table import Columns, find_job_table, read_job_table, read_pods
from scenarios.readers.nodes import MACHINE_COLUMNS, NODE_COLUMNS, POD_COLUMNS, read_nodes
from scenarios.readers.prices import Prices, read_prices
from scenarios.readers.requests import Trace, is_request_header, read_requests
from scenarios.readers.slurm import find_sacct, read_sacct
from scenarios.readers.table import find_table, has


@dataclass
class Inventory:
    """A file that can be described but not played: a node list, or run times alone."""

    kind: str
    rows: int
    figures: dict[str, Any]
    dropped: Counter[str] = field(default_factory=Counter)


Contents = JobLog | Trace | Prices | Inventory


def read_any(path: Path, columns: Columns | None = None, day_first: bool | None = None) -> Contents:
    text, columns = read_text(path), columns or {}
    start = text.lstrip()[:4000]
    if not start:
        raise InputError(f"{path}: the file is empty")
    if start.startswith("<"):
        from scenarios.readers.workflows import read_graphml

        return read_graphml(text, path)
    if start.startswith("{"):
        return read_requests(path) if '"input_length"' in start else _read_json(parse_json(text, path), path)
    if table := find_sacct(text, path):
        table.day_first = day_first
        return read_sacct(table, columns.get("team"))
    if table := find_table(text, path, has(*POD_COLUMNS)):
        return read_pods(table)
    if table := find_job_table(text, path, columns):
        table.day_first = day_first
        return read_job_table(table, columns)
    if find_table(text, path, is_request_header):
        return read_requests(path)
    return _read_inventory(text, path)


def _read_json(document: dict[str, Any], path: Path) -> Contents:
    from scenarios.readers.workflows import read_node_link, read_wfcommons

    if "SpotPriceHistory" in document:
        return read_prices(path)
    if "workflow" not in document and "nodes" not in document:
        raise InputError(f"{path}: this JSON is not a WfCommons workflow, a node-link graph or AWS spot prices")
    try:
        return (read_wfcommons if "workflow" in document else read_node_link)(document, path)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: a part of the graph is missing or of the wrong type: {error}") from None


def _read_inventory(text: str, path: Path) -> Inventory:
    if find_table(text, path, has(*NODE_COLUMNS)):
        nodes = read_nodes(path)
        figures = {"gpus": int(nodes.gpus.sum()), "cores": float(nodes.cpu_milli.sum() / 1000)}
        return Inventory("alibaba_nodes", len(nodes), figures)
    if table := find_table(text, path, has(*MACHINE_COLUMNS)):
        return Inventory("philly_machines", len(table), {"gpus": int(table.required(MACHINE_COLUMNS[1]).sum())})
    if table := find_table(text, path, lambda keys: keys == {"runtime"}):
        seconds = table.required("runtime")
        figures = {f"{name}_duration_s": float(seconds.agg(name)) for name in ("median", "mean", "max")}
        return Inventory("durations", len(table), figures if len(table) else {})
    raise InputError(
        f"{path}: found no header with columns for gpus and duration; name yours with "
        "--column gpus=NAME --column duration=NAME --column submit=NAME"
    )


def read_job_log(path: Path, columns: Columns | None = None, day_first: bool | None = None) -> JobLog:
    log = read_any(path, columns, day_first)
    if not isinstance(log, JobLog):
        raise InputError(f"{path}: it holds no jobs with GPUs and run times")
    log.require_jobs()
    return log


def describe(contents: Contents) -> dict[str, Any]:
    """What was read. Every row is kept, or counted under a reason."""
    notes = contents.notes if isinstance(contents, JobLog) else []
    if isinstance(contents, JobLog) and contents.jobs.empty:
        notes = ["There are no GPU jobs to play.", *notes]
    return {
        "kind": contents.kind,
        "rows": contents.rows,
        "kept": contents.rows - contents.dropped.total(),
        "dropped": dict(contents.dropped),
        **contents.figures,
        "notes": notes,
    }
