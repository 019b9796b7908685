"""Keeps a command from writing over its inputs, over files that are not its own, or beside another of its kind."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from scenarios.errors import InputError
from scenarios.files import write_atomically

LOCK_WAIT_S = 2.0  # the workers of a killed run take a moment to follow it
# For each kind of folder: the files that show it to be one, and the patterns of all else that is written there.
FOLDERS = {
    "record": (("record.json",), ("*.parquet", "report.html")),
    "tournament": (
        ("tournament.json",),
        (
            "blocks.jsonl", "entries", "report.html", "leaderboard.csv", "head_to_head.csv", "payoffs.csv",
            "evolution.csv", "episodes.csv",
        ),
    ),
    "training run": (
        ("checkpoint.safetensors",),
        (
            "policy.safetensors", "progress.json", "learning_curve.png", "pool", "policy.py", "trained_module.py",
            "weights.safetensors",
        ),
    ),
    "comparison": (("replays.csv",), ("report.html",)),
    "fit": ((), ("waits.csv", "scenario.yaml", "scenario.jobs.csv", "report.html")),
    "capacity study": ((), ("capacity.csv", "report.html")),
}  # fmt: skip
FIRST_BYTES = {
    "record.json": rb'\s*\{\s*"version"',
    "tournament.json": rb'\s*\{\s*"version"',
    "replays.csv": rb"team,wait_h,",
    "checkpoint.safetensors": rb"(?s).{8}\{",
}

POLICY_FILE = "a policy of gpu-market", rb'(?s).{8}\{"__metadata__".{0,400}"gpu-market policy"'

Inputs = Iterable[str | Path | None]


def _opens_with(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(4096)))


def _refuse_inputs(paths: Iterable[Path], inputs: Inputs) -> None:
    read = [Path(own) for own in inputs if own and Path(own).exists()]
    for path in (path for path in paths if path.exists() and any(path.samefile(own) for own in read)):
        raise InputError(f"{path} is one of this command's inputs; choose another place for the output")


def check_file(path: Path, kind: str, first_bytes: bytes, inputs: Inputs = ()) -> None:
    """A file that is there already must open as this kind of output does."""
    _refuse_inputs([path], inputs)
    if path.is_file() and path.stat().st_size and not _opens_with(path, first_bytes):
        raise InputError(f"{path} exists and is not {kind}; choose another name, or remove it")


def check_folder(folder: Path, kind: str, inputs: Inputs = (), names: Iterable[str] = ()) -> None:
    """Whatever would be replaced must be an earlier output of this kind. `names` narrows its patterns."""
    signs, patterns = FOLDERS[kind]
    taken = [path for pattern in (*signs, *(names or patterns)) for path in folder.glob(pattern)]
    _refuse_inputs(taken, inputs)
    signed = [(folder / name).is_file() and _opens_with(folder / name, FIRST_BYTES[name]) for name in signs]
    if taken and not any(signed) and not _mark(folder, kind).exists():
        raise InputError(f"{taken[0]} exists and is not part of a {kind}; choose another folder, or remove it")


def _mark(folder: Path, kind: str) -> Path:
    return folder / f".{kind.replace(' ', '-')}"


@contextmanager
def claimed(folder: Path, kind: str, inputs: Inputs = (), names: Iterable[str] = ()) -> Iterator[None]:
    """Check the folder and lock it. The system holds the lock, so a kill releases it."""
    check_folder(folder, kind, inputs, names)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=LOCK_WAIT_S)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another gpu-market command; wait for it, or choose another") from None
    try:
        if not _mark(folder, kind).exists():  # so that what a killed run leaves is known as its own
            write_atomically(_mark(folder, kind), "")
        yield
    finally:
        lock.release()
