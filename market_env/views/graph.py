"""A seat's unfinished jobs as a networkx graph. Nothing here runs unless someone asks for one."""

from collections.abc import Iterable
from typing import Any

TIE_S = 1e-6


def live_graph(jobs_by_seat: Iterable[tuple[str, Any]]) -> Any:
    """From pairs of a seat and its `JobView`s. Edges run from a job to those that wait for it.

    A node has the view's fields and `seat`. Its `slack_s` also counts the parents that it still waits for, and
    `critical` says whether it lies on the longest path that is left of its workflow.
    """
    import networkx as nx

    graph: Any = nx.DiGraph()
    for seat, jobs in jobs_by_seat:
        for job in jobs:
            graph.add_node(job.name, seat=seat, **job.fields())
    for name, node in graph.nodes(data=True):
        graph.add_edges_from([(parent, name) for parent in node["depends_on"] if parent in graph])

    order = list(nx.topological_sort(graph))
    runs_s = {name: node["remaining_s"] / max(node["speeds"]) for name, node in graph.nodes(data=True)}
    before_s = _longest_before(order, graph.pred, runs_s)
    after_s = _longest_before(order[::-1], graph.succ, runs_s)
    through_s = {name: before_s[name] + runs_s[name] + after_s[name] for name in order}
    for workflow in nx.weakly_connected_components(graph):
        longest_s = max([through_s[name] for name in workflow])
        for name in workflow:
            graph.nodes[name]["slack_s"] -= before_s[name]
            graph.nodes[name]["critical"] = through_s[name] >= longest_s - TIE_S
    return graph


def _longest_before(order: list[str], earlier: Any, runs_s: dict[str, float]) -> dict[str, float]:
    """For each job, the longest run of jobs that come before it in this order."""
    longest_s: dict[str, float] = {}
    for name in order:
        longest_s[name] = max([longest_s[other] + runs_s[other] for other in earlier[name]], default=0.0)
    return longest_s
