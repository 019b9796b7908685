"""Plans that finops scripts and learners' actions both use: seat cuts, routing and hosting."""

import math
from typing import Final

from librt.vecs import vec

from market_env.bidding import bid_for_replicas, replicas_for, service_value_per_gpu_hour
from market_env.bidding.forwards import block_cost, lift_asks, pool_index
from market_env.bidding.outlook import Outlook
from market_env.bidding.outside import with_cloud_replicas
from market_env.core.sorting import descending
from market_env.finops.catalogue import CONGESTION
from market_env.orders import (
    Order,
    bid_for_capacity,
    buy_block,
    buy_forward,
    change_seats,
    configure_service,
    cover_teams,
    return_to_spot,
    route_traffic,
    set_allowance,
)
from market_env.views.market import View
from market_env.views.roles import FinOpsView, TeamView, TierView
from scenarios.schema.finops import SELF_HOSTED
from scenarios.units import HOUR_S, WEEK_S
from scenarios.vectors import zeros

CUSHION: Final = 0.02  # of the budget, that routing leaves unspent
ROUNDING_DOLLARS: Final = 0.001  # allowances are rounded to micro-dollars
FIRM_BID: Final = 20.0  # losing the GPUs under routed traffic means a breach


def cut_idle_seats(finops: FinOpsView) -> list[Order]:
    """Down to the active seats of each tool."""
    return [change_seats(tool.name, -tool.inactive) for tool in finops.tools if tool.inactive]


def paid_tiers(finops: FinOpsView) -> list[TierView]:
    """All but the self-hosted one."""
    return [tier for tier in finops.tiers if tier.name != SELF_HOSTED]


def weekly_requests(finops: FinOpsView) -> float:
    """Over all tiers, before the traffic multiplier."""
    total = 0.0
    for tier in finops.tiers:
        total += tier.weekly_requests
    return total


def safe_requests(finops: FinOpsView, tier: TierView) -> float:
    """The most that can be routed to a paid tier without a breach."""
    excess = (tier.sla_ms / tier.base_p95_ms - 1.0) / CONGESTION
    if excess < 0.0:
        return 0.0
    return 1e18 if excess >= 1.0 else 0.999 * tier.starting_requests / (1.0 - excess) / max(finops.traffic, 1e-9)


def _loads(finops: FinOpsView, hosted_share: float, thrift: float) -> vec[float]:
    """By tier: self-host a share, and fill the paid ones without a breach in order of value - thrift x price."""
    tiers = paid_tiers(finops)
    total = weekly_requests(finops)
    loads = zeros(len(finops.tiers))
    left = total
    if len(tiers) < len(finops.tiers):
        loads[-1] = total * hosted_share
        left -= loads[-1]
    order = descending(vec[float]([tier.value - thrift * tier.price for tier in tiers]))
    for index in order:
        loads[index] = min(left, safe_requests(finops, tiers[index]))
        left -= loads[index]
    loads[order[0]] += left
    return loads


def _present_loads(finops: FinOpsView) -> vec[float]:
    return vec[float]([tier.weekly_requests for tier in finops.tiers])


def _weekly_cost(finops: FinOpsView, loads: vec[float]) -> float:
    total = 0.0
    for index, tier in enumerate(finops.tiers):
        total += loads[index] * tier.price * finops.traffic
    return total


def _move_to(finops: FinOpsView, loads: vec[float]) -> list[Order]:
    total = weekly_requests(finops)
    now = _present_loads(finops)
    orders: list[Order] = []
    for source in range(len(now)):
        for target in range(len(now)):
            moved = min(now[source] - loads[source], loads[target] - now[target])
            if moved > 1e-9 * total:
                emptied = now[source] - moved <= 1e-9 * total  # a crumb left behind could still breach
                share = 1.0 if emptied else moved / now[source]
                orders.append(route_traffic(finops.tiers[source].name, finops.tiers[target].name, share))
                now[source] -= moved
                now[target] += moved
    return orders


def route(finops: FinOpsView, hosted_share: float, thrift: float) -> list[Order]:
    """Self-host a share, and fill the paid tiers in order of value - thrift x price."""
    return _move_to(finops, _loads(finops, hosted_share, thrift)) if paid_tiers(finops) else []


