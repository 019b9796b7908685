"""The process that a file entry plays one episode in. It is sent views, and answers in lines of JSON."""

import io
import json
import os
import pickle
import resource
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from agents.catalogue import Recipe
from agents.strategy import NoAnswer, notes_of
from agents.tournament.relay import connect_through
from market_env.orders import checked
from market_env.user_code import describe_failure
from scenarios.errors import InputError

MEMORY_BYTES = 2 * 2**30
FILE_BYTES = 200_000_000
MOST_PRINTED = 1_000_000  # characters in an episode; less is discarded without fault
MOST_ORDERS = 10_000  # in a tick
# Its allowance of orders over an episode, since the engine's time is not its own.
ORDERS_AT_FIRST = 50_000
ORDERS_A_TICK = 1000


@dataclass(frozen=True)
class Briefing:
    """All that an entry's process is told before its first view. With no seat, it is only asked for its roles."""

    source: str  # its file's name
    files: Mapping[str, bytes]
    params: Mapping[str, float]
    limit_s: float
    variables: Mapping[str, str]  # that name its endpoint, if the organiser gave one
    seat: str = ""
    tuning: str = ""
    own_seed: int = 0
    recording: bool = False


class Child(io.TextIOBase):
    """Also stands in for stdout, to count what is printed."""

    def __init__(self, line: socket.socket, relay_line: socket.socket, scratch: Path) -> None:
        self.inbox = line.makefile("rb")
        self.outbox = line.makefile("w")
        self.relay_line = relay_line
        self.folder = scratch / "entry"
        self.printed = 0
        self.left_s = 0.0
        self.orders_left = ORDERS_AT_FIRST
        self.strategy: Any = None
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self.folder.mkdir()
        os.chdir(self.folder)
        (scratch / "scratch").mkdir()
        tempfile.tempdir = os.environ["TMPDIR"] = str(scratch / "scratch")
        os.environ.setdefault("HOME", tempfile.tempdir)
        limits = {resource.RLIMIT_DATA: MEMORY_BYTES, resource.RLIMIT_FSIZE: FILE_BYTES, resource.RLIMIT_CORE: 0}
        for kind, most in limits.items():
            with suppress(ValueError, OSError):  # not every system enforces them
                resource.setrlimit(kind, (most, most))

    def write(self, text: str) -> int:
        self.printed += len(text)
        if self.printed > MOST_PRINTED:
            self.stop(f"printed more than {MOST_PRINTED:,} characters in an episode")
        return len(text)

    def reply(self, **message: Any) -> None:
        print(json.dumps(message), file=self.outbox, flush=True)

    def stop(self, cause: str) -> NoReturn:
        """Exits instead of raising, which the entry could catch."""
        lines = [frame.lineno for frame in traceback.extract_stack() if frame.filename == self.source]
        self.reply(fault=f"{self.source}: {f'line {lines[-1]}: ' if lines else ''}{cause}", fatal=True)
        os._exit(1)

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        start = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, max(self.left_s, 1e-3))
        try:
            return call(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self.left_s -= time.monotonic() - start

    def begin(self, briefing: Briefing) -> dict[str, Any]:
        """It plays from a copy of exactly what is stored."""
        self.briefing = briefing
        self.source = briefing.source
        for name, content in briefing.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        if briefing.variables:
            os.environ.update(briefing.variables)
            connect_through(self.relay_line)
        entrant = Recipe(self.source, briefing.params)
        self.left_s = briefing.limit_s
        if not briefing.seat:
            return {"roles": self.timed(lambda: entrant.roles)}
        self.strategy = self.timed(entrant.make_privately, briefing.seat, briefing.tuning, briefing.own_seed)
        self.left_s = briefing.limit_s
        return {}

    def answer(self, view: Any) -> dict[str, Any]:
        orders = checked(self.timed(self.strategy.act, view))
        if len(orders) > MOST_ORDERS:
            raise ValueError(f"{len(orders):,} orders in a tick are past the limit of {MOST_ORDERS:,}")
        self.orders_left += ORDERS_A_TICK - len(orders)
        if self.orders_left < 0:
            self.stop(f"gave more than {ORDERS_AT_FIRST:,} orders and {ORDERS_A_TICK:,} a tick")
        notes = self.timed(notes_of, self.strategy, view) if self.briefing.recording else {}
        return {"orders": [order.to_json() for order in orders], "notes": notes}

    def serve(self) -> None:
        sys.stdout = sys.stderr = self
        signal.signal(signal.SIGALRM, lambda *_: self.stop(f"ran past the time limit of {self.briefing.limit_s:g} s"))
        while self.inbox.peek(1):
            message = pickle.load(self.inbox)  # only the organiser writes here
            try:
                self.reply(**(self.begin(message) if isinstance(message, Briefing) else self.answer(message)))
            except NoAnswer as error:
                self.reply(fault=str(error), fatal=False, passing=True)
            except MemoryError as error:
                self.strategy = None
                traceback.clear_frames(error.__traceback__)
                cause = f"{describe_failure(error, self.source)}: past the limit of {MEMORY_BYTES >> 30} GiB"
                self.reply(fault=cause, fatal=True)
            except BaseException as error:
                self.reply(fault=self._cause(error).replace(str(self.folder), "."), fatal=False)

    def _cause(self, error: BaseException) -> str:
        if isinstance(error, InputError) and str(error).startswith(self.source):
            cause = str(error)
        else:
            cause = describe_failure(error, self.source)
        if isinstance(error.__cause__ or error, FileNotFoundError | ModuleNotFoundError | PermissionError):
            stem = Path(self.source).stem
            cause += f" (an entry has only its helper modules, files named {stem}.*, and a folder named {stem})"
        return cause
