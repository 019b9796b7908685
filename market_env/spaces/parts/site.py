"""The operator's placement rule, and each node's power, cooling and upkeep."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.cluster.heat import NORMAL, STARTING_LOAD, power_share
from market_env.orders import Order, allocate, maintain, migrate_load, set_cooling, set_placement
from market_env.spaces.declaring import Features, flag
from market_env.spaces.dials import UNUSED, Credit, Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.views.market import View
from market_env.views.roles import ClusterView, NodeView
from scenarios.hardware import GPUS

NODE_SLOTS: Final = 48  # further nodes are left as they are
RULES: Final[tuple[str, ...]] = ("compact", "first_fit", "best_fit", "random", "fgd", "split")
POWERS: Final[tuple[str, ...]] = ("normal", "low", "high")
COOLINGS: Final[tuple[int, ...]] = (2, 0, 1, 3)
SITE_DIALS: Final[list[Dial]] = [Dial("placement", "The rule that places new work", RULES, ("present",) * 5)]
NODE_DIALS: Final[list[Dial]] = [
    Dial("power", "Its cap", POWERS, ("present",) * 2),
    Dial("cooling", "Its level", ("2", "0", "1", "3"), ("present",) * 3),
    Dial(
        "upkeep",
        "Repair it if it has failed, leave it, or gather its spanning gangs",
        ("repair", "leave", "gather"),
        ("failed", "is_spanned"),
    ),
]


def _cluster(view: View) -> ClusterView:
    assert view.cluster is not None
    return view.cluster


@mypyc_attr(serializable=True)
class Site(SlotPart):
    """It has one slot."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("site", 1, 2, SITE_DIALS, continuous)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """How well the GPUs are packed."""
        features.put("present", "Always 1", 1.0)
        features.put("fragmentation", "The fragmentation score", _cluster(draft.view).fragmentation)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """An order only if the rule changes."""
        if _cluster(draft.view).placement != RULES[int(settings[0])]:
            draft.orders.append(set_placement(RULES[int(settings[0])]))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The rule that would be in force."""
        rule = _cluster(draft.view).placement
        for order in orders:
            if isinstance(order, set_placement):
                rule = order.rule
        return [float(RULES.index(rule))]


def _is_for(node: NodeView, named: int | None) -> bool:
    return named is None or named == node.index


def _dollars_over_plain(cluster: ClusterView, node: NodeView, hours: float) -> float:
    """What a node made in a tick, less what it would have made with the same load at normal speed and power.

    The load is rng, and moves a node's dollars far more than its settings do. Left in, it would drown them.
    """
    gpu = GPUS[node.pool]
    fee = cluster.work_fee * float(gpu.work_rate)
    if node.failed:
        return -fee * STARTING_LOAD * node.gpus * hours
    more_pay = fee * (node.speed - 1.0) - cluster.undelivered_penalty * max(1.0 - node.speed, 0.0)
    plain_kw = float(gpu.tdp_w) / 1000.0 * power_share(node.gpu_utilization, NORMAL)
    plain_cost = cluster.electricity_per_kwh * plain_kw * node.gpus * hours
    return more_pay * node.gpu_utilization * node.gpus * hours - (node.cost_per_tick - plain_cost)


@mypyc_attr(serializable=True)
class Machines(SlotPart):
    """A node is credited with what its settings add to its fees, less what they add to its energy."""

    def __init__(self, continuous: bool) -> None:
        super().__init__("node", NODE_SLOTS, 12, NODE_DIALS, continuous, credited=True)

    def count(self, draft: Draft) -> int:
        """All of the cluster's, there or not."""
        return len(_cluster(draft.view).nodes)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Zeros for a wholesale node that nobody has bought."""
        cluster = _cluster(draft.view)
        node = cluster.nodes[slot]
        if node.absent:
            features.blank(self.slot_fields)
            return
        tariff = cluster.electricity_per_kwh / max(cluster.work_fee, 1e-6)
        features.put("present", "1 if the node is there; all of it is 0 otherwise", 1.0)
        features.put("failed", "1 if it has failed", flag(node.failed))
        features.put("gpu", "Utilisation, from -1 to 1", 2.0 * node.gpu_utilization - 1.0)
        features.put("temperature", "Degrees above 80, over 5", max((node.temperature_c - 80.0) / 5.0, -4.0))
        features.put("ambient", "Degrees above 25, over 3", (node.ambient_c - 25.0) / 3.0)
        features.put(
            "electricity", "Price of a kWh over the fee for an hour's work, in eighths, less 2", 8.0 * tariff - 2.0
        )
        features.put(
            "work_rate", "Of its GPUs, from -1 for none to 1 for an H100's", 2.0 * GPUS[node.pool].work_rate - 1.0
        )
        features.put("cooling", "Level, less 2", node.cooling - 2.0)
        features.put("high", "1 under the high power cap", flag(node.power == "high"))
        features.put("low", "1 under the low one", flag(node.power == "low"))
        features.put("is_spanned", "1 if a gang on it spans nodes", flag(node.spanning_gpus > 0.0))
        features.put("spanning", "The most work that such a gang has left, in hours", node.spanning_s / 3600.0)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """Orders only for the settings that change."""
        node = _cluster(draft.view).nodes[slot]
        if node.absent:
            return
        if node.power != POWERS[int(settings[0])]:
            draft.orders.append(allocate(POWERS[int(settings[0])], node.index))
        if node.cooling != COOLINGS[int(settings[1])]:
            draft.orders.append(set_cooling(COOLINGS[int(settings[1])], node.index))
        if node.failed and settings[2] != 1.0:
            draft.orders.append(maintain(node.index))
        if node.spanning_gpus and settings[2] == 2.0:
            draft.orders.append(migrate_load(node.index, True))

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The settings that would be in force."""
        node = _cluster(draft.view).nodes[slot]
        if node.absent:
            return [UNUSED] * len(NODE_DIALS)
        power = node.power
        cooling = node.cooling
        upkeep = flag(node.failed)
        for order in orders:
            if isinstance(order, allocate) and _is_for(node, order.node):
                power = order.power
            elif isinstance(order, set_cooling) and _is_for(node, order.node):
                cooling = order.level
            elif isinstance(order, maintain) and _is_for(node, order.node):
                upkeep = 0.0
            elif isinstance(order, migrate_load) and _is_for(node, order.node) and node.spanning_gpus:
                upkeep = 2.0
        return [float(POWERS.index(power)), float(COOLINGS.index(cooling)), upkeep]

    def credit(self, after: View, job_dollars: list[tuple[str, int, int, int]]) -> Credit:
        """An estimate from the view: it does not know which work was redone."""
        cluster = _cluster(after)
        shares: Credit = []
        for node in cluster.nodes[:NODE_SLOTS]:
            if not node.absent:
                shares.append((node.index, _dollars_over_plain(cluster, node, after.tick_hours), 0.0))
        return shares
