"""Plays one workload under several mechanisms, with the variations that a verdict should survive."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from agents.analysis.evaluation import interval
from agents.cluster_study.comparison.outcome import ALL
from agents.cluster_study.comparison.settling import busiest_part, settled_bidder
from agents.cluster_study.comparison.trials import Trial, play_trials, sharing_replays
from agents.cluster_study.comparison.variants import AS_ASSUMED, variants_for
from agents.cluster_study.twin.near_misses import NearTwin, lacking, near_twins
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
        self.near_twins: list[NearTwin] = []  # only if that does not fit
        self.near_leads: list[pd.Series[float]] = []  # for each of those, by seed, if they lie on both sides of the log
        self.notes: list[str] = []  # on what was read and drawn
        self.rows = pd.DataFrame()

    @property
    def markets(self) -> list[str]:
        """The mechanisms that have prices."""
        return [name for name in self.mechanisms if self._priced[name]]

    @property
    def twin_fits(self) -> bool:
        """True as well if there are no recorded waits to fit."""
        return not (self.twin.reasons if self.twin else self.scenario.site.not_modelled)

    @property
    def has_no_verdict(self) -> bool:
        """Whether its twin does not fit, and near misses that agree do not stand in for it."""
        return not self.twin_fits and (not self.near_leads or len(set(self.near_answers())) > 1)

    def near_answers(self) -> list[bool]:
        """For each near miss, whether a market wins on it."""
        return [lead.mean() >= CLEAR_LEAD and interval(lead)[0] > 0 for lead in self.near_leads]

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
        if not self.twin_fits:
            self.near_twins = near_twins(self.scenario, workers)
        if self.near_twins and not lacking(self.near_twins) and self.best(priced=True) and self.best(priced=False):
            near = played(self._on_near_misses(usual), "Replaying the near misses")
            self.rows = pd.concat([self.rows, *near], ignore_index=True)
            self.near_leads = [self._lead_on(twin) for twin in self.near_twins]
        if not self.has_no_verdict:
            varied = played(self._variations(usual), "Varying the assumptions")
            self.rows = pd.concat([self.rows, *varied], ignore_index=True)
        return self

    def _on_near_misses(self, usual: list[Trial]) -> list[Trial]:
        """The best market, against today's policy and the best way without prices."""
        in_verdict = {self.reference, self.best(priced=False), self.best(priced=True)}
        return [
            replace(trial, name=twin.name, near_miss=twin.miss, is_today=trial.mechanism == self.today)
            for twin in self.near_twins
            for trial in usual
            if trial.mechanism in in_verdict
        ]

    def _lead_on(self, twin: NearTwin) -> "pd.Series[float]":
        welfare = self.by_seed("welfare", variant=twin.name).mean()
        other = max((self.reference, self.best(priced=False)), key=lambda name: welfare[str(name)])
        return self.lead(self.best(priced=True), other, twin.name)

    def lead_range(self) -> list[float]:
        """Of the best market's lead: its 95% interval, or over near misses, the widest ends of theirs."""
        if self.twin_fits:
            return self.interval(self.market_lead())
        ends = [end for lead in self.near_leads for end in interval(lead)]
        return [min(ends), max(ends)]

    @property
    def recommended(self) -> str:
        """The market if it wins, or else a way without prices that beats today's on every twin, or else today's."""
        other = self.best(priced=False)
        if self.market_wins or other is None:
            return str(self.best(priced=True))
        return other if min(self.leads_without_prices()) >= CLEAR_LEAD else self.reference

    def leads_without_prices(self) -> list[float]:
        """Of the best way without prices over today's: on the twin, and on each near miss that stands in for it."""
        variants = [AS_ASSUMED, *(twin.name for twin, _ in zip(self.near_twins, self.near_leads))]
        return [float(self.lead(self.best(priced=False), self.reference, variant).mean()) for variant in variants]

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
        if not self.twin_fits:
            return bool(self.near_answers()[0])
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

    def interval_of(self, measure: str, values: "pd.Series[float]") -> list[float]:
        """Only the waits that are replayed have the twin's error."""
        return self.interval(values) if measure in ("wait_h", "total_wait_h") else interval(values)

    def bids(self, mechanism: str) -> str:
        """How the teams bid under it, in words."""
        bidder = self.bidders[mechanism]
        return f"{bidder.multiple:g} times a job's value, and {bidder.running:g} times that while it runs"

    def summary(self) -> dict[str, Any]:
        """Every figure, as JSON."""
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
            "market_wins": self.market_wins,
            "market_lead_range": None if self.market_wins is None else self.lead_range(),
            "recommended": None if self.has_no_verdict else self.recommended,
            "near_misses": [
                twin.summary() | {"market_lead": None if lead is None else float(lead.mean())}
                for twin, lead in zip_longest(self.near_twins, self.near_leads)
            ],
            "turns_on": self.turns_on(),
            **about,
            "mechanisms": mechanisms,
        }
