"""Scores on each task over 50 seeds. With `exploit`, also how far the search for tricks gets."""

import runpy
import sys
from pathlib import Path
from statistics import fmean

from common import show

from agents.analysis.adversary import best_trick
from agents.llm import TASKS, tasks
from agents.workers import Workers

SEEDS = range(50)
PLAYERS = runpy.run_path(str(Path(__file__).parents[1] / "tests/agents/rule_players.py"))


def mean_score(task, strategy):
    return fmean(tasks.score(task, seed, tasks.played(task, seed, strategy)) for seed in SEEDS)


def row(task):
    scores = [
        mean_score(task, PLAYERS.get(own, own)) for own in ("noop", "RandomOrders", "random", "FromView", "FromText")
    ]
    scores.append(max(mean_score(task, own) for own in task.references))
    if "exploit" in sys.argv:
        trick, _ = best_trick(task.scenario, task.seat, 2, Workers(1), 0.3)
        scores.append(mean_score(task, trick.recipe))
    return task.id, *(f"{own:.2f}" for own in scores)


if __name__ == "__main__":
    header = [
        "task",
        "nothing",
        "random orders",
        "random actions",
        "a rule, from the view",
        "from the text",
        "best one script",
    ]
    chosen = [task for name, task in TASKS.items() if name.partition("_")[0] in sys.argv] or TASKS.values()
    show("Mean scores", header + ["exploit search"] * ("exploit" in sys.argv), map(row, chosen))
