"""The size and the settings of a seat's LLM service."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import (
    most_spent,
    serve_only,
)
from market_env.bidding.finops import (
    host,
)
from market_env.bidding.outside import with_cloud_replicas
from market_env.orders import (
    QUANTIZATION_TIERS,
    configure_service,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Head
from market_env.spaces.draft import Draft
from market_env.views.market import View

HEADROOMS: Final[tuple[float, ...]] = (0.0, 1.0, 1.2, 1.4, 1.7, 2.2, 3.0, 4.5, 7.0)
SERVICE_MULTIPLES: Final[tuple[float, ...]] = (0.5, 1.0, 2.0, 4.0)
BATCH_CAPS: Final[tuple[int | None, ...]] = (None, 8, 32, 64, 128, 256, 512)
KV_BUDGETS: Final[tuple[float | None, ...]] = (None, 0.3, 0.6, 0.9, 1.0)
DEPTHS: Final[tuple[int | None, ...]] = (None, 0, 1, 2, 4, 8)
TIERS: Final[tuple[str | None, ...]] = (None, *QUANTIZATION_TIERS)
SWITCH: Final[tuple[bool | None, ...]] = (None, False, True)
HAS_SERVICE: Final = "service.worth"  # a logarithm, which is 0 for a seat without a service
SERVICE_HEADS: Final[list[Head]] = [
    Head("headroom", "Replicas to bid for, over those that the last arrival rate needs", HEADROOMS, 3, HAS_SERVICE),
    Head("service_price", "Their price, over what they earn", SERVICE_MULTIPLES, 1, HAS_SERVICE),
    Head("batch_cap", "None keeps the setting", BATCH_CAPS, 0, HAS_SERVICE),
    Head("kv_budget_fraction", "None keeps the setting", KV_BUDGETS, 0, HAS_SERVICE),
    Head("speculation_depth", "None keeps the setting", DEPTHS, 0, HAS_SERVICE),
    Head("quantization_tier", "None keeps the setting", TIERS, 0, HAS_SERVICE),
    Head("prefill_decode_split", "None keeps the setting", SWITCH, 0, HAS_SERVICE),
    Head("priority_routing", "None keeps the setting", SWITCH, 0, HAS_SERVICE),
]


@mypyc_attr(serializable=True)
class Service(Part):
    """For a tenant's service, or a budget owner's self-hosted tier."""

    def __init__(self) -> None:
        super().__init__(SERVICE_HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """A bid for replicas, with the cloud behind it if an earlier part allowed that, and any new settings."""
        headroom = HEADROOMS[choices[0]]
        multiple = SERVICE_MULTIPLES[choices[1]]
        if view.finops is None:
            bids, worth = serve_only(view, headroom, multiple)
        else:
            bids = host(view, view.finops, draft.hosted_share, headroom, multiple)
            worth = math.inf  # its traffic must be served, whatever that costs
        if draft.backs_service:
            bids = with_cloud_replicas(view, bids, worth)
        draft.orders += bids
        draft.service_dollars = most_spent(view, bids)
        if view.service is not None and any(choice != 0 for choice in choices[2:]):
            draft.orders.append(
                configure_service(
                    batch_cap=BATCH_CAPS[choices[2]],
                    kv_budget_fraction=KV_BUDGETS[choices[3]],
                    speculation_depth=DEPTHS[choices[4]],
                    quantization_tier=TIERS[choices[5]],
                    prefill_decode_split=SWITCH[choices[6]],
                    priority_routing=SWITCH[choices[7]],
                )
            )
