"""Each pool's dealings besides jobs' bids: selling leased GPUs, term leases, and sublets from rivals."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import bid_for_term, mean_price
from market_env.bidding.blocks import seats_of_role
from market_env.orders import (
    Order,
    accept_offer,
    bid_for_capacity,
    cover_teams,
    post_offer,
    propose_swap,
    return_to_spot,
    schedule_job,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.spaces.dials import UNUSED, Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.views.market import OfferView, PoolView, View

POOL_SLOTS: Final = 3
FIELDS: Final = 14
KEEP: Final = 1
OFFER: Final = 2
LEASE: Final = 1
ACCEPT: Final = 2
SWAP: Final = 3
OVER_RESERVE: Final = 1.03  # a clone that aimed at the term reserve itself would fall under it half the time
DIALS: Final[list[Dial]] = [
    Dial(
        "spare",
        "Return spare leased GPUs to the auction, keep them, or return them and offer the next tick's",
        ("return", "keep", "return_and_offer"),
        ("holds", "holds"),
    ),
    Dial("held_back", "The share that is returned only at the ask", gates=("holds",), low=-0.5, high=1.1),
    Dial("ask", "That price, and the offer's, over the usual one", gates=("holds",), low=0.3, high=3.0),
    Dial(
        "get",
        "Bid for a term lease, accept the cheapest offer, or propose a swap to a broker",
        ("none", "lease", "accept", "swap"),
        ("can_lease", "has_offer", "has_broker"),
    ),
    Dial("gpus", "To get", low=1.0, high=32.0, switch="get"),
    Dial("price", "The most to pay for them, over the usual price", low=0.4, high=2.5, switch="get"),
    Dial("ticks", "To hold them for", low=1.0, high=32.0, switch="get"),
]


def _cheapest_offer(view: View, pool: PoolView) -> OfferView | None:
    best: OfferView | None = None
    for offer in view.offers:
        if offer.pool == pool.name and offer.seller != view.seat and (best is None or offer.price < best.price):
            best = offer
    return best


def _brokers(view: View) -> list[str]:
    return [name for name in seats_of_role(view, "broker") if name != view.seat]


def _spare_gpus(view: View, pool: PoolView, orders: list[Order]) -> float:
    """Leased GPUs that the orders so far have found no use for. A service's pool is left to the service."""
    if view.service is not None and view.service.pool == pool.name:
        return 0.0
    spare = pool.owned_gpus
    if spare:
        scheduled = {order.job for order in orders if isinstance(order, schedule_job) and order.pool == pool.name}
        for job in view.jobs:
            if job.name in scheduled:
                spare -= job.gpus
    return spare


