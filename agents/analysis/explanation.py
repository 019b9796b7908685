"""Where the difference in dollars between two strategies comes from, and how each of them bids."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from agents.analysis.adversary import who_pays
from agents.analysis.evaluation import interval, usual_seat
from agents.catalogue import Recipe, StrategyLike, recipe
from agents.match import Match, play
from market_env.core.ledger import KINDS
from market_env.plots.numbers import money, money_with_interval
from market_env.plots.page import notebook_html
from market_env.plots.style import Picture, figure
from market_env.records.result import Result
from market_env.records.wording import KIND_WORDS
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MICROS

ANSWERS = {
    "price": "spot price ($)",
    "slack_hours": "slack (hours)",
    "budget_pace": "budget left, over time left",
}
BINS = 5


@dataclass(repr=False)
class Explanation:
    """Gains are the first strategy's dollars less the second's, on average over the seeds."""

    names: tuple[str, str]
    seat: str
    gain: float
    gain_ci95: list[float]
    welfare_change: float
    others: dict[str, float]  # what each other party gains
    by_kind: pd.DataFrame
    by_hour: pd.DataFrame
    by_job: pd.DataFrame  # each job whose outcome differs, with its seed
    by_gang: pd.DataFrame
    bids: pd.DataFrame  # the median bid over the job's value, in bins of what it answers
    scenario: Scenario
    strategies: tuple[Recipe, Recipe]
    gains_by_seed: dict[int, float]

    def table(self) -> pd.DataFrame:
        """The gain by kind of money, largest first, and their total."""
        kinds = self.by_kind.sort_values("gain", key=abs, ascending=False)
        rows = [(KIND_WORDS[kind], gain, half) for kind, gain, half in kinds.itertuples(index=False)]
        rows.append(("total", kinds.gain.sum(), (self.gain_ci95[1] - self.gain_ci95[0]) / 2))
        cells = [(words, money(gain, 2), money(half, 2)) for words, gain, half in rows]
        return pd.DataFrame(cells, columns=["kind", "gain", "± at 95%"], dtype=object)

    def __repr__(self) -> str:
        top = self.by_kind.loc[self.by_kind.gain.abs().nlargest(3).index]
        parts = [f"{KIND_WORDS[kind]} {money(gain, 2)}" for kind, gain in zip(top.kind, top.gain)]
        if len(self.by_kind) > len(top):
            parts.append(f"all else {money(self.gain - top.gain.sum(), 2)}")
        payer = min(self.others, key=self.others.__getitem__)
        return (
            f"As {self.seat}, {self.names[0]} gains {money_with_interval(self.gain, self.gain_ci95)} over "
            f"{self.names[1]}: {', '.join(parts) or 'no money moves'}. Welfare changes by "
            f"{money(self.welfare_change)}, and {payer} fares worst, at {money(self.others[payer])}."
        )

    def _repr_html_(self) -> str:
        return notebook_html(repr(self), self.table(), "Jobs' value and penalties alone, by gang:", self.by_gang)

    def to_json(self) -> dict[str, Any]:
        """With the twenty jobs that differ most."""
        fields = vars(self) | {"by_job": self.by_job[:20], "sentence": str(self)}
        del fields["scenario"], fields["strategies"]
        return {
            name: json.loads(x.to_json(orient="records")) if isinstance(x, pd.DataFrame) else x
            for name, x in fields.items()
        }

    def episodes(self, seed: int | None = None) -> tuple[Result, Result]:
        """Each strategy's episode on one seed, by default the one whose gain is nearest to the mean."""
        if seed is None:
            seed = min(self.gains_by_seed, key=lambda played: abs(self.gains_by_seed[played] - self.gain))
        first, second = (play(self.scenario, seed, {self.seat: strategy}) for strategy in self.strategies)
        return first, second

    def watch(self, seed: int | None = None) -> Any:
        """Those two episodes side by side, in a notebook."""
        first, second = self.episodes(seed)
        return first.watch(second, seat=self.seat)

    def plot(self) -> Picture:
        """The gain by kind, hour and gang, over how each strategy's bids answer price, slack and budget."""
        with figure(columns=3, rows=2, size=(11, 5.6)) as (picture, panels):
            kinds = self.by_kind.sort_values("gain")
            panels[0].barh(kinds.kind.str.replace("_", " "), kinds.gain, xerr=kinds.half_interval)
            panels[0].set(title="Gain by kind", xlabel="$")
            panels[1].plot(self.by_hour.hour + 1, self.by_hour.gain.cumsum())
            panels[1].set(title="Gain so far", xlabel="hours", ylabel="$")
            panels[2].bar([f"{gpus:g}" for gpus in self.by_gang.gpus], self.by_gang.gain)
            panels[2].set(title="Job value and penalties", xlabel="GPUs in the gang", ylabel="$")
            for panel, (name, label) in zip(panels[3:], ANSWERS.items()):
                for strategy, answers in self.bids[self.bids.answers == name].groupby("strategy", sort=False):
                    panel.plot(answers["at"], answers.bid_over_value, ".-", label=f" {strategy}")
                panel.set(xlabel=label, ylabel="median bid over value", ylim=0, visible=bool(len(self.bids)))
            if len(self.bids):
                panels[3].legend()
        return picture


