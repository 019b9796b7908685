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
from agents.own_mechanism import OwnMechanism, mechanism_of
from agents.scripted.adaptive import Adaptive
from agents.twin.fitting import Track, Twin, checked, has_waits
from agents.twin.replaying import Packed, changed, plans_of, replay, under_mechanism
from agents.workers import Workers
from market_env.market.registry import CUSTOM, MECHANISMS, trait
from scenarios.errors import InputError, unknown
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


def _under(scenario: Scenario, mechanism: str, own: OwnMechanism | None) -> Scenario:
    return scenario.under(own) if mechanism == CUSTOM else under_mechanism(scenario, mechanism)


def _play(packed: Packed, tick_s: float, own: OwnMechanism | None, trial: _Trial) -> pd.DataFrame:
    scenario = _under(trial.variant.applied(packed.scenario), trial.mechanism, own)
    plans, priced = plans_of(scenario, trial.seed), trait(mechanism_of(scenario), "priced")
    trial.variant.revalue(plans)
    bids = dict.fromkeys(scenario.seats, (trial.bidder.multiple, trial.bidder.running))
    if trial.gamed:
        bids[next(iter(bids))] = trial.bidder.multiple / 2, trial.bidder.running
    played = replay(
        scenario, plans, tick_s, bids, trial.variant.budget_scale, SQUATTED_SHARE * (trial.gamed and not priced)
    )
    table = team_rows(scenario, played).rename_axis("team").reset_index()
    return table.assign(variant=trial.name, mechanism=trial.mechanism, seed=trial.seed)


def _earnings(tick_s: float, scenario: Scenario, seed: int, profile: Profile) -> Mapping[str, float]:
    bids = {seat: (own.multiple, own.running) for seat, own in profile.items()}
    table = team_rows(scenario, replay(scenario, plans_of(scenario, seed), tick_s, bids))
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


def _settled_bidder(scenario: Scenario, tick_s: float, code: OwnMechanism | None, mechanism: str) -> Adaptive:
    """As `equilibrium` does, but with all teams alike: the largest takes its best response, and the rest follow."""
    own = _under(scenario, mechanism, code)
    plans, bidder = plans_of(own, 0), Adaptive(multiple=0.5, running=2.0)
    work = pd.Series([plan.gpus * plan.duration_s for plan in plans]).groupby([plan.seat for plan in plans]).sum()
    responder = Responder(own, Workers(1), 1 if len(plans) > 1000 else 3, partial(_earnings, tick_s))
    for step in (2.0, WIDEST_STEP):
        bidder = responder.respond(dict.fromkeys(own.seats, bidder), str(work.idxmax()), step, ("multiple", "running"))
    return bidder


