"""A broker's quotes and sales, in a market with forwards."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import resell
from market_env.bidding.forwards import (
    Forecast,
    quote,
)
from market_env.orders import (
    inspect_market,
    set_swap_floor,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.spaces.parts.ahead import reviews
from market_env.views.market import View

QUOTES: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0, 1.15, 1.35, 1.6)
FLOORS: Final[tuple[float, ...]] = (0.0, 0.5, 0.8, 1.0, 1.25)
OFFERS: Final[tuple[float, ...]] = (0.0, 0.7, 0.85, 1.0, 1.2)
HEADS: Final[list[Head]] = [
    Head(
        "quote",
        "Forward asks for all that it holds, over the usual price at that hour and supply; 0 withdraws them",
        QUOTES,
        3,
        "ahead.quoting",
    ),
    Head("floor", "Asking price in the spot auction, over the recent price", FLOORS, 0),
    Head("offer", "Offers for the next tick and the swap floor, over the recent price; 0 is neither", OFFERS, 2),
    Head("inspect", "Inspect the market, if a window opens two ticks from now", (False, True), 1),
]


@mypyc_attr(serializable=True)
class Dealing(Part):
    """A broker's quotes, offers and inspections. It needs `Ahead`."""

    def __init__(self) -> None:
        super().__init__(HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """The resale of what it holds now, and forward asks for the rest."""
        markup, floor, offer, inspects = choices
        sales = resell(view, FLOORS[floor], OFFERS[offer])
        draft.orders += sales
        if sales and offer:
            draft.orders.append(set_swap_floor(OFFERS[offer] * view.pools[0].price))
        book = view.forwards
        if book is None or not book.windows:
            return
        if inspects and (view.tick + 2) % book.window_ticks == 0:
            draft.orders.append(inspect_market())
        if reviews(view, 0):
            usual = Forecast()
            usual.update(view)
            asks = [QUOTES[markup] * usual.window_price(view, book, window) for window in book.windows]
            draft.orders += quote(book, asks)
