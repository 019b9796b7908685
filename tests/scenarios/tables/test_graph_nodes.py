from datetime import timedelta

import networkx as nx
import pytest

from agents import play
from scenarios import load
from scenarios.readers.any_file import read_job_log


def chain(**attributes):
    graph = nx.DiGraph([("a", "b")])
    nx.set_node_attributes(graph, dict.fromkeys(graph, attributes))
    return graph


@pytest.mark.parametrize(
    "attributes",
    [
        {"num_gpus": 2, "runtime": 600, "value_usd": 50},
        {"GPUs": 2, "Duration (min)": 10, "Value": 50},
        {"gpus_per_node": 1, "workers": 2, "elapsed": "10m", "value": 50},
        {"gpu_count": 2, "weight": 600.0, "value": 50},
    ],
)
def test_a_graph_is_read_as_its_file_is(attributes, tmp_path):
    nx.write_graphml(chain(**attributes), tmp_path / "a.graphml")
    for given in (chain(**attributes), tmp_path / "a.graphml"):
        scenario = load("tiny", {"seats.tenant_0.arrivals": [{"gpus": 4, "graphs": [given]}]})
        stages = scenario.seats["tenant_0"].arrivals[0].graphs[0]
        assert [(stage.gpus, stage.duration_s, stage.value) for stage in stages] == [(2, 600, 50)] * 2
    listed = load("tiny", {"jobs": chain(**attributes)}).jobs
    assert [(job.gpus, job.duration_s, job.value) for job in listed] == [(2, 600, 50)] * 2


def test_an_attribute_that_is_ignored_is_named(caplog):
    scenario = load("tiny", {"jobs": chain(gpus=1, duration=timedelta(hours=1), deadline_h=5, colour="red")})
    assert (scenario.jobs[0].duration_s, scenario.jobs[0].deadline_s) == (3600, 18000)
    assert caplog.messages == ["Ignored the graph's node attributes colour."]


def test_a_graphs_file_takes_the_options_that_a_table_does(tmp_path):
    nx.write_graphml(chain(cards=2, took=3), tmp_path / "a.graphml")
    log = read_job_log(tmp_path / "a.graphml", {"gpus": "cards", "duration": "took"}, time_unit="h")
    assert log.figures["gpu_hours"] == 12


@pytest.mark.parametrize("values", [(50, 50), (0, 100), (100, 0)])
def test_opening_work_is_worth_no_more_than_what_is_left_of_it(values):
    graph = chain(gpus=1, duration_s=3600)
    nx.set_node_attributes(graph, dict(zip(graph, values)), "value")
    overrides = {"jobs": [], "ticks": 2, "seats.tenant_0.arrivals": [{"gpus": 20, "graphs": [graph]}]}
    jobs = play("tiny", 3, overrides=overrides).jobs
    workflows = jobs.groupby(jobs.job.str.rpartition(".")[0])[["duration_s", "value"]].sum()
    assert (workflows.duration_s < 3600).any() and workflows.duration_s.between(3601, 7199).any()
    of_the_first_job = (workflows.duration_s - 3600).clip(lower=0) / 3600
    worth = 100 * (of_the_first_job if values == (100, 0) else workflows.duration_s / 7200)
    assert workflows.value.tolist() == pytest.approx(worth.tolist())
