"""A table's cells as text, found by a header whatever its spelling."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from scenarios.errors import InputError
from scenarios.files import FORMULA_STARTS

MISSING = ("", "unknown", "none", "null", "n/a", "na", "nan", "nat", "-", "#n/a", "<none>")

Recognise = Callable[[set[str]], object]  # says whether some keys are the header that is sought
Rows = dict[int, list[str]]  # by line number


def key(header: str) -> str:
    """Headers match whatever their case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold()) or header.strip()


def any_of(names: Iterable[str], keys: set[str]) -> bool:
    """Whether a header has one of these columns."""
    return any(key(name) in keys for name in names)


def has(*names: str) -> Recognise:
    """Recognises a header with all these columns."""
    return lambda keys: {key(name) for name in names} <= keys


class Columns:
    """Cells as text, indexed by line number. `row_word` is what an error calls a row."""

    def __init__(self, path: Path, header: list[str], rows: Rows, row_word: str = "line") -> None:
        self.path = path
        self.header = header
        self.row_word = row_word
        self.keys = [key(name) for name in header]
        self.used: set[str] = set()  # the keys of the columns that have been read
        width = len(header)
        for line, row in rows.items():
            if any(cell.strip() for cell in row[width:]):
                raise InputError(f"{path}: {row_word} {line}: {len(row)} fields, but the header has {width}")
        padded = [row[:width] + [""] * (width - len(row)) for row in rows.values()]
        self.cells = pd.DataFrame(padded, index=list(rows), columns=range(width), dtype=str)

    def __bool__(self) -> bool:
        return True  # found, even if it has no rows

    def __len__(self) -> int:
        return len(self.cells)

    def first(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        return next((name for name in names if key(name) in self.keys), None)

    def ignored(self) -> list[str]:
        """The columns that nothing has read so far."""
        return [name.strip() for name in self.header if key(name) and key(name) not in self.used]

    def raw(self, name: str | None) -> "pd.Series[str]":
        """A column's cells, trimmed. They are all empty if there is no such column."""
        if name is None or key(name) not in self.keys:
            return pd.Series("", index=self.cells.index, dtype=str)
        if self.keys.count(key(name)) > 1:
            raise InputError(f"{self.path}: two columns are named {name!r}")
        self.used.add(key(name))
        return self.cells[self.keys.index(key(name))].str.replace("\u00a0", " ").str.strip().str.normalize("NFC")

    def text(self, name: str | None) -> "pd.Series[str]":
        """Without the quote that keeps a spreadsheet from reading a formula."""
        cells = self.raw(name)
        if cells.str.fullmatch(r"(\d+\.0)?").all():  # ids that went through a spreadsheet or pandas as numbers
            cells = cells.str.removesuffix(".0")
        is_escaped = cells.str.startswith(tuple(f"'{start}" for start in FORMULA_STARTS))
        return cells.where(~is_escaped, cells.str[1:])

    def present(self, name: str | None) -> "pd.Series[str]":
        """The cells that are not blank, or a word for a missing value."""
        cells = self.raw(name)
        return cells[~cells.str.lower().isin(MISSING)]

    def refuse(self, name: str | None, bad: "pd.Series[Any]", cause: str) -> NoReturn:
        """Raise InputError for the first of the rows in `bad`."""
        line = bad.index[0]
        raise InputError(f"{self.path}: {self.row_word} {line}: {name}: {self.raw(name)[line]!r:.200} {cause}")

    def refuse_any(self, name: str | None, is_bad: "pd.Series[bool]", cause: str) -> None:
        """Raise InputError for the first row for which `is_bad` holds, if there is one."""
        if is_bad.any():
            self.refuse(name, is_bad[is_bad], cause)
