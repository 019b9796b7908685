"""Writes a command's outputs without replacing anything of the user's.

Beside each output, in a hidden folder, is a receipt with its hash. A file that matches its receipt is ours to
replace. Any other was edited, or was never ours: a command refuses to start, or if it has started, moves it aside.
"""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from scenarios.errors import InputError
from scenarios.files import refuse_special_file, replacing, write_atomically

RECEIPTS = ".gpu-market"
RECEIPT_VERSION = 1
LOCK_WAIT_S = 2.0  # the workers of a killed run take a moment to follow it

Inputs = Iterable[str | Path | None]


@dataclass(frozen=True)
class FolderKind:
    """What one command writes into its folder, as glob patterns."""

    written: tuple[str, ...]
    # A folder that a later command opens again has a file that shows what it is, and files that are only added to.
    sign: str = ""
    sign_opens_with: bytes = b""
    kept: tuple[str, ...] = ()


_TOURNAMENT_TABLES = ("leaderboard.csv", "head_to_head.csv", "payoffs.csv", "evolution.csv", "episodes.csv")
_TRAINED = ("policy.safetensors", "policy.py", "trained_module.py", "weights.safetensors")
FOLDERS = {
    "tournament": FolderKind(
        written=("report.html", *_TOURNAMENT_TABLES),
        sign="tournament.json",
        sign_opens_with=b'"version"',
        kept=("blocks.jsonl", "entries/**/*.*", "episodes/*.html"),
    ),
    "training run": FolderKind(
        written=(*_TRAINED, "progress.json", "learning_curve.png"),
        sign="checkpoint.safetensors",
        sign_opens_with=b'"__metadata__"',
        kept=("pool/*.*",),
    ),
    "comparison": FolderKind(("replays.csv", "report.html")),
    "fit": FolderKind(("waits.csv", "scenario.yaml", "scenario.jobs.csv", "report.html")),
    "capacity study": FolderKind(("capacity.csv", "report.html")),
}


def write_output(path: Path, content: str | bytes) -> None:
    """Write a file atomically, and note it as ours."""
    with output_file(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """As `write_output`, for content that is written in pieces."""
    with replacing(path) as file:
        yield file
        file.flush()
        make_room(path, _digest(Path(file.name)))


def make_room(path: Path, digest: str) -> None:
    """Call it just before content with this SHA-256 takes the place of `path`."""
    refuse_special_file(path)
    digests = [digest]
    if path.is_file() and (old_digest := _digest(path)) != digest:
        if _is_ours(path):
            digests.append(old_digest)  # after a kill, either may be there
        else:
            _move_aside(path)
    write_atomically(_receipt(path), json.dumps({"version": RECEIPT_VERSION, "sha256": digests}))


def remove_output(path: Path) -> None:
    """Delete a file that is out of date, or move it aside if it is not ours."""
    if path.is_symlink() or (path.is_file() and not _is_ours(path)):
        _move_aside(path)
    path.unlink(missing_ok=True)
    _receipt(path).unlink(missing_ok=True)


def check_file(path: Path, inputs: Inputs = ()) -> None:
    """Raise InputError if writing there would fail, or replace an input of the command or anything of the user's."""
    _refuse_input(path, inputs)
    refuse_special_file(path)
    _check_writable(path.parent, f".{path.name}.partial")
    if not path.is_file() or _is_ours(path):
        return
    if _receipt(path).exists():
        raise InputError(f"{path} has been edited since it was written; move it, or choose another place")
    raise InputError(f"{path} exists, and nothing shows it to be an earlier output; move it, or choose another place")


def check_folder(folder: Path, kind: FolderKind, inputs: Inputs = ()) -> None:
    """As `check_file`, for everything that a command would write into a folder."""
    inputs = list(inputs)
    _check_writable(folder, RECEIPTS)
    for name in (*kind.written, kind.sign):
        if name:
            refuse_special_file(folder / name)
    signed = is_signed(folder, kind)
    patterns = [*kind.written]
    if kind.sign and not signed:
        patterns += [kind.sign, *kind.kept]
    for pattern in patterns:
        for path in sorted(folder.glob(pattern)):
            if RECEIPTS in path.relative_to(folder).parts:
                continue
            if signed and not _receipt(folder / kind.sign).exists() and not _receipt(path).exists():
                _refuse_input(path, inputs)  # it was stored without receipts, and must still open
            else:
                check_file(path, inputs)


@contextmanager
def claimed(folder: Path, kind: FolderKind, inputs: Inputs = ()) -> Iterator[None]:
    """Check the folder and lock it. The system holds the lock, so a kill releases it.

    If nothing gets written, it leaves nothing behind.
    """
    check_folder(folder, kind, inputs)
    receipts = folder / RECEIPTS
    made_here = [path for path in (receipts, *receipts.parents) if not path.exists()]
    receipts.mkdir(parents=True, exist_ok=True)
    lock = FileLock(receipts / "lock", timeout=LOCK_WAIT_S)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another gpu-market command; wait for it, or choose another") from None
    try:
        yield
    finally:
        lock.release()
        if made_here and not any(receipts.glob("*.json")):
            (receipts / "lock").unlink(missing_ok=True)
            with suppress(OSError):  # a folder that is not empty stays
                for path in made_here:
                    path.rmdir()


@contextmanager
def claimed_if_given(out: str | Path | None, kind: str, inputs: Inputs = ()) -> Iterator[Path | None]:
    """As `claimed`, for a command whose output is optional. `kind` is a key of FOLDERS. It gives the folder."""
    if out is None:
        yield None
        return
    with claimed(Path(out), FOLDERS[kind], inputs):
        yield Path(out)


def _check_writable(folder: Path, name: str) -> None:
    """Try it, in the nearest folder that exists, so that a long run does not fail at its end."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryDirectory(dir=existing) as trial:
            Path(trial, name).touch()
    except OSError as error:
        raise InputError(f"cannot write in {existing}: {error.strerror}") from None


def _receipt(path: Path) -> Path:
    return path.parent / RECEIPTS / f"{path.name}.json"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_ours(path: Path) -> bool:
    """Whether replacing it loses nothing."""
    if path.stat().st_size == 0:
        return True
    try:
        return _digest(path) in json.loads(_receipt(path).read_bytes())["sha256"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def is_signed(folder: Path, kind: FolderKind) -> bool:
    """Whether a folder has the file that shows it to be of this kind."""
    if not kind.sign or not (folder / kind.sign).is_file():
        return False
    with (folder / kind.sign).open("rb") as file:
        return kind.sign_opens_with in file.read(40)


def _refuse_input(path: Path, inputs: Inputs) -> None:
    for given in inputs:
        if given and path.exists() and Path(given).exists() and path.samefile(given):
            raise InputError(f"{path} is one of this command's inputs; choose another place for the output")


def _move_aside(path: Path) -> None:
    for number in count(1):
        aside = path.with_name(f"{path.stem}.kept-{number}{path.suffix}")
        if not os.path.lexists(aside):
            path.rename(aside)
            logging.getLogger(__name__).warning("%s may hold your edits, so it is kept as %s.", path, aside.name)
            return
