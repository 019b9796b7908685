"""A budget owner's bills, traffic and teams."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.finops import (
    CUSHION,
    break_even_price,
    cut_idle_seats,
    return_on_allowance,
    route,
    route_within_budget,
    top_up_allowances,
)
from market_env.orders import Order, change_seats, route_traffic, set_allowance
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.spaces.dials import UNUSED, Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.spaces.parts.organisation import THRIFTS, finops_of
from market_env.views.market import View
from market_env.views.roles import FinOpsView, TeamView
from scenarios.schema.finops import SELF_HOSTED

TEAM_SLOTS: Final = 4
HOSTED_SHARES: Final[tuple[float, ...]] = (0.0, 0.5, 1.0)
BOOK_DIALS: Final[list[Dial]] = [
    Dial("seats", "What to do with inactive seats", ("cut", "keep"), ("present",)),
    Dial("self_host", "Share of traffic", ("none", "half", "all"), ("can_host", "can_host")),
    Dial(
        "routing",
        "Fill paid tiers by net value as far as the budget allows, or by value less so many times price",
        ("within_budget", "0", "1", "3", "1000"),
        ("present",) * 4,
    ),
]
TEAM_DIALS: Final[list[Dial]] = [
    Dial("allowance", "Set it, or leave it", ("set", "leave"), ("present",)),
    Dial("dollars", "Over the part of its first allowance that is due for the time left", low=0.1, high=10.0),
]


def _routing(view: View, hosted_share: float, choice: int) -> list[Order]:
    if choice:
        return route(finops_of(view), hosted_share, THRIFTS[choice - 1])
    return route_within_budget(view, finops_of(view), hosted_share, CUSHION)


def _shares_after(finops: FinOpsView, orders: list[Order]) -> dict[str, float]:
    """Each tier's share of the traffic, once these orders have moved it."""
    total = max(sum([tier.weekly_requests for tier in finops.tiers]), 1e-9)
    shares = {tier.name: tier.weekly_requests / total for tier in finops.tiers}
    for order in orders:
        if isinstance(order, route_traffic) and order.source in shares and order.target in shares:
            moved = shares[order.source] * order.share
            shares[order.source] -= moved
            shares[order.target] += moved
    return shares


@mypyc_attr(serializable=True)
class Books(SlotPart):
    """It has one slot, and `OrganisationState` has the rest of its fields."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("books", 1, 3, BOOK_DIALS, continuous)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Whether hosting would pay."""
        view = draft.view
        break_even = break_even_price(view, finops_of(view), 1.15)
        features.put("present", "Always 1", 1.0)
        features.put("can_host", "1 if it has a self-hosted tier", flag(view.service is not None))
        features.put(
            "hosting_pays",
            "Thrice the log of the break-even GPU price, over the usual one",
            3.0 * log_ratio(break_even, draft.outlook.near[0]),
        )

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """`Serving` then hosts the share that is routed to it."""
        view = draft.view
        if not settings[0]:
            draft.orders += cut_idle_seats(finops_of(view))
        draft.hosted_share = 0.0 if view.service is None else HOSTED_SHARES[int(settings[1])]
        draft.orders += _routing(view, draft.hosted_share, int(settings[2]))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The routing whose shares come nearest."""
        finops = finops_of(draft.view)
        keeps = UNUSED
        if any(tool.inactive for tool in finops.tools):
            keeps = flag(not any(isinstance(order, change_seats) for order in orders))
        wanted = _shares_after(finops, orders)
        hosted = round(2.0 * wanted.get(SELF_HOSTED, 0.0))
        draft.hosted_share = HOSTED_SHARES[hosted]
        gaps: list[float] = []
        for choice in range(1 + len(THRIFTS)):
            shares = _shares_after(finops, _routing(draft.view, draft.hosted_share, choice))
            gaps.append(round(sum([abs(shares[name] - wanted[name]) for name in wanted]), 6))
        return [keeps, float(hosted), float(gaps.index(min(gaps)))]


def _due(view: View, team: TeamView) -> float:
    """It never falls to nothing, so that a dial can still give a team something at the end."""
    return max(team.first_allowance, 1.0) * (0.9 * view.ticks_left / view.rules.ticks + 0.1)


@mypyc_attr(serializable=True)
class Teams(SlotPart):
    """If the owner cannot pay all the allowances, each is cut alike."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("team", TEAM_SLOTS, 7, TEAM_DIALS, continuous)

    def count(self, draft: Draft) -> int:
        """All of the owner's."""
        return len(finops_of(draft.view).teams)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Its money and what it has made of it."""
        view = draft.view
        finops = finops_of(view)
        team = finops.teams[slot]
        first = max(team.first_allowance, 1.0)
        mean_return = sum([return_on_allowance(other) for other in finops.teams]) / len(finops.teams)
        features.put("present", "1 if there is such a team", 1.0)
        features.put("size", "Its first allowance, over the budget", first / max(finops.budget, 1.0))
        features.put("spent", "Over its first allowance", team.spent / first)
        features.put(
            "burn",
            "A whole episode at its last tick's spending, likewise",
            min(team.last_spend * view.rules.ticks / first, 5.0) / 2.0,
        )
        features.put(
            "return",
            "Log of half the dollars that it has delivered for each one",
            math.log(return_on_allowance(team) / 2.0),
        )
        features.put("lead", "Log of that over the teams' mean", math.log(return_on_allowance(team) / mean_return))
        free = view.budget + sum([other.allowance for other in finops.teams])
        due = sum([_due(view, other) for other in finops.teams])
        features.put("room", "Log of what the owner could give its teams, over what is due", log_ratio(free, due))

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """Notes the amount, for `finish`."""
        team = finops_of(draft.view).teams[slot]
        draft.allowances.append(team.allowance if settings[0] else settings[1] * _due(draft.view, team))

    def finish(self, draft: Draft) -> None:
        """A twentieth of the remaining budget is kept for the bills."""
        finops = finops_of(draft.view)
        amounts = draft.allowances + [team.allowance for team in finops.teams[TEAM_SLOTS:]]
        if any(amount != team.allowance for amount, team in zip(amounts, finops.teams)):
            draft.orders += top_up_allowances(draft.view, finops, amounts, 0.05 * finops.remaining)

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The last amount that was set."""
        team = finops_of(draft.view).teams[slot]
        settings = [1.0, UNUSED]
        for order in orders:
            if isinstance(order, set_allowance) and order.team == team.name:
                settings = [0.0, order.dollars / _due(draft.view, team)]
        return settings
