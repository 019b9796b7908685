"""The finops seat's observation and action."""

from typing import Final

from market_env.finops.catalogue import WEEKS_PER_MONTH
from market_env.orders import Order
from market_env.plans.bidding import HEADROOM, mean_price
from market_env.plans.finops import (
    break_even_price,
    cut_idle_seats,
    host,
    paid_tiers,
    route,
    share_allowances,
    weekly_requests,
)
from market_env.spaces.common import (
    HEADROOMS,
    SERVICE_HEADS,
    SERVICE_MULTIPLES,
    TERM_HEADS,
    decode_settings,
    decode_term,
    encode_market,
    encode_service,
    encode_time,
)
from market_env.spaces.declaring import Features, Head, log_ratio
from market_env.views.market import View
from market_env.views.roles import FinOpsView

HOSTED_SHARES: Final[tuple[float, ...]] = (0.0, 0.5, 1.0)
THRIFTS: Final[tuple[float, ...]] = (0.0, 1.0, 3.0, 1000.0)
KEPT_SHARES: Final[tuple[float | None, ...]] = (None, 0.1, 0.25, 0.5, 0.75)
HEADS: Final[list[Head]] = [
    Head("cut_seats", "Cut every inactive seat", (False, True), 1),
    Head("self_host", "Share of traffic to self-host", HOSTED_SHARES, 0),
    Head("thrift", "Fill paid tiers, short of a breach, in order of value - this x price", THRIFTS, 1),
    Head("keep", "Share of the remaining budget kept from the teams; None changes nothing", KEPT_SHARES, 0),
    *TERM_HEADS,
    *SERVICE_HEADS,
]
TERM_AT: Final = 4
SERVICE_AT: Final = 7


def _finops(view: View) -> FinOpsView:
    assert view.finops is not None
    return view.finops


def encode(features: Features, view: View) -> None:
    """Time, budget, the market, the service and the organisation."""
    encode_time(features, view)
    encode_market(features, view)
    encode_service(features, view)
    finops = _finops(view)
    budget, burn, total = (max(finops.budget, 1e-6), max(finops.weekly_burn, 1e-6), max(weekly_requests(finops), 1e-6))
    idle, api, paid, strain, allowances, team_gpus = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for tool in finops.tools:
        idle += tool.inactive * tool.price_per_month / WEEKS_PER_MONTH
    for tier in paid_tiers(finops):
        api += tier.weekly_requests * tier.price * finops.traffic
        paid += tier.weekly_requests
        strain = max(strain, tier.p95_ms / tier.sla_ms)
    for team in finops.teams:
        allowances += team.allowance
        team_gpus += team.last_gpus
    features.enter("finops")
    features.put("remaining", "Share of the budget unspent", finops.remaining / budget)
    features.put("overrun", "Projected overrun, over the budget", finops.projected_overrun / budget)
    features.put("savings", "Savings so far, over the budget", finops.savings / budget)
    features.put("breaches", "Tiers in breach", float(finops.breaches))
    features.put("traffic", "The traffic multiplier", finops.traffic)
    features.put("idle_seats", "Share of the burn that is inactive seats", idle / burn)
    features.put("api", "Share of the burn that is paid tiers", api / burn)
    features.put("self_hosted", "Share of traffic that is self-hosted", 1.0 - paid / total if finops.tiers else 0.0)
    features.put("strain", "Highest p95 of a paid tier, over its SLA", strain)
    features.put(
        "make_or_buy",
        "Log of the break-even GPU price, over the recent one",
        log_ratio(break_even_price(view, finops, HEADROOM), mean_price(view.pools[0])),
    )
    features.put("allowances", "What the teams may still spend, over the budget", allowances / budget)
    features.put("team_gpus", "Share of the pool that the teams held", team_gpus / view.pools[0].total_gpus)


def decode(view: View, action: list[int]) -> list[Order]:
    """Seat cuts, routing, allowances, hosting and a term bid."""
    finops, share, kept = _finops(view), HOSTED_SHARES[action[1]], KEPT_SHARES[action[3]]
    orders = cut_idle_seats(finops) if action[0] else []
    orders += route(finops, share, THRIFTS[action[2]])
    if kept is not None:
        orders += share_allowances(view, finops, kept * finops.remaining)
    orders += host(view, finops, share, HEADROOMS[action[SERVICE_AT]], SERVICE_MULTIPLES[action[SERVICE_AT + 1]])
    return orders + decode_term(view, action, TERM_AT) + decode_settings(view.service, action, SERVICE_AT)
