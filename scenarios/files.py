"""Reads users' files, and keeps users' text from becoming a spreadsheet formula."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scenarios.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_FILE_BYTES = 500_000_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")  # the quote itself too, so that escaping can be undone


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes / 1e6:g} MB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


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


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)
