import subprocess
import sys

import psutil
import pytest

from agents.tournament import session
from agents.tournament.child import Briefing

UNGUARDED = """
import multiprocessing, os, sys, time
multiprocessing.set_start_method(sys.argv[1])
import agents, market_env
from agents.workers import Workers

class Nothing(market_env.Mechanism):
    def clear(self, steps, supply):
        return []

market_env.register_mechanism("nothing", Nothing)
market_env.register_spaces(market_env.FLAT.replacing("mine", 1, {}))

def utilization(seed):
    agents.env("tiny", spaces="mine")
    return agents.play("tiny", seed, mechanism="nothing").summary["utilization"]

with Workers(2) as workers:
    print(list(workers.map(utilization, range(2))), flush=True)
    list(workers.map(time.sleep, [600, 600]))
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_need_no_guard_know_what_is_registered_and_end_with_a_killed_run(write, method):
    command = [sys.executable, write("script.py", UNGUARDED), method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as run:
        said = run.stdout.readline()
        started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    assert said == "[0.0, 0.0]\n" and len(started) >= 2
    assert {process.status() for process in psutil.wait_procs(started, timeout=5)[1]} <= {psutil.STATUS_ZOMBIE}


WITHOUT_UNIX = """
import os, signal, socket, sys
sys.modules.update(resource=None, fcntl=None, termios=None)
del os.fork, os.killpg, socket.send_fds, signal.SIGSTOP
import agents
held = agents.run_tournament(sys.argv[1:], "tiny", out="out", seeds=range(2), trusted=True, workers=1, time_limit_s=1)
print([(row["mean"], row["cause"]) for row in held.summary()["leaderboard"]])
"""


def test_trusted_entries_play_without_unixs_modules(cli, write, tmp_path):
    cli("new", tmp_path / "ada.py")
    write("bob.py", "class Entry:\n    def act(self, view):\n        while True: view.pool()")
    said = subprocess.check_output([sys.executable, "-c", WITHOUT_UNIX, "ada.py", "bob.py"], cwd=tmp_path, text=True)
    assert said == "[(157.0, ''), (-51.0, 'bob.py: line 3: ran past the time limit of 1 CPU s')]\n"


NEVER_YIELDS = b"""
import os
for thread in os.listdir("/proc/self/task"):
    os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(int(thread), os.SCHED_BATCH, os.sched_param(0))
while True: pass
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's scheduling policy")
def test_a_spawned_entrys_last_reply_arrives_though_its_other_threads_get_no_turn(monkeypatch):
    monkeypatch.setattr(session, "can_fork", lambda: False)
    episode = session.Session({"bob.py": NEVER_YIELDS}, 0.2, trusted=True, relay=None)
    reply = episode.ask(Briefing("bob.py", {}, 0.2, {}))
    episode.close()
    assert reply["fault"].endswith("ran past the time limit of 0.2 CPU s")
