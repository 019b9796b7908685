"""Reads and runs a user's Python file, and says which of its lines an error came from."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from scenarios.errors import InputError

MAX_SOURCE_BYTES = 5_000_000


def read_code(path: Path) -> bytes:
    """A file's content. Raises InputError if it is too large."""
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_SOURCE_BYTES / 1e6:g} MB")
    return path.read_bytes()


def run_code(code: bytes, source: str, path: Path | None = None) -> ModuleType:
    """Run it as a new module. `source` is its name in messages, and `path` where it lies, if that differs."""
    module = ModuleType(f"strategy_{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}")
    module.__file__ = str(path or source)
    sys.modules[module.__name__] = module  # dataclasses and pickle look their classes up here
    exec(compile(code, source, "exec"), module.__dict__)
    return module


def lines_in(error: BaseException, source: str) -> list[int | None]:
    """The lines of that file through which an error passed, outermost first."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    if isinstance(error, SyntaxError) and error.filename == source:
        lines.append(error.lineno)
    return lines


def describe_failure(error: BaseException, source: str) -> str:
    """One line with the file, the last of its lines that led to the error, and the cause."""
    parts = [source]
    if lines := lines_in(error, source):
        parts.append(f"line {lines[-1]}")
    parts.append(type(error).__name__)
    if cause := " ".join(str(getattr(error, "msg", None) or error).split())[:300]:
        parts.append(cause)
    return ": ".join(parts)
