"""GPUs sublet from their holders, for a tenant's running gangs."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.outside import sublet
from market_env.spaces.assembling import LATE, Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.views.market import View

DISCOUNTS: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0)
SWAP_TICKS: Final = 2
HEADS: Final[list[Head]] = [
    Head("sublet", "Price offered to holders for GPUs under running gangs, over the spot price", DISCOUNTS, 2)
]


@mypyc_attr(serializable=True)
class Sublet(Part):
    """It has no fields."""

    def __init__(self) -> None:
        super().__init__(HEADS, turn=LATE)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Take offers, and propose swaps."""
        if choices[0] and view.rules.priced:
            draft.orders += sublet(view, DISCOUNTS[choices[0]], SWAP_TICKS)
