"""A file's content in the forms that readers ask for, and what the user said about it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.files import parse_json, plain_suffix, read_text
from scenarios.tables.columns import Recognise, any_of, has, key
from scenarios.tables.loading import find_table, first_lines, likeliest_header, table_of_records
from scenarios.tables.sheets import read_sheets
from scenarios.tables.times import Clock, Table

ColumnMap = Mapping[str, str]  # our name -> the file's
JSON_LINES = (".jsonl", ".ndjson")
NESTED = r":\s*(\{|\[\s*[{\]])"  # an object within an object, which no lone row of a table has


@dataclass
class Source:
    """Each form is worked out once, when it is first asked for."""

    path: Path
    columns: ColumnMap = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)

    @cached_property
    def sheets(self) -> dict[str, str] | None:
        """The sheets of an Excel or Parquet file, as text."""
        return read_sheets(self.path)

    @cached_property
    def text(self) -> str:
        """The whole file, or the first of its sheets that holds anything."""
        if self.sheets is None:
            return read_text(self.path)
        return next((text for text in self.sheets.values() if text.strip(',\n"')), "")

    @cached_property
    def start(self) -> str:
        """Enough to tell most formats by."""
        return self.text[:100_000].lstrip()[:4000]

    @cached_property
    def records(self) -> Table | None:
        """The table of a file that is JSON Lines, or a JSON list of objects."""
        if self.start.startswith("[") and self.start[1:].lstrip().startswith("{"):
            return table_of_records(dict(enumerate(parse_json(self.text, self.path), 1)), self.path, self.clock)
        if not self.start.startswith("{"):
            return None
        lines = {number: line for number, line in enumerate(self.text.split("\n"), 1) if line.strip()}
        first_line = lines[min(lines)].strip()
        is_one_document = not first_line.endswith("}") or (len(lines) == 1 and re.search(NESTED, first_line))
        if is_one_document and plain_suffix(self.path) not in JSON_LINES:
            return None
        records = {number: parse_json(line, f"{self.path}: line {number}") for number, line in lines.items()}
        return table_of_records(records, self.path, self.clock)

    @cached_property
    def document(self) -> dict[str, Any]:
        """Empty unless the file is one JSON object."""
        if not self.start.startswith("{") or self.records:
            return {}
        return dict(parse_json(self.text, self.path))

    def table(self, recognise: Recognise) -> Table | None:
        """The table whose header is recognised, in whichever format the file is."""
        if self.sheets is not None:
            found = {
                name: find_table(text, self.path, recognise, self.clock, ",") for name, text in self.sheets.items()
            }
            names = [name for name, table in found.items() if table]
            if len(names) > 1:
                raise InputError(
                    f"{self.path}: the sheets {names[0]!r} and {names[1]!r} both hold such a table; keep one"
                )
            return found[names[0]] if names else None
        if self.records:
            return self.records if recognise(set(self.records.keys)) else None
        if self.start.startswith(("{", "<")):
            return None
        return find_table(self.text, self.path, recognise, self.clock)

    def why_no_header(self, needed: Mapping[str, Iterable[str]]) -> str:
        """Why no table was found, and what would help. `needed` has the names that each of our columns goes by."""
        header = self.records.header if self.records else likeliest_header(first_lines(self.text))
        if len(header) < 2 or "\0" in self.start:
            return f"found no header for {' and '.join(needed)}, and no table of UTF-8 text with a delimiter"
        keys = {key(name) for name in header}
        names = {ours: (self.columns[ours],) if self.columns.get(ours) else needed[ours] for ours in needed}
        missing = [ours for ours in needed if not any_of(names[ours], keys)] or list(needed)
        advice = f"name yours {' and '.join(next(iter(needed[ours])) for ours in missing)}"
        if self.clock.has_options:
            advice += ", or give " + " ".join(f"--column {ours}=NAME" for ours in missing)
        return f"found no header with columns for {' and '.join(missing)} among {', '.join(header)[:200]}; {advice}"


def read_table(path: Path, required: Iterable[str]) -> Table:
    """The table with these columns. Raises InputError if the file has none."""
    names = list(required)
    table = Source(path).table(has(*names))
    if table is None:
        raise InputError(f"{path}: found no header with the columns {', '.join(names)}")
    return table
