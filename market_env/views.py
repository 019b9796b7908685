"""What a seat sees. Views are snapshots; `Final` attributes are read-only and quick to build when compiled."""

from typing import Any, Final

from mypy_extensions import mypyc_attr

from market_env.frozen import Frozen
from scenarios.errors import InputError, unknown


@mypyc_attr(acyclic=True)
class PoolView(Frozen):
    """One GPU type. Prices are dollars per GPU-hour, from the last auction."""

    def __init__(
        self,
        name: str,
        total_gpus: float,
        free_gpus: float,
        term_gpus: float,
        owned_gpus: float,
        idle_gpus: float,
        price: float,
        term_price: float,
        reserve: float,
        term_reserve: float,
        recent_prices: tuple[float, ...],
    ) -> None:
        self.name: Final = name
        self.total_gpus: Final = total_gpus
        self.free_gpus: Final = free_gpus  # healthy and under no term lease
        self.term_gpus: Final = term_gpus  # what the term auction can sell now
        self.owned_gpus: Final = owned_gpus  # held by this seat under term leases
        self.idle_gpus: Final = idle_gpus  # held by this seat and unused in the last tick
        self.price: Final = price
        self.term_price: Final = term_price
        self.reserve: Final = reserve
        self.term_reserve: Final = term_reserve
        self.recent_prices: Final = recent_prices  # up to 8, oldest first


@mypyc_attr(acyclic=True)
class JobView(Frozen):
    """One of the seat's own unfinished jobs."""

    def __init__(
        self,
        name: str,
        kind: str,
        status: str,
        ready: bool,
        gpus: float,
        remaining_s: float,
        deadline_in_s: float,
        slack_s: float,
        value: float,
        value_per_gpu_hour: float,
        unsaved_s: float,
        priority: int,
        delays: int,
        pool: str,
        speeds: tuple[float, ...],
        depends_on: tuple[str, ...],
    ) -> None:
        self.name: Final = name
        self.kind: Final = kind  # compute, deploy or batch_inference
        self.status: Final = status  # pending, running or paused
        self.ready: Final = ready  # its parents have completed
        self.gpus: Final = gpus
        self.remaining_s: Final = remaining_s  # work left, at speed 1
        self.deadline_in_s: Final = deadline_in_s
        self.slack_s: Final = slack_s  # how long it can wait before a deadline that depends on it is lost
        self.value: Final = value
        self.value_per_gpu_hour: Final = (
            value_per_gpu_hour  # of the work that it and its descendants can still earn from
        )
        self.unsaved_s: Final = unsaved_s  # work that preemption would lose
        self.priority: Final = priority
        self.delays: Final = delays  # ticks that it was ready and did not run
        self.pool: Final = pool  # where it is running, or empty
        self.speeds: Final = speeds  # by pool; 0 where it cannot run
        self.depends_on: Final = depends_on


@mypyc_attr(acyclic=True)
class LeaseView(Frozen):
    """A term lease that the seat has bought, or sold on."""

    def __init__(self, pool: str, gpus: float, price: float, ticks_left: int, sold: bool) -> None:
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price
        self.ticks_left: Final = ticks_left
        self.sold: Final = sold


class OfferView(Frozen):
    """GPUs that a holder will sublet."""

    def __init__(
        self, id: int, seller: str, pool: str, gpus: float, price: float, ticks: int, expires_in: int
    ) -> None:
        self.id: Final = id
        self.seller: Final = seller
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price
        self.ticks: Final = ticks  # for which a buyer would hold them
        self.expires_in: Final = expires_in


@mypyc_attr(acyclic=True)
class RivalView(Frozen):
    """What everyone can tell about a seat."""

    def __init__(
        self, name: str, role: str, behaviour: str, pressure: str, last_bid_gpus: float, last_bid_price: float
    ) -> None:
        self.name: Final = name
        self.role: Final = role
        self.behaviour: Final = behaviour  # aggressive, steady or opportunistic
        self.pressure: Final = pressure  # low, medium or high
        self.last_bid_gpus: Final = last_bid_gpus
        self.last_bid_price: Final = last_bid_price  # mean over those GPUs


