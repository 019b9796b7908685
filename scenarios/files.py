"""Reads users' files, and keeps users' text from becoming a spreadsheet formula."""

import gzip
import json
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


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _check_size(path: Path, max_bytes: int) -> None:
    """Without holding the file, so that a refusal is quick and small."""
    most_bytes = min(max_bytes, MAX_UNPACKED_BYTES) if path.suffix == ".gz" else max_bytes
    size, lines = 0, 0
    with _open(path) as file:
        while max(size, path.stat().st_size) <= most_bytes and (chunk := file.read(1 << 22)):
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            if lines > MAX_ROWS:
                raise InputError(f"{path}: more than the limit of {MAX_ROWS:,} rows")
    if max(size, path.stat().st_size) > most_bytes:
        raise InputError(f"{path}: larger than the limit of {most_bytes / 1e6:g} MB")


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """UTF-8, unpacked if the name ends in .gz, with every kind of line end as a newline."""
    try:
        if not path.is_fifo():  # a pipe can be read only once
            _check_size(path, max_bytes)
        with _open(path) as file:
            return str(file.read(max_bytes).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def parse_json(text: str, source: object) -> Any:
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
    with replacing(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
