"""A tournament's folder: its settings, copies of its entries, and a line for each finished block."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from agents.catalogue import Recipe, names
from agents.tournament.entries import Entry, entry_from
from agents.tournament.episodes import Row
from agents.tournament.seating import seats_for
from market_env.engine.game import ENV_VERSION
from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.outputs import write_output
from scenarios.parsing import validate
from scenarios.schema.base import Model
from scenarios.schema.scenario import Scenario

SETTINGS = "tournament.json"
Format = Literal["field", "duel", "market"]
SEED_DIGITS = 15  # too many to search, and as many as a spreadsheet keeps


class StoredEntry(Model):
    """An entry as tournament.json lists it."""

    name: str
    source: str  # a bundled name, or its copy in the folder
    params: dict[str, float]
    digest: str
    ranked: bool  # the others are rivals, or bundled scripts that are played to scale the scores
    role: str = ""  # format 1 has only the tournament's
    wave: int = 0  # late entries come in later waves
    is_rival: bool = False


class Settings(Model):
    """All that tournament.json holds."""

    version: Literal[1, 2, 3] = 3
    env_version: int = ENV_VERSION
    format: Format
    role: str
    seeds: int  # that every entry plays
    adaptive: bool = False  # whether more are played where the order is in doubt
    first_seed: int = 0
    secret: str = ""  # that the seeds are drawn from, unless they are known ones
    time_limit_s: float
    entries: list[StoredEntry]
    rivals: dict[str, list[int]] = Field({}, description="By seat, the positions of its population in `entries`")
    scenarios: list[Scenario]
    mechanism_digest: str = ""  # of a user's own file

    def seed(self, turn: int) -> int:
        """The seed at this position."""
        if not self.secret:
            return self.first_seed + turn
        drawn: int = int.from_bytes(hashlib.sha256(f"{self.secret}/{turn}".encode()).digest()) % 10**SEED_DIGITS
        return drawn

    def role_of(self, index: int) -> str:
        """Of the entry at this position."""
        return self.entries[index].role or self.role

    def ranked(self, role: str | None = None) -> list[int]:
        """The positions of the ranked entries, of one role or of all."""
        return [
            index for index, entry in enumerate(self.entries) if entry.ranked and role in (None, self.role_of(index))
        ]

    def roles(self) -> list[str]:
        """Those that have standings."""
        return list(dict.fromkeys(map(self.role_of, self.ranked())))


def stored(index: int, entry: Entry, role: str, ranked: bool, wave: int = 0, is_rival: bool = False) -> StoredEntry:
    """How the entry at this position is listed, and where its copy goes."""
    entrant = entry.recipe
    source = str(entrant.source)
    if entrant.is_code_file:
        source = f"entries/{index}/{Path(source).name}"
    elif entry.is_file:
        source = f"entries/{index}.safetensors"
    return StoredEntry(
        name=entry.name,
        source=source,
        params=dict(entrant.params),
        digest=entry.digest,
        ranked=ranked,
        role=role,
        wave=wave,
        is_rival=is_rival,
    )


class Store:
    """Reads and writes one tournament's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blocks = folder / "blocks.jsonl"

    def exists(self) -> bool:
        """Whether a tournament has been begun there."""
        return (self.folder / SETTINGS).exists()

    def settings(self) -> Settings:
        """As they were stored."""
        path = self.folder / SETTINGS
        return validate(Settings, parse_json(read_text(path), path), str(path))

    def open(self, settings: Settings, entries: Sequence[Entry]) -> int:
        """Store the settings, and any entries that are new. Returns how many blocks are already played."""
        known = len(self.settings().entries) if self.exists() else 0
        for stored_entry, entry in zip(settings.entries[known:], entries[known:]):
            if entry.is_file:
                write_output(self.folder / stored_entry.source, entry.content)
            for name, content in entry.companions.items():
                write_output((self.folder / stored_entry.source).parent / name, content)
        if not known:
            write_output(self.blocks, "")
        if known < len(entries):
            write_output(self.folder / SETTINGS, settings.model_dump_json(indent=1))
        return self._keep_finished_blocks()

    def _keep_finished_blocks(self) -> int:
        """Cut the file at half a line, which a kill can leave, or at a block in which an endpoint did not answer."""
        kept_lines = 0
        kept_bytes = 0
        with self.blocks.open("a+b") as file:
            file.seek(0)
            for line in file:
                if not line.endswith(b"\n") or any(
                    "unanswered" in row for row in parse_json(line.decode(), self.blocks)
                ):
                    break
                kept_lines += 1
                kept_bytes += len(line)
        os.truncate(self.blocks, kept_bytes)
        return kept_lines

    def append(self, rows: list[Row]) -> None:
        """Add a finished block."""
        try:
            with self.blocks.open("a") as file:
                file.write(json.dumps(rows) + "\n")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.blocks)) from None

    def played_blocks(self) -> Iterator[list[Row]]:
        """Each whole line's rows, in today's format."""
        settings = self.settings()
        with self.blocks.open() as file:
            for number, line in enumerate(file, 1):
                if line.endswith("\n"):  # or else a kill cut it short
                    rows = parse_json(line, f"{self.blocks}: line {number}")
                    yield [_from_format_1(row, settings) for row in rows] if settings.version == 1 else rows

    def rows(self) -> Iterator[Row]:
        """Episodes, each with its number, and hindsight bounds. Markets from before an entry joined are left out."""
        last_wave = max(entry.wave for entry in self.settings().entries)
        episode = 0
        for rows in self.played_blocks():
            for row in rows:
                if row["kind"] == "bound":
                    yield row
                    continue
                if row.get("wave", last_wave) == last_wave:
                    yield row | {"episode": episode}
                episode += 1

    def entry(self, stored_entry: StoredEntry) -> Entry:
        """A stored entry, ready to play. Raises InputError unless it is a bundled script or lies in the folder."""
        source = stored_entry.source
        if source in names():
            return Entry(stored_entry.name, Recipe(source, stored_entry.params))
        path = self.folder / source
        copies = self.folder.resolve() / "entries"
        if not path.suffix or not path.resolve().is_relative_to(copies):
            raise InputError(
                f"{self.folder}: the entry {source!r} is neither a bundled script nor stored in the folder"
            )
        has_folder = path.resolve().parent != copies
        return entry_from(Recipe(str(path), stored_entry.params), stored_entry.name, owns_folder=has_folder)


def _from_format_1(row: Row, settings: Settings) -> Row:
    """Its seeds began at 0, and its entries took their role's first seats."""
    if "bound" in row:
        return row | {"turn": row["seed"], "kind": "bound"}
    seats = seats_for(settings.scenarios[row["scenario"]], settings.role)[: len(row["entries"])]
    return row | {"turn": row["seed"], "kind": "field" if len(seats) == 1 else "duel", "seats": seats, "rivals": {}}
