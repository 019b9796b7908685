"""Forwards that a budget owner buys for its teams."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.finops import (
    reserve_for_teams,
)
from market_env.spaces.assembling import EARLY, Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.spaces.parts.ahead import reviews, term_reserves
from market_env.spaces.parts.hedge import SHARES
from market_env.spaces.parts.organisation import finops_of
from market_env.views.market import View

HEADS: Final[list[Head]] = [
    Head("reserve", "Share of the teams' GPUs to buy from asks below the term reserve", SHARES, 1, "ahead.hedging")
]


@mypyc_attr(serializable=True)
class Reserve(Part):
    """It comes straight after `Blocks`, and needs `Ahead`."""

    def __init__(self) -> None:
        super().__init__(HEADS, turn=EARLY)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Lift cheap asks, unless a block is bought in this tick."""
        share = SHARES[choices[0]]
        if share and reviews(view, 1) and not draft.orders:
            draft.orders += reserve_for_teams(view, finops_of(view), share, term_reserves(view, 1.0))
