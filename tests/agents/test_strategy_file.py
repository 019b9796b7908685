import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

from agents import Match, evaluate
from scenarios import load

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


def test_a_files_randomness_is_seeded_its_own_and_the_same_in_a_tournament(cli, write, tmp_path):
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
