"""How time and memory grow: with seats and GPUs, with the jobs of a log, and over many episodes."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import psutil
from common import COMMAND, show

from agents import Match
from scenarios import load


def episode_s(seats, gpus, episodes):
    tenant = {"strategy": "truthful", "arrivals": [{"gpus": gpus / seats}]}
    changes = {"seats": {f"tenant_{i}": tenant for i in range(seats)}, "nodes.0.count": gpus // 8, "jobs": []}
    scenario, start = load("baseline", changes), time.process_time()
    for seed in range(episodes):
        Match(scenario, seed, record=False).run()
    return (time.process_time() - start) / episodes


def command_s(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return used() - before


def log_s(jobs, gpus, days):
    """A synthetic log of 20 teams, with a load near 0.9."""
    luck, mean_s = Random(0), 0.9 * gpus * days * 86400 / (jobs * 3.2)
    rows = [
        f"t{luck.randrange(20)},{luck.choice((1, 1, 2, 4, 8))},{luck.uniform(0, days * 86400):.0f},"
        f"{luck.expovariate(1 / mean_s):.0f}"
        for _ in range(jobs)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.csv").write_text("\n".join(["team,gpus,submit,duration", *rows]))
        return command_s("run", "--jobs", Path(folder, "log.csv"), "--gpus", gpus, "--json")


def memory():
    sizes_mb = []
    for seed in range(10_001):
        Match("baseline", seed, record=False).run()
        if seed in (100, 1000, 10_000):
            sizes_mb.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    show("Memory (MB) after so many episodes of baseline", (100, 1000, 10_000), [sizes_mb])


def growth():
    episode_s(2, 80, 1)
    sizes = [(3, 104, 50), (26, 1000, 10), (256, 10_000, 1)]
    show("One episode", ("seats", "GPUs", "CPU seconds"), [(s, g, f"{episode_s(s, g, n):.3f}") for s, g, n in sizes])
    logs = [(10_000, 250, 90), (10_000, 2500, 9), (100_000, 2500, 90)]
    show("run --jobs", ("jobs", "GPUs", "days", "CPU seconds"), [(*log, f"{log_s(*log):.1f}") for log in logs])
    print(f"\nPeak memory of those: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")
    print(f"--help {command_s('--help'):.2f} s; run tiny {command_s('run', 'tiny'):.2f} s")


if __name__ == "__main__":
    memory() if "memory" in sys.argv else growth()
