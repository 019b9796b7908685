"""A whole scenario, and the checks that span its parts."""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from scenarios.errors import unknown
from scenarios.graphs import JobGraph, analyse, jobs_of
from scenarios.hardware import BUNDLED_GPUS, GPUS
from scenarios.schema.base import (
    MAX_GPUS,
    MAX_JOBS,
    MAX_REQUESTS,
    MAX_SEATS,
    MAX_TICKS,
    Amount,
    AmountRange,
    Count,
    Map,
    Model,
    Positive,
    ReadOnly,
    Share,
    Signal,
)
from scenarios.schema.cluster import Facility, NodeGroup
from scenarios.schema.datasheet import Datasheet
from scenarios.schema.finops import Organisation
from scenarios.schema.jobs import Arrivals, Assumptions, Job, JobRules, SchedulingRule
from scenarios.schema.open_markets import Cloud, Forwards, Shocks
from scenarios.schema.serving import Hosting, Service
from scenarios.schema.site import Site
from scenarios.units import WEEK_S

ROLES = ("tenant", "broker", "finops", "operator", "house")
FLAGSHIP_ROLES = ROLES[:4]  # the house is seated only where a scenario says so
Reward = Literal["own", "team", "welfare"]


def role_of(seat: str) -> str:
    """The role in a seat's name, such as tenant for tenant_0."""
    return seat.partition("_")[0]


class Market(Model):
    """The auctions. Prices are dollars per GPU-hour."""

    mechanism: str = Field("uniform", description="Clears both auctions; `gpu-market list` has the names")
    params: Map[str, float] = Field(default_factory=ReadOnly, description="That mechanism's parameters")
    reserve: Signal = Field(Signal(mean=1), description="Lowest spot price, or the path of an AWS price history")
    term_reserve: Signal = Field(Signal(mean=2.6), description="Lowest term price; never below `reserve`")
    term_share: Share = Field(0.25, description="Share of a pool that may be under term leases")
    term_max_ticks: Count = Field(16, description="Longest term lease")
    posted_price: Amount = Field(2.0, description="The price under `posted_price`; never below the reserve")
    deal_cap: Positive | None = Field(
        None, description="Highest price between seats; by default 4 times the term reserve, and at least 10"
    )
    inspection_fee: Amount = Field(0.5, description="Dollars for `inspect_market`")
    forwards: Forwards | None = Field(None, description="A forward book")
    usage_half_life_s: Positive = Field(WEEK_S, description="How fast `fair_share` forgets")


class Shift(Model):
    """A change of script during the episode."""

    tick: Count = Field(description="When")
    strategy: str = Field(description="The bundled strategy that takes over")
    params: Map[str, float] = Field(default_factory=ReadOnly, description="Its parameters")


class Seat(Model):
    """One player. Its name gives its role: `tenant_0`, `broker_1`, `finops_0`, `operator_0`, `house_0`."""

    label: str = Field("", description="A name for reports, such as the team's")
    budget: Amount = Field(1e9, description="Dollars it may spend in the episode")
    strategy: str = Field("noop", description="The bundled strategy that plays it unless replaced")
    params: Map[str, float] = Field(default_factory=ReadOnly, description="That strategy's parameters")
    shift: Shift | None = Field(None, description="A later change of strategy")
    quota: Amount | None = Field(None, description="Weight of its share; by default the GPU time it asks for")
    swap_floor: Amount = Field(6.0, description="Lowest price at which it accepts a swap")
    notice_s: Amount = Field(0.0, description="How far ahead it sees shocks, and its own and its teams' work")
    scheduling: SchedulingRule = Field("priority", description="Orders its jobs on untagged GPUs")
    arrivals: tuple[Arrivals, ...] = Field((), description="Tenants: streams of drawn workflows")
    tick_value: AmountRange | None = Field(
        None, description="Tenants: a job of one GPU in every tick, worth a uniform draw of so many dollars"
    )
    service: Service | None = Field(None, description="Tenants: an LLM service")
    organisation: Organisation | None = Field(None, description="Finops: what it answers for")

    @property
    def hosting(self) -> Hosting | None:
        """Its service, or its organisation's self-hosted tier."""
        return self.organisation.self_hosted if self.organisation else self.service


