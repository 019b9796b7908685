import os
import shlex

import pytest


def test_a_users_text_reaches_the_terminal_as_text(cli, write):
    jobs = write("[red]a.csv", "team,gpus,duration_s,\x1b]0;title\x07\n\x1b[2Jvision\x9b,1,600,\n")
    wrong = write("b.csv", "\x1b[2J,duration\n1,2\n")
    printed = [cli("run", "--jobs", jobs), cli("import", jobs), cli.error("import", wrong)]
    assert all("\\x1b" in text and text.replace("\n", "").isprintable() for text in printed)
    assert "[red]a.csv" in printed[1]


@pytest.mark.parametrize("name", ["my class/it's $HOME", "-dash"])
def test_a_printed_command_works_when_pasted(cli, write, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    said = cli("import", write("a.csv", "gpus,duration_s\n1,600\n"), f"--out={name}.yaml")
    assert "1 completed" in cli(*shlex.split(said.rpartition("gpu-market ")[2]))


@pytest.mark.parametrize(
    "make", [os.mkfifo, lambda path: os.symlink("nowhere", path), lambda path: os.symlink(os.devnull, path)]
)
def test_a_pipe_or_a_link_is_never_replaced(cli, tmp_path, make):
    for name, option, given in (("a.csv", "--focus", tmp_path / "a.csv"), ("report.html", "--out", tmp_path)):
        make(tmp_path / name)
        before = os.lstat(tmp_path / name)
        assert "must be a plain file" in cli.error("run", "tiny", option, given)
        assert os.lstat(tmp_path / name).st_ino == before.st_ino


def test_a_run_that_could_not_write_says_so_before_it_starts(cli, write):
    never_played = write("mine.py", "raise SystemExit")
    for option, place in (("--out", never_played / "below"), ("--focus", never_played.with_name("x" * 250))):
        assert "cannot write" in cli.error("run", "tiny", "--seat", f"tenant_0={never_played}", option, place)
