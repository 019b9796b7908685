"""Nothing of the user's is replaced."""

import shutil
from pathlib import Path

import pytest

from scenarios.outputs import write_output

LOG = "gpus,submit,start,duration\n" + "".join(f"8,{hour * 3600},{hour * 3600},1800\n" for hour in range(30))
RUNS = "gpu,model,concurrency,output_tokens,tpot_ms\nH100,Llama-3-8B,8,200,9\n"


@pytest.fixture(autouse=True)
def inputs(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("log.csv", LOG)
    write("runs.csv", RUNS)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("fit log.csv --workers 1 --out out", "out/scenario.yaml"),
        ("run tiny --out out", "out/report.html"),
        ("run tiny --focus bill.csv", "bill.csv"),
        ("tournament noop --scenario tiny --seeds 2 --workers 1 --out out", "out/leaderboard.csv"),
        ("serving calibrate runs.csv", "profile.json"),
    ],
)
def test_an_untouched_output_is_replaced_and_an_edited_one_is_kept(cli, command, output):
    for _ in range(2):
        cli(*command.split())
    edited = Path(output).read_text() + "# mine\n"
    Path(output).write_text(edited)
    assert "has been edited" in cli.error(*command.split())
    assert Path(output).read_text() == edited


def test_a_file_that_the_user_adds_to_our_folder_is_kept(cli, write):
    cli("run", "tiny", "--out", "out")
    write("out/waits.csv", "mine")
    assert "nothing shows it to be an earlier output" in cli.error("fit", "log.csv", "--out", "out")


def test_an_edit_made_while_a_command_runs_is_moved_aside():
    write_output(Path("a.txt"), "first")
    Path("a.txt").write_text("mine")
    write_output(Path("a.txt"), "second")
    assert [Path(name).read_text() for name in ("a.kept-1.txt", "a.txt")] == ["mine", "second"]


def test_a_twin_without_receipts_may_hold_edits(cli):
    shutil.copytree(Path(__file__).parents[1] / "released/0.2.0/twin", "twin")
    assert "waits.csv exists" in cli.error("fit", "log.csv", "--out", "twin")


def test_a_command_that_fails_claims_no_folder(cli, write):
    write("bare.csv", "gpus,duration\n1,60\n")
    assert "no recorded waits" in cli.error("fit", "bare.csv", "--workers", 1, "--out", "new/twin")
    assert not Path("new").exists()
