"""Wholesale nodes, bought a block at a time."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.forwards import buy_blocks, next_windows, pool_index
from market_env.spaces.assembling import EARLY, Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.spaces.parts.ahead import POOLS
from market_env.views.market import View

BLOCK_HEADS: Final[list[Head]] = [
    Head(
        f"block_{pool}",
        "Buy a node of that pool, if a window opens in the next tick",
        (False, True),
        0,
        f"pool_{pool}.for_sale",
    )
    for pool in range(POOLS)
]


@mypyc_attr(serializable=True)
class Blocks(Part):
    """It decides early, since a block takes its money at once. It needs `Ahead`."""

    def __init__(self) -> None:
        super().__init__(BLOCK_HEADS, turn=EARLY)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """A node of each chosen pool, if its next window opens in the next tick."""
        book = view.forwards
        if book is None:
            return
        chosen: list[int] = []
        for position in next_windows(view):
            pool = pool_index(view, book.windows[position].pool)
            if pool < POOLS and choices[pool]:
                chosen.append(position)
        draft.orders += buy_blocks(view, chosen)
