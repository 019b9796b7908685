import json

import networkx as nx
import pytest

import scenarios
from scenarios.errors import InputError
from scenarios.readers.any_file import read_any
from scenarios.readers.formats.slurm import gpus_in

CHECK_VALUES = {
    "jobs/openb_pod_list_default.csv": {
        "rows": 8152,
        "gpu_hours": 51470.7,
        "demand_gpus": 6086.8,
        "median_duration_s": 616,
    },
    "jobs/openb_pod_list_gpuspec33.csv": {"gpu_hours": 51470.7, "constrained_pods": 2388},
    "jobs/openb_pod_list_multigpu50.csv": {"rows": 9061, "demand_gpus": 11358.8},
    "jobs/openb_node_list_gpu_node.csv": {"gpus": 6212, "cores": 107018},
    "jobs/openb_node_list_all_node.csv": {"gpus": 6212, "cores": 125514},
    "jobs/philly_muri_trace1.csv": {"kept": 1494, "gpu_hours": 383326.8, "median_duration_s": 14392.5},
    "jobs/philly_muri_trace4.csv": {"kept": 2638, "gpu_hours": 204902.1, "last_submission_day": 85.2},
    "jobs/philly_runtime.csv": {"rows": 83154, "median_duration_s": 1186, "mean_duration_s": 14613.3},
    "jobs/philly_cluster_machine_list.csv": {"gpus": 2490},
    "jobs/sacct_xdmod_phillips.log": {
        "rows": 4285,
        "kept": 2,
        "gpu_hours": 506.91,
        "core_hours": 11768,
        "median_duration_s": 25,
    },
    "jobs/sacct_slurm2sql_steps.txt": {"rows": 5, "timed_jobs": 2, "kept": 0},
    "jobs/aaicwl-2018Q4.csv.gz": {"kept": 71244, "gpu_hours": 350279.7, "teams": 15},
    "jobs/nrel_eagle_sample.csv": {"kept": 4, "median_duration_s": 14010, "node_hours": 23158.1},
    "workflows/helloworld-forkjoin-10-chameleon.json": {"kept": 10, "edges": 16, "critical_path_s": 307.4},
    "workflows/montage-chameleon-2mass-01d-001.json": {"kept": 103, "edges": 231, "critical_path_s": 21.1},
    "workflows/epigenomics-chameleon-hep-1seq-100k-001.json": {"kept": 41, "edges": 48, "critical_path_s": 104.8},
    "workflows/1000genome-chameleon-22ch-250k-001.json": {"kept": 902, "edges": 1166, "critical_path_s": 314.0},
    "workflows/blast-chameleon-small-001.json": {"kept": 43, "edges": 120, "critical_path_s": 10.4},
    "workflows/sarek-dirt02-001.json": {"kept": 26, "edges": 50, "roots": 9, "critical_path_s": 309.7},
    "requests/AzureLLMInferenceTrace_conv.csv": {"kept": 19366, "input_tokens": 22361870, "output_tokens": 4088665},
    "requests/mooncake_conversation_trace.jsonl": {"kept": 12031, "mean_input_tokens": 12035.06},
    "prices/aws_spot_history_us-east-1_p3.2xlarge.json": {"kept": 874, "zones": 4, "median_price": 0.9408},
    "prices/aws_spot_history_us-east-1_p3.16xlarge.json": {"kept": 264, "max_price": 7.344},
}


@pytest.mark.parametrize("name", CHECK_VALUES)
def test_public_files_import_to_their_check_values(cli, data, name):
    read = cli.json("import", data / name)
    assert {key: read[key] for key in CHECK_VALUES[name]} == pytest.approx(CHECK_VALUES[name], abs=0.05)
    assert read["rows"] == read["kept"] + sum(read["dropped"].values())


