"""An entry's process as the organiser sees it, and the plain way to start one, which every system has."""

import io
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Protocol

from agents.tournament.child import Child

# By a word in an entry's code, the library that is loaded before its time and memory start to count.
HEAVY_MODULES = {name: name for name in ("torch", "pandas", "scipy", "networkx", "openai")}
HEAVY_MODULES |= dict.fromkeys(("stable_baselines3", "sb3_contrib", "skrl", "transformers"), "torch")
PLAIN_VARIABLES = {
    **{"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LANG": "C.UTF-8"},
    # These allocators would otherwise reserve much of the entry's address space, and never use it.
    **{"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"},
}


class EntryProcess(Protocol):
    """It is sent messages over `line`, and answers there."""

    line: socket.socket

    def pause(self) -> None:
        """Stop all its threads until `resume`."""

    def resume(self) -> None:
        """Let it run again."""

    def activity(self) -> tuple[float, bool]:
        """Its CPU seconds so far, and whether it wants a core just now."""

    def deleted_open_files(self) -> list[os.stat_result]:
        """Those that take room on the disk, and that no folder lists."""

    def end(self) -> bool:
        """Kill it. Returns whether something else had already done so."""


def heavy_modules_in(code: bytes) -> tuple[str, ...]:
    """The libraries to load for an entry with that code."""
    return tuple(dict.fromkeys(module for word, module in HEAVY_MODULES.items() if word.encode() in code))


def python_command(function: Callable[..., None], *arguments: object) -> list[str]:
    """Starts a clean Python that finds the packages that this one does, and calls one of our functions."""
    # First the folders that our own packages were found in, wherever that was.
    homes = [str(Path(sys.modules[name].__path__[0]).parent) for name in ("market_env", "agents")]
    code = (
        f"import json, sys; sys.path[:0] = {homes!r}; sys.path += {[place for place in sys.path if place]!r}; "
        f"from {function.__module__} import {function.__name__} as main; main(*json.loads(sys.argv.pop()))"
    )
    return [sys.executable, "-P", "-B", "-c", code, json.dumps(arguments)]


def preload(modules: Sequence[str]) -> None:
    """Import those that are installed. The entry will meet the lack of any other, and get the blame."""
    for name in modules:
        with suppress(ImportError):
            import_module(name)


class SpawnedProcess:
    """A new Python for one episode of a trusted entry. It is not paused or watched, and has no limit on memory."""

    def __init__(self, scratch: Path, preloaded: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            python_command(play_over_pipes, str(scratch), preloaded),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | PLAIN_VARIABLES,
            bufsize=0,
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdout.read(1)  # once it is ready, so that starting Python is not the entry's time
        self.line = _joined_to(self._process.stdout, self._process.stdin, lambda: None)

    def pause(self) -> None:
        """It goes on running."""

    def resume(self) -> None:
        """It was never paused."""

    def activity(self) -> tuple[float, bool]:
        """Nothing is known, so all of its time counts as waiting."""
        return 0.0, False

    def deleted_open_files(self) -> list[os.stat_result]:
        """None are known for such a process."""
        return []

    def end(self) -> bool:
        """Kill it. Whether something else had is not known."""
        self.line.close()
        self._process.kill()
        self._process.wait()
        return False


def play_over_pipes(scratch: str, preloaded: Sequence[str]) -> None:
    """A spawned process's own work. It ends as soon as the organiser does."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    outbox = os.fdopen(os.dup(1), "w")
    child = Child(_joined_to(incoming, outgoing, lambda: os._exit(1)), outbox, None, Path(scratch))
    preload(preloaded)
    outgoing.write(b".")
    child.serve()


def _joined_to(incoming: IO[bytes], outgoing: IO[bytes], when_closed: Callable[[], None]) -> socket.socket:
    """A socket in front of two pipes, which on Windows cannot be read with a time limit."""
    near_end, far_end = socket.socketpair()

    def pass_in() -> None:
        with suppress(OSError), incoming:
            while part := incoming.read(1 << 16):
                far_end.sendall(part)
            far_end.shutdown(socket.SHUT_WR)
        when_closed()

    def pass_out() -> None:
        with suppress(OSError), far_end, io.BufferedWriter(outgoing) as writer:
            while part := far_end.recv(1 << 16):
                writer.write(part)
                writer.flush()

    for work in (pass_in, pass_out):
        threading.Thread(target=work, daemon=True).start()
    return near_end
