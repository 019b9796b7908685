"""Plans that operator scripts share: cooling, power caps and repairs."""

from market_env.cluster.heat import CAP_SPEED, COOLING_POWER, least_cooling, power_share, settles_at_c, throttle
from market_env.orders import POWER_LEVELS, Order, allocate, maintain, set_cooling
from market_env.views.roles import ClusterView, NodeView
from scenarios.hardware import GPUS


def keep_cool(cluster: ClusterView, power: str, limit_c: float, least_load: float) -> list[Order]:
    """One power cap for all, and the least cooling that holds each node within a limit."""
    orders: list[Order] = []
    cap = POWER_LEVELS.index(power)
    for node in cluster.nodes:
        _set(orders, node, cap, least_cooling(node.ambient_c, max(node.gpu_utilization, least_load), cap, limit_c))
    return orders


def follow_tariff(cluster: ClusterView, thrift: float, limit_c: float, least_load: float) -> list[Order]:
    """Give each node the cap that earns most, with electricity counted at `thrift` times its price."""
    orders: list[Order] = []
    pool = ""
    fee = 0.0
    full_kw = 0.0
    for node in cluster.nodes:
        if node.absent:
            continue
        if node.pool != pool:
            pool = node.pool
            fee = cluster.work_fee * float(GPUS[pool].work_rate)
            full_kw = float(GPUS[pool].tdp_w) / 1000.0
        load = max(node.gpu_utilization, least_load)
        best_cap = 0
        best_cooling = 0
        best_gain = -1e18
        for cap in range(len(POWER_LEVELS)):
            cooling = least_cooling(node.ambient_c, load, cap, limit_c)
            speed = CAP_SPEED[cap] * throttle(settles_at_c(node.ambient_c, load, cap, cooling))
            pay = fee * speed - cluster.undelivered_penalty * max(1.0 - speed, 0.0)
            kw = full_kw * (power_share(load, cap) + COOLING_POWER[cooling])
            gain = load * pay - thrift * cluster.electricity_per_kwh * kw
            if gain > best_gain:
                best_cap = cap
                best_cooling = cooling
                best_gain = gain
        _set(orders, node, best_cap, best_cooling)
    return orders


def _set(orders: list[Order], node: NodeView, cap: int, cooling: int) -> None:
    if node.failed:
        orders.append(maintain(node.index))
    if node.power != POWER_LEVELS[cap]:
        orders.append(allocate(POWER_LEVELS[cap], node.index))
    if node.cooling != cooling:
        orders.append(set_cooling(cooling, node.index))
