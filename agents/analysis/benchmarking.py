"""`agents.benchmark`: scores on a fixed suite, from 0 for doing nothing to 1 for the best script."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import trim_mean

from agents.analysis.suite import FIRST_SEED, GROUPS, SEEDS, SUITE_VERSION, TASKS
from agents.catalogue import Recipe, StrategyLike
from agents.environments import draw_rivals, population
from agents.match import Match
from agents.progress import progress_bar
from agents.workers import Workers
from market_env.engine.game import ENV_VERSION
from market_env.plots.numbers import Figures
from market_env.plots.page import notebook_html
from scenarios.errors import InputError, unknown
from scenarios.loading import load
from scenarios.outputs import check_file, write_output
from scenarios.progress import Track
from scenarios.schema.scenario import ROLES

Floats = NDArray[np.float64]
Runs = StrategyLike | Sequence[StrategyLike]
RESAMPLES = 2000


@dataclass(frozen=True)
class _Play:
    task: str
    role: str  # whose dollars are wanted
    seating: Mapping[str, Recipe]


def _dollars(seeds: range, play: _Play) -> Floats:
    task = TASKS[play.task]
    scenario = load(task.scenario, task.overrides)
    matches = (
        Match(scenario, seed, draw_rivals(task.rivals, seed) | dict(play.seating), record=False) for seed in seeds
    )
    return np.array([match.run().scores()[f"{play.role}_0"] for match in matches])


def interquartile_mean(dollars: Floats, idle: Floats, best: Floats) -> tuple[float, list[float]]:
    """Over runs and tasks, with a 95% interval. `dollars` is by task, run and seed, and the others by task and seed.

    Each task's runs are resampled (Agarwal et al., 2021), and its seeds too, so that even one run has an interval.
    """
    tasks, runs, seeds = dollars.shape
    rng = np.random.default_rng(0)
    # The first draw is the data as they are.
    weights = np.vstack([np.ones(seeds), rng.multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)])
    scores = ((dollars - idle[:, None]) @ weights.T) / ((best - idle) @ weights.T)[:, None]
    drawn_runs = rng.integers(runs, size=scores.shape)
    drawn_runs[:, :, 0] = np.arange(runs)
    means: Any = trim_mean(np.take_along_axis(scores, drawn_runs, 1).reshape(tasks * runs, -1), 0.25)
    return float(means[0]), np.quantile(means[1:], [0.025, 0.975]).tolist()


@dataclass(repr=False)
class Benchmarked:
    """Dollars in each episode: by method, role and task, and then by run and seed."""

    dollars: dict[tuple[str, str, str], Floats]
    idle: dict[tuple[str, str], Floats]  # by role and task, as is the next
    best: dict[tuple[str, str], Floats]
    cross_play: dict[tuple[str, str], Floats]  # by method and role: mean dollars by its own run and its partners'

    def scores(self) -> list[dict[str, Any]]:
        """A row for each method, role and group of tasks."""
        rows = []
        for method, role in dict.fromkeys(key[:2] for key in self.dollars):
            for group in GROUPS:
                tasks = [name for name, task in TASKS.items() if task.group == group]
                iqm, ci95 = interquartile_mean(
                    np.array([self.dollars[method, role, task] for task in tasks]),
                    np.array([self.idle[role, task] for task in tasks]),
                    np.array([self.best[role, task] for task in tasks]),
                )
                rows.append({"method": method, "role": role, "group": group, "iqm": iqm, "ci95": ci95})
        return rows

    def table(self) -> pd.DataFrame:
        """The interquartile means, with their intervals."""
        cells: dict[tuple[str, str], dict[str, object]] = {}
        for row in self.scores():
            text = Figures("{:z.2f} ({:z.2f} to {:z.2f})".format(row["iqm"], *row["ci95"]))
            cells.setdefault((row["method"], row["role"]), {})[row["group"]] = text
        rows = [{"method": method, "role": role, **groups} for (method, role), groups in cells.items()]
        return pd.DataFrame(rows, dtype=object)

    def cross_play_table(self) -> pd.DataFrame:
        """For runs in which several roles learned: dollars beside the same run's other roles, and another run's."""
        rows = [
            (method, role, float(np.diagonal(dollars).mean()), float(dollars[~np.eye(len(dollars), dtype=bool)].mean()))
            for (method, role), dollars in self.cross_play.items()
        ]
        return pd.DataFrame(rows, columns=["method", "role", "with its own partners ($)", "with another run's ($)"])

    def summary(self) -> dict[str, Any]:
        """What `gpu-market benchmark --json` prints."""
        return {
            "suite_version": SUITE_VERSION,
            "env_version": ENV_VERSION,
            "seeds": len(next(iter(self.idle.values()))),
            "scores": self.scores(),
            "cross_play": [
                {"method": method, "role": role, "dollars": dollars.tolist()}
                for (method, role), dollars in self.cross_play.items()
            ],
        }

    def marl_eval(self) -> dict[str, Any]:
        """In marl-eval's layout: environment, task, method and run. Each run has one step, its final policy."""
        tasks: dict[str, Any] = {}
        for (method, role, task), by_run in self.dollars.items():
            idle = self.idle[role, task]
            runs = tasks.setdefault(f"{task}/{role}", {}).setdefault(method, {})
            for run, dollars in enumerate(by_run):
                scores = (dollars - idle) / (self.best[role, task] - idle).mean()
                runs[f"run_{run}"] = {
                    "step_0": {"step_count": 0, "return": dollars.tolist(), "score": scores.tolist()},
                    "absolute_metrics": {"return": [float(dollars.mean())], "score": [float(scores.mean())]},
                }
        return {f"gpu_market_suite_v{SUITE_VERSION}": tasks}

    def __repr__(self) -> str:
        return "\n\n".join(
            table.to_string(index=False) for table in (self.table(), self.cross_play_table()) if len(table)
        )

    def _repr_html_(self) -> str:
        return notebook_html(*(table for table in (self.table(), self.cross_play_table()) if len(table)))


