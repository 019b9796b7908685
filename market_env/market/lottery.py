"""The order in which seats are served in a tick. It is drawn afresh for each, so that no seat gains from a tie."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from scenarios.randomness import Redraws, integer, redraw, stream

BITS_A_DRAW: Final = 64  # that one random number takes from the stream
MOST_SKIPPED_DRAWS: Final = 1_000_000  # at once, to bound the memory that skipping takes


@mypyc_attr(serializable=True)
class Lottery:
    """A tick's order depends only on the seed and the tick, whether or not the earlier ticks were drawn."""

    def __init__(self, seed: int, seats: int, redraws: Redraws = ()) -> None:
        self.rng = stream(seed, "lottery")
        self.redraws = redraws
        self.seats = seats
        self.next_tick = 0

    def draw(self, tick: int) -> vec[i64]:
        """The seats' positions, shuffled. Ask for each tick at most once, and in order."""
        to_skip = (tick - self.next_tick) * (self.seats - 1)
        while to_skip > 0:
            self.rng.getrandbits(BITS_A_DRAW * min(to_skip, MOST_SKIPPED_DRAWS))
            to_skip -= MOST_SKIPPED_DRAWS
        self.next_tick = tick + 1
        redraw(self.rng, "lottery", self.redraws, tick)
        order = vec[i64]([position for position in range(self.seats)])  # noqa: C416
        for last in range(self.seats - 1, 0, -1):
            other = integer(self.rng, 0, last)
            order[last], order[other] = order[other], order[last]
        return order
