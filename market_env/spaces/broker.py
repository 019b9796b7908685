"""The broker's observation and action."""

from typing import Final

from market_env.bidding import mean_price
from market_env.orders import Order, post_offer, return_to_spot
from market_env.spaces.common import TERM_HEADS, decode_term, encode_market, encode_time
from market_env.spaces.sheet import Head, Sheet
from market_env.views import View

ASKS: Final[tuple[float, ...]] = (0.0, 0.7, 1.0, 1.4, 2.0)
OFFERS: Final[tuple[float, ...]] = (0.0, 1.0, 1.2, 1.5)
HEADS: Final = [
    *TERM_HEADS,
    Head("ask", "Asking price for held GPUs in the spot auction, over the recent price", ASKS, 0),
    Head("offer", "Offer them for the next tick at this times the recent price; 0 makes no offer", OFFERS, 0),
]


def encode(sheet: Sheet, view: View) -> None:
    encode_time(sheet, view)
    encode_market(sheet, view)


def decode(view: View, action: list[int]) -> list[Order]:
    orders = decode_term(view, action, 0)
    for pool in view.pools:
        if pool.owned_gpus > 0.0:
            orders.append(return_to_spot(pool.owned_gpus, ASKS[action[3]] * mean_price(pool), pool.name))
            if action[4]:
                orders.append(
                    post_offer(pool.owned_gpus, OFFERS[action[4]] * mean_price(pool), 1, 1, pool.name)
                )
    return orders
