"""Numbers as they are written around the world, with either decimal mark and digits in groups."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from scenarios.tables.columns import Columns, Rows

ORNAMENTS = "[\\s\u00a0\u202f'\u2019$]"  # spaces and apostrophes between digits, and a dollar sign


class NumberColumns(Columns):
    """Gives NaN for a missing value, and refuses a wrong one. The `delimiter` is a hint at the decimal mark."""

    def __init__(self, path: Path, header: list[str], rows: Rows, delimiter: str, row_word: str = "line") -> None:
        super().__init__(path, header, rows, row_word)
        self.delimiter = delimiter

    def numbers(self, name: str | None, lowest: float = 0.0) -> "pd.Series[float]":
        """A column's numbers, none of which may be below `lowest`."""
        return self.as_numbers(name, self.present(name), lowest).reindex(self.cells.index)

    def required(self, name: str, lowest: float = 0.0) -> "pd.Series[float]":
        """Likewise, and none may be missing."""
        numbers = self.numbers(name, lowest)
        self.refuse_any(name, numbers.isna(), "is missing")
        return numbers

    def as_numbers(self, name: str | None, cells: "pd.Series[str]", lowest: float = 0.0) -> "pd.Series[float]":
        """Some of a column's cells as numbers."""
        cells = cells.str.normalize("NFKC").str.replace(ORNAMENTS, "", regex=True).str.replace("\u2212", "-")
        decimal = self._decimal_mark(name, cells)
        thousands = "." if decimal == "," else ","
        is_grouped = cells.str.fullmatch(rf"{_grouped(thousands)}(?:{re.escape(decimal)}\d*)?")
        has_stray_mark = cells.str.contains(thousands, regex=False) & ~is_grouped
        self.refuse_any(name, has_stray_mark, f"is not a number with {decimal!r} as the decimal mark")

        plain = cells.str.replace(thousands, "").str.replace(decimal, ".")
        numbers = pd.to_numeric(plain, errors="coerce").astype(float)
        self.refuse_any(name, ~(numbers.abs() < np.inf), "is not a number")
        self.refuse_any(name, numbers < lowest, f"is below {lowest:g}")
        return numbers

    def _decimal_mark(self, name: str | None, cells: "pd.Series[str]") -> str:
        """By the column's own numbers, else by the delimiter, else by the numbers in the other columns."""
        marked = cells[cells.str.contains("[.,]")]
        if marked.empty:
            return "."
        if mark := _shown_mark(marked):
            return mark
        if self.delimiter in (",", " "):  # such tables are printed by programs
            return "."
        if mark := _shown_mark(pd.concat([self.cells[column].str.strip() for column in self.cells])):
            return mark
        self.refuse(name, marked, "could be thousands or decimals; save numbers without thousands separators")


def _grouped(mark: str) -> str:
    """A pattern for digits in threes, around this mark."""
    return rf"[+-]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+"


def _shown_mark(cells: "pd.Series[str]") -> str | None:
    """The decimal mark, if some number shows which it is."""
    for mark, other in ((",", "."), (".", ",")):
        # 1,5 and 1.234,5 can only have decimals, but 1,500 might be thousands.
        has_decimals = cells.str.fullmatch(rf"[+-]?(?:\d*|{_grouped(other)}){re.escape(mark)}\d+(?:[eE][+-]?\d+)?")
        if (has_decimals & ~cells.str.fullmatch(_grouped(mark))).any():
            return mark
        # A mark that comes twice, as in 1.234.567, is not the decimal one.
        if cells.str.fullmatch(rf"{_grouped(other)}{re.escape(other)}\d{{3}}").any():
            return mark
    return None
