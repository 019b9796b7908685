"""Waits against yearly cost, for owning, reserving or renting more or fewer nodes."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.cluster_study.twin.agreement import figures
from agents.cluster_study.twin.fitting import ADVICE
from agents.cluster_study.twin.growth import grown, growth_factor
from agents.cluster_study.twin.near_misses import NearTwin, lacking, near_twins, what_would_settle
from agents.cluster_study.twin.replaying import (
    Packed,
    job_rows,
    plans_of,
    replay,
    under_mechanism,
    with_site,
    with_sizes,
)
from agents.cluster_study.twin.twin import Twin, checked, has_waits
from agents.progress import progress_bar
from agents.workers import Workers
from market_env.engine.logs.supported import check_supported, left_out
from market_env.plots.numbers import money
from market_env.plots.page import notebook_html, write_page
from market_env.plots.style import Picture, figure, side_legend
from scenarios.errors import InputError
from scenarios.files import to_csv
from scenarios.loading import ScenarioLike, load
from scenarios.outputs import claimed_if_given, write_output
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MILLI

SHARES = (0.5, 0.65, 0.8, 0.9, 1.0, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5, 3.0)  # of today's nodes
OTHERS = ("backfill", "multifactor", "fair_share", "uniform")
WAYS = ("own", "reserve", "rent")
YEAR_HOURS = 8760
TICK_S = 60.0


@dataclass(frozen=True)
class Question:
    """The target, and dollars per GPU-hour. Owned and reserved nodes cost that always, and rented ones while in use."""

    share: float = 0.95
    within_hours: float = 1.0
    own: float = 1.3
    reserve: float = 2.0
    rent: float = 6.88
    growth: float = 1.0  # multiplies the work


def _row(packed: Packed, question: Question, task: tuple[str, float]) -> dict[str, Any]:
    today = packed.scenario
    scenario = under_mechanism(with_sizes(today, task[1]), task[0])
    played = replay(scenario, packed.plans, TICK_S, counts_busy=True)
    jobs = job_rows(played)
    gpus = sum(scenario.pools.values())
    span_s = max((jobs.ready_s + jobs.duration_s).quantile(0.99), jobs.ready_s.max(), TICK_S)
    costs = dict.fromkeys(WAYS, 0.0)
    for desk, owned_gpus in zip(played.desks, today.pools.values()):
        sizes = np.array(desk.map.sizes) / MILLI
        busy = (np.array(desk.node_busy_s) / span_s).clip(0, 1)
        more = sizes.cumsum() > owned_gpus  # first fit leaves the last nodes idlest
        for way, price in (("own", question.own), ("reserve", question.reserve), ("rent", question.rent * busy)):
            costs[way] += YEAR_HOURS * float(sizes @ np.where(more, price, question.own))
    met = float(((jobs.delay_s <= question.within_hours * HOUR_S) & jobs.ended_s.notna()).mean())
    size = {"policy": task[0], "nodes": scenario.node_count, "gpus": gpus}
    return size | {"share_within": met, "never_ran": int(jobs.ended_s.isna().sum()), **figures(jobs.delay_s), **costs}


@dataclass
class Capacity:
    """`rows` has a line for each policy and size, with the yearly dollars of each way to get the nodes past today's."""

    question: Question
    today: str
    gpus: int
    rows: pd.DataFrame
    notes: list[str]
    twin_error: float = 0.0  # the share by which the true number of late jobs may differ
    report: Path | None = None
    doubt: str = ""  # why there is no answer
    more_by_twin: dict[str, int | None] = field(default_factory=dict)  # GPUs that each near miss would have to add

    def __repr__(self) -> str:
        return self.answer()

    def _repr_html_(self) -> str:
        return notebook_html(*self._parts())

    def _parts(self) -> list[object]:
        near = pd.DataFrame(self.more_by_twin.items(), columns=["simulation", "GPUs to add"], dtype=object)
        figures = [] if self.doubt else [self.plot(), self.table()]
        return [self.answer(), *([near] if len(near) else []), *figures, self.notes]

    def cheapest(self, policy: str) -> dict[str, Any] | None:
        """That meets the target. None if none does, or if there is no answer."""
        if self.doubt:
            return None
        rows = self.rows[(self.rows.policy == policy) & (self.rows.share_within >= self.question.share)]
        ways = rows.melt(["policy", "nodes", "gpus", "share_within"], list(WAYS), "way", "yearly_cost")
        return (
            None
            if ways.empty
            else {str(k): value for k, value in ways.nsmallest(1, "yearly_cost").to_dict("records")[0].items()}
        )

    def gpus_range(self, policy: str) -> tuple[int | None, int | None]:
        """The GPUs that meet the target if the twin errs each way, or None where no size that was tried does."""
        if self.doubt or (self.more_by_twin and policy != self.today):
            return None, None
        if self.more_by_twin:
            more = [gpus for gpus in self.more_by_twin.values() if gpus is not None]
            return self.gpus + min(more), self.gpus + max(more)
        rows = self.rows[self.rows.policy == policy]
        late = 1 - rows.share_within
        ends = [
            rows.gpus[late * factor <= 1 - self.question.share + 1e-12]
            for factor in (1 / (1 + self.twin_error), 1 + self.twin_error)
        ]
        low, high = (int(enough.min()) if len(enough) else None for enough in ends)
        return low, high

    def answer(self) -> str:
        """The cheapest way to meet the target under each policy, in words."""
        question = self.question
        target = f"{100 * question.share:g}% of jobs to be delayed by at most {question.within_hours:g} h"
        work = "" if question.growth == 1 else f", with {question.growth:g} times the work"
        if self.doubt:
            return f"There is no answer on how many GPUs it takes for {target}{work}. {self.doubt}"
        parts = [self._range_sentence()] if self.more_by_twin else []
        for policy in () if self.more_by_twin else self.rows.policy.unique():
            best = self.cheapest(policy)
            name = f"Under {policy} (today)" if policy == self.today else f"Under {policy}"
            if best is None:
                parts.append(f"{name}, no size up to {self.rows.gpus.max():,} GPUs meets it.")
                continue
            more = best["gpus"] - self.gpus
            how = (
                f"{best['way']} {more:,} more GPUs"
                if more > 0
                else f"keep {best['gpus']:,} of today's {self.gpus:,} GPUs"
            )
            parts.append(
                f"{name}, {how}: {best['share_within']:.1%} are then in time, "
                f"and the whole cluster costs ${best['yearly_cost'] / 1e3:,.0f}k a year."
            )
            low, high = self.gpus_range(policy)
            if low != high:
                most = f"{high:,}" if high else f"over {self.rows.gpus.max():,}"
                parts.append(f"With the simulation's error, it needs from {low:,} to {most} GPUs in all.")
        return f"For {target}{work}. {' '.join(parts)}"

    def _range_sentence(self) -> str:
        more = [gpus or 0 for gpus in self.more_by_twin.values()]
        agreed = f"No simulation gives your log's waits exactly, but the {len(more)} nearest agree on that."
        if max(more) <= 0:
            return f"Today's GPUs are enough. {agreed}"
        gpus = " to ".join(f"{end:,}" for end in sorted({min(more), max(more)}))
        dollars = " to ".join(money(end * self.question.own * YEAR_HOURS) for end in sorted({min(more), max(more)}))
        return f"Add {gpus} GPUs, which cost {dollars} a year to own. {agreed}"

    def summary(self) -> dict[str, Any]:
        """What `gpu-market capacity --json` prints."""
        options = {policy: self.cheapest(policy) for policy in self.rows.policy.unique()}
        best = min(filter(None, options.values()), key=lambda option: option["yearly_cost"], default=None)
        return {
            "answer": self.answer(),
            "today": self.today,
            "cheapest": best,
            "by_policy": options,
            "gpus_range": {policy: list(self.gpus_range(policy)) for policy in options},
            "twin_error": self.twin_error,
            "more_gpus_by_near_miss": self.more_by_twin,
            "growth": self.question.growth,
            "rows": self.rows.to_dict("records"),
            "notes": self.notes,
        }

    def plot(self) -> Picture:
        """The share of jobs that are in time, against yearly cost."""
        with figure() as (picture, (panel,)):
            for colour, (policy, policy_rows) in enumerate(self.rows.groupby("policy", sort=False)):
                for way, style in zip(WAYS, ("o-", "s--", "^:")):
                    panel.plot(
                        policy_rows[way] / 1e6,
                        100 * policy_rows.share_within,
                        style,
                        color=f"C{colour}",
                        ms=3,
                        label=f"{policy}, {way}",
                    )
            panel.axhline(100 * self.question.share, color="#333333", lw=1, label="target")
            panel.set(
                title=f"Jobs delayed by at most {self.question.within_hours:g} h", xlabel="$ million a year", ylabel="%"
            )
            side_legend(panel)
        return picture

    def table(self) -> pd.DataFrame:
        """The rows, as they are printed."""
        rows = self.rows
        return rows[["policy", "nodes", "gpus"]].assign(**{
            "in time (%)": 100 * rows.share_within,
            "mean delay (h)": rows.mean_wait_s / HOUR_S,
            **{f"{way} ($k a year)": (rows[way] / 1e3).round().astype(int) for way in WAYS},
        })  # fmt: skip

    def write(self, folder: Path) -> Path:
        """Write capacity.csv and report.html, and return the page's path."""
        write_output(folder / "capacity.csv", to_csv(self.rows))
        write_page(folder / "report.html", "How many nodes?", {"": self._parts()})
        return folder / "report.html"


