"""A node's GPUs, CPUs and RAM, and what occupies them."""

from bisect import bisect_left, insort
from typing import Final

from mypy_extensions import mypyc_attr

from scenarios.units import MILLI, to_milli

MIB_PER_GB: Final = 1024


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

    def part(self, count: int) -> "Demand":
        """What `count` of its GPUs need."""
        return Demand(
            count, self.share, self.cpu_milli * count // self.count, self.ram_mib * count // self.count, self.models
        )


def _signed(sign: int, amount: int) -> int:
    """Compiled, multiplying by a negative number takes a slow path."""
    return amount if sign > 0 else -amount


def gang_demand(gpus: float, cpus: float, ram_gb: float) -> Demand:
    """What a gang of whole GPUs, or a fraction of one, asks of the nodes."""
    return Demand(max(int(gpus), 1), min(to_milli(gpus), MILLI), int(cpus * MILLI), int(ram_gb * MIB_PER_GB))


@mypyc_attr(serializable=True)
class Node:
    """Owns what is free on one machine. Slots take it and give it back."""

    def __init__(self, index: int, model: str, gpus: int, cpu_milli: int, ram_mib: int) -> None:
        self.index = index
        self.model = model
        self.gpus = gpus
        self.cpu_milli = cpu_milli
        self.ram_mib = ram_mib
        self.free = [MILLI] * gpus  # of each GPU
        self.free_milli = gpus * MILLI
        self.whole_free = gpus
        self.largest_free = MILLI if gpus else 0
        self.free_cpu_milli = cpu_milli
        self.free_ram_mib = ram_mib
        self.failed = False
        self.speed = 1.0
        self.busy_milli_s = 0.0  # over this tick
        self.stranded = -1.0  # cached by the fragmentation measure; negative when stale
        self.fgd_scores: dict[int, tuple[int, int]] = {}  # likewise
        self.position = 0  # among its placer's nodes
        self.not_full = [0] if gpus else []  # the positions of those with any GPU free, in order; they share this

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

    def fullest_gpus(self, demand: Demand) -> list[int]:
        """The GPUs that a demand that fits would leave with least to spare."""
        roomy: list[int] = []
        for gpu, free in enumerate(self.free):
            if free >= demand.share:
                roomy.append(gpu)
                if demand.share == MILLI and len(roomy) == demand.count:  # whole GPUs are all alike
                    return roomy
        roomy.sort(key=self.free.__getitem__)
        return roomy[: demand.count]

    def change(self, demand: Demand, gpus: list[int], sign: int) -> None:
        """Take (-1) or give back (+1)."""
        for gpu in gpus:
            before = self.free[gpu]
            after = before + _signed(sign, demand.share)
            self.free[gpu] = after
            self.whole_free += int(after == MILLI) - int(before == MILLI)
        was_full = self.free_milli == 0
        self.free_milli += _signed(sign, demand.milli)
        if was_full and self.free_milli:
            insort(self.not_full, self.position)
        elif self.free_milli == 0 and not was_full:
            self.not_full.pop(bisect_left(self.not_full, self.position))
        self.free_cpu_milli += _signed(sign, demand.cpu_milli)
        self.free_ram_mib += _signed(sign, demand.ram_mib)
        if self.whole_free:
            self.largest_free = MILLI
        else:
            self.largest_free = 0
            for free in self.free:
                self.largest_free = max(self.largest_free, free)
        self.stranded = -1.0
        if self.fgd_scores:
            self.fgd_scores.clear()


@mypyc_attr(serializable=True, acyclic=True)
class Slot:
    """The part of a gang that sits on one node."""

    def __init__(self, node: Node, demand: Demand, gpus: list[int]) -> None:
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
