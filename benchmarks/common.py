"""What the benchmarks share."""

import os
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


def spread(samples):
    return with_interval(np.mean(samples), interval(samples))


def show(title, header, rows):
    """As Markdown, ready for the manual."""
    print(f"\n{title}\n")
    for line in chain((header, ["---"] * len(header)), rows):
        print("| " + " | ".join(map(str, line)) + " |", flush=True)
