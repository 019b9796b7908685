"""A budget owner's bills, traffic and allowances."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import HEADROOM, mean_price
from market_env.bidding.finops import (
    break_even_price,
    cut_idle_seats,
    paid_tiers,
    route,
    share_allowances,
    weekly_requests,
)
from market_env.finops.catalogue import WEEKS_PER_MONTH
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, Head, log_ratio
from market_env.spaces.draft import Draft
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
]


@mypyc_attr(serializable=True)
class OrganisationState(Part):
    """The fields that describe a budget owner's organisation."""

    def observe(self, features: Features, view: View) -> None:
        """The budget, the burn and the teams, in all."""
        finops = finops_of(view)
        budget = max(finops.budget, 1e-6)
        burn = max(finops.weekly_burn, 1e-6)
        total = max(weekly_requests(finops), 1e-6)
        idle = 0.0
        api = 0.0
        paid = 0.0
        strain = 0.0
        allowances = 0.0
        team_gpus = 0.0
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


@mypyc_attr(serializable=True)
class Organisation(Part):
    """The heads that manage it."""

    def __init__(self) -> None:
        super().__init__(HEADS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Seat cuts, routing and allowances. `Service` then hosts the share that is routed to it."""
        cuts, hosted, thrift, keep = choices
        finops = finops_of(view)
        if cuts:
            draft.orders += cut_idle_seats(finops)
        draft.hosted_share = HOSTED_SHARES[hosted]
        draft.orders += route(finops, draft.hosted_share, THRIFTS[thrift])
        kept_share = KEPT_SHARES[keep]
        if kept_share is not None:
            draft.orders += share_allowances(view, finops, kept_share * finops.remaining)
            draft.allowances_set = True


def finops_of(view: View) -> FinOpsView:
    """The part of a view that only a budget owner has."""
    assert view.finops is not None
    return view.finops
