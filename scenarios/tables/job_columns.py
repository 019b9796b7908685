"""The names that a job's fields go by, in a table's header and among a graph's attributes."""

from collections.abc import Mapping, Sequence

from scenarios.errors import InputError, unknown
from scenarios.tables.columns import any_of, key
from scenarios.tables.durations import worded_durations_s
from scenarios.tables.times import Table, timed

PER_NODE = ("gpus_per_node", "gpu_per_node", "gpus_per_worker", "gpu_request")
WORKERS = ("worker_num", "workers", "num_workers", "replicas", "nodes", "num_nodes", "nnodes")
NEXTFLOW_RUN_TIME = "realtime"  # its `duration` includes the queue
# For each of our columns, the names that it goes by. The first that a table has is used.
NAMES = {
    "name": ("job_id", "id", "name", "job", "job_name"),
    "team": ("team", "seat", "account", "project", "group", "tenant", "vc", "user", "owner", "organization"),
    "gpus": ("gpus", "num_gpu", "num_gpus", "gpu", "gpu_count", "gpu_num", "n_gpus", "gpus_req", *PER_NODE),
    "workers": (),  # multiplies the GPUs
    "submit": timed("arrival", "submit", "submit_time", "submitted", "submitted_at", "submission_time", "arrival_time"),
    "duration": timed(NEXTFLOW_RUN_TIME, "duration", "run_time", "elapsed"),
    "start": timed("start", "start_time", "started", "started_at", "start_date"),
    "end": timed("end", "end_time", "ended", "ended_at", "finish_time", "finished_at", "end_date"),
    "deadline": timed("deadline"),
    "value": ("value", "value_usd"),
    "priority": ("priority",),
    "depends_on": ("depends_on", "parents", "dependencies"),
    "recorded_wait": timed("recorded_wait", "wait", "wait_time", "waiting_time", "queue_wait", "queue_wait_time"),
    "gpu_type": ("gpu_type", "gpu_types", "gpu_model"),
    "user": ("user",),
    "account": ("account",),
    "partition": ("partition", "queue"),
    "qos": ("qos",),
    "time_limit": timed("time_limit", "wallclock_req"),
    "nodes": ("nodes", "num_nodes", "nnodes", "nodes_req"),
}
GRAPH_NAMES = NAMES | {"duration": (*NAMES["duration"], "runtimeInSeconds", "weight")}


def find_columns(
    table: Table, chosen: Mapping[str, str], names: Mapping[str, Sequence[str]] = NAMES
) -> dict[str, str | None]:
    """For each of our columns, the table's name for it, or None. `chosen` names some, or leaves them out with "".

    Raises InputError if a chosen column is not there.
    """
    for theirs in chosen.values():
        if theirs and not table.first(theirs):
            raise InputError(f"{table.path}: {unknown('column', theirs, table.header)}")
    found = {ours: chosen.get(ours, table.first(*names[ours])) or None for ours in names}
    if any_of(PER_NODE, {key(found["gpus"] or "")}):
        found["workers"] = found["workers"] or table.first(*WORKERS)
    if "partition" not in chosen and found["partition"] == "queue" and _holds_lengths_of_time(table, "queue"):
        found["partition"] = None  # some logs keep the time spent queueing under that name
    return found


def _holds_lengths_of_time(table: Table, name: str) -> bool:
    cells = table.present(name)
    table.used.discard(key(name))
    return bool((cells.str.fullmatch(r"[\d.,: -]+") | worded_durations_s(cells).notna()).all())