class DemandView(Frozen):
    """One step of the last spot auction's demand curve."""

    def __init__(self, pool: str, gpus: float, price: float) -> None:
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.price: Final = price


class SettingsView(Frozen):
    """The serving settings in force."""

    def __init__(
        self,
        batch_cap: int,
        kv_budget_fraction: float,
        speculation_depth: int,
        quantization_tier: str,
        prefill_decode_split: bool,
        priority_routing: bool,
    ) -> None:
        self.batch_cap: Final = batch_cap
        self.kv_budget_fraction: Final = kv_budget_fraction
        self.speculation_depth: Final = speculation_depth
        self.quantization_tier: Final = quantization_tier
        self.prefill_decode_split: Final = prefill_decode_split
        self.priority_routing: Final = priority_routing


class ServiceView(Frozen):
    """A hosted model, and how it did in the last tick."""

    def __init__(
        self,
        pool: str,
        deployed: bool,
        settings: SettingsView,
        gpus_per_replica: int,
        replicas: int,
        max_replicas: int,
        replica_requests_per_s: float,
        value_per_request: float,
        slo_ttft_ms: float,
        slo_tpot_ms: float,
        arrival_rate: float,
        queue_depth: int,
        active_requests: int,
        kv_occupancy: float,
        mean_prompt_tokens: float,
        ttft_p50_ms: float,
        ttft_p99_ms: float,
        itl_p50_ms: float,
        tokens_per_s: float,
        slo_compliance: float,
        gpu_memory_used_gb: float,
        cost_per_1k_tokens: float,
        speculation_acceptance: float,
        evictions: int,
        dropped: int,
    ) -> None:
        self.pool: Final = pool
        self.deployed: Final = deployed
        self.settings: Final = settings
        self.gpus_per_replica: Final = gpus_per_replica
        self.replicas: Final = replicas
        self.max_replicas: Final = max_replicas
        self.replica_requests_per_s: Final = (
            replica_requests_per_s  # most that a replica sustains within the inter-token target
        )
        self.value_per_request: Final = value_per_request
        self.slo_ttft_ms: Final = slo_ttft_ms
        self.slo_tpot_ms: Final = slo_tpot_ms
        self.arrival_rate: Final = arrival_rate  # requests per second
        self.queue_depth: Final = queue_depth
        self.active_requests: Final = active_requests
        self.kv_occupancy: Final = kv_occupancy
        self.mean_prompt_tokens: Final = mean_prompt_tokens
        self.ttft_p50_ms: Final = ttft_p50_ms
        self.ttft_p99_ms: Final = ttft_p99_ms
        self.itl_p50_ms: Final = itl_p50_ms
        self.tokens_per_s: Final = tokens_per_s  # generated
        self.slo_compliance: Final = slo_compliance  # of the requests that ended, dropped ones included
        self.gpu_memory_used_gb: Final = gpu_memory_used_gb  # on each GPU
        self.cost_per_1k_tokens: Final = cost_per_1k_tokens
        self.speculation_acceptance: Final = speculation_acceptance  # share of draft tokens kept
        self.evictions: Final = evictions
        self.dropped: Final = dropped


@mypyc_attr(acyclic=True)
class TierView(Frozen):
    """Somewhere to send LLM traffic."""

    def __init__(
        self,
        name: str,
        weekly_requests: float,
        starting_requests: float,
        price: float,
        value: float,
        base_p95_ms: float,
        p95_ms: float,
        sla_ms: float,
        breached: bool,
    ) -> None:
        self.name: Final = name
        self.weekly_requests: Final = weekly_requests  # routed to it, before the traffic multiplier
        self.starting_requests: Final = starting_requests  # its latency rises above this load
        self.price: Final = price  # per request; 0 for self_hosted, which pays for GPUs
        self.value: Final = value  # per request
        self.base_p95_ms: Final = base_p95_ms
        self.p95_ms: Final = p95_ms
        self.sla_ms: Final = sla_ms
        self.breached: Final = breached