def _episode(scenario: Scenario, seat: str, strategy: Recipe, seed: int) -> dict[str, Any]:
    match = Match(scenario, seed, {seat: strategy})
    views = []
    while not match.done:
        views.append(match.view(seat))
        match.step()
    result = match.result()
    members = result.seats.seat[(result.seats.seat == seat) | (result.seats.owner == seat)]
    ledger = result.ledger
    sign = ledger.payee.isin(members).astype(int) - ledger.payer.isin(members)
    moved = ledger.assign(gain=sign * ledger.micro_dollars / MICROS, hour=ledger.tick * scenario.tick_s // HOUR_S)
    outcomes = moved[moved.kind.isin(("job_value", "miss_penalty"))].groupby("item").gain.sum()
    jobs = result.jobs[result.jobs.seat.isin(members)].set_index("job")[["gpus", "value", "status"]]
    bids = []
    for tick, text in result.orders[result.orders.seat == seat][["tick", "order"]].values:
        order = json.loads(text)
        view = views[tick]
        for job in (job for job in view.jobs if order["type"] == "bid_for_capacity" and job.name == order["job"]):
            pace = view.budget / max(view.rules.starting_budget, 1e-9) / (view.ticks_left / view.rules.ticks)
            share = order["price"] / job.value_per_gpu_hour if job.value_per_gpu_hour else np.nan
            bids.append((view.pool(order["pool"]).price, job.slack_s / HOUR_S, pace, share))
    return {
        "seed": seed,
        "scores": match.scores(),
        "kind": moved.groupby("kind").gain.sum().reindex(KINDS, fill_value=0.0),
        "hour": moved.groupby("hour").gain.sum(),
        "jobs": jobs.assign(gain=outcomes.reindex(jobs.index, fill_value=0.0), seed=seed),
        "bids": pd.DataFrame(bids, columns=[*ANSWERS, "bid_over_value"]),
    }


def _answers(name: str, bids: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "strategy": name,
            "answers": column,
            "at": band[column].median(),
            "bid_over_value": band.bid_over_value.median(),
        }
        for column in (ANSWERS if len(bids) else ())
        for _, band in bids.groupby(np.ceil(bids[column].rank(pct=True) * BINS))
    ]


def explain(
    strategy: StrategyLike,
    against: StrategyLike,
    scenario: ScenarioLike = "baseline",
    seat: str | None = None,
    seeds: Iterable[int] = range(40),
) -> Explanation:
    """Say where one strategy's gain over another comes from.

    A gain that welfare does not share, and that one party pays, deserves a look.

    Args:
        strategy: A bundled name, a .py or policy file, a class or an object.
        against: Another, which plays the same seeds.
        scenario: A bundled name, a YAML file or a Scenario.
        seat: By default the first that both play.
        seeds: One episode each, for both.

    Returns:
        The gain in dollars an episode, by kind of money, job and hour.

    Raises:
        InputError: If they play no seat in common.
    """
    loaded = load(scenario)
    pair = (recipe(strategy), recipe(against))
    seat = seat or usual_seat(loaded, [role for role in pair[0].roles if role in pair[1].roles] or pair[0].roles)
    played = [[_episode(loaded, seat, player, seed) for player in pair] for seed in seeds]
    changes = pd.DataFrame([first["scores"] for first, _ in played]) - pd.DataFrame(
        [second["scores"] for _, second in played]
    )
    gain_ci95 = interval(changes[seat])
    kinds, hours = (
        pd.DataFrame([a[by].sub(b[by], fill_value=0.0) for a, b in played]).fillna(0) for by in ("kind", "hour")
    )
    kinds = kinds.loc[:, kinds.abs().max() > 1e-9]
    jobs = pd.concat(
        a["jobs"].assign(other_status=b["jobs"].status, gain=a["jobs"].gain - b["jobs"].gain) for a, b in played
    ).reset_index()
    halves = [np.ptp(interval(kinds[kind])) / 2 for kind in kinds]
    bids = [pd.concat(episodes[side]["bids"] for episodes in played).astype(float).reset_index() for side in (0, 1)]
    return Explanation(
        names=(pair[0].name, pair[1].name),
        seat=seat,
        scenario=loaded,
        strategies=pair,
        gains_by_seed={int(first["seed"]): float(gain) for (first, _), gain in zip(played, changes[seat])},
        gain=float(changes[seat].mean()),
        gain_ci95=gain_ci95,
        welfare_change=float(changes.welfare.mean()),
        others=who_pays(loaded, [seat], {str(name): float(mean) for name, mean in changes.mean().items()}),
        by_kind=pd.DataFrame(
            {"kind": kinds.columns.astype(str), "gain": kinds.mean().to_numpy(), "half_interval": halves}
        ),
        by_hour=hours.mean().sort_index().rename_axis("hour").reset_index(name="gain"),
        by_job=jobs[jobs.gain != 0].sort_values("gain", key=abs, ascending=False),
        by_gang=(jobs.groupby("gpus").gain.sum() / len(played)).reset_index(),
        bids=pd.DataFrame(
            [row for player, table in zip(pair, bids) for row in _answers(player.name, table)],
            columns=["strategy", "answers", "at", "bid_over_value"],
        ),
    )
