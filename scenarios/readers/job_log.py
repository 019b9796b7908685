"""What every job reader returns, and the rules for which rows are kept."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from scenarios.errors import InputError
from scenarios.graphs import analyse
from scenarios.schema.base import MAX_JOBS

COLUMNS = ("name", "team", "gpus", "arrival_s", "duration_s", "deadline_s", "value", "priority", "recorded_wait_s")
# Kept if any job has one.
OPTIONAL = (
    "gpu_type",
    "user",
    "account",
    "partition",
    "qos",
    "time_limit_s",
    "nodes",
    "gres",
    "billing",
    "priority_points",
)
Reasons = Mapping[str, "pd.Series[bool]"]  # the rows that each applies to


@dataclass
class JobLog:
    """The jobs of a file, and what became of its rows."""

    path: Path
    kind: str
    rows: int
    jobs: pd.DataFrame  # COLUMNS, and depends_on
    dropped: Counter[str]
    figures: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # columns

    def require_jobs(self) -> None:
        """Raise InputError, with the reasons, if no job is left to play."""
        if self.jobs.empty:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items()) or "it has no rows"
            raise InputError(f"{self.path}: there are no GPU jobs to play ({reasons}). {' '.join(self.notes)}".strip())


def job_log(
    path: Path,
    kind: str,
    rows: pd.DataFrame,
    unusable: Reasons,
    not_jobs: Reasons | None = None,
    from_zero: bool = True,
) -> JobLog:
    """Drops each row for the first reason that it meets, and with `from_zero` starts the clock at the first job."""
    rows = rows.reindex(columns=[*dict.fromkeys([*COLUMNS, "depends_on", *rows.columns])])
    rows["depends_on"] = [parents if isinstance(parents, list) else [] for parents in rows.depends_on]
    dropped: Counter[str] = Counter()
    left = pd.Series(True, rows.index)

    def drop(reasons: Reasons) -> None:
        for reason, applies in reasons.items():
            dropped[reason] += int((left & applies).sum())
            left[applies] = False

    drop(not_jobs or {})
    ran = rows[left & rows.duration_s.notna()]
    drop(unusable)
    drop({
        "no GPU count": rows.gpus.isna(),
        "no GPUs": rows.gpus < 0.001,
        "no run time": rows.duration_s.isna(),
        "no submission time": rows.arrival_s.isna(),
    })  # fmt: skip
    jobs = rows[left].copy()
    if len(jobs) > MAX_JOBS:
        raise InputError(f"{path}: {len(jobs):,} jobs are past the limit of {MAX_JOBS:,}")
    notes = _merge_spellings(jobs)
    if from_zero and len(jobs):
        jobs[["arrival_s", "deadline_s"]] = (jobs[["arrival_s", "deadline_s"]] - jobs.arrival_s.min()).round(6)
    log = JobLog(path=path, kind=kind, rows=len(rows), jobs=jobs, dropped=+dropped, figures=_figures(ran, jobs))
    log.notes = notes
    if any(rows.depends_on):
        _link(log, rows)
    else:
        repeat = jobs.groupby("name").cumcount()
        jobs["name"] = jobs["name"].where(repeat == 0, jobs["name"].astype(str) + "#" + (repeat + 1).astype(str))
    return log


def _merge_spellings(jobs: pd.DataFrame) -> list[str]:
    """Names that differ only in case, letter width or a final full stop become the commonest of them."""
    notes = []
    for column in (name for name in ("team", "account", "user", "partition", "qos", "gpu_type") if name in jobs):
        usual: dict[str, str] = {}
        spellings = {
            name: usual.setdefault(normalize("NFKC", str(name)).casefold().rstrip("."), str(name))
            for name in jobs[column].value_counts().index
        }
        if merged := [f"{name!r} as {same!r}" for name, same in spellings.items() if name != same]:
            jobs[column] = jobs[column].map(spellings)
            notes.append(f"In {column}, read {', '.join(merged[:5])}.")
    return notes


def _figures(ran: pd.DataFrame, jobs: pd.DataFrame) -> dict[str, Any]:
    figures: dict[str, Any] = {"gpu_hours": float((jobs.gpus * jobs.duration_s).sum() / 3600)}
    if len(ran):
        figures |= {"timed_jobs": len(ran), "median_duration_s": float(ran.duration_s.median())}
    for column in ("core", "node"):
        if f"{column}s" in ran:
            figures[f"{column}_hours"] = float((ran[f"{column}s"] * ran.duration_s).sum() / 3600)
    if "state" in ran and ran.state.any():
        figures["states"] = {str(state): int(count) for state, count in ran.state.value_counts().items()}
    if len(jobs):
        figures["last_submission_day"] = float(jobs.arrival_s.max() / 86400)
        figures["teams"] = int(jobs.team.replace("", np.nan).nunique())
        for column in ("gpu_type", "partition", "qos"):
            if column in jobs and (named := jobs[column][jobs[column] != ""].dropna()).size:
                figures[f"jobs_by_{column}"] = {str(name): int(n) for name, n in named.value_counts()[:20].items()}
    return figures


def _link(log: JobLog, rows: pd.DataFrame) -> None:
    """Check the graph. A job whose parent was dropped waits for that parent's parents instead."""
    names = rows["name"].tolist()
    kept = set(log.jobs["name"])
    try:
        graph = analyse(list(zip(names, rows.depends_on)))
    except InputError as error:
        raise InputError(f"{log.path}: {error}") from None
    parents: dict[str, list[str]] = {}
    for index in graph.order:
        parent_names = (names[parent] for parent in graph.parents[index])
        parents[names[index]] = sorted(
            {n for name in parent_names for n in ([name] if name in kept else parents[name])}
        )
    log.jobs["depends_on"] = [parents[name] for name in log.jobs["name"]]
    durations_s = rows.duration_s.where(rows["name"].isin(kept), 0.0).tolist()
    log.figures |= {
        "edges": int(log.jobs.depends_on.map(len).sum()),
        "roots": int((log.jobs.depends_on.map(len) == 0).sum()),
        "total_runtime_s": float(log.jobs.duration_s.sum()),
        "critical_path_s": max(graph.earliest_finish_s([0.0] * len(names), durations_s)),
    }