class ToolView(Frozen):
    """A SaaS subscription."""

    def __init__(self, name: str, seats: int, active: int, inactive: int, price_per_month: float) -> None:
        self.name: Final = name
        self.seats: Final = seats
        self.active: Final = active
        self.inactive: Final = inactive
        self.price_per_month: Final = price_per_month


class TeamView(Frozen):
    """A tenant that spends the organisation's money."""

    def __init__(
        self, name: str, allowance: float, spent: float, last_gpus: float, last_spend: float
    ) -> None:
        self.name: Final = name
        self.allowance: Final = allowance  # what it may still spend
        self.spent: Final = spent
        self.last_gpus: Final = last_gpus  # held in the last tick
        self.last_spend: Final = last_spend


class FinOpsView(Frozen):
    """The organisation's budget, in dollars."""

    def __init__(
        self,
        budget: float,
        spent: float,
        remaining: float,
        weekly_burn: float,
        projected_overrun: float,
        savings: float,
        breaches: int,
        traffic: float,
        tiers: tuple[TierView, ...],
        tools: tuple[ToolView, ...],
        teams: tuple[TeamView, ...],
    ) -> None:
        self.budget: Final = budget
        self.spent: Final = spent
        self.remaining: Final = remaining
        self.weekly_burn: Final = weekly_burn  # at today's seats and routing, with the last tick's GPU spend
        self.projected_overrun: Final = projected_overrun  # if that burn lasts; negative is a surplus
        self.savings: Final = (
            savings  # against never changing seats or routing, less the seat's own GPU spend
        )
        self.breaches: Final = breaches
        self.traffic: Final = traffic  # the multiplier on every tier's load in this tick
        self.tiers: Final = tiers
        self.tools: Final = tools
        self.teams: Final = teams


@mypyc_attr(acyclic=True)
class NodeView(Frozen):
    """One node, as the last tick left it."""

    def __init__(
        self,
        index: int,
        pool: str,
        gpus: int,
        failed: bool,
        gpu_utilization: float,
        cpu_utilization: float,
        memory_utilization: float,
        vram_used_gb: float,
        vram_gb: float,
        cpus_used: float,
        cpus: float,
        temperature_c: float,
        ambient_c: float,
        cooling: int,
        power: str,
        speed: float,
        fragmentation: float,
        spanning_gpus: float,
        spanning_s: float,
        cost_per_tick: float,
    ) -> None:
        self.index: Final = index
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.failed: Final = failed
        self.gpu_utilization: Final = gpu_utilization
        self.cpu_utilization: Final = cpu_utilization
        self.memory_utilization: Final = memory_utilization
        self.vram_used_gb: Final = vram_used_gb
        self.vram_gb: Final = vram_gb
        self.cpus_used: Final = cpus_used
        self.cpus: Final = cpus
        self.temperature_c: Final = temperature_c
        self.ambient_c: Final = ambient_c
        self.cooling: Final = cooling
        self.power: Final = power  # low, normal or high
        self.speed: Final = speed
        self.fragmentation: Final = fragmentation
        self.spanning_gpus: Final = spanning_gpus  # held by gangs that are slowed by spanning nodes
        self.spanning_s: Final = spanning_s  # the most work that one of those gangs has left
        self.cost_per_tick: Final = cost_per_tick


class ClusterView(Frozen):
    """What the operator runs."""

    def __init__(
        self,
        nodes: tuple[NodeView, ...],
        placement: str,
        fragmentation: float,
        electricity_per_kwh: float,
        work_fee: float,
        undelivered_penalty: float,
        undelivered_gpus: float,
        last_cost: float,
    ) -> None:
        self.nodes: Final = nodes
        self.placement: Final = placement
        self.fragmentation: Final = fragmentation
        self.electricity_per_kwh: Final = electricity_per_kwh
        self.work_fee: Final = work_fee  # per H100-hour of work
        self.undelivered_penalty: Final = undelivered_penalty  # per GPU-hour
        self.undelivered_gpus: Final = undelivered_gpus  # leased and not delivered in the last tick
        self.last_cost: Final = last_cost


