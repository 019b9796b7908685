"""Delimited text as people save it: any usual delimiter, a title above the header, local numbers and dates."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.files import FORMULA_STARTS, read_text

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
SPREADSHEET_DAYS = (40_000, 55_000)  # 2009 to 2050
MISSING = ("", "unknown", "none", "null", "n/a", "na", "nan", "-", "#n/a")
GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"  # digits in threes, around a given mark
CLOCK = r"^(?:(\d+)(-| days?,? ))?(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)$"
LATEST_SECOND = 1e11  # since 1970; past the year 5000, so such a time is in some other unit
UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **{"us": 1e-6, "microseconds": 1e-6, "ns": 1e-9, "nanoseconds": 1e-9, "days": 86400.0},
}
FREE_TEXT = ("jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "workdir", "extra")
SACCT_ONLY = ("elapsed", "elapsedraw", "alloctres", "allocgres", "reqtres", "reqgres")


@dataclass(frozen=True)
class Clock:
    """What the user said of the times that a file leaves open."""

    day_first: bool | None = None
    timezone: str | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.unit is not None and self.unit not in UNITS_S:
            raise InputError(unknown("time unit", self.unit, ("s", "ms", "us", "ns", "min", "h", "days")))
        if self.timezone is not None and self.timezone not in (zones := available_timezones()):
            raise InputError(unknown("time zone", self.timezone, sorted(zones)))


def key(header: str) -> str:
    """Headers match whatever their case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold()) or header.strip()


def timed(*stems: str) -> tuple[str, ...]:
    """Column names, with each unit and with none."""
    return tuple(f"{stem}_{unit}".rstrip("_") for stem in stems for unit in (*UNITS_S, ""))


def _is_decoration(row: list[str]) -> bool:
    """A Markdown fence, or a row of nothing but dashes."""
    return not "".join(row).strip("-` ")


