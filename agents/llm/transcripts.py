"""Saved replies. A file holds what one endpoint said to one seat, under one briefing, seed and settings."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from scenarios.errors import InputError

# Version 1 has no endpoint in its name or its first line. So it is only replayed, and never stands in for a server.
TRANSCRIPT_VERSION = 2
Turn = dict[str, Any]  # prompt, reply and usage


def digest(*parts: Any) -> str:
    """A short name for some settings."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


class Transcript:
    """One file of JSON lines, which is only ever added to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.turns: dict[str, Turn] = {}  # by prompt
        if path.exists():
            for line in path.read_text().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # the first line, a fault, or one that a kill cut short
                    turn = json.loads(line)
                    if isinstance(turn["reply"], str):
                        self.turns[turn["prompt"]] = turn

    @classmethod
    def of_endpoint(cls, folder: Path, stem: str, address: str) -> "Transcript":
        """What that endpoint has said so far, which may be nothing."""
        return cls(folder / f"{stem}-{digest(address)[:10]}.jsonl")

    @classmethod
    def to_replay(cls, folder: Path, stem: str) -> "Transcript":
        """The only one with these settings. Raises if several endpoints have answered."""
        found = [transcript for transcript in map(cls, sorted(folder.glob(f"{stem}*.jsonl"))) if transcript.turns]
        if len(found) > 1:
            raise InputError(
                f"llm: {folder} holds replies from {len(found)} endpoints; set OPENAI_BASE_URL to the one to replay"
            )
        return found[0] if found else cls(folder / f"{stem}.jsonl")

    def add(self, turn: Turn, heading: dict[str, str]) -> None:
        """Save a turn. `heading` says whose replies these are, and opens a new file."""
        entries = [turn]
        if not self.path.exists():
            entries.insert(0, {"version": TRANSCRIPT_VERSION, **heading})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write("".join(f"\n{json.dumps(entry)}" for entry in entries))
