"""Runs a function over tasks in this process or in local worker processes."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from market_env.clearing import registry
from market_env.spaces import roles
from market_env.spaces.declaring import Spaces

T = TypeVar("T")
R = TypeVar("R")
TASKS_IN_FLIGHT = 16  # for each worker


@dataclass(frozen=True)
class Registered:
    """The mechanisms and spaces that the user has registered, which a new process does not know."""

    mechanisms: dict[str, Any]
    spaces: dict[str, Spaces]

    @classmethod
    def here(cls) -> "Registered":
        """Those of this process."""
        return cls(
            {name: kind for name, kind in registry.MECHANISMS.items() if name not in registry.BUNDLED},
            {name: spaces for name, spaces in roles.SPACES.items() if name not in roles.BUNDLED},
        )

    def install(self) -> None:
        """Register them in this process."""
        registry.MECHANISMS.update(self.mechanisms)
        roles.SPACES.update(self.spaces)


def _begin_worker(lifeline: Any, registered: Registered) -> None:
    """Nothing is ever sent over the lifeline. It closes when the run ends, even by a kill, and the worker follows."""

    def end_with_the_run() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=end_with_the_run, daemon=True).start()
    registered.install()


class Workers:
    """So many processes, by default one a core. With one, or outside a `with` block, tasks run in this process.

    They are new processes that do not run the caller's script again, so a script needs no `__main__` guard, and a
    notebook's functions and classes reach them.
    """

    def __init__(self, count: int | None = None) -> None:
        import loky

        self.count: int = count or loky.cpu_count()
        self._open = ExitStack()
        self._pool: Any = None

    def __enter__(self) -> Self:
        import loky

        if self.count > 1:
            lifeline, held_end = multiprocessing.Pipe(duplex=False)
            self._open.enter_context(lifeline)
            self._open.enter_context(held_end)
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=_begin_worker, initargs=(lifeline, Registered.here())
            )
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=failure is not None)
            self._pool = None
        self._open.close()

    def _submitter(self, function: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        """What sends a task off and returns its future, or None if tasks run here."""
        pool = self._pool
        if pool is None:
            return None
        return lambda task: pool.submit(function, task)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Results in order, with only a few tasks in flight so that memory stays flat."""
        submit = self._submitter(function)
        if submit is None:
            yield from map(function, tasks)
            return
        in_flight: deque[Any] = deque()
        for task in tasks:
            in_flight.append(submit(task))
            if len(in_flight) >= TASKS_IN_FLIGHT * self.count:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
