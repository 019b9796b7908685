"""The size, the price and the settings of a seat's LLM service."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import serve_only, service_value_per_gpu_hour
from market_env.bidding.finops import bid_to_host, hosted_rate
from market_env.bidding.outside import with_cloud_replicas
from market_env.orders import Order, bid_for_capacity, configure_service, rent_cloud, return_to_spot
from market_env.spaces.declaring import Features, flag
from market_env.spaces.dials import UNUSED, Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.spaces.parts.service import BATCH_CAPS, DEPTHS, KV_BUDGETS, SWITCH, TIERS


def _setting(name: str, options: tuple[object, ...]) -> Dial:
    choices = tuple(["keep"] + [str(option) for option in options[1:]])
    return Dial(name, "A new setting", choices, ("present",) * (len(options) - 1))


DIALS: Final[list[Dial]] = [
    Dial("headroom", "Replicas to bid for, over those that the arrival rate needs", low=0.35, high=5.6),
    Dial("price", "Their price, over what they earn", low=0.05, high=20.0),
    Dial("cloud", "Rent in the cloud the replicas that it does not win", ("no", "yes"), ("has_cloud",)),
    _setting("batch_cap", BATCH_CAPS),
    _setting("kv_budget_fraction", KV_BUDGETS),
    _setting("speculation_depth", DEPTHS),
    _setting("quantization_tier", TIERS),
    _setting("prefill_decode_split", SWITCH),
    _setting("priority_routing", SWITCH),
]


def _position(options: tuple[object, ...], value: object) -> float:
    return float(options.index(value)) if value in options else 0.0


@mypyc_attr(serializable=True)
class Serving(SlotPart):
    """For a tenant's service, or a budget owner's self-hosted tier. `ServiceState` has the rest of its fields."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("serving", 1, 3, DIALS, continuous)

    def count(self, draft: Draft) -> int:
        """One, if the seat hosts a model."""
        return 0 if draft.view.service is None else 1

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """What it can do."""
        features.put("present", "1 if the seat hosts a model", 1.0)
        features.put("has_cloud", "1 if there is a cloud", flag(draft.view.cloud is not None))
        features.put("opening", "1 in the first tick", flag(draft.view.tick == 0))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """An owner hosts the share that `Books` routed to it."""
        view = draft.view
        if view.finops is None:
            bids = serve_only(view, settings[0], settings[1])[0]
        else:
            bids = bid_to_host(view, view.finops, draft.hosted_share, settings[0], settings[1])
        draft.orders += with_cloud_replicas(view, bids, math.inf) if settings[2] else bids
        if any(settings[3:]):
            draft.orders.append(
                configure_service(
                    batch_cap=BATCH_CAPS[int(settings[3])],
                    kv_budget_fraction=KV_BUDGETS[int(settings[4])],
                    speculation_depth=DEPTHS[int(settings[5])],
                    quantization_tier=TIERS[int(settings[6])],
                    prefill_decode_split=SWITCH[int(settings[7])],
                    priority_routing=SWITCH[int(settings[8])],
                )
            )

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The headroom is read from the GPUs that the orders would leave it."""
        view = draft.view
        service = view.service
        assert service is not None
        settings = [UNUSED, UNUSED, UNUSED] + [0.0] * 6
        gpus = view.pool(service.pool).owned_gpus
        price = 0.0
        for order in orders:
            if isinstance(order, bid_for_capacity) and order.job is None and order.duration == 1:
                gpus += order.gpus
                price = order.price
                settings[2] = 0.0
            elif isinstance(order, return_to_spot) and view.pool(order.pool).name == service.pool:
                gpus -= order.gpus
            elif isinstance(order, rent_cloud) and order.job is None:
                settings[2] = 1.0
            elif isinstance(order, configure_service):
                settings[3:] = [
                    _position(BATCH_CAPS, order.batch_cap),
                    _position(KV_BUDGETS, order.kv_budget_fraction),
                    _position(DEPTHS, order.speculation_depth),
                    _position(TIERS, order.quantization_tier),
                    _position(SWITCH, order.prefill_decode_split),
                    _position(SWITCH, order.priority_routing),
                ]
        rate = service.arrival_rate if view.finops is None else hosted_rate(view.finops, draft.hosted_share)
        replicas = round(gpus / service.gpus_per_replica)
        if rate > 0.0 and replicas > 0:
            # Of the headrooms that round up to so many replicas, one near the top is the safest to learn.
            settings[0] = min((replicas - 0.25) * service.replica_requests_per_s / rate, 2.0)
            if price:
                settings[1] = price / max(service_value_per_gpu_hour(service, rate, replicas), 1e-9)
        return settings
