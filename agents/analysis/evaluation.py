"""Many episodes: a strategy's score with its interval, and sweeps over a parameter."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from agents.catalogue import StrategyLike, recipe
from agents.match import Match, Seating
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario, role_of

if TYPE_CHECKING:
    import pandas as pd

# Evaluation keeps to seeds below these, so it never meets one that was tuned or trained on.
TUNING_SEEDS = 1_000_000
TRAINING_SEEDS = 2**32


def rewards(strategy: StrategyLike, scenario: Scenario, seat: str, seeds: Iterable[int]) -> list[float]:
    """The seat's dollars on each seed, with this strategy in it."""
    return [Match(scenario, seed, {seat: strategy}, record=False).run().scores()[seat] for seed in seeds]


def interval(samples: ArrayLike) -> list[float]:
    """Student's 95% interval for the mean."""
    from scipy.stats import t

    values = np.asarray(samples, dtype=float)
    if len(values) < 2:
        raise InputError("an interval needs at least two seeds")
    half = t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return [float(values.mean() - half), float(values.mean() + half)]


def usual_seat(scenario: Scenario, roles: Sequence[str], serving: bool = False) -> str:
    """The first seat with one of these roles, or with `serving` the first that has a service."""
    seats = [seat for seat in scenario.seats if role_of(seat) in roles]
    if not seats:
        raise InputError(f"{scenario.source} has no {' or '.join(roles)} seat")
    return next((seat for seat in seats if serving and scenario.seats[seat].service), seats[0])


def evaluate(
    strategy: StrategyLike,
    scenario: ScenarioLike = "baseline",
    seat: str | None = None,
    seeds: Iterable[int] = range(200),
    against: StrategyLike | None = None,
) -> dict[str, Any]:
    """A strategy's mean reward over many episodes.

    Args:
        strategy: A bundled name, a .py or policy file, a class or an object.
        scenario: A bundled name, a YAML file or a Scenario.
        seat: By default the first of a role that it plays.
        seeds: One episode each.
        against: Another strategy, which plays the same seeds (common random numbers).

    Returns:
        `mean` and its 95% interval `ci95`, in dollars an episode. With `against`, the paired `gain` and `gain_ci95`.

    Raises:
        InputError: For fewer than two seeds, or a strategy that cannot play the seat.
    """
    loaded = load(scenario)
    entrant = recipe(strategy)
    seat = seat or usual_seat(loaded, entrant.roles)
    rivals = [entrant] if against is None else [entrant, recipe(against)]
    table = np.array([[rewards(rival, loaded, seat, [seed])[0] for rival in rivals] for seed in seeds])
    scores = table.reshape(-1, len(rivals))[:, 0]
    figures = {"strategy": entrant.name, "scenario": loaded.name, "seat": seat, "episodes": len(scores)}
    figures |= {"ci95": interval(scores), "mean": float(scores.mean())}
    if against is not None:
        gains = scores - table[:, 1]
        figures |= {"against": rivals[1].name, "gain": float(gains.mean()), "gain_ci95": interval(gains)}
    return figures


def sweep(
    parameter: str,
    values: Iterable[Any],
    scenario: ScenarioLike = "baseline",
    seeds: Iterable[int] = range(20),
    seats: Seating | None = None,
) -> "pd.DataFrame":
    """Play a scenario with each of several values of one parameter.

    Args:
        parameter: A scenario key, such as "market.reserve" or "seats.tenant_0.params.gain".
        values: Those to try.
        scenario: A bundled name, a YAML file or a Scenario.
        seeds: Each value plays them all.
        seats: By seat, a strategy.

    Returns:
        A row for each value and seed, with each seat's dollars and the market's figures.

    Raises:
        InputError: For an unknown key or a value that it cannot take.
    """
    import pandas as pd

    seeds = list(seeds)
    rows = []
    path = parameter.split(".")
    for value in values:
        seating = dict(seats or {})
        if len(path) == 4 and path[1] in seating and path[2] == "params":
            seating[path[1]] = recipe(seating[path[1]]).with_params({path[3]: value})
            varied = load(scenario)
        else:
            varied = load(scenario, {parameter: value})
        for seed in seeds:
            rows.append({parameter: value, "seed": seed, **Match(varied, seed, seating, record=False).run().scores()})
    return pd.DataFrame(rows)
