"""A seat's jobs, over time and as a graph."""

from typing import TYPE_CHECKING

import networkx as nx
from matplotlib.patches import Patch

from market_env.plots.style import STATUS_COLOURS, Picture, clock, figure
from market_env.plots.tables import Tables
from scenarios.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_JOBS = 60


def _first_jobs(tables: Tables, seat: str | None) -> tuple["nx.DiGraph[str]", str]:
    owners = set(tables.jobs.seat)
    seat = seat or next((name for name in tables.scenario.seats if name in owners), None)
    graph = tables.job_graph(seat)
    if not graph:
        raise InputError(f"{seat or tables.scenario.name} has no jobs to plot")
    shown = list(graph)[:MOST_JOBS]
    title = f"{seat}'s jobs"
    if len(graph) > MOST_JOBS:
        title += f" (the first {MOST_JOBS} of {len(graph):,})"
    graph.remove_nodes_from(list(graph)[len(shown) :])
    return graph, title


def _status_legend(panel: "Axes", *more: object) -> None:
    patches = [Patch(color=colour, label=status) for status, colour in STATUS_COLOURS.items()]
    panel.legend(handles=[*patches, *more], loc="upper left", bbox_to_anchor=(1, 1))


def gantt(tables: Tables, seat: str | None = None) -> Picture:
    graph, title = _first_jobs(tables, seat)
    jobs = [graph.nodes[name] for name in graph]
    end_s = tables.summary["ticks"] * tables.scenario.tick_s
    end_s = min(end_s, 1.03 * max(job["deadline_s"] for job in jobs)) or tables.scenario.tick_s
    unit, unit_s = clock(end_s)
    runs = tables.runs[tables.runs.job.isin(list(graph))]
    with figure(size=(9, max(1.2 + 0.13 * len(jobs), 2.2))) as (picture, (panel,)):
        for row, job in enumerate(jobs):
            job_runs = runs[runs.job == job["job"]]
            colour = STATUS_COLOURS[job["status"]]
            panel.hlines(row, job["arrival_s"] / unit_s, job["deadline_s"] / unit_s, color=colour, lw=0.7)
            spans = list(zip(job_runs.from_s / unit_s, (job_runs.to_s - job_runs.from_s) / unit_s))
            panel.broken_barh(spans, (row - 0.35, 0.7), color=colour, lw=0.3)
        deadlines = [job["deadline_s"] / unit_s for job in jobs]
        marks = panel.plot(deadlines, range(len(jobs)), "|", color="#333333", label="deadline")
        panel.set_yticks(range(len(jobs)), [f"{job['job'][:24]} ({job['gpus']:g})" for job in jobs], fontsize=7)
        panel.set(title=title, xlabel=unit, ylabel="job (GPUs)", xlim=(0, end_s / unit_s), ylim=(len(jobs), -1))
        panel.grid(False, axis="y")
        _status_legend(panel, *marks)
    return picture


def graph(tables: Tables, seat: str | None = None) -> Picture:
    """Workflows run left to right, and are laid out like words on a page."""
    jobs, title = _first_jobs(tables, seat)
    places: dict[str, tuple[float, float]] = {}
    x = 0
    y = 0.0
    line_height = 0.0
    for members in nx.weakly_connected_components(jobs):
        layers = [sorted(layer) for layer in nx.topological_generations(jobs.subgraph(members))]
        height = max(map(len, layers))
        if x and x + len(layers) > 12:
            x = 0
            y = y + line_height
            line_height = 0
        for depth, layer in enumerate(layers):
            places |= {name: (x + depth, y + (height - len(layer)) / 2 + i) for i, name in enumerate(layer)}
        x = x + len(layers)
        line_height = max(line_height, height)
    with figure(size=(9, min(max(0.8 + 0.5 * (y + line_height), 2), 14))) as (picture, (panel,)):
        colours = [STATUS_COLOURS[jobs.nodes[name]["status"]] for name in jobs]
        sizes = [30 + 25 * min(jobs.nodes[name]["gpus"], 16) for name in jobs]
        nx.draw_networkx(
            jobs, places, ax=panel, node_color=colours, node_size=sizes, edge_color="#888888", with_labels=False
        )
        for name, place in places.items():
            panel.annotate(name[:14], place, (0, -17), textcoords="offset points", ha="center", fontsize=6.5)
        panel.set(title=f"{title}, sized by their gangs", ylim=(y + line_height - 0.3, -0.6))
        panel.axis("off")
        _status_legend(panel)
    return picture
