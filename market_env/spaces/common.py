"""The parts of observations and actions that several roles share: time, the market, leases and serving."""

import math
from typing import Final

from market_env.orders import QUANTIZATION_TIERS, Order, accept_offer, configure_service
from market_env.plans.bidding import bid_for_term, mean_price
from market_env.spaces.declaring import Features, Head, flag, log_ratio
from market_env.views.market import OfferView, View
from market_env.views.roles import ServiceView
from scenarios.units import HOUR_S

SERVICE_FIELDS: Final = 21
TERM_SHARES: Final[tuple[float, ...]] = (0.0, 0.25, 0.5, 1.0)
TERM_MARKUPS: Final[tuple[float, ...]] = (1.0, 1.15, 1.5)
HEADROOMS: Final[tuple[float, ...]] = (0.0, 1.0, 1.2, 1.4, 1.7, 2.2, 3.0, 4.5, 7.0)
SERVICE_MULTIPLES: Final[tuple[float, ...]] = (0.5, 1.0, 2.0, 4.0)
BATCH_CAPS: Final[tuple[int | None, ...]] = (None, 8, 32, 64, 128, 256, 512)
KV_BUDGETS: Final[tuple[float | None, ...]] = (None, 0.3, 0.6, 0.9, 1.0)
DEPTHS: Final[tuple[int | None, ...]] = (None, 0, 1, 2, 4, 8)
TIERS: Final[tuple[str | None, ...]] = (None, *QUANTIZATION_TIERS)
SWITCH: Final[tuple[bool | None, ...]] = (None, False, True)

TERM_HEADS: Final[list[Head]] = [
    Head("term_share", "Share of the GPUs on term sale to bid for, for the longest lease", TERM_SHARES, 0),
    Head("term_price", "That bid's price, over the term reserve", TERM_MARKUPS, 0),
    Head("accept", "Take the cheapest offer if it is below the recent price", (False, True), 0),
]
SERVICE_HEADS: Final[list[Head]] = [
    Head("headroom", "Replicas to bid for, over those that the last arrival rate needs", HEADROOMS, 3),
    Head("service_price", "Their price, over what they earn", SERVICE_MULTIPLES, 1),
    Head("batch_cap", "None keeps the setting", BATCH_CAPS, 0),
    Head("kv_budget_fraction", "None keeps the setting", KV_BUDGETS, 0),
    Head("speculation_depth", "None keeps the setting", DEPTHS, 0),
    Head("quantization_tier", "None keeps the setting", TIERS, 0),
    Head("prefill_decode_split", "None keeps the setting", SWITCH, 0),
    Head("priority_routing", "None keeps the setting", SWITCH, 0),
]


def reference_price(view: View) -> float:
    """Prices are observed relative to this, so that a policy moves between scenarios."""
    pool = view.pools[0]
    return pool.term_reserve if pool.term_reserve > 0.0 else 2.6


def cheapest_offer(view: View) -> OfferView | None:
    """A rival's, in the first pool."""
    best: OfferView | None = None
    for offer in view.offers:
        if (
            offer.seller != view.seat
            and offer.pool == view.pools[0].name
            and (best is None or offer.price < best.price)
        ):
            best = offer
    return best


def encode_time(features: Features, view: View) -> None:
    """The clock and the budget's pace."""
    rules, left = view.rules, view.ticks_left / view.rules.ticks
    features.enter("time")
    features.put("left", "Share of the episode left", left)
    features.put("ending", "Rises from 0 to 1 over the last 16 ticks", max(1.0 - view.ticks_left / 16.0, 0.0))
    features.put("sin", "Time of day", math.sin(view.hour * math.pi / 12.0))
    features.put("cos", "Time of day", math.cos(view.hour * math.pi / 12.0))
    share = view.budget / max(rules.starting_budget, 1e-9)
    features.enter("budget")
    features.put("left", "Share of the budget neither spent nor committed", share)
    features.put("pace", "Log of that over the share of the episode left", log_ratio(share, max(left, 0.01)))
    features.put("bankrupt", "1 if bankrupt", flag(view.bankrupt))


def encode_market(features: Features, view: View) -> None:
    """The first pool, rivals' bids and the cheapest offer."""
    pool, reference = view.pools[0], reference_price(view)
    recent, total = pool.recent_prices, pool.total_gpus
    hours_left = max(view.ticks_left, 1) * view.tick_hours
    features.put(
        "reach",
        "Log share of the pool that it could rent to the end",
        log_ratio(min(view.budget / (hours_left * reference), total), total / 4.0),
    )
    features.enter("market")
    features.put("priced", "1 if the mechanism has prices", flag(view.rules.priced))
    features.put(
        "price", "Log last spot price of the first pool, over its term reserve", log_ratio(pool.price, reference)
    )
    features.put(
        "price_before", "Likewise a tick earlier", log_ratio(recent[-2] if len(recent) > 1 else pool.price, reference)
    )
    features.put("price_mean", "Likewise for the mean of 8 ticks", log_ratio(mean_price(pool), reference))
    features.put("reserve", "Likewise for the spot reserve", log_ratio(pool.reserve, reference))
    features.put("free", "Share of the pool that is healthy and not leased", pool.free_gpus / total)
    features.put("term_on_sale", "GPUs on term sale, in quarters of the pool", 4.0 * pool.term_gpus / total)
    features.put("owned", "GPUs held under term leases, in quarters of the pool", 4.0 * pool.owned_gpus / total)
    features.put("idle", "GPUs held and unused, in quarters of the pool", 4.0 * pool.idle_gpus / total)
    ticks_left = 0
    for lease in view.leases:
        ticks_left = max(ticks_left, 0 if lease.sold else lease.ticks_left)
    features.put("lease_left", "Longest lease held, over the longest allowed", ticks_left / view.rules.term_max_ticks)
    gpus, spend, aggressive = 0.0, 0.0, 0.0
    for rival in view.seats:
        if rival.name != view.seat:
            gpus += rival.last_bid_gpus
            spend += rival.last_bid_gpus * rival.last_bid_price
            aggressive += rival.last_bid_gpus if rival.behaviour == "aggressive" else 0.0
    features.put("rival_demand", "GPUs that rivals last bid for, over the pool", gpus / total)
    features.put(
        "rival_price",
        "Log of their mean price, over the term reserve",
        log_ratio(spend / gpus, reference) if gpus else 0.0,
    )
    features.put("rival_aggressive", "The part bid by aggressive rivals, over the pool", aggressive / total)
    offer = cheapest_offer(view)
    features.put(
        "offer_gpus",
        "GPUs in the cheapest offer, in quarters of the pool",
        0.0 if offer is None else 4.0 * offer.gpus / total,
    )
    features.put(
        "offer_price",
        "Log of its price, over the term reserve",
        0.0 if offer is None else log_ratio(offer.price, reference),
    )


