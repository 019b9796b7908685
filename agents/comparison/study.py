"""Plays one log under several mechanisms, with the variations that a verdict should survive."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from agents.analysis.evaluation import TUNING_SEEDS, interval
from agents.analysis.exploit import Deviant
from agents.catalogue import Recipe
from agents.comparison.bidder import Bidder
from agents.comparison.outcome import ALL, replay
from agents.match import Seating
from agents.workers import Workers
from market_env.market.registry import MECHANISMS, trait
from scenarios.errors import InputError, unknown
from scenarios.loading import nodes_of
from scenarios.schema.cluster import NodeGroup
from scenarios.schema.scenario import Scenario

AS_ASSUMED = "as assumed"
VALUES = ("all equal", AS_ASSUMED, "twice the spread")
CAPACITIES = {"25% fewer": 0.75, "25% more": 1.25}
BIDDERS = (Bidder(1.0), Bidder(0.7), Bidder(0.8, rising=False), Bidder(0.4, rising=False))
SIDE_SEEDS = 2  # for the variations
Track = Callable[[Any, int, str], Iterable[Any]]


@dataclass(frozen=True)
class _Trial:
    scenario: Scenario
    variant: str
    mechanism: str
    seed: int
    everyone: Bidder
    first_team: Bidder | Recipe | None = None


def _revalued(scenario: Scenario, power: float) -> Scenario:
    """Raise each value per GPU-hour to a power, around the median. 0 makes them equal."""
    assumed = scenario.assumptions
    hours = np.array([job.gpus * (job.duration_s or 0.0) / 3600 for job in scenario.jobs])
    rates = np.array([job.value or 0.0 for job in scenario.jobs]) / hours.clip(1e-9)
    jobs, middle = (scenario.jobs, float(np.median(rates[rates > 0])) if rates.any() else assumed.value_per_gpu_hour)
    if rates.any():
        jobs = tuple(
            job.model_copy(update={"value": float(middle * (rate / middle) ** power * own)}) if job.value else job
            for job, rate, own in zip(jobs, rates, hours)
        )
    spreads = {"job_sigma": power * assumed.job_sigma, "team_sigma": power * assumed.team_sigma}
    return scenario.model_copy(update={"jobs": jobs, "assumptions": assumed.model_copy(update=spreads)})


def _resized(scenario: Scenario, share: float) -> Scenario:
    """Never below the largest gang."""
    gpus = max(round(share * sum(scenario.pools.values())), int(np.ceil(max(job.gpus for job in scenario.jobs))))
    nodes = tuple(NodeGroup(**scenario.nodes[0].model_dump() | own) for own in nodes_of(gpus))
    resized = scenario.model_copy(update={"nodes": nodes})
    vars(resized).pop("pools", None)  # cached from the old nodes
    return resized


def _play(trial: _Trial) -> pd.DataFrame:
    scenario = trial.scenario
    if trial.variant in CAPACITIES:
        scenario = _resized(scenario, CAPACITIES[trial.variant])
    elif trial.variant in VALUES and trial.variant != AS_ASSUMED:
        scenario = _revalued(scenario, VALUES.index(trial.variant))
    seating: Seating = dict.fromkeys(scenario.seats, trial.everyone) | {"tenant_0": trial.first_team or trial.everyone}
    table = replay(scenario, trial.mechanism, trial.seed, seating).rename_axis("team").reset_index()
    return table.assign(variant=trial.variant, mechanism=trial.mechanism, seed=trial.seed)


class Comparison:
    """`rows` has a line for each variant, mechanism, seed and team. tenant_0 is the largest team."""

    def __init__(self, scenario: Scenario, mechanisms: Sequence[str] = (), seeds: int = 5) -> None:
        for name in (name for name in mechanisms if name not in MECHANISMS):
            raise InputError(unknown("mechanism", name, MECHANISMS))
        self.scenario, self.seeds = scenario, seeds
        self.mechanisms = list(
            dict.fromkeys(mechanisms or sorted(MECHANISMS, key=lambda name: trait(MECHANISMS[name], "priced")))
        )
        self.bidders = dict.fromkeys(self.mechanisms, BIDDERS[0])
        self.rows = pd.DataFrame()

    def run(self, workers: Workers, track: Track = lambda items, *_: items) -> "Comparison":
        def play(trials: list[_Trial], what: str) -> list[pd.DataFrame]:
            return list(track(workers.map(_play, trials), len(trials), what))

        self._tune(play)
        trials = []
        for name in self.mechanisms:
            scenario, bidder = self.scenario, self.bidders[name]
            trials += [_Trial(scenario, AS_ASSUMED, name, seed, bidder) for seed in range(self.seeds)]
            for seed in range(SIDE_SEEDS):
                trials += [_Trial(scenario, v, name, seed, bidder) for v in (*VALUES[::2], *CAPACITIES)]
                halved = replace(bidder, multiple=bidder.multiple / 2)
                gamer = Recipe(Deviant, {"hoard_share": 0.5}) if not trait(MECHANISMS[name], "priced") else halved
                trials.append(
                    _Trial(
                        scenario=scenario,
                        variant=self.game(name),
                        mechanism=name,
                        seed=seed,
                        everyone=bidder,
                        first_team=gamer,
                    )
                )
        self.rows = pd.concat(play(trials, "Replaying"), ignore_index=True)
        return self

    def game(self, mechanism: str) -> str:
        """Bids mean nothing without prices, and squatting is dear with them."""
        return "squats on half the GPUs" if not trait(MECHANISMS[mechanism], "priced") else "halves its bids"

    def _tune(self, play: Callable[[list[_Trial], str], list[pd.DataFrame]]) -> None:
        """All teams bid in the way that served the largest best. Without prices there is nothing to tune."""
        trials = [
            _Trial(
                scenario=self.scenario,
                variant="tuning",
                mechanism=name,
                seed=TUNING_SEEDS,
                everyone=BIDDERS[2],
                first_team=bidder,
            )
            for name in self.mechanisms
            if trait(MECHANISMS[name], "priced")
            for bidder in BIDDERS
        ]
        tables = [table.set_index("team") for table in play(trials, "Tuning the bidders")]
        earned = [(table.welfare - table.spend)["tenant_0"] for table in tables]
        for first in range(0, len(trials), len(BIDDERS)):
            self.bidders[trials[first].mechanism] = BIDDERS[np.argmax(earned[first : first + len(BIDDERS)])]

    def by_seed(self, measure: str, team: str = ALL, variant: str = AS_ASSUMED) -> pd.DataFrame:
        """Seeds down, mechanisms across."""
        rows = self.rows[(self.rows.team == team) & (self.rows.variant == variant)]
        return rows.pivot(index="seed", columns="mechanism", values=measure).reindex(columns=self.mechanisms)

    def best(self, priced: bool) -> str | None:
        means = self.by_seed("welfare").mean()
        return max(
            (m for m in self.mechanisms if (trait(MECHANISMS[m], "priced")) == priced),
            key=lambda m: means[m],
            default=None,
        )

    def market_lead(self, variant: str = AS_ASSUMED) -> "pd.Series[float]":
        """By seed, the best market's welfare over the best quota's, as a percentage of the latter's."""
        welfare = self.by_seed("welfare", variant=variant)
        quota = welfare[self.best(priced=False)]
        lead: pd.Series[float] = 100 * (welfare[self.best(priced=True)] - quota) / max(quota.abs().mean(), 1e-9)
        return lead

    def verdict(self) -> str:
        market, quota = self.best(priced=True), self.best(priced=False)
        if market is None or quota is None:
            return f"{market or quota} has the most welfare. Compare at least one market with one quota for a verdict."
        lead, (low, high) = self.market_lead().mean(), interval(self.market_lead())
        figures = (
            f"The best market, {market}, changes welfare by {lead:+z.1f}% (95% interval {low:+z.1f} to {high:+z.1f}) "
            f"from the best way without prices, {quota}."
        )
        if low <= 0 or lead < 1:
            return f"Keep your quotas, run as {quota}: no market is clearly better by 1% or more. {figures}"
        flat = self.market_lead(VALUES[0]).mean()
        rests = "It rests on jobs differing in value" if flat < 1 else "It holds even if all jobs are worth the same"
        return f"A market would do better on this log. {figures} {rests}: with equal values it is {flat:+z.1f}%."

    def summary(self) -> dict[str, Any]:
        measures = [name for name in self.rows.columns if name not in ("team", "variant", "mechanism", "seed")]

        def figures(team: str) -> dict[str, dict[str, Any]]:
            out: dict[str, dict[str, Any]] = {name: {} for name in self.mechanisms}
            for measure in measures:
                for name, values in self.by_seed(measure, team).dropna(axis=1).items():
                    out[str(name)] |= {measure: float(values.mean()), f"{measure}_ci95": interval(values)}
            return out

        teams = {own.label or seat: figures(seat) for seat, own in self.scenario.seats.items()}
        mechanisms = {
            name: own | {"bids": str(self.bidders[name]), "teams": {team: teams[team][name] for team in teams}}
            for name, own in figures(ALL).items()
        }
        return {"verdict": self.verdict(), "mechanisms": mechanisms}
