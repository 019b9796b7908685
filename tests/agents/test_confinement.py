"""What a file entry can and cannot reach. Every file, variable, process and listener here is the test's own."""

import json
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
import pytest

from agents import Match, evaluate, run_tournament
from agents.tournament import player
from agents.tournament.confinement import why_not_confinable
from agents.tournament.entries import find_entries
from agents.tournament.episodes import seat_players
from agents.tournament.launcher import close_launchers
from scenarios import load

pytestmark = pytest.mark.skipif(bool(why_not_confinable()), reason=why_not_confinable())
TINY = "--scenario", "tiny", "--seeds", 2, "--workers", 1
BIDDER = """{top}
from market_env.orders import bid_for_capacity
class Entry:
    def act(self, view):
        {inside}
        return [bid_for_capacity(j.gpus, {share} * j.value_per_gpu_hour, job=j.name) for j in view.jobs if j.ready]
"""
PLAYS_WELL, DOES_NOTHING = 157, -51


def bidder(top="", inside="pass", share="0.5"):
    return BIDDER.format(top=top, inside=inside, share=share)


def fault_of(path, trusted=False):
    (entry,) = find_entries([str(path)]).entries
    with closing(player.Player(entry, player.Custody(trusted=trusted))) as seated:
        seat_players(load("tiny", {"ticks": 1}), 0, {"tenant_0": seated}).run()
    return seated.fault


@pytest.fixture(autouse=True, scope="module")
def launchers():
    yield
    close_launchers()


@pytest.fixture
def targets(write, tmp_path_factory):
    """A file, three listeners and a process, for an entry to try."""
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(path)
        names = {"FILE": str(write("private.txt", "A")), "TCP": tcp.getsockname(), "UDP": udp.getsockname()}
        yield names | {"UNIX": path, "PROCESS": bystander.pid}
        bystander.kill()


@pytest.mark.parametrize(
    "attempt",
    [
        "open(FILE).read()",
        "open(FILE, 'a').write('B')",
        "os.truncate(FILE, 0)",
        "os.chmod(FILE, 0o600)",
        "os.utime(FILE)",
        "os.remove(FILE)",
        "os.link(FILE, 'mine')",
        "os.listdir(os.path.dirname(FILE))",
        "open(f'/proc/{PROCESS}/environ').read()",
        "os.kill(PROCESS, 0)",
        "socket.create_connection(TCP)",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'.', UDP)",
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'.', UNIX)",
        "subprocess.run([sys.executable, '-c', ''])",
    ],
)
def test_what_a_trusted_entry_can_do_a_confined_one_cannot(attempt, targets, write):
    names = "".join(f"{name} = {value!r}\n" for name, value in targets.items())
    entry = write("class/entry.py", bidder(f"import os, socket, subprocess, sys\n{names}{attempt}"))
    assert "PermissionError" in fault_of(entry) or "cross-device" in fault_of(entry)
    assert fault_of(entry, trusted=True) == ""


def test_an_entry_has_no_variables_of_the_organisers_and_an_empty_scratch_folder(write, monkeypatch):
    close_launchers()
    monkeypatch.setenv("COURSE_TOKEN", "hush")
    top = """import os, tempfile
assert "COURSE_TOKEN" not in os.environ and os.listdir(".") == ["ada.py"] and not os.listdir(tempfile.gettempdir())
open("state.json", "w").close()
tempfile.mkstemp()"""
    entry = write("ada.py", bidder(top))
    assert [fault_of(entry), fault_of(entry)] == ["", ""]


