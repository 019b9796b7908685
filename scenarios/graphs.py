"""Job graphs: networkx checks and orders them once, and episodes work from the result."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from scenarios.errors import InputError


@dataclass(frozen=True)
class JobGraph:
    """Jobs by their position in the input."""

    order: list[int]  # parents before children
    parents: list[list[int]]
    workflow: list[int]  # connected jobs share a number

    def earliest_finish_s(self, release_s: Sequence[float], duration_s: Sequence[float]) -> list[float]:
        """When each job would end on a cluster without limits."""
        finish_s = [0.0] * len(self.order)
        for job in self.order:
            start_s = max([release_s[job], *(finish_s[parent] for parent in self.parents[job])])
            finish_s[job] = start_s + duration_s[job]
        return finish_s


def analyse(jobs: Sequence[tuple[str, Sequence[str]]]) -> JobGraph:
    """Order (name, parent names) pairs. Refuses a repeated name, a missing parent and a cycle."""
    position: dict[str, int] = {}
    for index, (name, _) in enumerate(jobs):
        if position.setdefault(name, index) != index:
            raise InputError(f"jobs.{name}: two jobs have this name")
    for name, depends_on in jobs:
        for parent in depends_on:
            if parent not in position:
                raise InputError(f"jobs.{name}.depends_on: there is no job {parent!r}")
    parents = [sorted({position[parent] for parent in depends_on}) for _, depends_on in jobs]
    workflow = list(range(len(jobs)))
    if not any(parents):
        return JobGraph(list(workflow), parents, workflow)

    import networkx as nx  # slow to import, and logs of independent jobs do without

    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(workflow)
    graph.add_edges_from((parent, job) for job in workflow for parent in parents[job])
    try:
        order = list(nx.lexicographical_topological_sort(graph))
    except nx.NetworkXUnfeasible:
        cycle = [jobs[edge[0]][0] for edge in nx.find_cycle(graph)]
        raise InputError(f"jobs.{cycle[0]}.depends_on: a cycle, {' -> '.join([*cycle[:8], cycle[0]])}") from None
    for members in nx.weakly_connected_components(graph):
        first = min(members)
        for job in members:
            workflow[job] = first
    return JobGraph(order, parents, workflow)


def jobs_of(given: Any, known: Collection[str]) -> Any:
    """A networkx graph's nodes as jobs with these fields. Anything else is returned as it is."""
    networkx = sys.modules.get("networkx")  # it is slow to import, and no graph can exist unless it has been
    if networkx is None or not isinstance(given, networkx.Graph):
        return given
    from scenarios.tables.graph_nodes import node_fields

    return node_fields(given, known)


@cache
def shape(jobs: int, fork: bool) -> JobGraph:
    """A chain, or a first job that forks into all the others but the last, which joins them."""
    names = [str(index) for index in range(jobs)]
    if not fork:
        return analyse([(name, names[max(index - 1, 0) : index]) for index, name in enumerate(names)])
    return analyse([(names[0], []), *((name, names[:1]) for name in names[1:-1]), (names[-1], names[1:-1])])
