"""The process that a file entry plays in. It is sent views, and answers with orders or a fault, as lines of JSON."""

import io
import json
import os
import pickle
import resource
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from agents.catalogue import Recipe
from agents.strategy import NoAnswer
from market_env.orders import checked
from market_env.user_code import describe_failure
from scenarios.errors import InputError

MEMORY_BYTES = 2 * 2**30
MOST_PRINTED = 1_000_000  # characters in an episode; less is discarded without fault
MOST_ORDERS = 10_000  # in a tick
ORDERS_AT_FIRST, ORDERS_A_TICK = 50_000, 1000  # its allowance over an episode, since the engine's time is not its own


class _Child(io.TextIOBase):
    """Also stands in for stdout, to count what is printed."""

    def __init__(self) -> None:
        self.inbox = os.fdopen(os.dup(0), "rb")
        self.outbox = os.fdopen(os.dup(1), "w")
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self.source, self.files, self.folder, self.params, self.limit_s = pickle.load(self.inbox)
        self.printed = 0
        self.left_s = 0.0
        self.orders_left = 0
        self.laid_out: list[tuple[Path, int]] = []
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

    def begin(self, seat: str, tuning: str, seed: int) -> None:
        self.strategy = Recipe(self.source, self.params).make(seat, tuning, seed, self.folder / Path(self.source).name)

    def lay_out(self) -> None:
        """It plays from a copy of exactly what is stored, made again if an episode has written there."""

        def listing() -> list[tuple[Path, int]]:
            return [(path, path.lstat().st_mtime_ns) for path in sorted(self.folder.rglob("*"))]

        if not self.laid_out or listing() != self.laid_out:
            shutil.rmtree(self.folder, ignore_errors=True)
            for name, content in self.files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(content)
            self.laid_out = listing()

    def answer(self, message: Any) -> list[dict[str, Any]]:
        if isinstance(message, tuple):
            self.printed = 0
            self.left_s = self.limit_s
            self.orders_left = ORDERS_AT_FIRST
            self.lay_out()
            self.timed(self.begin, *message)
            self.left_s = self.limit_s
            return []
        orders = checked(self.timed(self.strategy.act, message))
        if len(orders) > MOST_ORDERS:
            raise ValueError(f"{len(orders):,} orders in a tick are past the limit of {MOST_ORDERS:,}")
        self.orders_left += ORDERS_A_TICK - len(orders)
        if self.orders_left < 0:
            self.stop(f"gave more than {ORDERS_AT_FIRST:,} orders and {ORDERS_A_TICK:,} a tick")
        return [order.to_json() for order in orders]

    def serve(self) -> None:
        sys.stdout = sys.stderr = self
        signal.signal(signal.SIGALRM, lambda *_: self.stop(f"ran past the time limit of {self.limit_s:g} s"))
        with suppress(ValueError, OSError):  # not every system enforces one
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        self.reply(orders=[])
        while self.inbox.peek(1):
            message = pickle.load(self.inbox)
            try:
                self.reply(orders=self.answer(message))
            except NoAnswer as error:
                self.reply(fault=str(error), fatal=False, passing=True)
            except MemoryError as error:
                self.strategy = None
                traceback.clear_frames(error.__traceback__)
                cause = f"{describe_failure(error, self.source)}: past the limit of {MEMORY_BYTES >> 30} GiB"
                self.reply(fault=cause, fatal=True)
            except BaseException as error:
                placed = isinstance(error, InputError) and str(error).startswith(self.source)
                cause = str(error) if placed else describe_failure(error, self.source)
                self.reply(fault=cause.replace(str(self.folder), "."), fatal=False)


if __name__ == "__main__":
    _Child().serve()
