"""`agents.benchmark`: scores on the games, from 0 for the best constant action to 1 for the best known play."""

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

from agents.analysis.suite import BUDGETS, FIRST_SEED, FLAGSHIP_GAMES, FLOOR, SEEDS, SUITE_VERSION, TASKS, Task
from agents.catalogue import Recipe, StrategyLike, recipe
from agents.match import Match
from agents.progress import progress_bar
from agents.workers import Workers
from market_env.engine.game import ENV_VERSION
from market_env.plots.numbers import Figures
from market_env.plots.page import notebook_html
from scenarios.errors import InputError, unknown
from scenarios.outputs import check_file, write_output
from scenarios.progress import Track
from scenarios.schema.scenario import ROLES, role_of

Floats = NDArray[np.float64]
Run = StrategyLike | Mapping[int, StrategyLike]
Runs = Run | Sequence[Run]
Curve = dict[int, Recipe]  # by steps of training
RESAMPLES = 2000


@dataclass(frozen=True)
class _Play:
    game: str
    seat: str  # whose dollars are wanted
    seating: Mapping[str, StrategyLike]


def _dollars(seeds: range, play: _Play) -> Floats:
    matches = (Match(play.game, seed, play.seating, record=False) for seed in seeds)
    return np.array([match.run().scores()[play.seat] for match in matches])


def _play_of(task: Task, players: Mapping[str, StrategyLike | None]) -> _Play:
    named = {seat: player for seat, player in players.items() if player is not None}
    return _Play(task.game, next(iter(task.best)), {**task.rivals, **named})


def interquartile_mean(dollars: Floats, floor: Floats, best: Floats) -> tuple[float, list[float]]:
    """Over runs and tasks, with a 95% interval. `dollars` is by task, run and seed, and the others by task and seed.

    Each task's runs are resampled (Agarwal et al., 2021), and its seeds too, so that even one run has an interval.
    """
    tasks, runs, seeds = dollars.shape
    rng = np.random.default_rng(0)
    # The first draw is the data as they are.
    weights = np.vstack([np.ones(seeds), rng.multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES)])
    scores = ((dollars - floor[:, None]) @ weights.T) / ((best - floor) @ weights.T)[:, None]
    drawn_runs = rng.integers(runs, size=scores.shape)
    drawn_runs[:, :, 0] = np.arange(runs)
    means: Any = trim_mean(np.take_along_axis(scores, drawn_runs, 1).reshape(tasks * runs, -1), 0.25)
    return float(means[0]), np.quantile(means[1:], [0.025, 0.975]).tolist()


@dataclass(repr=False)
class Benchmarked:
    """Dollars in each episode."""

    curves: dict[
        tuple[str, str], list[dict[int, Floats]]
    ]  # by method and task, then by run, steps of training and seed
    floor: dict[str, Floats]  # by task, as is the next
    best: dict[str, Floats]
    cross_play: dict[tuple[str, str], Floats]  # by method and role: mean dollars by its own run and its partners'

    def scores(self) -> list[dict[str, Any]]:
        """For each method, a row for each task, and one for "all". Each run counts with its last policy."""
        rows = []
        for method in dict.fromkeys(method for method, _ in self.curves):
            own_tasks = [task for other, task in self.curves if other == method]
            for name, tasks in ({task: [task] for task in own_tasks} | {"all": own_tasks}).items():
                iqm, ci95 = interquartile_mean(
                    np.array([[curve[max(curve)] for curve in self.curves[method, task]] for task in tasks]),
                    np.array([self.floor[task] for task in tasks]),
                    np.array([self.best[task] for task in tasks]),
                )
                rows.append({"method": method, "task": name, "iqm": iqm, "ci95": ci95})
        return rows

    def table(self) -> pd.DataFrame:
        """The interquartile means, with their intervals."""
        rows = [
            (row["method"], row["task"], Figures("{:z.2f} ({:z.2f} to {:z.2f})".format(row["iqm"], *row["ci95"])))
            for row in self.scores()
        ]
        return pd.DataFrame(rows, columns=["method", "task", "score"], dtype=object)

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
            "seeds": len(next(iter(self.floor.values()))),
            "scores": self.scores(),
            "cross_play": [
                {"method": method, "role": role, "dollars": dollars.tolist()}
                for (method, role), dollars in self.cross_play.items()
            ],
        }

    def marl_eval(self) -> dict[str, Any]:
        """In marl-eval's layout: environment, task, method, run and step. A lone policy is one step, of count 0."""
        tasks: dict[str, Any] = {}
        for (method, task), curves in self.curves.items():
            floor = self.floor[task].mean()
            gap = self.best[task].mean() - floor
            runs = tasks.setdefault(task, {}).setdefault(method.replace(",", ";"), {})  # it takes no comma in a name
            for number, curve in enumerate(curves):
                run = runs[f"run_{number}"] = {}
                for point, (steps, dollars) in enumerate(sorted(curve.items())):
                    scores = (dollars - floor) / gap
                    run[f"step_{point}"] = {"step_count": steps, "return": dollars.tolist(), "score": scores.tolist()}
                run["absolute_metrics"] = {"return": [float(dollars.mean())], "score": [float(scores.mean())]}
        return {f"gpu_market_suite_v{SUITE_VERSION}": tasks}

    def __repr__(self) -> str:
        return "\n\n".join(
            table.to_string(index=False) for table in (self.table(), self.cross_play_table()) if len(table)
        )

    def _repr_html_(self) -> str:
        return notebook_html(*(table for table in (self.table(), self.cross_play_table()) if len(table)))


