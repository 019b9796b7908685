"""A broker's sale of the GPUs that it holds, in a market without forwards."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import resell
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.views.market import View

ASKS: Final[tuple[float, ...]] = (0.0, 0.7, 1.0, 1.4, 2.0)
OFFERS: Final[tuple[float, ...]] = (0.0, 1.0, 1.2, 1.5)
HEADS: Final[list[Head]] = [
    Head("ask", "Asking price for held GPUs in the spot auction, over the recent price", ASKS, 0),
    Head("offer", "Offer them for the next tick at this times the recent price; 0 makes no offer", OFFERS, 0),
]


@mypyc_attr(serializable=True)
class Resale(Part):
    """It has no fields."""

    def __init__(self) -> None:
        super().__init__(HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Return them to the spot auction, and offer them for the next tick."""
        draft.orders += resell(view, ASKS[choices[0]], OFFERS[choices[1]])
