"""Alibaba's pod list. A pod runs from when it is scheduled until it is deleted."""

import pandas as pd

from scenarios.readers.formats.nodes import POD_COLUMNS
from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.job_times import EARLY_START, early_starts
from scenarios.readers.source import Source
from scenarios.tables.columns import has


def read(source: Source) -> JobLog | None:
    """The pods as jobs, or None if the file is not such a list."""
    if not (table := source.table(has(*POD_COLUMNS))):
        return None
    gpus = table.required("num_gpu") * table.required("gpu_milli") / 1000
    created_s = table.numbers("creation_time")
    scheduled_s = table.numbers("scheduled_time")
    rows = pd.DataFrame({
        "name": table.text("name"),
        "team": "",
        "gpus": gpus,
        "arrival_s": created_s,
        "duration_s": (table.numbers("deletion_time") - scheduled_s).clip(lower=0),
        "recorded_wait_s": (scheduled_s - created_s).clip(lower=0),
    })  # fmt: skip
    reason = "never started" if table.first("scheduled_time") else "no times"
    unusable = {reason: scheduled_s.isna(), EARLY_START: early_starts(table, "scheduled_time", created_s, scheduled_s)}
    log = job_log(table.path, "alibaba_pods", rows, unusable)
    log.ignored = table.ignored()
    log.figures |= {"demand_gpus": float(gpus.sum()), "constrained_pods": len(table.present("gpu_spec"))}
    log.notes.append("CPU, memory and GPU-model needs are used by `pack` alone.")
    return log
