"""The operator's nodes, pooled into at most eight groups of neighbours."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.core.sorting import descending
from market_env.orders import (
    PLACEMENT_RULES,
    POWER_LEVELS,
    allocate,
    maintain,
    migrate_load,
    set_cooling,
    set_placement,
)
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import SLOTS, Features, Head, flag
from market_env.spaces.draft import Draft
from market_env.views.market import View
from market_env.views.roles import ClusterView, NodeView

SLOT_FIELDS: Final = 13
COOLING_LEVELS: Final[tuple[int, ...]] = (0, 1, 2, 3)
HEADS: Final[list[Head]] = [
    Head("power", "Power cap of every node", POWER_LEVELS, 1),
    Head("placement", "Placement rule", PLACEMENT_RULES, 5),
    Head(
        "migrate",
        "Gather gangs that span nodes, or move the load off the hottest node",
        ("none", "spanning", "hottest"),
        0,
    ),
    Head("maintain", "Repair failed nodes", (False, True), 1),
    *[Head(f"nodes_{slot}", "Cooling level of that group", COOLING_LEVELS, 2) for slot in range(SLOTS)],
]
SLOTS_AT: Final = 4


@mypyc_attr(serializable=True)
class NodeGroups(Part):
    """One power cap for all nodes, and a cooling level for each group."""

    def __init__(self) -> None:
        super().__init__(HEADS, slots=SLOTS, slot_fields=SLOT_FIELDS)

    def observe(self, features: Features, view: View) -> None:
        """The cluster, and each group of nodes."""
        cluster = _cluster(view)
        nodes = cluster.nodes
        count = len(cluster.nodes)
        gpus, failed = 0.0, 0.0
        for node in nodes:
            gpus += node.gpus
            failed += flag(node.failed) / count
        features.enter("cluster")
        features.put("ambient", "Degrees above 25, over 10", (nodes[0].ambient_c - 25.0) / 10.0)
        features.put(
            "electricity",
            "Price of a kWh, over the fee for an hour's work",
            cluster.electricity_per_kwh / max(cluster.work_fee, 1e-6),
        )
        features.put("fragmentation", "The fragmentation score", cluster.fragmentation)
        features.put(
            "undelivered", "Tenths of the cluster leased and not delivered", 10.0 * cluster.undelivered_gpus / gpus
        )
        features.put("failed", "Share of nodes that are down", failed)
        features.put(
            "runway",
            "The last tick's cost to the end, over the budget left",
            cluster.last_cost * view.ticks_left / max(view.budget, 1e-6),
        )
        groups = min(count, SLOTS)
        for slot in range(groups):
            features.enter("nodes", slot)
            members = nodes[_first_node(slot, groups, count) : _first_node(slot + 1, groups, count)]
            _encode_group(features, view, members, cluster.work_fee)
        features.blank((SLOTS - groups) * SLOT_FIELDS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Orders only for the settings that change."""
        cluster = _cluster(view)
        nodes, orders = cluster.nodes, draft.orders
        if any(node.power != POWER_LEVELS[choices[0]] for node in nodes):
            orders.append(allocate(POWER_LEVELS[choices[0]]))
        if cluster.placement != PLACEMENT_RULES[choices[1]]:
            orders.append(set_placement(PLACEMENT_RULES[choices[1]]))
        if choices[2] == 1:
            orders.append(migrate_load(None, True))
        elif choices[2] == 2:
            orders.append(migrate_load(descending(vec[float]([node.temperature_c for node in nodes]))[0]))
        if choices[3] and any(node.failed for node in nodes):
            orders.append(maintain())
        groups = min(len(nodes), SLOTS)
        for node in nodes:
            level = choices[SLOTS_AT + node.index * groups // len(nodes)]
            if level != node.cooling:
                orders.append(set_cooling(level, node.index))


def _cluster(view: View) -> ClusterView:
    assert view.cluster is not None
    return view.cluster


def _first_node(group: int, groups: int, nodes: int) -> int:
    """Node i is in group i x groups // nodes, so a group starts at group x nodes / groups, rounded up."""
    return (group * nodes + groups - 1) // groups


def _encode_group(features: Features, view: View, nodes: tuple[NodeView, ...], work_fee: float) -> None:
    gpus = load = cpu = ram = vram = cooling = power = speed = stranded = spanning = cost = 0.0  # sums
    hottest = spanning_s = 0.0  # maxima
    for node in nodes:
        gpus += node.gpus
        load += node.gpu_utilization
        cpu += node.cpu_utilization
        ram += node.memory_utilization
        vram += node.vram_used_gb / node.vram_gb
        hottest = max(hottest, node.temperature_c)
        cooling += node.cooling
        power += POWER_LEVELS.index(node.power) - 1.0
        speed += node.speed
        stranded += node.fragmentation
        spanning += node.spanning_gpus
        spanning_s = max(spanning_s, node.spanning_s)
        cost += node.cost_per_tick
    count = float(len(nodes))
    features.put("present", "1 if the group has nodes; all of it is 0 otherwise", 1.0)
    features.put("gpu", "Mean GPU utilisation", load / count)
    features.put("cpu", "Mean CPU utilisation", cpu / count)
    features.put("memory", "Mean RAM utilisation", ram / count)
    features.put("vram", "Mean share of VRAM in use", vram / count)
    features.put("temperature", "Of the hottest: degrees above 75, over 10", (hottest - 75.0) / 10.0)
    features.put("cooling", "Mean level, over 3", cooling / count / 3.0)
    features.put("power", "Mean cap: -1 low, 1 high", power / count)
    features.put("speed", "Mean speed less 1, in tenths", 10.0 * (speed / count - 1.0))
    features.put("fragmentation", "Mean score", stranded / count)
    features.put("spanning", "Share of GPUs in gangs that span nodes", spanning / gpus)
    features.put(
        "spanning_work", "Most ticks of work left in one of those gangs, over 8", spanning_s / view.rules.tick_s / 8.0
    )
    features.put(
        "cost",
        "The last tick's cost, over the fee for full H100 load",
        cost / max(gpus * work_fee * view.tick_hours, 1e-9),
    )
