"""From a site's folder to its nodes and policy, with the settings that would change its waits and are not modelled."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.parsing import validate
from scenarios.readers.slurm_site import accounting
from scenarios.readers.slurm_site.conf import Conf, number, read_conf, seconds
from scenarios.readers.slurm_site.harmless import not_modelled
from scenarios.readers.slurm_site.jobs import JobRules, gpus_of
from scenarios.schema.site import Site

WEIGHTS = {
    "PriorityWeightAge": "age_weight",
    "PriorityWeightFairshare": "fair_share_weight",
    "PriorityWeightQOS": "qos_weight",
}
TIMES = {"PriorityMaxAge": "max_age_s", "PriorityDecayHalfLife": "half_life_s", "PriorityCalcPeriod": "period_s"}
MOST_RESERVATIONS = 100  # Slurm may make more, but by then they seldom stop a job from passing


@dataclass(frozen=True)
class Machines:
    """Nodes that are alike. A node with two types of GPU counts as one of each."""

    gres: str
    gpus: int
    partitions: tuple[str, ...]
    count: int


@dataclass
class SlurmSite:
    """A site's nodes and policy, as its own files give them."""

    mechanism: str
    site: Site
    nodes: list[Machines]
    job_rules: JobRules
    notes: list[str]
    missing_columns: list[str]  # of the documented exports, any of which may hold a limit


def _machines(conf: Conf) -> list[Machines]:
    """In the order in which Slurm fills them: the lowest Weight first."""
    members = {partition: conf.hosts_of(partition) for partition in conf.partitions}
    hosts = sorted(conf.nodes, key=lambda host: number(conf.nodes[host].get("weight", "1"), f"{conf.path}: Weight"))
    described = []
    for host in filter(conf.is_present, hosts):
        partitions = tuple(partition for partition in members if host in members[partition])
        if partitions or not members:
            described += [(kind, gpus, partitions) for kind, gpus in gpus_of(conf, host).items()]
    if not described:
        raise InputError(f"{conf.path}: no NodeName line has a Gres with GPUs that jobs can use")
    return [Machines(*alike, count=len(list(run))) for alike, run in groupby(described)]


def _policy(conf: Conf) -> dict[str, Any]:
    fields: dict[str, Any] = {ours: conf.setting(theirs, "0") for theirs, ours in WEIGHTS.items()}
    for theirs, ours in TIMES.items():
        if conf.setting(theirs):
            fields[ours] = seconds(conf.setting(theirs), f"{conf.path}: {theirs}")
    options = conf.options("SchedulerParameters")
    depth = number(options.get("bf_max_job_test", "500"), f"{conf.path}: bf_max_job_test")
    return fields | {
        "backfills": conf.setting("SchedulerType", "sched/backfill") == "sched/backfill"
        and options.get("bf_interval") != "-1",
        "reserves_whole_nodes": True,
        "depth": depth,
        "reservations": min(depth, MOST_RESERVATIONS),
        "window_s": 60 * number(options.get("bf_window", "1440"), f"{conf.path}: bf_window"),
        "partition_qos": {name: pairs["qos"] for name, pairs in conf.partitions.items() if "qos" in pairs},
    }


def _enforce(conf: Conf, fields: dict[str, Any]) -> list[str]:
    """Takes out the limits if the site does not enforce them, and returns any note on that."""
    holders = [*fields["associations"], *fields["qos"].values()]
    limits = [
        (holder, name) for holder in holders for name in holder if name.startswith("max_") and holder[name] is not None
    ]
    enforced = conf.options("AccountingStorageEnforce")
    if not limits or enforced.keys() & {"limits", "safe", "all"}:
        return []
    if not enforced:
        return ["slurm.conf has no AccountingStorageEnforce, without which Slurm ignores limits; they are kept here."]
    for holder, name in limits:
        holder[name] = None
    return ["AccountingStorageEnforce leaves limits out, so they are ignored."]


def read_slurm_site(folder: Path) -> SlurmSite:
    """slurm.conf is needed, and associations.txt and qos.txt are read if they are there."""
    conf = read_conf(folder / "slurm.conf")
    nodes = _machines(conf)
    unmodelled = not_modelled(conf, {partition for machines in nodes for partition in machines.partitions})
    fields: dict[str, Any] = _policy(conf) | {"associations": [], "qos": {}}
    usage_factors: dict[str, float] = {}
    missing_columns = []
    associations = folder / "associations.txt"
    classes = folder / "qos.txt"
    if associations.exists():
        fields["associations"] = accounting.read_associations(associations, conf, unmodelled)
        missing_columns += accounting.missing_columns(associations, accounting.ASSOCIATION_FIELDS, "Account")
    if classes.exists():
        fields["qos"], usage_factors = accounting.read_classes(classes, conf, unmodelled)
        missing_columns += accounting.missing_columns(classes, accounting.QOS_FIELDS, "Name")
        spelled = {name.lower(): name for name in fields["qos"]}  # Slurm matches them in any case
        for partition, name in fields["partition_qos"].items():
            fields["partition_qos"][partition] = spelled.get(name.lower(), name)
            if name.lower() not in (*spelled, "n/a") and any(partition in each.partitions for each in nodes):
                unmodelled.append(f"PartitionName={partition} QOS={name}, which qos.txt lacks")
    missing_files = [path.name for path in (associations, classes) if not path.exists()]
    notes = [f"There is no {name} in {folder}, so nothing of it is modelled." for name in missing_files]
    notes += _enforce(conf, fields)
    fields["not_modelled"] = list(dict.fromkeys(unmodelled))

    has_weights = any(name.startswith("priorityweight") for name in conf.settings)
    is_weighted = conf.setting("PriorityType") == "priority/multifactor" or (
        has_weights and not conf.setting("PriorityType")
    )
    mechanism = "backfill" if fields["backfills"] else "fifo"
    return SlurmSite(
        mechanism="multifactor" if is_weighted else mechanism,
        site=validate(Site, fields, str(folder)),
        nodes=nodes,
        job_rules=JobRules(conf, usage_factors, is_weighted),
        notes=notes,
        missing_columns=list(dict.fromkeys(missing_columns)),
    )
