"""A seat's hosted model: its replicas on the nodes, its settings, and its requests through a backend."""

from collections.abc import Callable
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.cluster.cluster import Cluster
from market_env.cluster.node import Slot, gang_demand
from market_env.core.seat import Seat
from market_env.market.pool import Pool
from market_env.orders import configure_service
from market_env.serving.backend import Backend, Replica, Report
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.serving.deployment import GIB, WORKSPACE_GIB, Deployment
from market_env.serving.per_tick import PerTick
from market_env.serving.request_level import RequestLevel
from market_env.views.roles import ServiceView, SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.schema.jobs import Upgrade
from scenarios.schema.serving import Hosting
from scenarios.schema.serving import Service as ServiceSpec
from scenarios.traffic import TrafficSource
from scenarios.units import HOUR_S, MS

WEIGHT_BITS: Final = {"FP16": 16, "INT8": 8, "INT4": 4}
TOKEN_VALUE: Final = {"FP16": 1.0, "INT8": 0.95, "INT4": 0.8}  # assumed


@mypyc_attr(serializable=True)
class Service:
    """Owns a seat's replicas, settings and backend."""

    def __init__(
        self,
        seat: Seat,
        hosting: Hosting,
        pool: Pool,
        gpus_per_node: int,
        source: TrafficSource,
        make_backend: Callable[[], Backend] | None,
    ) -> None:
        self.seat = seat
        self.hosting = hosting
        self.pool = pool
        self.gpus_per_node = gpus_per_node
        self.source = source
        self.tick_s = source.tick_s
        if make_backend is None:
            make_backend = PerTick if hosting.backend == "per_tick" else RequestLevel
        self.backend: Backend = make_backend()
        self.tp = hosting.tp
        self.demand = gang_demand(float(hosting.tp), 0.0, 0.0)
        self.max_replicas = hosting.max_replicas
        self.replica_cap = hosting.max_replicas
        self.deployed = True
        self.token_value = 0.0
        self.priority_value = 1.0
        self.request_value = 0.0  # for a tier that is paid by the request
        if isinstance(hosting, ServiceSpec):
            self.deployed, self.priority_value = hosting.deployed, hosting.priority_value
            self.token_value = hosting.value_per_million_tokens / 1e6
        self.quality = 1.0
        self.upgrade: Upgrade | None = None  # from a deploy job, applied at the end of the tick
        self.constants = constants_for(hosting.profile, GPUS[pool.name].family, hosting.engine)
        self.costs: dict[str, StepCost] = {}  # by model and tier
        self.longest_tokens = max([kind.prompt_tokens[1] + kind.output_tokens[1] for kind in hosting.lengths])
        given = hosting.settings
        self.model = hosting.model
        self.settings = SettingsView(
            batch_cap=given.batch_cap,
            kv_budget_fraction=given.kv_budget_fraction,
            speculation_depth=given.speculation_depth,
            quantization_tier=given.quantization_tier,
            prefill_decode_split=given.prefill_decode_split,
            priority_routing=given.priority_routing,
        )
        self.replica = self.replica_for(self.model, self.settings)
        self.capacity_per_s = self.replica.sustainable_per_s(source.mix)
        self.wanted = 0
        self.placed: list[list[Slot]] = []
        self.ready_s: list[float] = []  # when each replica can serve
        self.outside_ready_s: list[float] = []  # likewise for those in the cloud
        self.interruptible = False  # which those are
        self.report = Report()
        self.arrived = 0  # in the last tick
        self.mean_prompt_tokens = source.mix.prompt_tokens
        self.last_cost = 0.0
        self.total_arrived = 0
        self.too_long = 0  # requests refused over the episode
        self.longest_refused = 0
        self.total = Report()

    def replica_for(self, model: str, settings: SettingsView) -> Replica:
        """Raises if the model, or the longest request that the service declares, would not fit."""
        tier, longest = settings.quantization_tier, self.longest_tokens
        cost = self.costs.get(model + tier)
        if cost is None:
            deployment = Deployment(self.pool.name, model, self.tp, WEIGHT_BITS[tier], 16, self.gpus_per_node)
            cost = StepCost(deployment, self.constants, self.source.mix.context_tokens())
            self.costs[model + tier] = cost
        replica = Replica(cost, settings, self.hosting)
        cost.deployment.check_request(longest, replica.longest_tokens)
        return replica

    def configure(self, order: configure_service, tick: int) -> None:
        """Settings that would not fit are refused. Some changes reload every replica."""
        old = self.settings
        new = SettingsView(
            batch_cap=old.batch_cap if order.batch_cap is None else order.batch_cap,
            kv_budget_fraction=old.kv_budget_fraction if order.kv_budget_fraction is None else order.kv_budget_fraction,
            speculation_depth=old.speculation_depth if order.speculation_depth is None else order.speculation_depth,
            quantization_tier=old.quantization_tier if order.quantization_tier is None else order.quantization_tier,
            prefill_decode_split=old.prefill_decode_split
            if order.prefill_decode_split is None
            else order.prefill_decode_split,
            priority_routing=old.priority_routing if order.priority_routing is None else order.priority_routing,
        )
        reloads = (
            new.quantization_tier != old.quantization_tier
            or new.kv_budget_fraction != old.kv_budget_fraction
            or new.prefill_decode_split != old.prefill_decode_split
        )
        if (
            reloads
            or new.batch_cap != old.batch_cap
            or new.speculation_depth != old.speculation_depth
            or new.priority_routing != old.priority_routing
        ):
            try:
                self._switch(self.model, new, tick if reloads else 0)
            except InputError as error:
                self.seat.refuse(order, "unsuitable", str(error))
                return
        if order.replicas is not None:
            self.replica_cap = min(order.replicas, self.max_replicas)

    def _switch(self, model: str, settings: SettingsView, reload_tick: int) -> None:
        self.replica = self.replica_for(model, settings)
        self.model, self.settings = model, settings
        self.capacity_per_s = self.replica.sustainable_per_s(self.source.mix)
        if reload_tick:
            reloaded_s = reload_tick * self.tick_s + self.hosting.reload_s
            self.ready_s = [max(ready_s, reloaded_s) for ready_s in self.ready_s]
            self.outside_ready_s = [max(ready_s, reloaded_s) for ready_s in self.outside_ready_s]

    def keep_outside(self, replicas: int, ready_s: float) -> None:
        """Have so many in the cloud. New ones serve from `ready_s`."""
        kept = self.outside_ready_s[:replicas]
        self.outside_ready_s = kept + [ready_s] * (replicas - len(kept))

    def claim(self, tick_s: float) -> None:
        """Take whole replicas from the seat's free GPUs, and let go of those it no longer holds."""
        holding = self.seat.holdings[self.pool.index]
        self.wanted = min(holding.free // self.demand.milli, self.replica_cap) if self.deployed else 0
        holding.free -= self.wanted * self.demand.milli
        holding.idle_milli_s -= self.wanted * self.demand.milli * tick_s
        while len(self.placed) > self.wanted:
            self._remove(len(self.placed) - 1, tick_s)

    def _remove(self, index: int, unused_s: float) -> None:
        self.ready_s.pop(index)
        for slot in self.placed.pop(index):
            slot.release(unused_s)

    def lose_failed_nodes(self) -> None:
        """Drop the replicas that touch a failed node."""
        for index in reversed(range(len(self.placed))):
            if any(slot.node.failed for slot in self.placed[index]):
                self._remove(index, 0.0)
                self.seat.tell("replica_lost", "a replica was lost to a node failure")

    def place(self, cluster: Cluster, tick: int) -> None:
        """Put newly claimed replicas on nodes. They serve after the start-up time."""
        while len(self.placed) < self.wanted:
            slots = cluster.placers[self.pool.index].place(self.demand, cluster.rule)
            if not slots:
                missing = self.wanted - len(self.placed)
                cluster.undelivered_gpu_s += missing * self.tp * self.tick_s
                self.seat.holdings[self.pool.index].idle_milli_s += missing * self.demand.milli * self.tick_s
                self.seat.tell("no_room", f"{missing} replicas found no room on the nodes")
                return
            for slot in slots:
                slot.take(self.tick_s)
            self.placed.append(slots)
            # The episode opens on a running cluster, so its first replicas are warm.
            self.ready_s.append(tick * self.tick_s + self.hosting.startup_s if tick else 0.0)

    def run(self, cluster: Cluster, span_speed: float, tick: int, routed: int) -> float:
        """Serve the tick's requests, with `routed` more, and return their value in dollars."""
        traffic, refused = self.source.at(tick, routed, self.replica.longest_tokens)
        if refused:
            longest = max([request.prompt_tokens + request.output_tokens for request in refused])
            self.too_long += len(refused)
            self.longest_refused = max(self.longest_refused, longest)
            self.seat.tell(
                "requests_dropped", f"{len(refused)} requests of up to {longest:,} tokens were too long to take"
            )
        self.arrived = traffic.count + len(refused)
        self.mean_prompt_tokens = traffic.mix.prompt_tokens
        self.backend.submit(traffic)
        speed = self._mean_speed(cluster, span_speed)
        now_s = tick * self.tick_s
        end_s = (tick + 1) * self.tick_s
        while now_s < end_s:
            ready, until_s = 0, end_s
            for ready_s in self.ready_s + self.outside_ready_s:
                if ready_s <= now_s:
                    ready += 1
                else:
                    until_s = min(until_s, ready_s)
            self.backend.advance(self.replica, ready, speed, until_s - now_s)
            now_s = until_s
        report = self.report = self.backend.report()
        report.dropped += len(refused)
        self.total_arrived += self.arrived
        self.total.served += report.served
        self.total.dropped += report.dropped
        self.total.compliant += report.compliant
        held = len(self.placed) * self.tp
        cluster.deliver(self.pool.index, held, self.tick_s, self.tick_s * speed, speed)
        self.last_cost = held * self.pool.price * self.tick_s / HOUR_S
        paid_tokens = report.compliant_tokens + (self.priority_value - 1.0) * report.compliant_priority_tokens
        value = (paid_tokens * self.token_value + report.compliant * self.request_value) * self._worth()
        self._deploy(tick + 1)
        return value

    def _mean_speed(self, cluster: Cluster, span_speed: float) -> float:
        total = 0.0
        for slots in self.placed:
            total += cluster.placers[self.pool.index].speed(self.demand, slots, span_speed)
        return total / float(len(self.placed)) if self.placed else 1.0

    def _worth(self) -> float:
        return self.quality * TOKEN_VALUE[self.settings.quantization_tier]

    def _deploy(self, tick: int) -> None:
        upgrade, self.upgrade = self.upgrade, None
        if upgrade is None:
            return
        try:
            self._switch(upgrade.model or self.model, self.settings, tick)
        except InputError as error:
            self.seat.tell("deployment_failed", f"the deployment failed: {error}")
            return
        self.deployed = True
        self.quality *= upgrade.quality

    def warning(self) -> str:
        """About the requests that were too long for the model's context or the cache."""
        return (
            f"{self.seat.name}: {self.too_long:,} requests of up to {self.longest_refused:,} tokens were refused, "
            f"and counted as dropped: the model and its cache take at most {self.replica.longest_tokens:,.0f}."
        )

    def totals(self) -> dict[str, object]:
        """Requests over the episode."""
        return {
            "arrived": self.total_arrived,
            "served": self.total.served,
            "dropped": self.total.dropped,
            "waiting": self.report.queued + self.report.active,
            "slo_compliance": self.total.compliance(),
        }

    def value_per_request(self) -> float:
        """Dollars for a mean request within the targets, whether it is paid by the token or by the request."""
        mix = self.source.mix
        priority_premium = 1.0 + (self.priority_value - 1.0) * self.source.priority_share
        for_tokens = (mix.prompt_tokens + mix.output_tokens) * priority_premium * self.token_value
        return (for_tokens + self.request_value) * self._worth()

    def memory_used_gib(self) -> float:
        """On each of its GPUs."""
        cost = self.replica.cost
        cache_gib = self.report.kv_occupancy * self.replica.kv_tokens * cost.kv_token_bytes / GIB
        return (cost.deployment.weight_gib + cache_gib) / self.tp + WORKSPACE_GIB if self.placed else 0.0

    def view(self, tick: int) -> ServiceView:
        """As the tick opens."""
        report, replica = self.report, self.replica
        tokens = report.output_tokens + report.served * self.mean_prompt_tokens
        # Before the first tick, the service has been running at the rate that it opens with.
        arrived = self.arrived if tick else self.source.counts[0] + len(self.source.listed.get(0) or [])
        return ServiceView(
            pool=self.pool.name,
            deployed=self.deployed,
            settings=self.settings,
            gpus_per_replica=self.tp,
            replicas=len(self.placed) + len(self.outside_ready_s),
            max_replicas=self.max_replicas,
            replica_requests_per_s=self.capacity_per_s,
            value_per_request=self.value_per_request(),
            slo_ttft_ms=replica.slo_ttft_s * MS,
            slo_tpot_ms=replica.slo_tpot_s * MS,
            arrival_rate=arrived / self.tick_s,
            queue_depth=report.queued,
            active_requests=report.active,
            kv_occupancy=report.kv_occupancy,
            mean_prompt_tokens=self.mean_prompt_tokens,
            ttft_p50_ms=report.ttft_p50_s * MS,
            ttft_p99_ms=report.ttft_p99_s * MS,
            itl_p50_ms=report.itl_p50_s * MS,
            tokens_per_s=report.output_tokens / self.tick_s,
            slo_compliance=report.compliance(),
            gpu_memory_used_gb=self.memory_used_gib(),
            cost_per_1k_tokens=1e3 * self.last_cost / tokens if tokens else 0.0,
            speculation_acceptance=(replica.tokens_per_step - 1.0) / replica.depth if replica.depth else 0.0,
            evictions=report.evictions,
            dropped=report.dropped,
        )
