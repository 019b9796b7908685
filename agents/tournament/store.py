"""A tournament's folder: its settings, copies of its entries, and a line for each finished block."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from agents.catalogue import Recipe
from agents.tournament.entries import Entry, entry_from
from agents.tournament.episodes import Row
from market_env.game import ENV_VERSION
from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.outputs import write_output
from scenarios.parsing import validate
from scenarios.schema.base import Model
from scenarios.schema.scenario import Scenario

SETTINGS = "tournament.json"
Format = Literal["field", "duel"]


class StoredEntry(Model):
    """An entry as tournament.json lists it."""

    name: str
    source: str  # a bundled name, or its copy in the folder
    params: dict[str, float]
    digest: str
    ranked: bool  # the others are bundled scripts, played to scale the scores


class Settings(Model):
    """All of tournament.json. A resumed tournament must have the same."""

    version: Literal[1] = 1
    env_version: int = ENV_VERSION
    format: Format
    role: str
    seeds: int
    time_limit_s: float
    entries: list[StoredEntry]
    scenarios: list[Scenario]
    mechanism_digest: str = ""  # of a user's own file


def stored(index: int, entry: Entry, ranked: bool) -> StoredEntry:
    """How the entry at this position is listed, and where its copy goes."""
    entrant = entry.recipe
    suffix = ".py" if entrant.is_code_file else ".safetensors"
    source = f"entries/{index}{suffix}" if entry.is_file else str(entrant.source)
    if entry.companions:
        source = f"entries/{index}/{Path(str(entrant.source)).name}"
    return StoredEntry(name=entry.name, source=source, params=dict(entrant.params), digest=entry.digest, ranked=ranked)


class Store:
    """Reads and writes one tournament's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blocks = folder / "blocks.jsonl"

    def settings(self) -> Settings:
        """As they were stored."""
        path = self.folder / SETTINGS
        return validate(Settings, parse_json(read_text(path), path), str(path))

    def open(self, settings: Settings, entries: list[Entry]) -> int:
        """Begin, or check that it is the same tournament. Returns how many blocks are already played."""
        if not (self.folder / SETTINGS).exists():
            for stored_entry, entry in zip(settings.entries, entries):
                if "/" in stored_entry.source:
                    write_output(self.folder / stored_entry.source, entry.content)
                for name, content in entry.companions.items():
                    write_output((self.folder / stored_entry.source).parent / name, content)
            write_output(self.blocks, "")
            write_output(self.folder / SETTINGS, settings.model_dump_json(indent=1))
            return 0
        self._check_same(settings)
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

    def finished_under_older_rules(self, given: Settings) -> bool:
        """Such a tournament gives its standings. An unfinished one raises, since two sets of rules must not mix."""
        if not (self.folder / SETTINGS).exists() or (kept := self.settings()).env_version == ENV_VERSION:
            return False

        def outline(settings: Settings) -> object:
            ranked = [entry.name for entry in settings.entries if entry.ranked]
            return (
                settings.format,
                settings.role,
                settings.seeds,
                ranked,
                [scenario.name for scenario in settings.scenarios],
            )

        if outline(kept) != outline(given) or not (self.folder / "leaderboard.csv").exists():
            raise InputError(
                f"{self.folder} holds a tournament that was played under older rules; choose another --out"
            )
        return True

    def _check_same(self, given: Settings) -> None:
        kept = self.settings()
        before = kept.model_dump()
        now = given.model_dump()
        changed = [key for key in now if now[key] != before[key]]
        if not changed:
            return
        kept_entries = {(entry.name, entry.digest) for entry in kept.entries}
        given_entries = {(entry.name, entry.digest) for entry in given.entries}
        differing = sorted({name for name, _ in kept_entries ^ given_entries})
        which = f" ({','.join(differing[:5])})" if differing else ""
        others = ", ".join(changed) + which
        raise InputError(f"{self.folder} holds a tournament with other {others}; choose another --out, or remove it")

    def append(self, rows: list[Row]) -> None:
        """Add a finished block."""
        try:
            with self.blocks.open("a") as file:
                file.write(json.dumps(rows) + "\n")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.blocks)) from None

    def rows(self) -> Iterator[Row]:
        """Episodes, each with its number, and hindsight bounds."""
        episode = 0
        with self.blocks.open() as file:
            for number, line in enumerate(file, 1):
                if not line.endswith("\n"):  # a kill cut it short
                    continue
                for row in parse_json(line, f"{self.blocks}: line {number}"):
                    yield row if "bound" in row else row | {"episode": episode}
                    episode += "bound" not in row

    def entry(self, stored_entry: StoredEntry) -> Entry:
        """A stored entry, ready to play."""
        return entry_from(
            Recipe(
                str(self.folder / stored_entry.source) if "/" in stored_entry.source else stored_entry.source,
                stored_entry.params,
            ),
            stored_entry.name,
        )
