"""From a tournament's stored episodes to its tables."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from agents.tournament.statistics import Floats, alpha_rank, rank, replicator
from agents.tournament.store import Store


class Standings:
    """What a tournament's stored episodes add up to."""

    def __init__(self, store: Store) -> None:
        self.settings = settings = store.settings()
        self.names = [entry.name for entry in settings.entries]
        self.ranked = [index for index, entry in enumerate(settings.entries) if entry.ranked]
        count = len(self.names)
        shape = count, len(settings.scenarios), settings.seeds
        self.field, self.others, self.job_welfare, self.duel_sums, self.duel_counts = (
            np.zeros(shape) for _ in range(5)
        )
        self.bounds = np.zeros(shape[1:])
        self.payoff_sums = np.zeros((count, count))
        self.payoff_counts = np.zeros((count, count))
        self.faults: list[Counter[str]] = [Counter() for _ in self.names]
        for row in store.rows():
            self._add(row)

    def _add(self, row: dict[str, Any]) -> None:
        at = row["scenario"], row["seed"]
        if "bound" in row:
            self.bounds[at] = row["bound"]
            return
        entries = row["entries"]
        for entry_index, other, reward, fault in zip(entries, entries[::-1], row["rewards"], row["faults"]):
            if fault:  # a few causes are enough to show
                self.faults[entry_index][
                    fault if fault in self.faults[entry_index] or len(self.faults[entry_index]) < 5 else "others"
                ] += 1
            if len(entries) == 1:
                self.field[entry_index, *at] = reward
                self.others[entry_index, *at] = row["others"]
                self.job_welfare[entry_index, *at] = row["job_welfare"]
            else:
                self.payoff_sums[entry_index, other] += reward
                self.payoff_counts[entry_index, other] += 1
                self.duel_sums[entry_index, *at] += reward
                self.duel_counts[entry_index, *at] += 1

    def rewards(self) -> Floats:
        """By ranked entry and seed, averaged over the scenarios."""
        table = self.field if self.settings.format == "field" else self.duel_sums / self.duel_counts.clip(1)
        rewards: Floats = table[self.ranked].mean(1)
        return rewards

    def _script(self, name: str) -> int:
        return next(i for i, entry in enumerate(self.settings.entries) if entry.source == name and not entry.params)

    def scores(self) -> Floats:
        """In the field: 0 for doing nothing and 1 for the best bundled script, averaged over the scenarios."""
        gains = self.field.mean(2) - self.field[self._script("noop")].mean(1)
        scripts = [
            self._script(e.source)
            for e in self.settings.entries
            if "/" not in e.source and not e.params and e.source != "pretrained"
        ]
        best = gains[scripts].max(0)
        scores: Floats = np.divide(gains, best, out=np.full_like(gains, np.nan), where=best > 0).mean(1)
        return scores

    def leaderboard(self) -> list[dict[str, Any]]:
        """A row for each ranked entry, best first."""
        rewards = self.rewards()
        scores = self.scores()
        bound = self.bounds.mean()
        ranking = rank(rewards)
        idle = self.others[self._script("noop")].mean()
        rows = [
            {
                "rank": ranking.ranks[place],
                "name": self.names[index],
                "mean": float(rewards[place].mean()),
                "ci95": ranking.intervals[place].tolist(),
                "score": None if np.isnan(scores[index]) else float(scores[index]),
                "effect_on_others": float(self.others[index].mean() - idle),
                "share_of_bound": float(self.job_welfare[index].mean() / bound) if bound > 0 else None,
                "faults": self.faults[index].total(),
                "cause": next(iter(self.faults[index]), ""),
            }
            for place, index in enumerate(self.ranked)
        ]
        return sorted(rows, key=lambda row: (row["rank"], -row["mean"]))

    def head_to_head(self) -> pd.DataFrame:
        """The share of seeds on which the row earns more than the column, with draws as half."""
        rewards = self.rewards()
        order = np.argsort(-rewards.mean(1), kind="stable")
        names = [self.names[self.ranked[place]] for place in order]
        wins = [(np.sign(entry_rewards - rewards[order]).mean(1) + 1) / 2 for entry_rewards in rewards[order]]
        return pd.DataFrame(wins, index=names, columns=names)

    def payoffs(self) -> pd.DataFrame:
        """What the row earns against the column, over both seats, among the entries that duelled."""
        duelled = np.flatnonzero(self.payoff_counts.diagonal())
        names = [self.names[index] for index in duelled]
        cells = np.ix_(duelled, duelled)
        return pd.DataFrame(self.payoff_sums[cells] / self.payoff_counts[cells], index=names, columns=names)

    def evolution(self) -> pd.DataFrame:
        payoffs = self.payoffs()
        if payoffs.empty:
            return pd.DataFrame(columns=["name", "replicator", "alpha_rank"])
        table = payoffs.to_numpy()
        shares = replicator(table)[100:].mean(0)  # a mean, since shares can cycle
        return pd.DataFrame({"name": payoffs.index, "replicator": shares, "alpha_rank": alpha_rank(table)})
