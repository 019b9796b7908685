"""A file's text, and what the user said about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from scenarios.files import parse_json, read_text
from scenarios.readers.table import Clock, Table, find_table

Columns = Mapping[str, str]  # our name -> the file's


@dataclass
class Source:
    path: Path
    columns: Columns = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)

    @cached_property
    def text(self) -> str:
        return read_text(self.path)

    @cached_property
    def start(self) -> str:
        """Enough to tell most formats by."""
        return self.text[:100_000].lstrip()[:4000]

    @cached_property
    def document(self) -> dict[str, Any]:
        """Empty unless the file is a JSON object."""
        return dict(parse_json(self.text, self.path)) if self.start.startswith("{") else {}

    def table(self, recognise: Callable[[set[str]], object]) -> Table | None:
        """The table under the first line whose keys are recognised as a header."""
        return None if self.start.startswith(("{", "<")) else find_table(self.text, self.path, recognise, self.clock)
