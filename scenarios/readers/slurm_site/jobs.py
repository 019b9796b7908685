"""What a site's settings make of each job: its type of GPU, its billing, and the fixed part of its priority."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

from scenarios.readers.formats.slurm import gpu_items, share_of_gpu
from scenarios.readers.slurm_site.conf import Conf, listed_pairs, number
from scenarios.schema.jobs import Job

Amounts = dict[str, float]  # by TRES, with memory in megabytes
MEGABYTES = {"k": 2**-10, "m": 1.0, "g": 2**10, "t": 2**20, "p": 2**30}
TIER_POINTS = 1e10  # above any priority, which is a 32-bit number


def gpus_of(conf: Conf, host: str) -> dict[str, int]:
    """A node's devices by type. Each MIG slice is one."""
    counts: Counter[str] = Counter()
    for kind, count in gpu_items(re.sub(r"\([^)]*\)", "", conf.nodes[host].get("gres", ""))):
        counts[kind] += int(count)
    return dict(+counts)


def _amounts(text: str, where: str, per_unit: bool = False) -> Amounts:
    """Of a job's TRES, or with `per_unit` of weights, where Mem=0.25G is a quarter for each gigabyte."""
    amounts = {}
    for name, value in listed_pairs(text.lower()).items():
        scale = MEGABYTES.get(value[-1:], 1.0)
        figure = number(value.rstrip("".join(MEGABYTES)) or "1", where)
        amounts[name] = figure / scale if per_unit else figure * scale
    return amounts


class JobRules:
    """How one site's settings apply to each job."""

    def __init__(self, conf: Conf, usage_factors: Mapping[str, float], is_weighted: bool) -> None:
        self.conf = conf
        self.usage_factors = usage_factors
        self.is_weighted = is_weighted
        self.flags = conf.options("PriorityFlags")
        hosts = [host for host in conf.nodes if conf.nodes[host].get("state", "").lower() != "future"]
        self.node_count = len(hosts)
        self.core_count = sum(map(conf.cores, hosts))
        self.types = {kind for host in hosts for kind in gpus_of(conf, host)}
        self.partition_names = {name.lower(): name for name in conf.partitions}
        self.default_partition = next(
            (name for name, pairs in conf.partitions.items() if pairs.get("default", "").lower() == "yes"), ""
        )
        self.size_of = cache(self._size_of)

    def fields(self, job: Job, gpu_type: str, tres: str) -> dict[str, Any]:
        """Those that change. `gpu_type` and `tres` are as the log has them."""
        gres = gpu_type.lower() if gpu_type.lower() in self.types else ""
        gpus = round(job.gpus / share_of_gpu(gpu_type.lower())) if job.gpus % 1 or gres else job.gpus
        partition = self.partition_names.get(job.partition.lower(), job.partition) or self.default_partition
        amounts = {"gres/gpu": gpus, "node": job.nodes or 1} | _amounts(tres.removesuffix("+"), f"job {job.name}")
        pairs = self.conf.partitions.get(partition, {})
        return {
            "gpus": max(gpus, 1),
            "gpu_types": (),
            "gres": gres,
            "partition": partition,
            "billing": self._billing(amounts, pairs) * self.usage_factors.get(job.qos, 1.0),
            "priority_points": TIER_POINTS * (self._figure(pairs, "prioritytier") - 1)
            + self._points(amounts, partition),
        }

    def _figure(self, pairs: Mapping[str, str], name: str) -> float:
        """A partition's old `Priority` sets both its tier and its factor."""
        return number(pairs.get(name, pairs.get("priority", "1")), f"{self.conf.path}: {name}")

    def _weight(self, name: str) -> float:
        return number(self.conf.setting(name, "0"), f"{self.conf.path}: {name}")

    def _billing(self, amounts: Amounts, partition: Mapping[str, str]) -> float:
        """Its CPUs, unless its partition has weights. A log without CPUs has only its GPUs to go by."""
        weights = _amounts(partition.get("tresbillingweights", ""), f"{self.conf.path}: TRESBillingWeights", True)
        if not weights:
            return amounts.get("cpu", amounts["gres/gpu"])
        billed = {name: weight * amounts.get(name, 0.0) for name, weight in weights.items()}
        if "max_tres" not in self.flags:
            return sum(billed.values())
        licences = sum(billed.pop(name) for name in list(billed) if name.startswith("license"))
        return max(billed.values(), default=0.0) + licences

    def _points(self, amounts: Amounts, partition: str) -> float:
        if not self.is_weighted:
            return 0.0
        shares = [amounts["node"] / self.node_count]
        if "cpu" in amounts:
            shares.append(min(amounts["cpu"] / self.core_count, 1.0))
        size = sum(shares) / len(shares)
        if self.conf.setting("PriorityFavorSmall") == "yes":
            size = 1 - size
        points = self._weight("PriorityWeightJobSize") * size
        if partition in self.conf.partitions:
            factors = {name: self._figure(pairs, "priorityjobfactor") for name, pairs in self.conf.partitions.items()}
            highest = 1.0 if "no_normal_part" in self.flags else max(factors.values())
            points += self._weight("PriorityWeightPartition") * factors[partition] / (highest or 1.0)
        for name, weight in _amounts(self.conf.setting("PriorityWeightTRES"), "PriorityWeightTRES").items():
            whole = 1.0 if "no_normal_tres" in self.flags else self.size_of(partition).get(name, 0.0)
            if whole:
                points += weight * amounts.get(name, 0.0) / whole
        return points

    def _size_of(self, partition: str) -> Amounts:
        conf = self.conf
        totals: Amounts = defaultdict(float)
        for host in conf.hosts_of(partition) if partition in conf.partitions else conf.nodes:
            totals["node"] += 1
            totals["cpu"] += conf.cores(host)
            totals["mem"] += number(conf.nodes[host].get("realmemory", "1"), f"{conf.path}: {host}")
            for kind, count in gpus_of(conf, host).items():
                totals["gres/gpu"] += count
                totals[f"gres/gpu:{kind}"] += count
        return totals
