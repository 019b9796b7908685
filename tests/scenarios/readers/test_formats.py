import pytest

from scenarios.readers.any_file import read_job_log


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ('Building DAG of jobs...\ndigraph "a, b; c" { node [duration_s=60]; a -> b -> c }', 2),
        ('digraph { node [duration_s=60, label="x, y"]; a, "b" -> c }', 2),
        ("digraph { a, b, c [duration_s=60]; // one, two\n a -> b, c [color=red, style=bold] }", 2),
    ],
)
def test_dot_as_tools_and_people_write_it(write, text, edges):
    log = read_job_log(write("a.txt", text))
    assert (sorted(log.jobs["name"]), log.figures["edges"], log.jobs.duration_s.sum()) == (["a", "b", "c"], edges, 180)


def test_the_parts_of_a_checkpointed_job_count_once(write):
    lines = [(1, 0, 300, 1), (1, 0, 100, 2), (1, -1, 200, 3), (2, 5, 40, 2), (2, -1, 30, 2), (2, -1, 10, 4)]
    text = "".join(f"{job} {at} 0 {ran} 2 -1 -1 2 600 -1 {status} 1 1 1 1 1 -1 -1\n" for job, at, ran, status in lines)
    log = read_job_log(write("a.swf", text), {"gpus": "processors"})
    assert (log.jobs.duration_s.tolist(), log.dropped) == ([300, 80], {"a part of a checkpointed job": 4})


@pytest.mark.parametrize(("cell", "is_partition"), [("437", False), ("0:07:17", False), ("7m", False), ("gpu", True)])
def test_a_queue_that_is_a_length_of_time_is_no_partition(write, cell, is_partition):
    log = read_job_log(write("a.csv", f"gpus,duration_s,queue\n1,60,{cell}\n"))
    assert ("partition" in log.jobs, log.ignored) == (is_partition, [] if is_partition else ["queue"])


def test_work_from_before_the_log_has_a_reason_of_its_own(write):
    log = read_job_log(write("a.csv", "gpus,submit,start,end\n1,,,500\n1,10,,90\n1,10,20,90\n"))
    assert log.dropped == {"already running when the log opens": 1, "never started": 1}