@pytest.mark.parametrize(
    ("resources", "gpus"),
    [
        ("cpu=4,gres/gpu=2,gres/gpu:a100=2", 2),
        ("gres/gpu:a100=2,gres/gpu:v100=1", 3),
        ("gres/gpumem=4G,gres/gpuutil=90", 0),
        ("gres/gpu:a100_1g.5gb=1,gres/gpumem=5", 1 / 7),
        ("gres/gpu:3g.40gb=2,gres/gpu:h100=1,gres/gpu=3", 1 + 6 / 7),
        ("gres/gpu:2g.12gb=1", 0.5),
        ("gpu:v100:2(IDX:0-1)", 2),
        ("gpu:4", 4),
        ("gpu", 1),
        ("gpu:tesla:4", 4),
        ("gres/gpu=0.5", 0.5),
        ("cpu=4,gres/gpu=2,me+", 2),
        ("cpu=4,gres/gpu=1+", float("nan")),
    ],
)
def test_gpus_in_a_tres_string(resources, gpus):
    assert gpus_in(resources) == pytest.approx(gpus, nan_ok=True)


SACCT = """JobID|Account|User|State|Submit|Start|End|Elapsed|AllocTRES
1|lab|u|CANCELLED by 123|2025-03-01T00:00:00|2025-03-01T01:00:00|2025-03-02T03:00:00|1-02:00:00|gres/gpu=2,gres/gpu:x=2
1.batch|lab||CANCELLED|2025-03-01T01:00:00|2025-03-01T01:00:00|2025-03-02T03:00:00|1-02:00:00|gres/gpu=2
2_7|ads|u|COMPLETED|2025-03-01T00:00:00|2025-03-01T00:00:00|2025-03-01T00:30:00|00:30:00|gres/gpu:v100=4
3|ads|u|CANCELLED+|2025-03-01T00:00:00|None|2025-03-01T00:30:00|00:00:00|
4|ads|u|RUNNING|2025-03-01T00:00:00|2025-03-01T00:00:00|Unknown|09:00:00|gres/gpu=1
5|ads|u|FAILED|2025-03-01T00:00:00|2025-03-01T00:00:00|2025-03-01T00:30:00|00:30:00|billing=8+
6|ads|u|FAILED|2025-03-01T00:00:00|2025-03-01T00:00:00|2025-03-01T00:30:00|00:30:00|cpu=8
"""


def fixed_width(text):
    lines = [" ".join(cell.rjust(30) for cell in line.split("|")) for line in text.splitlines()]
    return "\n".join([lines[0], " ".join(["-" * 30] * 9) + " ", *lines[1:]])


@pytest.mark.parametrize("text", [SACCT, SACCT.partition("\n")[2], SACCT.replace("\n", "|\n"), fixed_width(SACCT)])
def test_sacct_as_it_comes(cli, write, text):
    read = cli.json("import", write("sacct.txt", text))
    assert (read["kind"], read["kept"], read["gpu_hours"]) == ("sacct", 2, 54)
    assert list(read["dropped"]) == [
        "job steps",
        "never started",
        "still running",
        "resources cut short with +",
        "no GPUs",
    ]


