"""networkx as the way in and out, and what the flagship draws."""

import networkx as nx
import pytest

from agents import Match, play
from agents.analysis.field import alike_seats
from market_env.serving.request_level import RequestLevel
from scenarios import InputError, load


def diamond(**fields):
    graph = nx.DiGraph([("a", "long"), ("a", "short"), ("long", "z"), ("short", "z")])
    for name in graph:
        graph.nodes[name].update(gpus=1, duration_s=7200 if name == "long" else 3600, **fields)
    return graph


def test_a_graph_comes_back_with_its_edges_and_shows_its_slack_and_critical_path():
    match = Match("tiny", overrides={"jobs": diamond(value=50, deadline_s=36_000)})
    live = match.view("tenant_0").job_graph()
    assert dict(live.nodes(data="critical")) == {"a": True, "long": True, "short": False, "z": True}
    assert dict(live.nodes(data="slack_s")) == {"a": 21_600, "long": 21_600, "short": 25_200, "z": 21_600}
    assert set(match.run(1).job_graph()) == {"long", "short", "z"}
    assert set(match.run().result().job_graph().edges) == set(diamond().edges)


def test_a_cycle_is_refused_by_naming_it():
    graph = diamond()
    graph.add_edge("z", "long")
    for overrides in ({"jobs": graph}, {"seats.tenant_0.arrivals": [{"gpus": 4, "graphs": [graph]}]}):
        with pytest.raises(InputError, match=r"long.*z|z.*long"):
            load("tiny", overrides)


def test_workflows_are_drawn_from_given_graphs_at_the_load_that_is_asked_for():
    arrivals = [{"gpus": 6, "graphs": [diamond()]}]
    scenario = load(
        "tiny", {"jobs": [], "ticks": 3000, "seats.tenant_0.arrivals": arrivals, "seats.tenant_0.strategy": "noop"}
    )
    result = play(scenario, record=False)
    graph = result.job_graph().subgraph(result.jobs.job[result.jobs.arrival_s > 0])
    assert all(nx.is_isomorphic(graph.subgraph(names), diamond()) for names in nx.weakly_connected_components(graph))
    assert result.summary["jobs"]["gpu_hours"] / 3000 == pytest.approx(6, rel=0.08)


def test_a_day_of_the_flagship_has_many_shapes_alike_seats_and_no_unfinished_work():
    result = play("open_market", record=False)
    graph = result.job_graph().subgraph(result.jobs.job[result.jobs.arrival_s > 0])
    shapes = []
    for names in nx.weakly_connected_components(graph):
        if not any(nx.is_isomorphic(graph.subgraph(names), shape) for shape in shapes):
            shapes.append(graph.subgraph(names))
    assert len(shapes) >= 12 and len(alike_seats(result.scenario, "tenant_0")) == 9
    assert result.summary["jobs"]["unfinished"] == 0
    assert set(result.jobs.status[result.jobs.deadline_s > 86_400]) == set()


def test_a_block_is_a_pod_of_whole_nodes():
    result = Match("open_market").run(40).result()
    there = result.nodes[result.nodes.node.between(9, 28) & ~result.nodes.absent].groupby("tick").size()
    assert set(there % 4) == {0}


def test_a_users_backend_sets_how_long_a_batch_job_takes():
    class Halved(RequestLevel):
        def advance(self, replica, replicas, speed, seconds):
            super().advance(replica, replicas, speed / 2, seconds)

    jobs = [{"name": "score", "gpus": 1, "batch": {"requests": 3000}, "deadline_s": 9000, "value": 9}]
    usual, slow = (
        Match("tiny", overrides={"jobs": jobs}, serving_backend=backend).view("tenant_0").jobs[0].remaining_s
        for backend in (RequestLevel, Halved)
    )
    assert slow == pytest.approx(2 * usual, rel=0.1)
