"""One episode of one file entry: its folder, its process, and the watch that is kept on both."""

import json
import os
import pickle
import threading
from collections.abc import Mapping
from typing import Any

from agents.tournament.launcher import ForkedProcess, can_fork, launcher_for
from agents.tournament.limits import DISK_BYTES, MachineFault, waiting_limit_s
from agents.tournament.process import EntryProcess, SpawnedProcess, heavy_modules_in
from agents.tournament.relay import Relay
from agents.tournament.scratch import Scratch

# An entry that has not answered is looked at this often. Each look counts for this long, however late it comes, so
# the time for which the organiser's run is suspended is not counted.
LOOK_S = 0.05
GRACE_S = (
    3.0  # of CPU past the limit, for an entry that is stuck where its own timer cannot reach, or has turned it off
)
MAX_REPLY_BYTES = 5_000_000


class LimitPassed(Exception):
    """The entry has used more than it may."""


class Session:
    """Its files are put in place at once, and its process starts at the first `ask`. It runs only while it is asked."""

    def __init__(self, files: Mapping[str, bytes], limit_s: float, trusted: bool, relay: Relay | None) -> None:
        code = b"".join(content for name, content in files.items() if name.lower().endswith(".py"))
        self._preloaded = heavy_modules_in(code + (b"openai" if relay else b""))
        self._limit_s = limit_s
        self._relay = relay
        try:
            self._launcher = launcher_for(self._preloaded, trusted) if can_fork() else None
        except OSError as error:
            raise MachineFault(f"cannot start a process for file entries: {error}") from None
        self.scratch = Scratch(files, self._launcher.folder if self._launcher else None)
        self._process: EntryProcess | None = None
        self.restart_clocks()

    def restart_clocks(self) -> None:
        """Loading has its own allowance of time, and playing another."""
        self._cpu_left_s = self._limit_s + GRACE_S
        self._waiting_left_s = waiting_limit_s(self._limit_s)

    def _start(self) -> EntryProcess:
        if self._launcher is None:
            return SpawnedProcess(self.scratch.path, self._preloaded)
        process = ForkedProcess(self._launcher, self.scratch.path)
        if self._relay:
            threading.Thread(target=self._relay.serve, args=[process.relay_line], daemon=True).start()
        else:
            process.relay_line.close()
        return process

    def ask(self, message: Any) -> dict[str, Any]:
        """The entry's reply. Raises LimitPassed, EOFError or OSError if there is none, and ValueError for nonsense."""
        process = self._process = self._process or self._start()
        process.resume()
        try:
            reply = self._exchange(process, pickle.dumps(message))
        finally:
            process.pause()
        self._check_disk(process)
        return dict(json.loads(reply))

    def _exchange(self, process: EntryProcess, message: bytes) -> bytes:
        process.line.settimeout(LOOK_S)
        unsent = memoryview(message)
        reply = b""
        cpu_s = None
        while not reply.endswith(b"\n"):
            try:
                if unsent:
                    unsent = unsent[process.line.send(unsent) :]
                    continue
                part = process.line.recv(1 << 16)
                if not part or len(reply) > MAX_REPLY_BYTES:
                    raise EOFError
                reply += part
                is_trickling = len(part) < 1000 and not part.endswith(b"\n")
            except TimeoutError:
                is_trickling = True
            if is_trickling:
                cpu_s = self._look(process, cpu_s)
        return reply

    def _look(self, process: EntryProcess, earlier_cpu_s: float | None) -> float:
        """Charge the time since the last look, and return the process's CPU seconds so far."""
        cpu_s, wants_a_core = process.activity()
        if earlier_cpu_s:
            self._cpu_left_s -= min(max(cpu_s - earlier_cpu_s, 0.0), 2 * LOOK_S * (os.cpu_count() or 1))
        if not wants_a_core:
            self._waiting_left_s -= LOOK_S
        if self._cpu_left_s < 0:
            raise LimitPassed(f"ran past the time limit of {self._limit_s:g} CPU s")
        if self._waiting_left_s < 0:
            raise LimitPassed(f"slept or hung past the time limit of {waiting_limit_s(self._limit_s):g} s for waiting")
        self._check_disk(process)
        return cpu_s

    def _check_disk(self, process: EntryProcess) -> None:
        if self.scratch.is_over_quota(process.deleted_open_files()):
            raise LimitPassed(f"wrote past the limit of {DISK_BYTES / 1e6:g} MB of disk")

    def close(self) -> bool:
        """End the process and remove the folder. Returns whether something else had killed the process."""
        was_killed = self._process.end() if self._process else False
        self.scratch.remove()
        return was_killed