def capacity(
    scenario: ScenarioLike,
    *,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    track: Track = progress_bar,
    growth: float | str = 1.0,
    **question: float,
) -> Capacity:
    """Replay a scenario's jobs on more and fewer nodes, and price owning, reserving and renting them.

    Args:
        scenario: A twin's, as `fit` writes it.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        workers: How many processes; by default one a core.
        out: A folder for capacity.csv and report.html.
        track: Wraps each long loop, to show progress.
        growth: 1.5, or "50%", for half as much work again.
        **question: `share` of the jobs that must start `within_hours`, and the dollars per GPU-hour to `own`, `reserve`
            and `rent`.

    Returns:
        The cheapest size that meets the target, and the table behind it.

    Raises:
        InputError: For a setting that a replay cannot honour.
    """
    loaded = load(scenario, overrides)
    check_supported(loaded, overrides or {})
    with claimed_if_given(out, "capacity study", [loaded.source]) as folder, Workers(workers) as pool:
        found = study(loaded, Question(growth=growth_factor(growth), **question), pool, track)
        if folder:
            found.report = found.write(folder)
    return found


def study(scenario: Scenario, question: Question, workers: Workers, track: Track = untracked) -> Capacity:
    """Today's policy at each size, and whichever other starts most jobs in time at today's."""
    if not plans_of(scenario, 0):
        raise InputError(f"{scenario.source}: it has no jobs")
    today = scenario.market.mechanism
    without_outages = grown(with_site(scenario, outages=()), question.growth)
    play = partial(_row, Packed.of(without_outages), question)
    others = list(workers.map(play, [(name, 1.0) for name in OTHERS if name != today]))
    best_other = max(others, key=lambda row: row["share_within"])["policy"]
    shares = sorted({1.0, *(share * question.growth for share in SHARES)})
    tasks = [(policy, share) for policy in (today, best_other) for share in shares]
    rows = list(track(workers.map(play, tasks), len(tasks), "Replaying"))

    for policy in (today, best_other):  # narrow the gap between the last size that misses and the first that meets
        meets = {row["nodes"]: row["share_within"] >= question.share for row in rows if row["policy"] == policy}
        enough = min((nodes for nodes in meets if meets[nodes]), default=0)
        too_few = max((nodes for nodes in meets if nodes < enough), default=enough)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            rows.append(play((policy, middle / scenario.node_count)))
            if rows[-1]["share_within"] >= question.share:
                enough = middle
            else:
                too_few = middle
    rows.sort(key=lambda row: (row["policy"] != today, row["gpus"]))
    table = pd.DataFrame(rows).drop_duplicates(["policy", "gpus"]).reset_index(drop=True)
    twin = checked(scenario) if has_waits(scenario) else None
    notes = _notes(scenario, question, twin)
    found = Capacity(question, today, sum(scenario.pools.values()), table, notes, twin.error if twin else 0.0)
    if twin and twin.reasons:
        _ask_near_misses(found, near_twins(scenario, workers), workers)
    return found


