"""The page that sets a twin's waits beside the recorded ones."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.cluster_study.twin import diagnosis, hidden_limits, policies
from agents.cluster_study.twin.twin import Twin
from market_env.plots.page import write_page
from market_env.plots.style import Picture, figure
from scenarios.files import to_csv
from scenarios.from_data import write_log_scenario
from scenarios.outputs import write_output
from scenarios.units import DAY_S, HOUR_S, WEEK_S

SIDES = {"recorded": "recorded_wait_s", "simulated": "wait_s"}
TITLES = {"week": "Mean wait by week (shaded: held out)", "team": "By team", "GPUs, up to": "By job size"}
MOST_TEAMS = 12  # in the picture


def waits_by(twin: Twin, grouping: str) -> pd.DataFrame:
    """Mean waits by part, week, team or job size, or overall."""
    jobs = twin.jobs.dropna(subset="recorded_wait_s")
    is_held_out = jobs.ready_s >= (twin.split_s or np.inf)
    groupings: dict[str, pd.Series[Any]] = {
        "jobs": pd.Series("all", jobs.index),
        "part": is_held_out.map({False: "earlier", True: "later, held out"}),
        "week": (jobs.ready_s // WEEK_S + 1).astype(int),
        "team": jobs.seat.map(diagnosis.seat_labels(twin.scenario)),
        "GPUs, up to": diagnosis.size_classes(jobs.gpus),
    }
    groups = groupings[grouping].rename(grouping)
    table = pd.DataFrame({"count": jobs.groupby(groups).size()})
    for side, column in SIDES.items():
        table[f"{side} (h)"] = jobs[column].groupby(groups).mean() / HOUR_S
    for side, column in SIDES.items():
        table[f"over 1 h, {side} (%)"] = 100 * (jobs[column] > HOUR_S).groupby(groups).mean()
    return (table.sort_values("count", ascending=False) if grouping == "team" else table).reset_index()


def waits_plot(twin: Twin) -> Picture:
    """Recorded and simulated waits, side by side."""
    with figure(columns=2, rows=2, size=(10, 6)) as (picture, panels):
        for side, column in SIDES.items():
            hours = np.sort(twin.jobs[column].dropna().to_numpy()) / HOUR_S
            grid = np.geomspace(1 / 60, max(hours.max(), 1), 200)
            panels[0].plot(grid, 100 * (1 - np.searchsorted(hours, grid, "right") / len(hours)), label=side)
        panels[0].set(title="Jobs that wait longer than", xlabel="hours", ylabel="%", xscale="log")
        panels[0].xaxis.set_major_formatter("{x:g}")
        panels[0].legend()
        for panel, grouping in zip(panels[1:], ("week", "team", "GPUs, up to")):
            table = waits_by(twin, grouping)[: MOST_TEAMS if grouping == "team" else None]
            for offset, side in zip((-0.2, 0.2), SIDES):
                panel.bar(table.index + offset, table[f"{side} (h)"], 0.4)
            step = len(table) // 20 + 1
            panel.set_xticks(table.index[::step], [str(label)[:10] for label in table[grouping][::step]])
            if grouping == "team":
                panel.tick_params(axis="x", rotation=60)
            if grouping == "week" and twin.split_s is not None:
                panel.axvspan(
                    np.interp(twin.split_s / WEEK_S + 0.5, table.week, table.index),
                    len(table) - 0.5,
                    color="#8882",
                    zorder=0,
                )
            panel.set(title=TITLES[grouping], xlabel=grouping, ylabel="hours")
    return picture


def verdict(twin: Twin) -> str:
    """Whether the twin fits, and if not why, in words."""
    what = f"{twin.policy} on {twin.agreement.gpus:,} GPUs"
    if twin.reasons:
        sentence = f"The simulation does not fit your log, even as {what}. {' '.join(twin.reasons)}"
        if count := len(twin.scenario.site.near_misses):
            sentence += f" It keeps its near misses ({count}). `compare` and `capacity` answer only if those agree."
        return sentence
    sentence = f"The simulation fits your log: {what} gives the waits that were recorded."
    if twin.later:
        hours = [waits["mean_wait_s"] / HOUR_S for waits in (twin.later.simulated, twin.later.recorded)]
        sentence += f" On the days that were held out, its mean wait is {hours[0]:.2f} h against {hours[1]:.2f}."
    if alike := twin.scenario.site.alike_policies:
        sentence += f" The log cannot tell it from {', or '.join(map(policies.in_words, alike))}."
    return sentence


def what_was_fitted(twin: Twin) -> list[str]:
    """Sentences on what was fitted, and what was given."""
    fitted = twin.fitted
    if not fitted:
        return ["Nothing was fitted.", *twin.notes]
    part = "the log" if twin.split_s is None else f"the jobs that came in the first {twin.split_s / DAY_S:.1f} days"
    size = f", and the number of {fitted['gpus_per_node']}-GPU nodes" if "nodes" in fitted else ""
    lines = [f"Fitted to {part}: the policy{size}."]
    labels = diagnosis.seat_labels(twin.scenario)
    if limits := [hidden_limits.in_words(limit, labels) for limit in twin.scenario.site.limits]:
        lines.append(f"Limits that those jobs show: {'; '.join(limits)}.")
    outages = [f"day {start / DAY_S:.1f} for {(end - start) / HOUR_S:.0f} h" for start, end in fitted["outages_s"]]
    if outages:
        lines.append(
            f"Outages are inferred from the whole log, so any in the held-out days are given to the twin as facts, "
            f"and not predicted: {', '.join(outages)}."
        )
    return lines + twin.notes


def idle_sections(twin: Twin) -> dict[str, list[object]]:
    """For a twin that does not fit: who waited while GPUs stood idle."""
    if not twin.reasons:
        return {}
    jobs = diagnosis.idle_waits(twin.scenario, twin.jobs)
    groupings = [grouping for grouping in diagnosis.GROUPINGS if (jobs[grouping] != "").any()]
    return {"Who waited while GPUs stood idle": [diagnosis.idle_table(jobs, grouping) for grouping in groupings]}


def write_report(twin: Twin, folder: Path) -> Path:
    """Write the waits, the scenario and the page, and return the page's path."""
    waits = twin.jobs[["job", "recorded_wait_s", "wait_s"]].rename(columns={"wait_s": "simulated_wait_s"})
    write_output(folder / "waits.csv", to_csv(waits.round(3)))
    write_log_scenario(twin.scenario, folder / "scenario.yaml")
    sections: dict[str, list[object]] = {
        "": [verdict(twin), waits_plot(twin), waits_by(twin, "part"), what_was_fitted(twin)],
        **idle_sections(twin),
    }
    sections |= {
        f"By {name}": [waits_by(twin, by)]
        for name, by in (("week", "week"), ("team", "team"), ("job size", "GPUs, up to"))
    }
    write_page(folder / "report.html", f"A twin of {twin.scenario.name}", sections)
    return folder / "report.html"
