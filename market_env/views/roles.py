"""The parts of a view that only some seats have: a service, an organisation or the nodes."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen


@mypyc_attr(acyclic=True)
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
        self.batch_cap: Final = batch_cap  # requests that a replica runs at once
        self.kv_budget_fraction: Final = kv_budget_fraction  # share of spare memory given to the cache
        self.speculation_depth: Final = speculation_depth  # draft tokens checked in each step
        self.quantization_tier: Final = quantization_tier  # FP16, INT8 or INT4
        self.prefill_decode_split: Final = prefill_decode_split
        self.priority_routing: Final = priority_routing


@mypyc_attr(acyclic=True)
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
        self.deployed: Final = deployed  # false while it waits for a deploy job
        self.settings: Final = settings
        self.gpus_per_replica: Final = gpus_per_replica
        self.replicas: Final = replicas  # on the nodes, ready or starting
        self.max_replicas: Final = max_replicas
        self.replica_requests_per_s: Final = (
            replica_requests_per_s  # most that a replica sustains within the inter-token target
        )
        self.value_per_request: Final = value_per_request  # dollars, if it meets the SLO
        self.slo_ttft_ms: Final = slo_ttft_ms  # target time to first token
        self.slo_tpot_ms: Final = slo_tpot_ms  # target time for each later token
        self.arrival_rate: Final = arrival_rate  # requests per second
        self.queue_depth: Final = queue_depth  # requests waiting
        self.active_requests: Final = active_requests
        self.kv_occupancy: Final = kv_occupancy  # share of the cache in use
        self.mean_prompt_tokens: Final = mean_prompt_tokens
        self.ttft_p50_ms: Final = ttft_p50_ms
        self.ttft_p99_ms: Final = ttft_p99_ms
        self.itl_p50_ms: Final = itl_p50_ms  # median time between tokens
        self.tokens_per_s: Final = tokens_per_s  # generated
        self.slo_compliance: Final = slo_compliance  # of the requests that ended, dropped ones included
        self.gpu_memory_used_gb: Final = gpu_memory_used_gb  # on each GPU
        self.cost_per_1k_tokens: Final = cost_per_1k_tokens  # dollars, at the spot price
        self.speculation_acceptance: Final = speculation_acceptance  # share of draft tokens kept
        self.evictions: Final = evictions  # requests put out of a full cache
        self.dropped: Final = dropped  # requests timed out or too long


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
        self.sla_ms: Final = sla_ms  # a higher p95 is a breach
        self.breached: Final = breached


@mypyc_attr(acyclic=True)
class ToolView(Frozen):
    """A SaaS subscription, as its owner sees it."""

    def __init__(self, name: str, seats: int, active: int, inactive: int, price_per_month: float) -> None:
        self.name: Final = name
        self.seats: Final = seats
        self.active: Final = active
        self.inactive: Final = inactive
        self.price_per_month: Final = price_per_month  # dollars a seat


@mypyc_attr(acyclic=True)
class TeamView(Frozen):
    """A tenant that spends the organisation's money."""

    def __init__(
        self,
        name: str,
        allowance: float,
        spent: float,
        last_gpus: float,
        last_spend: float,
        gpus_by_pool: tuple[float, ...] = (),
        delivered: float = 0.0,
        first_allowance: float = 0.0,
    ) -> None:
        self.name: Final = name
        self.allowance: Final = allowance  # what it may still spend
        self.spent: Final = spent
        self.last_gpus: Final = last_gpus  # held in the last tick
        self.last_spend: Final = last_spend  # dollars on GPUs in the last tick
        self.gpus_by_pool: Final = gpus_by_pool  # held in the last tick
        self.delivered: Final = delivered  # dollars of job value so far
        self.first_allowance: Final = first_allowance  # as the episode began


@mypyc_attr(acyclic=True)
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
        coverage: float = 0.0,
        commitment_use: float = 0.0,
        effective_savings: float = 0.0,
    ) -> None:
        self.budget: Final = budget
        self.spent: Final = spent
        self.remaining: Final = remaining
        self.weekly_burn: Final = weekly_burn  # at today's seats and routing, with the last tick's GPU spend
        self.projected_overrun: Final = projected_overrun  # if that burn lasts; negative is a surplus
        self.savings: Final = savings  # against never changing seats or routing, less the seat's own GPU spend
        self.breaches: Final = breaches  # tiers in breach now
        self.traffic: Final = traffic  # the multiplier on every tier's load in this tick
        self.tiers: Final = tiers
        self.tools: Final = tools
        self.teams: Final = teams
        self.coverage: Final = coverage  # share of the GPU-hours used so far that leases covered
        self.commitment_use: Final = commitment_use  # share of the leased GPU-hours that were used
        self.effective_savings: Final = effective_savings  # 1 - GPU spend over the cost of that use on demand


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
        absent: bool = False,
    ) -> None:
        self.index: Final = index
        self.pool: Final = pool
        self.gpus: Final = gpus
        self.failed: Final = failed
        self.gpu_utilization: Final = gpu_utilization  # from 0 to 1, like the next two
        self.cpu_utilization: Final = cpu_utilization
        self.memory_utilization: Final = memory_utilization
        self.vram_used_gb: Final = vram_used_gb
        self.vram_gb: Final = vram_gb
        self.cpus_used: Final = cpus_used
        self.cpus: Final = cpus
        self.temperature_c: Final = temperature_c
        self.ambient_c: Final = ambient_c
        self.cooling: Final = cooling  # from 0 to 3
        self.power: Final = power  # low, normal or high
        self.speed: Final = speed  # 1 is normal
        self.fragmentation: Final = fragmentation  # share of free GPU capacity that a typical job cannot use
        self.spanning_gpus: Final = spanning_gpus  # held by gangs that are slowed by spanning nodes
        self.spanning_s: Final = spanning_s  # the most work that one of those gangs has left
        self.cost_per_tick: Final = cost_per_tick  # dollars of energy and upkeep
        self.absent: Final = absent  # a wholesale node that nobody has bought


@mypyc_attr(acyclic=True)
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
        self.fragmentation: Final = fragmentation  # share of free GPU capacity that a typical job cannot use
        self.electricity_per_kwh: Final = electricity_per_kwh  # dollars
        self.work_fee: Final = work_fee  # per H100-hour of work
        self.undelivered_penalty: Final = undelivered_penalty  # per GPU-hour
        self.undelivered_gpus: Final = undelivered_gpus  # leased and not delivered in the last tick
        self.last_cost: Final = last_cost  # dollars of energy and upkeep in the last tick
