"""Job tables: a plain CSV with named or mapped columns, and the Philly, Alibaba and NREL files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.files import parse_json, read_text
from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.table import Table, any_of, find_table, key

UNITS_S = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}


def _timed(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}_{unit}".rstrip("_") for stem in stems for unit in (*UNITS_S, ""))


NAMES = {
    "name": ("job_id", "id", "name", "job", "job_name"),
    "team": ("team", "seat", "account", "project", "group", "tenant", "vc", "user", "owner"),
    "gpus": ("gpus", "num_gpu", "num_gpus", "gpu", "gpu_count", "gpu_num", "n_gpus", "gpus_req"),
    "submit": _timed(
        "arrival", "submit", "submit_time", "submitted", "submitted_at", "submission_time", "arrival_time"
    ),
    "duration": _timed("duration", "run_time", "elapsed"),
    "start": _timed("start", "start_time", "started", "started_at"),
    "end": _timed("end", "end_time", "ended", "ended_at", "finish_time"),
    "deadline": _timed("deadline"),
    "value": ("value", "value_usd"),
    "priority": ("priority",),
    "depends_on": ("depends_on", "parents", "dependencies"),
    "recorded_wait": _timed("recorded_wait", "wait"),
}
Columns = Mapping[str, str]  # our name -> the file's


def find_job_table(text: str, path: Path, columns: Columns) -> Table | None:
    for name in columns.keys() - NAMES:
        raise InputError(unknown("column", name, NAMES))
    names = NAMES | {ours: (theirs,) for ours, theirs in columns.items()}
    return find_table(
        text, path, lambda keys: any_of(names["gpus"], keys) and any_of(names["duration"] + names["end"], keys)
    )


def _unit_s(column: str | None, table: Table, otherwise: float) -> float:
    header = table.header[table.keys.index(key(column))] if column else ""
    return UNITS_S.get((re.findall("[a-z]+", header.lower()) or [""])[-1], otherwise)


def _parents(cell: str, names: set[str], table: Table) -> list[str]:
    if cell in names:
        return [cell]
    if cell.startswith('["'):
        return [str(name) for name in parse_json(cell, f"{table.path}: depends_on")]
    parts = [part.strip() for part in re.split("[;,|]", cell) if part.strip()]
    return [name for part in parts for name in ([part] if part in names else part.split())]


def read_job_table(table: Table, columns: Columns, from_zero: bool = True) -> JobLog:
    for theirs in columns.values():
        if not table.first(theirs):
            raise InputError(f"{table.path}: {unknown('column', theirs, table.header)}")
    philly = {"numgpu", "submittime", "iterationtime"} <= set(table.keys)
    kind = "philly" if philly else "nrel" if table.first("gpus_req") else "job_csv"
    own = {name: columns.get(name) or table.first(*NAMES[name]) for name in NAMES}
    if not (own["duration"] or own["start"]):
        raise InputError(f"{table.path}: it has an end but no start or duration; name one with --column duration=NAME")

    def times_s(name: str) -> "pd.Series[float]":
        return table.times_s(own[name], _unit_s(own[name], table, 1e-3 if philly else 1.0))

    def lengths_s(name: str) -> "pd.Series[float]":
        return table.durations_s(own[name], _unit_s(own[name], table, 1e-3 if philly else 1.0))

    start_s, end_s, deadline_s = times_s("start"), times_s("end"), times_s("deadline")
    submit_s = times_s("submit") if own["submit"] else start_s if own["start"] else start_s.fillna(0.0)
    for name, early, cause in (("end", end_s < start_s, "start"), ("deadline", deadline_s < submit_s, "submission")):
        if early.any() and not (name == "end" and own["duration"]):
            table.refuse(own[name], early[early], f"is before the job's {cause}; both are read on one clock")
    numbered = pd.Series([f"job_{n}" for n in range(1, len(table) + 1)], table.cells.index, dtype=str)
    names = table.text(own["name"]).replace("", None).fillna(numbered)
    known, waited_s = set(names), (start_s - times_s("submit")).clip(lower=0)
    rows = pd.DataFrame({
        "name": names,
        "team": table.text(own["team"]),
        "gpus": table.numbers(own["gpus"]),
        "arrival_s": submit_s,
        "duration_s": lengths_s("duration").fillna((end_s - start_s).clip(lower=0)),
        "deadline_s": deadline_s,
        "value": table.numbers(own["value"]),
        "priority": table.numbers(None if philly else own["priority"], -1e9),  # Philly's was added later
        "recorded_wait_s": lengths_s("recorded_wait").fillna(waited_s),
        "depends_on": table.text(own["depends_on"]).astype(object).map(lambda cell: _parents(cell, known, table)),
    })  # fmt: skip
    if kind == "nrel":
        rows = rows.assign(nodes=table.numbers("nodes_req"), state=table.raw("state"))
    never_started = start_s.isna() & bool(own["start"]) & ~(rows.duration_s > 0)
    log = job_log(
        path=table.path,
        kind=kind,
        rows=rows,
        unusable={"never started": never_started},
        not_jobs=None,
        from_zero=from_zero,
    )
    if own["duration"] and not philly and not _unit_s(own["duration"], table, 0.0):
        log.notes.append("Plain numbers are read as seconds, unless the header ends in _ms, _min or _h.")
    if not (own["submit"] or own["start"]):
        log.notes.append("It has no submission times, so every job arrives at the start.")
    return log


def read_pods(table: Table) -> JobLog:
    """Alibaba's pod list. A pod runs from when it is scheduled until it is deleted."""
    gpus = table.required("num_gpu") * table.required("gpu_milli") / 1000
    created_s, scheduled_s = table.numbers("creation_time"), table.numbers("scheduled_time")
    rows = pd.DataFrame({
        "name": table.text("name"),
        "team": "",
        "gpus": gpus,
        "arrival_s": created_s,
        "duration_s": (table.numbers("deletion_time") - scheduled_s).clip(lower=0),
        "recorded_wait_s": (scheduled_s - created_s).clip(lower=0),
    })  # fmt: skip
    reason = "never started" if table.first("scheduled_time") else "no times"
    log = job_log(table.path, "alibaba_pods", rows, {reason: scheduled_s.isna()})
    log.figures |= {"demand_gpus": float(gpus.sum()), "constrained_pods": len(table.present("gpu_spec"))}
    log.notes.append("CPU, memory and GPU-model needs are used by `pack` alone.")
    return log


def job_fields(jobs: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as the fields of a scenario's jobs."""
    records = jobs.rename(columns={"team": "seat"}).to_dict("records")
    return [{str(name): cell for name, cell in row.items() if cell == cell and cell != ""} for row in records]


def read_listed_jobs(path: Path) -> list[dict[str, Any]]:
    """The CSV beside a scenario. Its times are the episode's, its teams are seats, and every row must be a job."""
    table = find_job_table(read_text(path), path, {})
    if table is None:
        raise InputError(f"{path}: found no header with the columns gpus and duration_s")
    log = read_job_table(table, {}, from_zero=False)
    for reason in log.dropped:
        raise InputError(f"{path}: line {table.cells.index.difference(log.jobs.index)[0]}: {reason}")
    return job_fields(log.jobs)