class Comparison:
    """`rows` has a line for each variant, mechanism, seed and team. The first seat is a log's largest team.

    The scenario's own mechanism is today's, if it has no prices. Where its jobs have recorded waits, it must give them.
    """

    def __init__(
        self,
        scenario: Scenario,
        mechanisms: Sequence[str] = (),
        seeds: int = 5,
        own_mechanism: OwnMechanism | None = None,
    ) -> None:
        """`own_mechanism` is played under the name `custom`."""
        own, self.own_mechanism = scenario.market.mechanism, own_mechanism or scenario.own_mechanism
        kinds = MECHANISMS | ({CUSTOM: self.own_mechanism.load()} if self.own_mechanism else {})
        for name in (name for name in (*mechanisms, own) if name not in kinds):
            raise InputError(unknown("mechanism", name, kinds))
        plans = plans_of(scenario, 0)
        if not plans:
            raise InputError(f"{scenario.source}: it has no jobs to compare on")
        self.scenario, self.seeds = scenario, seeds
        self._priced = {name: trait(kind, "priced") for name, kind in kinds.items()}
        self.today = None if self._priced[own] else own
        self.mechanisms = list(dict.fromkeys(mechanisms or sorted([own, *MECHANISMS], key=self._priced.__getitem__)))
        self.tick_s = max(float(np.ceil(max(plan.arrival_s for plan in plans) / MOST_TICKS)), SHORTEST_TICK_S)
        self.bidders = dict.fromkeys(self.mechanisms, Adaptive())
        self.variants = variants_for(scenario)
        self.twin: Twin | None = None
        self.rows = pd.DataFrame()

    def run(self, workers: Workers, track: Track = lambda items, *_: items) -> "Comparison":
        play = partial(_play, Packed.of(self.scenario), self.tick_s, self.own_mechanism)

        def played(trials: list[_Trial], what: str) -> pd.DataFrame:
            return pd.concat([self.rows, *track(workers.map(play, trials), len(trials), what)], ignore_index=True)

        if self.twin is None and self.today and has_waits(self.scenario):
            self.twin = checked(self.scenario)
        markets = [name for name in self.mechanisms if self._priced[name]]
        settled = workers.map(
            partial(_settled_bidder, _busiest_part(self.scenario), self.tick_s, self.own_mechanism), markets
        )
        self.bidders |= dict(zip(markets, list(track(settled, len(markets), "Settling the bids"))))
        usual = {
            name: [_Trial(name, seed, self.bidders[name]) for seed in range(self.seeds)] for name in self.mechanisms
        }
        self.rows = pd.DataFrame()
        self.rows = played([trial for own in usual.values() for trial in own], "Replaying")
        if self.twin and self.twin.agreement.reasons:
            return self
        trials = [replace(own[0], name=self.game(name), gamed=True) for name, own in usual.items()]
        trials += [
            replace(trial, name=name, variant=variant)
            for mechanism in filter(None, dict.fromkeys([self.reference, self.best(False), self.best(True)]))
            for trial in usual[mechanism][:SIDE_SEEDS]
            for name, variant in self.variants.items()
            if name != AS_ASSUMED
        ]
        self.rows = played(trials, "Varying the assumptions")
        return self

    def game(self, mechanism: str) -> str:
        """Bids mean nothing without prices, and squatting is dear with them."""
        return "halves its bids" if self._priced[mechanism] else "squats on half the GPUs"

    def by_seed(self, measure: str, team: str = ALL, variant: str = AS_ASSUMED) -> pd.DataFrame:
        """Seeds down, mechanisms across. Variations are played only for the mechanisms that the verdict is about."""
        rows = self.rows[(self.rows.team == team) & (self.rows.variant == variant)]
        return rows.pivot(index="seed", columns="mechanism", values=measure).reindex(columns=self.mechanisms)

    def best(self, priced: bool) -> str | None:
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
        return {seat: own.label or seat for seat, own in self.scenario.seats.items() if seat in set(self.rows.team)}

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
        if (self.twin and self.twin.agreement.reasons) or not (self.best(priced=True) and self.best(priced=False)):
            return None
        return bool(interval(self.market_lead())[0] > 0 and self.market_lead().mean() >= CLEAR_LEAD)

    def turns_on(self) -> dict[str, list[str]]:
        """For each assumption that would turn the verdict, the variations that do."""
        found: dict[str, list[str]] = {}
        for name, variant in self.variants.items() if self.market_wins is not None else ():
            usual = self.market_lead()
            lead = usual.mean() + (self.market_lead(name) - usual).mean()  # a variation plays only the first seeds
            if variant.about and (lead >= CLEAR_LEAD) != (usual.mean() >= CLEAR_LEAD):
                found.setdefault(variant.about, []).append(f"{lead:+z.1f}% with {name}")
        return found

    def verdict(self) -> str:
        market, other = self.best(priced=True), self.best(priced=False)
        if self.twin and self.twin.agreement.reasons:
            return f"There is no verdict, because the twin does not fit. {' '.join(self.twin.agreement.reasons)}"
        if market is None or other is None:
            return f"{market or other} has the most welfare. Compare at least one market with one quota for a verdict."
        lead, (low, high), turns = self.market_lead().mean(), interval(self.market_lead()), self.turns_on()
        if self.market_wins:
            parts = [f"A market would do better on this log{', but only under some assumptions' * bool(turns)}."]
        else:
            kept = "scheduler" if trait(MECHANISMS.get(other), "queues") else "quotas"
            parts = [f"Keep your {kept}, run as {other}: no market is clearly better by {CLEAR_LEAD:g}% or more."]
        parts.append(
            f"The best market, {market}, changes welfare by {lead:+z.1f}% (95% interval {low:+z.1f} to {high:+z.1f}) "
            f"from the best way without prices, {other}."
        )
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
        return " ".join(parts + ["No recorded waits were checked."] * (self.twin is None))

    def bids(self, mechanism: str) -> str:
        own = self.bidders[mechanism]
        return f"{own.multiple:g} times a job's value, and {own.running:g} times that while it runs"

    def summary(self) -> dict[str, Any]:
        measures = [name for name in self.rows.columns if name not in ("team", "variant", "mechanism", "seed")]

        def figures(team: str) -> dict[str, dict[str, Any]]:
            out: dict[str, dict[str, Any]] = {name: {} for name in self.mechanisms}
            for measure in measures:
                for name, values in self.by_seed(measure, team).dropna(axis=1).items():
                    out[str(name)] |= {measure: float(values.mean()), f"{measure}_ci95": interval(values)}
            return out

        teams = {label: figures(seat) for seat, label in self.teams.items()}
        mechanisms = {
            name: own | {"bids": self.bids(name), "teams": {team: teams[team][name] for team in teams}}
            for name, own in figures(ALL).items()
        }
        about = {"today": self.today, "fits": self.twin and not self.twin.agreement.reasons}
        return {
            "verdict": self.verdict(),
            "market_wins": self.market_wins,
            "turns_on": self.turns_on(),
            **about,
            "mechanisms": mechanisms,
        }
