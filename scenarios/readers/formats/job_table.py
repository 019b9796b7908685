"""Job tables: a plain CSV with named or mapped columns, and the Philly and NREL files."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.files import parse_json
from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.source import Columns, Source
from scenarios.readers.table import Table, any_of, key, timed

RANK = 60
PER_NODE = ("gpus_per_node", "gpu_per_node", "gpus_per_worker", "gpu_request")
WORKERS = ("worker_num", "workers", "num_workers", "replicas", "nodes", "num_nodes", "nnodes")
NAMES = {
    "name": ("job_id", "id", "name", "job", "job_name"),
    "team": ("team", "seat", "account", "project", "group", "tenant", "vc", "user", "owner", "organization"),
    "gpus": ("gpus", "num_gpu", "num_gpus", "gpu", "gpu_count", "gpu_num", "n_gpus", "gpus_req", *PER_NODE),
    "workers": (),  # multiplies the GPUs
    "submit": timed("arrival", "submit", "submit_time", "submitted", "submitted_at", "submission_time", "arrival_time"),
    "duration": timed("duration", "run_time", "elapsed"),
    "start": timed("start", "start_time", "started", "started_at"),
    "end": timed("end", "end_time", "ended", "ended_at", "finish_time"),
    "deadline": timed("deadline"),
    "value": ("value", "value_usd"),
    "priority": ("priority",),
    "depends_on": ("depends_on", "parents", "dependencies"),
    "recorded_wait": timed("recorded_wait", "wait"),
    "gpu_type": ("gpu_type", "gpu_types", "gpu_model"),
    "user": ("user",),
    "account": ("account",),
    "partition": ("partition", "queue"),
    "qos": ("qos",),
    "time_limit": timed("time_limit", "wallclock_req"),
    "nodes": ("nodes", "num_nodes", "nnodes", "nodes_req"),
}
WORDS = ("gpu_type", "user", "account", "partition", "qos")


def _find(source: Source) -> Table | None:
    for name in source.columns.keys() - NAMES:
        raise InputError(unknown("column", name, [*NAMES, "time", "prompt", "output"]))
    names = NAMES | {ours: (theirs,) for ours, theirs in source.columns.items()}
    return source.table(lambda keys: any_of(names["gpus"], keys) and any_of(names["duration"] + names["end"], keys))


def read(source: Source) -> JobLog | None:
    table = _find(source)
    return read_job_table(table, source.columns) if table else None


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

    if key(own["gpus"] or "") in map(key, PER_NODE):
        own["workers"] = own["workers"] or table.first(*WORKERS)

    def unit_s(name: str) -> float | None:
        return table.unit_s(own[name]) or (1e-3 if philly else None)

    def times_s(name: str) -> "pd.Series[float]":
        return table.times_s(own[name], unit_s(name))

    def lengths_s(name: str) -> "pd.Series[float]":
        return table.durations_s(own[name], unit_s(name))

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
        "gpus": table.numbers(own["gpus"]) * (table.numbers(own["workers"]) if own["workers"] else 1),
        "arrival_s": submit_s,
        "duration_s": lengths_s("duration").fillna((end_s - start_s).clip(lower=0)),
        "deadline_s": deadline_s,
        "value": table.numbers(own["value"]),
        "priority": table.numbers(None if philly else own["priority"], -1e9),  # Philly's was added later
        "recorded_wait_s": lengths_s("recorded_wait").fillna(waited_s),
        "depends_on": table.text(own["depends_on"]).astype(object).map(lambda cell: _parents(cell, known, table)),
    })  # fmt: skip
    rows = rows.assign(**{name: table.text(own[name]) for name in WORDS if own[name]})
    # These two were ignored by earlier releases, so a file is not refused for what they hold.
    with suppress(InputError):
        rows = rows.assign(time_limit_s=lengths_s("time_limit")) if own["time_limit"] else rows
    with suppress(InputError):
        rows = rows.assign(nodes=table.numbers(own["nodes"])) if own["nodes"] else rows
    table.used -= {
        key(own[name] or "") for name, at in (("time_limit", "time_limit_s"), ("nodes", "nodes")) if at not in rows
    }
    if kind == "nrel":
        rows = rows.assign(state=table.raw("state"))
    never_started = start_s.isna() & bool(own["start"]) & ~(rows.duration_s > 0)
    log = job_log(
        path=table.path,
        kind=kind,
        rows=rows,
        unusable={"never started": never_started},
        not_jobs=None,
        from_zero=from_zero,
    )
    log.ignored, log.notes = table.ignored(), log.notes + table.clock_notes(log.jobs.arrival_s.max())
    if own["duration"] and not unit_s("duration"):
        log.notes.append(
            "Plain numbers are read as seconds, unless the header ends in a unit or --time-unit gives one."
        )
    if from_zero and kind == "job_csv" and not own["workers"] and (workers := table.first(*WORKERS)):
        log.notes.append(f"GPUs are read as each job's total. If they are for each, add --column workers={workers}.")
    if not (own["submit"] or own["start"]):
        log.notes.append("It has no submission times, so every job arrives at the start.")
    return log


def job_fields(jobs: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as the fields of a scenario's jobs."""
    records = jobs.rename(columns={"team": "seat"}).to_dict("records")
    jobs_fields = [{str(name): cell for name, cell in row.items() if cell == cell and cell != ""} for row in records]
    for fields in (fields for fields in jobs_fields if "gpu_type" in fields):
        fields["gpu_types"] = [fields.pop("gpu_type")]
    return jobs_fields


def read_listed_jobs(path: Path) -> list[dict[str, Any]]:
    """The CSV beside a scenario. Its times are the episode's, its teams are seats, and every row must be a job."""
    table = _find(Source(path))
    if table is None:
        raise InputError(f"{path}: found no header with the columns gpus and duration_s")
    log = read_job_table(table, {}, from_zero=False)
    for reason in log.dropped:
        raise InputError(f"{path}: line {table.cells.index.difference(log.jobs.index)[0]}: {reason}")
    return job_fields(log.jobs)
