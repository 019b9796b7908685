"""Plays a stored tournament's episodes again, in full."""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from agents.tournament.admission import is_older, mechanism_digest
from agents.tournament.episodes import Row, seat_players
from agents.tournament.player import Custody, Player
from agents.tournament.store import Store
from market_env.market.resolving import under
from market_env.records.result import Result, older_rules
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario


def replay_row(store: Store, scenario: Scenario, row: Row, custody: Custody) -> tuple[Result, bool]:
    """The episode, and whether its rewards are the recorded ones. The stored entries run as they did."""
    settings = store.settings()
    custody = replace(custody, limit_s=settings.time_limit_s)
    seating = dict(zip(row["seats"], zip(row["entries"], row["fault_ticks"])))
    seating |= {seat: (index, fault_tick) for seat, (index, fault_tick, _) in row["rivals"].items()}
    entries = {seat: store.entry(settings.entries[index]) for seat, (index, _) in seating.items()}
    custody.check(list(entries.values()))
    with ExitStack() as stack:
        players = {seat: stack.enter_context(closing(Player(entry, custody))) for seat, entry in entries.items()}
        stop_ticks = {seat: fault_tick for seat, (_, fault_tick) in seating.items()}
        match = seat_players(scenario, row["seed"], players, stop_ticks, record=True).run()
    return match.result(), [match.scores()[seat] for seat in row["seats"]] == row["rewards"]


def replay_episode(folder: Path, number: int, mechanism: str | None, custody: Custody) -> tuple[Result, bool]:
    """As `replay_row`, by the episode's number."""
    store = Store(folder)
    settings = store.settings()
    row = next((row for row in store.rows() if row.get("episode") == number), None)
    if row is None:
        raise InputError(f"{folder}: there is no episode {number}; episodes.csv lists them")
    scenario = under(settings.scenarios[row["scenario"]], mechanism)
    if settings.mechanism_digest != mechanism_digest(scenario):
        raise InputError(f"{folder}: give --mechanism the file that it was played under, unchanged")
    result, same = replay_row(store, scenario, row, custody)
    if not same and is_older(settings):
        raise InputError(f"{folder}: {older_rules(settings.env_version)}")
    return result, same
