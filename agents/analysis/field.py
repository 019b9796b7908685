"""Tunes a whole field at once, so that each strategy ends near a best response to the rest.

The method is simultaneous perturbation stochastic approximation (SPSA; Spall, 1992). In each step every seat's
parameters are perturbed at random, and two episodes are played on one seed: with the perturbations, and
with their opposites. A seat's own dollars then say which way to go. Best responses in turn would cycle on the noise.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from agents.analysis.evaluation import TUNING_SEEDS
from agents.analysis.tuning import Params, bounds_of
from agents.catalogue import Recipe
from agents.match import Match
from agents.tuned import tuning_for
from agents.workers import Workers
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import Scenario

Point = NDArray[np.float64]
Play = Callable[[int, Mapping[str, Params]], Mapping[str, float]]  # from a seed and each seat's parameters to scores

PERTURBATION = 0.08  # of a parameter's range
FIRST_STEP = 0.04  # likewise, for a slope that stands clear of its noise; it falls to a third of this
MEMORY = 0.9  # of the running size of the slopes


@dataclass(frozen=True)
class Group:
    """Seats that play one strategy with the same parameters. With `logarithmic`, they move by ratios."""

    seats: tuple[str, ...]
    start: Params
    bounds: Mapping[str, tuple[float, float]]
    logarithmic: bool = False

    def _ends(self) -> tuple[Point, Point]:
        ends = np.array(list(self.bounds.values()), dtype=float)
        low, high = (np.log(ends) if self.logarithmic else ends).T
        return low, high

    def first_point(self) -> Point:
        """Its start, with each parameter as a share of its range."""
        low, high = self._ends()
        start = np.array([self.start[name] for name in self.bounds], dtype=float)
        point: Point = ((np.log(start) if self.logarithmic else start) - low) / (high - low)
        return point.clip(0.0, 1.0)

    def params(self, point: Point) -> Params:
        """The parameters at that point of the search."""
        low, high = self._ends()
        values = low + np.clip(point, 0.0, 1.0) * (high - low)
        values = np.exp(values) if self.logarithmic else values
        return self.start | {name: float(f"{value:.3g}") for name, value in zip(self.bounds, values)}


def _slopes(
    play: Play, groups: Sequence[Group], points: Sequence[Point], perturbation: float, seeds: range
) -> list[Point]:
    """For each group, its seats' dollars against each parameter, summed over these seeds."""
    slopes = [np.zeros(len(point)) for point in points]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        signs = [rng.choice([-1.0, 1.0], (len(group.seats), len(group.bounds))) for group in groups]
        scores = []
        for direction in (perturbation, -perturbation):
            profile = {
                seat: group.params(point + direction * seat_signs)
                for group, point, group_signs in zip(groups, points, signs)
                for seat, seat_signs in zip(group.seats, group_signs)
            }
            scores.append(play(seed, profile))
        for slope, group, group_signs in zip(slopes, groups, signs):
            slope += np.array([scores[0][seat] - scores[1][seat] for seat in group.seats]) @ group_signs
    return slopes


def tune_together(
    play: Play,
    groups: Sequence[Group],
    steps: int,
    seeds: int,
    workers: Workers,
    first_seed: int = TUNING_SEEDS,
    perturbation: float = PERTURBATION,
    track: Track = untracked,
) -> list[Params]:
    """Each group's parameters, averaged over the last third of the path. A step plays two episodes for each seed."""
    points = [group.first_point() for group in groups]
    squares = [np.zeros(len(point)) for point in points]
    path = []
    for step in track(range(steps), steps):
        step_seeds = range(first_seed + step * seeds, first_seed + (step + 1) * seeds)
        # The parts do not depend on the number of workers, so neither does the result.
        parts = [step_seeds[part::4] for part in range(min(seeds, 4))]
        perturbation_now = perturbation / (1 + step / steps)  # a wide one finds the way, but blurs a sharp peak
        by_part = list(workers.map(partial(_slopes, play, groups, points, perturbation_now), parts))
        size = FIRST_STEP / (1 + 2 * step / steps)
        for index in range(len(groups)):
            slope = np.sum([slopes[index] for slopes in by_part], axis=0)
            squares[index] = MEMORY * squares[index] + (1 - MEMORY) * slope**2
            usual = np.sqrt(squares[index] / (1 - MEMORY ** (step + 1)))
            points[index] = np.clip(points[index] + size * slope / (usual + 1e-12), 0.0, 1.0)
        path.append(list(points))
    last_third = path[2 * steps // 3 :]
    return [group.params(np.mean([at[index] for at in last_third], axis=0)) for index, group in enumerate(groups)]


def alike_seats(scenario: Scenario, seat: str) -> list[str]:
    """The seats whose position is the same as this one's, itself included: whoever plays them can expect the same."""
    listed: dict[str, list[object]] = {}
    for job in scenario.jobs:
        listed.setdefault(job.seat, []).append(job.model_dump(exclude={"name", "seat"}))
    owners = {
        team: name for name, spec in scenario.seats.items() if spec.organisation for team in spec.organisation.teams
    }

    def position(name: str) -> object:
        fields = scenario.seats[name].model_dump(exclude={"label", "strategy", "params", "shift"})
        return name.partition("_")[0], fields, owners.get(name), listed.get(name)

    wanted = position(seat)
    return [name for name in scenario.seats if position(name) == wanted]


def play_recipes(
    scenario: Scenario, recipes: Mapping[str, Recipe], seed: int, profile: Mapping[str, Params]
) -> Mapping[str, float]:
    """A `Play`, once it is given its first two arguments."""
    seating = dict(recipes) | {seat: recipes[seat].with_params(params) for seat, params in profile.items()}
    return Match(scenario, seed, seating, record=False).run().scores()


def script_group(scenario: Scenario, strategy: Recipe, seats: Sequence[str]) -> Group:
    """Those seats, starting from the strategy's present parameters."""
    bounds = bounds_of(strategy)
    made = strategy.make(seats[0], tuning_for(scenario), 0)
    made = getattr(made, "strategy", made)
    return Group(tuple(seats), {name: getattr(made, name) for name in bounds}, bounds)
