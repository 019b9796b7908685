import openpyxl
import pandas as pd
import pytest

from scenarios import InputError
from scenarios.readers.any_file import read_any, read_job_log

SPELLINGS = {
    "3h12m": 11520, "1d 2h": 93600, "2h 5m 3s": 7503, "45 min": 2700, "1.5h": 5400, "1,5 h": 5400, "500ms": 0.5,
    "1 hour and 5 minutes": 3900, "2 days, 3 hrs": 183600, "1w": 604800, "PT2H": 7200, "PT1.5H": 5400, "PT90M": 5400,
    "P1DT2H0M30.5S": 93630.5, "P2W": 1209600, "1900-01-01 06:00:00": 108000, "1904-01-02 06:00:00": 108000,
}  # fmt: skip


def test_durations_in_words_and_in_iso_8601(write):
    text = "gpus;duration\n" + "".join(f"1;{spelling}\n" for spelling in SPELLINGS)
    assert read_job_log(write("a.csv", text)).jobs.duration_s.tolist() == list(SPELLINGS.values())


@pytest.mark.parametrize("cell", ["P1M", "P1Y2D", "1h30", "2 months", "1,500 ms", "-2h", "soon", "4"])
def test_a_duration_that_is_not_sure_is_refused(write, cell):
    with pytest.raises(InputError, match="line 3: duration"):
        read_any(write("a.csv", f"gpus;duration\n1;2h\n1;{cell}\n"))


@pytest.mark.parametrize("hours", [[0.5, 2, 30], [12, 6], [24, 48]])
def test_a_spreadsheets_days_are_not_taken_for_seconds(tmp_path, hours):
    path = tmp_path / "a.xlsx"
    pd.DataFrame({"gpus": 1, "duration": pd.to_timedelta(hours, "h")}).to_excel(path, index=False)
    with pytest.raises(InputError, match="could be days"):
        read_any(path)
    assert read_job_log(path, time_unit="days").figures["gpu_hours"] == pytest.approx(sum(hours))


def test_nor_are_they_in_the_csv_that_it_saves(write):
    with pytest.raises(InputError, match="could be days"):
        read_any(write("a.csv", "gpus,duration\n1,0.020833333\n1,1.25\n"))
    assert read_job_log(write("b.csv", "gpus,duration\n1,0.5\n1,1.234567\n")).jobs.duration_s.sum() == 1.734567


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("gpus,duration_h,deadline\n1,2,24\n1,3,24\n", "deadline is read in seconds, duration_h is read in hours"),
        ("gpus,duration_h,deadline_s\n1,2,24\n", "deadline_s is read in seconds, duration_h is read in hours"),
        ("gpus,duration_s,time_limit\n1,3000,60\n", "time_limit is read in seconds"),
        ("gpus,duration_h,submit_h,deadline\n1,2,1,24\n", "deadline is read in seconds, submit_h is read in hours"),
        ("gpus,submit_h,start,end\n1,1,2,3\n", "start is read in seconds, submit_h is read in hours"),
        ("gpus,duration_min,start,end\n1,600,2,12\n", "duration_min is read in minutes, start is read in seconds"),
    ],
)
def test_units_that_cannot_both_be_right_are_refused_by_name(write, text, named):
    with pytest.raises(InputError, match=named):
        read_any(write("a.csv", text))


def test_a_deadline_that_cannot_be_met_is_no_fault_of_units(write):
    assert len(read_job_log(write("a.csv", "gpus,duration_s,deadline_s\n1,7200,60\n")).jobs) == 1
    assert len(read_job_log(write("b.csv", "gpus,duration_h,deadline\n1,2,86400\n1,2,86400\n1,2,60\n")).jobs) == 3


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Our jobs"], ["duration_s", "gpus", "team"], [60, 4, "a"], [120], [180, 1], [240, 2, "b"]):
        book.active.append(row)
    for cells in ("A1:C1", "B3:B4", "C3:C5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    jobs = read_job_log(tmp_path / "a.xlsx").jobs
    assert (jobs.gpus.tolist(), jobs.team.tolist()) == ([4, 4, 1, 2], ["a", "a", "a", "b"])
