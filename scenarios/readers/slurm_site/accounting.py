"""Associations and QOS, as the fields of a `Site`. Each function adds what it does not model to `unmodelled`."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.slurm_site.conf import Conf, listed_pairs, number
from scenarios.readers.source import read_table
from scenarios.tables.times import Table

ASSOCIATION_FIELDS = "Cluster,Account,User,Partition,ParentName,Share,GrpTRES,GrpJobs,MaxTRES,MaxJobs,GrpTRESRunMins"
QOS_FIELDS = (
    "Name,Priority,Preempt,PreemptMode,PreemptExemptTime,GraceTime,Flags,UsageFactor,GrpTRES,GrpJobs,GrpTRESRunMins,"
    "MaxTRES,MaxTRESPU,MaxJobsPU,MaxTRESPA,MaxJobsPA"
)
ENDINGS = ("requeue", "cancel")  # the ways of preempting that are modelled
# A limit on submitting or on one job's time or size has done its work before a job is in the log. Of the other limits,
# and of a QOS's flags, any that is not listed here is named.
HARMLESS_LIMITS = ("*submit*", "maxwall*", "maxtresmins*", "maxtrespernode", "maxcpumins", "mintres*")
HARMLESS_FLAGS = (
    "denyonlimit", "enforceusagethreshold", "partitionmaxnodes", "partitionminnodes", "partitiontimelimit",
    "usagefactorsafe",
)  # fmt: skip
LONG_NAMES = {  # sacctmgr takes either
    "MaxTRES": "MaxTRESPerJob",
    "MaxTRESPU": "MaxTRESPerUser",
    "MaxTRESPA": "MaxTRESPerAccount",
    "MaxJobsPU": "MaxJobsPerUser",
    "MaxJobsPA": "MaxJobsPerAccount",
}
Fields = dict[str, Any]


def _column(table: Table, name: str) -> str | None:
    return table.first(name, LONG_NAMES.get(name, name))


def _gpu_limits(table: Table, column: str, unmodelled: list[str] | None) -> list[float | None]:
    """The GPUs in a column of TRES limits."""
    limits: list[float | None] = []
    for cell in table.raw(_column(table, column)):
        amounts = {name: amount for name, amount in listed_pairs(cell.lower()).items() if amount != "-1"}
        gpus = amounts.pop("gres/gpu", None)
        limits.append(None if gpus is None else number(gpus, f"{table.path}: {column}"))
        if unmodelled is not None:
            unmodelled += [f"{column} {name}" for name in amounts]
    return limits


def _counts(table: Table, column: str) -> list[float | None]:
    return [count if count >= 0 else None for count in table.numbers(_column(table, column))]


def _note_other_limits(table: Table, modelled: str, unmodelled: list[str]) -> None:
    read = [_column(table, name) for name in modelled.split(",") if name != "GrpTRESRunMins"]
    for column in table.cells.columns:
        name = str(column).lower()
        is_limit = name.startswith(("grp", "max", "min", "limitfactor", "usagethres"))
        is_known = column in read or any(fnmatchcase(name, pattern) for pattern in HARMLESS_LIMITS)
        if is_limit and not is_known and not table.raw(column).isin(("", "-1")).all():
            unmodelled.append(str(column))


def missing_columns(path: Path, fields: str, known_column: str) -> list[str]:
    """Those of the documented export that the file lacks, and that could hold a limit."""
    table = read_table(path, (known_column,))
    return [name for name in fields.split(",") if name.startswith(("Grp", "Max")) and not _column(table, name)]


def _rows(columns: dict[str, Any]) -> list[Fields]:
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def read_associations(path: Path, conf: Conf, unmodelled: list[str]) -> list[Fields]:
    """Of the cluster that slurm.conf names. Raises InputError if rows repeat and nothing tells them apart."""
    table = read_table(path, ("Account", "User"))
    clusters = table.raw("Cluster").str.lower()
    if clusters.nunique() > 1:
        if conf.setting("ClusterName") not in set(clusters):
            raise InputError(f"{path}: it has several clusters, and ClusterName in slurm.conf names none of them")
        table.cells = table.cells[clusters == conf.setting("ClusterName")]
    shares = [share.lower() for share in table.raw(table.first("Share", "FairShare", "Shares"))]
    rows = _rows({
        "account": table.raw("Account"),
        "user": table.raw("User"),
        "partition": table.raw("Partition"),
        "parent": table.raw(table.first("ParentName", "Par Name")).replace("", "root"),
        "shares": [1 if share in ("", "parent") else number(share, f"{path}: Share") for share in shares],
        "uses_parents_share": [share == "parent" for share in shares],
        "max_gpus": _gpu_limits(table, "GrpTRES", unmodelled),
        "max_job_gpus": _gpu_limits(table, "MaxTRES", None),
        "max_jobs": _counts(table, "GrpJobs"),
        "max_user_jobs": _counts(table, "MaxJobs"),
    })  # fmt: skip
    _note_other_limits(table, ASSOCIATION_FIELDS, unmodelled)
    found: dict[tuple[str, str, str], Fields] = {}
    for row in rows:
        if found.setdefault((row["account"], row["user"], row["partition"]), row) != row:
            whose = f"{row['user']} in {row['account']}" if row["user"] else row["account"]
            raise InputError(
                f"{path}: {whose} has two rows that differ, which must be of two clusters or partitions; "
                f"export again with format={ASSOCIATION_FIELDS}"
            )
    return list(found.values())


def read_classes(path: Path, conf: Conf, unmodelled: list[str]) -> tuple[dict[str, Fields], dict[str, float]]:
    """By name: each QOS, and its UsageFactor."""
    table = read_table(path, ("Name",))
    names = list(table.raw("Name"))
    modes = {}
    for name, own_mode in zip(names, table.raw("PreemptMode").str.lower()):
        listed = conf.setting("PreemptMode", "off") if own_mode in ("", "cluster") else own_mode
        modes[name] = next((mode for mode in listed.split(",") if mode not in ("gang", "within")), "off")
    spelled = {name.lower(): name for name in names}
    victims = [
        [spelled.get(name.lower(), name) for name in listed_pairs(cell) if conf.setting("PreemptType") == "preempt/qos"]
        for cell in table.raw("Preempt")
    ]
    preemptable = [name for name in names if any(name in listed for listed in victims)]
    unmodelled += [f"PreemptMode={modes[name]}" for name in preemptable if modes[name] not in (*ENDINGS, "off")]
    for column in ("PreemptExemptTime", "GraceTime"):
        if any(name in preemptable and cell.strip("0:-") for name, cell in zip(names, table.raw(column))):
            unmodelled.append(column)
    flags = [flag for cell in table.raw("Flags").str.lower() for flag in listed_pairs(cell)]
    unmodelled += [f"Flags={flag}" for flag in flags if flag not in HARMLESS_FLAGS]
    if table.raw("PreemptMode").str.lower().str.contains("within").any():
        unmodelled.append("PreemptMode within")
    _note_other_limits(table, QOS_FIELDS, unmodelled)
    rows = _rows({
        "priority": table.numbers("Priority").fillna(0),
        "preempts": [[victim for victim in listed if modes.get(victim) in ENDINGS] for listed in victims],
        "cancelled": [modes[name] == "cancel" for name in names],
        "max_gpus": _gpu_limits(table, "GrpTRES", unmodelled),
        "max_user_gpus": _gpu_limits(table, "MaxTRESPU", unmodelled),
        "max_account_gpus": _gpu_limits(table, "MaxTRESPA", unmodelled),
        "max_job_gpus": _gpu_limits(table, "MaxTRES", None),
        "max_jobs": _counts(table, "GrpJobs"),
        "max_user_jobs": _counts(table, "MaxJobsPU"),
        "max_account_jobs": _counts(table, "MaxJobsPA"),
    })  # fmt: skip
    return dict(zip(names, rows)), dict(zip(names, table.numbers("UsageFactor").fillna(1.0)))
