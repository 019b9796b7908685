"""Prefix caching. Each replica has its own cache, which starts cold, and requests are routed with no regard to it."""

import math
from typing import Final

from librt.vecs import append
from mypy_extensions import i64, mypyc_attr

from market_env.serving.backend import Replica
from scenarios.traffic import Request
from scenarios.vectors import whole_numbers

NEVER: Final = -1  # in place of a position in the log
LEAST_FORGOTTEN: Final = 256


@mypyc_attr(serializable=True)
class PrefixCache:
    """Owns one replica's cached blocks. Those least recently used go first, and a prompt's tail before its head.

    It keeps a log of uses. A block is cached until its latest use is dropped from the start of the log.
    """

    def __init__(self) -> None:
        self.log = whole_numbers([])  # each use's tokens, or 0 once that block has been used again
        self.dropped: i64 = 0  # uses at the start of the log
        self.latest_use: dict[object, int] = {}  # by block, its position in the log
        self.total_tokens = 0

    def hits(self, blocks: tuple[object, ...]) -> int:
        """Leading blocks that are there."""
        count = 0
        while count < len(blocks) and self.latest_use.get(blocks[count], NEVER) >= self.dropped:
            count += 1
        return count

    def _use(self, tokens: int) -> None:
        self.log = append(self.log, tokens)
        self.total_tokens += tokens

    def keep(self, blocks: tuple[object, ...], block_tokens: int, capacity_tokens: float) -> None:
        """Make these the most recent, and drop what no longer fits."""
        for at in range(len(blocks) - 1, -1, -1):
            earlier = self.latest_use.get(blocks[at], NEVER)
            if earlier >= self.dropped:
                self.total_tokens -= self.log[earlier]
                self.log[earlier] = 0
            self.latest_use[blocks[at]] = len(self.log)
            self._use(block_tokens)
        while self.total_tokens > capacity_tokens:
            self.total_tokens -= self.log[self.dropped]
            self.dropped += 1
        if self.dropped > LEAST_FORGOTTEN + 3 * (len(self.log) - self.dropped):
            self._forget_dropped()

    def _forget_dropped(self) -> None:
        """Only now and then, since it goes through every block."""
        dropped: int = self.dropped
        self.latest_use = {block: use - dropped for block, use in self.latest_use.items() if use >= dropped}
        self.log = self.log[dropped:]
        self.dropped = 0

    def take(self, request: Request, replica: Replica) -> int:
        """Admit a request, and return the tokens that need no prefill. The last always does."""
        blocks, size = request.blocks, replica.block_tokens
        if not blocks and request.prefix >= 0:  # a stated prefix is one block
            blocks = (-1 - request.prefix,)
            size = int(replica.prefix_share * request.prompt_tokens)
        if not blocks or not replica.prefix_caching:
            return 0
        found = self.hits(blocks) * size
        # The rest of the request can never be hit, and takes room all the same.
        self._use(max(request.prompt_tokens - len(blocks) * size, 0) + request.output_tokens)
        self.keep(blocks, size, replica.kv_tokens)
        return min(found, request.prompt_tokens - 1)


def stated_hit_chance(
    replica: Replica, prompt_tokens: float, output_tokens: float, seen: float, coming: float
) -> float:
    """The mean over the `coming` requests of a replica that has `seen` some, by Che's approximation."""
    prefixes = float(replica.prefixes)
    shared = replica.prefix_share * prompt_tokens
    low = 0.0
    high = replica.kv_tokens / max(prompt_tokens - shared + output_tokens, 1.0)
    for _ in range(24):  # the requests that the cache remembers
        count = (low + high) / 2.0
        held = count * (prompt_tokens - shared + output_tokens) + shared * prefixes * (
            1.0 - math.exp(-count / prefixes)
        )
        low, high = (count, high) if held < replica.kv_tokens else (low, count)
    first = min(seen, low)
    last = min(seen + coming, low)
    misses = prefixes * (math.exp(-first / prefixes) - math.exp(-last / prefixes))
    return 1.0 - (misses + (coming - (last - first)) * math.exp(-low / prefixes)) / coming
