"""Scenarios made from what a real file holds, and the assumptions that fill its gaps."""

import io
import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from scenarios.errors import InputError
from scenarios.files import to_csv
from scenarios.graphs import analyse
from scenarios.hardware import GPUS
from scenarios.loading import build, load, nodes_of
from scenarios.outputs import check_file, write_output
from scenarios.parsing import validate
from scenarios.randomness import stream, weighted
from scenarios.readers.any_file import Contents
from scenarios.readers.formats.job_table import job_fields
from scenarios.readers.formats.prices import Prices
from scenarios.readers.formats.requests import Trace
from scenarios.readers.job_log import COLUMNS, OPTIONAL, JobLog
from scenarios.schema.base import MAX_GPUS, MAX_TICKS
from scenarios.schema.jobs import Assumptions
from scenarios.schema.scenario import Scenario
from scenarios.tables.columns import key
from scenarios.units import DAY_S

Fields = dict[str, Any]
DRAWN_TEAM_SHARES = [0.4, 0.3, 0.2, 0.1]
MAX_TEAMS = 32  # the smallest beyond these share a seat
TICKS_S = (5, 15, 60, 300, 900, 1800, 3600, 7200, 21600)
MOST_TICKS = 12_000  # over the time in which jobs arrive
SPARE_TICKS = 3  # longer ticks round arrivals, and so drawn deadlines, later


def _with_seats(log: JobLog, workflows: list[int]) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The jobs with a seat as their team, each seat's label, and what was assumed."""
    given = [name for name in OPTIONAL if name in log.jobs and log.jobs[name].replace("", np.nan).notna().any()]
    jobs = log.jobs[[*COLUMNS, "depends_on", *given]].copy()
    notes = []
    if "nodes" in jobs:  # one node is the usual case, and nodes that share the GPUs unevenly are left open
        jobs["nodes"] = jobs.nodes.where((jobs.nodes >= 1) & (jobs.nodes % 1 == 0) & (jobs.gpus % jobs.nodes == 0))
    jobs["team"] = jobs.team.fillna("")
    if (jobs.team == "").all():
        rng = stream(0, "teams")
        drawn = {workflow: weighted(rng, DRAWN_TEAM_SHARES, 1.0) for workflow in dict.fromkeys(workflows)}
        jobs["team"] = [f"team {'ABCD'[drawn[workflow]]}" for workflow in workflows]
        notes.append("The log has no teams, so a seeded draw gives 40, 30, 20 and 10% of its workflows to four.")
    jobs["team"] = jobs.team.replace("", "no team")
    teams = (jobs.gpus * jobs.duration_s).groupby(jobs.team).sum().sort_values(ascending=False, kind="stable").index
    seats = {team: f"tenant_{min(rank, MAX_TEAMS - 1)}" for rank, team in enumerate(teams)}
    labels = {seat: str(team) for team, seat in seats.items()}
    if len(teams) > MAX_TEAMS:
        labels[f"tenant_{MAX_TEAMS - 1}"] = f"{len(teams) - MAX_TEAMS + 1} smaller teams"
        notes.append(f"The {len(teams) - MAX_TEAMS + 1} smallest teams share one seat.")
    if (split := (jobs.gpus > 1) & (jobs.gpus % 1 != 0)).any():
        jobs.loc[split, "gpus"] = np.ceil(jobs.gpus[split])
        notes.append(f"{split.sum():,} gangs of over one GPU are rounded up to whole GPUs.")
    return jobs.assign(team=jobs.team.map(seats), priority=jobs.priority.round()), labels, notes


def pool_name(written: object) -> str:
    """The longest known name within a site's own, such as A100 for `nvidia_a100-sxm4`. Empty if there is none."""
    text = key(str(written))
    return max(
        (name for name in GPUS if re.search(rf"{key(name)}(?!\d)", re.sub(r"(?<=00)(?=\d)", "-", text))),
        key=len,
        default="",
    )


def _nodes_by_type(jobs: pd.DataFrame, gpus: int, given: bool, notes: list[str]) -> list[Fields]:
    """A pool for each GPU type that jobs name, sized by their demand. Rewrites the jobs' types as pool names."""
    if "gpu_type" not in jobs:
        return list(nodes_of(gpus))
    written = jobs.gpu_type.fillna("")
    jobs["gpu_type"] = written.map({name: pool_name(name) for name in written.unique()})
    if strange := sorted(set(written[(jobs.gpu_type == "") & (written != "")])):
        notes.append(f"Jobs of GPU types that are not known here may use any pool: {', '.join(strange[:8])}.")
    typed = jobs[jobs.gpu_type != ""]
    demand = (typed.gpus * typed.duration_s.clip(lower=1)).groupby(typed.gpu_type).sum().sort_values(ascending=False)
    least = 8 * np.ceil(typed.groupby("gpu_type").gpus.max()[demand.index] / 8).astype(int)
    if len(demand):
        least.iloc[0] = max(
            least.iloc[0], math.ceil(jobs.gpus[jobs.gpu_type == ""].max() if len(typed) < len(jobs) else 0)
        )
    if len(demand) > 1 and given and least.sum() > gpus:
        notes.append(f"{gpus} GPUs are too few for a pool of each GPU type, so all jobs share one.")
        jobs["gpu_type"] = ""
        return list(nodes_of(gpus))
    if len(demand) < 2:
        return [{"gpu": name, **node_group} for name in demand.index for node_group in nodes_of(gpus)] or list(
            nodes_of(gpus)
        )
    sizes = least.copy()
    while (left := gpus - sizes.sum()) > 0:
        sizes[(demand / sizes).idxmax()] += min(left, 8)
    notes.append(f"The GPUs are split by demand into {', '.join(f'{n} {name}' for name, n in sizes.items())}.")
    return [{"gpu": name, **node_group} for name, size in sizes.items() for node_group in nodes_of(int(size))]


