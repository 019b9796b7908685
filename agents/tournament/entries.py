"""A tournament's entries, and the guard that turns an entry's failure into no-ops."""

import hashlib
import json
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.catalogue import Recipe, recipe
from agents.companions import companions
from agents.strategy import NoAnswer, Strategy
from agents.tuned import tuned
from market_env.core.frozen import from_json
from market_env.orders import Order, checked
from market_env.user_code import describe_failure, read_code
from market_env.views.market import View
from scenarios.errors import InputError

START_S = 120.0  # for Python itself to start, which is not the entry's time
GRACE_S = 3.0  # past the limit, for an entry stuck where its own alarm cannot reach
MAX_REPLY_BYTES = 5_000_000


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


def entry_from(given: Recipe, name: str) -> Entry:
    """Read an entry's files. One that cannot be read is still an entry, with its problem noted."""
    path = Path(str(given.source))
    if not path.suffix:
        _ = given.maker  # an unknown name is the organiser's mistake, and stops the tournament
        return Entry(name, given)
    if not path.is_file():
        raise InputError(f"{path}: No such file or directory")
    try:
        content = read_code(path)
        if given.is_code_file:
            return Entry(name, given, content, is_file=True, companions=companions(path))
        return Entry(name, recipe(given.maker()), content, is_file=True)
    except (InputError, OSError) as error:
        return Entry(name, given, problem=str(error), is_file=True)


def _without_helpers(files: list[Path]) -> list[Path]:
    """A module that an entry imports, and that has no strategy of its own, is no entry."""
    entries = [entry_from(Recipe(str(path)), "") for path in files if path.suffix == ".py"]
    taken = {name: companion for entry in entries for name, companion in entry.companions.items()}
    return [path for path in files if path.name not in taken or b"class Entry" in taken[path.name]]


def find_entries(given: Iterable[str]) -> list[Entry]:
    """A folder gives its .py and .safetensors files, except those that start with _ or a dot."""
    recipes: list[Recipe] = []
    for text in given:
        if not Path(text).is_dir():
            recipes.append(recipe(text))
            continue
        files = [p for p in sorted(Path(text).iterdir()) if p.suffix in (".py", ".safetensors") and p.is_file()]
        files = [p for p in files if not p.name.startswith(("_", ".")) and p.name != "checkpoint.safetensors"]
        if not files:
            raise InputError(f"{text}: the folder has no .py or .safetensors files")
        recipes += [Recipe(str(path)) for path in _without_helpers(files)]
    entries: dict[str, Entry] = {}
    for entrant in recipes:
        stem = _printable(entrant.name)
        name = next(n for n in (stem, *(f"{stem}#{i}" for i in range(2, len(recipes) + 2))) if n not in entries)
        entries[name] = entry_from(entrant, name)
    return list(entries.values())


def _printable(text: str) -> str:
    """Text from an entry can hold anything, and must not break a file or a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text[:500])


class _Fault(Exception):
    pass


class Player:
    """Plays an entry over some episodes. After a fault it gives no orders until the next episode.

    A fault that ends its process, such as running out of time, lasts for all of them.
    """

    def __init__(self, entry: Entry, limit_s: float) -> None:
        self.entry, self.limit_s = entry, limit_s
        self.fault = ""
        self.fault_tick = -1
        self._process: subprocess.Popen[bytes] | None = None
        self._strategy: Strategy | None = None

    def begin(self, seat: str, tuning: str, seed: int, stop_tick: int = -1) -> None:
        """`stop_tick` repeats a recorded fault, in a replay."""
        self.fault = ""
        self.fault_tick = -1
        self._stop_tick = stop_tick
        self.unanswered = False  # the fault may pass, so the episode is played again on a resume
        try:
            if self.entry.problem or stop_tick == 0:
                raise _Fault(self.entry.problem or "recorded fault")
            if not self.entry.recipe.is_code_file:
                self._strategy = self.entry.recipe.make(seat, tuning, seed)
                return
            if self._process is None:
                self._start()
            self._ask((seat, tuning, seed), self.limit_s + GRACE_S)
        except (_Fault, InputError) as error:
            self.fault = _printable(str(error))
            self.fault_tick = 0

    def act(self, view: View) -> Sequence[Order]:
        """The entry's orders, or none after a fault."""
        if self.fault or 0 <= self._stop_tick <= view.tick:
            return []
        try:
            if self._strategy is not None:
                return checked(self._strategy.act(view))
            return self._ask(view, self.limit_s + GRACE_S)
        except Exception as error:
            self.fault = _printable(
                str(error) if isinstance(error, _Fault | NoAnswer) else describe_failure(error, self.entry.name)
            )
            self.fault_tick = view.tick
            self.unanswered = isinstance(error, NoAnswer)
            return []

    def _start(self) -> None:
        variables = os.environ | {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-B", "-m", "agents.tournament.child"]
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, env=variables, process_group=0)
        entrant = self.entry.recipe
        folder = Path(self._scratch.name, "entry")
        files = {**self.entry.companions, Path(str(entrant.source)).name: self.entry.content}
        self._ask((entrant.source, files, folder, dict(entrant.params), self.limit_s), START_S)

    def _ask(self, message: Any, within_s: float) -> list[Order]:
        try:
            reply = json.loads(self._exchange(message, within_s))
            if "fault" not in reply:
                return checked(from_json(reply["orders"]))
        except TimeoutError:
            reply = {"fault": f"{self.entry.recipe.source}: ran past the time limit of {self.limit_s:g} s"}
        except (OSError, EOFError):
            reply = {"fault": f"{self.entry.recipe.source}: its process ended without an answer"}
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            reply = {"fault": f"{self.entry.recipe.source}: it gave malformed orders: {error}", "fatal": False}
        if reply.get("passing"):
            raise NoAnswer(str(reply["fault"]))
        if reply.get("fatal", True):
            self.entry = replace(self.entry, problem=str(reply["fault"]))
            self.close()
        raise _Fault(str(reply["fault"]))

    def _exchange(self, message: Any, within_s: float) -> bytes:
        assert self._process and self._process.stdin and self._process.stdout
        line = b""
        until = time.monotonic() + within_s
        pipe = self._process.stdout.fileno()
        unsent = memoryview(pickle.dumps(message))
        inlet = self._process.stdin.fileno()
        os.set_blocking(inlet, False)  # or an entry that has stopped reading would stop the tournament
        while unsent:
            if not select.select([], [inlet], [], max(until - time.monotonic(), 0))[1]:
                raise TimeoutError
            unsent = unsent[os.write(inlet, unsent) :]
        while not line.endswith(b"\n"):
            if not select.select([pipe], [], [], max(until - time.monotonic(), 0))[0]:
                raise TimeoutError
            part = os.read(pipe, 1 << 16)
            if not part or len(line) > MAX_REPLY_BYTES:
                raise EOFError
            line += part
        return line

    def close(self) -> None:
        """End its process, and whatever that started."""
        if self._process is not None:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with whatever it started
            self._process.kill()
            with suppress(OSError), self._process:
                self._process = None
            self._scratch.cleanup()
