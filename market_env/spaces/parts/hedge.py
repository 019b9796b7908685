"""Forwards bought against a tenant's known need."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.forwards import known_need, lift_asks
from market_env.spaces.assembling import LATE, Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.spaces.parts.ahead import reviews, term_reserves
from market_env.views.market import View

SHARES: Final[tuple[float, ...]] = (0.0, 0.3, 0.6, 1.0)
HEADS: Final[list[Head]] = [
    Head("hedge", "Share of its known need to buy from asks below the term reserve", SHARES, 1, "ahead.hedging")
]


@mypyc_attr(serializable=True)
class Hedge(Part):
    """A tenant's purchases in the forward book. It needs `Ahead`."""

    def __init__(self) -> None:
        super().__init__(HEADS, turn=LATE)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Lift cheap asks, with at most a third of the budget."""
        book = view.forwards
        share = SHARES[choices[0]]
        if book is not None and share and reviews(view, 1):
            need = [share * gpus for gpus in known_need(view, book, 2.0 * view.pools[0].term_reserve)]
            draft.orders += lift_asks(view, book, need, term_reserves(view, 1.0), view.budget / 3.0)
