"""Runs a function over tasks in this process or in local worker processes."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")
TASKS_IN_FLIGHT = 16  # for each worker


def die_with_parent() -> None:
    """A killed run leaves no worker behind."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


def _cores() -> int:
    """A batch job may be allowed only a few of a machine's cores."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """So many processes, by default one a core. With one, or outside a `with` block, tasks run in this process."""

    def __init__(self, count: int | None = None) -> None:
        self.count = count or _cores()
        self._open = ExitStack()
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        if self.count > 1:
            self._pool = ProcessPoolExecutor(self.count, initializer=die_with_parent)
            self._open.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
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
