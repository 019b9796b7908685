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
from agents.tournament.entries import find_entries
from agents.tournament.episodes import seat_players
from agents.tournament.launcher import close_launchers
from agents.tournament.sandbox import why_no_sandbox
from scenarios import load

pytestmark = pytest.mark.skipif(bool(why_no_sandbox()), reason=why_no_sandbox())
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


def fault_of(path, **custody):
    (entry,) = find_entries([str(path)]).entries

    def play(custody):
        with closing(player.Player(entry, custody)) as seated:
            seat_players(load("tiny", {"ticks": 1}), 0, {"tenant_0": seated}).run()
        return seated.fault

    return player.until_the_machine_allows(play, player.Custody(**custody))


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
def test_what_a_trusted_entry_can_do_a_sandboxed_one_cannot(attempt, targets, write):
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


def test_where_entries_cannot_be_sandboxed_they_are_refused_unless_trusted(cli, write, tmp_path, monkeypatch):
    monkeypatch.setattr(player, "why_no_sandbox", lambda: "no Landlock here")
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


ORDINARY = """import logging, logging.handlers, mmap, os, pathlib, shutil, sqlite3, tempfile, threading
import numpy, pandas, torch
pathlib.Path("a.txt").write_text("1"); pathlib.Path("a.txt").touch()
os.mkdir("one"); shutil.copy("a.txt", "one"); shutil.copy2("a.txt", "b.txt"); shutil.copytree("one", "two")
shutil.move("two", tempfile.mkdtemp()); shutil.make_archive("all", "zip", "one"); shutil.rmtree("one")
os.symlink("a.txt", "link"); os.truncate("b.txt", 0)
with tempfile.TemporaryDirectory(), tempfile.TemporaryFile(), tempfile.NamedTemporaryFile(): pass
with sqlite3.connect("a.db") as database:
    database.execute("pragma journal_mode=wal")
    table = pandas.DataFrame({"a": [1, 2]}); table.to_sql("t", database)
table.to_parquet("a.parquet"); table.to_csv("a.csv.gz"); assert len(pandas.read_parquet("a.parquet")) == 2
log = logging.getLogger("mine"); log.addHandler(logging.handlers.RotatingFileHandler("log", "a", 9, 2))
log.error("one line"); log.error("another")
numpy.savez("a.npz", a=[1]); numpy.memmap("a.bin", "f", "w+", shape=9).flush(); mmap.mmap(-1, 1 << 20)[0] = 1
layer = torch.nn.Linear(1, 1); optimiser = torch.optim.Adam(layer.parameters())
layer(torch.ones(1)).backward(); optimiser.step(); torch.save(layer.state_dict(), "a.pt"); torch.load("a.pt")
list(torch.utils.data.DataLoader([1, 2], shuffle=True))
threads = [threading.Thread(target=bytearray, args=[1 << 20]) for _ in range(30)]
[thread.start() for thread in threads]
room = numpy.empty(1_200_000_000, "b")"""


def test_ordinary_code_is_no_fault(write):
    assert fault_of(write("ada.py", bidder(ORDINARY)), limit_s=30) == ""


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("kept = [mmap.mmap(-1, 1 << 30) for _ in range(3)]", "past the limit of 2 GiB"),
        ("kept = mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)", "past the limit of 2 GiB"),
        ("for name in 'abc': open(name, 'w').truncate(10**8)", "MB of disk"),
        ("kept = [tempfile.TemporaryFile() for _ in range(3)]; [file.truncate(10**8) for file in kept]", "MB of disk"),
        ("threading.Thread(target=sum, args=[range(10**12)]).start(); time.sleep(99)", "limit of 0.3 CPU s"),
        ("signal.setitimer(signal.ITIMER_PROF, 0); sum(range(10**12))", "limit of 0.3 CPU s"),
        ("time.sleep(99)", "slept or hung"),
        ("raise OSError(28, 'No space left on device')", "No space left"),
        ("time.sleep(0.5)", ""),
    ],
)
def test_each_limit_holds_however_it_is_passed(write, monkeypatch, code, cause):
    monkeypatch.setattr("agents.tournament.session.GRACE_S", 0.2)
    monkeypatch.setattr("agents.tournament.session.waiting_limit_s", lambda _: 1.5)
    monkeypatch.setattr(player, "RETRY_PAUSES_S", [0])
    fault = fault_of(write("ada.py", bidder(f"import mmap, signal, tempfile, threading, time\n{code}")), limit_s=0.3)
    assert cause in fault and bool(fault) == bool(cause)


