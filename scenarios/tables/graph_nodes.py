"""A graph's nodes as the rows of a table, so that their attributes are read as a job table's columns are."""

import difflib
import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scenarios.tables.columns import key
from scenarios.tables.job_columns import GRAPH_NAMES, find_columns
from scenarios.tables.sheets import cell_text
from scenarios.tables.times import Clock, Table

Nodes = Sequence[tuple[Any, Mapping[str, Any]]]  # each with its attributes
# By our column, the job's field that it fills.
LENGTHS = {"duration": "duration_s", "time_limit": "time_limit_s", "recorded_wait": "recorded_wait_s"}
MOMENTS = {"submit": "arrival_s", "deadline": "deadline_s"}
NUMBERS = {"gpus": "gpus", "value": "value", "priority": "priority", "nodes": "nodes"}


def node_table(path: Path, nodes: Nodes, clock: Clock | None = None) -> Table:
    """A row for each node, and a column for each attribute."""
    header = {key(str(name)): str(name) for _, attributes in nodes for name in attributes}
    rows = {}
    for number, (_, attributes) in enumerate(nodes, 1):
        by_key = {key(str(name)): value for name, value in attributes.items()}
        rows[number] = [cell_text(by_key.get(column)) for column in header]
    return Table(path, list(header.values()), rows, ",", "node", clock)


def node_fields(graph: Any, known: Collection[str]) -> list[dict[str, Any]]:
    """Each node of a networkx DiGraph as a job's fields, of which `known` has the names.

    An attribute may go by any name that it could have in a file. The others, such as a colour, are left out and
    logged. Raises ValueError for an undirected graph, and for an attribute that looks like a misspelt field.
    """
    if not graph.is_directed():
        raise ValueError("the graph has no directions; use a networkx DiGraph, with edges from parent to child")
    nodes = [(node, graph.graph.get("node_default", {}) | attributes) for node, attributes in graph.nodes(data=True)]
    table = node_table(Path("the graph"), nodes)
    read = _read_columns(table, known)
    ignored = [name for name in table.ignored() if name not in known]
    for attribute in ignored:
        if meant := difflib.get_close_matches(attribute, known, n=1, cutoff=0.8):
            raise ValueError(f"a node has the attribute {attribute!r}; did you mean {meant[0]!r}?")
    if ignored:
        logging.getLogger(__name__).warning("Ignored the graph's node attributes %s.", ", ".join(ignored))
    jobs = []
    for number, (node, attributes) in enumerate(nodes, 1):
        fields = {name: value for name, value in attributes.items() if name in known}
        fields |= {field: cells[number] for field, cells in read.items() if number in cells}
        jobs.append(fields | {"name": str(node), "depends_on": [str(parent) for parent in graph.pred[node]]})
    return jobs


def _read_columns(table: Table, known: Collection[str]) -> dict[str, dict[Any, Any]]:
    """By field and row, the values of the attributes that go by several names."""
    theirs = find_columns(table, {}, GRAPH_NAMES)
    read: dict[str, pd.Series[Any]] = {}
    for ours, field in (LENGTHS | MOMENTS | NUMBERS).items():
        name = theirs[ours]
        if name is None or field not in known:
            continue
        if ours in LENGTHS:
            read[field] = table.durations_s(name, table.unit_s(name))
        elif ours in MOMENTS:
            read[field] = table.times_s(name, table.unit_s(name))
        else:
            read[field] = table.numbers(name, -1e9)
    if "gpus" in read and theirs["workers"]:
        read["gpus"] = read["gpus"] * table.numbers(theirs["workers"]).fillna(1)
    if "gpu_types" in known and theirs["gpu_type"] not in (None, "gpu_types"):
        read["gpu_types"] = table.present(theirs["gpu_type"]).astype(object).map(lambda name: [name])
    return {field: cells.dropna().to_dict() for field, cells in read.items()}