def route_within_budget(view: View, finops: FinOpsView, hosted_share: float, cushion: float) -> list[Order]:
    """The routing with most net value, blended with cheaper ones as far as the budget needs."""
    if not paid_tiers(finops):
        return []
    fixed = finops.weekly_burn - _weekly_cost(finops, _present_loads(finops))
    remaining = finops.remaining
    weeks = view.ticks_left * view.rules.tick_s / WEEK_S
    for team in finops.teams:  # their allowances bound them better than their last tick does
        fixed -= team.last_spend * WEEK_S / view.rules.tick_s
        remaining -= team.allowance
    allowed = remaining * (1.0 - cushion) / weeks - fixed
    loads = _loads(finops, hosted_share, 1.0)
    for thrift in (1.5, 3.0, 10.0, 1e6):
        cost = _weekly_cost(finops, loads)
        if cost <= allowed:
            break
        cheaper = _loads(finops, hosted_share, thrift)
        saving = cost - _weekly_cost(finops, cheaper)
        if saving > 0.0:
            blend = min((cost - allowed) / saving, 1.0)
            loads = vec[float]([load + blend * (other - load) for load, other in zip(loads, cheaper)])
    return _move_to(finops, loads)


def hosted_rate(finops: FinOpsView, share: float) -> float:
    """Requests per second that go to the self-hosted tier."""
    return weekly_requests(finops) * share * finops.traffic / WEEK_S


def bid_to_host(view: View, finops: FinOpsView, share: float, headroom: float, multiple: float) -> list[Order]:
    """Bid for the self-hosted tier. Leased GPUs of its pool that it does not need cover the teams, or are resold."""
    service = view.service
    orders = list[Order]()
    if service is not None:
        rate = hosted_rate(finops, share)
        replicas = replicas_for(service, rate, headroom)
        orders = bid_for_replicas(
            view, service, replicas, multiple * service_value_per_gpu_hour(service, rate, replicas)
        )
    return _covering_first(finops, orders)


def host(view: View, finops: FinOpsView, share: float, headroom: float, multiple: float) -> list[Order]:
    """As `bid_to_host`, and the leased GPUs of the other pools go the same way."""
    service = view.service
    returns: list[Order] = []
    for pool in view.pools:
        if pool.owned_gpus > 0.0 and (service is None or service.pool != pool.name):
            returns.append(return_to_spot(pool.owned_gpus, 0.0, pool.name))
    return bid_to_host(view, finops, share, headroom, multiple) + _covering_first(finops, returns)


def _covering_first(finops: FinOpsView, orders: list[Order]) -> list[Order]:
    covers: list[Order] = [
        cover_teams(order.gpus, order.pool) for order in orders if isinstance(order, return_to_spot) and finops.teams
    ]
    return covers + orders


def break_even_price(view: View, finops: FinOpsView, headroom: float) -> float:
    """The GPU price below which self-hosting everything beats the best paid tier."""
    service = view.service
    rate = hosted_rate(finops, 1.0)
    if service is None or rate == 0.0:
        return 0.0
    replicas = replicas_for(service, rate, headroom)
    if replicas * service.replica_requests_per_s < rate:
        return 0.0
    best_paid = -math.inf
    for tier in paid_tiers(finops):
        best_paid = max(best_paid, tier.value - tier.price)
    return rate * HOUR_S * (service.value_per_request - best_paid) / (replicas * service.gpus_per_replica)


def make_or_buy(outlook: Outlook, finops: FinOpsView, threshold: float, headroom: float) -> list[Order]:
    """Self-host while GPUs cost under `threshold` times the break-even price, with the cloud behind them."""
    view = outlook.view
    service = view.service
    price = outlook.near[0 if service is None else pool_index(view, service.pool)]
    share = 1.0 if price < threshold * break_even_price(view, finops, headroom) else 0.0
    orders = route_within_budget(view, finops, share, CUSHION)
    if service is not None and service.settings.quantization_tier == "FP16":
        orders.append(configure_service(batch_cap=256, quantization_tier="INT8"))
    return orders + with_cloud_replicas(view, host(view, finops, share, headroom, FIRM_BID), FIRM_BID)


