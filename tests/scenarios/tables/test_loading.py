import pytest

from scenarios import InputError, load
from scenarios.readers import job_limit
from scenarios.readers.any_file import read_any, read_job_log

HEADER = "job_id,gpus,duration_s,comment\n"


@pytest.mark.parametrize(
    "comments",
    [
        ["x", '"open', "x", "x"],
        ["x", '"open', '"open again', "x"],
        ["x", '"open', "x", 'closed by 5"'],
        ["x", '"open', *["a long comment" * 10] * 2000],
    ],
)
def test_a_stray_quote_is_refused_at_its_line(write, comments):
    rows = "".join(f"{number},1,60,{comment}\n" for number, comment in enumerate(comments))
    with pytest.raises(InputError, match="line 3: a cell opens with a quote"):
        read_any(write("a.csv", HEADER + rows))


def test_a_quoted_cell_may_have_several_lines(write):
    log = read_job_log(
        write("a.csv", HEADER + 'a,1,60,"first,\nthen, and, so, on"\nb,2,60,"so-called" job\n"c\nd",3,60,\n')
    )
    assert log.jobs.gpus.tolist() == [1, 2, 3]


def test_columns_that_spaces_line_up_are_read(write):
    text = "NAME   GPUS  START              END\na b    2     2026-01-01 09:00   2026-01-01 10:30\n"
    text += "c      1     <none>  <none>\n"
    log = read_job_log(write("a.txt", text))
    assert (log.jobs["name"].tolist(), log.figures["gpu_hours"], log.rows) == (["a b"], 3, 2)
    with pytest.raises(InputError, match="line 2: spaces line up the columns"):
        read_any(write("b.txt", "NAME  TEAM  GPUS  DURATION\na           2     60\n"))


def test_a_refusal_advises_only_what_can_help(write):
    def refusal(call, *arguments):
        with pytest.raises(InputError) as raised:
            call(*arguments)
        return str(raised.value)

    said = refusal(read_any, write("a.csv", "Cards,duration\n1,60\n"))
    assert "among Cards, duration" in said and "--column gpus=NAME" in said and "--column duration" not in said
    assert "--column" not in refusal(read_any, write("prose.txt", "Hello all\nthe cluster is down today\n"))
    named_by_a_scenario = write("b.csv", "gpus,duration_s,submit\n1,60,03/04/2025\n")
    assert "--dates" in refusal(read_any, named_by_a_scenario)
    assert "--" not in refusal(load, "tiny", {"jobs": named_by_a_scenario}).partition("b.csv")[2]


@pytest.mark.parametrize(
    ("name", "header", "job", "other"),
    [
        ("a.csv", "A title\nname;GPUs;duration\n", "a;0,5;9\n", "a;0;9\n"),
        ("a.jsonl", "", '{"num_gpus": 2, "duration": 9}\n', '{"num_gpus": 0, "duration": 9}\n'),
        ("a.txt", "JobID|AllocTRES\n", "7|cpu=1,gres/gpu=2\n", "7.batch|cpu=1,gres/gpu=2\n"),
    ],
)
def test_only_rows_that_ask_for_gpus_count_towards_the_limit(write, monkeypatch, name, header, job, other):
    monkeypatch.setattr(job_limit, "MAX_JOBS", 100)
    job_limit.refuse_too_many_jobs(write(name, header + job * 100 + other * 100), {})
    with pytest.raises(InputError, match="limit of 100 jobs"):
        job_limit.refuse_too_many_jobs(write(name, header + job * 101), {})
