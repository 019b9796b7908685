"""Plays a tournament's episodes, a block at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from agents.match import Match
from agents.tournament.entries import Entry
from agents.tournament.player import Custody, Player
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


def seat_players(
    scenario: Scenario,
    seed: int,
    players: Mapping[str, Player],
    stop_ticks: Mapping[str, int] | None = None,
    record: bool = False,
) -> Match:
    """A match with these entries in their seats."""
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
    players: dict[tuple[int, int], Player] = {}  # by entry and copy, since one can hold two seats
    for fixture in block.fixtures:
        row: Row = {"scenario": block.scenario_index, "seed": fixture.seed, "turn": fixture.turn, "kind": block.kind}
        if block.kind == "bound":
            rows.append(row | {"bound": hindsight_bound(block.scenario, fixture.seed)})
            continue
        with ExitStack() as stack:
            seated = {}
            copies: Counter[int] = Counter()
            for seat, index in (fixture.seating | fixture.rivals).items():
                copies[index] += 1
                player = players.setdefault((index, copies[index]), Player(block.entries[index], block.custody))
                seated[seat] = stack.enter_context(closing(player))
            match = seat_players(block.scenario, fixture.seed, seated).run()
        rows.append(row | _outcome(match, fixture, seated))
    return rows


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
