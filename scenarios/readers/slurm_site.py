"""A site's own slurm.conf, and its associations and QOS as `sacctmgr -P` prints them."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.files import read_text
from scenarios.parsing import validate
from scenarios.readers.formats.slurm import gpus_in
from scenarios.readers.source import read_table
from scenarios.readers.table.times import Table
from scenarios.schema.site import Site

WEIGHTS = {
    "priorityweightage": "age_weight",
    "priorityweightfairshare": "fair_share_weight",
    "priorityweightqos": "qos_weight",
    "priorityweightjobsize": "size_weight",
}
TIMES = {"prioritymaxage": "max_age_s", "prioritydecayhalflife": "half_life_s", "prioritycalcperiod": "period_s"}
MODELLED = {*WEIGHTS, *TIMES, "schedulertype", "prioritytype", "accountingstorageenforce", "grestypes"}
ENDINGS = ("requeue", "cancel")  # the ways of preempting that are modelled


@dataclass
class SlurmSite:
    """A site's nodes and policy, as its own files give them."""

    mechanism: str
    site: Site
    nodes: list[tuple[str, int, int]]  # GPU type as written, count, and GPUs in each
    not_modelled: list[str]
    notes: list[str]


def _seconds(text: str, where: str) -> float:
    """Slurm's times: minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text)):
        raise InputError(f"{where}: {text!r} is not a time such as 7-0")
    parts = [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    return 86400.0 * int(found[1] or 0) + sum(part * unit for part, unit in zip(parts, units))


def _host_count(hosts: str, where: str) -> int:
    """Of a list such as gpu[01-04,07],big."""

    def size(ranges: str) -> int:
        if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", ranges):
            raise InputError(f"{where}: [{ranges}] is not a range of nodes")
        return sum(int(span.rpartition("-")[2]) - int(span.partition("-")[0]) + 1 for span in ranges.split(","))

    names = re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hosts)
    return sum(math.prod(map(size, re.findall(r"\[([^\]]*)\]", name))) for name in names)


def _read_conf(path: Path) -> tuple[dict[str, str], list[tuple[str, int, int]], list[str]]:
    """Its settings by lower-case name, its GPU nodes, and the names of all that is not modelled."""
    settings = dict[str, str]()
    nodes = list[tuple[str, int, int]]()
    unused = list[str]()
    usual = dict[str, str]()
    for number, line in enumerate(re.sub(r"\\\s*\n", " ", re.sub(r"#.*", "", read_text(path))).split("\n"), 1):
        pairs = re.findall(r'(\w+)\s*=\s*("[^"]*"|\S*)', line)
        where = f"{path}: line {number}"
        stated = {name.lower(): value.strip('"') for name, value in pairs}
        if not pairs:
            if line.strip():
                unused.append(line.strip())
        elif stated.get("nodename", "").upper() == "DEFAULT":
            usual |= stated
        elif "nodename" in stated:
            gres = (usual | stated).get("gres", "")
            if gpus := round(gpus_in(gres)):
                kind = re.search(r"gpu:([^:,]+):", gres)
                nodes.append((kind[1] if kind else "", _host_count(stated["nodename"], where), gpus))
            unused += [f"NodeName {name}" for name, _ in pairs if name.lower() not in ("nodename", "gres")]
        elif "partitionname" in stated:
            unused += [f"PartitionName={stated['partitionname']} {name}" for name, _ in pairs[1:]]
        else:
            settings |= {name: value.lower() for name, value in stated.items()}
            special = ("preempttype", "preemptmode", "schedulerparameters")
            unused += [name for name, _ in pairs if name.lower() not in {*MODELLED, *special}]
    if not nodes:
        raise InputError(f"{path}: no NodeName line has a Gres with GPUs")
    return settings, nodes, unused


def _limit(table: Table, column: str, unused: list[str]) -> list[float | None]:
    """The GPUs in a column of TRES limits."""
    limits: list[float | None] = []
    for cell in table.raw(column):
        amounts = dict(item.strip().lower().partition("=")[::2] for item in cell.split(",") if item.strip())
        gpus = amounts.pop("gres/gpu", "-1")
        if not re.fullmatch(r"-?\d+", gpus):
            raise InputError(f"{table.path}: {column}: {cell!r} has no whole number of GPUs")
        limits.append(float(gpus) if int(gpus) >= 0 else None)
        unused += [f"{column} {name}" for name in amounts]
    return limits


def _associations(path: Path, unused: list[str]) -> list[dict[str, Any]]:
    table = read_table(path, ("Account", "User"))
    shares = table.raw(table.first("Share", "FairShare"))
    if (shares.str.lower() == "parent").any():
        unused.append("Share=parent")
    if table.raw("QOS").any():
        unused.append("the QOS that an association may use")
    rows = zip(
        table.raw("Account"), table.raw("User"), table.raw(table.first("ParentName", "Par Name")), shares,
        _limit(table, "GrpTRES", unused), _limit(table, "MaxTRES", unused),
    )  # fmt: skip
    found = [
        {"account": account, "user": user, "parent": parent or "root", "shares": share if share.isdigit() else 1}
        | {"max_gpus": most, "max_job_gpus": most_each}
        for account, user, parent, share, most, most_each in rows
    ]
    unused += table.ignored()
    return found


def _classes(path: Path, settings: dict[str, str], unused: list[str]) -> dict[str, dict[str, Any]]:
    table = read_table(path, ("Name",))
    usual = settings.get("preemptmode", "off")
    modes = {
        name: usual if mode in ("", "cluster") else mode
        for name, mode in zip(table.raw("Name"), table.raw("PreemptMode").str.lower())
    }
    by_qos = settings.get("preempttype") == "preempt/qos"
    unused += [f"PreemptMode={mode}" for mode in modes.values() if by_qos and mode not in (*ENDINGS, "off")]
    rows = zip(
        modes, table.numbers("Priority").fillna(0), table.raw("Preempt"), _limit(table, "GrpTRES", unused),
        _limit(table, table.first("MaxTRESPU", "MaxTRESPerUser") or "MaxTRESPU", unused),
    )  # fmt: skip
    found = {
        name: {
            "priority": priority,
            "preempts": [victim for victim in victims.split(",") if by_qos and modes.get(victim) in ENDINGS],
            "cancelled": modes[name] == "cancel",
            "max_gpus": most,
            "max_user_gpus": most_each,
        }
        for name, priority, victims, most, most_each in rows
    }
    unused += table.ignored()
    return found


def read_slurm_site(folder: Path) -> SlurmSite:
    """slurm.conf is needed, and associations.txt and qos.txt are read if they are there."""
    conf = folder / "slurm.conf"
    settings, nodes, unused = _read_conf(conf)
    fields: dict[str, Any] = {ours: settings.get(theirs, 0) for theirs, ours in WEIGHTS.items()}
    fields |= {
        ours: _seconds(settings[theirs], f"{conf}: {theirs}") for theirs, ours in TIMES.items() if theirs in settings
    }
    for option in filter(None, settings.get("schedulerparameters", "").split(",")):
        name, _, value = option.partition("=")
        fields |= {"depth": value} if name == "bf_max_job_test" else {}
        if name != "bf_max_job_test":
            unused.append(f"SchedulerParameters {name}")
    if settings.get("preempttype", "preempt/none") not in ("preempt/none", "preempt/qos"):
        unused.append(f"PreemptType={settings['preempttype']}")
    missing = [name for name in ("associations.txt", "qos.txt") if not (folder / name).exists()]
    notes = [f"There is no {name} in {folder}, so nothing of it is modelled." for name in missing]
    fields["associations"] = [] if "associations.txt" in missing else _associations(folder / "associations.txt", unused)
    fields["qos"] = {} if "qos.txt" in missing else _classes(folder / "qos.txt", settings, unused)
    enforced = settings.get("accountingstorageenforce")
    limited = [
        limits
        for limits in [*fields["associations"], *fields["qos"].values()]
        if any(limits[at] is not None for at in limits if at.startswith("max_"))
    ]
    if limited and enforced is None:
        notes.append(
            "slurm.conf has no AccountingStorageEnforce, without which Slurm ignores limits; they are kept here."
        )
    elif limited and not re.search("limits|safe|all", enforced or ""):
        notes.append("AccountingStorageEnforce leaves limits out, so they are ignored.")
        for limits in limited:
            limits |= {name: None for name in limits if name.startswith("max_")}
    fields["backfills"] = settings.get("schedulertype", "sched/backfill") == "sched/backfill"
    weighted = (
        settings.get("prioritytype", "priority/multifactor" if settings.keys() & WEIGHTS else "")
        == "priority/multifactor"
    )
    mechanism = "backfill" if fields["backfills"] else "fifo"
    if weighted:
        mechanism = "multifactor"
    return SlurmSite(mechanism, validate(Site, fields, str(folder)), nodes, list(dict.fromkeys(unused)), notes)
