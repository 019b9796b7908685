"""The workload log of AIST's AAIC cluster. Its `gpus` are on each node."""

import pandas as pd

from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.job_times import EARLY_START, early_starts
from scenarios.readers.source import Source
from scenarios.tables.columns import has


def read(source: Source) -> JobLog | None:
    """The jobs, or None if the file is not AAIC's."""
    if not (table := source.table(has("nodes", "gpus", "walltime_req", "time_submit", "time_start", "walltime"))):
        return None
    submit_s = table.times_s("time_submit")
    start_s = table.times_s("time_start")
    rows = pd.DataFrame({
        "name": table.text("id"),
        "team": table.text(source.columns.get("team", "group")),
        "gpus": table.numbers("gpus") * table.numbers("nodes"),
        "arrival_s": submit_s,
        "duration_s": table.numbers("walltime"),
        "recorded_wait_s": (start_s - submit_s).clip(lower=0),
        "user": table.text("user"),
        "account": table.text("group"),
        "partition": table.text("queue"),
        "time_limit_s": table.numbers("walltime_req"),
        "nodes": table.numbers("nodes"),
    })  # fmt: skip
    start_s = start_s.where(start_s > 0)
    unusable = {"never started": start_s.isna(), EARLY_START: early_starts(table, "time_start", submit_s, start_s)}
    log = job_log(table.path, "aaic", rows, unusable)
    log.ignored = table.ignored()
    return log
