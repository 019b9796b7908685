"""Finds a table in delimited text or in JSON records: any usual delimiter, and a title above the header."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.tables.columns import Recognise, Rows, key
from scenarios.tables.times import Clock, Table

SPACES = " "
DELIMITERS = ",;\t|" + SPACES
HEADER_WITHIN_LINES = 50
MAX_JSON_COLUMNS = 200
FREE_TEXT = ("jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "workdir", "extra")
SACCT_ONLY = ("elapsed", "elapsedraw", "alloctres", "allocgres", "reqtres", "reqgres")


@dataclass(frozen=True)
class Header:
    """A table's header, and its line's number. A delimiter of a space stands for columns that spaces line up."""

    line: int
    names: list[str]
    delimiter: str


def first_lines(text: str) -> list[str]:
    """The lines among which a header is sought."""
    lines = text[:10_000_000].split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    return [line[:100_000].replace("\0", "") for line in lines]


def find_header(lines: list[str], recognise: Recognise, delimiters: str = DELIMITERS) -> Header | None:
    """The first of these lines whose keys are recognised as a header."""
    for number, line in enumerate(lines, 1):
        for delimiter in sorted(delimiters.replace(SPACES, ""), key=line.count, reverse=True):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if recognise({key(name) for name in names}):
                return Header(number, names, delimiter)
    if SPACES not in delimiters:
        return None
    # Spaces come last, since a title has them too.
    for number, line in enumerate(lines, 1):
        if set(line).isdisjoint(delimiters.replace(SPACES, "")):
            for names in _spaced_cells(line):
                if recognise({key(name) for name in names}):
                    return Header(number, names, SPACES)
    return None


def likeliest_header(lines: list[str]) -> list[str]:
    """The first line of words that has as many cells as the line below it, or nothing if there is none."""
    filled = [line for line in lines if not _is_decoration([line])]
    for delimiter in DELIMITERS:
        rows = [next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True)) for line in filled]
        for names, below in zip(rows, rows[1:] or rows):
            if len(names) == len(below) > 1 and not any(name[:1].isdigit() for name in names):
                return names
    return []


def find_table(
    text: str, path: Path, recognise: Recognise, clock: Clock | None = None, delimiters: str = DELIMITERS
) -> Table | None:
    """The table under the first line whose keys are recognised as a header."""
    header = find_header(first_lines(text), recognise, delimiters)
    if header is None:
        return None
    return Table(path, header.names, _rows_below(text, path, header), header.delimiter, clock=clock)


def table_of_records(records: dict[int, Any], path: Path, clock: Clock | None = None) -> Table:
    """From JSON objects by their line numbers. A list or an object in a field stays as JSON text."""
    names: dict[str, str] = {}
    for line, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}: line {line}: expected an object with named fields")
        for name in record:
            if names.setdefault(key(name), name) != name:
                raise InputError(f"{path}: line {line}: {name!r:.60} and {names[key(name)]!r:.60} name one column")
        if len(names) > MAX_JSON_COLUMNS:
            raise InputError(f"{path}: line {line}: past the limit of {MAX_JSON_COLUMNS} different fields")
    header = list(names.values())
    rows = {line: [_json_cell(record.get(name)) for name in header] for line, record in records.items()}
    return Table(path, header, rows, clock=clock)


def _json_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def _rows_below(text: str, path: Path, header: Header) -> Rows:
    body = "".join(text.split("\n", header.line)[header.line :])
    keys = {key(name) for name in header.names}
    is_sacct = header.delimiter == "|" and keys & {"jobid", "jobidraw"} and keys & set(SACCT_ONLY)
    if is_sacct and not body.startswith('"'):
        rows = unquoted_rows(body, path, header.line + 1, header.names)
    elif header.delimiter == SPACES:
        rows = _spaced_rows(body, path, header)
    else:
        rows = _delimited_rows(body, path, header)
    if rows and re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", rows[max(rows)][0]):
        raise InputError(f"{path}: line {max(rows)}: a row of totals would be counted again; remove it")
    return rows


def _delimited_rows(body: str, path: Path, header: Header) -> Rows:
    lines = io.StringIO(body).readlines()
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    rows = {}
    lines_read = 0
    try:
        for row in reader:
            if reader.line_num > lines_read + 1:
                _check_quoted_lines(lines[lines_read : reader.line_num], row, header)
            lines_read = reader.line_num
            if not _is_decoration(row) and row != header.names:
                rows[header.line + lines_read] = row
    except csv.Error as error:
        cause = str(error)
        if reader.line_num > lines_read + 1:
            cause = "a cell opens with a quote that is not closed, and would swallow the rows below; close or remove it"
        raise InputError(f"{path}: line {header.line + lines_read + 1}: {cause}") from None
    return rows


def _check_quoted_lines(lines: list[str], row: list[str], header: Header) -> None:
    """Raises csv.Error unless a row of several lines is properly quoted, with no other row inside it."""
    list(csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True))
    number_columns = [column for column, cell in enumerate(row[: len(header.names)]) if cell[:1].isdigit()]
    whole = [cells for line in lines if len(cells := line.split(header.delimiter)) == len(header.names)]
    like_rows = [cells for cells in whole if all(cells[column].strip()[:1].isdigit() for column in number_columns)]
    if len(like_rows) > 1:
        raise csv.Error


def _spaced_cells(line: str) -> list[list[str]]:
    """Both ways to read a line: with cells that may hold single spaces, and with cells that hold none."""
    return [re.split(r" {2,}", line.strip()), line.split()]


def _spaced_rows(body: str, path: Path, header: Header) -> Rows:
    rows = {}
    for number, line in enumerate(body.split("\n"), header.line + 1):
        if _is_decoration([line]):
            continue
        fitting = [cells for cells in _spaced_cells(line) if len(cells) == len(header.names)]
        if not fitting:
            raise InputError(
                f"{path}: line {number}: spaces line up the columns, and do not divide this line into the header's "
                f"{len(header.names)}; delimit them with commas or tabs"
            )
        if fitting[0] != header.names:
            rows[number] = fitting[0]
    return rows


def _is_decoration(row: list[str]) -> bool:
    """An empty row, a Markdown fence, or a row of nothing but dashes."""
    return not "".join(row).strip().strip("-` ")


def unquoted_rows(body: str, path: Path, first_line: int, header: list[str]) -> Rows:
    """sacct quotes nothing, so a bar or a line break in a job's name breaks its row. Mend it, if there is one way."""
    free_text = [position for position, name in enumerate(header) if key(name) in FREE_TEXT]
    width = len(header) - 1 if header[-1] == "" else len(header)  # --parsable ends each line with a bar
    rows: Rows = {}
    lines = enumerate(body.split("\n"), first_line)
    for number, line in lines:
        row = line.split("|")
        if _is_decoration(row) or row == header:
            continue
        if rows and len(row) == 1 and width - 1 in free_text:  # the rest of the last row's last field
            continue
        while len(row) < width and len(row) - 1 in free_text and (following := next(lines, None)):
            row = f"{'|'.join(row)} {following[1]}".split("|")
        excess = len(row) - len(header)
        if excess > 0 and len(free_text) == 1:
            broken = slice(free_text[0], free_text[0] + excess + 1)
            row[broken] = ["|".join(row[broken])]
        elif len(row) < width or (excess > 0 and (free_text or any(row[width:]))):
            named = " and ".join(header[position] for position in free_text) or "a field"
            raise InputError(
                f"{path}: line {number}: {len(row)} fields, but the header has {width}; the line is cut short, or a "
                f"bar or a line break in {named} has broken it, so export without such fields"
            )
        rows[number] = row
    return rows
