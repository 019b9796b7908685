"""Plays a tournament's episodes, a block at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents.match import Match
from agents.tournament.entries import Entry
from agents.tournament.player import Custody, Player, until_the_machine_allows
from agents.tuned import tuning_for
from market_env.hindsight import hindsight_bound
from scenarios.schema.scenario import Scenario

Row = dict[str, Any]
Seating = dict[str, int]  # by seat, an entry's position in the tournament


@dataclass(frozen=True)
class Fixture:
    """One episode. `turn` is the position of its seed among the tournament's."""

    turn: int
    seed: int
    seating: Seating
    rivals: Seating


@dataclass(frozen=True)
class Block:
    """`kind` is a format, or "bound" for the hindsight bounds of the fixtures' seeds."""

    kind: str
    scenario_index: int
    scenario: Scenario
    fixtures: Sequence[Fixture]
    entries: Mapping[int, Entry]
    custody: Custody
    wave: int = 0  # of the latest entries that had joined


def seat_players(
    scenario: Scenario,
    seed: int,
    players: Mapping[str, Player],
    stop_ticks: Mapping[str, int] | None = None,
    record: bool = False,
) -> Match:
    """A match with these entries in their seats."""
    for player in players.values():
        player.prepare()
    for seat, player in players.items():
        player.begin(seat, tuning_for(scenario), seed, (stop_ticks or {}).get(seat, -1), record)

    def maker(player: Player) -> Any:
        def make() -> Player:
            return player

        make.__name__ = player.entry.name
        return make

    return Match(scenario, seed, {seat: maker(player) for seat, player in players.items()}, record=record)


def play_block(block: Block) -> list[Row]:
    """A row for each of the block's fixtures."""
    rows = []
    # By entry and copy, since one can hold two seats. A fatal fault stays with it for the rest of the block.
    as_they_stand: dict[tuple[int, int], Entry] = {}
    for fixture in block.fixtures:
        row: Row = {"scenario": block.scenario_index, "seed": fixture.seed, "turn": fixture.turn, "kind": block.kind}
        if block.kind == "market":
            row["wave"] = block.wave
        if block.kind == "bound":
            row["bound"] = hindsight_bound(block.scenario, fixture.seed)
        else:
            row |= until_the_machine_allows(partial(_play_fixture, block, fixture, as_they_stand), block.custody)
        rows.append(row)
    return rows


def _play_fixture(block: Block, fixture: Fixture, as_they_stand: dict[tuple[int, int], Entry], custody: Custody) -> Row:
    players = {}
    seated = {}
    copies: Counter[int] = Counter()
    with ExitStack() as stack:
        for seat, index in (fixture.seating | fixture.rivals).items():
            copies[index] += 1
            player = Player(as_they_stand.get((index, copies[index]), block.entries[index]), custody)
            seated[seat] = players[index, copies[index]] = stack.enter_context(closing(player))
        match = seat_players(block.scenario, fixture.seed, seated).run()
    as_they_stand |= {key: player.entry for key, player in players.items()}
    return _outcome(match, fixture, seated)


def _outcome(match: Match, fixture: Fixture, seated: Mapping[str, Player]) -> Row:
    scores = match.scores()
    seats = list(fixture.seating)
    rewards = [scores[seat] for seat in seats]
    row: Row = {
        "entries": list(fixture.seating.values()),
        "seats": seats,
        "rewards": rewards,
        "others": scores["welfare"] - scores["house"] - sum(rewards),
        "job_welfare": scores["job_welfare"],
        "faults": [seated[seat].fault for seat in seats],
        "fault_ticks": [seated[seat].fault_tick for seat in seats],
        "rivals": {
            seat: [index, seated[seat].fault_tick, seated[seat].fault] for seat, index in fixture.rivals.items()
        },
    }
    if len(seats) == 1:
        row["by_kind"] = match.itemise(seats[0])
    if any(player.unanswered for player in seated.values()):
        row["unanswered"] = True
    return row
