"""The operator of the `open` spaces, which sets each node's power and cooling together."""

from typing import Final

from market_env.orders import PLACEMENT_RULES, Order, allocate, maintain, migrate_load, set_cooling, set_placement
from market_env.spaces.common import encode_time
from market_env.spaces.declaring import Features, Head, flag
from market_env.views.market import View
from scenarios.hardware import GPUS

SLOTS: Final = 16  # further nodes are set as the one sixteen before them
SLOT_FIELDS: Final = 7
SETTINGS: Final[tuple[tuple[str, int], ...]] = (
    ("low", 0), ("low", 1), ("normal", 1), ("normal", 2), ("normal", 3), ("high", 1), ("high", 2), ("high", 3),
)  # fmt: skip
PAYBACKS: Final[tuple[float | None, ...]] = (None, 8.0, 4.0, 2.0)
HEADS: Final[list[Head]] = [
    Head("placement", "Placement rule", PLACEMENT_RULES, 4),
    Head("gather", "Gather spanning gangs with this many restarts of work left", PAYBACKS, 2),
    Head("maintain", "Repair failed nodes", (False, True), 1),
    *[Head(f"nodes_{slot}", "Power cap and cooling level", SETTINGS, 3) for slot in range(SLOTS)],
]
SLOTS_AT: Final = 3


def encode(features: Features, view: View) -> None:
    """Time, budget, the weather, the tariff and each node."""
    cluster = view.cluster
    assert cluster is not None
    encode_time(features, view)
    features.enter("cluster")
    features.put("ambient", "Degrees above 25, over 5", (cluster.nodes[0].ambient_c - 25.0) / 5.0)
    tariff = cluster.electricity_per_kwh / max(cluster.work_fee, 1e-6)
    features.put("electricity", "Price of a kWh over the fee for an hour's work, in fifths", 5.0 * tariff - 1.0)
    features.put("fragmentation", "The fragmentation score", cluster.fragmentation)
    for node in cluster.nodes[:SLOTS]:
        if node.absent:
            features.blank(SLOT_FIELDS)
            continue
        features.enter("nodes", node.index)
        features.put("present", "1 if the node is there; all of it is 0 otherwise", 1.0)
        features.put("gpu", "Utilisation, from -1 to 1", 2.0 * node.gpu_utilization - 1.0)
        features.put("temperature", "Degrees above 80, over 5", (node.temperature_c - 80.0) / 5.0)
        features.put("work_rate", "Of its GPUs; an H100's is 1", GPUS[node.pool].work_rate)
        features.put("cooling", "Level, less 2", node.cooling - 2.0)
        features.put("high", "1 under the high power cap", flag(node.power == "high"))
        features.put("spanning", "Share of GPUs in gangs that span nodes", node.spanning_gpus / node.gpus)
    features.blank(max(SLOTS - len(cluster.nodes), 0) * SLOT_FIELDS)


def decode(view: View, action: list[int]) -> list[Order]:
    """Orders only for the settings that change."""
    cluster, orders, payback = view.cluster, list[Order](), PAYBACKS[action[1]]
    assert cluster is not None
    if cluster.placement != PLACEMENT_RULES[action[0]]:
        orders.append(set_placement(PLACEMENT_RULES[action[0]]))
    for node in cluster.nodes:
        power, cooling = SETTINGS[action[SLOTS_AT + node.index % SLOTS]]
        if node.power != power:
            orders.append(allocate(power, node.index))
        if node.cooling != cooling:
            orders.append(set_cooling(cooling, node.index))
        if node.failed and action[2]:
            orders.append(maintain(node.index))
        if payback is not None and node.spanning_s > payback * view.rules.restart_s:
            orders.append(migrate_load(node.index, True))
    return orders