class Scenario(Model):
    """Everything about an episode except the seed and what the seats do."""

    version: Literal[1, 2] = Field(1, description="Format version")
    name: str = Field("custom", description="Defaults to the file's name")
    description: str = Field("", description="One line")
    tick_s: float = Field(900.0, ge=5, le=WEEK_S, description="Length of a tick")
    ticks: int = Field(96, ge=1, le=MAX_TICKS, description="Length of an episode")
    measured_ticks: Count | None = Field(None, description="Price and utilisation leave out later ticks")
    reward_scale: Positive = Field(1.0, description="Reward per dollar in the environments")
    spaces: str = Field("flat", description="The observations and actions that the environments offer by default")
    learners: tuple[str, ...] = Field(
        (), description="The agents of `agents.env`, as seats, roles or labels; by default the first seat"
    )
    reward: Reward = Field("own", description="Whose dollars an agent's reward is in the environments")
    nodes: tuple[NodeGroup, ...] = Field((NodeGroup(),), min_length=1, description="The cluster")
    facility: Facility = Field(Facility(), description="Weather, power and failures")
    market: Market = Field(Market(), description="The auctions")
    site: Site = Field(Site(), description="The policy of the queueing schedulers")
    job_rules: JobRules = Field(JobRules(), description="Preemption and lateness")
    load: Signal = Field(Signal(mean=1), description="Multiplies every stream of arrivals")
    shocks: Shocks | None = Field(None, description="Spells of other demand")
    cloud: Cloud | None = Field(None, description="Capacity outside the cluster")
    datasheets: tuple[Datasheet, ...] = Field((), max_length=32, description="GPUs of your own")
    assumptions: Assumptions = Field(Assumptions(), description="For listed jobs without values or deadlines")
    seats: Map[str, Seat] = Field(min_length=1, max_length=MAX_SEATS, description="In turn order")
    jobs: tuple[Job, ...] = Field(
        (), max_length=MAX_JOBS, description="Listed jobs, a networkx DiGraph, or the path of a CSV"
    )

    _source: str = PrivateAttr("")
    _own_mechanism: Any = PrivateAttr(None)

    @property
    def own_mechanism(self) -> Any:
        """A user's mechanism, once resolved. It travels with this object, and no scenario file can name it."""
        return self._own_mechanism

    def under(self, name: str, own_mechanism: Any = None) -> Self:
        """A copy that is played under another mechanism: a registered one, or a user's own."""
        copy = self.model_copy(update={"market": self.market.model_copy(update={"mechanism": name})})
        copy._own_mechanism = own_mechanism
        return copy

    @property
    def source(self) -> str:
        """Where it was loaded from, for messages."""
        return self._source or self.name

    @property
    def fingerprint(self) -> str:
        """Changes when anything in it does. Defaults are left out, so that a new field leaves it alone."""
        code = self.own_mechanism.digest if self.own_mechanism else ""
        return hashlib.sha256((self.model_dump_json(exclude_defaults=True) + code).encode()).hexdigest()[:16]

    @cached_property
    def pools(self) -> dict[str, int]:
        """GPUs by pool name."""
        totals: dict[str, int] = {}
        for group in self.nodes:
            totals[group.gpu] = totals.get(group.gpu, 0) + group.count * group.gpus
        return ReadOnly(totals)

    @property
    def learning_seats(self) -> list[str]:
        """The seats that `learners` names, in turn order, or else the first seat."""
        named = [name for name, seat in self.seats.items() if {name, role_of(name), seat.label} & set(self.learners)]
        return named or list(self.seats)[:1]

    @property
    def node_count(self) -> int:
        """The number of nodes, over all pools."""
        return sum(group.count for group in self.nodes)

    @cached_property
    def graph(self) -> JobGraph:
        """The listed jobs' graph."""
        return analyse([(job.name, job.depends_on) for job in self.jobs])

    @property
    def drawn_notes(self) -> list[str]:
        """What is assumed about listed jobs, in plain words."""
        assumed = self.assumptions
        notes = []
        if count := sum(job.value is None for job in self.jobs):
            notes.append(
                f"{count:,} jobs have no value, so one is drawn from the seed: a median of "
                f"${assumed.value_per_gpu_hour:g} per GPU-hour, with a lognormal spread of {assumed.job_sigma:g} "
                f"between workflows and {assumed.team_sigma:g} between teams."
            )
        if count := sum(job.deadline_s is None for job in self.jobs):
            low, high = assumed.deadline_factor
            notes.append(
                f"{count:,} jobs have no deadline, so one is drawn from the seed: {low:g} to {high:g} times "
                f"the run time after submission, plus {assumed.grace_s / 3600:g} hours."
            )
        return notes

    def usable_pools(self, needs: Job | Arrivals, gpus: float) -> list[bool]:
        """For each pool, whether it has the type, VRAM and number of GPUs that a gang needs."""
        return [
            (not needs.gpu_types or pool in needs.gpu_types)
            and needs.vram_gb <= GPUS[pool].memory_gib * min(gpus, 1)
            and gpus <= total
            for pool, total in self.pools.items()
        ]

    @field_validator("jobs", mode="before")
    @classmethod
    def _jobs_of_a_graph(cls, given: Any) -> Any:
        return jobs_of(given, Job.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _own_gpus_first(cls, given: Any) -> Any:
        listed = given.get("datasheets") if isinstance(given, dict) else None
        if isinstance(listed, list | tuple):
            for datasheet in listed[:32]:
                Datasheet.model_validate(datasheet).register()
        return given

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """In another process, its GPUs are new."""
        super().__setstate__(state)
        for datasheet in self.datasheets:
            datasheet.register()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for pool in self.pools:
            if pool not in BUNDLED_GPUS and all(datasheet.name != pool for datasheet in self.datasheets):
                raise ValueError(f"nodes: {pool} is not bundled, so list it under datasheets")
        total = sum(self.pools.values())
        if total > MAX_GPUS:
            raise ValueError(f"nodes: {total:,} GPUs are past the limit of {MAX_GPUS:,}")
        for name, seat in self.seats.items():
            self._check_seat(name, seat)
        self._check_learners()
        self._check_open_markets()
        self._check_teams()
        self._check_jobs()
        return self

    def _check_learners(self) -> None:
        """A seat that is not there is left out, so that one can be removed from a game."""
        known = [*ROLES, *self.seats, *(seat.label for seat in self.seats.values() if seat.label)]
        for entry in self.learners:
            if entry not in known and not re.fullmatch(rf"({'|'.join(ROLES)})_[0-9]+", entry):
                raise ValueError(f"learners: {unknown('seat, role or label', entry, known)}")

    def _check_open_markets(self) -> None:
        sizes = {(group.gpu, group.gpus * group.pod) for group in self.nodes if group.wholesale}
        if sizes and not self.market.forwards:
            raise ValueError("nodes: wholesale nodes are sold as blocks, so they need market.forwards")
        if len(sizes) > len(dict(sizes)):
            raise ValueError("nodes: a pool's wholesale blocks must all have the same number of GPUs")
        for group in self.nodes:
            if group.pod > 1 and not group.wholesale:
                raise ValueError("nodes: only wholesale nodes are sold in pods")
            if group.count % group.pod:
                raise ValueError(f"nodes: {group.count} nodes do not make whole pods of {group.pod}")
        cloud_pools = list(self.cloud.prices) if self.cloud else []
        for pool in cloud_pools:
            if pool not in self.pools:
                raise ValueError(f"cloud.prices: {unknown('pool', pool, self.pools)}")

    def _check_seat(self, name: str, seat: Seat) -> None:
        role = role_of(name)
        if role not in ROLES or not re.fullmatch(r"[a-z]+_[0-9]+", name):
            raise ValueError(f"seats.{name}: a seat is named ROLE_NUMBER, with a role from {', '.join(ROLES)}")
        if role in ("operator", "house") and name != f"{role}_0":
            raise ValueError(f"seats.{name}: there is one {role}, named {role}_0")
        if role != "tenant" and (seat.arrivals or seat.service or seat.tick_value):
            raise ValueError(f"seats.{name}: only a tenant has arrivals, a tick_value or a service")
        if (role == "finops") != (seat.organisation is not None):
            raise ValueError(f"seats.{name}.organisation: a finops seat has one, and no other seat does")
        for index, stream in enumerate(seat.arrivals):
            for gpus in stream.all_gangs:
                where = f"seats.{name}.arrivals.{index}.gangs"
                self._check_gang(where, stream, gpus, stream.cpus_per_gpu * gpus, stream.ram_gb_per_gpu * gpus)
        hosting = seat.hosting
        if hosting and hosting.pool and hosting.pool not in self.pools:
            raise ValueError(f"seats.{name}: {unknown('pool', hosting.pool, self.pools)}")
        if hosting and hosting.backend == "request_level" and self._most_requests(seat) > MAX_REQUESTS:
            raise ValueError(f"seats.{name}: request_level is limited to {MAX_REQUESTS:,} requests; use per_tick")

    def _most_requests(self, seat: Seat) -> float:
        seconds = self.ticks * self.tick_s
        if seat.organisation:
            weekly = sum(tier.weekly_requests for tier in seat.organisation.tiers.values())
            return weekly * seat.organisation.traffic.highest * seconds / WEEK_S
        return seat.service.requests_per_s.highest * seconds if seat.service and not seat.service.trace else 0

    def _check_teams(self) -> None:
        unowned = [name for name in self.seats if role_of(name) == "tenant"]
        for name, seat in self.seats.items():
            teams = seat.organisation.teams if seat.organisation else ()
            for team in teams:
                if team not in unowned:
                    raise ValueError(f"seats.{name}.organisation.teams: {unknown('free tenant', team, unowned)}")
                unowned.remove(team)
            if sum(self.seats[team].budget for team in teams) > seat.budget:
                raise ValueError(f"seats.{name}.budget: less than its teams' budgets, which come out of it")

    def _check_jobs(self) -> None:
        streams = [stream for seat in self.seats.values() for stream in seat.arrivals]
        # Work that arrived before the episode is drawn too.
        drawn = (
            self.load.highest
            * max(self.shocks.load[1] if self.shocks else 1, 1)
            * sum(stream.jobs_per_s * (self.ticks * self.tick_s + stream.longest_workflow_s) for stream in streams)
        )
        drawn += self.ticks * sum(seat.tick_value is not None for seat in self.seats.values())
        if drawn + len(self.jobs) > MAX_JOBS:
            raise ValueError(f"seats: about {drawn:,.0f} jobs would arrive, past the limit of {MAX_JOBS:,}")
        for job in self.jobs:
            if job.seat not in self.seats or role_of(job.seat) != "tenant":
                tenants = (name for name in self.seats if role_of(name) == "tenant")
                raise ValueError(f"jobs.{job.name}.seat: {unknown('tenant', job.seat, tenants)}")
            if job.deploy and not self.seats[job.seat].service:
                raise ValueError(f"jobs.{job.name}.deploy: {job.seat} has no service")
            self._check_gang(f"jobs.{job.name}.gpus", job, job.gpus, job.cpus, job.ram_gb)
        _ = self.graph  # raises on a cycle or a missing parent

    def _check_gang(self, where: str, needs: Job | Arrivals, gpus: float, cpus: float, ram_gb: float) -> None:
        largest = max(self.pools.values())
        if gpus > largest:
            raise ValueError(f"{where}: a gang of {gpus:g} GPUs is larger than the largest pool, {largest}")
        usable = dict(zip(self.pools, self.usable_pools(needs, gpus)))
        # A gang can be spread as thinly as one GPU on a node.
        per_gpu = max(gpus, 1)
        if not any(usable[g.gpu] and cpus / per_gpu <= g.cpus and ram_gb / per_gpu <= g.ram_gb for g in self.nodes):
            raise ValueError(f"{where}: no pool has the GPU type, VRAM, CPUs and RAM for a gang of {gpus:g}")

    def _repr_mimebundle_(self, **_: Any) -> Mapping[str, str]:
        return {"text/plain": str(self)}

    def __str__(self) -> str:
        cluster = ", ".join(f"{gpus} {pool}" for pool, gpus in self.pools.items())
        lines = [
            f"{self.name}: {self.description}",
            f"{cluster}; {self.ticks} ticks of {self.tick_s:g} s; {self.market.mechanism}",
        ]
        lines += [f"  {name:<12}{seat.strategy:<20}${seat.budget:,.0f}" for name, seat in self.seats.items()]
        return "\n".join(lines)