def test_only_its_own_files_come_with_an_entry(cli, write, tmp_path):
    write("class/marks.csv", "ada,A")
    write("class/ada.json", "0.5")
    write("class/ada.py", bidder("import json", share="json.load(open('ada.json'))"))
    write("class/bob.py", bidder("open('marks.csv')"))
    write("class/cy.py", bidder("open('ada.json')"))
    write("class/dee.py", "from ada import Entry as Hers\nclass Entry(Hers): pass")
    write("class/eve/entry.py", bidder(share="float(open('share.txt').read())"))
    write("class/eve/share.txt", "0.5")
    (tmp_path / "class/eve/link.csv").symlink_to(tmp_path / "class/marks.csv")
    write("class/fay.PY", bidder())
    write("class/_gus.py", bidder())
    write("class/hal.py.txt", bidder())
    held = cli.json("tournament", tmp_path / "class", *TINY, "--out", tmp_path / "out")
    assert {row["name"]: row["mean"] for row in held["leaderboard"]} == {
        **dict.fromkeys(["ada", "eve", "fay", "_gus"], PLAYS_WELL),
        **dict.fromkeys(["bob", "cy", "dee"], DOES_NOTHING),
    }
    assert ["hal.py.txt" in sentence for sentence in held["not_played"]] == [True]
    assert not any(b"ada,A" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert "failed" in cli.error("check", tmp_path / "class/bob.py")
    assert "FAIL" not in cli("check", tmp_path / "class/eve")


def test_seeds_are_drawn_afresh_and_are_nowhere_in_an_entrys_memory(cli, write, tmp_path):
    numbers = "{n for each in gc.get_objects() for n in gc.get_referents(each) if type(n) is int}"
    search = f"raise ValueError([n for n in {numbers} if 1e11 < n < 1e15])"
    entry = write("oracle.py", bidder("import gc", search))
    seeds = []
    for out in ("first", "second"):
        (row,) = cli.json("tournament", entry, *TINY, "--out", tmp_path / out)["leaderboard"]
        seeds += list(pd.read_csv(tmp_path / out / "episodes.csv").seed)
        assert "ValueError" in row["cause"] and not any(str(seed) in row["cause"] for seed in seeds)
    assert len(set(seeds)) == 4 and min(seeds) > 1e9


def test_an_entry_that_uses_torch_and_pandas_plays_and_repeats(write, tmp_path):
    top = "import pandas, torch\nLAYER = torch.nn.Linear(1, 1)"
    entry = write("net.py", bidder(top, share="pandas.Series([float(LAYER(torch.rand(1)).detach().sigmoid())]).mean()"))
    short = load("baseline", {"ticks": 8})
    assert len({Match(short, 0, {"tenant_0": entry}).run().scores()["tenant_0"] for _ in range(2)}) == 1
    held = run_tournament(entry, short, seeds=range(2), workers=1, out=tmp_path / "out")
    assert (
        held.faults() == [] and held.summary()["leaderboard"][0]["mean"] == evaluate(entry, short, seeds=[0, 1])["mean"]
    )


def test_an_entry_ends_when_the_tournament_is_killed(write, tmp_path):
    entry = write("spin.py", bidder(inside="open('spinning', 'w'); sum(range(10**12))"))
    command = [sys.executable, "-m", "agents.cli", "tournament", entry, *map(str, TINY), "--time-limit", "60"]
    with subprocess.Popen([*command, "--out", tmp_path / "out"], stderr=subprocess.DEVNULL) as run:
        spinning = []
        while run.poll() is None and not spinning:
            time.sleep(0.1)
            started = psutil.Process(run.pid).children(recursive=True)
            spinning = [process for process in started if is_spinning(process)]
        run.kill()
    assert spinning and psutil.wait_procs(spinning, timeout=10)[1] == []


def is_spinning(process):
    try:
        return Path(process.cwd(), "spinning").exists()
    except psutil.Error:
        return False


def test_where_entries_cannot_be_confined_they_are_refused_unless_trusted(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(player, "why_not_confinable", lambda: "no Landlock here")
    command = "tournament", write("ada.py", bidder()), *TINY, "--out", tmp_path / "out"
    assert "no Landlock here" in cli.error(*command)
    assert "--trusted" in cli.error("check", tmp_path / "ada.py")
    assert cli.json(*command, "--trusted")["leaderboard"][0]["mean"] == PLAYS_WELL
    assert "--trusted" in cli.error("replay", tmp_path / "out", "--episode", 0)


@pytest.mark.parametrize("source", ["llm", "../ada.py", "entries/../../ada.py", "entries/link.py", "ABSOLUTE"])
def test_a_stored_tournament_runs_nothing_from_outside_its_folder(source, cli, write, tmp_path):
    outside = write("ada.py", bidder())
    cli("tournament", outside, *TINY, "--out", tmp_path / "out")
    (tmp_path / "out/entries/link.py").symlink_to(outside)
    stored = json.loads((tmp_path / "out/tournament.json").read_text())
    stored["entries"][0]["source"] = source.replace("ABSOLUTE", str(outside))
    (tmp_path / "out/tournament.json").write_text(json.dumps(stored))
    assert "nor stored in the folder" in cli.error("replay", tmp_path / "out", "--episode", 0)


def test_an_entry_reaches_the_named_endpoint_without_its_key(
    cli, write, tmp_path, stand_in, other_stand_in, monkeypatch
):
    monkeypatch.setenv("CLASS_KEY", "hush")
    stand_in.answer = lambda _: "0.5"
    top = """import os, openai
assert "hush" not in str(os.environ)
reply = openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "?"}])"""
    write("class/ada.py", bidder(top, share="float(reply.choices[0].message.content)"))
    write(
        "class/bob.py", bidder(f"import _socket\n_socket.socket().connect(('127.0.0.1', {other_stand_in.server_port}))")
    )
    options = "--endpoint", stand_in.url, "--key-variable", "CLASS_KEY", "--time-limit", 30
    ada, bob = cli.json("tournament", tmp_path / "class", *TINY, *options, "--out", tmp_path / "out")["leaderboard"]
    assert (ada["mean"], {request["key"] for request in stand_in.asked}) == (PLAYS_WELL, {"Bearer hush"})
    assert "PermissionError" in bob["cause"]
