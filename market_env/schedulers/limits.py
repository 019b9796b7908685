"""The limits on running GPUs and jobs: of associations, of classes of service, and others that a site has."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.market.auction import Ticket
from market_env.schedulers.node_map import Entry, Gate
from scenarios.schema.site import Association, Qos, Site
from scenarios.units import MILLI

NO_LIMIT: Final = 10**15
EACH: Final = "*"


def _milli(gpus: float | None) -> int:
    return NO_LIMIT if gpus is None else int(gpus * MILLI)


@mypyc_attr(serializable=True)
class _Rules:
    """What holds for the jobs of one user, account, partition and QOS."""

    def __init__(self) -> None:
        self.gates: list[Gate] = []
        self.counted_in: list[Gate] = []
        self.max_job_milli = NO_LIMIT
        self.settled: set[str] = set()  # the kinds of limit that something higher in Slurm's order has set


@mypyc_attr(serializable=True)
class Limits:
    """Owns the gates. Of each kind of limit, a partition's QOS comes first, then the job's, then its association's."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.any = bool(site.associations or site.qos or site.limits)
        self.associations = {(row.account, row.user, row.partition): row for row in site.associations}
        self.gates: dict[tuple[str, ...], Gate] = {}
        self.rules: dict[tuple[str, str, str, str], _Rules] = {}

    def admit(self, entry: Entry) -> bool:
        """Give it its gates. Returns False if it is larger than any one job may be."""
        if not self.any:
            return True
        ticket = entry.ticket
        key = ticket.user, ticket.account, ticket.partition, ticket.qos
        if key not in self.rules:
            rules = self.rules[key] = _Rules()
            for name in dict.fromkeys([self.site.partition_qos.get(ticket.partition, ""), ticket.qos]):
                if name in self.site.qos:
                    self._add_class(rules, ticket, name, self.site.qos[name])
            self._add_associations(rules, ticket)
            self._add_others(rules, ticket)
        entry.gates = self.rules[key].gates
        entry.counted_in = self.rules[key].counted_in
        return entry.milli <= self.rules[key].max_job_milli

    def _add(self, rules: _Rules, kind: str, owner: tuple[str, ...], gpus: float | None, jobs: float | None) -> bool:
        """Returns whether there is such a limit."""
        if gpus is None and jobs is None:
            return False
        gate = self.gates.setdefault((kind, *owner), Gate(_milli(gpus), NO_LIMIT if jobs is None else int(jobs)))
        rules.counted_in.append(gate)
        if kind not in rules.settled:
            rules.gates.append(gate)
        return True

    def _add_class(self, rules: _Rules, ticket: Ticket, name: str, spec: Qos) -> None:
        limits: list[tuple[str, str, float | None, float | None]] = [
            ("gpus", "", spec.max_gpus, None),
            ("jobs", "", None, spec.max_jobs),
            ("user gpus", ticket.user, spec.max_user_gpus, None),
            ("user jobs", ticket.user, None, spec.max_user_jobs),
            ("account gpus", ticket.account, spec.max_account_gpus, None),
            ("account jobs", ticket.account, None, spec.max_account_jobs),
        ]
        for kind, whose, gpus, jobs in limits:
            if self._add(rules, kind, ("qos", name, whose), gpus, jobs):
                rules.settled.add(kind)
        if rules.max_job_milli == NO_LIMIT:
            rules.max_job_milli = _milli(spec.max_job_gpus)

    def _line_of(self, ticket: Ticket) -> list[Association]:
        """The user's association, and then each account above it."""
        line: list[Association] = []
        for partition in (ticket.partition, ""):
            if ticket.user and not line and (ticket.account, ticket.user, partition) in self.associations:
                line.append(self.associations[ticket.account, ticket.user, partition])
        account = ticket.account
        while account:
            spec = self.associations.get((account, "", ""))
            if spec is not None:
                line.append(spec)
            if account == "root":
                break
            account = "root" if spec is None else spec.parent
        return line

    def _add_associations(self, rules: _Rules, ticket: Ticket) -> None:
        line = self._line_of(ticket)
        has_user_jobs = "user jobs" in rules.settled or "account jobs" in rules.settled
        user = "user", ticket.account, ticket.user, line[0].partition if line else ""
        for spec in line:
            owner = "association", spec.account, spec.user, spec.partition
            self._add(rules, "gpus", owner, spec.max_gpus, None)
            self._add(rules, "jobs", owner, None, spec.max_jobs)
            # Of the next two, only the nearest that is set holds.
            if not has_user_jobs:
                has_user_jobs = self._add(rules, "user jobs", user, None, spec.max_user_jobs)
            if rules.max_job_milli == NO_LIMIT:
                rules.max_job_milli = _milli(spec.max_job_gpus)

    def _add_others(self, rules: _Rules, ticket: Ticket) -> None:
        names = [ticket.user, ticket.account, ticket.partition]
        for position, limit in enumerate(self.site.limits):
            patterns = [limit.user, limit.account, limit.partition]
            if all(pattern in ("", EACH, name) for pattern, name in zip(patterns, names)):
                whose = [name for pattern, name in zip(patterns, names) if pattern == EACH]
                self._add(rules, "other", (str(position), *whose), limit.max_gpus, limit.max_jobs)


def is_within_limits(entry: Entry) -> bool:
    """Whether it may start now."""
    for gate in entry.gates:  # noqa: SIM110  (compiled, all() is slower)
        if gate.milli + entry.milli > gate.max_milli or gate.jobs >= gate.max_jobs:
            return False
    return True


def count_running(entry: Entry, is_running: bool) -> None:
    """It has started, or has stopped."""
    for gate in entry.counted_in:
        gate.milli += entry.milli if is_running else -entry.milli
        gate.jobs += 1 if is_running else -1
