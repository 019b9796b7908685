"""Term leases and offers in the first pool."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import bid_for_term, mean_price
from market_env.orders import (
    accept_offer,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.spaces.parts.market import cheapest_offer
from market_env.views.market import View

TERM_SHARES: Final[tuple[float, ...]] = (0.0, 0.25, 0.5, 1.0)
TERM_MARKUPS: Final[tuple[float, ...]] = (1.0, 1.15, 1.5)
TERM_HEADS: Final[list[Head]] = [
    Head("term_share", "Share of the GPUs on term sale to bid for, for the longest lease", TERM_SHARES, 0),
    Head("term_price", "That bid's price, over the term reserve", TERM_MARKUPS, 0),
    Head("accept", "Take the cheapest offer if it is below the recent price", (False, True), 0),
]


@mypyc_attr(serializable=True)
class Term(Part):
    """It has no fields, since `Market` shows what it needs."""

    def __init__(self) -> None:
        super().__init__(TERM_HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """A bid for the longest lease, and perhaps the cheapest offer."""
        share, markup, accepts = choices
        pool = view.pools[0]
        gpus = pool.term_gpus * TERM_SHARES[share]
        draft.orders += bid_for_term(view, pool, gpus, pool.term_reserve * TERM_MARKUPS[markup], view.ticks_left)
        offer = cheapest_offer(view) if accepts else None
        if offer is not None and offer.price < mean_price(pool):
            draft.orders.append(accept_offer(offer.id))
