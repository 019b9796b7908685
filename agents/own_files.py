"""Which of the files beside an entry are its own. No others are copied, and so no others can be read.

Naming a file in the code is not enough, or an entry could ask for the organiser's grades or a rival's weights.
"""

import ast
import os
import sys
from pathlib import Path

from agents.policies.policy import read_arrays
from agents.strategy_file import OURS
from market_env.records.folder import RECORD_FOLDER
from market_env.user_code import MAX_SOURCE_BYTES
from scenarios.errors import InputError
from scenarios.outputs import FOLDERS, is_signed

MAX_OWN_BYTES = 100_000_000
MAX_OWN_FILES = 1000
TRAINED_FILES = ("trained_module.py", "weights.safetensors")  # of the policy.py that `train --module` writes


def _nodes(path: Path) -> list[ast.AST] | None:
    """None if it cannot be parsed."""
    try:
        with path.open("rb") as file:
            return list(ast.walk(ast.parse(file.read(MAX_SOURCE_BYTES))))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _imports(path: Path) -> set[str]:
    names = set()
    for node in _nodes(path) or ():
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module.partition(".")[0])
    return names.difference(OURS, sys.stdlib_module_names)


def has_strategy(path: Path) -> bool:
    """Whether it is a Python file that is surely or possibly someone's entry, as one that cannot be parsed may be."""
    if path.suffix.lower() != ".py" or not path.is_file():
        return False
    nodes = _nodes(path)
    return nodes is None or any(map(_shows_a_strategy, nodes))


def _shows_a_strategy(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef):
        return node.name == "Entry" or any(getattr(member, "name", "") == "act" for member in node.body)
    if isinstance(node, ast.ImportFrom):
        imported = [alias.asname or alias.name for alias in node.names]
        return "Entry" in imported or (node.module or "").startswith("agents.scripted")
    return isinstance(node, ast.Name) and node.id in ("Entry", "act") and isinstance(node.ctx, ast.Store)


def is_policy(path: Path) -> bool:
    """Whether it is one of our policy files, each of which is an entry in itself."""
    try:
        return path.suffix.lower() == ".safetensors" and bool(read_arrays(path, "policy"))
    except InputError:
        return False


def _is_a_rivals(path: Path) -> bool:
    """Whether it is an entry, or a folder that holds one. A name that starts with _ is a helper's."""
    if path.is_dir():
        return any(has_strategy(file) for file in files_under(path) if not file.name.startswith("_"))
    return has_strategy(path) or is_policy(path)


def _is_a_result(path: Path) -> bool:
    """Whether a tournament or a record wrote it. Those hold the secret seeds, and copies of every entry."""
    for kind in (FOLDERS["tournament"], RECORD_FOLDER):
        names = [pattern.partition("/")[0] for pattern in (kind.sign, *kind.written, *kind.kept)]
        if is_signed(path, kind) or (path.name in names and is_signed(path.parent, kind)):
            return True
    return False


def files_under(path: Path) -> list[Path]:
    """A file, or all that a folder holds, but for results. Links are left out, since they could lead anywhere."""
    if path.is_symlink() or path.name.startswith((".", "__pycache__")) or _is_a_result(path):
        return []
    if path.is_dir():
        return [file for child in sorted(path.iterdir()) for file in files_under(child)]
    return [path] if path.is_file() else []


def _helper_files(folder: Path, module: str) -> list[Path]:
    """The code of a module or package, unless it is someone's entry. One that starts with _ is never an entry."""
    code = files_under(folder / f"{module}.py")
    if not code and not any(_is_a_rivals(file) for file in folder.glob(f"{module}.*")):  # or the folder is that one's
        code = [file for file in files_under(folder / module) if file.suffix == ".py"]
    if module.startswith("_") or not any(map(has_strategy, code)):
        return code
    return []


def _is_named_for(file: Path, entry: Path) -> bool:
    return f"{file.name}.".startswith(f"{entry.stem}.")


def _named_files(entry: Path) -> list[Path]:
    """Those that are named for this entry, unless another entry has as good a claim."""
    neighbours = [path for path in sorted(entry.parent.iterdir()) if path.name != entry.name]
    related = [path for path in neighbours if _is_named_for(path, entry) or _is_named_for(entry, path)]
    rivals = [path for path in related if _is_a_rivals(path)]
    found = []
    for path in related:
        if path in rivals or not _is_named_for(path, entry):
            continue
        claimants = [rival for rival in rivals if has_strategy(rival) and _is_named_for(path, rival)]
        if not any(_has_as_good_a_claim(rival, entry, path) for rival in claimants):
            found += files_under(path)
    return found


def _has_as_good_a_claim(rival: Path, entry: Path, file: Path) -> bool:
    """ada.v2.json is for ada.v2.py and not for ada.py. If ada.py uses it, or it is ada.py's backup, it is nobody's."""
    if len(rival.stem) >= len(entry.stem) or file.name.startswith(rival.name):
        return True
    with rival.open("rb") as source:
        return os.fsencode(file.name.removeprefix(rival.stem)) in source.read(MAX_SOURCE_BYTES)


def files_beside(path: Path) -> list[Path]:
    """For ada.py: ada.json, ada.weights.npz and the like, a folder ada, and the helper modules that it imports."""
    folder = path.parent
    found = _named_files(path)
    if path.name == "policy.py":
        found += [file for name in TRAINED_FILES for file in files_under(folder / name) if not _is_a_rivals(file)]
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