def _roles_of(runs: Sequence[Recipe], wanted: Sequence[str]) -> list[str]:
    roles = [role for role in wanted if all(role in run.roles for run in runs)]
    if not runs or not roles:
        raise InputError(f"give one or more runs that all play one of {', '.join(wanted)}")
    return roles


def benchmark(
    policies: Runs | Mapping[str, Runs],
    *,
    roles: Sequence[str] = ROLES,
    seeds: int = SEEDS,
    workers: int | None = None,
    out: str | Path | None = None,
    track: Track = progress_bar,
) -> Benchmarked:
    """Score a method on the fixed suite, in each role that it plays.

    Args:
        policies: One for each training seed, or a dict of methods.
        roles: Those to score.
        seeds: Episodes for each task. Figures that are to be compared need the same number.
        workers: How many processes; by default one a core.
        out: A file for marl-eval's JSON.
        track: Wraps each long loop, to show progress.

    Returns:
        The scores by task and run, with `table()` and `summary()`.

    Raises:
        InputError: If a policy cannot be loaded, or `out` would replace a file of yours.
    """
    named = policies if isinstance(policies, Mapping) else {population(policies)[0].name: policies}
    methods = {name: population(runs) for name, runs in named.items()}
    strangers = set(roles).difference(ROLES)
    if strangers:
        raise InputError(unknown("role", strangers.pop(), ROLES))
    played_roles = {name: _roles_of(runs, roles) for name, runs in methods.items()}
    if out:
        check_file(Path(out), [str(run.source) for runs in methods.values() for run in runs])

    plays: dict[tuple[Any, ...], _Play] = {}
    for name, runs in methods.items():
        for role, task in product(played_roles[name], TASKS):
            for script in ("noop", *TASKS[task].scripts[role]):
                plays[role, task, script] = _Play(task, role, {f"{role}_0": Recipe(script)})
            for number, run in enumerate(runs):
                plays[name, role, task, number] = _Play(task, role, {f"{role}_0": run})
        if len(runs) > 1 and len(played_roles[name]) > 1:
            for role, mine, theirs in product(played_roles[name], range(len(runs)), range(len(runs))):
                seating = {f"{seated}_0": runs[mine if seated == role else theirs] for seated in played_roles[name]}
                plays[name, role, "cross", mine, theirs] = _Play("flagship", role, seating)
    with Workers(workers) as pool:
        results = pool.map(partial(_dollars, range(FIRST_SEED, FIRST_SEED + seeds)), plays.values())
        dollars = dict(zip(plays, list(track(results, len(plays)))))

    found = _gathered(dollars, {name: len(runs) for name, runs in methods.items()}, played_roles)
    if out:
        write_output(Path(out), json.dumps(found.marl_eval()))
    return found


def _gathered(
    dollars: Mapping[tuple[Any, ...], Floats], run_counts: Mapping[str, int], roles: Mapping[str, Sequence[str]]
) -> Benchmarked:
    found = Benchmarked({}, {}, {}, {})
    for name, count in run_counts.items():
        for role in roles[name]:
            for task in TASKS:
                found.dollars[name, role, task] = np.array([dollars[name, role, task, run] for run in range(count)])
                found.idle[role, task] = dollars[role, task, "noop"]
                found.best[role, task] = max(
                    (dollars[role, task, script] for script in TASKS[task].scripts[role]), key=np.mean
                )
            if (name, role, "cross", 0, 0) in dollars:
                means = [
                    [dollars[name, role, "cross", mine, theirs].mean() for theirs in range(count)]
                    for mine in range(count)
                ]
                found.cross_play[name, role] = np.array(means)
    return found
