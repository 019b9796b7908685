"""A bidder's orders that belong to no pool: inspecting the market, and its floor for swaps."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.blocks import highest_price, is_time_to_inspect
from market_env.orders import Order, inspect_market, set_swap_floor
from market_env.spaces.declaring import Features, flag
from market_env.spaces.dials import UNUSED, Dial, SlotPart
from market_env.spaces.draft import Draft

DIALS: Final[list[Dial]] = [
    Dial("inspect", "Pay to see the demand curve and coming shocks", ("no", "yes"), ("present",)),
    Dial("swap_floor", "Over the highest price that any pool has or can expect", low=0.5, high=4.0),
]


@mypyc_attr(serializable=True)
class Desk(SlotPart):
    """It has one slot."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("desk", 1, 2, DIALS, continuous)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """When an inspection would be in time."""
        in_time = is_time_to_inspect(draft.view)
        features.put("present", "Always 1", 1.0)
        features.put("in_time", "1 if what it saw would come with the last chance to buy a block", flag(in_time))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """The floor is set only by a seat that has, or will have, something to swap."""
        view = draft.view
        if settings[0]:
            draft.orders.append(inspect_market())
        if view.leases or (view.forwards is not None and any(gpus != 0 for gpus in view.forwards.positions)):
            draft.orders.append(set_swap_floor(settings[1] * highest_price(draft.outlook)))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """A floor that is left alone is not imitated."""
        settings = [0.0, UNUSED]
        for order in orders:
            if isinstance(order, inspect_market):
                settings[0] = 1.0
            elif isinstance(order, set_swap_floor):
                settings[1] = order.price / highest_price(draft.outlook)
        return settings
