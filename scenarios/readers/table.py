"""Delimited text as people save it: any usual delimiter, a title above the header, local numbers and dates."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from scenarios.errors import InputError
from scenarios.files import FORMULA_STARTS, read_text

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
MAX_ROWS = 5_000_000
SPREADSHEET_DAYS = (40_000, 55_000)  # 2009 to 2050
MISSING = ("", "unknown", "none", "null", "n/a", "na", "nan", "-", "#n/a")
GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"  # digits in threes, around a given mark
CLOCK = r"^(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)$"


def key(header: str) -> str:
    """Headers match whatever their case, spacing and punctuation."""
    return re.sub(r"[^a-z0-9]", "", header.lower())


class Table:
    """Cells as text, indexed by line number. Conversions give NaN for a missing value and refuse a wrong one."""

    def __init__(
        self, path: Path, header: list[str], rows: dict[int, list[str]], delimiter: str, row_word: str = "line"
    ) -> None:
        self.row_word = row_word
        self.path = path
        self.header = header
        self.delimiter = delimiter
        self.day_first: bool | None = None
        self.keys = [key(name) for name in header]
        for line, row in rows.items():
            if any(cell.strip() for cell in row[len(header) :]):
                raise InputError(f"{path}: line {line}: {len(row)} fields, but the header has {len(header)}")
        if rows and re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", rows[max(rows)][0]) and row_word == "line":
            raise InputError(f"{path}: line {max(rows)}: a row of totals would be counted again; remove it")
        padded = [row[: len(header)] + [""] * (len(header) - len(row)) for row in rows.values()]
        self.cells = pd.DataFrame(padded, index=list(rows), columns=range(len(header)), dtype=str)

    def __bool__(self) -> bool:
        return True  # found, even if it has no rows

    def __len__(self) -> int:
        return len(self.cells)

    def first(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        return next((name for name in names if key(name) in self.keys), None)

    def raw(self, name: str | None) -> "pd.Series[str]":
        if name is None or key(name) not in self.keys:
            return pd.Series("", index=self.cells.index, dtype=str)
        if self.keys.count(key(name)) > 1:
            raise InputError(f"{self.path}: two columns are named {name!r}")
        return self.cells[self.keys.index(key(name))].str.replace("\u00a0", " ").str.strip()

    def text(self, name: str | None) -> "pd.Series[str]":
        """Without the quote that keeps a spreadsheet from reading a formula."""
        cells = self.raw(name)
        return cells.where(~cells.str.startswith(tuple(f"'{start}" for start in FORMULA_STARTS)), cells.str[1:])

    def present(self, name: str | None) -> "pd.Series[str]":
        cells = self.raw(name)
        return cells[~cells.str.lower().isin(MISSING)]

    def refuse(self, name: str | None, bad: "pd.Series[Any]", cause: str) -> NoReturn:
        line = bad.index[0]
        raise InputError(f"{self.path}: {self.row_word} {line}: {name}: {self.raw(name)[line]!r} {cause}")

    def numbers(self, name: str | None, lowest: float = 0.0) -> "pd.Series[float]":
        return self._numbers(name, self.present(name), lowest).reindex(self.cells.index)

    def required(self, name: str, lowest: float = 0.0) -> "pd.Series[float]":
        numbers = self.numbers(name, lowest)
        if numbers.isna().any():
            self.refuse(name, numbers[numbers.isna()], "is missing")
        return numbers

    def _numbers(self, name: str | None, cells: "pd.Series[str]", lowest: float = 0.0) -> "pd.Series[float]":
        cells = cells.str.replace("[\\s\u00a0\u202f'\u2019$]", "", regex=True).str.replace("\u2212", "-")
        decimal = self._decimal_mark(name, cells)
        thousands = "." if decimal == "," else ","
        grouped = cells.str.fullmatch(GROUPED.format(re.escape(thousands)) + rf"(?:{re.escape(decimal)}\d*)?")
        if (stray := cells[cells.str.contains(thousands, regex=False) & ~grouped]).size:
            self.refuse(name, stray, f"is not a number with {decimal!r} as the decimal mark")
        numbers = pd.to_numeric(cells.str.replace(thousands, "").str.replace(decimal, "."), errors="coerce").astype(
            float
        )
        if (wrong := numbers[~np.isfinite(numbers)]).size:
            self.refuse(name, wrong, "is not a number")
        if (low := numbers[numbers < lowest]).size:
            self.refuse(name, low, f"is below {lowest:g}")
        return numbers

    def _decimal_mark(self, name: str | None, cells: "pd.Series[str]") -> str:
        marked = cells[cells.str.contains("[.,]")]
        if marked.empty:
            return "."
        mark = _shown_mark(marked) or ("." if self.delimiter == "," else None)
        mark = mark or _shown_mark(pd.concat([self.cells[column].str.strip() for column in self.cells]))
        if mark is None:
            self.refuse(name, marked, "could be thousands or decimals; save numbers without thousands separators")
        return mark

    def durations_s(self, name: str | None, unit_s: float = 1.0) -> "pd.Series[float]":
        """Numbers of the given unit, or [D-][HH:]MM:SS."""
        cells = self.present(name)
        parts = cells[cells.str.contains(":")].str.replace(",", ".").str.extract(CLOCK).astype(float)
        if (wrong := parts[3][parts[3].isna()]).size:
            self.refuse(name, wrong, "is not a duration such as 1-02:30:00")
        clock_s = (parts.fillna(0) * [86400, 3600, 60, 1]).sum(axis=1)
        plain_s = self._numbers(name, cells[~cells.index.isin(parts.index)]) * unit_s
        return plain_s.reindex(self.cells.index).fillna(clock_s)

    def times_s(self, name: str | None, unit_s: float = 1.0) -> "pd.Series[float]":
        """Numbers of the given unit, or dates as seconds since 1970. Dates without a zone count as UTC."""
        cells = self.present(name)
        if not cells.str.contains(r"\d[-/:]|\d\.\d+\.\d{2}(?:\d\d)?\b|[A-DF-Za-df-z]").any():
            numbers = self.numbers(name)
            known = numbers.dropna()
            unitless = not key(name or "").endswith(("s", "min", "h"))
            if unitless and len(known) and known.between(*SPREADSHEET_DAYS).all() and (known % 1).any():
                self.refuse(name, known, "could be a spreadsheet's day number; save dates, or end the header in _s")
            return numbers * unit_s
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            times = self._local_dates(name, cells)
        return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().reindex(self.cells.index)

    def _local_dates(self, name: str | None, cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
        order = r"^(\d\d?)([./-])(\d\d?)[./-]\d\d"
        own = cells.str.extract(order).dropna()
        day_first = self.day_first
        if day_first is None and len(own):
            found = pd.concat([self.cells[column].str.strip().str.extract(order).dropna() for column in self.cells])
            says_day, says_month = (found[0].astype(int) > 12).any(), (found[2].astype(int) > 12).any()
            if says_day == says_month and not ((own[1] == ".").all() and not says_month):
                self.refuse(name, own[0], "could be day or month first; write dates as 2024-12-31, or give --dates")
            day_first = not says_month
        # Dates that start with the year are always year, month, day.
        ordered = cells.index.isin(own.index)
        times = pd.concat([
            pd.to_datetime(part, format="mixed", dayfirst=first, errors="coerce", utc=True)
            for part, first in ((cells[ordered], bool(day_first)), (cells[~ordered], False))
            if len(part)
        ]).reindex(cells.index)  # fmt: skip
        if (wrong := cells[times.isna() | ~cells.str.contains(r"\d{4}|\d[./-]\w+[./-]\d")]).size:
            self.refuse(name, wrong, "is not a date")
        return times


def _shown_mark(cells: "pd.Series[str]") -> str | None:
    """The decimal mark, if some number shows which it is."""
    for mark, other in (",.", ".,"):
        decimals = cells.str.fullmatch(
            rf"[+-]?(?:\d*|{GROUPED.format(re.escape(other))}){re.escape(mark)}\d+(?:[eE][+-]?\d+)?"
        )
        if (decimals & ~cells.str.fullmatch(GROUPED.format(re.escape(mark)))).any():
            return mark
        if cells.str.fullmatch(GROUPED.format(re.escape(other)) + rf"{re.escape(other)}\d{{3}}").any():
            return mark
    return None


def count_lines(text: str, path: Path) -> None:
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")


def find_table(text: str, path: Path, recognise: Callable[[set[str]], object]) -> Table | None:
    """The table under the first line whose keys are recognised as a header."""
    count_lines(text, path)
    for skipped, line in enumerate(text.split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            header = next(
                csv.reader([line[:100_000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True), []
            )
            if recognise({key(name) for name in header}):
                return Table(path, header, _rows(text, path, skipped + 1, header, delimiter), delimiter)
    return None


def _rows(text: str, path: Path, header_line: int, header: list[str], delimiter: str) -> dict[int, list[str]]:
    body = io.StringIO("".join(text.split("\n", header_line)[header_line:]))
    # sacct, which separates with bars, quotes nothing.
    unquoted = delimiter == "|" and "jobid" in map(key, header) and "elapsed" in map(key, header)
    reader = csv.reader(
        body, delimiter=delimiter, skipinitialspace=True, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
    )
    try:
        numbered = [(header_line + reader.line_num, row) for row in reader if "".join(row).strip() and row != header]
    except csv.Error as error:
        raise InputError(f"{path}: line {header_line + reader.line_num}: {error}") from None
    return {line: merge_excess(row, header) if unquoted else row for line, row in numbered}


def merge_excess(row: list[str], header: list[str]) -> list[str]:
    """sacct quotes nothing, so a bar in a job's name makes more fields than the header has."""
    keys, excess = [key(name) for name in header], len(row) - len(header)
    at = next((keys.index(name) for name in ("jobname", "submitline") if name in keys), None)
    if excess <= 0 or at is None:
        return row
    return [*row[:at], "|".join(row[at : at + excess + 1]), *row[at + excess + 1 :]]


def any_of(names: Iterable[str], keys: set[str]) -> bool:
    return any(key(name) in keys for name in names)


def has(*names: str) -> Callable[[set[str]], bool]:
    return lambda keys: {key(name) for name in names} <= keys


def read_table(path: Path, required: Iterable[str]) -> Table:
    names = list(required)
    table = find_table(read_text(path), path, has(*names))
    if table is None:
        raise InputError(f"{path}: found no header with the columns {', '.join(names)}")
    return table
