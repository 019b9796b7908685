"""slurm.conf, as its settings, nodes and partitions. Keys are in lower case, as Slurm ignores their case."""

import glob
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from scenarios.errors import InputError
from scenarios.files import read_text

Pairs = dict[str, str]
MOST_HOSTS = 200_000
MOST_INCLUDES = 200
ABSENT_STATES = ("future", "down", "drain", "fail", "failing")


@dataclass
class Conf:
    """Each node's and partition's pairs have the DEFAULT lines before it filled in."""

    path: Path
    settings: Pairs = field(default_factory=dict)
    nodes: dict[str, Pairs] = field(default_factory=dict)
    partitions: dict[str, Pairs] = field(default_factory=dict)
    node_sets: dict[str, Pairs] = field(default_factory=dict)
    down: set[str] = field(default_factory=set)

    def setting(self, name: str, otherwise: str = "") -> str:
        """One setting's value, in lower case."""
        return self.settings.get(name.lower(), otherwise).lower()

    def options(self, name: str) -> Pairs:
        """Of a setting that is a list, such as SchedulerParameters."""
        return listed_pairs(self.setting(name))

    def is_present(self, host: str) -> bool:
        """Whether jobs can run on it."""
        return host not in self.down and self.nodes[host].get("state", "").lower() not in ABSENT_STATES

    def hosts_of(self, partition: str) -> set[str]:
        """Its Nodes, which may be ALL or name sets of nodes."""
        listed = self.partitions[partition].get("nodes", "")
        if listed.upper() == "ALL":
            return set(self.nodes)
        hosts = set()
        for name in host_names(listed, str(self.path)):
            node_set = self.node_sets.get(name, {"nodes": name})
            hosts |= set(host_names(node_set.get("nodes", ""), str(self.path)))
            if "feature" in node_set:
                hosts |= {host for host, pairs in self.nodes.items() if node_set["feature"] in _features(pairs)}
        return hosts & self.nodes.keys()

    def cores(self, host: str) -> float:
        """Its CPUs, or else what its boards, sockets, cores and threads multiply to."""
        pairs = self.nodes[host]
        parts = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")
        counts = [pairs[key] for key in ("cpus", "procs") if key in pairs][:1] or [pairs.get(key, "1") for key in parts]
        return math.prod(number(count, f"{self.path}: {host}") for count in counts)


def _features(pairs: Pairs) -> list[str]:
    return pairs.get("features", pairs.get("feature", "")).split(",")


def listed_pairs(text: str) -> Pairs:
    """From a list such as `cpu=4,gres/gpu=1`. An item with no value has an empty one."""
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in text.split(",")) if name}


def number(text: str, where: str) -> float:
    """Raises InputError unless it is one."""
    if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", text.strip()):
        raise InputError(f"{where}: {text!r} is not a number")
    return float(text)


def seconds(text: str, where: str) -> float:
    """Slurm's times: minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)
    if not found:
        raise InputError(f"{where}: {text!r} is not a time such as 7-0")
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return 86400.0 * int(found[1] or 0) + sum(part * unit for part, unit in zip(parts, units))


def host_names(hosts: str, where: str) -> list[str]:
    """Of a list such as gpu[01-04,07],big."""

    def numbers(ranges: str) -> list[str]:
        if not re.fullmatch(r"\d{1,9}(-\d{1,9})?(,\d{1,9}(-\d{1,9})?)*", ranges):
            raise InputError(f"{where}: [{ranges}] is not a range of nodes")
        spans = [(span.partition("-")[0], span.rpartition("-")[2]) for span in ranges.split(",")]
        if sum(abs(int(last) - int(first)) for first, last in spans) > MOST_HOSTS:
            raise InputError(f"{where}: [{ranges}] is past the limit of {MOST_HOSTS:,} nodes")
        return [str(host).zfill(len(first)) for first, last in spans for host in range(int(first), int(last) + 1)]

    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[\s]|\[[^\]]*\])+", hosts):
        pieces = re.split(r"\[([^\]]*)\]", pattern)  # text and ranges, in turn
        choices = [numbers(piece) if position % 2 else [piece] for position, piece in enumerate(pieces)]
        if len(names) + math.prod(map(len, choices)) > MOST_HOSTS:
            raise InputError(f"{where}: it is past the limit of {MOST_HOSTS:,} nodes")
        names += map("".join, product(*choices))
    return names


def _joined_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each with where it is. A line that ends in a backslash is joined to the next as it stands."""
    so_far = ""
    for line_number, line in enumerate([*read_text(path).splitlines(), ""], 1):
        line = re.sub(r"(?<!\\)#.*", "", line).rstrip()
        so_far += line.removesuffix("\\")
        if not line.endswith("\\"):
            if so_far.strip():
                yield f"{path}: line {line_number}", so_far.strip()
            so_far = ""


def _included(folder: Path, pattern: str, where: str) -> list[Path]:
    """The folder is a copy, so a path on the site's own machine is looked for in it by its last parts."""
    parts = [part for part in Path(pattern).parts if part not in ("/", "..")]
    for first in range(len(parts)):
        if found := sorted(glob.glob(str(Path(*parts[first:])), root_dir=folder)):
            return [folder / name for name in found]
    raise InputError(f"{where}: it includes {pattern}, which is not in {folder}; copy it there")


def read_conf(path: Path) -> Conf:
    """With the files that it includes."""
    conf = Conf(path)
    defaults: dict[str, Pairs] = {"nodename": {}, "partitionname": {}}
    unread = list(_joined_lines(path))[::-1]
    includes = 0
    while unread:
        where, line = unread.pop()
        if include := re.fullmatch(r"include\s+(.+)", line, re.IGNORECASE):
            files = _included(path.parent, include[1].strip('"').replace("%c", conf.setting("ClusterName")), where)
            includes += len(files)
            if includes > MOST_INCLUDES:
                raise InputError(f"{where}: the files include one another in a circle")
            unread += [included for file in files for included in _joined_lines(file)][::-1]
            continue
        pairs = {name.lower(): value.strip('"') for name, value in re.findall(r'(\w+)\s*=\s*("[^"]*"|\S*)', line)}
        if not pairs:
            raise InputError(f"{where}: {line[:60]!r} is not a setting")
        kind, name = next(iter(pairs.items()))
        if kind in defaults and name.upper() == "DEFAULT":
            defaults[kind] |= pairs
        elif kind == "nodename":
            conf.nodes |= dict.fromkeys(host_names(name, where), defaults[kind] | pairs)
        elif kind == "partitionname":
            conf.partitions[name] = defaults[kind] | pairs
        elif kind == "nodeset":
            conf.node_sets[name] = pairs
        elif kind == "downnodes":
            conf.down |= set(host_names(name, where))
        else:
            conf.settings |= pairs
    return conf
