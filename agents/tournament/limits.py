"""What a file entry may use, and the faults of the machine that are never held against it."""

import re

from scenarios.errors import InputError

MEMORY_BYTES = 2 * 2**30  # of address space, beyond what Python and its preloaded libraries take
DISK_BYTES = 200_000_000  # beyond its own files
OPEN_FILES = 1024
MOST_PRINTED = 1_000_000  # characters in an episode; less is discarded without fault
MOST_ORDERS = 10_000  # in a tick
# Its allowance of orders over an episode, since the engine's time is not its own.
ORDERS_AT_FIRST = 50_000
ORDERS_A_TICK = 1000
# How Python, SQLite, Arrow and torch say that the machine ran out of something.
MACHINE_ERRORS = re.compile(
    "No space left|Disk quota exceeded|disk is full|Input/output error|disk I/O error|open files in system"
    "|can't start new thread|unexpected pos|requested and .* written"
)


def waiting_limit_s(cpu_limit_s: float) -> float:
    """For sleeping, hanging, or waiting for a server. Time spent waiting for a core does not count."""
    return 10 + 4 * cpu_limit_s


class MachineFault(InputError):
    """Something failed that may be no entry's doing, so the episode has no result and is played again."""
