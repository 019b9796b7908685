import subprocess
import sys
import time

import pandas as pd
import pytest

SHORT = "--set", "ticks=16", "--seeds", "4"
ACT = "class Entry:\n    def act(self, view):\n        "
MISBEHAVING = {
    "syntax": ("x = 1\ndef (:\n", "line 2: SyntaxError"),
    "raises": (ACT + "return view.jobs[999]\n", "line 3: IndexError"),
    "exits": ("import sys\n" + ACT + "sys.exit(0)\n", "line 4: SystemExit"),
    "dies": ("import os\n" + ACT + "os._exit(0)\n", "ended without an answer"),
    "nan": (
        "from market_env.orders import *\n" + ACT + "return [bid_for_capacity(1, float('nan'))]\n",
        "line 4: InputError: price",
    ),
    "not_orders": (ACT + "return 'all of it'\n", "expected a list of orders"),
    "loops": (ACT + "while True: view.pool()\n", "line 3: ran past the time limit"),
    "loops_at_import": ("\nwhile True: pass\n", "line 2: ran past the time limit"),
    "hog": (ACT + "self.all = bytearray(10**11)\n", "line 3: MemoryError"),
    "noisy": (ACT + "print('x' * 500_000)\n", "line 3: printed more than"),
    "classless": ("x = 1\n", "define a class named Entry"),
}


def test_an_entry_that_misbehaves_costs_only_its_author(cli, write, tmp_path):
    for name, (code, _) in MISBEHAVING.items():
        write(f"class/{name}.py", code)
    write("class/damaged.safetensors", "no policy")
    write("class/=<i>chatty.py", "print('hello')\n" + ACT + "print(view)\n")
    cli("new", tmp_path / "class/starter.py")
    out = tmp_path / "out"
    board = cli.json("tournament", tmp_path / "class", "noop", *SHORT, "--time-limit", 2, "--out", out)["leaderboard"]
    rows = {row["name"]: row for row in board}
    for name, (_, cause) in (MISBEHAVING | {"damaged": ("", "not a readable policy")}).items():
        assert cause in rows[name]["cause"]
        assert (rows[name]["faults"], rows[name]["mean"]) == (4, rows["noop"]["mean"])
    assert board[0]["name"] == "starter" and rows["starter"]["faults"] == rows["=<i>chatty"]["faults"] == 0
    assert "<i>" not in (out / "report.html").read_text()
    episodes = pd.read_csv(out / "episodes.csv")
    assert "'=<i>chatty" in set(episodes.entry) & set(pd.read_csv(out / "head_to_head.csv").columns)
    for name in ("starter", "loops"):
        assert "same result" in cli("replay", out, "--episode", episodes[episodes.entry == name].episode.iloc[-1])


def test_two_copies_tie_in_both_formats_and_scores_run_from_0_to_1(cli, tmp_path):
    for format in ("duel", "field"):
        command = "tournament", "pacing", "pacing", "noop", *SHORT, "--seeds", 10, "--format", format, "--workers", 1
        first, second, idle = cli.json(*command, "--out", tmp_path / format)["leaderboard"]
        assert (first["rank"], second["rank"], idle["rank"], first["mean"]) == (1, 1, 3, pytest.approx(second["mean"]))
    board = cli.json("tournament", "--scenario", "finops_hard", "--seeds", 2, "--out", tmp_path / "finops")[
        "leaderboard"
    ]
    assert (board[0]["score"], next(row["score"] for row in board if row["name"] == "noop")) == (1, 0)


def test_results_are_the_same_however_they_are_reached(cli, write, tmp_path):
    lucky = write(
        "lucky.py",
        "import random\nfrom market_env.bidding import *\n"
        + ACT
        + "return bid_by_class(view, 1, 1, random.random())\n",
    )
    command = "tournament", str(lucky), "pacing", "--set", "ticks=16", "--seeds", "27"
    alone = cli.json(*command, "--workers", 1, "--out", tmp_path / "alone")

    blocks = tmp_path / "killed/blocks.jsonl"
    run = subprocess.Popen([sys.executable, "-m", "agents.cli", *command, "--workers", "2", "--out", blocks.parent])
    while run.poll() is None and not (blocks.exists() and blocks.read_text().count("\n") >= 4):
        time.sleep(0.02)
    run.kill()
    assert run.wait() != 0
    blocks.write_text(blocks.read_text() + '[{"half a li')
    assert cli.json(*command, "--workers", 2, "--out", blocks.parent) == alone
    assert blocks.read_text() == (tmp_path / "alone/blocks.jsonl").read_text()

    assert "other seeds" in cli.error(*command[:-1], 28, "--out", blocks.parent)
    lucky.write_text(lucky.read_text() + "# changed\n")
    assert "other entries (lucky)" in cli.error(*command, "--out", blocks.parent)


def test_new_and_check(cli, write, tmp_path):
    cli("new", tmp_path / "mine.py")
    assert "FAIL" not in cli("check", tmp_path / "mine.py")
    assert "exists" in cli.error("new", tmp_path / "mine.py")
    assert "failed 1 of" in cli.error("check", write("fragile.py", ACT + "1 / view.pool().price\n"))
