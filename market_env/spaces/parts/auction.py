"""The spaces of the textbook auctions, in which one GPU is worth at most $1 an hour, and the house's reserve."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import live_jobs
from market_env.orders import bid_for_capacity, set_reserve
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, Head, log_ratio
from market_env.spaces.dials import Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.views.market import View

BIDS: Final[tuple[float, ...]] = tuple([step / 20.0 for step in range(1, 20)])  # Banchio and Skrzypacz's (2022)
RESERVES: Final[tuple[float, ...]] = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0)


def _bid(draft: Draft, price: float) -> None:
    """One price for every ready job. A bid under the reserve is no bid."""
    if price >= draft.view.pools[0].reserve:
        draft.orders += [bid_for_capacity(job.gpus, price, 1, job.name) for job in live_jobs(draft.view)]


def _put_value(features: Features, view: View) -> None:
    value = max([0.0] + [job.value_per_gpu_hour for job in live_jobs(view)])
    features.put("value", "Of the GPU in this tick, from -1 for $0 to 1 for $1", 2.0 * value - 1.0)
    features.put("reserve", "Likewise", 2.0 * view.pools[0].reserve - 1.0)


@mypyc_attr(serializable=True)
class SealedBid(SlotPart):
    """It sees nothing of the past, so a policy is a bid for each value."""

    def __init__(self) -> None:
        super().__init__("bid", 1, 3, [Dial("price", "Dollars per GPU-hour", low=0.0, high=1.0)], continuous=True)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Its value, and the reserve."""
        features.put("present", "Always 1", 1.0)
        _put_value(features, draft.view)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """The bid."""
        _bid(draft, settings[0])


@mypyc_attr(serializable=True)
class ListedBid(Part):
    """It sees the last price too, so a policy can punish and forgive."""

    def __init__(self) -> None:
        super().__init__([Head("bid", "Dollars per GPU-hour", BIDS, len(BIDS) // 2, alone=True)])

    def observe(self, features: Features, view: View) -> None:
        """Its value, the reserve and the last price."""
        _put_value(features, view)
        features.put("price", "Likewise for the last tick's", 2.0 * view.pools[0].price - 1.0)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """The bid."""
        _bid(draft, BIDS[choices[0]])


@mypyc_attr(serializable=True)
class ReservePrice(SlotPart):
    """The house's, in dollars. An action of 0 is $0.25, so that the optimum has to be learned."""

    def __init__(self) -> None:
        super().__init__("house", 1, 2, [Dial("reserve", "Dollars; under 0 is 0", low=-0.5, high=1.0)], continuous=True)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """The reserve that is in force."""
        features.put("present", "Always 1", 1.0)
        features.put("reserve", "From -1 for $0 to 1 for $1", 2.0 * draft.view.pools[0].reserve - 1.0)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """It holds from the next tick."""
        draft.orders.append(set_reserve(max(settings[0], 0.0)))


@mypyc_attr(serializable=True)
class HouseRent(Part):
    """The house's reserve in any market."""

    def __init__(self, continuous: bool, alone: bool = False) -> None:
        meaning = "Dollars per GPU-hour, times each pool's price factor"
        super().__init__([Head("reserve", meaning, RESERVES, 4, continuous=continuous, alone=alone)])

    def observe(self, features: Features, view: View) -> None:
        """What went unsold."""
        pool = view.pools[0]
        features.enter("house")
        features.put("unsold", "Share of the first pool that nobody held", pool.unsold_gpus / pool.total_gpus)
        features.put("reserve", "Log of its reserve, over 1 dollar", log_ratio(pool.reserve, 1.0))

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """It holds from the next tick."""
        if view.rules.priced:
            draft.orders.append(set_reserve(RESERVES[choices[0]]))
