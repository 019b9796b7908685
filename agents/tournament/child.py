"""The process that a file entry plays one episode in. It is sent views, and answers in lines of JSON."""

import errno
import io
import json
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn

from agents.catalogue import Recipe
from agents.strategy import NoAnswer, notes_of
from agents.tournament.limits import MEMORY_BYTES, MOST_ORDERS, MOST_PRINTED, ORDERS_A_TICK, ORDERS_AT_FIRST
from agents.tournament.relay import connect_through
from agents.tournament.scratch import ENTRY_FOLDER, TEMPORARY_FOLDER
from market_env.orders import checked
from market_env.user_code import describe_failure
from scenarios.errors import InputError

HAS_CPU_TIMER = hasattr(signal, "setitimer")  # without one, a slow entry is stopped when its turn ends


@dataclass(frozen=True)
class Briefing:
    """All that an entry's process is told before its first view. With no seat, it is only asked for its roles."""

    source: str  # its file's name
    params: Mapping[str, float]
    limit_s: float
    variables: Mapping[str, str]  # that name its endpoint, if the organiser gave one
    seat: str = ""
    tuning: str = ""
    own_seed: int = 0
    recording: bool = False


class Child(io.TextIOBase):
    """Also stands in for stdout, to count what is printed."""

    def __init__(self, line: socket.socket, outbox: IO[str], relay_line: socket.socket | None, scratch: Path) -> None:
        """No thread of ours may stand between `outbox` and the organiser, since `stop` does not wait for one."""
        self.inbox = line.makefile("rb")
        self.outbox = outbox
        self.relay_line = relay_line
        self.folder = scratch / ENTRY_FOLDER
        self.printed = 0
        self.left_s = 0.0
        self.orders_left = ORDERS_AT_FIRST
        self.strategy: Any = None
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        os.chdir(self.folder)
        tempfile.tempdir = os.environ["TMPDIR"] = str(scratch / TEMPORARY_FOLDER)
        os.environ.setdefault("HOME", tempfile.tempdir)
        os.environ.setdefault("USER", "entry")  # torch asks for a name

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

    def out_of_time(self, *_: object) -> NoReturn:
        """Also the handler of the timer's signal."""
        self.stop(f"ran past the time limit of {self.briefing.limit_s:g} CPU s")

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Charges the call with the CPU time of all the process's threads."""
        start_s = time.process_time()
        _set_cpu_timer(max(self.left_s, 1e-3))
        try:
            return call(*arguments)
        finally:
            _set_cpu_timer(0)
            self.left_s -= time.process_time() - start_s
            if self.left_s < 0:
                self.out_of_time()

    def begin(self, briefing: Briefing) -> dict[str, Any]:
        """Load the entry's file, and make its strategy."""
        self.briefing = briefing
        self.source = briefing.source
        if self.relay_line and briefing.variables:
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
        if HAS_CPU_TIMER:
            signal.signal(signal.SIGPROF, self.out_of_time)
        while self.inbox.peek(1):
            message = pickle.load(self.inbox)  # only the organiser writes here
            try:
                self.reply(**(self.begin(message) if isinstance(message, Briefing) else self.answer(message)))
            except NoAnswer as error:
                self.reply(fault=str(error), fatal=False, passing=True)
            except BaseException as error:
                self._report(error)

    def _report(self, error: BaseException) -> None:
        if isinstance(error, MemoryError) or getattr(error.__cause__ or error, "errno", None) == errno.ENOMEM:
            self.strategy = None
            traceback.clear_frames(error.__traceback__)
            self.reply(fault=f"{self._cause(error)}: past the limit of {MEMORY_BYTES >> 30} GiB", fatal=True)
        else:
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


def _set_cpu_timer(seconds: float) -> None:
    if HAS_CPU_TIMER:
        signal.setitimer(signal.ITIMER_PROF, seconds)
