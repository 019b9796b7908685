import errno
import os
import shutil

import pytest

from agents import play
from market_env import Result
from scenarios import InputError, outputs

RUNS = "gpu,model,concurrency,output_tokens,tpot_ms\nH100,Llama-3-8B,8,200,9\n"


def test_no_command_writes_over_an_input_or_another_kind_of_file(cli, write, tmp_path):
    runs, notes, log = (
        write("runs.csv", RUNS),
        write("out/report.html", "mine"),
        write("log.csv", "gpus,duration\n1,60\n"),
    )
    assert "inputs" in cli.error("serving", "calibrate", runs, "--out", runs)
    assert "earlier output" in cli.error("serving", "calibrate", runs, "--out", notes)
    assert "inputs" in cli.error("run", "--jobs", log, "--focus", log)
    assert "earlier output" in cli.error("run", "tiny", "--focus", runs)
    for command in (("run", "tiny"), ("tournament", "--scenario", "tiny"), ("compare", "--jobs", log, "--gpus", 8)):
        assert "earlier output" in cli.error(*command, "--out", notes.parent)
    assert (runs.read_text(), notes.read_text()) == (RUNS, "mine")
    for _ in range(2):
        cli("run", "tiny", "--focus", tmp_path / "focus.csv", "--out", tmp_path / "run")
    assert "input" in cli.error("replay", tmp_path / "run", "--out", tmp_path / "run")


def test_another_episode_is_kept_aside_and_a_mixed_record_is_noticed(tmp_path):
    first, second = play("tiny"), play("tiny", seats={"tenant_0": "noop"})
    assert (first.save(tmp_path), first.save(tmp_path), second.save(tmp_path)) == (None, None, tmp_path / "replaced-1")
    assert (Result.load(tmp_path / "replaced-1").summary, Result.load(tmp_path).summary) == (
        first.summary,
        second.summary,
    )
    shutil.copy(tmp_path / "replaced-1/jobs.parquet", tmp_path)
    with pytest.raises(InputError, match="has changed"):
        Result.load(tmp_path)


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_save_that_fails_at_any_step_leaves_a_whole_record_or_none_and_loses_nothing(tmp_path, monkeypatch, failing):
    old, new, real = play("tiny"), play("tiny", seats={"tenant_0": "noop"}), getattr(os, failing)
    for allowed in range(0, 41, 4):
        folder, calls = tmp_path / str(allowed), iter(range(allowed))
        old.save(folder)

        def full_disk(*arguments, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(*arguments)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, failing, full_disk)
            new.save(folder)
        stands = (folder / "record.json").exists()
        assert stands or allowed >= 14  # until the new tables are on the disk
        assert Result.load(folder if stands else folder / "replaced-1").summary == old.summary
        new.save(folder)
        assert (Result.load(folder).summary, len(list(folder.glob("replaced-*")))) == (new.summary, 1)


@pytest.mark.parametrize("command", [("tournament", "--scenario", "tiny"), ("train", "tiny"), ("run", "tiny")])
def test_a_folder_in_use_is_refused(cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr(outputs, "LOCK_WAIT_S", 0)
    with outputs.claimed(tmp_path, outputs.FOLDERS["tournament"]):
        assert "in use" in cli.error(*command, "--out", tmp_path)


ENTRY = """
from market_env.orders import bid_for_capacity
{top}
class Entry:
    def act(self, view):
        {inside}
        return [bid_for_capacity(j.gpus, {share} * j.value_per_gpu_hour, job=j.name) for j in view.jobs if j.ready]
"""
