"""Job graphs: WfCommons and Pegasus DAX workflows, and graphs as node-link JSON, GraphML or DOT."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import networkx as nx

from scenarios.errors import InputError
from scenarios.readers.dot import is_dot, parse_dot
from scenarios.readers.formats.job_table import NAMES, read_job_table
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import Source
from scenarios.readers.table.columns import key
from scenarios.readers.table.times import Table

RANK = 20
DURATIONS = (*NAMES["duration"], "runtimeInSeconds", "weight")


def read(source: Source) -> JobLog | None:
    """The graph's jobs, or None if the file is not a graph."""
    document, path = source.document, source.path
    if is_dot(source.start):
        nodes, edges = parse_dot(source.text, path)
        return _graph_log(path, "dot", list(nodes.items()), edges)
    if source.start.startswith("<"):
        if "<!ENTITY" in source.text:
            raise InputError(f"{path}: XML entities can expand without limit, and are not read")
        return (read_dax if "<adag" in source.start else read_graphml)(source.text, path)
    if "workflow" not in document and "nodes" not in document:
        return None
    try:
        return (read_wfcommons if "workflow" in document else read_node_link)(document, path)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: a part of the graph is missing or of the wrong type: {error}") from None


def _graph_log(path: Path, kind: str, nodes: list[tuple[Any, Mapping[str, Any]]], edges: Iterable[Any]) -> JobLog:
    """Nodes become the rows of a job table, so that their attributes are read as its columns are."""
    parents: dict[str, list[str]] = {str(name): [] for name, _ in nodes}
    for name, count in Counter(str(name) for name, _ in nodes).most_common(1):
        if count > 1:
            raise InputError(f"{path}: {count} tasks are named {name!r}")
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
    read_keys = {key(name) for name in ("id", found["gpus"] or "", *extra.values())}
    log.ignored = sorted({str(name) for _, fields in nodes for name in fields if key(str(name)) not in read_keys})
    log.kind = kind
    log.notes = ["A task that names no GPUs is assumed to take one."]
    if len(log.jobs):
        log.figures = {"edges": 0, "critical_path_s": float(log.jobs.duration_s.max())} | log.figures
    return log


def read_wfcommons(document: Any, path: Path) -> JobLog:
    """WfFormat 1.5, or the earlier versions that keep run times with the tasks."""
    workflow = document["workflow"]
    tasks = (
        workflow["specification"]["tasks"] if "specification" in workflow else workflow.get("tasks") or workflow["jobs"]
    )
    # Earlier versions refer to a task by its name, which only its id makes unique.
    by = "id" if "specification" in workflow or len({task["name"] for task in tasks}) < len(tasks) else "name"
    by = by if all(by in task for task in tasks) else "name"
    runs = {task[by]: task for task in workflow.get("execution", {}).get("tasks", tasks)}
    nodes: list[tuple[Any, Mapping[str, Any]]] = [
        (task[by], {"duration_s": (run := runs.get(task[by], {})).get("runtimeInSeconds", run.get("runtime"))})
        for task in tasks
    ]
    meanings: dict[Any, set[Any]] = {}
    for task in tasks:
        for spelling in (task.get("name"), task.get("id")):
            meanings.setdefault(spelling, set()).add(task[by])

    def meant(name: Any) -> Any:
        options = {name} if name in runs else meanings.get(name, {name})
        if len(options) > 1:
            raise InputError(f"{path}: an edge names {name!r}, and {len(options)} tasks have that name")
        return next(iter(options))

    edges = [(meant(parent), task[by]) for task in tasks for parent in task.get("parents", [])]
    edges += [(task[by], meant(child)) for task in tasks for child in task.get("children", [])]
    return _graph_log(path, "wfcommons", nodes, edges)


def read_dax(text: str, path: Path) -> JobLog:
    """A job's run time is its `runtime`, or the profile of that key."""
    try:
        root = fromstring(text.lstrip())
    except ParseError as error:
        raise InputError(f"{path}: not valid Pegasus DAX: {error}") from None
    nodes: list[tuple[Any, Mapping[str, Any]]] = [
        (job.get("id"), {profile.get("key", ""): profile.text for profile in job.findall("{*}profile")} | job.attrib)
        for job in root.findall("{*}job")
    ]
    edges = [(parent.get("ref"), child.get("ref")) for child in root.findall("{*}child") for parent in child]
    return _graph_log(path, "pegasus_dax", nodes, edges)


def read_node_link(document: Any, path: Path) -> JobLog:
    """A graph as networkx writes it in JSON."""
    if not document.get("directed", True):
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    edges = [(edge["source"], edge["target"]) for edge in document.get("edges", document.get("links", []))]
    edges += [
        (node["id"], successor["id"])
        for node, after in zip(document["nodes"], document.get("adjacency", []))
        for successor in after
    ]
    known = {"nodes", "graph", "edges", "links", "adjacency"}
    for name, value in document.items():
        if name not in known and isinstance(value, list) and not edges:
            raise InputError(f"{path}: found no edges; if {name!r} holds them, name it edges")
    return _graph_log(path, "node_link", [(node["id"], node) for node in document["nodes"]], edges)


def read_graphml(text: str, path: Path) -> JobLog:
    """A directed graph in GraphML."""
    try:
        graph = nx.parse_graphml(text)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid GraphML: {error}") from None
    if not graph.is_directed():
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    defaults = graph.graph.get("node_default", {})
    return _graph_log(
        path, "graphml", [(name, defaults | attributes) for name, attributes in graph.nodes(data=True)], graph.edges
    )
