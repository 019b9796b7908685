"""Durations and dates, in the units, orders and zones that people write them in."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from scenarios.errors import InputError, unknown
from scenarios.files import plain_suffix
from scenarios.tables.columns import Rows, key
from scenarios.tables.durations import SPREADSHEET_DATE, spreadsheet_durations_s, worded_durations_s
from scenarios.tables.numbers import NumberColumns
from scenarios.tables.sheets import EXCEL
from scenarios.units import DAY_S, HOUR_S

UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR_S),
    **{"us": 1e-6, "microseconds": 1e-6, "ns": 1e-9, "nanoseconds": 1e-9, "days": DAY_S},
    "d": DAY_S,
}
UNIT_NAMES = {1e-9: "ns", 1e-6: "us", 1e-3: "ms", 1.0: "seconds", 60.0: "minutes", HOUR_S: "hours", DAY_S: "days"}
LONGEST_USUAL_DAYS = 31  # a column whose median is under this many seconds is more likely to count days
SPREADSHEET_DAYS = (40_000, 55_000)  # 2009 to 2050
LATEST_SECOND = 1e11  # since 1970; past the year 5000, so such a time is in some other unit
EPOCH = pd.Timestamp(0, tz="UTC")

DURATION = r"^(?:(?P<days>\d+)(?:-| days?,? ))?(?:(?P<hours>\d+):)?(?P<middle>\d+):(?P<last>\d+(?:\.\d+)?)$"
LIKE_A_DATE = r"\d[-/:]|\d\.\d+\.\d{2}(?:\d\d)?\b|[A-DF-Za-df-z]"
COMPACT_DATE = r"(?:199|20\d)\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?"
DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[./-])(?P<second>\d\d?)[./-]\d\d"
NAMES_A_DAY = r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|^\d\d?[/-]\d\d?[ -]"
HAS_A_YEAR = r"\d{4}|\d[./-]\w+[./-]\d"
NAMED_OFFSET = r" ?(?:UTC|GMT) ?([+\u2212-])(\d\d?):?(\d\d)?(?: \(.*\))?$"  # UTC+1, or GMT-0500 (Eastern Time)
STATES_ITS_ZONE = r":\d\d(?:\.\d+)? ?(?:[AaPp][Mm] ?)?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)(?: \d{4})?$"
ZONE_ABBREVIATION = r":\d\d(?: [AP]M)? (?!UTC|GMT)[A-Z]{2,4}T\b"
# What systems write for a time that never came: zero, a year such as 0001 or 9999, or the largest 32-bit number.
NEVER = r"(?:0000-00-00|0001-01-01|1601-01-01|9999-12-31).*"
CALENDAR_FROM_S = 6e8  # 1989; a log with times past this counts from 1970, and not from its own start
POSSIBLE_S = (1e8, 4e9)  # 1973 to 2096


@dataclass(frozen=True)
class Clock:
    """What the user said of the times that a file leaves open.

    `has_options` is false where nothing can be said, as for a file that a scenario names.
    """

    day_first: bool | None = None
    timezone: str | None = None
    unit: str | None = None
    has_options: bool = False

    def __post_init__(self) -> None:
        if self.unit is not None and self.unit not in UNITS_S:
            raise InputError(unknown("time unit", self.unit, ("s", "ms", "us", "ns", "min", "h", "days")))
        if self.timezone is not None and self.timezone not in (zones := available_timezones()):
            raise InputError(unknown("time zone", self.timezone, sorted(zones)))


def timed(*stems: str) -> tuple[str, ...]:
    """Column names, with each unit and with none."""
    return tuple(f"{stem}_{unit}".rstrip("_") for stem in stems for unit in (*UNITS_S, ""))


def without_placeholders(*columns_s: "pd.Series[float]") -> "list[pd.Series[float]]":
    """Columns of one clock. If it is the calendar's, a time such as 1970 stands for never, and becomes NaN."""
    if not any(column.between(CALENDAR_FROM_S, POSSIBLE_S[1]).any() for column in columns_s):
        return list(columns_s)
    return [column.where(column.between(*POSSIBLE_S)) for column in columns_s]