class Rules(Frozen):
    """What stays fixed through an episode."""

    def __init__(
        self,
        ticks: int,
        tick_s: float,
        mechanism: str,
        priced: bool,
        miss_penalty: float,
        restart_s: float,
        term_max_ticks: int,
        inspection_fee: float,
        starting_budget: float,
    ) -> None:
        self.ticks: Final = ticks
        self.tick_s: Final = tick_s
        self.mechanism: Final = mechanism
        self.priced: Final = priced  # false where GPUs are shared without prices
        self.miss_penalty: Final = miss_penalty
        self.restart_s: Final = restart_s
        self.term_max_ticks: Final = term_max_ticks
        self.inspection_fee: Final = inspection_fee
        self.starting_budget: Final = starting_budget


@mypyc_attr(acyclic=True)
class View(Frozen):
    """Everything that a seat may know when it acts. Money is in dollars."""

    def __init__(
        self,
        seat: str,
        role: str,
        tick: int,
        ticks_left: int,
        rules: Rules,
        budget: float,
        spent: float,
        bankrupt: bool,
        pools: tuple[PoolView, ...],
        jobs: tuple[JobView, ...],
        leases: tuple[LeaseView, ...],
        offers: tuple[OfferView, ...],
        seats: tuple[RivalView, ...],
        events: tuple[str, ...],
        refusals: tuple[str, ...],
        demand_curve: tuple[DemandView, ...],
        service: ServiceView | None,
        finops: FinOpsView | None,
        cluster: ClusterView | None,
    ) -> None:
        self.seat: Final = seat
        self.role: Final = role
        self.tick: Final = tick
        self.ticks_left: Final = ticks_left  # this one included
        self.rules: Final = rules
        self.budget: Final = budget  # neither spent nor committed
        self.spent: Final = spent
        self.bankrupt: Final = bankrupt
        self.pools: Final = pools
        self.jobs: Final = jobs
        self.leases: Final = leases
        self.offers: Final = offers
        self.seats: Final = seats  # this one included
        self.events: Final = events  # from the last tick
        self.refusals: Final = refusals  # the last tick's orders that could not be met, and why
        self.demand_curve: Final = demand_curve  # after inspect_market
        self.service: Final = service
        self.finops: Final = finops
        self.cluster: Final = cluster

    @property
    def rivals(self) -> tuple[RivalView, ...]:
        return tuple([seat for seat in self.seats if seat.name != self.seat])

    @property
    def hour(self) -> float:
        """Time of day."""
        return self.tick * self.rules.tick_s / 3600.0 % 24.0

    @property
    def tick_hours(self) -> float:
        return self.rules.tick_s / 3600.0

    def pool(self, name: str | None = None) -> PoolView:
        """A pool by name, or the first."""
        for pool in self.pools:
            if name is None or pool.name == name:
                return pool
        raise InputError(unknown("pool", name, [pool.name for pool in self.pools]))

    def __str__(self) -> str:
        lines = [f"{self.seat}, tick {self.tick} ({self.ticks_left} left), budget ${self.budget:,.2f}"]
        for pool in self.pools:
            lines.append(
                f"{pool.name}: ${pool.price:.2f} per GPU-hour; {pool.total_gpus:g} GPUs, "
                f"{pool.free_gpus:g} free, {pool.owned_gpus:g} owned"
            )
        for job in self.jobs:
            lines.append(
                f"  {job.name:<12} {job.status if job.ready else 'blocked':<8} {job.gpus:>3g} GPUs, "
                f"{job.remaining_s / self.rules.tick_s:.1f} ticks of work, "
                f"{job.slack_s / self.rules.tick_s:.1f} of slack, ${job.value_per_gpu_hour:.2f} per GPU-hour"
            )
        parts: list[object] = [*self.leases, *self.offers, self.service, self.finops, self.cluster]
        lines += [f"  {part!r}" for part in parts if part is not None]
        lines += [f"  event: {event}" for event in self.events]
        return "\n".join(lines + [f"  refused: {reason}" for reason in self.refusals])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
