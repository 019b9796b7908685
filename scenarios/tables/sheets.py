"""Excel workbooks and Parquet files as comma-separated text, so that one reader serves every table."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.files import MAX_ROWS, MAX_UNPACKED_BYTES, plain_suffix, read_bytes

EXCEL = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
MAX_CELLS = 50_000_000
MAX_SHEET_ROWS = 1_000_000
HEADER_ROWS = 50  # that a title and a header may take
MERGED_RANGE = rb"""mergeCell +ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)"""


def read_sheets(path: Path) -> dict[str, str] | None:
    """Each sheet's text by its name, or None for a file whose name shows it to be neither format."""
    suffix = plain_suffix(path)
    if suffix not in (*EXCEL, *PARQUET):
        return None
    content = io.BytesIO(read_bytes(path, MAX_UNPACKED_BYTES))
    try:
        return _excel_sheets(content, path) if suffix in EXCEL else {"": _parquet_text(content, path)}
    except InputError:
        raise
    except Exception as error:  # each library has errors of many kinds for a damaged file
        kind = "an Excel workbook without a password" if suffix in EXCEL else "a Parquet file"
        raise InputError(f"{path}: it is damaged, or is not {kind}: {error!s:.200}") from None


def _excel_sheets(content: io.BytesIO, path: Path) -> dict[str, str]:
    from openpyxl import load_workbook

    archive = zipfile.ZipFile(content)
    _check_unpacked(sum(member.file_size for member in archive.infolist()), path)
    for name in archive.namelist():  # before the workbook is opened, which reads all its text
        if archive.read(name).count(b"row>") > MAX_SHEET_ROWS + HEADER_ROWS:
            raise InputError(f"{path}: a sheet has more than the limit of {MAX_SHEET_ROWS:,} rows")
    sheets: dict[str, str] = {}
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        for sheet in load_workbook(content, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size, which would cut rows off
            # openpyxl lists merged ranges only when it holds a whole sheet, and then makes an object for every cell.
            merged_ranges = re.findall(MERGED_RANGE, archive.read(sheet._worksheet_path))
            rows = _with_merged_cells_filled(sheet.iter_rows(values_only=True), merged_ranges)
            sheets[sheet.title] = _as_text(rows, path, used_bytes=sum(len(text) for text in sheets.values()))
    return sheets


def _with_merged_cells_filled(rows: Iterable[Iterable[Any]], merged_ranges: list[bytes]) -> Iterator[list[Any]]:
    """A cell that is merged over several rows holds for each of them. Excel keeps its value in the first alone."""
    from openpyxl.utils import range_boundaries

    starting: dict[int, list[tuple[int, int]]] = {}  # by first row: a column, and the last row
    for merged_range in merged_ranges:
        first_column, first_row, _, last_row = range_boundaries(merged_range.decode())
        starting.setdefault(first_row, []).append((first_column - 1, last_row))
    merged: dict[int, tuple[Any, int]] = {}  # by column: the value, and the last row
    for number, row in enumerate(rows, 1):
        cells = list(row)
        for column, last_row in starting.get(number, ()):
            if column < len(cells):
                merged[column] = cells[column], last_row
        if any(cell is not None for cell in cells):  # a row with nothing of its own is only a taller row
            for column, (value, last_row) in merged.items():
                if number <= last_row:
                    cells += [None] * (column + 1 - len(cells))
                    cells[column] = value
        yield cells


def _parquet_text(content: io.BytesIO, path: Path) -> str:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(content)
    if metadata.num_rows > MAX_ROWS:
        raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    if sum(group.column(index).num_values for group in groups for index in range(group.num_columns)) > MAX_CELLS:
        raise InputError(f"{path}: more than the limit of {MAX_CELLS:,} cells")
    _check_unpacked(sum(group.total_byte_size for group in groups), path)

    # Repeated text is stored once, so it is measured before it is written out.
    stored_names = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    table = pq.ParquetFile(content, read_dictionary=stored_names).read()
    text_bytes = 0
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        while isinstance(chunk, pa.ListArray | pa.LargeListArray):
            chunk = chunk.values
        if isinstance(chunk, pa.DictionaryArray) and not pa.types.is_primitive(chunk.dictionary.type):
            text_bytes += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    _check_unpacked(text_bytes, path)

    def rows() -> Iterable[Iterable[Any]]:
        yield table.column_names
        for batch in table.to_batches(max_chunksize=10_000):
            yield from zip(*(column.to_pylist() for column in batch.columns))

    return _as_text(rows(), path)


def _as_text(rows: Iterable[Iterable[Any]], path: Path, used_bytes: int = 0) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for number, row in enumerate(rows, 1):
        used_bytes += writer.writerow([cell_text(cell) for cell in row])
        _check_unpacked(used_bytes, path)
        if number > MAX_ROWS + 1:
            raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    return text.getvalue()


def cell_text(cell: Any) -> str:
    """A value as a table's cell would hold it."""
    if cell is None or (isinstance(cell, float) and cell != cell):  # NaN
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, timedelta) and cell >= timedelta(0):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(cell).replace("\r", " ").replace("\n", " ")  # so that a line is a row


def _check_unpacked(size_bytes: int, path: Path) -> None:
    if size_bytes > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacked, it is larger than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB")
