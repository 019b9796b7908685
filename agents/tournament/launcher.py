"""A clean process that forks a new one for each episode of each file entry.

It is started afresh and is told no seed and no entry's code, so its children have nothing in memory to find.
Forking it takes milliseconds, where starting Python would take most of a second.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from agents.tournament import confinement
from agents.tournament.child import Child

# An entry that imports one of these gets a launcher that has it loaded, since each takes up to seconds.
HEAVY_MODULES = ("torch", "pandas", "scipy", "networkx", "openai")
PLAIN_VARIABLES = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LANG": "C.UTF-8"}
MESSAGE_BYTES = 32


class Launcher:
    """The organiser's end. The launcher, and every entry that it started, ends when this is closed or killed."""

    def __init__(self, trusted: bool, preloaded: Sequence[str]) -> None:
        self._line, its_end = socket.socketpair()
        variables = (dict(os.environ) if trusted else {}) | PLAIN_VARIABLES
        # The folders that our own packages were found in, wherever that was.
        homes = [str(Path(sys.modules[name].__path__[0]).parent) for name in ("market_env", "agents")]
        start = f"import sys; sys.path[:0] = {homes!r}; from {__name__} import serve; serve()"
        settings = json.dumps([trusted, list(preloaded), tempfile.gettempdir(), sys.path])
        with its_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-B", "-c", start, settings],
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                env=variables,
                cwd="/",
                start_new_session=True,
            )

    def start(self) -> tuple[int, socket.socket, socket.socket]:
        """A new process: its id, the line that it plays over, and the one for its endpoint."""
        (line, its_line), (relay_line, its_relay_line) = socket.socketpair(), socket.socketpair()
        with its_line, its_relay_line:
            socket.send_fds(self._line, [_message(0)], [its_line.fileno(), its_relay_line.fileno()])
        answer = self._line.recv(MESSAGE_BYTES, socket.MSG_WAITALL)
        if not answer:
            raise RuntimeError("the process that starts file entries has ended")
        return int(answer), line, relay_line

    def end(self, process_id: int) -> None:
        """Kill it, and remove its scratch folder."""
        self._line.sendall(_message(process_id))

    def close(self) -> None:
        """End it and its entries."""
        self._line.shutdown(socket.SHUT_RDWR)
        self._line.close()
        self._process.wait()


_launchers: dict[tuple[int, bool, tuple[str, ...]], Launcher] = {}  # by the process that started them


def launcher_for(code: bytes, trusted: bool) -> Launcher:
    """This process's launcher for an entry with that code."""
    preloaded = tuple(name for name in HEAVY_MODULES if name.encode() in code)
    key = os.getpid(), trusted, preloaded
    if key not in _launchers:
        _launchers[key] = Launcher(trusted, preloaded)
    return _launchers[key]


def close_launchers() -> None:
    """Those that this process started."""
    for key in [key for key in _launchers if key[0] == os.getpid()]:
        _launchers.pop(key).close()


def _message(process_id: int) -> bytes:
    return str(process_id).encode().ljust(MESSAGE_BYTES)


def serve() -> None:
    """The launcher's own work: a message of 0 asks for a process, and any other ends that one."""
    trusted, preloaded, temporary_folder, search_path = json.loads(sys.argv.pop())
    sys.path += [place for place in search_path if place and place not in sys.path]
    for name in preloaded:
        with suppress(ImportError):  # the entry will meet it too, and get the blame
            import_module(name)
    limits = None if trusted else (confinement.readable_paths(), confinement.system_call_filter())
    if limits:
        import_module("py_landlock")
    line = socket.socket(fileno=os.dup(0))
    scratches: dict[int, tempfile.TemporaryDirectory[str]] = {}
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(line, MESSAGE_BYTES, 2)
            if not message:
                return
            if int(message):
                _end(int(message), scratches.pop(int(message)))
                continue
            scratch = tempfile.TemporaryDirectory(prefix="entry-", dir=temporary_folder, ignore_cleanup_errors=True)
            process_id = os.fork()
            if not process_id:
                line.close()
                _become_entry(descriptors, Path(scratch.name), limits)
            scratches[process_id] = scratch
            for descriptor in descriptors:
                os.close(descriptor)
            line.sendall(_message(process_id))
    except ConnectionError:
        return
    finally:
        for process_id, scratch in scratches.items():
            _end(process_id, scratch)


def _end(process_id: int, scratch: "tempfile.TemporaryDirectory[str]") -> None:
    with suppress(OSError):
        os.killpg(process_id, signal.SIGKILL)  # a trusted entry can start others
    os.kill(process_id, signal.SIGKILL)
    os.waitpid(process_id, 0)
    scratch.cleanup()


def _become_entry(descriptors: list[int], scratch: Path, limits: tuple[list[Path], Any] | None) -> NoReturn:
    try:
        os.setsid()
        confinement.end_with_parent()
        child = Child(socket.socket(fileno=descriptors[0]), socket.socket(fileno=descriptors[1]), scratch)
        if limits:
            confinement.confine(limits[0], scratch, limits[1])
        child.serve()
    finally:
        os._exit(1)
