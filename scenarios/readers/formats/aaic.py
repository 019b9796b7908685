"""The workload log of AIST's AAIC cluster. Its `gpus` are on each node."""

import pandas as pd

from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.source import Source
from scenarios.readers.table import has

RANK = 40


def read(source: Source) -> JobLog | None:
    if not (table := source.table(has("nodes", "gpus", "walltime_req", "time_submit", "time_start", "walltime"))):
        return None
    submit_s, start_s, group = table.times_s("time_submit"), table.times_s("time_start"), table.text("group")
    rows = pd.DataFrame({
        "name": table.text("id"),
        "team": table.text(source.columns.get("team", "group")),
        "gpus": table.numbers("gpus") * table.numbers("nodes"),
        "arrival_s": submit_s,
        "duration_s": table.numbers("walltime"),
        "recorded_wait_s": (start_s - submit_s).clip(lower=0),
        "user": table.text("user"),
        "account": group,
        "partition": table.text("queue"),
        "time_limit_s": table.numbers("walltime_req"),
        "nodes": table.numbers("nodes"),
    })  # fmt: skip
    log = job_log(table.path, "aaic", rows, {"never started": ~(start_s > 0)})
    log.ignored = table.ignored()
    return log