class Table:
    """Cells as text, indexed by line number. Conversions give NaN for a missing value and refuse a wrong one."""

    def __init__(
        self,
        path: Path,
        header: list[str],
        rows: dict[int, list[str]],
        delimiter: str,
        row_word: str = "line",
        clock: Clock | None = None,
    ) -> None:
        self.row_word = row_word
        self.path = path
        self.header = header
        self.delimiter = delimiter
        self.clock = clock or Clock()
        self.used: set[str] = set()  # keys
        self.zoneless = False  # some dates were read as UTC because nothing gave their zone
        self.keys = [key(name) for name in header]
        for line, row in rows.items():
            if any(cell.strip() for cell in row[len(header) :]):
                raise InputError(f"{path}: line {line}: {len(row)} fields, but the header has {len(header)}")
        if rows and re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", rows[max(rows)][0]) and row_word == "line":
            raise InputError(f"{path}: line {max(rows)}: a row of totals would be counted again; remove it")
        rows = {line: row for line, row in rows.items() if row_word != "line" or not _is_decoration(row)}
        padded = [row[: len(header)] + [""] * (len(header) - len(row)) for row in rows.values()]
        self.cells = pd.DataFrame(padded, index=list(rows), columns=range(len(header)), dtype=str)

    def __bool__(self) -> bool:
        return True  # found, even if it has no rows

    def __len__(self) -> int:
        return len(self.cells)

    def first(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        return next((name for name in names if key(name) in self.keys), None)

    def ignored(self) -> list[str]:
        """The columns that nothing has read so far."""
        return [name.strip() for name, own in zip(self.header, self.keys) if own and own not in self.used]

    def unit_s(self, name: str | None) -> float | None:
        """The unit that ends a column's header, as in `wait_h`, `waitHours` or `Wait (h)`, else the user's."""
        header = self.header[self.keys.index(key(name))] if name and self.first(name) else ""
        for text in (header, name or ""):  # our own name for it shows where a word such as `waithours` divides
            words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
            if words and words[-1].lower() in UNITS_S:
                return UNITS_S[words[-1].lower()]
        return UNITS_S.get(self.clock.unit or "")

    def raw(self, name: str | None) -> "pd.Series[str]":
        if name is None or key(name) not in self.keys:
            return pd.Series("", index=self.cells.index, dtype=str)
        if self.keys.count(key(name)) > 1:
            raise InputError(f"{self.path}: two columns are named {name!r}")
        self.used.add(key(name))
        return self.cells[self.keys.index(key(name))].str.replace("\u00a0", " ").str.strip().str.normalize("NFC")

    def text(self, name: str | None) -> "pd.Series[str]":
        """Without the quote that keeps a spreadsheet from reading a formula."""
        cells = self.raw(name)
        if cells.str.fullmatch(r"\d+\.0").all():  # ids that went through a spreadsheet or pandas as numbers
            cells = cells.str.removesuffix(".0")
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
        cells = (
            cells.str.normalize("NFKC")
            .str.replace("[\\s\u00a0\u202f'\u2019$]", "", regex=True)
            .str.replace("\u2212", "-")
        )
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

    def durations_s(self, name: str | None, unit_s: float | None = 1.0) -> "pd.Series[float]":
        """Numbers of the given unit, which None leaves as seconds, or [D-]HH:MM:SS, D-HH:MM and D-HH.

        A bare 1:30 is hours and minutes in a column of hours, and otherwise minutes and seconds if anything says so.
        """
        cells = self.present(name).str.replace(r"^(\d+-\d\d?)$", r"\1:00", regex=True)
        found = cells[cells.str.contains(":")].str.replace(",", ".").str.extract(CLOCK)
        days, hours, middle, last = (found[column].astype(float) for column in (0, 2, 3, 4))
        if (wrong := last[last.isna()]).size:
            self.refuse(name, wrong, "is not a duration such as 1-02:30:00")
        bare = hours.isna() & days.isna() & (last % 1 == 0)
        if unit_s is None and len(bare) and bare.all():
            self.refuse(name, last, "could be hours and minutes, or minutes and seconds; end the header in _h or _min")
        no_seconds = hours.isna() & (days.notna() | ((unit_s or 1) >= 3600))
        clock_s = 86400 * days.fillna(0) + 3600 * hours.fillna(0) + (60 * middle + last) * np.where(no_seconds, 60, 1)
        plain_s = self._numbers(name, cells[~cells.index.isin(found.index)]) * (unit_s or 1.0)
        return plain_s.reindex(self.cells.index).fillna(clock_s)

    def times_s(self, name: str | None, unit_s: float | None = None) -> "pd.Series[float]":
        """Numbers of the given unit, which None leaves as seconds, or dates as seconds since 1970."""
        cells = self.present(name)
        if not cells.str.contains(r"\d[-/:]|\d\.\d+\.\d{2}(?:\d\d)?\b|[A-DF-Za-df-z]").any():
            numbers = self.numbers(name)
            known = numbers.dropna()
            if unit_s is None and len(known) and known.between(*SPREADSHEET_DAYS).all() and (known % 1).any():
                self.refuse(name, known, "could be a spreadsheet's day number; save dates, or end the header in _s")
            if unit_s is None and (late := known[known > LATEST_SECOND]).size:
                self.refuse(name, late, "cannot be seconds; give its unit, as in --time-unit ms")
            return numbers * (unit_s or 1.0)
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            times = self._local_dates(name, cells)
        return (
            (self._zoned(name, cells, times) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().reindex(self.cells.index)
        )

    def _zoned(self, name: str | None, cells: "pd.Series[str]", times: "pd.Series[Any]") -> "pd.Series[Any]":
        """Moves the times that state no zone into the user's. In the hour that repeats, each is taken as the first."""
        open_ = ~cells.str.contains(r":\d\d(?:\.\d+)? ?(?:[AP]M )?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$")
        if self.clock.timezone is None:
            self.zoneless |= bool(open_.any())
            return times
        first = np.ones(len(times), bool)
        local = times.dt.tz_localize(None).dt.tz_localize(self.clock.timezone, ambiguous=first, nonexistent="NaT")
        if (skipped := cells[open_ & local.isna()]).size:
            self.refuse(name, skipped, f"is a time that the clocks of {self.clock.timezone} skipped")
        zoned: pd.Series[Any] = local.dt.tz_convert("UTC").where(open_, times)
        return zoned

    def clock_notes(self, span_s: float) -> list[str]:
        """A warning where a change of the clocks could fall within the log."""
        note = "Its times state no zone and are read as UTC; if the clocks changed within it, give --timezone."
        return [note] * bool(self.zoneless and span_s > 0)

    def _local_dates(self, name: str | None, cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
        order = r"^(\d\d?)([./-])(\d\d?)[./-]\d\d"
        own = cells.str.extract(order).dropna()
        day_first = self.clock.day_first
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


def find_table(
    text: str, path: Path, recognise: Callable[[set[str]], object], clock: Clock | None = None
) -> Table | None:
    """The table under the first line whose keys are recognised as a header."""
    for skipped, line in enumerate(text[:10_000_000].split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            header = next(
                csv.reader([line[:100_000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True), []
            )
            if recognise({key(name) for name in header}):
                return Table(path, header, _rows(text, path, skipped + 1, header, delimiter), delimiter, clock=clock)
    return None


def _rows(text: str, path: Path, header_line: int, header: list[str], delimiter: str) -> dict[int, list[str]]:
    body = "".join(text.split("\n", header_line)[header_line:])
    keys = {key(name) for name in header}
    if delimiter == "|" and keys & {"jobid", "jobidraw"} and keys & set(SACCT_ONLY) and not body.startswith('"'):
        return unquoted_rows(body, path, header_line + 1, header)
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
    try:
        numbered = [(header_line + reader.line_num, row) for row in reader if "".join(row).strip() and row != header]
        return dict(numbered)
    except csv.Error as error:
        raise InputError(f"{path}: line {header_line + reader.line_num}: {error}") from None


def unquoted_rows(body: str, path: Path, first_line: int, header: list[str]) -> dict[int, list[str]]:
    """sacct quotes nothing, so a bar or a line break in a job's name breaks its row. Mend it, if there is one way."""
    free = [at for at, name in enumerate(header) if key(name) in FREE_TEXT]
    width, rows = len(header) - (header[-1] == ""), dict[int, list[str]]()
    lines = enumerate(body.split("\n"), first_line)
    for number, line in lines:
        row = line.split("|")
        if _is_decoration(row) or row == header:
            continue
        if rows and len(row) == 1 and width - 1 in free:  # the rest of the last row's last field
            continue
        while len(row) < width and len(row) - 1 in free and (more := next(lines, None)):
            row = f"{'|'.join(row)} {more[1]}".split("|")
        excess = len(row) - len(header)
        if excess > 0 and len(free) == 1:
            row[free[0] : free[0] + excess + 1] = ["|".join(row[free[0] : free[0] + excess + 1])]
        elif len(row) < width or (excess > 0 and (free or any(row[width:]))):
            named = " and ".join(header[at] for at in free) or "a field"
            raise InputError(
                f"{path}: line {number}: {len(row)} fields, but the header has {width}; the line is cut short, or a "
                f"bar or a line break in {named} has broken it, so export without such fields"
            )
        rows[number] = row
    return rows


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
