"""`agents.run_tournament`: rank some entries, and report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agents.learning.ray_workers import workers_at
from agents.progress import progress_bar
from agents.tournament import report
from agents.tournament.running import play_tournament
from agents.tournament.standings import Standings
from agents.tournament.store import Format
from market_env.market.resolving import MechanismLike, under
from market_env.plots.page import notebook_html
from market_env.plots.style import Picture
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.outputs import FOLDERS, claimed
from scenarios.progress import Track


@dataclass(repr=False)
class Tournament:
    """A finished tournament: its standings, and its page."""

    standings: Standings
    report: Path

    def summary(self) -> dict[str, Any]:
        """What `gpu-market tournament --json` prints."""
        return {"leaderboard": self.standings.leaderboard(), "evolution": self.standings.evolution().to_dict("records")}

    def table(self) -> pd.DataFrame:
        """The leaderboard."""
        return report.leaderboard_table(self.standings)

    def faults(self) -> list[str]:
        """Why each entry that had a fault had it."""
        return [f"{row['name']}: {row['cause']}" for row in self.standings.leaderboard() if row["faults"]]

    def plot(self) -> Picture:
        """Each entry's mean, with its interval."""
        return report.leaderboard_plot(self.standings)

    def plot_evolution(self) -> Picture:
        """How a population of the entries would shift, by their duels."""
        return report.replicator_plot(self.standings.payoffs())

    def __repr__(self) -> str:
        return "\n".join([self.table().to_string(index=False), *self.faults()])

    def _repr_html_(self) -> str:
        return notebook_html(self.table(), self.faults(), self.plot())


def run_tournament(
    entries: Sequence[str | Path] = (),
    scenarios: ScenarioLike | Sequence[ScenarioLike] = "baseline",
    *,
    out: str | Path,
    role: str | None = None,
    seeds: int = 30,
    format: Format = "field",
    time_limit_s: float = 5.0,
    mechanism: MechanismLike = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    address: str | None = None,
    track: Track = progress_bar,
) -> Tournament:
    """Rank entries: bundled names, .py files, policies or folders of them. With none, the bundled strategies.

    The same call resumes in `out`. `address` is that of a Ray cluster to play on.
    """
    if seeds < 2 or format not in ("field", "duel"):
        raise InputError("a tournament needs at least two seeds, and its format is field or duel")
    given = [str(entries)] if isinstance(entries, str | Path) else [str(entry) for entry in entries]
    listed: Any = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
    loaded = [under(load(scenario, overrides), mechanism) for scenario in listed]
    folder = Path(out)
    with claimed(folder, FOLDERS["tournament"], [*given, *(scenario.source for scenario in loaded)]):
        with workers_at(workers, address) as pool:
            standings = play_tournament(given, loaded, folder, pool, role, seeds, format, time_limit_s, track)
        return Tournament(standings, report.write_report(standings, folder))
