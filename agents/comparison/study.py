"""Plays one workload under several mechanisms, with the variations that a verdict should survive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from agents.analysis.equilibria import WIDEST_STEP, Profile, Responder
from agents.analysis.evaluation import interval
from agents.comparison.outcome import ALL, team_rows
from agents.comparison.variants import AS_ASSUMED, VALUES, VARIANTS, Variant, variants_for
from agents.scripted.adaptive import Adaptive
from agents.twin.fitting import Twin, checked, has_waits
from agents.twin.replaying import Packed, changed, plans_of, replay, under_mechanism
from agents.workers import Workers
from market_env.logs.supported import check_supported
from market_env.market.registry import CUSTOM, MECHANISMS
from market_env.market.resolving import MechanismLike, ResolvedMechanism, mechanism_of, resolve
from scenarios.errors import InputError
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import Scenario
from scenarios.units import WEEK_S

SIDE_SEEDS = 2  # for the variations
CLEAR_LEAD = 1.0  # per cent of welfare
MOST_TICKS = 10_000  # while jobs arrive
SHORTEST_TICK_S = 30.0
SQUATTED_SHARE = 0.5
TUNING_JOBS = 4000


@dataclass(frozen=True)
class _Trial:
    mechanism: str
    seed: int
    bidder: Adaptive
    name: str = AS_ASSUMED
    variant: Variant = VARIANTS[AS_ASSUMED]
    gamed: bool = False  # by the first team


def _play(packed: Packed, tick_s: float, mechanisms: Mapping[str, ResolvedMechanism], trial: _Trial) -> pd.DataFrame:
    mechanism = mechanisms[trial.mechanism]
    scenario = _under(trial.variant.applied(packed.scenario), mechanism)
    plans = plans_of(scenario, trial.seed)
    trial.variant.revalue(plans)
    bids = dict.fromkeys(scenario.seats, (trial.bidder.multiple, trial.bidder.running))
    squatted_share = 0.0
    if trial.gamed:
        bids[next(iter(bids))] = trial.bidder.multiple / 2, trial.bidder.running
        squatted_share = 0.0 if mechanism.traits.priced else SQUATTED_SHARE
    played = replay(
        scenario,
        plans,
        tick_s,
        bids,
        seed=trial.seed,
        budget_scale=trial.variant.budget_scale,
        squatted_share=squatted_share,
    )
    table = team_rows(scenario, played).rename_axis("team").reset_index()
    return table.assign(variant=trial.name, mechanism=trial.mechanism, seed=trial.seed)


def _under(scenario: Scenario, mechanism: ResolvedMechanism) -> Scenario:
    if mechanism == mechanism_of(scenario):
        return scenario
    return under_mechanism(scenario, mechanism)


def _earnings(tick_s: float, scenario: Scenario, seed: int, profile: Profile) -> Mapping[str, float]:
    bids = {seat: (bidder.multiple, bidder.running) for seat, bidder in profile.items()}
    table = team_rows(scenario, replay(scenario, plans_of(scenario, seed), tick_s, bids, seed=seed))
    return {seat: float((table.welfare - table.spend).get(seat, 0.0)) for seat in profile}


def _busiest_part(scenario: Scenario) -> Scenario:
    """Of a long log of independent jobs, the week, or less, with most work in it."""
    jobs = sorted(scenario.jobs, key=lambda job: job.arrival_s)
    if len(jobs) <= TUNING_JOBS or any(job.depends_on for job in jobs):
        return scenario
    work = np.cumsum([0, *(job.gpus * (job.duration_s or 0) for job in jobs)])
    spans_s = np.array([last.arrival_s - first.arrival_s for first, last in zip(jobs, jobs[TUNING_JOBS - 1 :])])
    first = int(((work[TUNING_JOBS:] - work[:-TUNING_JOBS]) / spans_s.clip(WEEK_S / 2)).argmax())
    opens_s = jobs[first].arrival_s
    part = [
        job.model_copy(
            update={"arrival_s": job.arrival_s - opens_s, "deadline_s": job.deadline_s and job.deadline_s - opens_s}
        )
        for job in jobs[first : first + TUNING_JOBS]
    ]
    return changed(scenario, jobs=tuple(part), site=scenario.site.model_copy(update={"outages": ()}))


def _settled_bidder(scenario: Scenario, tick_s: float, mechanism: ResolvedMechanism) -> Adaptive:
    """As `equilibrium` does, but with all teams alike: the largest takes its best response, and the rest follow."""
    scenario = _under(scenario, mechanism)
    plans = plans_of(scenario, 0)
    work = pd.Series([plan.gpus * plan.duration_s for plan in plans]).groupby([plan.seat for plan in plans]).sum()
    largest_team = str(work.idxmax())
    responder = Responder(scenario, Workers(1), 1 if len(plans) > 1000 else 3, partial(_earnings, tick_s))
    bidder = Adaptive(multiple=0.5, running=2.0)
    for step in (2.0, WIDEST_STEP):
        bidder = responder.respond(dict.fromkeys(scenario.seats, bidder), largest_team, step, ("multiple", "running"))
    return bidder


def _resolved_by_name(scenario: Scenario, given: Sequence[MechanismLike]) -> dict[str, ResolvedMechanism]:
    """With none given, today's and every registered one, those without prices first."""
    resolved = [resolve(mechanism) for mechanism in given]
    if not given:
        everything = [mechanism_of(scenario), *map(resolve, MECHANISMS)]
        resolved = sorted(everything, key=lambda mechanism: mechanism.traits.priced)
    if sum(mechanism.name == CUSTOM for mechanism in resolved) > 1:
        raise InputError("one mechanism of your own can be compared at a time")
    return {mechanism.name: mechanism for mechanism in resolved}


