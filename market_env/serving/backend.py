"""What a serving simulator is given and what it reports."""

import math
from typing import Final, Protocol

from mypy_extensions import mypyc_attr

from market_env.serving.cost import StepCost, tokens_per_step
from market_env.serving.deployment import GIB
from market_env.views.roles import SettingsView
from scenarios.schema.serving import Hosting
from scenarios.traffic import Mix, Traffic

PRIORITY_RESERVE: Final = 0.15  # of the batch and the cache, under priority routing
FULL_PACE: Final = 0.97  # of a full batch's rate that the request-level simulator reaches, as slots refill late


@mypyc_attr(serializable=True)
class Replica:
    """One replica's costs, limits and targets under the settings in force."""

    def __init__(self, cost: StepCost, settings: SettingsView, hosting: Hosting) -> None:
        self.cost = cost
        self.batch_cap = settings.batch_cap
        cache_bytes = cost.deployment.cache_gib * GIB * settings.kv_budget_fraction
        self.kv_tokens = cache_bytes / cost.kv_token_bytes
        self.longest_tokens = min(cost.deployment.longest_request_tokens(cache_bytes), self.kv_tokens)
        self.depth = settings.speculation_depth
        self.tokens_per_step = tokens_per_step(self.depth, hosting.draft_acceptance)
        self.split = settings.prefill_decode_split
        self.priority_routing = settings.priority_routing
        self.ordinary_room = 1.0 - PRIORITY_RESERVE if self.priority_routing else 1.0
        self.chunk_tokens = hosting.max_batched_tokens
        self.slo_ttft_s = hosting.slo_ttft_ms / 1000.0
        self.slo_tpot_s = hosting.slo_tpot_ms / 1000.0
        self.timeout_s = hosting.timeout_s
        self.prefix_caching = hosting.prefix_caching
        self.prefix_share = float(hosting.prefix_share)
        self.prefixes = hosting.prefixes
        self.block_tokens = hosting.block_tokens

    def decode_steps(self, mix: Mix) -> float:
        """For a mean request. A speculative run overshoots its last token by half a step."""
        return max((mix.output_tokens - 1.0) / self.tokens_per_step + (0.5 if self.depth else 0.0), 1e-3)

    def decode_s(self, batch: float, mix: Mix) -> float:
        """One step for a batch of mean requests."""
        return self.cost.step_s(batch, batch * (mix.prompt_tokens + mix.output_tokens / 2.0), self.depth)

    def prefill_s(self, batch: float, mix: Mix) -> float:
        """What one mean prompt adds, beside a batch that is decoding."""
        cached = mix.cached_share
        tokens = mix.prompt_tokens * (1.0 - cached)
        squared = mix.prompt_squared * (1.0 - cached * cached)
        return self.cost.prefill_s(tokens, squared, self.chunk_tokens, batch * (self.depth + 1))

    def most_requests(self, mix: Mix) -> float:
        """That run at once, by the batch cap and the cache."""
        cached = self.kv_tokens / (mix.prompt_tokens + mix.output_tokens / 2.0)
        return max(min(float(self.batch_cap), cached) * self.ordinary_room, 1.0)

    def full_batch(self, mix: Mix) -> float:
        """That decode at once under overload, when prompts also compete for each step's tokens."""
        steps = self.decode_steps(mix)
        tokens = mix.prompt_tokens * (1.0 - mix.cached_share) + steps * (self.depth + 1)
        return min(self.most_requests(mix), self.chunk_tokens * steps / tokens)

    def requests_per_s(self, batch: float, mix: Mix) -> float:
        """That keep a batch of this size going."""
        return batch / (self.decode_steps(mix) * self.decode_s(batch, mix) + batch * self.prefill_s(batch, mix))

    def sustainable_per_s(self, mix: Mix) -> float:
        """The highest rate at which tokens still come within the inter-token target."""
        low = 0.0
        high = self.full_batch(mix)
        for _ in range(12):
            batch = (low + high) / 2.0
            if batch / self.requests_per_s(batch, mix) <= self.slo_tpot_s * mix.output_tokens:
                low = batch
            else:
                high = batch
        return FULL_PACE * self.requests_per_s(max(low, min(1.0, high)), mix)

    def prefill_replicas(self, replicas: int, mix: Mix) -> int:
        """Under a split, each side gets replicas by its share of the work, and at least one."""
        batch = self.most_requests(mix) / 2.0
        prefill_s = self.prefill_s(0.0, mix) + self.decode_s(0.0, mix) * math.ceil(
            mix.prompt_tokens / self.chunk_tokens
        )
        share = prefill_s / (prefill_s + self.decode_steps(mix) * self.decode_s(batch, mix) / batch)
        return min(max(int(share * replicas + 0.5), 1), replicas - 1)


@mypyc_attr(serializable=True)
class Report:
    """One tick. Requests arrived so far always equal those served, dropped, queued and active."""

    def __init__(self) -> None:
        self.served = 0
        self.dropped = 0
        self.queued = 0
        self.active = 0
        self.compliant = 0.0  # served within the SLO
        self.compliant_tokens = 0.0  # their prompts and outputs
        self.compliant_priority_tokens = 0.0  # the part of those from priority requests
        self.output_tokens = 0.0
        self.evictions = 0
        self.cached_tokens = 0.0  # of prompts, that needed no prefill
        self.kv_occupancy = 0.0
        self.ttft_p50_s = 0.0
        self.ttft_p95_s = 0.0
        self.ttft_p99_s = 0.0
        self.itl_p50_s = 0.0

    def compliance(self) -> float:
        """The share of the requests that ended which met the SLO. Dropped ones did not."""
        ended = self.served + self.dropped
        if ended:
            return min(self.compliant / ended, 1.0)
        return 0.0 if self.queued else 1.0


class Backend(Protocol):
    """In each tick: one `submit`, `advance` over stretches that add up to the tick, then one `report`."""

    def submit(self, traffic: Traffic) -> None:
        """Take the tick's arrivals."""

    def advance(self, replica: Replica, replicas: int, speed: float, seconds: float) -> None:
        """Serve for so long, on so many replicas at this speed."""

    def report(self) -> Report:
        """What became of the requests since the last report."""