def teams_gpus(view: View, finops: FinOpsView) -> list[float]:
    """By pool, what the teams held in the last tick."""
    return [sum([team.gpus_by_pool[pool] for team in finops.teams], 0.0) for pool in range(len(view.pools))]


def reserve_for_teams(view: View, finops: FinOpsView, share: float, limits: list[float]) -> list[Order]:
    """Buy forward, within each window's limit, a share of the GPUs that the teams last held."""
    book = view.forwards
    if book is None:
        return []
    gpus = [
        share * sum([team.gpus_by_pool[pool_index(view, window.pool)] for team in finops.teams])
        for window in book.windows
    ]
    return lift_asks(view, book, gpus, limits, view.budget / 2.0)


def share_allowances(view: View, finops: FinOpsView, keep: float) -> list[Order]:
    """Keep some dollars back, and share out the rest by what each team has spent."""
    free = view.budget - keep
    spent = 1e-6
    for team in finops.teams:
        free += team.allowance
        spent += max(team.spent, 0.0) + 1.0
    amounts = [max(free, 0.0) * (max(team.spent, 0.0) + 1.0) / spent for team in finops.teams]
    return _set_allowances(finops, amounts)


def return_on_allowance(team: TeamView) -> float:
    """Dollars delivered for each one spent. It starts at 2, and a tenth of the first allowance keeps it steady."""
    ballast = 0.1 * team.first_allowance + 1.0
    return (team.delivered + 2.0 * ballast) / (max(team.spent, 0.0) + ballast)


def top_up_allowances(view: View, finops: FinOpsView, amounts: list[float], keep: float) -> list[Order]:
    """Bring each team's allowance to its amount, or all to less alike if that would not leave some dollars."""
    free = view.budget - keep
    asked = 1e-9
    for team, amount in zip(finops.teams, amounts):
        free += team.allowance
        asked += amount
    return _set_allowances(finops, [amount * min(max(free, 0.0) / asked, 1.0) for amount in amounts])


def raise_allowances(finops: FinOpsView, dollars: float, favour: float) -> list[Order]:
    """Shares out some dollars as the first allowances were, leaning by `favour` to the team with the best return."""
    weights = [team.first_allowance * math.pow(return_on_allowance(team), favour) for team in finops.teams]
    total_weight = sum(weights, 0.0)
    if dollars <= 0.0 or total_weight <= 0.0:
        return []
    amounts = [team.allowance + dollars * weight / total_weight for team, weight in zip(finops.teams, weights)]
    return _set_allowances(finops, amounts)


def left_after(view: View, finops: FinOpsView, orders: list[Order]) -> float:
    """The owner's dollars after the orders that come before the spot auction: allowances, blocks and forwards."""
    allowances = {team.name: team.allowance for team in finops.teams}
    book = view.forwards
    left = view.budget
    for order in orders:
        if isinstance(order, set_allowance):
            left -= max(order.dollars - allowances[order.team], 0.0)  # a cut frees nothing that is promised as rent
        elif isinstance(order, buy_forward) and book is not None:
            left -= order.gpus * order.price * book.window_ticks * view.tick_hours
        elif isinstance(order, buy_block) and book is not None:
            for window in book.windows:
                if window.window == order.window and window.pool == order.pool:
                    left -= order.nodes * block_cost(view, book, window)
    return left


def bidding_at_most(view: View, orders: list[Order], dollars: float) -> list[Order]:
    """Lowers the bid for hosting to fit. One for the whole budget is refused if other orders spend first."""
    fitted: list[Order] = []
    for order in orders:
        if isinstance(order, bid_for_capacity) and view.rules.priced:
            affordable = max(dollars - ROUNDING_DOLLARS, 0.0) / (order.gpus * view.tick_hours)
            fitted.append(bid_for_capacity(order.gpus, min(order.price, affordable), 1, None, order.pool))
        else:
            fitted.append(order)
    return fitted


def _set_allowances(finops: FinOpsView, amounts: list[float]) -> list[Order]:
    cuts = vec[float]([team.allowance - amount for amount, team in zip(amounts, finops.teams)])
    # Cuts go first, to free the money for the rises.
    return [set_allowance(finops.teams[index].name, amounts[index]) for index in descending(cuts)]
