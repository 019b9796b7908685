"""The guard around an entry, which turns its failure into no-ops."""

import json
import pickle
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agents.catalogue import private_seed
from agents.strategy import NoAnswer, Strategy, notes_of
from agents.tournament.child import Briefing
from agents.tournament.confinement import readable_paths, why_not_confinable
from agents.tournament.entries import Entry, printable
from agents.tournament.launcher import launcher_for
from agents.tournament.relay import Relay
from market_env.core.frozen import from_json
from market_env.orders import Order, checked
from market_env.user_code import describe_failure
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.schema.scenario import ROLES

GRACE_S = 3.0  # past the limit, for an entry that is stuck where its own alarm cannot reach, or has turned it off
PASSING_S = 0.05  # allowed for each view to get there and back
MAX_REPLY_BYTES = 5_000_000


@dataclass(frozen=True)
class Custody:
    """How file entries are run."""

    limit_s: float = 5.0
    trusted: bool = False
    relay: Relay | None = None

    def check(self, entries: Sequence[Entry], results: Path | None = None) -> None:
        """Raises InputError if these entries cannot be kept from one another and from the results."""
        sources = [Path(str(entry.recipe.source)) for entry in entries if entry.recipe.is_code_file]
        if self.trusted or not sources:
            return
        if reason := why_not_confinable():
            raise InputError(f"{reason}. To run file entries with all your own permissions, add --trusted")
        readable = readable_paths()
        for path in [*sources, *filter(None, [results])]:
            if any(path.resolve().is_relative_to(place) for place in readable):
                raise InputError(f"{path} lies among the installed packages, which every entry can read; move it")


class _Fault(Exception):
    pass


class Player:
    """Plays an entry over some episodes, each in a new process if it is a file.

    After a fault it gives no orders until the next episode. A fault that ends its process, such as running out of
    time, lasts for all of them.
    """

    def __init__(self, entry: Entry, custody: Custody) -> None:
        self.entry = entry
        self.custody = custody
        self.fault = ""
        self.fault_tick = -1
        self.unanswered = False  # the fault may pass, so the episode is played again on a resume
        self._stop_tick = -1
        self._line: socket.socket | None = None
        self._strategy: Strategy | None = None
        self._notes: Any = {}

    def roles(self) -> tuple[str, ...]:
        """Those that it says it plays, or all if it cannot say. A file's code is not run here."""
        if self.entry.problem:
            return ROLES
        if not self.entry.recipe.is_code_file:
            return self.entry.recipe.roles
        try:
            said = self._start()["roles"]
            return tuple(role for role in ROLES if role in said) or ROLES
        except (_Fault, InputError, KeyError, TypeError):
            return ROLES
        finally:
            self.close()

    def begin(self, seat: str, tuning: str, seed: int, stop_tick: int = -1, recording: bool = False) -> None:
        """`stop_tick` repeats a recorded fault, in a replay."""
        self.close()
        self.fault = ""
        self.fault_tick = -1
        self.unanswered = False
        self._stop_tick = stop_tick
        try:
            if self.entry.problem or stop_tick == 0:
                raise _Fault(self.entry.problem or "recorded fault")
            if self.entry.recipe.is_code_file:
                self._start(seat=seat, tuning=tuning, own_seed=private_seed(seed, seat), recording=recording)
            else:
                self._strategy = self.entry.recipe.make(seat, tuning, seed)
        except (_Fault, InputError) as error:
            self._note_fault(error, 0)

    def act(self, view: View) -> Sequence[Order]:
        """The entry's orders, or none after a fault."""
        self._notes = {}
        if self.fault or 0 <= self._stop_tick <= view.tick:
            return []
        try:
            if self._strategy is not None:
                return checked(self._strategy.act(view))
            reply = self._ask(view)
        except Exception as error:
            self._note_fault(error, view.tick)
            return []
        try:
            self._notes = dict(reply["notes"])
            return checked(from_json(reply["orders"]))
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self._note_fault(_Fault(f"{self._file_name}: it gave malformed orders: {error}"), view.tick)
            return []

    def notes(self, view: View) -> Any:
        """Those that came with its latest orders."""
        return self._notes if self._strategy is None or self.fault else notes_of(self._strategy, view)

    def _note_fault(self, error: Exception, tick: int) -> None:
        is_worded = isinstance(error, _Fault | InputError | NoAnswer)
        self.fault = printable(str(error) if is_worded else describe_failure(error, self.entry.name))
        self.fault_tick = tick
        self.unanswered = isinstance(error, NoAnswer)

    @property
    def _file_name(self) -> str:
        return Path(str(self.entry.recipe.source)).name

    def _start(self, **episode: Any) -> dict[str, Any]:
        custody = self.custody
        files = {**self.entry.companions, self._file_name: self.entry.content}
        code = b"".join(content for name, content in files.items() if name.lower().endswith(".py"))
        self._launcher = launcher_for(code + (b"openai" if custody.relay else b""), custody.trusted)
        self._process_id, self._line, relay_line = self._launcher.start()
        if custody.relay:
            threading.Thread(target=custody.relay.serve, args=[relay_line], daemon=True).start()
        else:
            relay_line.close()
        variables = custody.relay.variables() if custody.relay else {}
        briefing = Briefing(
            self._file_name, files, dict(self.entry.recipe.params), custody.limit_s, variables, **episode
        )
        self._left_s = custody.limit_s + GRACE_S
        reply = self._ask(briefing)
        self._left_s = custody.limit_s + GRACE_S
        return reply

    def _ask(self, message: Any) -> dict[str, Any]:
        try:
            reply = dict(json.loads(self._exchange(pickle.dumps(message))))
            if "fault" not in reply:
                return reply
        except TimeoutError:
            reply = {"fault": f"{self._file_name}: ran past the time limit of {self.custody.limit_s:g} s"}
        except (OSError, EOFError):
            reply = {"fault": f"{self._file_name}: its process ended without an answer"}
        except (ValueError, TypeError, RecursionError) as error:
            reply = {"fault": f"{self._file_name}: it gave a malformed answer: {error}"}
        if reply.get("passing") and (self.custody.relay or self.custody.trusted):
            raise NoAnswer(str(reply["fault"]))
        if reply.get("fatal", True):
            self.entry = replace(self.entry, problem=str(reply["fault"]))
        self.close()
        raise _Fault(str(reply["fault"]))

    def _exchange(self, message: bytes) -> bytes:
        assert self._line is not None
        until = time.monotonic() + self._left_s + PASSING_S
        self._line.settimeout(self._left_s + PASSING_S)
        self._line.sendall(message)
        reply = b""
        while not reply.endswith(b"\n"):
            self._line.settimeout(max(until - time.monotonic(), 1e-6))
            part = self._line.recv(1 << 16)
            if not part or len(reply) > MAX_REPLY_BYTES:
                raise EOFError
            reply += part
        self._left_s = min(max(until - time.monotonic(), 0.0), self._left_s)
        return reply

    def close(self) -> None:
        """End its process."""
        if self._line is not None:
            self._line.close()
            self._line = None
            self._launcher.end(self._process_id)
