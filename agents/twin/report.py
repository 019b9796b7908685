"""The page that sets a twin's waits beside the recorded ones."""

from pathlib import Path

import numpy as np
import pandas as pd

from agents.twin.fitting import Twin
from market_env.plots.page import write_page
from market_env.plots.style import Picture, figure
from scenarios.files import to_csv
from scenarios.from_data import write_log_scenario
from scenarios.outputs import write_output
from scenarios.units import HOUR_S, WEEK_S

SIDES = {"recorded": "recorded_wait_s", "simulated": "wait_s"}
MOST_TEAMS = 12  # in the picture


def waits_by(twin: Twin, grouping: str) -> pd.DataFrame:
    """Mean waits by week, team or job size, or overall."""
    jobs = twin.jobs.dropna(subset="recorded_wait_s")
    labels = {seat: spec.label or seat for seat, spec in twin.scenario.seats.items()}
    groups = {
        "jobs": pd.Series("all", jobs.index),
        "week": (jobs.ready_s // WEEK_S + 1).astype(int),
        "team": jobs.seat.map(labels),
        "GPUs, up to": (2 ** np.ceil(np.log2(jobs.gpus.clip(lower=1)))).astype(int),
    }[grouping].rename(grouping)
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
            panel.tick_params(axis="x", rotation=60 * (grouping == "team"))
            panel.set(
                title=f"Mean wait by {grouping.replace('GPUs, up to', 'job size')}", xlabel=grouping, ylabel="hours"
            )
    return picture


def verdict(twin: Twin) -> str:
    """Whether the twin fits, and if not why, in words."""
    agreement = twin.agreement
    what = f"{twin.policy} on {agreement.gpus:,} GPUs"
    if agreement.reasons:
        return f"The twin does not fit, even as {what}. {' '.join(agreement.reasons)}"
    weekly = (
        ""
        if agreement.weekly_correlation is None
        else f" Weekly mean waits correlate at {agreement.weekly_correlation:.2f}."
    )
    return f"The twin fits: {what} gives the waits that were recorded.{weekly}"


def what_was_fitted(twin: Twin) -> list[str]:
    """Sentences on what was fitted, and what is not modelled."""
    fitted = twin.fitted
    outages = ", ".join(
        f"day {start / 86400:.1f} for {(end - start) / HOUR_S:.0f} h" for start, end in fitted.get("outages_s", ())
    )
    size = f", {fitted['nodes']} nodes of {fitted['gpus_per_node']} GPUs" if "nodes" in fitted else ""
    lines = [
        f"Fitted to the log: the policy{size}, and outages ({outages or 'none'})." if fitted else "Nothing was fitted."
    ]
    if twin.not_modelled:
        lines.append(f"Not modelled: {', '.join(twin.not_modelled)}.")
    return lines + twin.notes


def write_report(twin: Twin, folder: Path) -> Path:
    """Write the waits, the scenario and the page, and return the page's path."""
    waits = twin.jobs[["job", "recorded_wait_s", "wait_s"]].rename(columns={"wait_s": "simulated_wait_s"})
    write_output(folder / "waits.csv", to_csv(waits.round(3)))
    write_log_scenario(twin.scenario, folder / "scenario.yaml")
    sections: dict[str, list[object]] = {
        "": [verdict(twin), waits_plot(twin), waits_by(twin, "jobs"), what_was_fitted(twin)]
    }
    sections |= {
        f"By {name}": [waits_by(twin, by)]
        for name, by in (("week", "week"), ("team", "team"), ("job size", "GPUs, up to"))
    }
    write_page(folder / "report.html", f"A twin of {twin.scenario.name}", sections)
    return folder / "report.html"
