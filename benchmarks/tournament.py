"""Tournaments: how long they take, and whether their ranks can be trusted. Name a part to run only that.

speed: a class of 30 files in one market, and what the sandbox adds
fairness: six files alone, beside four busy processes, and suspended for a minute
ranks: twenty entries that differ only in their noise, and one that is 5% better
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import numpy as np
from common import COMMAND, show, spread

import agents
from agents.tournament import starter
from agents.tournament.statistics import LOOKS, rank
from market_env.orders import bid_for_capacity


def measure(*arguments):
    with tempfile.TemporaryDirectory() as out:
        command = [COMMAND, "tournament", *map(str, arguments), "--out", out]
        start_s = time.monotonic()
        run = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(run.pid, 0)
    assert status == 0
    return f"{time.monotonic() - start_s:.0f}", f"{used.ru_maxrss / 1e3:.0f}"


def speed():
    with tempfile.TemporaryDirectory() as folder:
        for number in range(30):
            code = Path(starter.__file__).read_text().replace("0.5", f"{0.2 + number / 40}")
            Path(folder, f"student_{number}.py").write_text(code)
        market = folder, "--scenario", "open_market", "--format", "market"
        few = *(Path(folder, f"student_{number}.py") for number in range(4)), "--seeds", "0:20"
        runs = {
            "30 files in `open_market`, as a market": market,
            "4 files in `baseline`, on 20 seeds": few,
            "the same with `--trusted`": (*few, "--trusted"),
        }
        header = "tournament", "seconds", "largest process (MB)"
        show("On all cores", header, ((name, *measure(*arguments)) for name, arguments in runs.items()))


THINKS = """
import time
_act = Entry.act
def act(self, view):
    until = time.process_time() + {seconds} / view.rules.ticks
    while time.process_time() < until:
        pass
    return _act(self, view)
Entry.act = act
"""


def standings(folder, busy=0, suspended_s=0):
    with tempfile.TemporaryDirectory() as out:
        command = [COMMAND, "tournament", folder, "--scenario", "tiny", "--seeds", "0:4", "--time-limit", "1"]
        run = subprocess.Popen([*command, "--out", out, "--json"], stdout=subprocess.PIPE, start_new_session=True)
        load = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
        while not Path(out, "blocks.jsonl").exists():
            time.sleep(0.1)
        time.sleep(5)
        os.killpg(run.pid, signal.SIGSTOP)
        time.sleep(suspended_s)
        os.killpg(run.pid, signal.SIGCONT)
        printed = run.communicate()[0]
        for process in load:
            process.kill()
    return [(row["rank"], row["name"], row["mean"], row["faults"]) for row in json.loads(printed)["leaderboard"]]


def fairness():
    """Five files use 70% of the time limit, and one uses twice the limit."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(6):
            code = Path(starter.__file__).read_text().replace("0.5", f"{0.1 + number / 10}")
            Path(folder, f"student_{number}.py").write_text(code + THINKS.format(seconds=0.7 if number < 5 else 2.1))
        alone = standings(folder)
        runs = {"beside four busy processes": {"busy": 4}, "suspended for a minute": {"suspended_s": 60}}
        show("Alone", ("rank", "entry", "mean", "faults"), alone)
        rows = [(name, standings(folder, **options) == alone) for name, options in runs.items()]
        show("Otherwise", ("run", "same standings"), rows)


class Jittery:
    """The starter, with bids that are shaken by its own randomness."""

    def __init__(self, rng=0.0, share=0.5):
        self.rng = Random(rng)
        self.share = share

    def act(self, view):
        prices = [(job, self.share * job.value_per_gpu_hour * self.rng.uniform(0.8, 1.2)) for job in view.jobs]
        reserve = view.pool().reserve
        return [
            bid_for_capacity(job.gpus, price, job=job.name) for job, price in prices if job.ready and price > reserve
        ]


def jittery_reward(seed, rng):
    match = agents.Match("baseline", seed, {"tenant_0": lambda: Jittery(rng)}, record=False)
    return match.run().scores()["tenant_0"]


def ranks(runs=1000, seeds=200, rngs=20):
    """Each run draws its seeds and its entries' noise from one table of real episodes, and looks at it six times."""
    played = np.array([[jittery_reward(seed, seed * rngs + rng) for rng in range(rngs)] for seed in range(seeds)])
    rng = np.random.default_rng(0)
    head_start = 0.05 * abs(played.mean())

    def drawn(entries, episodes):
        return played[rng.integers(seeds, size=episodes), rng.integers(rngs, size=(entries, episodes))]

    def first_beats_the_rest(rewards):
        rewards[0] += head_start
        return rank(rewards, LOOKS).beats[0, 1:].all()

    all_first = []
    separated = []
    for _ in range(runs):
        rewards = drawn(20, 480)
        looks = [rewards[:, :count] for count in (30, 60, 120, 240, 480)]
        all_first.append(all(set(rank(seen, LOOKS).ranks) == {1} for seen in looks))
        separated.append(first_beats_the_rest(rewards))
    # Two entries can afford the last doubling of the seeds, which twenty cannot.
    pair_separated = [first_beats_the_rest(drawn(2, 960)) for _ in range(runs)]
    rows = [
        ("all twenty rank first", spread(100 * np.array(all_first))),
        ("one that earns 5% more beats a single rival", spread(100 * np.array(pair_separated))),
        ("one that earns 5% more beats all the other nineteen", spread(100 * np.array(separated))),
    ]
    show(f"Of {runs} runs", ("outcome", "%"), rows)


if __name__ == "__main__":
    for part in (speed, fairness, ranks):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
