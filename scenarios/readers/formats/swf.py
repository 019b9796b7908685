"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers to a line, with no header."""

import csv
import io
import re

import pandas as pd

from scenarios.errors import InputError
from scenarios.files import plain_suffix
from scenarios.readers.formats.job_table import read_job_table
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import Source
from scenarios.tables.times import Table

FIELDS = (
    "job_id", "submit_s", "wait_s", "run_time_s", "processors", "cpu_time_s", "used_memory", "requested_processors",
    "time_limit_s", "requested_memory", "status", "user", "group", "executable", "queue", "partition",
    "preceding_job", "think_time_s",
)  # fmt: skip
OTHER_NAMES = {"procs": "processors", "allocated_processors": "processors"}
OTHER_NAMES |= {str(number): name for number, name in enumerate(FIELDS, 1)}
PART_STATUSES = ("2", "3", "4")  # to be continued, the last of a completed job, and the last of a failed one
UNKNOWN = r"-1(\.0*)?"


def read(source: Source) -> JobLog | None:
    """The jobs, or None if the file is not SWF. The user must say which field stands for GPUs."""
    first_row = re.search(r"(?m)^[ \t]*[^;\s].*", source.text[:1_000_000])
    looks_like_swf = first_row and re.fullmatch(r"\s*(-?[\d.]+\s+){17}-?[\d.]+\s*", first_row[0])
    if not looks_like_swf and plain_suffix(source.path) != ".swf":
        return None
    if "gpus" not in source.columns:
        raise InputError(
            f"{source.path}: this is SWF, which has no field for GPUs; say which field stands for them, as in "
            "--column gpus=processors (field 5) or --column gpus=requested_processors (field 8)"
        )
    try:
        cells = pd.read_csv(
            io.StringIO(source.text), sep=r"\s+", comment=";", header=None, dtype=str, quoting=csv.QUOTE_NONE
        )
    except ValueError as error:
        raise InputError(f"{source.path}: not valid SWF: {error}") from None
    if cells.shape[1] != len(FIELDS) or cells.isna().any(axis=None):
        raise InputError(f"{source.path}: not valid SWF: every job's line must have {len(FIELDS)} fields")
    cells = cells.replace(f"^{UNKNOWN}$", "", regex=True).set_axis(FIELDS, axis=1).rename(lambda row: row + 1)
    is_part = _join_parts(cells)
    rows = dict(enumerate(cells.to_numpy().tolist(), 1))
    columns = {ours: OTHER_NAMES.get(theirs, theirs) for ours, theirs in source.columns.items()}
    table = Table(source.path, list(FIELDS), rows, row_word="job", clock=source.clock)
    log = read_job_table(table, columns, not_jobs={"a part of a checkpointed job": is_part})
    log.kind = "swf"
    return log


def _join_parts(cells: pd.DataFrame) -> "pd.Series[bool]":
    """The lines that are only part of a job. Where no line sums a job up, its first part is made to."""
    is_part = cells.status.isin(PART_STATUSES)
    parts = cells[is_part & ~cells.job_id.isin(cells.job_id[~is_part])]
    totals_s = pd.to_numeric(parts.run_time_s, errors="coerce").groupby(parts.job_id).transform("sum")
    first_parts = parts.index[~parts.job_id.duplicated()]
    cells.loc[first_parts, "run_time_s"] = totals_s[first_parts].astype(str)
    return is_part & ~cells.index.isin(first_parts)
