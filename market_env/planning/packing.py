"""The packing experiment of Weng et al. (USENIX ATC 2023), run on the market's own placement code."""

from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from market_env.cluster.fragmentation import Fragmentation
from market_env.cluster.node import Demand, Node, Slot
from market_env.cluster.placement import Placer
from scenarios.errors import InputError
from scenarios.readers.formats.nodes import read_nodes, read_pod_shapes
from scenarios.units import MILLI

DEMAND_PCT = 130
MAX_TRIES = 2e9  # pods times nodes


def pack(nodes_path: Path, pods_path: Path, policy: str, seed: int) -> dict[str, Any]:
    """Offer pods worth 130% of the cluster once each, in random order. None ever leaves."""
    rng = Random(seed)
    listed = [Demand(*row) for row in zip(*(column.tolist() for _, column in read_pod_shapes(pods_path).items()))]
    machines = read_nodes(nodes_path).to_dict("records")
    rng.shuffle(machines)
    nodes = [Node(i, row["model"], row["gpus"], row["cpu_milli"], row["memory_mib"]) for i, row in enumerate(machines)]
    capacity = sum(node.free_milli for node in nodes)
    limit = capacity * DEMAND_PCT / 100
    if limit / fmean(pod.milli for pod in listed) * len(nodes) > MAX_TRIES:
        raise InputError(f"{pods_path}: pods times nodes would be past the limit of {MAX_TRIES:g}")
    pods = rng.sample(listed, len(listed))
    demand = sum(pod.milli for pod in listed)
    while demand < limit and demand + (extra := rng.choice(listed)).share <= limit:
        pods.append(extra)
        demand += extra.milli
    while demand > limit and len(pods) <= len(listed):
        demand -= pods.pop().milli

    placer = Placer(nodes, Fragmentation(listed), rng)
    arrived = allocated = placed = 0
    at_the_end = []
    for pod in pods:
        # As published, a pod fits on one node or is dropped.
        slots = _slots_for(placer, pod, policy)
        for slot in slots:
            slot.take()
        arrived = arrived + pod.milli
        allocated = allocated + pod.milli * bool(slots)
        placed = placed + bool(slots)
        if round(100 * arrived / capacity) == DEMAND_PCT:
            at_the_end.append(allocated)
    return {
        "policy": policy,
        "seed": seed,
        "gpus": capacity // MILLI,
        "pods": len(pods),
        "placed": placed,
        "allocation_pct": 100 * fmean(at_the_end or [allocated]) / capacity,
        "fragmentation": placer.fragmentation.score(nodes),
    }


def _slots_for(placer: Placer, pod: Demand, policy: str) -> list[Slot]:
    """Only `split` lets a pod span nodes."""
    if policy == "split":
        return placer.place(pod, policy)
    slot = placer.on_one_node(pod, policy)
    return [] if slot is None else [slot]
