"""Reads users' files, and keeps users' text from becoming a spreadsheet formula."""

import gzip
import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from scenarios.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 500_000_000
MAX_UNPACKED_BYTES = 200_000_000
MAX_ROWS = 5_000_000
ROW_MARKS = (b"\n", b"\r", b"},", b"<node ")  # text, a JSON list and GraphML have one of these for each row
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")  # the quote itself too, so that escaping can be undone
# How the files that are often mistaken for text open, and what to do with each.
NOT_TEXT = {
    b"PK\x03\x04": "it is a zip archive or a spreadsheet; unpack it, or save it as .xlsx or CSV",
    b"\xd0\xcf\x11\xe0": "it is an old Excel workbook; save it as .xlsx or CSV",
    b"PAR1": "it is Parquet; end its name in .parquet",
    b"\x1f\x8b": "it is packed with gzip; end its name in .gz",
    b"BZh": "it is packed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "it is packed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "it is packed with Zstandard; unpack it, or use gzip",
    b"SQLite format": "it is an SQLite database; export its table as CSV",
    b"ARROW1": "it is an Arrow file; save it as Parquet or CSV",
    b"%PDF": "it is a PDF; export the table as CSV",
}


def plain_suffix(path: Path) -> str:
    """The ending that tells a file's format, in lower case and before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> Any:
    """For reading, and unpacked if its name ends in .gz."""
    return gzip.open(path) if _is_packed(path) else path.open("rb")


def check_size(path: Path, max_bytes: int = MAX_FILE_BYTES, max_rows: float = MAX_ROWS) -> int:
    """The most rows that a file can hold. Raises InputError past a limit, quickly and without holding the file."""
    if _is_packed(path):
        max_bytes = min(max_bytes, MAX_UNPACKED_BYTES)
    too_large = InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
    if path.stat().st_size > max_bytes:
        raise too_large
    size_bytes = 0
    row_marks = dict.fromkeys(ROW_MARKS, 0)
    with open_bytes(path) as file:
        while chunk := file.read(1 << 22):
            size_bytes += len(chunk)
            for mark in ROW_MARKS:
                row_marks[mark] += chunk.count(mark)
            if max(row_marks.values()) > max_rows + 1:  # and a header
                raise InputError(f"{path}: more than the limit of {max_rows:,} rows")
            if size_bytes > max_bytes:
                raise too_large
    return max(row_marks.values())


@contextmanager
def as_input_error(path: Path) -> Iterator[None]:
    """Turns a failure to read that file into an InputError."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES, max_rows: float = math.inf) -> bytes:
    """A file's content, unpacked if its name ends in .gz. Raises InputError if it is missing or too large."""
    with as_input_error(path):
        if not path.is_fifo():  # a pipe can be read only once
            check_size(path, max_bytes, max_rows)
        with open_bytes(path) as file:
            content = bytes(file.read(max_bytes))
            if file.read(1):
                raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
    return content


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """As `read_bytes`, for UTF-8. Every kind of line end becomes a newline."""
    content = read_bytes(path, max_bytes, MAX_ROWS)
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        for opening, cause in NOT_TEXT.items():
            if content.startswith(opening):
                raise InputError(f"{path}: {cause}") from None
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not UTF-8 text; save it as UTF-8") from None


def parse_json(text: str, source: object) -> Any:
    """What the text holds. `source` names it in an error."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def to_csv(table: "pd.DataFrame") -> str:
    """CSV in which text that looks like a formula has a leading quote."""
    return table.astype(object).map(_as_text).rename(columns=_as_text).to_csv(index=False, lineterminator="\n")


def refuse_special_file(path: Path) -> None:
    """Raises InputError if something other than a plain file is there, which a new file must never replace."""
    kinds = {"link": path.is_symlink(), "folder": path.is_dir(), "pipe": path.is_fifo(), "device": path.exists()}
    if path.is_symlink() or (path.exists() and not path.is_file()):
        kind = next(kind for kind, holds in kinds.items() if holds)
        raise InputError(f"{path} is a {kind}, and an output must be a plain file; choose another place")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, even if this process is killed or the disk fills."""
    refuse_special_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """As `replacing`, in one piece. A command's outputs go through `outputs.write_output` instead."""
    with replacing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
