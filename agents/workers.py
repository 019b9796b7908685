"""Runs a function over tasks in this process, in local worker processes or on a Ray cluster."""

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
    def __init__(self, count: int | None = None, address: str | None = None) -> None:
        self.count = count or _cores()
        self.address = address
        self._open = ExitStack()
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        if self.address:
            from agents.learning.ray_start import ray_session

            self._ray = self._open.enter_context(ray_session(self.address, self.count))
        elif self.count > 1:
            self._pool = ProcessPoolExecutor(self.count, initializer=die_with_parent)
            self._open.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Results in order, with only a few tasks in flight so that memory stays flat."""
        submit: Callable[[T], Any]
        if self.address:
            remote = self._ray.remote(lambda task: function(task))
            submit = lambda task: remote.remote(task).future()  # noqa: E731
        elif (pool := self._pool) is not None:
            submit = lambda task: pool.submit(function, task)  # noqa: E731
        else:
            yield from map(function, tasks)
            return
        flying: deque[Any] = deque()
        for task in tasks:
            flying.append(submit(task))
            if len(flying) >= 16 * self.count:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
