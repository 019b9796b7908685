"""Slurm accounting, as `sacct` prints it: in bars, in fixed widths or as JSON."""

import re
from typing import Any

import numpy as np
import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.readers.formats.job_table import time_limits_s
from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.job_times import EARLY_START, early_starts
from scenarios.readers.source import Source
from scenarios.tables.columns import any_of
from scenarios.tables.loading import find_table, unquoted_rows
from scenarios.tables.times import Table, without_placeholders

SHORT_FIELDS = "JobID,Account,User,State,Submit,Start,End,Elapsed,AllocTRES"
FIELDS = f"{SHORT_FIELDS},Eligible,Partition,QOS,Priority,Timelimit,NNodes"
XDMOD_FIELDS = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCode,"
    "State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
RESOURCES = ("AllocTRES", "AllocGRES", "ReqTRES", "ReqGRES")
UNFINISHED = ("RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "STAGE_OUT", "STOPPED", "R", "S", "CG")
EXPORT = f"export with `sacct --allusers --allocations --duplicates --parsable2 --format={FIELDS}`"
GPU = re.compile(r"(?:gres[/:])?gpu(?::(?P<type>[^=(]+?))??(?:[=:](?P<count>\d+(?:\.\d+)?))?(?:\(.*)?")
MIG_SLICE = re.compile(r"(?:^|[_-])(?:(\d)c\.)?(\d)g\.(\d+)gb")
QUIET_GAPS = 10  # a silence this many times the usual longest marks where an export's window opens


def is_sacct_header(keys: set[str]) -> bool:
    """Whether these columns are sacct's."""
    return any_of(("JobID", "JobIDRaw"), keys) and (any_of(RESOURCES, keys) or {"alloccpus", "exitcode"} <= keys)


def read(source: Source) -> JobLog | None:
    """The jobs, or None if the file is not sacct's."""
    jobs = source.document.get("jobs")
    table = _from_json(jobs, source) if isinstance(jobs, list) and "nodes" not in source.document else _find(source)
    if not table:
        return None
    for ours, theirs in source.columns.items():
        if ours != "team" or not table.first(theirs):
            cause = unknown("column", theirs, table.header) if ours == "team" else "only team can be mapped for sacct"
            raise InputError(f"{source.path}: {cause}")
    return read_sacct(table, source.columns.get("team"))


def _find(source: Source) -> Table | None:
    """With a header, in bars or fixed widths; or without one, in our field order or Open XDMoD's."""
    text = source.text
    path = source.path
    lines = source.text[:1_000_000].split("\n", 60)[:60]
    if rule := next((line for line in lines[1:] if re.fullmatch(r"-{2,}( -+)+ *", line)), None):
        spans = [found.span() for found in re.finditer("-+", rule)]
        cut = ("" if row == rule else "\t".join(row[a:b].strip() for a, b in spans) for row in text.split("\n"))
        return find_table("\n".join(cut), path, is_sacct_header, source.clock)
    if table := source.table(is_sacct_header):
        return table
    first = next((line for line in lines if line.strip()), "")
    if not re.match(r"\d[^|]*\|.*\|\d{4}-\d\d-\d\dT", first):
        return None
    cells = first.split("|")
    for fields in (XDMOD_FIELDS, FIELDS, SHORT_FIELDS):
        header = fields.split(",")
        fits = len(cells) >= len(header) and ("JobName" in header or not any(cells[len(header) :]))
        if fits and all(re.match(r"\d{4}-.*T|Unknown|None", cells[header.index(at)]) for at in ("Submit", "Start")):
            return Table(path, header, unquoted_rows(text, path, 1, header), "|", clock=source.clock)
    raise InputError(f"{path}: sacct output without a header, in an unknown order of fields; {EXPORT}")


def _from_json(jobs: list[Any], source: Source) -> Table:
    def plain(value: Any) -> str:
        """Newer versions wrap numbers and states. A zero time is one that never came."""
        if isinstance(value, dict):
            value = value.get("current") or (value.get("set") and not value.get("infinite") and value.get("number"))
        return str((value[0] if isinstance(value, list) and value else value) or "")

    def row(job: dict[str, Any]) -> dict[str, str]:
        times = job["time"]
        het = job.get("het") or {}
        tres = [
            f"{resource['type']}/{resource.get('name') or ''}".rstrip("/") + f"={resource['count']}"
            for resource in job["tres"]["allocated"]
        ]
        part = f"{het['job_id']}+{plain(het.get('job_offset')) or 0}" if het.get("job_id") else ""
        named = {
            name: plain(job.get(name.lower())) for name in ("Account", "User", "Partition", "QOS", "Priority", "State")
        }
        timed = {
            "Submit": "submission",
            "Eligible": "eligible",
            "Start": "start",
            "End": "end",
            "TimelimitRaw": "limit",
        }
        identity = {
            "JobID": part or str(job["job_id"]),
            "ElapsedRaw": str(times["elapsed"]),
            "AllocTRES": ",".join(tres),
        }
        return identity | named | {ours: plain(times.get(theirs)) for ours, theirs in timed.items()}

    try:
        rows = [row(job) for job in jobs]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{source.path}: a job lacks {error}, so this is not `sacct --json`; {EXPORT}") from None
    header = list(rows[0]) if rows else FIELDS.split(",")
    return Table(source.path, header, {n: list(cells.values()) for n, cells in enumerate(rows, 1)}, ",", "job")


def gpu_items(resources: str) -> list[tuple[str, float]]:
    """(type, count) for each. A field that ends in + was cut short, and its last item is not whole."""
    items = resources.lower().split(",")[: -1 if resources.endswith("+") else None]
    found = (GPU.fullmatch(item.strip()) for item in items)
    return [(matched["type"] or "", float(matched["count"] or 1)) for matched in found if matched]


def share_of_gpu(gpu_type: str) -> float:
    """Of a whole GPU. MIG cuts an A30, whose slices have 6 GB each, into four, and the others into seven."""
    if not (found := MIG_SLICE.search(gpu_type)):
        return 1.0
    slices = int(found[1] or found[2])
    return slices / (4 if "a30" in gpu_type or int(found[3]) == 6 * int(found[2]) else 7)


def gpus_in(resources: str) -> float:
    """NaN if the field was cut short before it gave the count."""
    items = gpu_items(resources)
    typed = [item for item in items if item[0]]
    total = [count for kind, count in items if not kind]
    if total:
        return total[0] - sum(count * (1 - share_of_gpu(kind)) for kind, count in typed)
    # TRES are listed in alphabetical order, so GPUs would have come before these.
    if resources.endswith("+") and not re.search(r"(^|,)(mem|node)=.*,", resources):
        return float("nan")
    return sum(count * share_of_gpu(kind) for kind, count in typed)


def _gpu_type(resources: str) -> str:
    kinds = {kind for kind, _ in gpu_items(resources) if kind}
    return kinds.pop() if len(kinds) == 1 else ""


def _each(cells: "pd.Series[str]", function: Any) -> "pd.Series[Any]":
    return cells.astype(object).map({text: function(text) for text in cells.unique()})


def _resources(table: Table) -> pd.DataFrame:
    """What was allocated, else what was asked for. A site that tracks no GPUs in TRES still shows them in GRES."""
    tres = table.raw("AllocTRES").where(table.raw("AllocTRES") != "", table.raw("ReqTRES"))
    nodes = table.raw(table.first("NNodes", "AllocNodes", "ReqNodes")).str.extract(r"^(\d+)$")[0].astype(float)
    nodes = nodes.fillna(tres.str.extract(r"(?:^|,)node=(\d+)(?:,|$)")[0].astype(float))
    gpus = _each(tres, gpus_in).astype(float)
    kinds = _each(tres, _gpu_type)
    tracked = (gpus > 0).any()
    for column, multiplier in (("AllocGRES", 1), ("ReqGRES", nodes.fillna(1))):  # a request is for each node
        gres = table.raw(column)
        lacking = (gpus == 0) & ((tres == "") | (column == "AllocGRES") | (not tracked))
        gpus = gpus.where(~lacking, _each(gres, gpus_in).astype(float) * multiplier)
        kinds = kinds.where(kinds != "", _each(gres, _gpu_type))
    shared = (tres + table.raw("AllocGRES") + table.raw("ReqGRES")).str.contains(r"(?:^|[,/])(?:shard|mps)[=:]")
    return pd.DataFrame({"gpus": gpus, "gpu_type": kinds, "nodes": nodes, "shared": shared & (gpus == 0), "tres": tres})


def _times_s(table: Table, name: str) -> "pd.Series[float]":
    cells = table.present(name)
    if (vague := cells[~cells.str.contains(r"\d:\d\d|^\d+$")]).size:
        table.refuse(name, vague, "has no time of day; unset SLURM_TIME_FORMAT, and export again")
    return table.times_s(name)


def _join_parts(rows: pd.DataFrame, usable: "pd.Series[bool]") -> "pd.Series[bool]":
    """The parts of a heterogeneous job start together, so the first takes them all. Returns the others."""
    parts = rows[usable & rows["name"].str.fullmatch(r"\d+\+\d+") & (rows.gpus > 0)]
    joined = pd.Series(False, rows.index)
    for (name, _), job_parts in parts.groupby([parts["name"].str.split("+").str[0], parts.start_s.fillna(0)]):
        gpus = job_parts.gpus.sum()
        kind = job_parts.gpu_type.iloc[0] if job_parts.gpu_type.nunique() == 1 else ""
        whole: dict[str, Any] = {
            "name": name,
            "gpus": gpus,
            "duration_s": (job_parts.gpus * job_parts.duration_s).sum() / gpus,
        }
        for column, value in (whole | {"gpu_type": kind, "nodes": np.nan}).items():
            rows.loc[job_parts.index[0], column] = value
        joined[job_parts.index[1:]] = True
    return joined


def _open_window(rows: pd.DataFrame, usable: "pd.Series[bool]") -> list[str]:
    """`--starttime` also returns older jobs that were still there. They arrive when the window opens."""
    jobs = rows[usable & rows.arrival_s.notna()].sort_values("arrival_s")
    gaps_s = jobs.arrival_s.diff()
    first_end_s = (jobs.start_s + jobs.duration_s).min()
    later_s = gaps_s[jobs.arrival_s > first_end_s]
    silent = (jobs.arrival_s <= first_end_s) & (gaps_s > max(QUIET_GAPS * later_s.quantile(0.95), 86400))
    if len(later_s) < 10 or not silent.any():
        return []
    opens_s = jobs.arrival_s[silent].max()
    older = usable & (rows.arrival_s < opens_s)
    rows.loc[older, "arrival_s"] = opens_s
    return [f"{older.sum():,} jobs were submitted long before the rest, and arrive when the log's window opens."]


def read_sacct(table: Table, team_column: str | None) -> JobLog:
    """The jobs of sacct's table. The team is `team_column`, or else the account."""
    timed = table.first("Elapsed", "ElapsedRaw") or (table.first("Start") and table.first("End"))
    if not (table.first(*RESOURCES) and table.first("Submit", "Eligible", "Start") and timed):
        raise InputError(f"{table.path}: this sacct output lacks AllocTRES, Submit or Elapsed; {EXPORT}")
    name = table.text(table.first("JobID", "JobIDRaw"))
    state = table.raw("State").str.normalize("NFKC").str.upper().str.extract(r"(\w*)")[0]
    times_s = [_times_s(table, column) for column in ("Submit", "Eligible", "Start", "End")]
    submit_s, eligible_s, start_s, end_s = without_placeholders(*times_s)
    arrival_s = eligible_s.where(~(eligible_s > start_s), start_s).fillna(submit_s)
    rows = _resources(table).assign(
        name=name,
        team=table.text(team_column or table.first("Account", "Group", "User")),
        arrival_s=arrival_s.fillna(start_s),
        start_s=start_s,
        duration_s=table.durations_s(table.first("Elapsed", "ElapsedRaw")).fillna((end_s - start_s).clip(lower=0)),
        priority=table.numbers("Priority"),
        time_limit_s=time_limits_s(table, table.first("Timelimit", "TimelimitRaw"), 60.0),
        cores=table.numbers(table.first("NCPUS", "AllocCPUS")),
        state=state,
        **{column.lower(): table.text(column) for column in ("User", "Account", "Partition", "QOS")},
    )
    unassigned = table.raw("NodeList") == "None assigned"
    if table.first("AllocTRES"):
        unassigned |= (table.raw("AllocTRES") == "") & (rows.duration_s == 0)
    not_jobs = {
        "job steps": name.str.contains(".", regex=False),
        "repeated rows": table.cells.duplicated() & ~name.str.endswith("+"),
    }
    no_end = end_s.isna() & bool(table.first("End"))
    unusable = {
        "never started": (start_s.isna() & bool(table.first("Start"))) | (state == "PENDING") | unassigned,
        "still running": state.isin(UNFINISHED) | (state.isin(("", "RESIZING")) & no_end),
        EARLY_START: early_starts(table, "Start", submit_s, start_s),
        "resources cut short with +": rows.gpus.isna(),
        "a shard or MPS share of a GPU, whose size sacct does not give": rows.shared,
    }
    usable = ~pd.DataFrame(not_jobs | unusable).any(axis=1)
    unusable["joined to the first part of a heterogeneous job"] = _join_parts(rows, usable)
    notes = _open_window(rows, usable)
    rows["recorded_wait_s"] = (start_s - rows.arrival_s).clip(lower=0).where(arrival_s.notna())
    log = job_log(table.path, "sacct", rows, unusable, not_jobs)
    log.ignored = table.ignored()
    log.notes = log.notes + notes + table.clock_notes(log.jobs.arrival_s.max())
    if log.dropped["resources cut short with +"]:
        log.notes.append(f"Some fields were cut short; {EXPORT}.")
    if log.dropped["no GPUs"] and log.jobs.empty:
        log.notes.append("Slurm records GPUs only if slurm.conf has AccountingStorageTRES=gres/gpu.")
    if table.first("ReqGRES") and (log.jobs.nodes.isna()).any():
        log.notes.append("ReqGRES is for each node, and jobs with no NNodes are read as taking one node.")
    return log
