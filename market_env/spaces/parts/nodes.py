"""The operator's nodes, one to a slot."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.orders import PLACEMENT_RULES, allocate, maintain, migrate_load, set_cooling, set_placement
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, Head, flag
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.hardware import GPUS

NODE_SLOTS: Final = 16  # further nodes are set as the one sixteen before them
SLOT_FIELDS: Final = 7
SETTINGS: Final[tuple[tuple[str, int], ...]] = (
    ("low", 0), ("low", 1), ("normal", 1), ("normal", 2), ("normal", 3), ("high", 1), ("high", 2), ("high", 3),
)  # fmt: skip
PAYBACKS: Final[tuple[float | None, ...]] = (None, 8.0, 4.0, 2.0)
HEADS: Final[list[Head]] = [
    Head("placement", "Placement rule", PLACEMENT_RULES, 4),
    Head("gather", "Gather spanning gangs with this many restarts of work left", PAYBACKS, 2),
    Head("maintain", "Repair failed nodes", (False, True), 1),
    *[Head(f"nodes_{slot}", "Power cap and cooling level", SETTINGS, 3) for slot in range(NODE_SLOTS)],
]
SLOTS_AT: Final = 3


@mypyc_attr(serializable=True)
class Nodes(Part):
    """Sets each node's power and cooling together."""

    def __init__(self) -> None:
        super().__init__(HEADS, slots=NODE_SLOTS, slot_fields=SLOT_FIELDS)
        self.empty_slots_act = True  # an absent node keeps its settings for when it arrives

    def observe(self, features: Features, view: View) -> None:
        """The weather, the tariff and each node."""
        cluster = view.cluster
        assert cluster is not None
        features.enter("cluster")
        features.put("ambient", "Degrees above 25, over 5", (cluster.nodes[0].ambient_c - 25.0) / 5.0)
        tariff = cluster.electricity_per_kwh / max(cluster.work_fee, 1e-6)
        features.put("electricity", "Price of a kWh over the fee for an hour's work, in fifths", 5.0 * tariff - 1.0)
        features.put("fragmentation", "The fragmentation score", cluster.fragmentation)
        for node in cluster.nodes[:NODE_SLOTS]:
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
        features.blank(max(NODE_SLOTS - len(cluster.nodes), 0) * SLOT_FIELDS)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Orders only for the settings that change."""
        cluster = view.cluster
        orders = draft.orders
        payback = PAYBACKS[choices[1]]
        assert cluster is not None
        if cluster.placement != PLACEMENT_RULES[choices[0]]:
            orders.append(set_placement(PLACEMENT_RULES[choices[0]]))
        for node in cluster.nodes:
            power, cooling = SETTINGS[choices[SLOTS_AT + node.index % NODE_SLOTS]]
            if node.power != power:
                orders.append(allocate(power, node.index))
            if node.cooling != cooling:
                orders.append(set_cooling(cooling, node.index))
            if node.failed and choices[2]:
                orders.append(maintain(node.index))
            if payback is not None and node.spanning_s > payback * view.rules.restart_s:
                orders.append(migrate_load(node.index, True))
