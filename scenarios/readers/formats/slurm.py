"""Slurm accounting, as `sacct` prints it."""

import re
from pathlib import Path

import pandas as pd

from scenarios.errors import InputError
from scenarios.readers.job_log import JobLog, job_log
from scenarios.readers.table import Table, any_of, count_lines, find_table, merge_excess

FIELDS = "JobID,Account,User,State,Submit,Start,End,Elapsed,AllocTRES"
XDMOD_FIELDS = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCode,"
    "State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
RESOURCES = ("AllocTRES", "AllocGRES", "ReqTRES", "ReqGRES")
UNFINISHED = ("RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING", "RESIZING", "R")
EXPORT = f"export with `sacct --allusers --parsable2 --format={FIELDS}`"


def is_sacct_header(keys: set[str]) -> bool:
    return any_of(("JobID", "JobIDRaw"), keys) and (any_of(RESOURCES, keys) or {"alloccpus", "exitcode"} <= keys)


def find_sacct(text: str, path: Path) -> Table | None:
    """With a header, in bars or fixed widths; or without one, in our field order or Open XDMoD's."""
    lines = text.split("\n", 60)
    if rule := next((line for line in lines[1:60] if re.fullmatch(r"-{2,}( -+)+ *", line)), None):
        spans = [found.span() for found in re.finditer("-+", rule)]
        text = "\n".join("|".join(row[a:b].strip() for a, b in spans) for row in text.split("\n") if row != rule)
    if table := find_table(text, path, is_sacct_header):
        return table
    first = next((line for line in lines[:60] if line.strip()), "")
    if not re.match(r"\d[^|]*\|.*\|\d{4}-\d\d-\d\dT", first):
        return None
    count_lines(text, path)
    header = (XDMOD_FIELDS if first.count("|") >= XDMOD_FIELDS.count(",") else FIELDS).split(",")
    rows = {n: merge_excess(line.split("|"), header) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    cells = dict(zip(header, next(iter(rows.values()))))
    if (first.rstrip("|").count("|") > len(header) and "JobName" not in header) or "T" not in cells.get("Submit", ""):
        raise InputError(f"{path}: sacct output without a header, in an unknown order of fields; {EXPORT}")
    return Table(path, header, rows, "|")


def gpus_in(resources: str) -> float:
    """NaN if the field was cut short before it gave the count."""
    cut = resources.endswith("+")
    items = resources.lower().split(",")[: -1 if cut else None]
    found = [re.fullmatch(r"(?:gres/)?gpu(:[^=]+?)?[=:](\d+(?:\.\d+)?)", item.strip()) for item in items]
    untyped = [float(item[2]) for item in found if item and not item[1]]
    if untyped:
        return untyped[0]
    # TRES are listed in alphabetical order, so GPUs would have come before these.
    past_gpus = any(item.startswith(("mem=", "node=")) for item in items)
    return float("nan") if cut and not past_gpus else sum(float(item[2]) for item in found if item)


def read_sacct(table: Table, team_column: str | None) -> JobLog:
    timed = table.first("Elapsed", "ElapsedRaw") or (table.first("Start") and table.first("End"))
    if not (table.first(*RESOURCES) and table.first("Submit", "Start") and timed):
        raise InputError(f"{table.path}: this sacct output lacks AllocTRES, Submit or Elapsed; {EXPORT}")
    name, state = (
        table.text(table.first("JobID", "JobIDRaw")),
        table.raw("State").str.upper().str.extract(r"(\w*)")[0],
    )
    start_s, end_s = table.times_s("Start"), table.times_s("End")
    resources = table.raw(None)
    for column in RESOURCES:
        resources = resources.where(resources != "", table.raw(column))
    gpus = resources.map({text: gpus_in(text) for text in resources.unique()}).astype(float)
    rows = pd.DataFrame({
        "name": name,
        "team": table.text(team_column or table.first("Account", "Group", "User")),
        "gpus": gpus,
        "arrival_s": table.times_s("Submit").fillna(start_s),
        "duration_s": table.durations_s(table.first("Elapsed", "ElapsedRaw")).fillna((end_s - start_s).clip(lower=0)),
        "recorded_wait_s": (start_s - table.times_s(table.first("Eligible", "Submit"))).clip(lower=0),
        "cores": table.numbers(table.first("NCPUS", "AllocCPUS")),
        "state": state,
    })  # fmt: skip
    unassigned = table.raw("NodeList") == "None assigned"
    if table.first("AllocTRES"):
        unassigned |= (table.raw("AllocTRES") == "") & (rows.duration_s == 0)
    not_jobs = {
        "job steps": name.str.contains(".", regex=False),
        "repeated rows": table.cells.duplicated() & ~name.str.endswith("+"),
    }
    unusable = {
        "never started": (start_s.isna() & bool(table.first("Start"))) | (state == "PENDING") | unassigned,
        "still running": state.isin(UNFINISHED) | ((state == "") & end_s.isna() & bool(table.first("End"))),
        "resources cut short with +": gpus.isna(),
    }
    log = job_log(table.path, "sacct", rows, unusable, not_jobs)
    if log.dropped["resources cut short with +"]:
        log.notes.append(f"Some fields were cut short; {EXPORT}.")
    return log
