"""Tells what a file is by its content, and reads it."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.readers import formats
from scenarios.readers.formats.nodes import Inventory
from scenarios.readers.formats.prices import Prices
from scenarios.readers.formats.requests import Trace
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import ColumnMap, Source
from scenarios.readers.table.times import Clock

Contents = JobLog | Trace | Prices | Inventory


def read_any(
    path: Path,
    columns: ColumnMap | None = None,
    day_first: bool | None = None,
    timezone: str | None = None,
    time_unit: str | None = None,
) -> Contents:
    """`timezone` and `time_unit` apply to the times that do not state their own."""
    source = Source(Path(path), columns or {}, Clock(day_first, timezone, time_unit))
    if not source.start:
        raise InputError(f"{path}: the file is empty")
    modules = [import_module(f"{formats.__name__}.{found.name}") for found in pkgutil.iter_modules(formats.__path__)]
    for module in sorted(modules, key=lambda module: module.RANK):
        contents: Contents | None = module.read(source)
        if contents is not None:
            return contents
    if re.search(r"(?m)^\d\d/\d\d/\d{4} [\d:]{8};[A-Z];", source.start):
        raise InputError(f"{path}: this is a PBS accounting log, which is not read; export its jobs as a table")
    if source.document:
        raise InputError(f"{path}: this JSON is not sacct's, a workflow, a networkx graph or AWS spot prices")
    raise InputError(
        f"{path}: found no header with columns for gpus and duration; name yours with "
        "--column gpus=NAME --column duration=NAME --column submit=NAME, or for requests time, prompt and output"
    )


def read_job_log(
    path: Path,
    columns: ColumnMap | None = None,
    day_first: bool | None = None,
    timezone: str | None = None,
    time_unit: str | None = None,
) -> JobLog:
    """As `read_any`, for a file that must hold jobs."""
    log = read_any(path, columns, day_first, timezone, time_unit)
    if not isinstance(log, JobLog):
        raise InputError(f"{path}: it holds no jobs with GPUs and run times")
    log.require_jobs()
    return log


def describe(contents: Contents) -> dict[str, Any]:
    """What was read. Every row is kept, or counted under a reason, and every column is used or named."""
    notes = list(contents.notes)
    if isinstance(contents, JobLog) and contents.jobs.empty:
        notes.insert(0, "There are no GPU jobs to play.")
    return {
        "kind": contents.kind,
        "rows": contents.rows,
        "kept": contents.rows - contents.dropped.total(),
        "dropped": dict(contents.dropped),
        **contents.figures,
        "ignored_columns": list(contents.ignored),
        "notes": notes,
    }
