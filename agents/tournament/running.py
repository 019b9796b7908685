"""Decides which episodes a tournament plays, and plays those that its folder does not hold yet.

Each decision depends only on the episodes before it. So a resumed tournament makes the same ones, and reads their
episodes back until it reaches the end of the file.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement, islice

from agents.tournament.admission import Admitted
from agents.tournament.episodes import Block, Fixture, Seating, play_block
from agents.tournament.player import Custody
from agents.tournament.seating import contested_seats, drawn_rivals, duel_seatings, market_seatings, seats_for
from agents.tournament.standings import Standings
from agents.tournament.statistics import LOOKS
from agents.tournament.store import Store
from agents.workers import Workers
from scenarios.progress import Track
from scenarios.schema.scenario import Scenario

BLOCK_EPISODES = 15
FINALISTS = 6  # in the field format, the leaders that also duel
FINAL_SEEDS = 10
BOUND_SEEDS = 30  # each is a linear programme
# Doubts get no more seeds once that would take the entries past so many episodes, counting each entry's own.
EFFORT = {"field": 12_000, "duel": 12_000, "market": 5_000}

Lineup = list[tuple[int, int, Seating]]  # scenario, turn and seating of episodes that belong together


class Running:
    """One command's work on a tournament."""

    def __init__(
        self,
        admitted: Admitted,
        scenarios: Sequence[Scenario],
        store: Store,
        custody: Custody,
        workers: Workers,
        track: Track,
    ) -> None:
        self.settings = admitted.settings
        self.entries = admitted.entries
        self.scenarios = scenarios  # with their own mechanism, which the stored ones lack
        self.store = store
        self.custody = custody
        self.workers = workers
        self.track = track
        self.played_before = store.open(self.settings, self.entries)
        self.stored_blocks = store.played_blocks()
        self.standings = Standings(store, rows=())
        self.contested = [
            {role: contested_seats(scenario, role) for role in self.settings.roles()}
            for scenario in self.settings.scenarios
        ]

    def run(self) -> None:
        """A late wave plays only its own episodes, except in a market, which is played again with everyone."""
        settings = self.settings
        for wave in sorted({entry.wave for entry in settings.entries}):
            self.standings.begin_wave(wave)
            newcomers = [
                index for index, entry in enumerate(settings.entries) if entry.wave == wave and not entry.is_rival
            ]
            self._play("field", [self._in_field(index, settings.seeds) for index in newcomers])
            if not wave:
                turns = range(min(settings.seeds, BOUND_SEEDS))
                self._play("bound", [[(at, turn, {}) for at in range(len(settings.scenarios)) for turn in turns]])
            if settings.format == "field":
                self._settle_field(newcomers)
                self._play_finals(newcomers)
            else:
                self._settle_together(newcomers)

    def _play(self, kind: str, lineups: Iterable[Lineup]) -> None:
        blocks = [block for lineup in lineups for block in self._blocks(kind, lineup)]
        stored_count = min(self.played_before, len(blocks))
        self.played_before -= stored_count
        for rows in islice(self.stored_blocks, stored_count):
            self.standings.add(rows)
        left = blocks[stored_count:]
        for rows in self.track(self.workers.map(play_block, left), len(left)):
            self.store.append(rows)
            self.standings.add(rows)

    def _blocks(self, kind: str, lineup: Lineup) -> Iterator[Block]:
        for at, scenario in enumerate(self.scenarios):
            fixtures = []
            for turn, seating in [(turn, seating) for where, turn, seating in lineup if where == at]:
                seed = self.settings.seed(turn)
                fixtures.append(
                    Fixture(turn, seed, seating, drawn_rivals(self.settings.rivals, scenario, seating, seed))
                )
            for first in range(0, len(fixtures), BLOCK_EPISODES):
                part = fixtures[first : first + BLOCK_EPISODES]
                seated = {index for fixture in part for index in (fixture.seating | fixture.rivals).values()}
                entries = {index: self.entries[index] for index in seated}
                yield Block(kind, at, scenario, part, entries, self.custody, self.standings.last_wave)

    def _in_field(self, index: int, seeds: int) -> Lineup:
        """What that entry has still to play, to reach so many seeds."""
        turns = range(self.standings.turns("field", index), seeds)
        role = self.settings.role_of(index)
        return [
            (at, turn, {seats_for(scenario, role)[0]: index})
            for at, scenario in enumerate(self.settings.scenarios)
            for turn in turns
        ]

    def _later_stages(self) -> list[int]:
        """The seeds of each, which double."""
        return [self.settings.seeds * 2**stage for stage in range(1, LOOKS)] if self.settings.adaptive else []

    def _settle_field(self, newcomers: Sequence[int]) -> None:
        spent = 0
        for seeds in self._later_stages():
            wanted: set[int] = set()
            for pair in self.standings.pairs_in_doubt():
                if all(index in newcomers or self.standings.turns("field", index) >= seeds for index in pair):
                    wanted |= {*pair, *self.standings.yardsticks(self.settings.role_of(pair[0]))}
            lineups = [self._in_field(index, seeds) for index in newcomers if index in wanted]
            spent += sum(map(len, lineups))
            if spent > EFFORT["field"]:
                return
            self._play("field", lineups)

    def _duels(self, members: Sequence[int], newcomers: Sequence[int], turns: range) -> list[Lineup]:
        pairs = [pair for pair in combinations_with_replacement(members, 2) if set(pair) & set(newcomers)]
        return [
            [
                (at, turn, seating)
                for at, seats in enumerate(self.contested)
                for turn in turns
                for seating in duel_seatings(seats[self.settings.role_of(pair[0])], *pair)
            ]
            for pair in pairs
        ]

    def _play_finals(self, newcomers: Sequence[int]) -> None:
        standings = self.standings
        for role in self.settings.roles():
            faultless = [index for index in standings.in_order(role) if not standings.faults[index]]
            leaders = [index for index in faultless[:FINALISTS] if index in newcomers]
            members = [*standings.duellists(role), *leaders]
            if len(members) > 1 and all(len(seats[role]) > 1 for seats in self.contested):
                self._play("duel", self._duels(members, leaders, range(min(self.settings.seeds, FINAL_SEEDS))))

    def _meetings(self, newcomers: Sequence[int], turns: range) -> list[Lineup]:
        """The duels of these seeds that a newcomer is in, or all of their markets."""
        by_role = {role: self.standings.members(role) for role in self.settings.roles()}
        if self.settings.format == "duel":
            return [lineup for members in by_role.values() for lineup in self._duels(members, newcomers, turns)]
        # By name, so that the order on the command line changes nothing.
        rings = {role: sorted(members, key=self.standings.names.__getitem__) for role, members in by_role.items()}
        return [
            [
                (at, turn, seating)
                for at, seats in enumerate(self.contested)
                for seating in market_seatings(seats, rings, self.settings.seed(turn))
            ]
            for turn in turns
        ]

    def _settle_together(self, newcomers: Sequence[int]) -> None:
        """Where entries meet, each is the others' field, so all of them play on or none does."""
        kind = self.settings.format
        if kind == "duel" and self.standings.last_wave:
            self._play(kind, self._meetings(newcomers, range(self.standings.turns(kind, 0))))
            return
        played = 0
        spent = 0
        for seeds in [self.settings.seeds, *self._later_stages()]:
            lineups = self._meetings(newcomers, range(played, seeds))
            spent += sum(len(seating) for lineup in lineups for _, _, seating in lineup)
            if played and (spent > EFFORT[kind] or not self.standings.pairs_in_doubt()):
                return
            self._play(kind, lineups)
            played = seeds