def test_an_entrys_threads_run_only_in_its_own_values(write):
    top = """import threading, time
BEATS = []
def beat():
    while True:
        BEATS.append(time.sleep(0.001))
threading.Thread(target=beat, daemon=True).start()"""
    (entry,) = find_entries([str(write("ada.py", bidder(top, "assert len(BEATS) < 200")))]).entries
    with closing(player.Player(entry, player.Custody())) as seated:
        match = seat_players(load("tiny", {"ticks": 1}), 0, {"tenant_0": seated})
        time.sleep(1)
        match.run()
    assert seated.fault == ""


@pytest.mark.parametrize("failure", ["raise OSError(28, 'No space left on device')", "os.kill(os.getpid(), 9)"])
def test_a_fault_of_the_machines_is_played_again_and_never_charged(cli, write, tmp_path, monkeypatch, failure):
    monkeypatch.setattr(player, "RETRY_PAUSES_S", [0])
    monkeypatch.setattr("agents.tournament.scratch.Scratch.disk_has_room", lambda _: False)
    once, always = write("once", ""), write("always", "")
    inside = f"if os.path.exists({str(always)!r}) or [os.remove(name) for name in glob.glob({str(once)!r})]: {failure}"
    command = "tournament", write("ada.py", bidder("import glob, os", inside)), *TINY, "--trusted"
    assert "No entry is charged" in cli.error(*command, "--out", tmp_path / "out")
    always.unlink()
    (row,) = cli.json(*command, "--out", tmp_path / "out")["leaderboard"]
    assert (row["mean"], row["faults"], once.exists()) == (PLAYS_WELL, 0, False)


def test_no_name_makes_results_or_a_rivals_files_an_entrys_own(cli, write, tmp_path):
    from agents.policies.policy import Policy

    folder = tmp_path / "class"
    cli("tournament", "noop", *TINY, "--out", folder / "results")
    cli("tournament", "noop", *TINY, "--out", folder)
    cli("run", "tiny", "--out", folder / "eve/watched")
    Policy.load(Path(player.__file__).parents[1] / "scripted/pretrained.safetensors").save(folder / "cy.safetensors")
    for name in ("results", "tournament", "blocks", "episodes", "bob", "cy", "bob/entry", "eve/entry", "dee.weights"):
        write(f"class/{name}.py", bidder("import fay, gus"))
    write("class/dee.py", bidder("open('dee.weights.npz')"))
    write("class/dee.weights.npz", "")
    write("class/fay.py", "from agents.scripted.pacing import *\nclass Mine(Pacing): pass")
    write("class/gus.py", "def (")
    entries = find_entries([str(folder)]).entries
    assert len(entries) == 13 and not any(entry.companions for entry in entries)


@pytest.mark.parametrize("mood", ["unauthorised", "nonsense", "rejects", "repeats"])
def test_no_reply_carries_the_key(stand_in, mood):
    from agents.tournament.relay import Relay

    key = "sk-made/up"
    stand_in.mood = mood
    stand_in.rejects = f"seed {key}" if mood == "rejects" else None
    stand_in.answer = lambda _: f"a {key} b sk-made%2Fup"
    request = {"messages": [{"content": ""}], f"seed {key}": 1}
    status, _, reply = Relay(stand_in.url, key).pass_on("/chat/completions", json.dumps(request).encode())
    assert b"made" not in reply and (status == 200) == (b"a [key] b [key]" in reply) == (mood == "repeats")
    assert (b"seed" in reply) == (mood == "rejects")
