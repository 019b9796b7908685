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


def _open(path: Path) -> Any:
    return gzip.open(path) if _is_packed(path) else path.open("rb")


def _check_size(path: Path, max_bytes: int, max_lines: float) -> None:
    """Without holding the file, so that a refusal is quick and small."""
    too_large = InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
    if path.stat().st_size > max_bytes:
        raise too_large
    size_bytes = 0
    lines = 0
    with _open(path) as file:
        while chunk := file.read(1 << 22):
            size_bytes += len(chunk)
            lines += chunk.count(b"\n")
            if lines > max_lines:
                raise InputError(f"{path}: more than the limit of {max_lines:,} rows")
            if size_bytes > max_bytes:
                raise too_large


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES, max_lines: float = math.inf) -> bytes:
    """A file's content, unpacked if its name ends in .gz. Raises InputError if it is missing or too large."""
    if _is_packed(path):
        max_bytes = min(max_bytes, MAX_UNPACKED_BYTES)
    try:
        if not path.is_fifo():  # a pipe can be read only once
            _check_size(path, max_bytes, max_lines)
        with _open(path) as file:
            return bytes(file.read(max_bytes))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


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


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A reader sees the old file or the new one, even if this process is killed or the disk fills."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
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
