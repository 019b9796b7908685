"""A bidder's orders that belong to no pool: inspecting the market, and its floor for swaps."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.blocks import dearest_price, is_time_to_inspect
from market_env.orders import Order, inspect_market, set_swap_floor
from market_env.spaces.declaring import Features, flag
from market_env.spaces.dials import UNUSED, Dial, Panel, Scene

DIALS: Final[list[Dial]] = [
    Dial("inspect", "Pay to see the demand curve and coming shocks", ("no", "yes"), ("present",)),
    Dial("swap_floor", "Over the dearest price that any pool has or can expect", low=0.5, high=4.0),
]


@mypyc_attr(serializable=True)
class Desk(Panel):
    """It has one slot."""

    def __init__(self) -> None:
        super().__init__("desk", 1, 2, DIALS)

    def observe(self, features: Features, scene: Scene, slot: int) -> None:
        """When an inspection would be in time."""
        in_time = is_time_to_inspect(scene.view)
        features.put("present", "Always 1", 1.0)
        features.put("in_time", "1 if what it saw would come with the last chance to buy a block", flag(in_time))

    def decide(self, scene: Scene, slot: int, settings: list[float]) -> None:
        """The floor is set only by a seat that has, or will have, something to swap."""
        view = scene.view
        if settings[0]:
            scene.orders.append(inspect_market())
        if view.leases or (view.forwards is not None and any(view.forwards.positions)):
            scene.orders.append(set_swap_floor(settings[1] * dearest_price(scene.outlook)))

    def imitate(self, scene: Scene, slot: int, orders: list[Order]) -> list[float]:
        """A floor that is left alone is not imitated."""
        settings = [0.0, UNUSED]
        for order in orders:
            if isinstance(order, inspect_market):
                settings[0] = 1.0
            elif isinstance(order, set_swap_floor):
                settings[1] = order.price / dearest_price(scene.outlook)
        return settings
