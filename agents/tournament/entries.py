"""A tournament's entries, and how they are found in what the organiser names."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agents.catalogue import Recipe, recipe
from agents.own_files import files_beside, files_under, has_strategy, is_policy, read_all
from agents.tuned import tuned
from market_env.user_code import read_code
from scenarios.errors import InputError

ENTRY_SUFFIXES = (".py", ".safetensors")
ENTRY_LOOKALIKES = (".py", ".ipynb", ".zip", ".pyc", ".pt", ".pkl", ".onnx")


@dataclass(frozen=True)
class Entry:
    """One competitor, with everything that is needed to play it."""

    name: str
    recipe: Recipe
    content: bytes = field(default=b"", repr=False)  # of its file
    problem: str = ""  # why it cannot play at all
    is_file: bool = False
    companions: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # its helpers and data, by path

    @property
    def digest(self) -> str:
        """Changes with its file or companions, its parameters or a bundled script's tuning."""
        source = self.recipe.source
        settings = json.dumps([dict(self.recipe.params), tuned().get(source) if isinstance(source, str) else None])
        settings += "".join(
            f"{name!a}{hashlib.sha256(companion).hexdigest()}" for name, companion in sorted(self.companions.items())
        )
        return hashlib.sha256(self.content + settings.encode()).hexdigest()[:16]


def entry_from(given: Recipe, name: str, owns_folder: bool = False) -> Entry:
    """Read an entry's files. One that cannot be read is still an entry, with its problem noted."""
    path = Path(str(given.source))
    if not path.suffix:
        _ = given.maker  # an unknown name is the organiser's mistake, and stops the tournament
        return Entry(name, given)
    if not path.is_file():
        raise InputError(f"{path}: No such file or directory")
    try:
        content = read_code(path)
        if not given.is_code_file:
            return Entry(name, recipe(given.maker()), content, is_file=True)
        if owns_folder:
            files = [file for child in sorted(path.parent.iterdir()) for file in files_under(child)]
        else:
            files = files_beside(path)
        return Entry(name, given, content, is_file=True, companions=read_all(files, path))
    except (InputError, OSError) as error:
        return Entry(name, given, problem=str(error), is_file=True)


@dataclass
class Found:
    """The entries, and a sentence for each file that looks like one and is not played."""

    entries: list[Entry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        """Under a name that no other has."""
        stem = name = printable(entry.name)
        taken = {other.name for other in self.entries}
        for number in range(2, len(taken) + 3):
            if name in taken:
                name = f"{stem}#{number}"
        self.entries.append(replace(entry, name=name))


def find_entries(given: Iterable[str]) -> Found:
    """A folder gives each of its .py files, policies and subfolders, unless it is itself one entry's."""
    found = Found()
    for text in given:
        if not Path(text).is_dir():
            found.add(entry_from(recipe(text), recipe(text).name))
            continue
        folder = Path(text)
        strategies = [path.name for path in folder.iterdir() if has_strategy(path)]
        strategies += [path.name for path in folder.iterdir() if is_policy(path) and path.stem != "policy"]
        if strategies == ["entry.py"] and not any(map(_main_file, folder.iterdir())):
            found.add(entry_from(Recipe(str(folder / "entry.py")), folder.resolve().name, owns_folder=True))
        else:
            _add_folder(found, folder)
    found.entries = _kept_apart(found.entries)
    return found


def _kept_apart(entries: Sequence[Entry]) -> list[Entry]:
    """The same entries, none of which has another's file among its own, however the organiser named them."""
    sources = {Path(str(entry.recipe.source)).resolve() for entry in entries if entry.recipe.is_code_file}
    apart = []
    for entry in entries:
        folder = Path(str(entry.recipe.source)).parent
        kept = {name: content for name, content in entry.companions.items() if (folder / name).resolve() not in sources}
        apart.append(replace(entry, companions=kept))
    return apart


def _main_file(folder: Path) -> Path | None:
    """The entry that a subfolder holds: entry.py, one of the folder's name, or its only strategy."""
    if not folder.is_dir() or folder.is_symlink() or folder.name.startswith((".", "__")):
        return None
    candidates = [path for path in sorted(folder.iterdir()) if has_strategy(path) and not path.is_symlink()]
    named = [path for path in candidates if path.stem.lower() in ("entry", folder.name.lower())]
    if named or len(candidates) == 1:
        return (named or candidates)[0]
    return None


def _add_folder(found: Found, folder: Path) -> None:
    paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "__"))]
    code = [path for path in paths if path.suffix.lower() == ".py" and path.is_file() and not path.is_symlink()]
    owners = {file.relative_to(folder).parts[0]: path for path in code for file in files_beside(path)}
    count_before = len(found.entries)
    for path in paths:
        is_entry_file = path.is_file() and path.suffix.lower() in ENTRY_SUFFIXES
        reason = ""
        if path.is_symlink():
            reason = "it is a link"
        elif path.name in owners:
            reason = f"it is a helper of {owners[path.name].name}" if is_entry_file else ""
        elif path.name == "checkpoint.safetensors":
            reason = "it is a checkpoint, and not a policy"
        elif is_entry_file:
            found.add(entry_from(Recipe(str(path)), path.stem))
        elif main := _main_file(path):
            found.add(entry_from(Recipe(str(main)), path.name, owns_folder=True))
        elif path.is_dir() and not (path / "tournament.json").exists():
            holds_entries = any(file.suffix.lower() in ENTRY_SUFFIXES for file in files_under(path))
            reason = "a folder needs an entry.py" if holds_entries else ""
        elif any(f"{ending}." in f"{path.name.lower()}." for ending in ENTRY_LOOKALIKES):
            reason = "an entry's name ends in .py or .safetensors"
        if reason:
            found.left_out.append(printable(f"{path} is not played: {reason}."))
    if len(found.entries) == count_before:
        raise InputError(f"{folder}: the folder has no .py or .safetensors files")


def printable(text: str) -> str:
    """Text from an entry can hold anything, and must not break a file or a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:500])
