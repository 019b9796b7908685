"""How time grows with ten times the seats, orders, queue, graph or log. `scale.py memory` watches many episodes."""

import gc
import resource
import sys
import tempfile
import time
import timeit
from pathlib import Path
from random import Random

import psutil
from common import COMMAND, command_cpu_s, show

from agents import Match
from market_env.orders import bid_for_capacity
from scenarios import load


def least_s(work, episodes):
    """The quickest of three, since other work on the machine only ever adds time."""
    work(0)
    totals = timeit.repeat(
        lambda: [work(seed) for seed in range(episodes)], "gc.enable()", time.process_time, 3, 1, {"gc": gc}
    )
    return min(totals) / episodes


def episode_s(changes, episodes=1, **options):
    scenario = load("baseline", {"jobs": []} | changes)
    return least_s(lambda seed: Match(scenario, seed, record=False, **options).run(), episodes)


def seats_s(seats):
    tenant = {"strategy": "truthful", "arrivals": [{"gpus": 40}]}
    changes = {"seats": {f"tenant_{i}": tenant for i in range(seats)}, "nodes.0.count": 5 * seats}
    return episode_s(changes, 256 // seats)


def alone_s(jobs, **options):
    """One tenant with jobs of an hour, which can all wait to the end."""
    usual = {"seat": "tenant_0", "gpus": 1, "duration_s": 3600, "deadline_s": 1e7, "value": 50}
    seats = {"tenant_0": {"strategy": "truthful", "budget": 1e9}}
    return episode_s({"seats": seats, "jobs": [usual | job for job in jobs]}, **options)


def orders_s(count):
    rng = Random(0)
    bids = [bid_for_capacity(1, 1 + 9 * rng.random()) for _ in range(count)]

    class Bidder:
        def act(self, view):
            return bids

    return alone_s([], seats={"tenant_0": Bidder()})


def queue_s(count):
    return alone_s([{"name": f"j{at}", "gpus": 8} for at in range(count)])


def width_s(count):
    middle = [{"name": f"j{at}", "gpus": 8, "depends_on": ["first"]} for at in range(count)]
    return alone_s([{"name": "first"}, *middle, {"name": "last", "depends_on": [job["name"] for job in middle]}])


def depth_s(count):
    return alone_s([{"name": f"j{at}", "depends_on": [f"j{at - 1}"] if at else []} for at in range(count)])


def log_s(jobs, gpus=2500):
    """A synthetic log of 20 teams, with a load near 0.9."""
    days = 9 * jobs // 10_000
    rng, mean_s = Random(0), 0.9 * gpus * days * 86400 / (jobs * 3.2)
    rows = [
        f"t{rng.randrange(20)},{rng.choice((1, 1, 2, 4, 8))},{rng.uniform(0, days * 86400):.0f},"
        f"{rng.expovariate(1 / mean_s):.0f}"
        for _ in range(jobs)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.csv").write_text("\n".join(["team,gpus,submit,duration", *rows]))
        return command_cpu_s(COMMAND, "run", "--jobs", Path(folder, "log.csv"), "--gpus", gpus, "--json")


def memory():
    sizes_mb = []
    for seed in range(10_001):
        Match("baseline", seed, record=False).run()
        if seed in (100, 1000, 10_000):
            sizes_mb.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    show("Memory (MB) after so many episodes of baseline", (100, 1000, 10_000), [sizes_mb])


def growth():
    works = {
        "seats, with 40 GPUs each": (seats_s, 26, 256),
        "orders in a tick": (orders_s, 100, 1000),
        "jobs in the queue": (queue_s, 200, 2000),
        "width of a graph": (width_s, 200, 2000),
        "depth of a graph": (depth_s, 200, 2000),
        "jobs in a log": (log_s, 10_000, 100_000),
    }
    rows = []
    for name, (work, few, many) in works.items():
        short_s, long_s = work(few), work(many)
        rows.append((name, f"{few:,} to {many:,}", f"{long_s:.2g}", f"{long_s / short_s:.1f}"))
    show("Growth", ("of", "from", "CPU seconds for the larger", "times as long"), rows)
    print(f"\nPeak memory of a log: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    memory() if "memory" in sys.argv else growth()
