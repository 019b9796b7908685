"""On Linux, a clean process that forks a new one for each episode of each file entry.

It is started afresh and is told no seed and no entry's code, so its children have nothing in memory to find.
Forking it takes milliseconds, where starting Python would take most of a second.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from agents.tournament import sandbox
from agents.tournament.child import Child
from agents.tournament.limits import DISK_BYTES, MEMORY_BYTES, OPEN_FILES, MachineFault
from agents.tournament.process import PLAIN_VARIABLES, preload, python_command

MESSAGE_BYTES = 64


def can_fork() -> bool:
    """Whether this system has all that a launcher needs."""
    has_calls = hasattr(os, "fork") and hasattr(socket, "send_fds") and hasattr(signal, "SIGSTOP")
    return sys.platform == "linux" and has_calls and find_spec("resource") is not None


class Launcher:
    """The organiser's end. When this is closed or killed, the launcher ends its entries and removes `folder`."""

    def __init__(self, trusted: bool, preloaded: Sequence[str]) -> None:
        self.folder = tempfile.mkdtemp(prefix="gpu-market-")  # which holds the entries' scratch folders
        self._line, its_end = socket.socketpair()
        with its_end:
            self._process = subprocess.Popen(
                python_command(serve, trusted, preloaded, self.folder),
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                env=(dict(os.environ) if trusted else {}) | PLAIN_VARIABLES,
                cwd="/",
                start_new_session=True,
            )

    def is_running(self) -> bool:
        """It can be killed, as when the machine runs out of memory."""
        return self._process.poll() is None

    def ask(self, message: str, descriptors: Sequence[int] = ()) -> int:
        """With descriptors, it starts a process in that scratch folder. Without, it ends the process of that id."""
        try:
            socket.send_fds(self._line, [message.encode().ljust(MESSAGE_BYTES)], descriptors)
            return int(self._line.recv(MESSAGE_BYTES, socket.MSG_WAITALL))
        except (OSError, ValueError):
            raise MachineFault("the process that starts file entries has ended") from None

    def close(self) -> None:
        """End it and its entries."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
        self._line.close()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class ForkedProcess:
    """An `EntryProcess` from a launcher. `relay_line` carries the entry's connections to its endpoint."""

    def __init__(self, launcher: Launcher, scratch: Path) -> None:
        self._launcher = launcher
        (self.line, its_line), (self.relay_line, its_relay_line) = socket.socketpair(), socket.socketpair()
        with its_line, its_relay_line:
            self._id = launcher.ask(scratch.name, [its_line.fileno(), its_relay_line.fileno()])

    def pause(self) -> None:
        """Stop all its threads until `resume`."""
        with suppress(ProcessLookupError):
            os.kill(self._id, signal.SIGSTOP)

    def resume(self) -> None:
        """Let it run again."""
        with suppress(ProcessLookupError):
            os.kill(self._id, signal.SIGCONT)

    def activity(self) -> tuple[float, bool]:
        """Its CPU seconds so far, and whether any of its threads wants a core just now."""
        import psutil

        try:
            process = psutil.Process(self._id)
            statuses = [psutil.Process(thread.id).status() for thread in process.threads()]
            return sum(process.cpu_times()[:2]), psutil.STATUS_RUNNING in statuses
        except psutil.Error:  # it, or one of its threads, has just ended
            return 0.0, True

    def deleted_open_files(self) -> list[os.stat_result]:
        """Those that take room on the disk, and that no folder lists."""
        try:
            with os.scandir(f"/proc/{self._id}/fd") as listing:
                return [status for status in (item.stat() for item in listing) if status.st_nlink == 0]
        except OSError:
            return []

    def end(self) -> bool:
        """Kill it. Returns whether something else had already done so."""
        self.line.close()
        try:
            return bool(self._launcher.ask(str(self._id)))
        except MachineFault:  # it went with its launcher
            return True


_launchers: dict[tuple[int, bool, tuple[str, ...]], Launcher] = {}  # by the process that started them


def launcher_for(preloaded: tuple[str, ...], trusted: bool) -> Launcher:
    """This process's launcher for an entry that uses those libraries."""
    key = os.getpid(), trusted, preloaded
    if key in _launchers and not _launchers[key].is_running():
        _launchers.pop(key).close()
    if key not in _launchers:
        _launchers[key] = Launcher(trusted, preloaded)
    return _launchers[key]


def close_launchers() -> None:
    """Those that this process started."""
    for key in [key for key in _launchers if key[0] == os.getpid()]:
        _launchers.pop(key).close()


def serve(trusted: bool, preloaded: Sequence[str], folder: str) -> None:
    """The launcher's own work: it answers `Launcher.ask` until the organiser's end closes."""
    preload([*preloaded, "psutil"])
    limits = None if trusted else (sandbox.readable_paths(), sandbox.system_call_filter())
    if limits:
        import_module("py_landlock")
    line = socket.socket(fileno=os.dup(0))
    running = set()
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(line, MESSAGE_BYTES, 2)
            if not message:
                return
            if descriptors:
                answer = os.fork()
                if not answer:
                    line.close()
                    _become_entry(descriptors, Path(folder, message.decode().strip()), limits)
                running.add(answer)
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                running.remove(int(message))
                answer = int(_end(int(message)))
            line.sendall(str(answer).encode().ljust(MESSAGE_BYTES))
    except ConnectionError:
        return
    finally:
        for process_id in running:
            _end(process_id)
        shutil.rmtree(folder, ignore_errors=True)


def _end(process_id: int) -> bool:
    """Returns whether it had been killed already. A sandboxed entry can send no signal, so that was the machine."""
    # The last field is its exit status, which is there as soon as it starts to end.
    was_killed = Path(f"/proc/{process_id}/stat").read_text().split()[-1] == str(int(signal.SIGKILL))
    with suppress(OSError):
        os.killpg(process_id, signal.SIGKILL)  # a trusted entry can start others
    os.kill(process_id, signal.SIGKILL)
    os.waitpid(process_id, 0)
    return was_killed


def _limit_resources() -> None:
    import resource

    import psutil

    limits = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + MEMORY_BYTES,  # it counts every kind of mapping
        resource.RLIMIT_FSIZE: DISK_BYTES,
        resource.RLIMIT_NOFILE: OPEN_FILES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, most in limits.items():
        with suppress(ValueError):  # the organiser's own limit is lower
            resource.setrlimit(kind, (most, most))


def _become_entry(descriptors: list[int], scratch: Path, limits: tuple[list[Path], Any] | None) -> NoReturn:
    try:
        os.setsid()
        sandbox.end_with_parent()
        line, relay_line = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        child = Child(line, line.makefile("w"), relay_line, scratch)
        _limit_resources()
        if limits:
            sandbox.enter(limits[0], scratch, limits[1])
        child.serve()
    finally:
        os._exit(1)
