"""Chooses nodes for a demand. Nothing here takes any GPUs, so a placement that fails holds nothing."""

from random import Random
from typing import final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.cluster.buckets import Bucket
from market_env.cluster.fragmentation import Fragmentation
from market_env.cluster.node import Demand, Node, Slot
from market_env.core.sorting import descending
from scenarios.randomness import integer
from scenarios.units import MILLI


@final
@mypyc_attr(serializable=True)
class Placer:
    """Places on one list of nodes. Ties go to the first."""

    def __init__(self, nodes: list[Node], fragmentation: Fragmentation, rng: Random) -> None:
        self.nodes = nodes
        self.fragmentation = fragmentation
        self.rng = rng
        self.most_gpus = max([node.gpus for node in nodes])
        self.buckets = [Bucket() for _ in range(self.most_gpus + 1)]  # by whole GPUs free; a full node is in none
        self.every_node = Bucket()  # for a demand without GPUs, which a full node can take too
        for position, node in enumerate(nodes):
            node.join(self.buckets, position)
            self.every_node.add(position, 0)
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
        if rule not in ("first_fit", "random", "fgd"):
            best = self._best_fit(demand, avoid)
            return None if best is None else Slot(best, demand, best.fullest_gpus(demand))
        fitting = self._fitting(demand, avoid)
        if not fitting:
            return None
        if rule == "random":
            return self._random(fitting, demand)
        if rule == "fgd":
            return self._fgd(fitting, demand)
        return Slot(fitting[0], demand, fitting[0].fullest_gpus(demand))

    def _buckets_for(self, demand: Demand) -> list[Bucket]:
        return self.buckets if demand.milli else [self.every_node]

    def _fitting(self, demand: Demand, avoid: Node | None) -> list[Node]:
        """In order."""
        fitting: list[Node] = []
        buckets = self._buckets_for(demand)
        for whole_free in range(demand.whole_gpus, len(buckets)):
            for position in buckets[whole_free].positions:
                node = self.nodes[position]
                if node.fits(demand) and node is not avoid:
                    fitting.append(node)
        return [fitting[at] for at in descending(vec[float]([float(-node.position) for node in fitting]))]

    def _random(self, fitting: list[Node], demand: Demand) -> Slot:
        node = fitting[integer(self.rng, 0, len(fitting) - 1)]
        if not 0 < demand.milli < MILLI:
            return Slot(node, demand, node.fullest_gpus(demand))
        roomy = [gpu for gpu in range(node.gpus) if node.free[gpu] >= demand.share]
        return Slot(node, demand, vec[i64]([roomy[integer(self.rng, 0, len(roomy) - 1)]]))

    def _best_fit(self, demand: Demand, avoid: Node | None) -> Node | None:
        """Branch and bound: a bucket is left as soon as none of its other nodes could be better."""
        best: Node | None = None
        best_score: i64 = -1
        best_position: i64 = 0
        buckets = self._buckets_for(demand)
        for whole_free in range(demand.whole_gpus, len(buckets)):
            bucket = buckets[whole_free]
            if not bucket.positions:
                continue
            bound = self._fit_score(demand, whole_free * MILLI, bucket.least_free_cpu_milli)
            for position in bucket.positions:
                if bound < best_score or (bound == best_score and position > best_position):
                    break
                node = self.nodes[position]
                if node.fits(demand) and node is not avoid:
                    score = self._fit_score(demand, node.free_milli, node.free_cpu_milli)
                    if score > best_score or (score == best_score and position < best_position):
                        best = node
                        best_score = score
                        best_position = position
        return best

    def _fit_score(self, demand: Demand, free_milli: int, free_cpu_milli: int) -> i64:
        """From 0 to 100: the less that a node would have left, the higher."""
        cpu_left = max(free_cpu_milli - demand.cpu_milli, 0) / max(self.most_cpu_milli, 1)
        gpu_left = max(free_milli - demand.milli, 0) / max(self.most_gpus * MILLI, 1)
        return int(100.0 * (1.0 - 0.5 * cpu_left - 0.5 * gpu_left))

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
        return Slot(best, demand, vec[i64]([best_gpu]) if best_gpu >= 0 else best.fullest_gpus(demand))

    def _span(self, demand: Demand) -> list[Slot]:
        """The nodes with most free GPUs come first."""
        slots: list[Slot] = []
        left = demand.count
        for whole_free in range(self.most_gpus, 0, -1):
            for position in self.buckets[whole_free].positions:
                slot = _largest_part(self.nodes[position], demand, min(left, whole_free))
                if slot is not None:
                    slots.append(slot)
                    left -= slot.demand.count
                    if left == 0:
                        return slots
        return []


def _largest_part(node: Node, demand: Demand, most_gpus: int) -> Slot | None:
    if node.failed:
        return None
    for count in range(most_gpus, 0, -1):
        part = demand.part(count)
        if node.fits(part):
            return Slot(node, part, node.fullest_gpus(part))
    return None