def encode_service(features: Features, view: View) -> None:
    """Zeros for a seat without one."""
    service = view.service
    if service is None:
        features.blank(SERVICE_FIELDS)
        return
    capacity, settings = service.replica_requests_per_s, service.settings
    most, reference = capacity * service.max_replicas, reference_price(view)
    features.enter("service")
    features.put(
        "deployed", "1 if the seat has a running service; all of this part is 0 without one", flag(service.deployed)
    )
    features.put("replicas", "Replicas, over the most allowed", service.replicas / service.max_replicas)
    features.put("arrival_rate", "Over the capacity of the most replicas allowed", service.arrival_rate / most)
    features.put(
        "load",
        "Arrival rate over the capacity of the replicas running",
        service.arrival_rate / (capacity * max(service.replicas, 1)),
    )
    features.put(
        "worth",
        "Log of what a busy GPU earns, over the term reserve",
        log_ratio(capacity * HOUR_S * service.value_per_request / service.gpus_per_replica, reference),
    )
    features.put(
        "queue_depth", "Log(1 + seconds for one replica to clear it)", math.log(1.0 + service.queue_depth / capacity)
    )
    features.put(
        "active_requests",
        "Over the batch cap of the replicas running",
        service.active_requests / (settings.batch_cap * max(service.replicas, 1)),
    )
    features.put("kv_occupancy", "Share of the cache in use", service.kv_occupancy)
    features.put("mean_prompt", "Log of tokens over 1,024", log_ratio(service.mean_prompt_tokens, 1024.0))
    features.put("ttft_p50", "Log over the target", log_ratio(service.ttft_p50_ms, service.slo_ttft_ms))
    features.put("ttft_p99", "Log over the target", log_ratio(service.ttft_p99_ms, service.slo_ttft_ms))
    features.put("itl_p50", "Log over the target", log_ratio(service.itl_p50_ms, service.slo_tpot_ms))
    features.put("tokens_per_s", "Log(1 + thousands)", math.log(1.0 + service.tokens_per_s / 1000.0))
    features.put("slo_compliance", "Share of requests within the SLO", service.slo_compliance)
    features.put("gpu_memory", "Hundreds of GB on each GPU", service.gpu_memory_used_gb / 100.0)
    features.put("cost", "Log(1 + dollars per million tokens)", math.log(1.0 + 1000.0 * service.cost_per_1k_tokens))
    features.put("acceptance", "Share of draft tokens kept", service.speculation_acceptance)
    features.put("evictions", "Log(1 + evictions per second)", math.log(1.0 + service.evictions / view.rules.tick_s))
    features.put(
        "quantization", "0, 0.5 or 1 for FP16, INT8 or INT4", QUANTIZATION_TIERS.index(settings.quantization_tier) / 2.0
    )
    features.put("split", "1 if prefill and decode are split", flag(settings.prefill_decode_split))
    features.put("priority", "1 under priority routing", flag(settings.priority_routing))


def decode_term(view: View, action: list[int], at: int) -> list[Order]:
    """From TERM_HEADS, which start at position `at`."""
    pool = view.pools[0]
    orders = bid_for_term(
        view,
        pool,
        pool.term_gpus * TERM_SHARES[action[at]],
        pool.term_reserve * TERM_MARKUPS[action[at + 1]],
        view.ticks_left,
    )
    offer = cheapest_offer(view) if action[at + 2] else None
    if offer is not None and offer.price < mean_price(pool):
        orders.append(accept_offer(offer.id))
    return orders


def decode_settings(service: ServiceView | None, action: list[int], at: int) -> list[Order]:
    """From the last six SERVICE_HEADS; the first is at position `at`."""
    if service is None or not any(action[at + 2 : at + 8]):
        return []
    return [
        configure_service(
            batch_cap=BATCH_CAPS[action[at + 2]],
            kv_budget_fraction=KV_BUDGETS[action[at + 3]],
            speculation_depth=DEPTHS[action[at + 4]],
            quantization_tier=TIERS[action[at + 5]],
            prefill_decode_split=SWITCH[action[at + 6]],
            priority_routing=SWITCH[action[at + 7]],
        )
    ]
