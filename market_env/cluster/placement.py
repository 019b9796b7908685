"""Chooses nodes for a demand. Nothing here takes any GPUs, so a placement that fails holds nothing."""

from random import Random

from mypy_extensions import mypyc_attr

from market_env.cluster.fragmentation import Fragmentation
from market_env.cluster.node import Demand, Node, Slot
from scenarios.randomness import integer
from scenarios.units import MILLI


@mypyc_attr(serializable=True)
class Placer:
    """Places on one list of nodes. Ties go to the first."""

    def __init__(self, nodes: list[Node], fragmentation: Fragmentation, rng: Random) -> None:
        self.nodes = nodes
        self.fragmentation = fragmentation
        self.rng = rng
        self.not_full = [position for position, node in enumerate(nodes) if node.free_milli]
        for position, node in enumerate(nodes):
            node.position, node.not_full = position, self.not_full
        self.most_gpus = max([node.gpus for node in nodes])
        self.most_cpu_milli = max([node.cpu_milli for node in nodes])
        self.most_ram_mib = max([node.ram_mib for node in nodes])

    def fewest_nodes(self, demand: Demand) -> int:
        """On an empty cluster."""
        per_node = self.most_gpus
        if demand.cpu_milli:
            per_node = min(per_node, self.most_cpu_milli * demand.count // demand.cpu_milli)
        if demand.ram_mib:
            per_node = min(per_node, self.most_ram_mib * demand.count // demand.ram_mib)
        return -(-demand.count // max(per_node, 1))

    def spans(self, demand: Demand, slots: list[Slot]) -> bool:
        """Whether a gang is on more nodes than it needs."""
        return len(slots) > 1 and len(slots) > self.fewest_nodes(demand)

    def speed(self, demand: Demand, slots: list[Slot], span_speed: float) -> float:
        """A gang runs at the pace of its slowest node."""
        speed = slots[0].node.speed
        for slot in slots:
            speed = min(speed, slot.node.speed)
        return speed * span_speed if self.spans(demand, slots) else speed

    def place(self, demand: Demand, rule: str) -> list[Slot]:
        """Empty if there is no room. A gang spans nodes under `split`, or if no node could hold it."""
        slot = self.on_one_node(demand, rule)
        if slot is not None:
            return [slot]
        if demand.count > 1 and (rule == "split" or self.fewest_nodes(demand) > 1):
            return self._span(demand)
        return []

    def as_given(self, demand: Demand, parts: list[tuple[int, int]]) -> list[Slot]:
        """On the nodes at these positions, with so many thousandths on each. Empty unless all of them have room."""
        slots: list[Slot] = []
        for position, milli in parts:
            node = self.nodes[position]
            part = demand if len(parts) == 1 else demand.part(milli // MILLI)
            if part.milli != milli or not node.fits(part):
                return []
            slots.append(Slot(node, part, node.fullest_gpus(part)))
        return slots

    def on_one_node(self, demand: Demand, rule: str, avoid: Node | None = None) -> Slot | None:
        """The rule's choice among the nodes that fit all of it, or None."""
        fitting: list[Node] = []
        for position in self.not_full if demand.milli else list(range(len(self.nodes))):
            node = self.nodes[position]
            if not node.failed and node.fits(demand) and node is not avoid:
                fitting.append(node)
        if not fitting:
            return None
        if rule == "random":
            return self._random(fitting, demand)
        if rule == "fgd":
            return self._fgd(fitting, demand)
        node = fitting[0] if rule == "first_fit" else self._best_fit(fitting, demand)
        return Slot(node, demand, node.fullest_gpus(demand))

    def _random(self, fitting: list[Node], demand: Demand) -> Slot:
        node = fitting[integer(self.rng, 0, len(fitting) - 1)]
        if not 0 < demand.milli < MILLI:
            return Slot(node, demand, node.fullest_gpus(demand))
        roomy = [gpu for gpu in range(node.gpus) if node.free[gpu] >= demand.share]
        return Slot(node, demand, [roomy[integer(self.rng, 0, len(roomy) - 1)]])

    def _best_fit(self, fitting: list[Node], demand: Demand) -> Node:
        best = fitting[0]
        best_score = -1
        for node in fitting:
            cpu_left = (node.free_cpu_milli - demand.cpu_milli) / max(self.most_cpu_milli, 1)
            gpu_left = (node.free_milli - demand.milli) / max(self.most_gpus * MILLI, 1)
            score = int(100.0 * (1.0 - 0.5 * cpu_left - 0.5 * gpu_left))
            if score > best_score:
                best, best_score = node, score
        return best

    def _fgd(self, fitting: list[Node], demand: Demand) -> Slot:
        shape_id = self.fragmentation.shape_id(demand)
        best = fitting[0]
        best_score = -1
        best_gpu = -1
        for node in fitting:
            score, gpu = self.fragmentation.gradient_score(node, demand, shape_id)
            if score > best_score:
                best = node
                best_score = score
                best_gpu = gpu
        return Slot(best, demand, [best_gpu] if best_gpu >= 0 else best.fullest_gpus(demand))

    def _span(self, demand: Demand) -> list[Slot]:
        """The nodes with most free GPUs come first."""
        slots: list[Slot] = []
        left = demand.count
        for whole_free in range(self.most_gpus, 0, -1):
            for position in self.not_full:
                node = self.nodes[position]
                slot = _largest_part(node, demand, min(left, whole_free)) if node.whole_free == whole_free else None
                if slot is not None:
                    slots.append(slot)
                    left -= slot.demand.count
                    if left == 0:
                        return slots
        return []


def _largest_part(node: Node, demand: Demand, most_gpus: int) -> Slot | None:
    for count in range(most_gpus, 0, -1):
        part = demand.part(count)
        if node.fits(part):
            return Slot(node, part, node.fullest_gpus(part))
    return None
