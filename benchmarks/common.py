"""What the benchmarks share."""

import os
import resource
import subprocess
import sys
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from agents.analysis.evaluation import interval, rewards
from agents.workers import Workers
from market_env.plots.numbers import with_interval

DATA = Path(os.environ.get("GPU_MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Not `python -m`, which would import the checkout's source ahead of the compiled copy.
COMMAND = Path(sys.executable).with_name("gpu-market")


def _own(scenario, seat, seeds, strategy):
    return rewards(strategy, scenario, seat, seeds)


def scores(strategies, scenario, seat, seeds):
    """Each strategy's reward on each seed."""
    with Workers() as workers:
        return dict(zip(strategies, map(np.array, workers.map(partial(_own, scenario, seat, seeds), strategies))))


def command_cpu_s(*command, folder=None):
    """With the processes that it waits for."""
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def spread(samples):
    return with_interval(np.mean(samples), interval(samples))


def show(title, header, rows):
    """As Markdown, ready for the manual."""
    print(f"\n{title}\n")
    for line in chain((header, ["---"] * len(header)), rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