@mypyc_attr(serializable=True)
class Pools(SlotPart):
    """An owner's spare GPUs cover its teams before they are returned."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("pool", POOL_SLOTS, FIELDS, DIALS, continuous)

    def count(self, draft: Draft) -> int:
        """All of the scenario's."""
        return len(draft.view.pools)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Its price, its supply and the seat's part of that."""
        view = draft.view
        pool = view.pools[slot]
        near = draft.outlook.near[slot]
        offer = _cheapest_offer(view, pool)
        present = max(pool.present_gpus, 1.0)
        features.put("present", "1 if there is such a pool", 1.0)
        features.put("first", "1 if it is the first", flag(slot == 0))
        features.put("price", "Log of its usual price, over its term reserve", log_ratio(near, pool.term_reserve))
        features.put("trend", "Log of its last price, over the recent mean", log_ratio(pool.price, mean_price(pool)))
        features.put(
            "surprise", "Log of the recent price, over the one that was expected", draft.outlook.surprises[slot]
        )
        features.put(
            "supply", "Log of its GPUs, over the usual number", math.log(present / draft.outlook.usual_gpus[slot])
        )
        features.put("unsold", "Share of them that nobody held, in quarters", 4.0 * pool.unsold_gpus / present)
        features.put("holds", "1 if the seat has leased GPUs", flag(pool.owned_gpus > 0.0))
        features.put("owned", "Their share of the pool, in quarters", 4.0 * pool.owned_gpus / present)
        features.put("idle", "Likewise for those that it held and did not use", 4.0 * pool.idle_gpus / present)
        features.put("can_lease", "1 if GPUs are on term sale", flag(pool.term_gpus >= 1.0 and view.rules.priced))
        features.put("has_offer", "1 if a rival offers GPUs", flag(offer is not None))
        features.put(
            "offer",
            "Log of the cheapest offer, over the usual price",
            0.0 if offer is None else log_ratio(offer.price, near),
        )
        features.put("has_broker", "1 if there is a broker to swap with", flag(len(_brokers(view)) > 0))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """What cannot be done is left out."""
        pool = draft.view.pools[slot]
        near = draft.outlook.near[slot]
        if pool.owned_gpus and int(settings[0]) != KEEP:
            self._sell(draft, pool, min(max(settings[1], 0.0), 1.0), settings[2] * near, int(settings[0]) == OFFER)
        if settings[3]:
            self._get(draft, pool, int(settings[3]), float(round(settings[4])), settings[5] * near, round(settings[6]))

    def _sell(self, draft: Draft, pool: PoolView, held_back: float, ask: float, offers: bool) -> None:
        view = draft.view
        spare = _spare_gpus(view, pool, draft.orders)
        if spare < 0.001:
            return
        expensive = float(int(held_back * spare))
        if view.finops is not None and view.finops.teams:
            draft.orders.append(cover_teams(spare, pool.name))
        if spare - expensive >= 0.001:
            draft.orders.append(return_to_spot(spare - expensive, 0.0, pool.name))
        if expensive:
            draft.orders.append(return_to_spot(expensive, ask, pool.name))
        if offers:
            draft.orders.append(post_offer(spare, ask, 1, 1, pool.name))

    def _get(self, draft: Draft, pool: PoolView, how: int, gpus: float, price: float, ticks: int) -> None:
        view = draft.view
        offer = _cheapest_offer(view, pool)
        brokers = _brokers(view)
        if how == LEASE:
            draft.orders += bid_for_term(view, pool, gpus, price, ticks)
        elif how == ACCEPT and offer is not None and offer.price <= price:
            draft.orders.append(accept_offer(offer.id, gpus))
        elif how == SWAP and brokers:
            draft.orders.append(propose_swap(brokers[view.tick % len(brokers)], gpus, price, ticks, pool.name))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """Of several ways to get GPUs, the last counts."""
        view = draft.view
        pool = view.pools[slot]
        near = draft.outlook.near[slot]
        offer = _cheapest_offer(view, pool)
        getting = [0.0, UNUSED, UNUSED, UNUSED]
        returned = 0.0
        expensive = 0.0
        ask = UNUSED
        selling = 0
        for order in orders:
            if isinstance(order, return_to_spot) and view.pool(order.pool) is pool:
                returned += order.gpus
                if order.ask > 0.0:
                    expensive += order.gpus
                    ask = order.ask / near
            elif isinstance(order, post_offer) and view.pool(order.pool) is pool:
                selling = OFFER
            elif isinstance(order, bid_for_capacity) and order.duration > 1 and view.pool(order.pool) is pool:
                getting = [float(LEASE), order.gpus, OVER_RESERVE * order.price / near, float(order.duration)]
            elif isinstance(order, accept_offer) and offer is not None and order.offer == offer.id:
                getting = [float(ACCEPT), order.gpus or offer.gpus, 1.1 * offer.price / near, UNUSED]
            elif isinstance(order, propose_swap) and view.pool(order.pool) is pool:
                getting = [float(SWAP), order.gpus, order.price / near, float(order.duration)]
        if getting[0] == LEASE and returned > pool.owned_gpus and view.role != "broker":  # see `ResoldLeases`
            getting = [0.0, UNUSED, UNUSED, UNUSED]
        if _spare_gpus(view, pool, orders) < 0.001:
            return [0.0, UNUSED, UNUSED, *getting]
        if not returned:
            return [float(KEEP), UNUSED, UNUSED, *getting]
        return [float(selling), (expensive + 0.5) / returned if expensive else -0.2, ask, *getting]


@mypyc_attr(serializable=True)
class ResoldLeases(Part):
    """A broker has no use for GPUs, so a lease that it bids for goes to the spot auction from its first tick."""

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """It has no heads. If the lease is not won, the return is refused."""
        for order in list(draft.orders):
            if isinstance(order, bid_for_capacity) and order.duration > 1:
                draft.orders.append(return_to_spot(order.gpus, 0.0, order.pool))
