"""Plays a tournament's episodes, a block of seeds at a time."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from agents.match import Match
from agents.tournament.entries import Entry, Player
from agents.tuned import tuning_for
from market_env.hindsight import hindsight_bound
from scenarios.schema.scenario import Scenario, role_of

BLOCK_SEEDS = 25
Row = dict[str, Any]


@dataclass(frozen=True)
class Block:
    """One entry in the field, two in a duel, or none for the hindsight bound."""

    scenario_index: int
    scenario: Scenario
    role: str
    entries: tuple[tuple[int, Entry], ...]  # with their positions in the tournament
    seeds: range
    limit_s: float


def seats_for(scenario: Scenario, role: str) -> list[str]:
    """The seats of one role, in the scenario's order."""
    return [seat for seat in scenario.seats if role_of(seat) == role]


def seat_players(
    scenario: Scenario,
    seed: int,
    players: dict[str, Player],
    stop_ticks: Sequence[int] = (-1, -1),
    record: bool = False,
) -> Match:
    """A match with these entries in their seats."""
    for (seat, player), stop_tick in zip(players.items(), stop_ticks):
        player.begin(seat, tuning_for(scenario), seed, stop_tick)

    def maker(player: Player) -> Any:
        def make() -> Player:
            return player

        make.__name__ = player.entry.name
        return make

    return Match(scenario, seed, {seat: maker(player) for seat, player in players.items()}, record=record)


def play_block(block: Block) -> list[Row]:
    """A row for each of the block's episodes."""
    if not block.entries:
        return [
            {"scenario": block.scenario_index, "seed": seed, "bound": hindsight_bound(block.scenario, seed)}
            for seed in block.seeds
        ]
    rows = []
    with ExitStack() as stack:
        players = [(i, stack.enter_context(closing(Player(entry, block.limit_s)))) for i, entry in block.entries]
        rotations = [players, players[::-1]] if len({index for index, _ in players}) == 2 else [players]
        for seed in block.seeds:
            for rotation in rotations:
                seated = dict(zip(seats_for(block.scenario, block.role), (player for _, player in rotation)))
                scores = seat_players(block.scenario, seed, seated).run().scores()
                rewards = [scores[seat] for seat in seated]
                rows.append({
                    "scenario": block.scenario_index,
                    "seed": seed,
                    "entries": [index for index, _ in rotation],
                    "rewards": rewards,
                    "others": scores["welfare"] - scores["house"] - sum(rewards),
                    "job_welfare": scores["job_welfare"],
                    "faults": [player.fault for player in seated.values()],
                    "fault_ticks": [player.fault_tick for player in seated.values()],
                })  # fmt: skip
                if any(player.unanswered for player in seated.values()):
                    rows[-1]["unanswered"] = True
    return rows