class Table(NumberColumns):
    """A table that can be read as text, numbers, durations and times."""

    def __init__(
        self,
        path: Path,
        header: list[str],
        rows: Rows,
        delimiter: str = ",",
        row_word: str = "line",
        clock: Clock | None = None,
    ) -> None:
        super().__init__(path, header, rows, delimiter, row_word)
        self.clock = clock or Clock()
        self.zoneless = False  # some dates were read as UTC because nothing gave their zone
        self.counted_units_s: dict[str, float | None] = {}  # of the columns read as plain numbers; None if unstated

    def or_give(self, option: str) -> str:
        """The end of some advice, which names a command's option only where there is one to give."""
        return f", or give {option}" if self.clock.has_options else ""

    def units_read(self, *names: str | None) -> str:
        """A clause on the unit in which each of these columns' plain numbers was read, or nothing if none had any."""
        counted = [name for name in names if name in self.counted_units_s]
        return ", ".join(f"{name} is read in {UNIT_NAMES[self.counted_units_s[str(name)] or 1.0]}" for name in counted)

    def unit_s(self, name: str | None) -> float | None:
        """The unit that ends a column's header, as in `wait_h`, `waitHours` or `Wait (h)`, else the user's."""
        return self._header_unit_s(name) or UNITS_S.get(self.clock.unit or "")

    def _header_unit_s(self, name: str | None) -> float | None:
        if name is None:
            return None
        header = self.header[self.keys.index(key(name))] if self.first(name) else ""
        for text in (header, name):  # our own name for it shows where a word such as `waithours` divides
            words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
            if words and words[-1].lower() in UNITS_S:
                return UNITS_S[words[-1].lower()]
        return None

    def durations_s(self, name: str | None, unit_s: float | None = 1.0) -> "pd.Series[float]":
        """Numbers of the given unit, which None leaves as seconds, or [D-]HH:MM:SS, D-HH:MM, D-HH, 3h12m and PT3H.

        A bare 1:30 is hours and minutes in a column of hours, and otherwise minutes and seconds if anything says so.
        """
        cells = self.present(name).str.replace(r"^(\d+-\d\d?)$", r"\1:00", regex=True)
        cells = cells.str.replace(r"^(\d+) days?$", r"\1-00:00", regex=True)
        is_date = cells.str.fullmatch(SPREADSHEET_DATE)
        is_on_a_clock = cells.str.contains(":") & ~is_date
        is_worded = cells.str.contains(r"[A-DF-Za-df-z]") & ~is_on_a_clock
        plain = self.as_numbers(name, cells[~(is_date | is_on_a_clock | is_worded)])
        parts_s = [plain * (unit_s or 1.0), self._clock_durations_s(name, cells[is_on_a_clock], unit_s)]
        if is_date.any():
            parts_s.append(spreadsheet_durations_s(cells[is_date]))
        if is_worded.any():
            parts_s.append(worded_durations_s(cells[is_worded]))
        durations_s: pd.Series[float] = pd.concat(parts_s).astype(float)
        self.refuse_any(name, durations_s.isna().sort_index(), "is not a number, or a duration such as 3h12m")
        if name and len(plain):
            self.counted_units_s[name] = unit_s
        if unit_s is None:
            if is_worded.any():
                self.refuse_any(name, plain > 0, "has no unit, though other cells of its column do; give it one")
            self._refuse_days(name, plain[plain > 0])
        return durations_s.reindex(self.cells.index)

    def _refuse_days(self, name: str | None, numbers: "pd.Series[float]") -> None:
        """A spreadsheet keeps a duration as a number of days, and so does the CSV that is saved from it."""
        if not numbers.median() < LONGEST_USUAL_DAYS:
            return
        if plain_suffix(self.path) in EXCEL:
            could_be_days = (numbers % 1 != 0).any() or len(numbers) == len(self)
        else:
            are_whole_seconds = ((numbers * DAY_S).round() - numbers * DAY_S).abs() < 0.05
            could_be_days = are_whole_seconds.all() and (numbers.round(4) != numbers).any()
        if could_be_days:
            cause = "could be days, as a spreadsheet counts durations; end the header in _days or _s"
            self.refuse(name, numbers, cause + self.or_give("--time-unit"))

    def _clock_durations_s(self, name: str | None, cells: "pd.Series[str]", unit_s: float | None) -> "pd.Series[float]":
        parts = cells.str.replace(",", ".").str.extract(DURATION).astype(float)
        self.refuse_any(name, parts["last"].isna(), "is not a duration such as 1-02:30:00")
        has_two_parts = parts.hours.isna()
        is_bare = has_two_parts & parts.days.isna() & (parts["last"] % 1 == 0)
        if unit_s is None and len(parts) and is_bare.all():
            self.refuse(name, cells, "could be hours and minutes, or minutes and seconds; end the header in _h or _min")
        lacks_seconds = has_two_parts & (parts.days.notna() | ((unit_s or 1) >= HOUR_S))
        last_two_s = (60 * parts.middle + parts["last"]) * np.where(lacks_seconds, 60, 1)
        durations_s: pd.Series[float] = DAY_S * parts.days.fillna(0) + HOUR_S * parts.hours.fillna(0) + last_two_s
        return durations_s

    def times_s(self, name: str | None, unit_s: float | None = None) -> "pd.Series[float]":
        """Numbers of the given unit, which None leaves as seconds, or dates as seconds since 1970."""
        cells = self.present(name)
        cells = cells[~cells.str.fullmatch(NEVER)]
        not_zero = cells[~cells.str.fullmatch(r"0(\.0*)?")]
        if len(not_zero) and not self._header_unit_s(name) and not_zero.str.fullmatch(rf"{COMPACT_DATE}(\.0)?").all():
            digits = not_zero.str.removesuffix(".0").str.ljust(14, "0")  # such as 20250312, or 202503120900
            return self._dates_s(name, digits.str[:8] + "T" + digits.str[8:])
        if cells.str.contains(LIKE_A_DATE).any():
            return self._dates_s(name, not_zero)
        return self._counted_times_s(name, cells, unit_s)

    def _counted_times_s(self, name: str | None, cells: "pd.Series[str]", unit_s: float | None) -> "pd.Series[float]":
        numbers = self.as_numbers(name, cells)
        if unit_s is None:
            if numbers.between(*SPREADSHEET_DAYS).all() and (numbers % 1).any():
                self.refuse(name, numbers, "could be a spreadsheet's day number; save dates, or end the header in _s")
            cause = f"cannot be seconds; end the header in its unit, such as _ms{self.or_give('--time-unit ms')}"
            self.refuse_any(name, numbers > LATEST_SECOND, cause)
        if name and len(numbers):
            self.counted_units_s[name] = unit_s
        return numbers.reindex(self.cells.index) * (unit_s or 1.0)

    def _dates_s(self, name: str | None, cells: "pd.Series[str]") -> "pd.Series[float]":
        if cells.str.contains("UTC|GMT").any():  # the date library reads UTC+1 as an hour behind
            cells = cells.astype(object).str.replace(NAMED_OFFSET, _plain_offset, regex=True)
        times = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if times.isna().any():
            times = self._local_dates(name, cells)
        return (self._zoned(name, cells, times) - EPOCH).dt.total_seconds().reindex(self.cells.index)

    def _local_dates(self, name: str | None, cells: "pd.Series[str]") -> "pd.Series[Any]":
        lacks_year = ~cells.str.contains(HAS_A_YEAR)
        names_a_day = cells.str.contains(NAMES_A_DAY)
        self.refuse_any(name, lacks_year & names_a_day, "has no year; export dates with their year")
        self.refuse_any(name, lacks_year, "is not a date")
        abbreviated = cells.astype(object).str.contains(ZONE_ABBREVIATION)
        advice = f"write an offset such as -05:00 in its place{self.or_give('--timezone and remove it')}"
        self.refuse_any(name, abbreviated, f"has a zone's abbreviation, which is ambiguous; {advice}")

        # Dates that start with the year are always year, month, day.
        starts_with_day_or_month = cells.str.extract(DAY_AND_MONTH).dropna()
        parts = []
        if len(starts_with_day_or_month):
            day_first = self._is_day_first(name, starts_with_day_or_month)
            parts.append(_parsed(cells[starts_with_day_or_month.index], day_first))
        if len(starts_with_day_or_month) < len(cells):
            parts.append(_parsed(cells.drop(starts_with_day_or_month.index), day_first=False))
        times: pd.Series[Any] = pd.concat(parts).reindex(cells.index)
        self.refuse_any(name, times.isna(), "is not a date")
        return times

    def _is_day_first(self, name: str | None, dates: pd.DataFrame) -> bool:
        """As the user said, or as a day past the 12th shows anywhere in the table."""
        if self.clock.day_first is not None:
            return self.clock.day_first
        everywhere = pd.concat([self.cells[column].str.strip() for column in self.cells]).str.extract(DAY_AND_MONTH)
        shows_day_first = (everywhere["first"].astype(float) > 12).any()
        shows_month_first = (everywhere["second"].astype(float) > 12).any()
        if shows_day_first != shows_month_first:
            return bool(shows_day_first)
        if not shows_month_first and (dates["mark"] == ".").all():  # nobody writes the month first with full stops
            return True
        advice = f"write dates as 2024-12-31{self.or_give('--dates')}"
        self.refuse(name, dates["first"], f"could be day or month first; {advice}")

    def _zoned(self, name: str | None, cells: "pd.Series[str]", times: "pd.Series[Any]") -> "pd.Series[Any]":
        """Moves the times that state no zone into the user's. In the hour that repeats, each is taken as the first."""
        lacks_zone = ~cells.str.contains(STATES_ITS_ZONE)
        zone = self.clock.timezone
        if zone is None:
            self.zoneless |= bool(lacks_zone.any())
            return times
        local = times.dt.tz_localize(None).dt.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="NaT")
        self.refuse_any(name, lacks_zone & local.isna(), f"is a time that the clocks of {zone} skipped")
        zoned: pd.Series[Any] = local.dt.tz_convert("UTC").where(lacks_zone, times)
        return zoned

    def clock_notes(self, span_s: float) -> list[str]:
        """A warning where a change of the clocks could fall within the log."""
        if self.zoneless and span_s > 0:
            return ["Its times state no zone and are read as UTC; if the clocks changed within it, give --timezone."]
        return []


def _plain_offset(found: re.Match[str]) -> str:
    sign = "+" if found[1] == "+" else "-"
    return f" {sign}{int(found[2]):02}:{found[3] or '00'}"


def _parsed(cells: "pd.Series[str]", day_first: bool) -> "pd.Series[Any]":
    return pd.to_datetime(cells, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
