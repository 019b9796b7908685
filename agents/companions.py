"""Finds the helper modules and the data that come with a strategy's file."""

import ast
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from agents.strategy_file import OURS
from market_env.user_code import read_code
from scenarios.errors import InputError

MAX_COMPANION_BYTES = 100_000_000
MAX_COMPANIONS = 1000


@dataclass
class _Mentions:
    """What one piece of code refers to."""

    modules: set[str] = field(default_factory=set)
    file_patterns: set[str] = field(default_factory=set)
    reads_files: bool = False  # if not, its strings are no file names

    def wants(self, neighbour: Path, entry: Path) -> bool:
        """Whether a file or folder beside the entry is one that this code uses."""
        if neighbour.suffix == ".py":
            is_named = bool({neighbour.stem, neighbour.name} & self.file_patterns)
            return neighbour.stem in self.modules or (self.reads_files and is_named)
        if neighbour.is_dir():
            is_imported = neighbour.name in self.modules and neighbour.name not in (*OURS, *sys.stdlib_module_names)
            return is_imported or (self.reads_files and neighbour.name in self.file_patterns)
        is_named = any(fnmatchcase(neighbour.name, pattern) for pattern in self.file_patterns)
        return self.reads_files and (is_named or neighbour.stem == entry.stem)


def companions(path: Path) -> dict[str, bytes]:
    """By relative path, what lies beside a file and is imported or named by it or its helpers, or shares its stem."""
    folder = path.parent
    unclaimed = [
        neighbour
        for neighbour in sorted(folder.iterdir())
        if neighbour != path and not neighbour.name.startswith((".", "__pycache__"))
    ]
    found: dict[str, bytes] = {}
    total_bytes = 0
    unread_code = [read_code(path)]
    while unread_code:
        mentions = _mentions(unread_code.pop())
        wanted = [neighbour for neighbour in unclaimed if mentions.wants(neighbour, path)]
        unclaimed = [neighbour for neighbour in unclaimed if neighbour not in wanted]
        for file in _files_in(wanted):
            total_bytes += file.stat().st_size
            if total_bytes > MAX_COMPANION_BYTES or len(found) >= MAX_COMPANIONS:
                limit = f"{MAX_COMPANIONS:,} files or {MAX_COMPANION_BYTES / 1e6:g} MB"
                raise InputError(f"{path}: its helpers and data are past the limit of {limit}")
            content = file.read_bytes()
            found[file.relative_to(folder).as_posix()] = content
            if file.suffix == ".py":
                unread_code.append(content)
    return found


def _files_in(paths: list[Path]) -> list[Path]:
    everything: list[Path] = []
    for path in paths:
        everything += sorted(path.rglob("*")) if path.is_dir() else [path]
    return [path for path in everything if path.is_file() and "__pycache__" not in path.parts]


def _mentions(code: bytes) -> _Mentions:
    mentions = _Mentions(reads_files=b"__file__" in code or b"importlib" in code)
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return mentions
    texts: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Import):
            mentions.modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            mentions.modules.add(node.module.partition(".")[0])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
        elif isinstance(node, ast.JoinedStr):  # an f-string's fields may be anything
            texts.append("".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values))
    for text in texts:
        first_part = text.removeprefix("./").strip("/").partition("/")[0]
        if len(text) < 200 and first_part.strip("*."):
            mentions.file_patterns.add(first_part.replace("{}", "*"))
    return mentions
