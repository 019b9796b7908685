"""Job graphs: WfCommons and Pegasus DAX workflows, and graphs as node-link JSON, GraphML or DOT."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import networkx as nx

from scenarios.errors import InputError
from scenarios.readers.dot import graph_start, parse_dot
from scenarios.readers.formats.job_table import read_job_table
from scenarios.readers.job_log import JobLog
from scenarios.readers.source import Source
from scenarios.tables.graph_nodes import Nodes, node_table
from scenarios.tables.job_columns import GRAPH_NAMES, find_columns


def read(source: Source) -> JobLog | None:
    """The graph's jobs, or None if the file is not a graph."""
    if source.sheets is None and graph_start(source.text) is not None:
        nodes, edges = parse_dot(source.text, source.path)
        return _graph_log(source, "dot", list(nodes.items()), edges)
    if source.start.startswith("<"):
        if "<!ENTITY" in source.text:
            raise InputError(f"{source.path}: XML entities can expand without limit, and are not read")
        return read_dax(source) if "<adag" in source.start else read_graphml(source)
    if "workflow" not in source.document and "nodes" not in source.document:
        return None
    try:
        return read_wfcommons(source) if "workflow" in source.document else read_node_link(source)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{source.path}: a part of the graph is missing or of the wrong type: {error}") from None


def _graph_log(source: Source, kind: str, nodes: Nodes, edges: Iterable[Any]) -> JobLog:
    path = source.path
    parents: dict[str, list[str]] = {str(name): [] for name, _ in nodes}
    for name, count in Counter(str(name) for name, _ in nodes).most_common(1):
        if count > 1:
            raise InputError(f"{path}: {count} tasks are named {name!r}")
    for parent, child, *_ in edges:
        if str(child) not in parents:
            raise InputError(f"{path}: an edge leads to {child!r}, which is not a node")
        parents[str(child)].append(str(parent))
    attributes = node_table(path, nodes, source.clock)
    columns = {ours: name for ours, name in find_columns(attributes, source.columns, GRAPH_NAMES).items() if name}
    if "duration" not in columns:
        advice = f"give each a duration_s{attributes.or_give('--column duration=NAME')}"
        raise InputError(f"{path}: no node has a run time; {advice}")
    # The graph itself gives each task's name and parents.
    columns |= {"name": "node's name", "depends_on": "node's parents", "gpus": columns.get("gpus", "gpus")}
    rows = [
        (name, {"node's name": name, "node's parents": parents[str(name)] or None, columns["gpus"]: 1} | _given(stated))
        for name, stated in nodes
    ]
    log = read_job_table(node_table(path, rows, source.clock), columns)
    log.ignored = sorted(name for name in log.ignored if name != "id")
    log.kind = kind
    log.notes = ["A task that names no GPUs is assumed to take one."]
    if len(log.jobs):
        log.figures = {"edges": 0, "critical_path_s": float(log.jobs.duration_s.max())} | log.figures
    return log


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def read_wfcommons(source: Source) -> JobLog:
    """WfFormat 1.5, or the earlier versions that keep run times with the tasks."""
    path = source.path
    workflow = source.document["workflow"]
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
    return _graph_log(source, "wfcommons", nodes, edges)


def read_dax(source: Source) -> JobLog:
    """A job's run time is its `runtime`, or the profile of that key."""
    try:
        root = fromstring(source.text.lstrip())
    except ParseError as error:
        raise InputError(f"{source.path}: not valid Pegasus DAX: {error}") from None
    nodes: list[tuple[Any, Mapping[str, Any]]] = [
        (job.get("id"), {profile.get("key", ""): profile.text for profile in job.findall("{*}profile")} | job.attrib)
        for job in root.findall("{*}job")
    ]
    edges = [(parent.get("ref"), child.get("ref")) for child in root.findall("{*}child") for parent in child]
    return _graph_log(source, "pegasus_dax", nodes, edges)


def read_node_link(source: Source) -> JobLog:
    """A graph as networkx writes it in JSON."""
    document, path = source.document, source.path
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
    return _graph_log(source, "node_link", [(node["id"], node) for node in document["nodes"]], edges)


def read_graphml(source: Source) -> JobLog:
    """A directed graph in GraphML."""
    path = source.path
    try:
        graph = nx.parse_graphml(source.text)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(f"{path}: not valid GraphML: {error}") from None
    if not graph.is_directed():
        raise InputError(f"{path}: the graph is undirected, so it does not say which job comes first")
    defaults = graph.graph.get("node_default", {})
    return _graph_log(
        source, "graphml", [(name, defaults | attributes) for name, attributes in graph.nodes(data=True)], graph.edges
    )
