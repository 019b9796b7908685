"""Prefix caching. Each replica has its own cache, which starts cold, and requests are routed with no regard to it."""

import math
from collections import OrderedDict

from mypy_extensions import mypyc_attr

from market_env.serving.backend import Replica
from scenarios.traffic import Request


@mypyc_attr(serializable=True)
class PrefixCache:
    """Owns one replica's cached blocks. Those least recently used go first, and a prompt's tail before its head."""

    def __init__(self) -> None:
        self.tokens: OrderedDict[int, int] = OrderedDict()  # by block, oldest first
        self.total_tokens = 0
        self.unshared = 0  # blocks that can never be hit, which take room all the same

    def hits(self, blocks: tuple[int, ...]) -> int:
        """Leading blocks that are there."""
        count = 0
        while count < len(blocks) and blocks[count] in self.tokens:
            count += 1
        return count

    def _put(self, block: int, tokens: int) -> None:
        self.total_tokens += tokens - self.tokens.pop(block, 0)
        self.tokens[block] = tokens

    def keep(self, blocks: tuple[int, ...], block_tokens: int, capacity_tokens: float) -> None:
        """Make these the most recent, and drop what no longer fits."""
        for at in range(len(blocks) - 1, -1, -1):
            self._put(blocks[at], block_tokens)
        while self.total_tokens > capacity_tokens:
            self.total_tokens -= self.tokens.popitem(last=False)[1]

    def take(self, request: Request, replica: Replica) -> int:
        """Admit a request, and return the tokens that need no prefill. The last always does."""
        blocks, size = request.blocks, replica.block_tokens
        if not blocks and request.prefix >= 0:  # a stated prefix is one block
            blocks = (-1 - 2 * request.prefix,)
            size = int(replica.prefix_share * request.prompt_tokens)
        if not blocks or not replica.prefix_caching:
            return 0
        found = self.hits(blocks) * size
        self.unshared += 1
        self._put(-2 * self.unshared, max(request.prompt_tokens - len(blocks) * size, 0) + request.output_tokens)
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
