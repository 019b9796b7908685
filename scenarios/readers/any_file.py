"""Tells what a file is by its content, and reads it."""

import logging
import re
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.formats import aaic, alibaba_pods, job_table, nodes, prices, requests, slurm, swf, workflows
from scenarios.readers.formats.job_table import job_fields
from scenarios.readers.formats.nodes import Inventory
from scenarios.readers.formats.prices import Prices
from scenarios.readers.formats.requests import Trace
from scenarios.readers.job_limit import refuse_too_many_jobs
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import ColumnMap, Source
from scenarios.schema.jobs import Stage
from scenarios.tables.job_columns import NAMES
from scenarios.tables.times import Clock

Contents = JobLog | Trace | Prices | Inventory
# Each has a `read` that gives None for a file that is not its own. Those that are surest of a file come first.
FORMATS = (requests, prices, workflows, swf, slurm, aaic, alibaba_pods, job_table, nodes)


def read_any(
    path: Path,
    columns: ColumnMap | None = None,
    day_first: bool | None = None,
    timezone: str | None = None,
    time_unit: str | None = None,
    has_options: bool = True,
) -> Contents:
    """`timezone` and `time_unit` apply to the times that do not state their own.

    `has_options` is false where the user cannot give these arguments, so that no message advises them.
    """
    source = Source(Path(path), columns or {}, Clock(day_first, timezone, time_unit, has_options))
    refuse_too_many_jobs(source.path, source.columns)
    if not source.start:
        raise InputError(f"{path}: the file is empty")
    for module in FORMATS:
        contents: Contents | None = module.read(source)
        if contents is not None:
            return contents
    if re.search(r"(?m)^\d\d/\d\d/\d{4} [\d:]{8};[A-Z];", source.start):
        raise InputError(f"{path}: this is a PBS accounting log, which is not read; export its jobs as a table")
    if source.document:
        raise InputError(f"{path}: this JSON is not sacct's, a workflow, a networkx graph or AWS spot prices")
    needed = {"gpus": NAMES["gpus"], "duration": ("duration", *NAMES["duration"], *NAMES["end"])}
    advice = "For requests, name the columns time, prompt_tokens and output_tokens"
    raise InputError(f"{path}: {source.why_no_header(needed)}. {advice}")


def read_job_log(path: Path, columns: ColumnMap | None = None, **reading: Any) -> JobLog:
    """As `read_any`, for a file that must hold jobs."""
    log = read_any(path, columns, **reading)
    if not isinstance(log, JobLog):
        raise InputError(f"{path}: it holds no jobs with GPUs and run times")
    log.require_jobs()
    return log


def read_stages(path: Path) -> list[dict[str, Any]]:
    """A file's jobs as the stages of a workflow that arrivals are drawn from. What is left out is logged."""
    log = read_job_log(path, has_options=False)
    if log.dropped:
        reasons = ", ".join(f"{count:,} ({reason})" for reason, count in log.dropped.items())
        logging.getLogger(__name__).warning("%s: left out tasks: %s.", path, reasons)
    if log.ignored:
        logging.getLogger(__name__).warning("%s: ignored the attributes %s.", path, ", ".join(log.ignored))
    return job_fields(log.jobs[list(Stage.model_fields)])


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
