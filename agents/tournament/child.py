"""The process that a file entry plays in. It is sent views, and answers with orders or a fault, as lines of JSON."""

import io
import json
import os
import pickle
import random
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from agents.catalogue import Recipe, describe_failure, run_code, strategy_in
from market_env.orders import checked

MEMORY_BYTES = 2 * 2**30
MOST_PRINTED = 1_000_000  # characters in an episode; less is discarded without fault
MOST_ORDERS = 10_000


class _Child(io.TextIOBase):
    """Also stands in for stdout, to count what is printed."""

    def __init__(self) -> None:
        self.inbox, self.outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self.source, self.code, self.params, self.limit_s = pickle.load(self.inbox)
        self.printed, self.left_s = 0, 0.0
        self.strategy: Any = None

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

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        start = time.monotonic()
        signal.setitimer(signal.ITIMER_REAL, max(self.left_s, 1e-3))
        try:
            return call(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self.left_s -= time.monotonic() - start

    def begin(self, seat: str, mechanism: str, seed: int) -> None:
        """The file is run afresh for each episode, so that nothing carries over."""
        random.seed(seed)
        np.random.seed(seed)
        maker = strategy_in(run_code(self.code, self.source), self.source)
        self.strategy = Recipe(maker, self.params).make(seat, mechanism, seed)

    def answer(self, message: Any) -> list[dict[str, Any]]:
        if isinstance(message, tuple):
            self.printed, self.left_s = 0, self.limit_s
            self.timed(self.begin, *message)
            self.left_s = self.limit_s
            return []
        orders = checked(self.timed(self.strategy.act, message))
        if len(orders) > MOST_ORDERS:
            raise ValueError(f"{len(orders):,} orders in a tick are past the limit of {MOST_ORDERS:,}")
        return [order.to_json() for order in orders]

    def serve(self) -> None:
        sys.stdout = sys.stderr = self
        sys.path.append(os.path.dirname(os.path.abspath(self.source)))
        signal.signal(signal.SIGALRM, lambda *_: self.stop(f"ran past the time limit of {self.limit_s:g} s"))
        with suppress(ValueError, OSError):  # not every system enforces one
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        self.reply(orders=[])
        while self.inbox.peek(1):
            message = pickle.load(self.inbox)
            try:
                self.reply(orders=self.answer(message))
            except MemoryError as error:
                self.strategy = None
                traceback.clear_frames(error.__traceback__)
                cause = f"{describe_failure(error, self.source)}: past the limit of {MEMORY_BYTES >> 30} GiB"
                self.reply(fault=cause, fatal=True)
            except BaseException as error:
                self.reply(fault=describe_failure(error, self.source), fatal=False)


if __name__ == "__main__":
    _Child().serve()