class Comparison:
    """`rows` has a line for each variant, mechanism, seed and team. The first seat is a log's largest team.

    The scenario's own mechanism is today's, if it has no prices. Where its jobs have recorded waits, it must give them.
    """

    def __init__(self, scenario: Scenario, mechanisms: Sequence[MechanismLike] = (), seeds: int = 5) -> None:
        """A mechanism that is a file, a function or a class is played under the name `custom`."""
        check_supported(scenario)
        plans = plans_of(scenario, 0)
        if not plans:
            raise InputError(f"{scenario.source}: it has no jobs to compare on")
        self.scenario = scenario
        self.seeds = seeds
        self.resolved = _resolved_by_name(scenario, mechanisms)
        self.mechanisms = list(self.resolved)
        self._priced = {name: mechanism.traits.priced for name, mechanism in self.resolved.items()}
        self.today = None if mechanism_of(scenario).traits.priced else scenario.market.mechanism
        self.tick_s = max(float(np.ceil(max(plan.arrival_s for plan in plans) / MOST_TICKS)), SHORTEST_TICK_S)
        self.bidders = dict.fromkeys(self.mechanisms, Adaptive())
        self.variants = variants_for(scenario)
        self.twin: Twin | None = None
        self.notes: list[str] = []  # on what was read and drawn
        self.rows = pd.DataFrame()

    @property
    def markets(self) -> list[str]:
        """The mechanisms that have prices."""
        return [name for name in self.mechanisms if self._priced[name]]

    @property
    def has_no_verdict(self) -> bool:
        """Whether its twin was checked, and does not fit."""
        return self.twin is not None and bool(self.twin.agreement.reasons)

    def run(self, workers: Workers, track: Track = untracked) -> "Comparison":
        """Settle the bids, replay each mechanism, and then vary the assumptions."""
        play = partial(_play, Packed.of(self.scenario), self.tick_s, self.resolved)

        def played(trials: list[_Trial], what: str) -> list[pd.DataFrame]:
            return list(track(workers.map(play, trials), len(trials), what))

        if self.twin is None and self.today and has_waits(self.scenario):
            self.twin = checked(self.scenario)
        settle = partial(_settled_bidder, _busiest_part(self.scenario), self.tick_s)
        settled = workers.map(settle, [self.resolved[name] for name in self.markets])
        self.bidders |= dict(zip(self.markets, list(track(settled, len(self.markets), "Settling the bids"))))

        usual = [_Trial(name, seed, self.bidders[name]) for name in self.mechanisms for seed in range(self.seeds)]
        self.rows = pd.concat(played(usual, "Replaying"), ignore_index=True)
        if not self.has_no_verdict:
            varied = played(self._variations(usual), "Varying the assumptions")
            self.rows = pd.concat([self.rows, *varied], ignore_index=True)
        return self

    def _variations(self, usual: list[_Trial]) -> list[_Trial]:
        """Every mechanism is gamed once. The assumptions are varied for those that the verdict is about."""
        trials = [replace(trial, name=self.game(trial.mechanism), gamed=True) for trial in usual if trial.seed == 0]
        in_verdict = {self.reference, self.best(priced=False), self.best(priced=True)}
        for trial in usual:
            if trial.mechanism in in_verdict and trial.seed < SIDE_SEEDS:
                for name, variant in self.variants.items():
                    if name != AS_ASSUMED:
                        trials.append(replace(trial, name=name, variant=variant))
        return trials

    def game(self, mechanism: str) -> str:
        """Bids mean nothing without prices, and squatting is dear with them."""
        return "halves its bids" if self._priced[mechanism] else "squats on half the GPUs"

    def by_seed(self, measure: str, team: str = ALL, variant: str = AS_ASSUMED) -> pd.DataFrame:
        """Seeds down, mechanisms across. Variations are played only for the mechanisms that the verdict is about."""
        rows = self.rows[(self.rows.team == team) & (self.rows.variant == variant)]
        return rows.pivot(index="seed", columns="mechanism", values=measure).reindex(columns=self.mechanisms)

    def best(self, priced: bool) -> str | None:
        """The mechanism with the most welfare, among those with prices or those without."""
        means = self.by_seed("welfare").mean().round(6)
        return max(
            (name for name in self.mechanisms if self._priced[name] == priced),
            key=lambda name: means[name],
            default=None,
        )

    @property
    def reference(self) -> str:
        """What gains are counted from: today's policy, or else the best way without prices."""
        return self.today if self.today in self.mechanisms else self.best(priced=False) or self.mechanisms[0]

    @property
    def teams(self) -> dict[str, str]:
        """Each seat that has jobs, and its label."""
        return {seat: spec.label or seat for seat, spec in self.scenario.seats.items() if seat in set(self.rows.team)}

    def lead(self, mechanism: str | None, over: str | None, variant: str = AS_ASSUMED) -> "pd.Series[float]":
        """By seed, one mechanism's welfare over another's, as a percentage of the latter's."""
        welfare = self.by_seed("welfare", variant=variant)
        lead: pd.Series[float] = 100 * (welfare[mechanism] - welfare[over]) / max(welfare[over].abs().mean(), 1e-9)
        return lead

    def market_lead(self, variant: str = AS_ASSUMED) -> "pd.Series[float]":
        """The best market's lead over the best way without prices."""
        return self.lead(self.best(priced=True), self.best(priced=False), variant)

    @property
    def market_wins(self) -> bool | None:
        """As assumed. None if there is no verdict."""
        if self.has_no_verdict or not (self.best(priced=True) and self.best(priced=False)):
            return None
        return bool(interval(self.market_lead())[0] > 0 and self.market_lead().mean() >= CLEAR_LEAD)

    def turns_on(self) -> dict[str, list[str]]:
        """For each assumption that would turn the verdict, the variations that do."""
        found: dict[str, list[str]] = {}
        if self.market_wins is None:
            return found
        usual = self.market_lead()
        for name, variant in self.variants.items():
            lead = usual.mean() + (self.market_lead(name) - usual).mean()  # a variation plays only the first seeds
            if variant.about and (lead >= CLEAR_LEAD) != (usual.mean() >= CLEAR_LEAD):
                found.setdefault(variant.about, []).append(f"{lead:+z.1f}% with {name}")
        return found

    def verdict(self) -> str:
        """The answer, and what it turns on, in a few sentences."""
        market = self.best(priced=True)
        other = self.best(priced=False)
        if self.twin and self.has_no_verdict:
            return f"There is no verdict, because the twin does not fit. {' '.join(self.twin.agreement.reasons)}"
        if market is None or other is None:
            return f"{market or other} has the most welfare. Compare at least one market with one quota for a verdict."
        lead = self.market_lead().mean()
        low, high = interval(self.market_lead())
        turns = self.turns_on()
        parts = [
            self._headline(other),
            f"The best market, {market}, changes welfare by {lead:+z.1f}% (95% interval {low:+z.1f} to {high:+z.1f}) "
            f"from the best way without prices, {other}.",
        ]
        if lead >= CLEAR_LEAD and not self.market_wins:
            parts.append("That could be luck in the draws, and more --seeds may settle it.")
        if other != self.reference:
            parts.append(
                f"That is itself {self.lead(other, self.reference).mean():+z.1f}% from today's {self.reference}."
            )
        parts += [f"The answer turns on {about}: {', '.join(cases)}." for about, cases in turns.items()]
        if not turns:
            parts.append("The answer is the same under every variation of the assumptions that was tried.")
        if self.market_wins:
            parts.append(f"With equal values it is {self.market_lead(VALUES[0]).mean():+z.1f}%.")
        if self.twin is None:
            parts.append("No recorded waits were checked.")
        return " ".join(parts)

    def _headline(self, best_without_prices: str) -> str:
        if self.market_wins and self.turns_on():
            return "A market would do better on this log, but only under some assumptions."
        if self.market_wins:
            return "A market would do better on this log."
        kept = "scheduler" if self.resolved[best_without_prices].traits.queues else "quotas"
        return (
            f"Keep your {kept}, run as {best_without_prices}: no market is clearly better by {CLEAR_LEAD:g}% or more."
        )

    def bids(self, mechanism: str) -> str:
        """How the teams bid under it, in words."""
        bidder = self.bidders[mechanism]
        return f"{bidder.multiple:g} times a job's value, and {bidder.running:g} times that while it runs"

    def summary(self) -> dict[str, Any]:
        """The verdict and every figure, as JSON."""
        measures = [name for name in self.rows.columns if name not in ("team", "variant", "mechanism", "seed")]

        def figures(team: str) -> dict[str, dict[str, Any]]:
            out: dict[str, dict[str, Any]] = {name: {} for name in self.mechanisms}
            for measure in measures:
                for name, values in self.by_seed(measure, team).dropna(axis=1).items():
                    out[str(name)] |= {measure: float(values.mean()), f"{measure}_ci95": interval(values)}
            return out

        teams = {label: figures(seat) for seat, label in self.teams.items()}
        mechanisms = {
            name: overall | {"bids": self.bids(name), "teams": {team: teams[team][name] for team in teams}}
            for name, overall in figures(ALL).items()
        }
        about = {"today": self.today, "fits": self.twin and not self.twin.agreement.reasons}
        return {
            "verdict": self.verdict(),
            "market_wins": self.market_wins,
            "turns_on": self.turns_on(),
            **about,
            "mechanisms": mechanisms,
        }