def _measured_window_s(jobs: pd.DataFrame, finish_s: "pd.Series[float]") -> float:
    """Utilisation is measured while work arrives, unless it comes more or less at once."""
    if jobs.arrival_s.max() < finish_s.max() / 4:
        return float(finish_s.max())
    return float(jobs.arrival_s.max())


def _tick_s(jobs: pd.DataFrame, window_s: float) -> int:
    """About a tenth of the median job, unless that makes too many ticks."""
    fine_enough_s = [tick_s for tick_s in TICKS_S if tick_s <= jobs.duration_s.median() / 10]
    shortest_s = max(max(fine_enough_s, default=TICKS_S[0]), window_s / MOST_TICKS)
    return next((tick_s for tick_s in TICKS_S if tick_s >= shortest_s), TICKS_S[-1])


def _last_deadline_s(
    jobs: pd.DataFrame, workflows: list[int], finish_s: "pd.Series[float]", tick_s: float, assumed: Assumptions
) -> float:
    """The latest that any job's deadline, given or drawn, can be and still matter."""
    opens_s = jobs.arrival_s.groupby(np.array(workflows)).transform("min")
    critical_path_s = finish_s + tick_s - opens_s
    latest_drawn_s = opens_s + assumed.deadline_factor[1] * critical_path_s + assumed.grace_s + tick_s
    # A far deadline need not be waited for: by this time one GPU could have done everything.
    all_done_s = finish_s.max() + (jobs.duration_s + tick_s).sum()
    return float(min(jobs.deadline_s.fillna(latest_drawn_s).max(), all_done_s))


def log_fields(log: JobLog, gpus: int | None, assumed: Assumptions) -> tuple[Fields, pd.DataFrame, list[str]]:
    """A scenario's fields apart from its jobs, the jobs, and notes. It lasts until every deadline has passed."""
    log.require_jobs()
    graph = analyse(list(zip(log.jobs["name"], log.jobs.depends_on)))
    jobs, labels, notes = _with_seats(log, graph.workflow)
    finish_s = pd.Series(graph.earliest_finish_s(jobs.arrival_s.tolist(), jobs.duration_s.tolist()), jobs.index)
    window_s = _measured_window_s(jobs, finish_s)
    tick_s = _tick_s(jobs, window_s)
    end_s = _last_deadline_s(jobs, graph.workflow, finish_s, tick_s, assumed)
    ticks = math.ceil(end_s / tick_s) + 1
    if ticks > MAX_TICKS:
        raise InputError(f"{log.path}: its times span {end_s / DAY_S:,.0f} days, past the limit of {MAX_TICKS:,} ticks")
    sized = gpus is not None
    if gpus is None:
        mean_gpus = (jobs.gpus * jobs.duration_s).sum() / max(window_s, tick_s)
        gpus = min(8 * math.ceil(max(mean_gpus, jobs.gpus.max()) / 8), MAX_GPUS)
        notes.append(f"The cluster has {gpus:,} GPUs, enough for the mean demand; set yours with --gpus.")
    given = (jobs.value * 3600 / (jobs.gpus * jobs.duration_s)).replace(np.inf, np.nan).dropna()
    fields = {
        "version": 1,
        "name": log.path.stem,
        "description": f"{len(jobs):,} jobs from {log.path.name}",
        "tick_s": tick_s,
        "ticks": ticks,
        "measured_ticks": max(math.ceil(window_s / tick_s), 1),
        "nodes": _nodes_by_type(jobs, gpus, sized, notes),
        "facility": {"electricity_per_kwh": 0},
        # The cluster is already paid for, so an idle GPU is free.
        "market": {
            "reserve": 0,
            "posted_price": round(0.4 * (given.median() if len(given) else assumed.value_per_gpu_hour), 4),
        },
        # A recorded run time already holds whatever its placement cost, so spanning nodes adds nothing.
        "job_rules": {"checkpoint_s": 3600, "restart_s": min(tick_s, 300), "miss_penalty": 0.3, "span_speed": 1},
        "assumptions": assumed.model_dump(mode="json"),
        "seats": {seat: {"label": label, "budget": 1e12, "strategy": "truthful"} for seat, label in labels.items()},
    }
    return json.loads(json.dumps(fields)), jobs, [row_count_note(log), *log.notes, *notes]


