"""Plans that finops scripts and learners' actions both use: seat cuts, routing and hosting."""

from market_env.bidding import bid_for_replicas, replicas_for, service_value_per_gpu_hour
from market_env.finops.catalogue import CONGESTION
from market_env.orders import Order, change_seats, cover_teams, return_to_spot, route_traffic, set_allowance
from market_env.views import FinOpsView, TierView, View
from scenarios.schema.base import WEEK_S
from scenarios.schema.finops import SELF_HOSTED


def cut_idle_seats(office: FinOpsView) -> list[Order]:
    return [change_seats(tool.name, -tool.inactive) for tool in office.tools if tool.inactive]


def paid_tiers(office: FinOpsView) -> list[TierView]:
    return [tier for tier in office.tiers if tier.name != SELF_HOSTED]


def weekly_requests(office: FinOpsView) -> float:
    total = 0.0
    for tier in office.tiers:
        total += tier.weekly_requests
    return total


def safe_requests(office: FinOpsView, tier: TierView) -> float:
    """The most that can be routed to a paid tier without a breach."""
    excess = (tier.sla_ms / tier.base_p95_ms - 1.0) / CONGESTION
    if excess < 0.0:
        return 0.0
    return (
        1e18 if excess >= 1.0 else 0.999 * tier.starting_requests / (1.0 - excess) / max(office.traffic, 1e-9)
    )


def route(office: FinOpsView, hosted_share: float, thrift: float) -> list[Order]:
    """Self-host a share, and fill the paid tiers without a breach in order of value - thrift x price."""
    tiers = paid_tiers(office)
    if not tiers:
        return []
    total = weekly_requests(office)
    left = total * (1.0 - hosted_share) if len(tiers) < len(office.tiers) else total
    targets = {SELF_HOSTED: total - left}
    worth = [thrift * tier.price - tier.value for tier in tiers]
    order = sorted(range(len(tiers)), key=worth.__getitem__)
    for index in order:
        targets[tiers[index].name] = min(left, safe_requests(office, tiers[index]))
        left -= targets[tiers[index].name]
    targets[tiers[order[0]].name] += left
    if all(abs(tier.weekly_requests - targets[tier.name]) <= 1e-9 * total for tier in office.tiers):
        return []
    # Gather everything in one tier, then deal it out.
    hub = tiers[order[0]].name
    orders: list[Order] = [
        route_traffic(tier.name, hub, 1.0)
        for tier in office.tiers
        if tier.name != hub and tier.weekly_requests
    ]
    for tier in office.tiers:
        if tier.name != hub and targets[tier.name] > 0.0:
            orders.append(route_traffic(hub, tier.name, min(targets[tier.name] / total, 1.0)))
            total -= targets[tier.name]
    return orders


def hosted_rate(office: FinOpsView, share: float) -> float:
    """Requests per second."""
    return weekly_requests(office) * share * office.traffic / WEEK_S


def host(view: View, office: FinOpsView, share: float, headroom: float, multiple: float) -> list[Order]:
    """Bid for the self-hosted tier. Leased GPUs that it does not need cover the teams, and the rest are resold."""
    service, orders = view.service, list[Order]()
    if service is not None:
        rate = hosted_rate(office, share)
        replicas = replicas_for(service, rate, headroom)
        orders = bid_for_replicas(
            view, service, replicas, multiple * service_value_per_gpu_hour(service, rate, replicas)
        )
    for pool in view.pools:
        if pool.owned_gpus > 0.0 and (service is None or service.pool != pool.name):
            orders.append(return_to_spot(pool.owned_gpus, 0.0, pool.name))
    covers: list[Order] = [
        cover_teams(order.gpus, order.pool)
        for order in orders
        if isinstance(order, return_to_spot) and office.teams
    ]
    return covers + orders


def break_even_price(view: View, office: FinOpsView, headroom: float) -> float:
    """The GPU price below which self-hosting everything beats the best paid tier."""
    service, rate = view.service, hosted_rate(office, 1.0)
    if service is None or rate == 0.0:
        return 0.0
    replicas = replicas_for(service, rate, headroom)
    if replicas * service.replica_requests_per_s < rate:
        return 0.0
    best_paid = max([tier.value - tier.price for tier in paid_tiers(office)])
    return rate * 3600.0 * (service.value_per_request - best_paid) / (replicas * service.gpus_per_replica)


def share_allowances(view: View, office: FinOpsView, keep: float) -> list[Order]:
    """Keep some dollars back, and share out the rest by what each team has spent."""
    free, spent = view.budget - keep, 1e-6
    for team in office.teams:
        free += team.allowance
        spent += max(team.spent, 0.0) + 1.0
    amounts = [max(free, 0.0) * (max(team.spent, 0.0) + 1.0) / spent for team in office.teams]
    changes = [amount - team.allowance for amount, team in zip(amounts, office.teams)]
    # Cuts go first, to free the money for the rises.
    return [
        set_allowance(office.teams[index].name, amounts[index])
        for index in sorted(range(len(amounts)), key=changes.__getitem__)
    ]
