"""Searches a strategy's parameters for the most reward in one seat."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from agents.analysis.evaluation import TUNING_SEEDS, rewards
from agents.catalogue import Recipe
from agents.scripted.best_constant import constant_spaces
from agents.tuned import tuned_params, tuning_for
from agents.workers import Workers
from market_env.spaces.declaring import RoleSpaces
from market_env.spaces.roles import live_heads
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario, role_of

Params = dict[str, float]
Score = Callable[[list[Params], range], list[float]]


def search(
    score: Score, start: Params, bounds: Mapping[str, tuple[float, float]], seeds: int, rounds: Iterable[int]
) -> Params:
    """CMA-ES. The candidates of a round share their seeds, and each round has new ones."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import cma

    low, high = np.array(list(bounds.values())).T
    first = np.clip((np.array([start[name] for name in bounds]) - low) / (high - low), 0.01, 0.99)

    def params(point: Iterable[float]) -> Params:
        return {name: float(f"{a + x * (b - a):.3g}") for name, x, a, b in zip(bounds, point, low, high)}

    # CMA-ES needs two dimensions, so a lone parameter gets an idle partner.
    options = {"bounds": [0, 1], "seed": 1, "verbose": -9, "popsize": 6 + len(bounds)}
    optimiser = cma.CMAEvolutionStrategy([*first, 0.5][: max(len(bounds), 2)], 0.2, options)
    for index in rounds:
        points = optimiser.ask()
        at = TUNING_SEEDS + (4 + index) * seeds
        optimiser.tell(points, [-mean for mean in score([params(point) for point in points], range(at, at + seeds))])
    finalists = [params(optimiser.result.xfavorite), {name: start[name] for name in bounds}]
    return finalists[int(np.argmax(score(finalists, range(TUNING_SEEDS, TUNING_SEEDS + 4 * seeds))))]


def _best_action(
    score: Score, role_spaces: RoleSpaces, serving: bool, start: Params, seeds: int, rounds: Iterable[int]
) -> Params:
    """Tries every choice of one head at a time, and of the slot heads together, until none improves."""
    heads = [head for head, live in zip(role_spaces.heads, live_heads(role_spaces, serving)) if live]
    moves = ([heads[-role_spaces.slots :]] if role_spaces.slots else []) + [[head] for head in heads]
    best: Params = {head.name: start.get(head.name, head.default) for head in heads}
    if role_spaces.slots > 8:  # so many heads would only fit the noise
        moves = moves[: -role_spaces.slots]
    known: dict[tuple[float, ...], float] = {}
    for _ in rounds:
        before = best
        for move in moves:
            options = [best] + [best | {head.name: choice for head in move} for choice in range(len(move[0].choices))]
            new = [option for option in options if tuple(option.values()) not in known]
            means = score(new, range(TUNING_SEEDS, TUNING_SEEDS + 4 * seeds))
            known |= {tuple(option.values()): mean for option, mean in zip(new, means)}
            best = max(options, key=lambda option: known.get(tuple(option.values()), -np.inf))
        if best == before:
            break
    return best


def _mean_reward(scenario: Scenario, seat: str, seeds: range, strategy: Recipe) -> float:
    return float(np.mean(rewards(strategy, scenario, seat, seeds)))


def bounds_of(strategy: Recipe) -> dict[str, tuple[float, float]]:
    """The lowest and highest value of each of its tunable parameters."""
    fields = dataclasses.fields(strategy.maker) if dataclasses.is_dataclass(strategy.maker) else ()
    return {field.name: field.metadata["bounds"] for field in fields if "bounds" in field.metadata}


def tune(
    strategy: Recipe,
    scenario: Scenario,
    seat: str,
    seeds: int,
    rounds: Iterable[int],
    workers: Workers,
    hold: bool = True,
) -> Recipe:
    """Parameters that `strategy` already sets are held fixed, or without `hold` are where the search starts."""

    def score(candidates: list[Params], on: range) -> list[float]:
        return list(workers.map(partial(_mean_reward, scenario, seat, on), map(strategy.with_params, candidates)))

    if strategy.source == "best_constant":
        role_spaces = constant_spaces(scenario.spaces).of(role_of(seat))
        serving = scenario.seats[seat].hosting is not None
        start = tuned_params("best_constant", role_of(seat), tuning_for(scenario))
        return strategy.with_params(_best_action(score, role_spaces, serving, start, seeds, rounds))
    bounds = {name: pair for name, pair in bounds_of(strategy).items() if not hold or name not in strategy.params}
    if not bounds:
        raise InputError(f"{strategy.name} has nothing to tune; make it a dataclass with fields from agents.tunable")
    made = strategy.make(seat, tuning_for(scenario), 0)
    made = getattr(made, "strategy", made) if strategy.is_code_file else made
    return strategy.with_params(search(score, {name: getattr(made, name) for name in bounds}, bounds, seeds, rounds))
