"""A node's GPUs, CPUs and RAM, and what occupies them."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64, mypyc_attr

from market_env.cluster.buckets import Bucket
from market_env.core.sorting import descending
from scenarios.units import MILLI, to_milli
from scenarios.vectors import whole_numbers

MIB_PER_GB: Final = 1024


@final
@mypyc_attr(serializable=True, acyclic=True)
class Demand:
    """`count` GPUs with `share` thousandths of each, and CPUs and RAM for all of them together."""

    def __init__(
        self, count: int, share: int, cpu_milli: int = 0, ram_mib: int = 0, models: tuple[str, ...] = ()
    ) -> None:
        self.count = count
        self.share = share
        self.cpu_milli = cpu_milli
        self.ram_mib = ram_mib
        self.models = models  # empty means any
        self.milli = count * share
        self.whole_gpus: i64 = count if share == MILLI else 0

    def part(self, count: int) -> "Demand":
        """What `count` of its GPUs need."""
        return Demand(
            count, self.share, self.cpu_milli * count // self.count, self.ram_mib * count // self.count, self.models
        )


def _signed(sign: i64, amount: int) -> int:
    """Compiled, multiplying by a negative number takes a slow path."""
    return amount if sign > 0 else -amount


def gang_demand(gpus: float, cpus: float, ram_gb: float) -> Demand:
    """What a gang of whole GPUs, or a fraction of one, asks of the nodes."""
    return Demand(max(int(gpus), 1), min(to_milli(gpus), MILLI), int(cpus * MILLI), int(ram_gb * MIB_PER_GB))


@final
@mypyc_attr(serializable=True)
class Node:
    """Owns what is free on one machine. Slots take it and give it back."""

    def __init__(self, index: int, model: str, gpus: int, cpu_milli: int, ram_mib: int) -> None:
        self.index = index
        self.model = model
        self.gpus = gpus
        self.cpu_milli = cpu_milli
        self.ram_mib = ram_mib
        self.free = whole_numbers([MILLI] * gpus)  # of each GPU
        self.free_milli = gpus * MILLI
        self.whole_free: i64 = gpus
        self.largest_free: i64 = MILLI if gpus else 0
        self.free_cpu_milli = cpu_milli
        self.free_ram_mib = ram_mib
        self.failed = False
        self.speed = 1.0
        self.busy_milli_s = 0.0  # over this tick
        self.stranded = -1.0  # cached by the fragmentation measure; negative when stale
        self.fgd_scores: dict[int, tuple[int, int]] = {}  # likewise
        self.position: i64 = 0  # among its placer's nodes
        self.buckets: list[Bucket] = []  # its placer's, which it keeps up to date

    def join(self, buckets: list[Bucket], position: i64) -> None:
        """Become one of a placer's nodes."""
        self.buckets = buckets
        self.position = position
        self._enter_bucket()

    def _enter_bucket(self) -> None:
        if self.free_milli and self.buckets:
            self.buckets[self.whole_free].add(self.position, self.free_cpu_milli)

    def has_room(self, demand: Demand) -> bool:
        """Whether the demand fits, leaving RAM aside."""
        return (
            (demand.count <= self.whole_free if demand.share == MILLI else demand.share <= self.largest_free)
            and demand.cpu_milli <= self.free_cpu_milli
            and (not demand.models or self.model in demand.models)
        )

    def fits(self, demand: Demand) -> bool:
        """Whether the whole demand can start here now."""
        return self.has_room(demand) and demand.ram_mib <= self.free_ram_mib and not self.failed

    def fullest_gpus(self, demand: Demand) -> vec[i64]:
        """The GPUs that a demand that fits would leave with least to spare."""
        chosen = vec[i64](capacity=demand.count)
        if demand.share == MILLI:  # whole GPUs are all alike
            for gpu in range(self.gpus):
                if self.free[gpu] == MILLI and len(chosen) < demand.count:
                    chosen = append(chosen, gpu)
            return chosen
        for gpu in descending(vec[float]([float(-free) for free in self.free])):
            if self.free[gpu] >= demand.share and len(chosen) < demand.count:
                chosen = append(chosen, gpu)
        return chosen

    def change(self, demand: Demand, gpus: vec[i64], sign: i64) -> None:
        """Take (-1) or give back (+1)."""
        if self.free_milli and self.buckets:
            self.buckets[self.whole_free].remove(self.position)
        for gpu in gpus:
            if self.free[gpu] == MILLI:
                self.whole_free -= 1
            self.free[gpu] += _signed(sign, demand.share)
            if self.free[gpu] == MILLI:
                self.whole_free += 1
        self.free_milli += _signed(sign, demand.milli)
        self.free_cpu_milli += _signed(sign, demand.cpu_milli)
        self.free_ram_mib += _signed(sign, demand.ram_mib)
        self._enter_bucket()
        if self.whole_free:
            self.largest_free = MILLI
        else:
            self.largest_free = 0
            for free in self.free:
                self.largest_free = max(self.largest_free, free)
        self.stranded = -1.0
        if self.fgd_scores:
            self.fgd_scores.clear()


@final
@mypyc_attr(serializable=True, acyclic=True)
class Slot:
    """The part of a gang that sits on one node."""

    def __init__(self, node: Node, demand: Demand, gpus: vec[i64]) -> None:
        self.node = node
        self.demand = demand
        self.gpus = gpus

    def take(self, for_s: float = 0.0) -> None:
        """Occupy the node, and count it busy for the seconds left in the tick."""
        self.node.change(self.demand, self.gpus, -1)
        self.node.busy_milli_s += self.demand.milli * for_s

    def release(self, unused_s: float = 0.0) -> None:
        """Free the node, and take the tick's unused seconds off its busy time."""
        self.node.change(self.demand, self.gpus, 1)
        self.node.busy_milli_s -= self.demand.milli * unused_s
