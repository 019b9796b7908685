"""Which of the files beside an entry are its own. No others are copied, and so no others can be read.

Naming a file in the code is not enough, or an entry could ask for the organiser's grades or a rival's weights.
"""

import ast
import sys
from pathlib import Path

from agents.strategy_file import OURS
from market_env.user_code import MAX_SOURCE_BYTES
from scenarios.errors import InputError

MAX_OWN_BYTES = 100_000_000
MAX_OWN_FILES = 1000
TRAINED_FILES = ("trained_module.py", "weights.safetensors")  # of the policy.py that `train --module` writes


def _nodes(path: Path) -> list[ast.AST]:
    try:
        with path.open("rb") as file:
            return list(ast.walk(ast.parse(file.read(MAX_SOURCE_BYTES))))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _imports(path: Path) -> set[str]:
    names = set()
    for node in _nodes(path):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module.partition(".")[0])
    return names.difference(OURS, sys.stdlib_module_names)


def has_strategy(path: Path) -> bool:
    """Whether it is a Python file that defines a class named Entry, or one with an `act`."""
    if path.suffix.lower() != ".py":
        return False
    for node in _nodes(path):
        if isinstance(node, ast.ClassDef):
            methods = [member.name for member in node.body if isinstance(member, ast.FunctionDef)]
            if node.name == "Entry" or "act" in methods:
                return True
        elif isinstance(node, ast.Name) and node.id == "Entry" and isinstance(node.ctx, ast.Store):
            return True
    return False


def files_under(path: Path) -> list[Path]:
    """A file, or all that a folder holds. Links are left out, since they could lead anywhere."""
    if path.is_symlink() or path.name.startswith((".", "__pycache__")):
        return []
    if path.is_dir():
        return [file for child in sorted(path.iterdir()) for file in files_under(child)]
    return [path] if path.is_file() else []


def _helper_files(folder: Path, module: str) -> list[Path]:
    """The code of a module or package, unless it is someone's entry. One that starts with _ is never an entry."""
    code = files_under(folder / f"{module}.py")
    if not code:
        code = [file for file in files_under(folder / module) if file.suffix == ".py"]
    if module.startswith("_") or not any(map(has_strategy, code)):
        return code
    return []


def files_beside(path: Path) -> list[Path]:
    """For ada.py: ada.json, ada.weights.npz and the like, a folder ada, and the helper modules that it imports."""
    folder = path.parent
    found: list[Path] = []
    neighbours = sorted(folder.iterdir())
    longer_stems = tuple(
        f"{other.stem}." for other in neighbours if other.stem.startswith(f"{path.stem}.") and has_strategy(other)
    )
    for neighbour in neighbours:
        name = f"{neighbour.name}."
        is_named_for_it = name.startswith(f"{path.stem}.") and not name.startswith(longer_stems)
        if is_named_for_it and neighbour.name != path.name and not has_strategy(neighbour):
            found += files_under(neighbour)
    if path.name == "policy.py":
        found += [file for name in TRAINED_FILES for file in files_under(folder / name)]
    unread = [path, *(file for file in found if file.suffix == ".py")]
    while unread:
        for module in sorted(_imports(unread.pop())):
            helpers = [file for file in _helper_files(folder, module) if file != path and file not in found]
            found += helpers
            unread += helpers
    return found


def read_all(files: list[Path], entry: Path) -> dict[str, bytes]:
    """By path from the entry's folder. Raises InputError if they are too many or too large."""
    if len(files) > MAX_OWN_FILES or sum(file.stat().st_size for file in files) > MAX_OWN_BYTES:
        limit = f"{MAX_OWN_FILES:,} files or {MAX_OWN_BYTES / 1e6:g} MB"
        raise InputError(f"{entry}: its helpers and data are past the limit of {limit}")
    return {file.relative_to(entry.parent).as_posix(): file.read_bytes() for file in files if file != entry}
