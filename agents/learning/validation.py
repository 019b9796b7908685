"""Scores a policy against the scripts, like for like: in the same world, with the other learners held fixed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.analysis.evaluation import TUNING_SEEDS, interval
from agents.catalogue import Recipe, StrategyLike, names_for
from agents.environments import Rivals, draw_rivals
from agents.match import Match, Seating
from agents.workers import Workers
from scenarios.schema.scenario import Scenario, role_of

Scores = dict[str, NDArray[np.float64]]  # by seat or figure, then by seed
SCREENING_SEEDS = 6  # that every script plays; only the best few play them all
FINALISTS = 3
VERDICT_MULTIPLE = 4  # of the validation seeds, and none of them, so that choosing the best policy does not flatter it


def scripts_for(seat: str) -> list[str]:
    """The bundled scripts that a learner in this seat is held against."""
    return [name for name in names_for(role_of(seat)) if name not in ("random", "pretrained")]


def _play(scenario: Scenario, rivals: Rivals, seating: Seating, seeds: range) -> list[dict[str, float]]:
    return [
        Match(scenario, seed, draw_rivals(rivals, seed) | dict(seating), record=False).run().scores() for seed in seeds
    ]


@dataclass
class Validation:
    """`seed_count` episodes for each score."""

    scenario: Scenario
    rivals: Rivals
    seed_count: int

    def __post_init__(self) -> None:
        self.seeds = range(TUNING_SEEDS - self.seed_count, TUNING_SEEDS)
        self.verdict_seeds = range(self.seeds.start - VERDICT_MULTIPLE * self.seed_count, self.seeds.start)

    def scores(self, seating: Seating, workers: Workers, seeds: range | None = None) -> Scores:
        """With these strategies in these seats."""
        seeds = seeds or self.seeds
        seating = {seat: self._with_its_params(seat, player) for seat, player in seating.items()}
        size = -(-len(seeds) // workers.count)
        parts = [seeds[first : first + size] for first in range(0, len(seeds), size)]
        episodes = [
            scores
            for part in workers.map(partial(_play, self.scenario, self.rivals, seating), parts)
            for scores in part
        ]
        return {name: np.array([scores[name] for scores in episodes]) for name in episodes[0]}

    def _with_its_params(self, seat: str, player: StrategyLike) -> StrategyLike:
        """The seat's own script keeps the scenario's parameters, or a learner would be held against a weaker one."""
        spec = self.scenario.seats[seat]
        return Recipe(spec.strategy, spec.params) if player == spec.strategy else player

    def best_scripts(self, seat: str, workers: Workers) -> dict[str, float]:
        """The mean rewards of the few best in this seat, among the scenario's other scripts."""

        def mean(script: str, seeds: range) -> float:
            return float(self.scores({seat: script}, workers, seeds)[seat].mean())

        ranked = sorted(scripts_for(seat), key=lambda script: -mean(script, self.seeds[:SCREENING_SEEDS]))
        return {script: mean(script, self.seeds) for script in ranked[:FINALISTS]}

    def verdict(self, policy: StrategyLike, scripts: Mapping[str, str], workers: Workers) -> dict[str, Any]:
        """On fresh seeds: each learner's gain over its script, and their effect on their total and on welfare."""
        together = dict.fromkeys(scripts, policy)
        learned = self.scores(together, workers, self.verdict_seeds)
        scripted = self.scores(scripts, workers, self.verdict_seeds)
        seats = {}
        for seat, script in scripts.items():
            instead = (
                scripted if len(scripts) == 1 else self.scores(together | {seat: script}, workers, self.verdict_seeds)
            )
            seats[seat] = {"reward": float(learned[seat].mean()), "script": script} | _gain(
                learned[seat] - instead[seat]
            )
        counted = counted_once(self.scenario, list(scripts))
        total = sum(learned[seat] - scripted[seat] for seat in counted)
        welfare = learned["welfare"] - scripted["welfare"]
        return {"episodes": len(self.verdict_seeds), "seats": seats, "total": _gain(total), "welfare": _gain(welfare)}


def _gain(differences: Any) -> dict[str, Any]:
    return {"gain": float(np.mean(differences)), "gain_ci95": interval(differences)}


def counted_once(scenario: Scenario, seats: Sequence[str]) -> list[str]:
    """The seats whose rewards add up to these seats' dollars. An owner's already holds its teams'."""
    organisations = [scenario.seats[seat].organisation for seat in seats]
    teams = {team for organisation in organisations if organisation for team in organisation.teams}
    return [seat for seat in seats if seat not in teams]
