"""From a tournament's stored episodes to its tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from agents.catalogue import names
from agents.tournament.episodes import Row
from agents.tournament.statistics import LOOKS, Floats, Ranking, alpha_rank, rank, replicator
from agents.tournament.store import Store

KEPT_CAUSES = 5  # of each entry's faults


class _Means:
    """Running means by scenario, turn and seat."""

    def __init__(self) -> None:
        self.cells: dict[tuple[int, int], dict[str, list[float]]] = defaultdict(dict)
        self.turns = 0

    def add(self, row: Row, seat: str, value: float) -> None:
        total_and_count = self.cells[row["scenario"], row["turn"]].setdefault(seat, [0.0, 0])
        total_and_count[0] += value
        total_and_count[1] += 1
        self.turns = max(self.turns, row["turn"] + 1)

    def table(self, scenarios: int) -> Floats:
        """By scenario and turn. Each seat counts once, however often it was played."""
        table = np.full((scenarios, self.turns), np.nan)
        for at, by_seat in self.cells.items():
            table[at] = sum(total / count for total, count in by_seat.values()) / len(by_seat)
        return table


class Standings:
    """What a tournament's stored episodes add up to. Where a method takes a role, it defaults to the first."""

    def __init__(self, store: Store, rows: Iterable[Row] | None = None) -> None:
        self.settings = store.settings()
        self.names = [entry.name for entry in self.settings.entries]
        self.last_wave = max(entry.wave for entry in self.settings.entries)  # later ones are left out
        self.faults: list[Counter[str]] = [Counter() for _ in self.names]
        self._means: dict[tuple[str, int], _Means] = defaultdict(_Means)  # by figure and entry
        self._by_kind: list[dict[str, float]] = [defaultdict(float) for _ in self.names]
        self._duels: dict[tuple[int, int], list[float]] = defaultdict(lambda: [0.0, 0])
        self.add(store.rows() if rows is None else rows)

    def begin_wave(self, wave: int) -> None:
        """Count the entries up to this wave, and forget the markets that were played without them."""
        self.last_wave = wave
        for index in range(len(self.names)):
            self._means.pop(("market", index), None)

    def add(self, rows: Iterable[Row]) -> None:
        """Count these episodes too."""
        for row in rows:
            if row["kind"] == "bound":
                self._means["bound", 0].add(row, "", row["bound"])
                continue
            for index, _, fault in row["rivals"].values():
                self._note_fault(index, fault)
            for place, index in enumerate(row["entries"]):
                self._add_entry(row, place, index)

    def _add_entry(self, row: Row, place: int, index: int) -> None:
        waves = [self.settings.entries[other].wave for other in row["entries"]]
        if row["kind"] == "market" and "wave" not in row and waves[place] < max(waves):
            return  # in format 2, it is there only as a late entry's field
        reward = row["rewards"][place]
        self._note_fault(index, row["faults"][place])
        self._means[row["kind"], index].add(row, row["seats"][place] if row["kind"] == "market" else "", reward)
        if row["kind"] == "duel":
            total_and_count = self._duels[index, row["entries"][1 - place]]
            total_and_count[0] += reward
            total_and_count[1] += 1
        if row["kind"] == "field" and row["turn"] < self.settings.seeds:
            for figure in ("others", "job_welfare"):
                self._means[figure, index].add(row, "", row[figure])
            for kind, dollars in row.get("by_kind", {}).items():
                self._by_kind[index][kind] += dollars / (self.settings.seeds * len(self.settings.scenarios))

    def _note_fault(self, index: int, fault: str) -> None:
        causes = self.faults[index]
        if fault:
            causes[fault if fault in causes or len(causes) < KEPT_CAUSES else "others"] += 1

    def _table(self, figure: str, index: int) -> Floats:
        return self._means[figure, index].table(len(self.settings.scenarios))

    def turns(self, kind: str, index: int) -> int:
        """How many seeds that entry has played in one format."""
        return self._means[kind, index].turns

    def members(self, role: str | None = None) -> list[int]:
        """The positions of a role's ranked entries."""
        ranked = self.settings.ranked(role or self.settings.role)
        return [index for index in ranked if self.settings.entries[index].wave <= self.last_wave]

    def rewards(self, role: str | None = None) -> list[Floats]:
        """By ranked entry and seed, averaged over the scenarios."""
        return [self._table(self.settings.format, index).mean(0) for index in self.members(role)]

    def _ranking(self, role: str) -> Ranking:
        return rank(self.rewards(role), LOOKS if self.settings.adaptive else 1)

    def in_order(self, role: str | None = None) -> list[int]:
        """A role's ranked entries, best first."""
        role = role or self.settings.role
        members = self.members(role)
        if not members:
            return []
        keys = dict(zip(members, zip(self._ranking(role).ranks, (-by_seed.mean() for by_seed in self.rewards(role)))))
        return sorted(members, key=keys.__getitem__)

    def pairs_in_doubt(self) -> list[tuple[int, int]]:
        """Those that are neither told apart nor shown to be close."""
        pairs = []
        for role in filter(self.members, self.settings.roles()):
            members = self.members(role)
            in_doubt = np.argwhere(np.triu(self._ranking(role).more_seeds))
            pairs += [(members[first], members[second]) for first, second in in_doubt]
        return pairs

    def _scripts(self, role: str) -> dict[str, int]:
        """The bundled scripts with their own parameters, by name."""
        scripts: dict[str, int] = {}
        for index, entry in enumerate(self.settings.entries):
            is_script = entry.source in names() and entry.source != "pretrained" and not entry.params
            if is_script and not entry.is_rival and self.settings.role_of(index) == role:
                scripts.setdefault(entry.source, index)
        return scripts

    def _best_scripts(self, role: str) -> list[int]:
        """For each scenario, on the seeds that all of them played."""
        scripts = list(self._scripts(role).values())
        means = np.array([self._table("field", index)[:, : self.settings.seeds].mean(1) for index in scripts])
        return [scripts[place] for place in means.argmax(0)]

    def yardsticks(self, role: str) -> list[int]:
        """Doing nothing, and the best scripts, which a score runs between."""
        return [self._scripts(role)["noop"], *self._best_scripts(role)]

    def _score(self, index: int, yardsticks: list[int]) -> float | None:
        """In the field: 0 for doing nothing and 1 for the best bundled script, averaged over the scenarios."""
        turns = min(self.turns("field", other) for other in (index, *yardsticks))
        mine, idle, *scripts = (self._table("field", other)[:, :turns].mean(1) for other in (index, *yardsticks))
        best = np.diagonal(scripts) - idle
        return float(((mine - idle) / best).mean()) if (best > 0).all() else None

    def leaderboard(self, role: str | None = None) -> list[dict[str, Any]]:
        """A row for each ranked entry, best first. Without a role it has every role's, one after another."""
        if role is None:
            return [row for played_role in self.settings.roles() for row in self.leaderboard(played_role)]
        ranking = self._ranking(role)
        yardsticks = self.yardsticks(role)
        bounds = self._table("bound", 0)
        rows = []
        for place, (index, rewards) in enumerate(zip(self.members(role), self.rewards(role))):
            job_welfare = self._table("job_welfare", index)[:, : bounds.shape[1]].mean()
            others, others_if_idle = (self._table("others", entry).mean() for entry in (index, yardsticks[0]))
            rows.append({
                "rank": ranking.ranks[place],
                "name": self.names[index],
                "role": role,
                "mean": float(rewards.mean()),
                "ci95": ranking.intervals[place].tolist(),
                "seeds": len(rewards),
                "more_seeds": int(ranking.more_seeds[place].max()),
                "score": self._score(index, yardsticks),
                "effect_on_others": float(others - others_if_idle),
                "share_of_bound": float(job_welfare / bounds.mean()) if bounds.size and bounds.mean() > 0 else None,
                "faults": self.faults[index].total(),
                "cause": next(iter(self.faults[index]), ""),
            })  # fmt: skip
        return sorted(rows, key=lambda row: (row["rank"], -row["mean"]))

    def gains_by_kind(self, role: str | None = None) -> tuple[str, pd.DataFrame]:
        """The best script's name, and each entry's dollars of each kind less that script's, in the field."""
        role = role or self.settings.role
        scripts = self._scripts(role).values()
        best = max(scripts, key=lambda index: self._table("field", index)[:, : self.settings.seeds].mean())
        order = self.in_order(role)
        dollars = pd.DataFrame([self._by_kind[index] for index in [best, *order]]).fillna(0.0)
        gains = (dollars.iloc[1:] - dollars.iloc[0]).set_axis([self.names[index] for index in order])
        return self.names[best], gains.loc[:, (gains.abs() >= 0.005).any()]

    def head_to_head(self, role: str | None = None) -> pd.DataFrame:
        """The share of seeds on which the row earns more than the column, with draws as half."""
        rewards = dict(zip(self.members(role), self.rewards(role)))
        order = self.in_order(role)

        def wins(one: Floats, other: Floats) -> float:
            seeds = min(len(one), len(other))
            return float((np.sign(one[:seeds] - other[:seeds]).mean() + 1) / 2)

        labels = [self.names[index] for index in order]
        shares = [[wins(rewards[row], rewards[column]) for column in order] for row in order]
        return pd.DataFrame(shares, index=labels, columns=labels)

    def duellists(self, role: str | None = None) -> list[int]:
        """The entries that have duelled."""
        return [index for index in self.members(role) if (index, index) in self._duels]

    def payoffs(self, role: str | None = None) -> pd.DataFrame:
        """What the row earns against the column, over both seats, among the entries that duelled."""
        duelled = self.duellists(role)
        labels = [self.names[index] for index in duelled]
        means = [[self._duels[row, column][0] / self._duels[row, column][1] for column in duelled] for row in duelled]
        return pd.DataFrame(means, index=labels, columns=labels)

    def evolution(self, role: str | None = None) -> pd.DataFrame:
        """Long-run shares of one population, on the duels' payoffs."""
        payoffs = self.payoffs(role)
        if payoffs.empty:
            return pd.DataFrame(columns=["name", "replicator", "alpha_rank"])
        table = payoffs.to_numpy()
        shares = replicator(table)[100:].mean(0)  # a mean, since shares can cycle
        return pd.DataFrame({"name": payoffs.index, "replicator": shares, "alpha_rank": alpha_rank(table)})