def _more_gpus(question: Question, packed: Packed) -> int | None:
    """What a twin must add to meet the target: under 0 if it has some to spare, and None if no size would do."""
    scenario = packed.scenario
    counts = range(1, math.ceil(SHARES[-1] * question.growth * scenario.node_count) + 1)

    @cache
    def row(nodes: int) -> dict[str, Any]:
        return _row(packed, question, (scenario.market.mechanism, nodes / scenario.node_count))

    enough = bisect_left(counts, True, key=lambda nodes: row(nodes)["share_within"] >= question.share)
    return None if enough == len(counts) else row(counts[enough])["gpus"] - sum(scenario.pools.values())


def _ask_near_misses(found: Capacity, twins: list[NearTwin], workers: Workers) -> None:
    """There is an answer only if all say to add GPUs, or none does."""
    if lack := lacking(twins):
        found.doubt = f"{lack} {ADVICE}"
        return
    packed = [Packed.of(grown(with_site(twin.scenario, outages=()), found.question.growth)) for twin in twins]
    more = list(workers.map(partial(_more_gpus, found.question), packed))
    found.more_by_twin = {twin.name: gpus for twin, gpus in zip(twins, more)}
    answers = [gpus if gpus is None else gpus > 0 for gpus in more]
    if set(answers) == {None}:
        found.doubt = f"In none of the nearest simulations do {SHARES[-1]:g} times the nodes meet that target."
    elif len(set(answers)) > 1:
        found.doubt = f"The nearest simulations of your cluster disagree. {what_would_settle(twins, answers)}"


def _notes(scenario: Scenario, question: Question, twin: Twin | None) -> list[str]:
    reasons = twin.reasons if twin else ["It has no recorded waits to check it by."]
    notes = left_out(scenario)
    if reasons:
        notes.append(f"This scenario is not known to match a real cluster. {' '.join(reasons)}")
    if question.growth != 1:
        notes.append(
            "The added work is copies of what a user submitted in a day, moved to another week. Users and their limits "
            "stay as they are."
        )
    return [
        *notes,
        "The same jobs arrive whatever the size, and outages are left out.",
        f"Today's nodes are owned, at {money(question.own)} per GPU-hour. More can be owned, reserved at "
        f"{money(question.reserve)}, or rented at {money(question.rent)} for the hours in which any job is on them.",
    ]