def _curve_of(run: Run) -> Curve:
    """A folder holds a run's policies, each named by its steps, such as 200000.safetensors."""
    if isinstance(run, str | Path) and Path(run).is_dir():
        files = {int(path.stem): path for path in Path(run).iterdir() if path.stem.isdecimal() and path.is_file()}
        if not files:
            raise InputError(f"{run}: a run's folder holds policies named by their steps, such as 200000.safetensors")
        return _curve_of(files)
    if isinstance(run, Mapping):
        return {int(steps): recipe(policy) for steps, policy in run.items()}
    return {0: recipe(run)}


def _curves_of(runs: Runs) -> list[Curve]:
    listed: Any = runs if isinstance(runs, list | tuple) else [runs]
    curves = [_curve_of(run) for run in listed]
    if not curves or not all(curves):
        raise InputError("give one or more runs, each with a policy")
    return curves


def _tasks_for(curves: Sequence[Curve], games: Sequence[str], roles: Sequence[str]) -> list[str]:
    """Those of these games whose scored seat has one of these roles, and whose seats every policy can play."""
    played = set.intersection(*(set(policy.roles) for curve in curves for policy in curve.values()))
    tasks = [
        name
        for name, task in TASKS.items()
        if task.game in games and role_of(next(iter(task.best))) in roles and played >= set(map(role_of, task.best))
    ]
    if not tasks:
        raise InputError(f"the runs play {', '.join(sorted(played)) or 'no common role'}, and no such task is chosen")
    most_steps = max(max(curve) for curve in curves)
    for name in tasks:
        if most_steps > BUDGETS[TASKS[name].game]:
            game = TASKS[name].game
            raise InputError(f"a run took {most_steps:,} steps, and the budget of {game} is {BUDGETS[game]:,}")
    return tasks


def benchmark(
    policies: Runs | Mapping[str, Runs],
    *,
    games: Sequence[str] = FLAGSHIP_GAMES,
    roles: Sequence[str] = ROLES,
    seeds: int = SEEDS,
    workers: int | None = None,
    out: str | Path | None = None,
    track: Track = progress_bar,
) -> Benchmarked:
    """Score a method on the games, in each task whose roles it plays.

    Args:
        policies: A run for each training seed, or a dict of methods. A run is a strategy, or for a learning curve, a
            dict of them by steps of training, or a folder of files that are named by those.
        games: Those to score; by default all that are played on the flagship.
        roles: Those to score.
        seeds: Episodes for each task. Figures that are to be compared need the same number.
        workers: How many processes; by default one a core.
        out: A file for marl-eval's JSON.
        track: Wraps each long loop, to show progress.

    Returns:
        The scores by task and run, with `table()` and `summary()`.

    Raises:
        InputError: If a policy cannot be loaded, a run is past its budget, or `out` would replace a file of yours.
    """
    named: Any = policies
    if not (isinstance(named, Mapping) and all(isinstance(key, str) for key in named)):
        named = {next(iter(_curves_of(named)[0].values())).name: named}
    methods = {name: _curves_of(runs) for name, runs in named.items()}
    for kind, given, known in ("role", roles, ROLES), ("game", games, [task.game for task in TASKS.values()]):
        if strangers := set(given).difference(known):
            raise InputError(unknown(kind, strangers.pop(), dict.fromkeys(known)))
    tasks = {name: _tasks_for(curves, games, roles) for name, curves in methods.items()}
    if out:
        sources = [policy.source for curves in methods.values() for curve in curves for policy in curve.values()]
        check_file(Path(out), list(map(str, sources)))

    plays: dict[tuple[Any, ...], _Play] = {}
    for name, curves in methods.items():
        plays |= _plays_of(name, curves, tasks[name])
    with Workers(workers) as pool:
        results = pool.map(partial(_dollars, range(FIRST_SEED, FIRST_SEED + seeds)), plays.values())
        found = _gathered(dict(zip(plays, list(track(results, len(plays))))), methods)
    if out:
        write_output(Path(out), json.dumps(found.marl_eval()))
    return found


def _plays_of(method: str, curves: Sequence[Curve], tasks: Sequence[str]) -> dict[tuple[Any, ...], _Play]:
    """Each key opens with what the play is for."""
    plays: dict[tuple[Any, ...], _Play] = {}
    for name in tasks:
        task = TASKS[name]
        plays["floor", name] = _play_of(task, dict.fromkeys(task.best, FLOOR))
        plays["best", name] = _play_of(task, task.best)
        for run, curve in enumerate(curves):
            for steps, policy in curve.items():
                plays["curve", method, name, run, steps] = _play_of(task, dict.fromkeys(task.best, policy))
    seats = [seat for name in tasks if TASKS[name].game == "open_market" for seat in TASKS[name].best]
    last = [curve[max(curve)] for curve in curves]
    if len(last) > 1 and len(seats) > 1:
        for seat, mine, theirs in product(seats, range(len(last)), range(len(last))):
            seating = dict.fromkeys(seats, last[theirs]) | {seat: last[mine]}
            plays["cross", method, role_of(seat), mine, theirs] = _Play("open_market", seat, seating)
    return plays


def _gathered(dollars: Mapping[tuple[Any, ...], Floats], methods: Mapping[str, Sequence[Curve]]) -> Benchmarked:
    found = Benchmarked({}, {}, {}, {})
    for key, by_seed in dollars.items():
        match key:
            case "floor", task:
                found.floor[task] = by_seed
            case "best", task:
                found.best[task] = by_seed
            case "curve", method, task, run, steps:
                found.curves.setdefault((method, task), [{} for _ in methods[method]])[run][steps] = by_seed
            case "cross", method, role, mine, theirs:
                runs = len(methods[method])
                found.cross_play.setdefault((method, role), np.zeros((runs, runs)))[mine, theirs] = by_seed.mean()
    return found
