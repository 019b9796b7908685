import re
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

from agents import Match, run_tournament
from agents.tournament import running
from agents.tournament.store import Store
from scenarios.loading import build

SHORT = "--set", "ticks=16", "--seeds", "0:4"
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
    assert re.search(r"tenant is [^<]*starter", (out / "report.html").read_text())
    pages = [page.read_text() for page in out.glob("episodes/*.html")]
    assert any("raises, as tenant_0, failed in tick 0" in page and "line 3: IndexError" in page for page in pages)
    episodes = pd.read_csv(out / "episodes.csv")
    assert "'=<i>chatty" in set(episodes.entry) & set(pd.read_csv(out / "head_to_head.csv").columns)
    for name in ("starter", "loops"):
        assert "same result" in cli("replay", out, "--episode", episodes[episodes.entry == name].episode.iloc[-1])


def test_two_copies_tie_in_both_formats_and_scores_run_from_0_to_1(cli, tmp_path):
    for format in ("duel", "field"):
        command = (
            "tournament",
            "pacing",
            "pacing",
            "noop",
            *SHORT,
            "--seeds",
            "0:10",
            "--format",
            format,
            "--workers",
            1,
        )
        first, second, idle = cli.json(*command, "--out", tmp_path / format)["leaderboard"]
        assert (first["rank"], second["rank"], idle["rank"], first["mean"]) == (1, 1, 3, pytest.approx(second["mean"]))
    board = cli.json("tournament", "--scenario", "finops_hard", "--seeds", "0:2", "--out", tmp_path / "finops")[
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
    command = "tournament", str(lucky), "pacing", "--set", "ticks=6", "--seeds", "17"
    alone = cli.json(*command, "--workers", 1, "--out", tmp_path / "alone")

    # The same drawn seeds, with nothing played yet.
    shutil.copytree(tmp_path / "alone", tmp_path / "killed")
    (tmp_path / "killed/blocks.jsonl").write_text("")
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


def labs(count=3, **more):
    """A small market of tenants that are alike."""
    lab = {
        "budget": 60,
        "strategy": "pacing",
        "arrivals": [{"gpus": 6, "gangs": {1: 1, 2: 1, 4: 1}, "duration_s": [900, 2700]}],
    }
    seats = {f"tenant_{number}": lab for number in range(count)} | more
    return build({"ticks": 8, "tick_s": 900, "nodes": [{"gpu": "H100", "count": 1}], "seats": seats}, "labs")


def episodes_of(folder, format):
    return pd.read_csv(folder / "episodes.csv").query("format == @format")


def test_in_a_market_every_entry_plays_every_seat_and_their_order_changes_nothing(tmp_path):
    entries = ["pacing", "truthful", "urgent", "noop"]
    options = {"format": "market", "seeds": range(3), "workers": 1}
    boards = [
        run_tournament(listed, labs(), out=tmp_path / listed[0], **options).summary()["leaderboard"]
        for listed in (entries, entries[::-1])
    ]
    assert {row["name"]: row["mean"] for row in boards[0]} == {row["name"]: row["mean"] for row in boards[1]}
    played = episodes_of(tmp_path / "pacing", "market")
    assert set(played.groupby(["entry", "seed", "seat"]).size()) == {1} and len(played) == 4 * 3 * 3
    first = played[played.episode == played.episode.min()]
    scores = Match(labs(), 0, dict(zip(first.seat, first.entry))).run().scores()
    assert list(first.reward) == pytest.approx([scores[seat] for seat in first.seat])


def test_copies_in_a_market_share_a_rank_and_each_role_has_its_own_standings(cli, tmp_path):
    scenario = labs(broker_0={"budget": 50})
    entries = ["urgent", "market_maker", "urgent", "hoarder", "urgent"]
    held = run_tournament(entries, scenario, format="market", seeds=range(12), workers=1, out=tmp_path)
    by_role = pd.DataFrame(held.summary()["leaderboard"]).groupby("role")
    assert list(by_role.get_group("tenant")["rank"]) == [1, 1, 1]
    assert set(by_role.get_group("broker")["name"]) == {"market_maker", "hoarder"}
    assert cli.json("replay", tmp_path, "--episode", episodes_of(tmp_path, "market").episode.max())["same"]


def test_rivals_take_the_field_and_a_population_is_drawn_by_seed(write, tmp_path):
    idle = write("idle.py", ACT + "return []\n")
    held = run_tournament(["urgent"], labs(), rivals=[idle], seeds=range(2), workers=1, out=tmp_path / "one")
    seating = {"tenant_0": "urgent", "tenant_1": "noop", "tenant_2": "noop"}
    alone = [Match(labs(), seed, seating).run().scores()["tenant_0"] for seed in range(2)]
    assert held.summary()["leaderboard"][0]["mean"] == pytest.approx(sum(alone) / 2)
    run_tournament(["urgent"], labs(), rivals="tenant_2=noop,truthful", seeds=range(9), workers=1, out=tmp_path / "two")
    drawn = {(row["seed"], row["rivals"]["tenant_2"][0]) for row in Store(tmp_path / "two").rows() if "rivals" in row}
    assert len(drawn) == 9 and len({rival for _, rival in drawn}) == 2


def test_a_market_that_entries_join_late_is_the_market_that_they_would_have_had_together(tmp_path, caplog):
    options = {"format": "market", "seeds": range(3), "workers": 1}
    entries = ["pacing", "noop", "truthful", "urgent"]
    together = run_tournament(entries, labs(), out=tmp_path / "together", **options)
    run_tournament(entries[:2], labs(), out=tmp_path / "late", **options)
    assert not caplog.messages
    for _ in range(2):
        late = run_tournament(entries, labs(), out=tmp_path / "late", **options)
        assert late.summary() == together.summary()
    assert ["played again" in message for message in caplog.messages] == [True]
    assert len(episodes_of(tmp_path / "late", "market")) == len(episodes_of(tmp_path / "together", "market"))


def test_a_role_that_cannot_duel_costs_only_its_file(write, tmp_path):
    entry = write("cy.py", ACT.replace(":\n", ":\n    roles = ('broker',)\n", 1) + "return []")
    held = run_tournament([entry, "pacing"], labs(broker_0={}), format="duel", seeds=2, workers=1, out=tmp_path / "out")
    first, last = held.summary()["leaderboard"]
    assert (first["name"], first["faults"]) == ("pacing", 0) and "cy plays broker" in last["cause"]


@pytest.mark.parametrize("format", ["field", "duel"])
def test_a_late_entry_plays_only_its_own_episodes(format, tmp_path):
    options = {"format": format, "seeds": 3, "workers": 1, "out": tmp_path}
    run_tournament(["pacing", "noop"], labs(), **options)
    before = list(Store(tmp_path).rows())
    held = run_tournament(["pacing:gain=0.7", "pacing", "noop"], labs(), **options)
    after = list(Store(tmp_path).rows())
    late = held.standings.names.index("pacing:gain=0.7")
    assert after[: len(before)] == before and {late in row["entries"] for row in after[len(before) :]} == {True}
    assert len(held.table()) == 3
    assert run_tournament(["pacing:gain=0.7", "pacing", "noop"], labs(), **options).summary() == held.summary()


def test_more_seeds_go_only_where_the_order_is_in_doubt(tmp_path, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda _: "fixed, so that the test repeats")
    monkeypatch.setitem(running.EFFORT, "field", 400)
    held = run_tournament(
        ["pacing", "pacing:start=0.9,gain=0", "truthful", "hedger", "noop"], labs(), workers=1, out=tmp_path
    )
    board = held.summary()["leaderboard"]
    assert max(row["seeds"] for row in board) > 30 and min(row["seeds"] for row in board) >= 30
    assert sum(row["seeds"] - 30 for row in board) <= 400
    assert ("more seeds would settle" in repr(held)) == any(row["more_seeds"] for row in board)


def test_the_report_says_where_an_entry_gains_and_links_its_episodes(tmp_path):
    held = run_tournament(["noop"], "tiny", seeds=2, workers=1, out=tmp_path)
    _, gains = held.standings.gains_by_kind()
    assert gains.loc["noop"].sum() == pytest.approx(-51 - 157) and gains.loc["noop", "miss_penalty"] == -51
    (link,) = set(re.findall(r'href="(episodes/[^"#]+)', held.report.read_text()))
    assert 'id="viewer"' in (tmp_path / link).read_text()
