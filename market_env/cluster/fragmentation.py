"""Fragmentation as Weng et al. define it (USENIX ATC 2023): free GPU capacity that a typical job cannot use."""

import math
from collections import Counter
from typing import Final

from mypy_extensions import i64, mypyc_attr

from market_env.cluster.node import Demand, Node
from scenarios.units import MILLI

TYPICAL_SHARE: Final = 0.95
FEW_SHAPES: Final = 16  # are quicker to go through than to look up
Shape = tuple[int, int, int, tuple[str, ...]]


def _shape(demand: Demand) -> Shape:
    return demand.count, demand.share, demand.cpu_milli, demand.models


@mypyc_attr(serializable=True)
class Fragmentation:
    """Typical jobs are the most frequent shapes that together make up 95% of the workload."""

    def __init__(self, workload: list[Demand]) -> None:
        counts: dict[Shape, int] = {}
        for demand, count in Counter(workload).items():  # like jobs share one Demand
            shape = _shape(demand)
            counts[shape] = counts.get(shape, 0) + count
        self.typical: list[tuple[Demand, int]] = []
        self.covered = 0
        for shape, count in sorted(counts.items(), key=lambda item: -item[1]):
            if self.covered >= TYPICAL_SHARE * len(workload):
                break
            self.typical.append((Demand(shape[0], shape[1], shape[2], 0, shape[3]), count))
            self.covered += count
        self.shape_ids: dict[Shape, int] = {}
        self.known: dict[tuple[str, int, tuple[int, ...]], float] = {}

    def stranded_milli(self, node: Node) -> float:
        """A node's free thousandths that a typical job cannot use, on average."""
        if node.stranded < 0.0 and node.free_milli == node.whole_free * MILLI and len(self.typical) <= FEW_SHAPES:
            unfit = 0  # with no GPU in part use, a job strands all or nothing
            for demand, count in self.typical:
                unfit += 0 if demand.milli and node.has_room(demand) else count
            node.stranded = unfit * node.free_milli / max(self.covered, 1)
        elif node.stranded < 0.0:
            node.stranded = self._stranded(node.model, node.free_cpu_milli, list(node.free))
        return node.stranded

    def score(self, nodes: list[Node]) -> float:
        """Stranded over free capacity on the healthy nodes, from 0 to 1."""
        stranded, free = 0.0, 0
        for node in nodes:
            if node.free_milli and not node.failed:
                stranded += self.stranded_milli(node)
                free += node.free_milli
        return stranded / free if free else 0.0

    def _stranded(self, model: str, cpu_milli: int, free: list[i64]) -> float:
        state = (model, cpu_milli, tuple(sorted(free)))
        known = self.known.get(state)
        if known is not None:
            return known
        all_free = sum(free)
        total = 0
        for demand, count in self.typical:
            roomy, too_small = 0, 0
            if demand.milli and demand.cpu_milli <= cpu_milli and (not demand.models or model in demand.models):
                for milli in free:
                    if milli >= demand.share:
                        roomy += 1
                    else:
                        too_small += milli
            total += count * (too_small if roomy >= max(demand.count, 1) else all_free)
        self.known[state] = total / max(self.covered, 1)
        return self.known[state]

    def shape_id(self, demand: Demand) -> int:
        """A small key for demands that fit in the same places."""
        return self.shape_ids.setdefault(_shape(demand), len(self.shape_ids))

    def gradient_score(self, node: Node, demand: Demand, shape_id: int) -> tuple[int, int]:
        """FGD's score for a demand that fits on a node, and the best GPU for a fraction (else -1)."""
        known = node.fgd_scores.get(shape_id)
        if known is not None:
            return known
        fraction = 0 < demand.milli < MILLI
        choices = (
            [[gpu] for gpu in range(node.gpus) if node.free[gpu] >= demand.share]
            if fraction
            else [list(node.fullest_gpus(demand))]
        )
        best = (-1, -1)
        for gpus in choices:
            free = list(node.free)
            for gpu in gpus:
                free[gpu] -= demand.share
            drop = self.stranded_milli(node) - self._stranded(node.model, node.free_cpu_milli - demand.cpu_milli, free)
            score = int(100.0 / (1.0 + math.exp(-drop / MILLI)))
            if score > best[0]:
                best = (score, gpus[0] if fraction else -1)
        node.fgd_scores[shape_id] = best
        return best
