"""Results cannot be lost or mixed, and a strategy's file plays the same wherever it is used."""

import copy
import errno
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import market_env
from agents import Match, evaluate, play
from agents.learning.single_seat import SingleSeatEnv
from market_env import Result
from market_env.orders import bid_for_capacity
from scenarios import InputError, load, outputs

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


def entry(share, top="", inside="pass"):
    return ENTRY.format(top=top, inside=inside, share=share)


def test_helpers_and_data_come_with_a_file_count_in_its_digest_and_keep_nothing(cli, write, tmp_path):
    write(
        "class/tools.py",
        "import json, pathlib\nSEEN = []\nSHARE = json.loads((pathlib.Path(__file__).parent / 'ada.json').read_text())",
    )
    data, ada = (
        write("class/ada.json", "0.5"),
        write(
            "class/ada.py", entry("tools.SHARE * (len(tools.SEEN) <= 12)", inside="import tools; tools.SEEN.append(1)")
        ),
    )
    write("class/empty.py", "")
    write("other/tools.py", "SHARE = 0")
    other = write("other/ada.py", entry("SHARE", "from tools import SHARE"))
    assert evaluate(ada, "tiny", seeds=range(3), against=other)["gain_ci95"] == [157 + 51] * 2
    assert "tools" not in sys.modules
    command = "tournament", ada.parent, "--scenario", "tiny", "--seeds", 3, "--workers", 1, "--out", tmp_path / "out"
    assert [(row["name"], row["mean"], row["faults"]) for row in cli.json(*command)["leaderboard"]] == [
        ("ada", 157, 0),
        ("empty", -51, 3),
    ]
    data.write_text("0.0")
    assert "other entries (ada)" in cli.error(*command)
    shutil.rmtree(ada.parent)
    assert cli.json("replay", tmp_path / "out", "--episode", 0)["same"]


def test_a_files_luck_is_seeded_its_own_and_the_same_in_a_tournament(cli, write, tmp_path):
    path = write("lucky.py", entry("random.random() * numpy.random.rand()", "import random, numpy"))
    state = random.getstate()
    first, second = (evaluate(path, load("baseline", {"ticks": 8}), seeds=range(2))["mean"] for _ in range(2))
    board = cli.json(
        "tournament", path, "--set", "ticks=8", "--seeds", "0:2", "--workers", 1, "--out", tmp_path / "out"
    )
    assert first == second == board["leaderboard"][0]["mean"]
    match = Match("tiny", seats={"tenant_0": path}).run(1)
    assert match.fork().run().scores() == match.run().scores() and random.getstate() == state


def test_nothing_that_a_file_prints_reaches_json(write):
    path = write("loud.py", entry(0.5, "import os; print('loading')", "os.system('echo child'); print('tick')"))
    command = sys.executable, "-m", "agents.cli", "run", "tiny", "--seat", f"tenant_0={path}", "--json"
    assert json.loads(subprocess.check_output(command, cwd=Path(path).parent))["welfare"] == 170


def test_a_flood_of_orders_costs_only_its_author(cli, write, tmp_path):
    flood = write("flood.py", entry(0, inside="return [bid_for_capacity(0.001, 3, 2 + i % 9) for i in range(9000)]"))
    (row,) = cli.json(
        "tournament", flood, "--scenario", "tiny", "--seeds", 2, "--workers", 1, "--out", tmp_path / "out"
    )["leaderboard"]
    assert "gave more than 50,000 orders" in row["cause"]


@pytest.mark.parametrize("make", [market_env.parallel_env, SingleSeatEnv])
def test_copies_go_on_identically_and_then_draw_their_own_episodes(make):
    def observed(env):
        outcome = [env.step({} if make is not SingleSeatEnv else [5] * 3 + [0] * 19)[0] for _ in range(3)][-1]
        return (outcome if make is SingleSeatEnv else outcome["tenant_0"]).tolist()

    env = make()
    env.reset(seed=1)
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({tuple(observed(own)) for own in copies}) == 1
    for own in copies:
        own.reset()
    assert len({tuple(observed(own)) for own in copies}) == 3


def test_nothing_handed_out_changes_later_or_changes_the_game():
    env, handed = market_env.env(load("baseline", {"ticks": 2})), []
    env.reset(seed=0)
    view = env.view("tenant_0")
    for target, name in (
        (view, "budget"),
        (view.rules, "ticks"),
        (view.seats[1], "name"),
        (bid_for_capacity(1, 1), "price"),
    ):
        with pytest.raises(AttributeError):
            setattr(target, name, 1)
    with pytest.raises(TypeError):
        load("baseline").seats.pop("broker_0")
    for _ in env.agent_iter():
        parts = [env.rewards, env.terminations, env.infos, env.agents, env.last()[0].tolist()]
        handed.append((parts, copy.deepcopy(parts)))
        env.step(None if env.last()[2] else [])
    assert all(parts == before for parts, before in handed)
