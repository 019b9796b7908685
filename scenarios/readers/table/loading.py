"""Finds a table in delimited text or in JSON records: any usual delimiter, and a title above the header."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.table.columns import Recognise, Rows, key
from scenarios.readers.table.times import Clock, Table

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
MAX_JSON_COLUMNS = 200
FREE_TEXT = ("jobname", "submitline", "constraints", "comment", "admincomment", "systemcomment", "workdir", "extra")
SACCT_ONLY = ("elapsed", "elapsedraw", "alloctres", "allocgres", "reqtres", "reqgres")


def find_table(
    text: str, path: Path, recognise: Recognise, clock: Clock | None = None, delimiters: str = DELIMITERS
) -> Table | None:
    """The table under the first line whose keys are recognised as a header."""
    first_lines = text[:10_000_000].split("\n", HEADER_WITHIN_LINES)[:HEADER_WITHIN_LINES]
    for number, line in enumerate(first_lines, 1):
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            reader = csv.reader([line[:100_000].replace("\0", "")], delimiter=delimiter, skipinitialspace=True)
            header = next(reader, [])
            if recognise({key(name) for name in header}):
                return Table(path, header, _rows_below(text, path, number, header, delimiter), delimiter, clock=clock)
    return None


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


def _rows_below(text: str, path: Path, header_line: int, header: list[str], delimiter: str) -> Rows:
    body = "".join(text.split("\n", header_line)[header_line:])
    keys = {key(name) for name in header}
    is_sacct = delimiter == "|" and keys & {"jobid", "jobidraw"} and keys & set(SACCT_ONLY)
    if is_sacct and not body.startswith('"'):
        rows = unquoted_rows(body, path, header_line + 1, header)
    else:
        reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True)
        rows = {}
        try:
            for row in reader:
                if not _is_decoration(row) and row != header:
                    rows[header_line + reader.line_num] = row
        except csv.Error as error:
            raise InputError(f"{path}: line {header_line + reader.line_num}: {error}") from None
    if rows and re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", rows[max(rows)][0]):
        raise InputError(f"{path}: line {max(rows)}: a row of totals would be counted again; remove it")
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
