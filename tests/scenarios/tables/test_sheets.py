"""One log gives the same jobs in every format, and times that cannot be are counted or refused."""

import gzip
import json
import zipfile
from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scenarios import InputError
from scenarios.readers.any_file import read_any, read_job_log
from scenarios.tables import sheets

LOG = pd.DataFrame({
    "job_id": [11, 12, 13],
    "team": ["vision", "Zoë, speech", "vision"],
    "gpus": [0.5, 8, 2],
    "submit": pd.to_datetime(["2025-03-01 00:00", "2025-03-01 09:30", "2025-03-02 10:00"]),
    "duration": [timedelta(minutes=90), timedelta(days=2), timedelta(seconds=45)],
    "value": [1.234, None, 5],
    "depends_on": [[], [11], [11, 12]],
})  # fmt: skip


def excel(path, log=LOG):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        writer.book.create_sheet("About").append(["Exported on Monday"])
        sheet = writer.book.create_sheet("Jobs")
        for row in [["Cluster jobs"], [], list(log), *log.astype({"depends_on": str}).to_numpy().tolist()]:
            sheet.append([None if cell != cell else cell for cell in row])


WRITERS = {
    "jobs.csv": lambda path: LOG.to_csv(path, index=False),
    "JOBS.CSV.Gz": lambda path: LOG.to_csv(path, index=False, compression="gzip"),
    "jobs.XLSX": excel,
    "jobs.parquet": LOG.to_parquet,
    "jobs.jsonl": lambda path: LOG.astype({"duration": str}).to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "jobs.json": lambda path: LOG.astype({"duration": str}).to_json(path, orient="records", date_format="iso"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_jobs(tmp_path, name):
    WRITERS[name](tmp_path / name)
    jobs = read_job_log(tmp_path / name).jobs.fillna({"value": -1})
    assert jobs[["name", "team", "gpus", "arrival_s", "duration_s", "value", "depends_on"]].to_numpy().tolist() == [
        ["11", "vision", 0.5, 0, 5400, 1.234, []],
        ["12", "Zoë, speech", 8, 34_200, 172_800, -1, ["11"]],
        ["13", "vision", 2, 122_400, 45, 5, ["11", "12"]],
    ]


def test_a_trace_keeps_its_blocks_in_parquet(tmp_path):
    rows = {"timestamp": [0, 2000], "input_length": [9, 8], "output_length": [7, 6], "hash_ids": [[1, 2], [1]]}
    pd.DataFrame(rows).to_parquet(tmp_path / "trace.parquet")
    trace = read_any(tmp_path / "trace.parquet")
    assert (trace.requests, trace.blocks) == ([(0, 9, 7), (2, 8, 6)], [[1, 2], [1]])


def test_two_sheets_of_jobs_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "jobs.xlsx") as writer:
        for month in ("May", "June"):
            LOG.to_excel(writer, sheet_name=month)
    with pytest.raises(InputError, match="'May' and 'June'"):
        read_any(tmp_path / "jobs.xlsx")


def test_size_limits_hold_for_what_a_file_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 100_000)
    with zipfile.ZipFile(tmp_path / "zeros.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"0" * 200_000)
    repeated = pd.concat([LOG] * 30).assign(team="x" * 5000)
    excel(tmp_path / "repeated.xlsx", repeated)
    repeated.to_parquet(tmp_path / "repeated.parquet")
    (tmp_path / "zeros.parquet.gz").write_bytes(gzip.compress(b"0" * 200_000))
    pq.write_table(pa.table({"gpus": pa.nulls(5_000_001)}), tmp_path / "long.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="than the limit"):
            read_any(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1", "old Excel workbook"),
        ("a.csv", gzip.compress(b"gpus,duration", mtime=0), r"end its name in \.gz"),
        ("a.parquet", b"gpus,duration", "not a Parquet file"),
        ("a.xlsx", b"gpus,duration", "not an Excel workbook"),
        ("a.log", b"03/14/2025 09:00:00;E;12.head;user=ada Resource_List.ngpus=2", "PBS accounting log"),
        ("a.csv", b"gpus,start,end\n1,Mar 14 09:00,Mar 14 10:00", "has no year"),
        ("a.csv", b"gpus,start,end\n1,2025-03-14 09:00 CST,2025-03-14 10:00 CST", "abbreviation"),
        ("a.dot", b"graph { a -- b }", "undirected"),
        ("a.dot", b"digraph {\n a -> \n}", "not valid DOT"),
        ("a.jsonl", b'{"gpus": 1, "duration": 5}\n{"gpus": ', "line 2: not valid JSON"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_true_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_any(tmp_path / name)


def test_dot_keeps_subgraphs_defaults_and_groups(write):
    text = """// nightly
    strict digraph "a b" { node [duration_s=60]; "first step" -> {b c}; subgraph cluster_1 { node [gpus=4]; d }
    b:out -> d -> e; c [duration_s="600"] }"""
    jobs = read_job_log(write("graph.gv", text)).jobs
    assert sorted(jobs[["name", "gpus", "duration_s", "depends_on"]].to_numpy().tolist()) == [
        ["b", 1, 60, ["first step"]],
        ["c", 1, 600, ["first step"]],
        ["d", 4, 60, ["b"]],
        ["e", 1, 60, ["d"]],
        ["first step", 1, 60, []],
    ]


def test_swf_asks_which_field_is_gpus_and_then_reads_it(write):
    path = write(
        "log.txt", "; Version: 2.2\n 1 50 7 100 4 -1 -1 8 600 -1 1 3 9 -1 -1 -1 -1 -1\n2 60 -1 -1" + " -1" * 14
    )
    with pytest.raises(InputError, match=r"SWF.*--column gpus=processors"):
        read_any(path)
    log = read_job_log(path, {"gpus": "8"})
    columns = ["team", "gpus", "recorded_wait_s", "duration_s", "time_limit_s"]
    assert (log.jobs[columns].to_numpy().tolist(), log.dropped.total()) == ([["9", 8, 7, 100, 600]], 1)


def test_thetas_swf_has_its_published_mean_wait(data):
    log = read_job_log(data / "jobs/theta_2023.swf", {"gpus": "processors"})
    assert (len(log.jobs), round(log.jobs.recorded_wait_s.mean())) == (8401, 45_588)


@pytest.mark.parametrize(
    ("start", "end", "hours"),
    [
        ("2025-10-25 12:00 UTC+2", "2025-10-26 12:00 UTC+1", 25),
        ("2025-01-01 12:00 GMT+5:30", "2025-01-01 12:00 GMT", 5.5),
        ("Sat Nov 01 2025 12:00:00 GMT-0700 (PDT)", "Sun Nov 02 2025 12:00:00 GMT-0800 (PST)", 25),
        ("20250228", "20250301", 24),
        ("202502282300", "202503010100", 2),
    ],
)
def test_offsets_and_dates_without_separators(write, start, end, hours):
    assert read_job_log(write("a.csv", f"gpus,start,end\n1,{start},{end}")).figures["gpu_hours"] == hours


@pytest.mark.parametrize("never", ["0", "1970-01-01 01:00", "0001-01-01T00:00:00Z", "9999-12-31", "1900-01-01"])
def test_a_placeholder_for_a_start_means_that_it_never_started(write, never):
    rows = ["gpus,start,end", "1,2025-03-14 09:00,2025-03-14 10:00", f"1,{never},2025-03-14 10:00"]
    log = read_job_log(write("a.csv", "\n".join(rows)))
    assert (log.figures["gpu_hours"], log.dropped) == (1, {"never started": 1})


@pytest.mark.parametrize(
    ("bad_row", "reason", "cause"),
    [
        ("1,9000,1000,5000,4000,0", "started before its submission", "before the submission"),
        ("1,0,1000,5000,4000,17", "a wait that contradicts its times", "wait_time: '17' contradicts"),
        ("1,0,1000,5000,67,1000", "a run time that contradicts its start and end", "duration: '67' contradicts"),
    ],
)
def test_a_few_impossible_rows_are_counted_and_many_are_refused(write, bad_row, reason, cause):
    def log(bad_rows):
        rows = ["gpus,submit,start,end,duration,wait_time", *["1,0,1000,5000,4000,1000"] * 50, *[bad_row] * bad_rows]
        return read_job_log(write("a.csv", "\n".join(rows)))

    assert (log(2).dropped, set(log(2).jobs.recorded_wait_s)) == ({reason: 2}, {1000})
    with pytest.raises(InputError, match=cause):
        log(10)


def test_the_user_settles_a_contradiction_and_nextflows_run_time_is_realtime(write):
    path = write("a.csv", "gpus,submit,start,end,duration\n1,0,1000,5000,5000")
    assert [read_job_log(path, {"duration": column}).jobs.duration_s.item() for column in ("", "duration")] == [
        4000,
        5000,
    ]
    assert read_job_log(write("b.csv", "gpus,duration,realtime\n1,500,200")).jobs.duration_s.item() == 200


@pytest.mark.parametrize("parents", ["['a', 'b c']", "{'a', 'b c'}", "('a', 'b c')", "['a' 'b c']", "{a,b c}"])
def test_parents_as_programs_print_lists(write, parents):
    path = write("a.csv", f"name,gpus,duration,depends_on\na,1,5,[]\nb c,1,5,set()\nd,1,5,{json.dumps(parents)}")
    assert read_job_log(path).jobs.depends_on.tolist() == [[], [], ["a", "b c"]]