CLEAN = "job_id,team,gpus,submit,duration_s,value\n"
CLEAN += "a,x,0.5,2025-03-14 10:00:00,1800.5,1200.5\nb,=y,2,2025-03-15 11:30:00,7200,8\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ",").replace("1200,5", "1.200,5"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("job_id,team,gpus", "Job ID,Team,GPUs"),
        "March jobs,,\n\n" + CLEAN.replace("\nb", "\n,,,,,\n\nb"),
        CLEAN.replace("2025-03-14", "14.03.2025").replace("2025-03-15", "15.03.2025"),
        CLEAN.replace("2025-03-14 10:00:00", "3/14/2025 10:00 AM").replace("2025-03-15 11:30:00", "3/15/2025 11:30 AM"),
        CLEAN.replace(",", "\t").replace("7200", "2:00:00"),
    ],
)
def test_a_csv_as_people_save_it_is_the_same(cli, write, tmp_path, saved):
    for name, text in (("clean", CLEAN), ("saved", saved)):
        cli("import", write(f"{name}.csv", text), "--out", tmp_path / f"{name}.yaml")
    clean, same = (scenarios.load(tmp_path / f"{name}.yaml") for name in ("clean", "saved"))
    assert same.jobs == clean.jobs
    assert [(job.gpus, job.arrival_s, job.value) for job in clean.jobs] == [(0.5, 0, 1200.5), (2, 91800, 8)]
    assert {seat.label for seat in same.seats.values()} == {"x", "=y"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpus,submit,duration\n1,03/04/2025,60\n", "day or month first"),
        ("gpus;duration\n1;1,200\n", "thousands or decimals"),
        ("gpus,duration\n-1,60\n", "line 2: gpus: '-1' is below 0"),
        ("gpus,submit,duration\n1,45730.375,60\n", "spreadsheet's day number"),
        ("id,gpus,duration\na,1,60\nTotal,1,60\n", "line 3: a row of totals"),
        ("gpus,duration\n0,60\n", "no GPU jobs"),
        ("id,gpus,duration,depends_on\na,1,1,b\nb,1,1,a\n", "a cycle"),
        ("cards,minutes\n1,60\n", "--column"),
    ],
)
def test_what_cannot_be_read_names_its_cause(cli, write, text, cause):
    assert cause in cli.error("run", "--jobs", write("log.csv", text))


def test_columns_can_be_mapped_and_edits_are_never_overwritten(cli, write, tmp_path):
    command = (
        "import",
        write("log.csv", "cards,length (min)\n2,90\n"),
        "--column",
        "gpus=cards",
        "--column",
        "duration=length (min)",
    )
    assert cli.json(*command, "--out", tmp_path / "own.yaml")["gpu_hours"] == 3
    assert "exists" in cli.error(*command, "--out", tmp_path / "own.yaml")


def test_networkx_graphs_import_and_play(cli, write, tmp_path):
    graph = nx.DiGraph([("load data", "a,b"), ("load data", 7), ("a,b", "end"), (7, "end")])
    nx.set_node_attributes(graph, {"load data": 100, "a,b": 500, 7: 200, "end": 50}, "duration_s")
    nx.write_graphml(graph, tmp_path / "graph.graphml")
    for path in (write("graph.json", json.dumps(nx.node_link_data(graph, edges="links"))), tmp_path / "graph.graphml"):
        scenario = tmp_path / f"{path.suffix[1:]}.yaml"
        read = cli.json("import", path, "--out", scenario)
        assert (read["edges"], read["critical_path_s"]) == (4, 650)
        assert cli.json("run", scenario)["jobs"]["completed"] == 4


def test_spot_history_becomes_the_cheapest_zones_price_per_gpu(write):
    records = [("a", 8, "00"), ("b", 16, "00"), ("a", 24, "02")]
    history = [
        {
            "AvailabilityZone": zone,
            "InstanceType": "p3.16xlarge",
            "SpotPrice": str(price),
            "Timestamp": f"2020-01-01T{hour}:00:00Z",
        }
        for zone, price, hour in records
    ]
    path = write("spot.json", json.dumps({"SpotPriceHistory": history[::-1]}))
    reserve = scenarios.load("tiny", {"market.reserve": str(path)}).market.reserve
    assert (reserve.mean, reserve.steps) == (1, ((7200, 2),))


def test_the_names_that_a_refusal_advises_for_requests_are_read(write):
    rows = "0,120,30\n1,800,210\n"
    with pytest.raises(InputError, match="name the columns time, prompt_tokens and output_tokens"):
        read_any(write("first.csv", "time,prompt,output\n" + rows))
    assert read_any(write("renamed.csv", "time,prompt_tokens,output_tokens\n" + rows)).rows == 2


@pytest.mark.parametrize("half", ["0.5", "0,5", "5E-01"])
def test_a_guessed_unit_is_named_however_the_times_are_spelled(write, half):
    trace = read_any(write("trace.csv", f"time;prompt_tokens;output_tokens\n0;120;30\n{half};800;210\n"))
    assert (trace.requests[-1][0], trace.notes) == (0.5, ["Times are read as seconds."])
