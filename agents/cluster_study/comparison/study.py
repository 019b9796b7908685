"""Plays one workload under several mechanisms, with the variations that a verdict should survive."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from agents.analysis.evaluation import interval
from agents.cluster_study.comparison.outcome import ALL, MOST_NAMED
from agents.cluster_study.comparison.settling import busiest_part, settled_bidder
from agents.cluster_study.comparison.trials import Trial, play_trials, sharing_replays
from agents.cluster_study.comparison.variants import AS_ASSUMED, VALUES, variants_for
from agents.cluster_study.twin.policies import in_words
from agents.cluster_study.twin.replaying import Packed, plans_of
from agents.cluster_study.twin.twin import Twin, checked, has_waits
from agents.scripted.adaptive import Adaptive
from agents.workers import Workers
from market_env.clearing.registry import CUSTOM, MECHANISMS
from market_env.clearing.resolving import MechanismLike, ResolvedMechanism, mechanism_of, resolve
from market_env.engine.logs.supported import check_supported
from scenarios.errors import InputError
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import Scenario

SIDE_SEEDS = 2  # for the variations
CLEAR_LEAD = 1.0  # per cent of the jobs' full value
MOST_TICKS = 10_000  # while jobs arrive
SHORTEST_TICK_S = 30.0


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
        return bool(self.reasons)

    @property
    def reasons(self) -> list[str]:
        """Why there is no verdict."""
        if self.twin is not None:
            return self.twin.reasons
        settings = ", ".join(self.scenario.site.not_modelled)
        return [f"These settings would change the waits, and are not modelled: {settings}."] if settings else []

    def interval(self, changes: "pd.Series[float]") -> list[float]:
        """For a wait, or a change that waits cause: the 95% interval over the draws, widened by the twin's error."""
        low, high = interval(changes)
        widening = abs(changes.mean()) * (self.twin.error if self.twin else 0.0)
        return [float(low - widening), float(high + widening)]

    def run(self, workers: Workers, track: Track = untracked) -> "Comparison":
        """Settle the bids, replay each mechanism, and then vary the assumptions."""
        play = partial(play_trials, Packed.of(self.scenario), self.tick_s, self.resolved)

        jobs_are_drawn = any(seat.arrivals for seat in self.scenario.seats.values())

        def played(trials: list[Trial], what: str) -> list[pd.DataFrame]:
            groups = sharing_replays(trials, self._priced, jobs_are_drawn)
            return list(track(workers.map(play, groups), len(groups), what))

        if self.twin is None and self.today and has_waits(self.scenario):
            self.twin = checked(self.scenario)
        settle = partial(settled_bidder, busiest_part(self.scenario), self.tick_s)
        settled = workers.map(settle, [self.resolved[name] for name in self.markets])
        self.bidders |= dict(zip(self.markets, list(track(settled, len(self.markets), "Settling the bids"))))

        usual = [Trial(name, seed, self.bidders[name]) for name in self.mechanisms for seed in range(self.seeds)]
        self.rows = pd.concat(played(usual, "Replaying"), ignore_index=True)
        if not self.has_no_verdict:
            varied = played(self._variations(usual), "Varying the assumptions")
            self.rows = pd.concat([self.rows, *varied], ignore_index=True)
        return self

    def _variations(self, usual: list[Trial]) -> list[Trial]:
        """Every mechanism is gamed once. The assumptions are varied for those that the verdict is about."""
        trials = [replace(trial, name=self.game(trial.mechanism), gamed=True) for trial in usual if trial.seed == 0]
        in_verdict = {self.reference, self.best(priced=False), self.best(priced=True)}
        for trial in usual:
            if trial.mechanism in in_verdict and trial.seed < SIDE_SEEDS:
                for name, variant in self.variants.items():
                    if name != AS_ASSUMED:
                        trials.append(replace(trial, name=name, variant=variant))
            if trial.mechanism == self.today:
                trials += [replace(trial, name=f"today as {policy}", policy=policy) for policy in self.alike_policies]
        return trials

    @property
    def alike_policies(self) -> tuple[str, ...]:
        """Those that fit the log as well as today's, if today's is being compared."""
        return self.scenario.site.alike_policies if self.today in self.mechanisms else ()

    def lead_over_alike(self, policy: str) -> "pd.Series[float]":
        """By seed, the best market's lead over a policy that may be today's."""
        theirs = self.by_seed("welfare", variant=f"today as {policy}")[self.today]
        return self._as_share(self.by_seed("welfare")[self.best(priced=True)] - theirs, AS_ASSUMED)

    def _as_share(self, dollars: "pd.Series[float]", variant: str) -> "pd.Series[float]":
        """Of what the jobs are worth in full. One mechanism's welfare would not do, since it can be near zero."""
        full_value = float(self.by_seed("full_value", variant=variant).max(axis=1).mean())
        return 100 * dollars / full_value if full_value > 0 else 0 * dollars

    def game(self, mechanism: str) -> str:
        """Bids mean nothing without prices, and squatting is expensive with them."""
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
        """By seed, one mechanism's welfare over another's, as a percentage of the jobs' full value."""
        welfare = self.by_seed("welfare", variant=variant)
        return self._as_share(welfare[mechanism] - welfare[over], variant)

    def market_lead(self, variant: str = AS_ASSUMED) -> "pd.Series[float]":
        """The best market's lead over the best way without prices."""
        return self.lead(self.best(priced=True), self.best(priced=False), variant)

    @property
    def market_wins(self) -> bool | None:
        """As assumed. None if there is no verdict."""
        if self.has_no_verdict or not (self.best(priced=True) and self.best(priced=False)):
            return None
        return bool(self.interval(self.market_lead())[0] > 0 and self.market_lead().mean() >= CLEAR_LEAD)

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
        for policy in self.alike_policies:
            lead = self.lead_over_alike(policy).mean()
            if self.market_wins and lead < CLEAR_LEAD:
                found.setdefault("which policy is today's", []).append(f"{lead:+z.1f}% against {in_words(policy)}")
        return found

    def verdict(self) -> str:
        """The answer, and what it turns on, in a few sentences."""
        return " ".join(self.verdict_sentences())

    def verdict_sentences(self) -> list[str]:
        """The answer comes first."""
        market = self.best(priced=True)
        other = self.best(priced=False)
        if self.has_no_verdict:
            return ["There is no verdict, because the twin does not fit.", *self.reasons]
        if market is None or other is None:
            headline = f"{market or other} has the most welfare. Compare a market with a quota for a verdict."
            return [headline, *self._never_ran_sentences()]
        return [
            self._headline(other),
            *self._lead_sentences(market, other),
            *self._never_ran_sentences(),
            *self._doubts(),
        ]

    def _headline(self, best_without_prices: str) -> str:
        if self.market_wins and self.turns_on():
            return "A market would do better on this log, but only under some assumptions."
        if self.market_wins:
            return "A market would do better on this log."
        kept = "scheduler" if self.resolved[best_without_prices].traits.queues else "quotas"
        return (
            f"Keep your {kept}, run as {best_without_prices}: no market is clearly better by {CLEAR_LEAD:g}% or more."
        )

    def _lead_sentences(self, market: str, other: str) -> list[str]:
        lead = self.market_lead()
        low, high = self.interval(lead)
        welfare = self.by_seed("welfare").mean()
        waits = self.by_seed("wait_h").mean()
        dollars = welfare[market] - welfare[other]
        sentences = [
            f"The best market, {market}, delivers ${abs(dollars):,.0f} {'less' if dollars < 0 else 'more'} than the "
            f"best way without prices, {other}. That is {lead.mean():+z.1f}% of the jobs' full value (95% interval "
            f"{low:+z.1f} to {high:+z.1f})."
        ]
        if not self.by_seed("never_ran")[[market, other]].any(axis=None):  # such a job has no true delay
            sentences.append(
                f"The mean delay is {waits[market]:.2f} h under {market}, and {waits[other]:.2f} h under {other}."
            )
        if lead.mean() >= CLEAR_LEAD and not self.market_wins:
            sentences.append("That could be rng in the draws or the twin's error; more --seeds may settle it.")
        if other != self.reference:
            gain = self.lead(other, self.reference).mean()
            sentences.append(f"{other} is itself {gain:+z.1f}% from today's {self.reference}.")
        return sentences

    def _never_ran_sentences(self) -> list[str]:
        overall = self.rows[(self.rows.team == ALL) & (self.rows.variant == AS_ASSUMED)]
        sentences = []
        for mechanism in self.mechanisms:
            worst = overall[overall.mechanism == mechanism].nlargest(1, "never_ran").iloc[0]
            if worst.never_ran:
                count = "1 job never runs" if worst.never_ran == 1 else f"{worst.never_ran:,.0f} jobs never run"
                first = "among them " if worst.never_ran > MOST_NAMED else ""
                sentences.append(f"{count} under {mechanism}: {first}{worst.never_ran_jobs}.")
        return sentences

    def _doubts(self) -> list[str]:
        turns = self.turns_on()
        sentences = [f"The answer turns on {about}: {', '.join(cases)}." for about, cases in turns.items()]
        if not turns:
            sentences.append("The answer is the same under every variation of the assumptions that was tried.")
        for policy in self.alike_policies:
            lead = self.lead_over_alike(policy).mean()
            sentences.append(f"Against {in_words(policy)}, which fits the log as well, the lead is {lead:+z.1f}%.")
        if self.market_wins:
            sentences.append(f"With equal values it is {self.market_lead(VALUES[0]).mean():+z.1f}%.")
        if self.twin is None:
            return [*sentences, "No recorded waits were checked."]
        return [
            *sentences,
            f"The twin's mean wait is up to {self.twin.error:.0%} off, and the intervals allow for that.",
        ]

    def interval_of(self, measure: str, values: "pd.Series[float]") -> list[float]:
        """Only the waits that are replayed have the twin's error."""
        return self.interval(values) if measure in ("wait_h", "total_wait_h") else interval(values)

    def bids(self, mechanism: str) -> str:
        """How the teams bid under it, in words."""
        bidder = self.bidders[mechanism]
        return f"{bidder.multiple:g} times a job's value, and {bidder.running:g} times that while it runs"

    def summary(self) -> dict[str, Any]:
        """The verdict and every figure, as JSON."""
        measures = list(self.rows.select_dtypes(float).columns)

        def figures(team: str) -> dict[str, dict[str, Any]]:
            out: dict[str, dict[str, Any]] = {name: {} for name in self.mechanisms}
            for measure in measures:
                for name, values in self.by_seed(measure, team).dropna(axis=1).items():
                    out[str(name)] |= {
                        measure: float(values.mean()),
                        f"{measure}_ci95": self.interval_of(measure, values),
                    }
            return out

        teams = {label: figures(seat) for seat, label in self.teams.items()}
        mechanisms = {
            name: overall | {"bids": self.bids(name), "teams": {team: teams[team][name] for team in teams}}
            for name, overall in figures(ALL).items()
        }
        about = {
            "today": self.today,
            "fits": self.twin and not self.twin.reasons,
            "twin_error": self.twin and self.twin.error,
        }
        return {
            "verdict": self.verdict(),
            "market_wins": self.market_wins,
            "turns_on": self.turns_on(),
            **about,
            "mechanisms": mechanisms,
        }
