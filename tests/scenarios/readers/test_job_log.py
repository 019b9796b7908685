"""Files as their tools really write them: each gives its right value, or a refusal that names the cause."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from agents import play
from scenarios import InputError, load
from scenarios.from_data import log_scenario
from scenarios.readers.any_file import read_job_log

DAY = "2025-05-02T"


def sacct(*jobs, **columns):
    """Each job changes some fields of an hour on two GPUs."""
    times = {"Submit": f"{DAY}08:00:00", "Start": f"{DAY}08:00:00", "End": f"{DAY}09:00:00", "Elapsed": "01:00:00"}
    usual = (
        {"JobID": "1"} | columns | {"Account": "lab", "State": "COMPLETED", **times, "AllocTRES": "gres/gpu=2,node=1"}
    )
    rows = [usual | {"JobID": str(number)} | job for number, job in enumerate(jobs or [{}], 1)]
    return "\n".join("|".join(row) for row in [usual, *(row.values() for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("text", "gpu_hours"),
    [
        (sacct({"AllocTRES": "gres/gpu:h100_3g.40gb=1,gres/gpu=1", "Elapsed": "14:00:00"}), 6),
        (sacct({"AllocTRES": "gres/mps=50"}, {}), 2),
        (sacct({"AllocTRES": "cpu=9,node=3"}, ReqGRES="gpu:k80:2"), 6),
        (sacct({"AllocTRES": "cpu=9,node=3"}, AllocGRES="gpu:6"), 6),
        (sacct({"State": "RESIZING"}, {"State": "RESIZING", "End": "Unknown"}, {"JobID": "1", "Elapsed": "30:00"}), 3),
        (sacct({"JobID": "5+0"}, {"JobID": "5+1", "Elapsed": "02:00:00"}, {"JobID": "5+1.0"}), 6),
        (sacct({"JobName": "a|b|c"}, {"JobName": "two\nlines"}, JobName=""), 4),
        (sacct({"JobName": '"quoted'}, {}, JobName="").replace("Elapsed", "ElapsedRaw").replace("01:00:00", "1800"), 2),
        (sacct({"Timelimit": "UNLIMITED"}, {"Timelimit": "Partition_Limit"}, Timelimit=""), 4),
        ("gpus,duration\n2,1-12:30\n1,2-00\n", 73 + 48),
        ("gpus,runTimeMinutes\n2,90\n", 3),
        ("gpus,durationhrs\n2,2:15\n", 4.5),
        ("gpus,duration_min\n2,7:30\n", 0.25),
        ("gpus_per_node,nodes,duration_h\n4,3,2\n", 24),
    ],
)
def test_gpu_hours(cli, write, text, gpu_hours):
    read = cli.json("import", write("log.txt", text))
    assert (read["gpu_hours"], read["rows"]) == (pytest.approx(gpu_hours), read["kept"] + sum(read["dropped"].values()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sacct({}, {"Comment": "x|y"}, JobName="", Comment=""), "line 3: 11 fields"),
        (sacct({}, {})[:-30], "line 3: 6 fields"),
        (sacct({"Submit": "2 May 2025"}), "line 2: Submit: '2 May 2025' has no time of day"),
        (sacct({"AllocTRES": "cpu=4"}), "AccountingStorageTRES=gres/gpu"),
        ("gpus,duration\n1,1:30\n", "line 2: duration: '1:30' could be hours and minutes"),
        ("gpus,submit,duration\n1,1741000000000,60\n", "--time-unit"),
        ("timestamp,input_length,output_length\n0,5,5\n900,5,5\n", "--time-unit"),
        ('{"timestamp": 0.5, "input_length": 5, "output_length": 5}\n', "--time-unit"),
        ('{"nodes": [{"id": 1, "duration": 1}], "arcs": [[1, 1]]}', "found no edges"),
        ('<!DOCTYPE x [<!ENTITY a "aa">]><graphml/>', "entities"),
    ],
)
def test_refusals(cli, write, text, cause):
    assert cause in cli.error("run", "--jobs", write("log.txt", text))


def test_text_that_is_not_utf8_is_refused_with_its_line(cli, tmp_path):
    (tmp_path / "log.txt").write_bytes(sacct({}, {"JobName": "né"}, JobName="").encode("latin-1"))
    assert "line 3: not UTF-8" in cli.error("import", tmp_path / "log.txt")


def test_mapped_columns_in_any_script_and_the_ignored_ones_are_named(cli, write):
    path = write("log.csv", "名前,枚数,時間,台数,メモ\na,2,1800,3,x\n")
    read = cli.json("import", path, "--column", "gpus=枚数", "--column", "duration=時間", "--column", "workers=台数")
    assert (read["gpu_hours"], read["ignored_columns"]) == (3, ["名前", "メモ"])
    assert "unknown column 'Длина'" in cli.error(
        "import", write("b.csv", "Имя,gpus,duration\n1,1,1\n"), "--column", "value=Длина"
    )


def test_a_job_arrives_when_eligible_and_keeps_what_a_scheduler_needs(cli, write, tmp_path):
    first = {"AllocTRES": "gres/gpu:nvidia_a100_80gb=4,gres/gpu=4,node=2", "Timelimit": "1-00:00:00", "Priority": "7"}
    second = {"AllocTRES": "gres/gpu:l40s=1", "Eligible": f"{DAY}10:00:00", "Start": f"{DAY}10:01:00"}
    path = write(
        "log.txt", sacct(first, second, Eligible="", Partition="p", QOS="q", Priority="", Timelimit="", User="u")
    )
    cli("import", path, "--out", tmp_path / "own.yaml")
    for scenario in (load(tmp_path / "own.yaml"), log_scenario(read_job_log(path), 16, {})[0]):
        a, b = scenario.jobs
        assert (a.gpu_types, a.partition, a.qos, a.priority, a.time_limit_s, a.nodes, a.user) == (
            ("A100",),
            "p",
            "q",
            7,
            86400,
            2,
            "u",
        )
        assert (b.gpu_types, b.arrival_s, b.recorded_wait_s, scenario.pools) == (
            ("L40S",),
            7200,
            60,
            {"A100": 8, "L40S": 8},
        )


def test_jobs_from_long_before_the_window_arrive_when_it_opens(write):
    steady = [dict.fromkeys(("Submit", "Start"), f"{DAY}{hour:02}:00:00") for hour in range(20)]
    old = [
        {"Submit": "2025-01-01T00:00:00"},
        {"Submit": "2025-04-01T00:00:00", "Start": "2025-04-01T00:00:00", "Elapsed": "32-00:00:00"},
    ]
    assert read_job_log(write("log.txt", sacct(*old, *steady))).jobs.arrival_s.tolist()[:4] == [0, 0, 0, 3600]


def test_without_prices_priority_comes_first(write):
    log = read_job_log(
        write("log.csv", "id,team,gpus,submit,duration,priority\na,t,8,0,3600,0\nb,t,8,1,3600,1\nc,t,8,2,3600,2\n")
    )
    scenario = log_scenario(log, 8, {"market.mechanism": "fair_share"})[0]
    assert all(play(scenario, seed).jobs.sort_values("started_s").job.tolist() == ["a", "c", "b"] for seed in range(8))


def test_other_tools_json_and_xml(cli, write):
    limit = {"set": True, "infinite": False, "number": 90}
    times = {"submission": 1741000000, "start": 1741000060, "end": 1741007260, "elapsed": 7200, "limit": limit}
    job = {
        "job_id": 3,
        "state": {"current": ["COMPLETED"]},
        "time": times,
        "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 4}]},
    }
    (row,) = read_job_log(write("a.json", json.dumps({"jobs": [job]}))).jobs.to_dict("records")
    assert (row["gpus"], row["duration_s"], row["recorded_wait_s"], row["time_limit_s"]) == (4, 7200, 60, 5400)
    nodes = [{"id": name, "duration": 7} for name in "abc"]
    tasks = [{"name": "t", "id": "x", "runtime": 5}, {"name": "t", "id": "y", "runtime": 16, "parents": ["x"]}]
    for text in (
        json.dumps({"directed": True, "nodes": nodes, "adjacency": [[{"id": "b"}], [{"id": "c"}], []]}),
        json.dumps({"workflow": {"tasks": tasks}}),
        '<adag><job id="a" runtime="1"/><job id="b"><profile key="runtime">20</profile></job>'
        '<child ref="b"><parent ref="a"/></child></adag>',
    ):
        assert cli.json("import", write("graph", text))["critical_path_s"] == 21


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("arrived_at,num_prefill_tokens,num_decode_tokens\n1,5,5\n31,5,5\n", ()),
        ("timestamp,input_length,output_length\n1000,5,5\n31000,5,5\n", ("--time-unit", "ms")),
        ("at_min,a,b\n0,5,5\n0.5,5,5\n", ("--column", "time=at_min", "--column", "prompt=a", "--column", "output=b")),
        ("".join(f'{{"timestamp": {at}, "input_length": 5, "output_length": 5}}\n' for at in (0, 30000)), ()),
        (
            '{"chat_id": 1, "parent_chat_id": 0, "timestamp": 0, "input_length": 5, "output_length": 5}\n'
            '{"chat_id": 2, "parent_chat_id": 1, "timestamp": 30, "input_length": 5, "output_length": 5}\n',
            (),
        ),
    ],
)  # fmt: skip
def test_request_traces(cli, write, text, options):
    assert cli.json("import", write("trace", text), *options)["span_s"] == 30


def test_spot_prices_keep_to_one_product_and_say_when_they_are_one_page(cli, write):
    products = [("Windows", 9), ("Red Hat", 1), ("Windows", 7)]
    history = [
        {
            "InstanceType": "g7e.24xlarge",
            "ProductDescription": name,
            "SpotPrice": price,
            "Timestamp": f"{DAY}0{at}:00:00Z",
        }
        for at, (name, price) in enumerate(products)
    ]
    read = cli.json("import", write("spot.json", json.dumps({"SpotPriceHistory": history, "NextToken": "x"})))
    assert (read["gpus_per_instance"], read["min_price"], "one page" in read["notes"][1]) == (4, 7, True)


def spelt(rng, jobs, slurm):
    """The jobs in one of many spellings, and the zone that a reader must be told."""
    zone = rng.choice([UTC, ZoneInfo("Europe/Berlin")])
    dates = [
        "%Y-%m-%dT%H:%M:%S",
        "%s",
        *(() if slurm else ("%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S%z")),
    ]
    style, clock = rng.choice(dates), rng.random() < 0.5

    def date(second):
        moment = datetime(2025, 3, 28, tzinfo=UTC) + timedelta(seconds=second)
        return str(int(moment.timestamp())) if style == "%s" else moment.astimezone(zone).strftime(style)

    def length(s):
        return (
            f"{f'{s // 86400}-' * (s >= 86400)}{s // 3600 % 24:02}:{s // 60 % 60:02}:{s % 60:02}" if clock else str(s)
        )

    tres = rng.choice(["cpu=4,gres/gpu={},mem=1G", "gres/gpu:v100={0},gres/gpu={0}", "gres/gpu:v100={},gres/gpumem=9"])
    header = ["JobID", "Account", "AllocTRES", "Submit", "Elapsed" if clock else "ElapsedRaw", "JobName"]
    if not slurm:
        header = [
            rng.choice(names)
            for names in (
                ["id", "Job ID"],
                ["Team", "project"],
                ["GPUs", "numGpus"],
                ["submitTime", "Submitted at"],
                ["Duration (s)", "runTime"],
                ["note"],
            )
        ]
    notes = ["x", "a|b", 'say "x', "two\nlines"] if slurm else ["x", ""]
    rows = [
        [str(n), team, tres.format(gpus) if slurm else str(gpus), date(at), length(s), rng.choice(notes)]
        for n, (team, gpus, at, s) in enumerate(jobs)
    ]
    order, mark, end = rng.sample(range(6), 6), "|" if slurm else rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    return rng.choice(["", "\ufeff"]) + "".join(
        mark.join(row[at] for at in order) + end for row in [header, *rows]
    ), zone


@pytest.mark.parametrize("slurm", [True, False])
def test_known_jobs_in_many_spellings_come_back_the_same_or_are_refused(write, slurm):
    refused = 0
    for case in range(60):
        rng = Random(case)
        jobs = [
            (rng.choice(["bio", "数学"]), rng.randint(1, 16), n * 50_000, rng.randint(1, 300_000)) for n in range(6)
        ]
        text, zone = spelt(rng, jobs, slurm)
        try:
            log = read_job_log(write("log.txt", text), timezone=None if zone is UTC else zone.key)
        except InputError as error:
            assert "line" in str(error)
            refused += 1
            continue
        assert list(log.jobs[["team", "gpus", "arrival_s", "duration_s"]].itertuples(index=False)) == jobs, text
    assert refused <= 10 * slurm


def test_what_expands_past_a_limit_is_refused(cli, write, tmp_path):
    merges = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 8}]}}\n" for n in range(30))
    for text, cause in ((merges, "500,000 values"), ("a: &a [*a]", "nested"), ("[" * 5000, "nested")):
        assert cause in cli.error("run", write("bomb.yaml", text))
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"\n" * 6_000_000))
    assert "5,000,000 rows" in cli.error("import", tmp_path / "bomb.csv.gz")
