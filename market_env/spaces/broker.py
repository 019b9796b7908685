"""The broker's observation and action."""

from typing import Final

from market_env.orders import Order
from market_env.plans.bidding import resell
from market_env.spaces.common import TERM_HEADS, decode_term, encode_market, encode_time
from market_env.spaces.declaring import Features, Head
from market_env.views.market import View

ASKS: Final[tuple[float, ...]] = (0.0, 0.7, 1.0, 1.4, 2.0)
OFFERS: Final[tuple[float, ...]] = (0.0, 1.0, 1.2, 1.5)
HEADS: Final[list[Head]] = [
    *TERM_HEADS,
    Head("ask", "Asking price for held GPUs in the spot auction, over the recent price", ASKS, 0),
    Head("offer", "Offer them for the next tick at this times the recent price; 0 makes no offer", OFFERS, 0),
]


def encode(features: Features, view: View) -> None:
    """Time, budget and the market."""
    encode_time(features, view)
    encode_market(features, view)


def decode(view: View, action: list[int]) -> list[Order]:
    """A term bid, and the resale of what it holds."""
    return decode_term(view, action, 0) + resell(view, ASKS[action[3]], OFFERS[action[4]])
