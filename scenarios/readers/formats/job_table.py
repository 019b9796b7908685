"""Job tables: a plain one with named or mapped columns, and the Philly, NREL and Nextflow files."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.readers.job_limit import refuse_too_many_jobs
from scenarios.readers.job_log import JobLog, Reasons, job_log
from scenarios.readers.job_times import EARLY_START, contradictions, early_starts, one_clock_advice, refuse_too_short
from scenarios.readers.source import ColumnMap, Source
from scenarios.tables.columns import any_of, key
from scenarios.tables.job_columns import NAMES, NEXTFLOW_RUN_TIME, WORKERS, find_columns
from scenarios.tables.times import Table, without_placeholders

RAN_BEFORE = "already running when the log opens"
WORDS = ("gpu_type", "user", "account", "partition", "qos")


def read(source: Source) -> JobLog | None:
    """The jobs, or None if the file has no header for GPUs and a run time."""
    table = _find(source)
    return read_job_table(table, source.columns) if table else None


def _find(source: Source) -> Table | None:
    unknown_names = sorted(source.columns.keys() - NAMES)
    if unknown_names:
        raise InputError(unknown("column", unknown_names[0], [*NAMES, "time", "prompt", "output"]))
    names = NAMES | {ours: (theirs,) for ours, theirs in source.columns.items() if theirs}
    return source.table(lambda keys: any_of(names["gpus"], keys) and any_of(names["duration"] + names["end"], keys))


def read_job_table(table: Table, columns: ColumnMap, from_zero: bool = True, not_jobs: Reasons | None = None) -> JobLog:
    """`columns` maps our names to the table's, or to "" to leave one out. `from_zero` starts the clock at the first.

    `not_jobs` has the rows that the file's format shows to be something else.
    """
    reader = _JobTable(table, columns, from_zero)
    times, unusable = reader.times()
    rows = pd.concat([times, reader.other_columns()], axis=1)
    log = job_log(table.path, reader.kind, rows, unusable, not_jobs, from_zero)
    log.ignored = table.ignored()
    log.notes += table.clock_notes(log.jobs.arrival_s.max()) + reader.notes()
    if log.dropped[RAN_BEFORE]:
        log.notes.append("Work that was already running is left out, so the cluster opens emptier than it was.")
    return log


class _JobTable:
    def __init__(self, table: Table, columns: ColumnMap, is_log: bool) -> None:
        self.table = table
        self.is_log = is_log
        self.chosen = set(columns)  # by the user
        self.theirs = find_columns(table, columns)
        if not (self.theirs["duration"] or self.theirs["start"]):
            advice = f"add one{table.or_give('--column duration=NAME')}"
            raise InputError(f"{table.path}: it has an end but no start or duration; {advice}")
        self.kind = "job_csv"
        if {"numgpu", "submittime", "iterationtime"} <= set(table.keys):
            self.kind = "philly"
            self.theirs["priority"] = None  # it was added to the trace later
        elif table.first("gpus_req"):
            self.kind = "nrel"

    def _unit_s(self, ours: str) -> float | None:
        usual_s = 1e-3 if self.kind == "philly" else None
        return self.table.unit_s(self.theirs[ours]) or usual_s

    def _times_s(self, ours: str) -> "pd.Series[float]":
        return self.table.times_s(self.theirs[ours], self._unit_s(ours))

    def _lengths_s(self, ours: str) -> "pd.Series[float]":
        return self.table.durations_s(self.theirs[ours], self._unit_s(ours))

    def times(self) -> "tuple[pd.DataFrame, dict[str, pd.Series[bool]]]":
        """The columns of times, and for each reason the rows that it makes unusable."""
        table, theirs = self.table, self.theirs
        start_s, end_s, submit_s = without_placeholders(*map(self._times_s, ("start", "end", "submit")))
        arrival_s = submit_s
        if not theirs["submit"]:
            arrival_s = start_s if theirs["start"] else pd.Series(0.0, table.cells.index)
        deadline_s = self._times_s("deadline")
        advice = one_clock_advice(table, theirs["deadline"], theirs["submit"] or theirs["start"])
        table.refuse_any(theirs["deadline"], deadline_s < arrival_s, f"is before the job's submission; {advice}")
        if not theirs["duration"]:
            advice = one_clock_advice(table, theirs["end"], theirs["start"])
            table.refuse_any(theirs["end"], end_s < start_s, f"is before the job's start; {advice}")

        stated_duration_s = self._lengths_s("duration")
        stated_wait_s = self._lengths_s("recorded_wait")
        duration_s = stated_duration_s.fillna((end_s - start_s).clip(lower=0))
        known_start_s = start_s if theirs["start"] else end_s - duration_s
        run_name = theirs["duration"] or theirs["end"]
        refuse_too_short(table, theirs["deadline"], deadline_s - arrival_s, run_name, duration_s)
        lacks_start = start_s.isna() & bool(theirs["start"]) & ~(duration_s > 0)
        unusable = {
            RAN_BEFORE: lacks_start & submit_s.isna() & bool(theirs["submit"]) & end_s.notna(),
            "never started": lacks_start,
        }
        clock_names = theirs["submit"], theirs["start"], theirs["end"]
        if "duration" not in self.chosen and key(theirs["duration"] or "") != NEXTFLOW_RUN_TIME:
            unusable["a run time that contradicts its start and end"] = contradictions(
                table, "duration", theirs["duration"], stated_duration_s, end_s - start_s, clock_names
            )
        unusable[EARLY_START] = early_starts(
            table, theirs["start"] or theirs["duration"], submit_s, known_start_s, clock_names
        )
        if "recorded_wait" not in self.chosen:
            unusable["a wait that contradicts its times"] = contradictions(
                table, "recorded_wait", theirs["recorded_wait"], stated_wait_s, known_start_s - submit_s, clock_names
            )
        times = pd.DataFrame({
            "arrival_s": arrival_s,
            "duration_s": duration_s,
            "deadline_s": deadline_s,
            "recorded_wait_s": stated_wait_s.fillna((start_s - submit_s).clip(lower=0)),
        })  # fmt: skip
        if theirs["time_limit"]:
            times["time_limit_s"] = time_limits_s(table, theirs["time_limit"], self._unit_s("time_limit"))
            limits_s = times.time_limit_s.where(times.time_limit_s > 0)
            refuse_too_short(table, theirs["time_limit"], limits_s, run_name, duration_s)
        return times, unusable

    def other_columns(self) -> pd.DataFrame:
        table, theirs = self.table, self.theirs
        numbered = pd.Series([f"job_{number}" for number in range(1, len(table) + 1)], table.cells.index, dtype=str)
        names = table.text(theirs["name"]).replace("", None).fillna(numbered)
        known_names = set(names)
        gpus = table.numbers(theirs["gpus"])
        if theirs["workers"]:
            gpus = gpus * table.numbers(theirs["workers"])
        rows = pd.DataFrame({
            "name": names,
            "team": table.text(theirs["team"]),
            "gpus": gpus,
            "value": table.numbers(theirs["value"]),
            "priority": table.numbers(theirs["priority"], -1e9),
            "depends_on": table.text(theirs["depends_on"]).astype(object).map(lambda cell: _parents(cell, known_names)),
        })  # fmt: skip
        for ours in WORDS:
            if theirs[ours]:
                rows[ours] = table.text(theirs[ours])
        if theirs["nodes"] and not table.present(theirs["nodes"]).str.contains("[A-Za-z]").any():
            rows["nodes"] = table.numbers(theirs["nodes"])
        elif theirs["nodes"]:  # it lists their names
            table.used.discard(key(theirs["nodes"]))
        if not self.is_log:  # a twin's own table
            rows["gres"] = table.text("gres")
            rows["billing"] = table.numbers("billing")
            rows["priority_points"] = table.numbers("priority_points", -1e15)
        if self.kind == "nrel":
            rows["state"] = table.raw("state")
        return rows

    def notes(self) -> list[str]:
        notes = []
        if unstated := [name for name, unit_s in self.table.counted_units_s.items() if unit_s is None]:
            notes.append(
                f"Plain numbers are read as seconds in {', '.join(unstated)}, unless the header ends in a unit or "
                "--time-unit gives one."
            )
        workers = self.table.first(*WORKERS)
        if self.is_log and self.kind == "job_csv" and workers and not self.theirs["workers"]:
            option = f"--column {shlex.quote(f'workers={workers}')}"
            notes.append(f"GPUs are read as each job's total. If they are for each, add {option}.")
        if not (self.theirs["submit"] or self.theirs["start"]):
            notes.append("It has no submission times, so every job arrives at the start.")
        return notes


def time_limits_s(table: Table, name: str | None, unit_s: float | None) -> "pd.Series[float]":
    """A word such as UNLIMITED or Partition_Limit is no limit that is known, nor is one cut short with a plus."""
    if name:
        table.cells.loc[table.raw(name).str.contains(r"^[A-Za-z]|\+$"), table.keys.index(key(name))] = ""
    return table.durations_s(name, unit_s)


def _parents(cell: str, names: set[str]) -> list[str]:
    """Names between commas or spaces, or a list as JSON, Python, NumPy or a database prints it."""
    if cell in names:
        return [cell]
    if cell == "set()":
        return []
    if re.fullmatch(r"(?s)[\[{(].*[\]})]", cell):
        try:
            return [str(name) for name in json.loads(cell)]
        except (ValueError, RecursionError):
            cell = cell[1:-1]
        if quoted := re.findall(r"""'([^']*)'|"([^"]*)\"""", cell):
            return [single or double for single, double in quoted]
    parents: list[str] = []
    for part in re.split("[;,|]", cell):
        parents += [part.strip()] if part.strip() in names else part.split()
    return parents


def job_fields(jobs: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as the fields of a scenario's jobs."""
    listed = []
    for row in jobs.rename(columns={"team": "seat"}).to_dict("records"):
        fields = {str(name): cell for name, cell in row.items() if cell == cell and cell != ""}  # neither NaN nor empty
        if "gpu_type" in fields:
            fields["gpu_types"] = [fields.pop("gpu_type")]
        listed.append(fields)
    return listed


def read_listed_jobs(path: Path) -> list[dict[str, Any]]:
    """The table beside a scenario. Its times are the episode's, its teams are seats, and every row must be a job."""
    refuse_too_many_jobs(path, {})
    table = _find(Source(path))
    if table is None:
        raise InputError(f"{path}: found no header with the columns gpus and duration_s")
    log = read_job_table(table, {}, from_zero=False)
    if log.dropped:
        raise InputError(f"{path}: line {table.cells.index.difference(log.jobs.index)[0]}: {next(iter(log.dropped))}")
    return job_fields(log.jobs)
