"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers to a line, with no header."""

import io
import re

import pandas as pd

from scenarios.errors import InputError
from scenarios.files import plain_suffix
from scenarios.readers.formats.job_table import read_job_table
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import Source
from scenarios.readers.table.times import Table

RANK = 25
FIELDS = (
    "job_id", "submit_s", "wait_s", "run_time_s", "processors", "cpu_time_s", "used_memory", "requested_processors",
    "time_limit_s", "requested_memory", "status", "user", "group", "executable", "queue", "partition",
    "preceding_job", "think_time_s",
)  # fmt: skip
OTHER_NAMES = {"procs": "processors", "allocated_processors": "processors"}
OTHER_NAMES |= {str(number): name for number, name in enumerate(FIELDS, 1)}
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
        cells = pd.read_csv(io.StringIO(source.text), sep=r"\s+", comment=";", header=None, dtype=str)
    except ValueError as error:
        raise InputError(f"{source.path}: not valid SWF: {error}") from None
    if cells.shape[1] != len(FIELDS) or cells.isna().any(axis=None):
        raise InputError(f"{source.path}: not valid SWF: every job's line must have {len(FIELDS)} fields")
    rows = dict(enumerate(cells.replace(f"^{UNKNOWN}$", "", regex=True).to_numpy().tolist(), 1))
    columns = {ours: OTHER_NAMES.get(theirs, theirs) for ours, theirs in source.columns.items()}
    log = read_job_table(Table(source.path, list(FIELDS), rows, row_word="job"), columns)
    log.kind = "swf"
    return log
