"""`agents.run_tournament`: rank some entries, and report."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from agents.learning.ray_workers import workers_at
from agents.llm.endpoint import Endpoint
from agents.progress import progress_bar
from agents.tournament import report
from agents.tournament.admission import Seeds, admit, check_same_older, is_older, resumed
from agents.tournament.highlights import write_highlights
from agents.tournament.launcher import close_launchers
from agents.tournament.player import Custody
from agents.tournament.relay import Relay
from agents.tournament.running import Running
from agents.tournament.standings import Standings
from agents.tournament.store import Format, Store
from market_env.clearing.resolving import MechanismLike, under
from market_env.plots.page import notebook_html
from market_env.plots.style import Picture
from scenarios.loading import ScenarioLike, load
from scenarios.outputs import FOLDERS, claimed
from scenarios.progress import Track


@dataclass(repr=False)
class Tournament:
    """A finished tournament: its standings, and its page."""

    standings: Standings
    report: Path
    left_out: list[str]  # a sentence for each file that looks like an entry and was not played

    def summary(self) -> dict[str, Any]:
        """What `gpu-market tournament --json` prints."""
        evolution = pd.concat(map(self.standings.evolution, self.standings.settings.roles()))
        return {
            "leaderboard": self.standings.leaderboard(),
            "evolution": evolution.to_dict("records"),
            "not_played": self.left_out,
        }

    def table(self) -> pd.DataFrame:
        """The leaderboard, with a row for each entry."""
        return report.leaderboard_table(self.standings)

    def faults(self) -> list[str]:
        """Why each entry that had a fault had it."""
        return report.fault_sentences(self.standings)

    def remarks(self) -> list[str]:
        """What is printed under the leaderboard."""
        return [*self.left_out, *self.faults(), report.doubt_sentence(self.standings)]

    def plot(self) -> Picture:
        """Each entry's mean, with its interval."""
        return report.leaderboard_plot(self.standings)

    def plot_evolution(self) -> Picture:
        """How a population of the entries would shift, by their duels."""
        return report.replicator_plot(self.standings.payoffs())

    def __repr__(self) -> str:
        return "\n".join([self.table().to_string(index=False), *self.remarks()])

    def _repr_html_(self) -> str:
        return notebook_html(self.table(), self.remarks(), self.plot())


def run_tournament(
    entries: Sequence[str | Path] = (),
    scenarios: ScenarioLike | Sequence[ScenarioLike] = "baseline",
    *,
    out: str | Path,
    role: str | None = None,
    seeds: Seeds = None,
    format: Format = "field",
    rivals: Sequence[str | Path] = (),
    time_limit_s: float = 5.0,
    trusted: bool = False,
    endpoint: str | None = None,
    key_variable: str = "",
    mechanism: MechanismLike = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    address: str | None = None,
    track: Track = progress_bar,
) -> Tournament:
    """Rank some strategies on the same seeds. The same call resumes, and with more entries it adds them.

    Args:
        entries: Bundled names, .py files, policies or folders of them. With none, the bundled strategies.
        scenarios: One or several.
        out: A folder for the results.
        role: That the entries play, unless a file says otherwise.
        seeds: So many secret ones, or a range of known ones. By default more are played where the order is in doubt.
        format: "field", "duel" or "market".
        rivals: Each is STRATEGY or SEAT=STRATEGY, and takes the place of the scenario's scripts.
        time_limit_s: CPU seconds that a file may take to load, and again to play an episode.
        trusted: Run files outside the sandbox, with all your permissions.
        endpoint: An OpenAI-compatible server that files may call.
        key_variable: The environment variable with its key.
        mechanism: A name, a file, a function or a class, in place of the scenario's.
        overrides: Changes to its fields, such as {"market.reserve": 2}.
        workers: How many processes; by default one a core.
        address: Of a Ray cluster to play on.
        track: Wraps each long loop, to show progress.

    Returns:
        The standings in dollars an episode, and the report's path.

    Raises:
        InputError: If the folder holds another tournament, files cannot be sandboxed, or the machine keeps failing.
    """
    given = _as_texts(entries)
    listed: Any = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
    loaded = [under(load(scenario, overrides), mechanism) for scenario in listed]
    custody = custody_for(time_limit_s, trusted, endpoint, key_variable)
    store = Store(Path(out))
    with ExitStack() as stack:
        stack.enter_context(claimed(store.folder, FOLDERS["tournament"], [*given, *(world.source for world in loaded)]))
        stack.callback(close_launchers)
        admitted = admit(given, loaded, role, seeds, format, _as_texts(rivals), custody, store.folder)
        pool = stack.enter_context(workers_at(workers, address))
        if store.exists() and is_older(store.settings()):
            check_same_older(store.settings(), admitted.settings, store.folder)
        else:
            if store.exists():
                admitted = resumed(store.settings(), admitted, store.folder)
            Running(admitted, loaded, store, custody, pool, track).run()
        standings = Standings(store)
        highlights = write_highlights(store, loaded, custody, pool)
        page = report.write_report(standings, store.folder, highlights, admitted.left_out)
        return Tournament(standings, page, admitted.left_out)


def custody_for(time_limit_s: float, trusted: bool, endpoint: str | None, key_variable: str) -> Custody:
    """From the options that `tournament`, `check` and `replay` share. Raises InputError for a bad endpoint."""
    if not endpoint:
        return Custody(time_limit_s, trusted)
    return Custody(time_limit_s, trusted, Relay(endpoint, Endpoint(endpoint, key_variable).key()))


def _as_texts(given: Sequence[str | Path] | str | Path) -> list[str]:
    return [str(given)] if isinstance(given, str | Path) else [str(entry) for entry in given]
