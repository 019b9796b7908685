"""The guard around an entry, which turns its failure into no-ops."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from agents.catalogue import private_seed
from agents.strategy import NoAnswer, Strategy, notes_of
from agents.tournament.child import Briefing
from agents.tournament.entries import Entry, printable
from agents.tournament.launcher import can_fork
from agents.tournament.limits import MACHINE_ERRORS, MachineFault
from agents.tournament.relay import Relay
from agents.tournament.sandbox import readable_paths, why_no_sandbox
from agents.tournament.session import LimitPassed, Session
from market_env.core.frozen import from_json
from market_env.orders import Order, checked
from market_env.user_code import describe_failure
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.schema.scenario import ROLES

T = TypeVar("T")
RETRY_PAUSES_S = (0.2, 2.0)  # after a fault that may be the machine's


@dataclass(frozen=True)
class Custody:
    """How file entries are run."""

    limit_s: float = 5.0
    trusted: bool = False
    relay: Relay | None = None
    is_last_try: bool = False  # at an episode; an error that keeps coming on a sound machine is the entry's

    def check(self, entries: Sequence[Entry], results: Path | None = None) -> None:
        """Raises InputError if these entries cannot be kept from one another and from the results."""
        sources = [Path(str(entry.recipe.source)) for entry in entries if entry.recipe.is_code_file]
        if sources and self.relay and not can_fork():
            raise InputError("--endpoint needs Linux; a trusted entry can call a server itself")
        if self.trusted or not sources:
            return
        if reason := why_no_sandbox():
            raise InputError(f"{reason}. To run file entries with all your own permissions, add --trusted")
        readable = readable_paths()
        for path in [*sources, *filter(None, [results])]:
            if any(path.resolve().is_relative_to(place) for place in readable):
                raise InputError(f"{path} lies among the installed packages, which every entry can read; move it")


def until_the_machine_allows(play: Callable[[Custody], T], custody: Custody) -> T:
    """Try again after a fault that may be the machine's. Raises InputError if it does not pass."""
    for pause_s in RETRY_PAUSES_S:
        with suppress(MachineFault):
            return play(custody)
        time.sleep(pause_s)
    try:
        return play(replace(custody, is_last_try=True))
    except MachineFault as fault:
        raise MachineFault(f"{fault}. No entry is charged with this; mend it, and run the same command again") from None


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
        self._session: Session | None = None
        self._strategy: Strategy | None = None
        self._notes: Any = {}

    def roles(self) -> tuple[str, ...]:
        """Those that it says it plays, or all if it cannot say. A file's code is not run here."""
        if self.entry.problem:
            return ROLES
        if not self.entry.recipe.is_code_file:
            return self.entry.recipe.roles
        return until_the_machine_allows(lambda custody: Player(self.entry, custody)._stated_roles(), self.custody)

    def _stated_roles(self) -> tuple[str, ...]:
        try:
            self.prepare()
            said = self._load()["roles"]
            return tuple(role for role in ROLES if role in said) or ROLES
        except (_Fault, NoAnswer, KeyError, TypeError):
            return ROLES
        finally:
            self.close()

    def prepare(self) -> None:
        """Put a file entry's files in place. Do so for all before any begins, since then one can fill the disk."""
        self.close()
        if self.entry.recipe.is_code_file and not self.entry.problem:
            files = {**self.entry.companions, self._file_name: self.entry.content}
            self._session = Session(files, self.custody.limit_s, self.custody.trusted, self.custody.relay)

    def begin(self, seat: str, tuning: str, seed: int, stop_tick: int = -1, recording: bool = False) -> None:
        """Call it after `prepare`. `stop_tick` repeats a recorded fault, in a replay."""
        self.fault = ""
        self.fault_tick = -1
        self.unanswered = False
        self._stop_tick = stop_tick
        try:
            if self.entry.problem or stop_tick == 0:
                raise _Fault(self.entry.problem or "recorded fault")
            if self.entry.recipe.is_code_file:
                self._load(seat=seat, tuning=tuning, own_seed=private_seed(seed, seat), recording=recording)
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
        if isinstance(error, MachineFault):
            raise error
        is_worded = isinstance(error, _Fault | InputError | NoAnswer)
        self.fault = printable(str(error) if is_worded else describe_failure(error, self.entry.name))
        self.fault_tick = tick
        self.unanswered = isinstance(error, NoAnswer)

    @property
    def _file_name(self) -> str:
        return Path(str(self.entry.recipe.source)).name

    def _load(self, **episode: Any) -> dict[str, Any]:
        variables = self.custody.relay.variables() if self.custody.relay else {}
        params = dict(self.entry.recipe.params)
        reply = self._ask(Briefing(self._file_name, params, self.custody.limit_s, variables, **episode))
        assert self._session is not None
        self._session.restart_clocks()
        return reply

    def _ask(self, message: Any) -> dict[str, Any]:
        assert self._session is not None
        try:
            reply = self._session.ask(message)
            if "fault" not in reply:
                return reply
        except MachineFault:
            raise
        except LimitPassed as limit:
            reply = {"fault": f"{self._file_name}: {limit}"}
        except (OSError, EOFError):
            reply = {"fault": f"{self._file_name}: its process ended without an answer"}
        except (ValueError, TypeError, RecursionError) as error:
            reply = {"fault": f"{self._file_name}: it gave a malformed answer: {error}"}
        cause = str(reply["fault"])
        is_surely_the_entrys = self.custody.is_last_try and self._session.scratch.disk_has_room()
        if self.close():
            raise MachineFault(f"the process of {self._file_name} was killed, as when a machine runs out of memory")
        if MACHINE_ERRORS.search(cause) and not is_surely_the_entrys:
            raise MachineFault(f"the temporary folder's disk is short of room: {printable(cause)}")
        if reply.get("passing") and (self.custody.relay or self.custody.trusted):
            raise NoAnswer(cause)
        if reply.get("fatal", True):
            self.entry = replace(self.entry, problem=cause)
        raise _Fault(cause)

    def close(self) -> bool:
        """End its process. Returns whether something else had killed it."""
        session, self._session = self._session, None
        return session is not None and session.close()