def _reticked(fields: Fields, tick_s: object) -> Fields:
    """The same span of time in ticks of another length."""
    checked_s = validate(Scenario, {"tick_s": tick_s, "seats": fields["seats"]}, "--set").tick_s
    scale = fields["tick_s"] / checked_s
    return fields | {
        "ticks": math.ceil(fields["ticks"] * scale) + SPARE_TICKS,
        "measured_ticks": math.ceil(fields["measured_ticks"] * scale),
    }


def log_scenario(log: JobLog, gpus: int | None, overrides: Fields) -> tuple[Scenario, list[str]]:
    """A scenario that plays the whole log, and notes on what it assumes."""
    prefix = "assumptions."
    assumed = {key.removeprefix(prefix): value for key, value in overrides.items() if key.startswith(prefix)}
    fields, jobs, notes = log_fields(log, gpus, validate(Assumptions, assumed, "assumptions"))
    if "tick_s" in overrides:
        fields = _reticked(fields, overrides["tick_s"])
    scenario = build(fields | {"jobs": job_fields(jobs)}, str(log.path), overrides)
    return scenario, notes + scenario.drawn_notes


def row_count_note(contents: JobLog | Trace) -> str:
    """A sentence on the rows that were kept and dropped, and the columns that were ignored."""
    dropped = ", ".join(f"{count:,} ({reason})" for reason, count in contents.dropped.items())
    note = f"Kept {contents.rows - contents.dropped.total():,} of {contents.rows:,} rows."
    if dropped:
        note += f" Dropped {dropped}."
    if contents.ignored:
        note += f" Ignored the columns {', '.join(contents.ignored)}."
    return note


def trace_overrides(trace: Trace, scenario: Scenario) -> Fields:
    """What makes the scenario's first service play the whole trace."""
    seat = next((name for name, spec in scenario.seats.items() if spec.service), None)
    if seat is None:
        raise InputError(f"{scenario.source} has no service to send the requests to")
    ticks = int((trace.requests[-1][0] + 60) // scenario.tick_s) + 1  # a minute more lets the last ones finish
    return {f"seats.{seat}.service.{key}": value for key, value in trace.service_fields.items()} | {"ticks": ticks}


def write_scenario(contents: Contents, path: Path, gpus: int | None) -> list[str]:
    """An editable YAML file, with long lists in a CSV beside it. Returns what was assumed."""
    notes: list[str] = []
    table = None
    beside = path.with_suffix(".jobs.csv" if isinstance(contents, JobLog) else ".requests.csv")
    if isinstance(contents, JobLog):
        fields, jobs, notes = log_fields(contents, gpus, Assumptions())
        notes += build(fields | {"jobs": job_fields(jobs)}, str(contents.path)).drawn_notes
        table = _job_table(jobs)
        fields["jobs"] = beside.name
    elif isinstance(contents, Trace):
        table = pd.DataFrame(contents.requests, columns=["arrival_s", "prompt_tokens", "output_tokens"])
        ticks = trace_overrides(contents, load("static_workload"))["ticks"]
        if contents.blocks:
            notes.append("Prefix blocks are not written; name the original as the trace to use them.")
        seat = {"budget": 1e9, "service": {"trace": beside.name}}
        fields = {"version": 1, "extends": "static_workload", "description": "A request trace", "ticks": ticks}
        fields["seats"] = {"tenant_0": seat}
    elif isinstance(contents, Prices):
        fields = {"version": 1, "extends": "baseline", "description": "AWS spot prices as the reserve"}
        fields["market"] = {"reserve": contents.signal}
    else:
        raise InputError(f"a file of kind {contents.kind} holds nothing to play, so no scenario was written")
    for taken in (path, beside):
        if taken.is_file():
            raise InputError(f"{taken} exists and may hold your edits; remove it or choose another name")
        check_file(taken)
    _write(fields, table, path, beside)
    return notes


def _write(fields: Fields, table: pd.DataFrame | None, path: Path, beside: Path) -> None:
    writer = YAML()
    text = io.StringIO()
    writer.default_flow_style = None
    writer.dump(fields, text)
    if table is not None:
        write_output(beside, to_csv(table))
    write_output(path, text.getvalue())


def _job_table(jobs: pd.DataFrame) -> pd.DataFrame:
    parents = jobs.depends_on.map(lambda names: json.dumps(names, ensure_ascii=False) if names else "")
    return jobs.assign(depends_on=parents).rename(columns={"team": "seat"})


def write_log_scenario(scenario: Scenario, path: Path) -> None:
    """One that was made from a log, with its jobs in a CSV beside it."""
    beside = path.with_suffix(".jobs.csv")
    fields = scenario.model_dump(mode="json", exclude_defaults=True, exclude={"jobs"})
    jobs = pd.DataFrame([vars(job) | {"gpu_type": "".join(job.gpu_types[:1])} for job in scenario.jobs])
    table = _job_table(jobs[[*(name.replace("team", "seat") for name in COLUMNS), "depends_on", *OPTIONAL]])
    _write({**fields, "version": 2, "jobs": beside.name}, table, path, beside)
