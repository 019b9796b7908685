"""Plays a stored tournament's episodes again, in full."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from agents.match import Match
from agents.tournament.admission import is_older, mechanism_digest
from agents.tournament.entries import Entry
from agents.tournament.episodes import Row, seat_players
from agents.tournament.player import Custody, Player, until_the_machine_allows
from agents.tournament.store import Store
from market_env.clearing.resolving import under
from market_env.records.result import Result, older_rules
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario


@dataclass(frozen=True)
class Replay:
    """All that it takes to play one stored episode again, in any process on any machine."""

    scenario: Scenario
    row: Row
    entries: dict[str, Entry]  # by seat
    stop_ticks: dict[str, int]  # by seat, the tick of its recorded fault
    custody: Custody

    @classmethod
    def of(cls, store: Store, scenario: Scenario, row: Row, custody: Custody) -> "Replay":
        """Raises InputError if the stored entries cannot be run."""
        settings = store.settings()
        seating = dict(zip(row["seats"], zip(row["entries"], row["fault_ticks"])))
        seating |= {seat: (index, fault_tick) for seat, (index, fault_tick, _) in row["rivals"].items()}
        entries = {seat: store.entry(settings.entries[index]) for seat, (index, _) in seating.items()}
        custody.check(list(entries.values()))
        stop_ticks = {seat: fault_tick for seat, (_, fault_tick) in seating.items()}
        return cls(scenario, row, entries, stop_ticks, replace(custody, limit_s=settings.time_limit_s))

    def play(self) -> tuple[Result, bool]:
        """The episode, and whether its rewards are the recorded ones. The stored entries run as they did."""
        match = until_the_machine_allows(self._match, self.custody)
        return match.result(), [match.scores()[seat] for seat in self.row["seats"]] == self.row["rewards"]

    def _match(self, custody: Custody) -> Match:
        with ExitStack() as stack:
            players = {
                seat: stack.enter_context(closing(Player(entry, custody))) for seat, entry in self.entries.items()
            }
            return seat_players(self.scenario, self.row["seed"], players, self.stop_ticks, record=True).run()


def replay_episode(folder: Path, number: int, mechanism: str | None, custody: Custody) -> tuple[Result, bool]:
    """As `Replay.play`, by the episode's number."""
    store = Store(folder)
    settings = store.settings()
    row = next((row for row in store.rows() if row.get("episode") == number), None)
    if row is None:
        raise InputError(f"{folder}: there is no episode {number}; episodes.csv lists them")
    scenario = under(settings.scenarios[row["scenario"]], mechanism)
    if settings.mechanism_digest != mechanism_digest(scenario):
        raise InputError(f"{folder}: give --mechanism the file that it was played under, unchanged")
    result, same = Replay.of(store, scenario, row, custody).play()
    if not same and is_older(settings):
        raise InputError(f"{folder}: {older_rules(settings.env_version)}")
    return result, same
