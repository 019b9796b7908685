"""Job graphs: WfCommons workflows, and networkx graphs as node-link JSON or GraphML."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from scenarios.errors import InputError
from scenarios.readers.job_log import JobLog
from scenarios.readers.job_table import NAMES, read_job_table
from scenarios.readers.table import Table, key

DURATIONS = (*NAMES["duration"], "runtimeInSeconds", "weight")


def _graph_log(path: Path, kind: str, nodes: list[tuple[Any, Mapping[str, Any]]], edges: Iterable[Any]) -> JobLog:
    """Nodes become the rows of a job table, so that their attributes are read as its columns are."""
    parents: dict[str, list[str]] = {str(name): [] for name, _ in nodes}
    for parent, child, *_ in edges:
        if str(child) not in parents:
            raise InputError(f"{path}: an edge leads to {child!r}, which is not a node")
        parents[str(child)].append(str(parent))
    keyed = [{key(str(name)): value for name, value in fields.items() if value is not None} for _, fields in nodes]
    used = {name for fields in keyed for name in fields}
    known = NAMES | {"duration": DURATIONS}
    found = {ours: next((name for name in known[ours] if key(name) in used), None) for ours in known}
    if not found["duration"]:
        raise InputError(f"{path}: no node has a run time; give each a duration_s")
    extra = {ours: name for ours, name in found.items() if name and ours not in ("name", "depends_on", "gpus")}
    rows = {
        number: [
            str(name),
            json.dumps(parents[str(name)]) if parents[str(name)] else "",
            str(fields.get(key(found["gpus"] or "gpus"), 1)),
            *(str(fields.get(key(column), "")) for column in extra.values()),
        ]
        for number, ((name, _), fields) in enumerate(zip(nodes, keyed), 1)
    }
    log = read_job_table(Table(path, ["name", "depends_on", "gpus", *extra.values()], rows, ",", "node"), extra)
    log.kind, log.notes = kind, ["A task that names no GPUs is assumed to take one."]
    if len(log.jobs):
        log.figures = {"edges": 0, "critical_path_s": float(log.jobs.duration_s.max())} | log.figures
    return log


def read_wfcommons(document: Any, path: Path) -> JobLog:
    """WfFormat 1.5, or the earlier versions that keep run times with the tasks."""
    workflow = document["workflow"]
    tasks = (
        workflow["specification"]["tasks"] if "specification" in workflow else workflow.get("tasks") or workflow["jobs"]
    )
    by = "id" if "specification" in workflow else "name"
    runs = {task[by]: task for task in workflow.get("execution", {}).get("tasks", tasks)}
    nodes: list[tuple[Any, Mapping[str, Any]]] = [
        (task[by], {"duration_s": (run := runs.get(task[by], {})).get("runtimeInSeconds", run.get("runtime"))})
        for task in tasks
    ]
    edges = [(parent, task[by]) for task in tasks for parent in task.get("parents", [])]
    edges += [(task[by], child) for task in tasks for child in task.get("children", [])]
    return _graph_log(path, "wfcommons", nodes, edges)


def read_node_link(document: Any, path: Path) -> JobLog:
    if not document.get("directed", True):
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    edges = [(edge["source"], edge["target"]) for edge in document.get("edges", document.get("links", []))]
    return _graph_log(path, "node_link", [(node["id"], node) for node in document["nodes"]], edges)


def read_graphml(text: str, path: Path) -> JobLog:
    try:
        graph = nx.parse_graphml(text)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid GraphML: {error}") from None
    if not graph.is_directed():
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    defaults = graph.graph.get("node_default", {})
    return _graph_log(path, "graphml", [(name, defaults | own) for name, own in graph.nodes(data=True)], graph.edges)
