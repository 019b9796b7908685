"""Searches for the cheapest GPUs and settings that serve a trace within its latency targets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product

from market_env.serving.backend import Backend, Replica
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.serving.deployment import GIB, Deployment, DoesNotFit
from market_env.serving.per_tick import PerTick
from market_env.serving.request_level import RequestLevel
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS
from scenarios.models import llm_named, model_label
from scenarios.progress import Track, untracked
from scenarios.schema.serving import Service
from scenarios.traffic import Traffic, TrafficSource

PRICES = {"H100": 2.69, "H200": 3.59, "A100": 1.49}  # RunPod's in March 2026, from CCIR's reference rates (CC BY 4.0)
PARALLELISM = (1, 2, 4, 8)
BATCH_CAPS = (64, 256)
CHUNKS = (2048, 8192)
TICKS = 60  # for the quick backend
DRAIN_S = 3600.0  # after the last arrival, for every request to end
CONFIRMED = 4
KNOWN_ERROR = 0.25  # near the 90th percentile of the error in time per token, on GPUs and models left out of the fit


@dataclass
class Option:
    """One kind of replica, and what each count of them was found to give."""

    price: float  # dollars per GPU-hour
    replica: Replica
    replicas: int = 0  # the fewest that meet the target, or 0
    quick: dict[int, float] = field(default_factory=dict)  # compliance, by replicas
    exact: dict[int, float] = field(default_factory=dict)  # likewise, at request level

    @property
    def deployment(self) -> Deployment:
        """Its model, GPU and tensor parallelism."""
        return self.replica.cost.deployment

    def dollars_per_hour(self, replicas: int = 0) -> float:
        """For so many replicas, or else for the fewest that meet the target."""
        return self.price * self.deployment.tp * (replicas or self.replicas)


@dataclass(frozen=True)
class Limits:
    """`share` of the requests must meet the targets, on at most `most_gpus`."""

    share: float = 0.99
    most_gpus: int = 64
    gpus_per_node: int = 8
    fp8: bool = False  # whether 16-bit weights may be quantized as they load


class Search:
    """`service` gives the model, the trace and the latency targets. `prices` are dollars per GPU-hour."""

    def __init__(self, service: Service, prices: Mapping[str, float], limits: Limits) -> None:
        self.service = service
        self.limits = limits
        self.model = llm_named(service.model)
        self.span_s = max(service.trace[-1][0], 1.0)
        self.request_tokens = sorted(prompt + output for _, prompt, output in service.trace)
        self.source = TrafficSource(service, "plan", 0, TICKS + 1, max((self.span_s + 1) / TICKS, 5.0))
        self._traffic: dict[float, list[Traffic]] = {}  # by the longest request that is taken
        self.options: list[Option] = []
        self.misfits: list[InputError] = []  # why the other kinds of replica would not start
        self.confirmed: list[Option] = []  # cheapest first
        self.cautious_replicas = 0

        widths = [16]
        if limits.fp8 and not self.model.checkpoint_bits:
            widths.append(8)
        for tp, gpu, weight_bits in product(PARALLELISM, prices, widths):
            if tp <= min(limits.most_gpus, limits.gpus_per_node):
                try:
                    deployment = Deployment(gpu, service.model, tp, weight_bits, 16, limits.gpus_per_node)
                except InputError as error:
                    self.misfits.append(error)
                else:
                    self._add_options(deployment, prices[gpu])

    def _add_options(self, deployment: Deployment, price: float) -> None:
        constants = constants_for(self.service.profile, GPUS[deployment.gpu_name].family, "vllm")
        cost = StepCost(deployment, constants, self.source.mix.context_tokens())
        # vLLM starts only if the cache has a recurrent state for every request that may run at once.
        most_states = int(deployment.cache_gib * GIB / max(self.model.state_bytes, 1))
        for batch_cap, chunk_tokens in product(BATCH_CAPS, CHUNKS):
            settings = SettingsView(
                batch_cap=min(batch_cap, most_states),
                kv_budget_fraction=1.0,
                speculation_depth=0,
                quantization_tier="FP16",  # the deployment holds the width
                prefill_decode_split=False,
                priority_routing=False,
            )
            hosting = self.service.model_copy(update={"max_batched_tokens": chunk_tokens})
            self.options.append(Option(price, Replica(cost, settings, hosting)))

    def run(self, track: Track = untracked) -> "Search":
        """Size every option with the quick backend, then the cheapest settings of a few at request level."""
        hopeful = [option for option in self.options if option.replica.longest_tokens >= self._tokens_to_take()]
        for option in track(hopeful, len(hopeful), "Sizing"):
            option.replicas = self._size(option, PerTick, option.quick)

        hopeful.sort(key=lambda option: (option.dollars_per_hour() or math.inf, -max(option.quick.values())))
        best_settings: dict[Deployment, Option] = {}
        for option in hopeful:
            best_settings.setdefault(option.deployment, option)
        finalists = list(best_settings.values())[:CONFIRMED]
        for option in track(finalists, len(finalists), "Confirming"):
            option.replicas = option.replicas or self.limits.most_gpus // option.deployment.tp
            option.replicas = self._size(option, RequestLevel, option.exact)
            if option.replicas:
                self.confirmed.append(option)

        self.confirmed.sort(key=lambda option: (option.dollars_per_hour(), -option.exact[option.replicas]))
        if self.confirmed:
            self.cautious_replicas = self._size(self.confirmed[0], RequestLevel, {}, 1 / (1 + KNOWN_ERROR))
        return self

    def _size(self, option: Option, backend: Callable[[], Backend], found: dict[int, float], speed: float = 1) -> int:
        def meets(replicas: int) -> bool:
            if replicas not in found:
                found[replicas] = self._compliance(backend(), option.replica, replicas, speed)
            return found[replicas] >= self.limits.share

        by_rate = len(self.service.trace) / self.span_s / option.replica.sustainable_per_s(self.source.mix)
        return _fewest(meets, option.replicas or math.ceil(by_rate), self.limits.most_gpus // option.deployment.tp)

    def _compliance(self, backend: Backend, replica: Replica, replicas: int, speed: float) -> float:
        """Over all the trace's requests. Those that are too long are rejected, and so miss the targets."""
        longest_tokens = min(replica.longest_tokens, self.request_tokens[-1])
        if longest_tokens not in self._traffic:
            self._traffic[longest_tokens] = [self.source.at(tick, 0, longest_tokens)[0] for tick in range(TICKS + 1)]
        met = 0.0
        for tick, traffic in enumerate(self._traffic[longest_tokens]):
            backend.submit(traffic)
            backend.advance(replica, replicas, speed, traffic.seconds if tick < TICKS else DRAIN_S)
            met += backend.report().compliant
        return min(met / len(self.service.trace), 1.0)

    def _last_needed(self) -> int:
        """With the requests sorted from the shortest, the position of the last that the target's share takes in."""
        return max(math.ceil(self.limits.share * len(self.service.trace) - 1e-9) - 1, 0)

    def _tokens_to_take(self) -> int:
        return self.request_tokens[self._last_needed()]

    def obstacle(self) -> str:
        """Which limit is in the way, when nothing meets the target."""
        service = self.service
        needed_tokens = self._tokens_to_take()
        if 0 < self.model.context_tokens < needed_tokens:
            rejected = sum(tokens > self.model.context_tokens for tokens in self.request_tokens)
            return (
                f"The context length is in the way: {model_label(service.model)} takes {self.model.context_tokens:,} "
                f"tokens, so vLLM would reject {rejected:,} of the {len(service.trace):,} requests."
            )
        if not self.options:
            return self._why_none_starts()
        replicas = [option.replica for option in self.options]
        room_tokens = max(replica.longest_tokens for replica in replicas)
        if needed_tokens > room_tokens:
            return (
                f"Memory is in the way: a request of {needed_tokens:,} tokens does not fit the largest cache, "
                f"{room_tokens:,.0f}."
            )
        token_ms = 1e3 * min(replica.decode_s(1, self.source.mix) for replica in replicas)
        if token_ms > service.slo_tpot_ms:
            return f"The time per token is in the way: even a lone request takes {token_ms:.1f} ms."
        prompt = sorted(prompt for _, prompt, _ in service.trace)[self._last_needed()]
        costs = [replica.cost for replica in replicas]
        first_ms = 1e3 * min(cost.request_s + cost.step_s(0, 0, 0, prompt, prompt**2 / 2) for cost in costs)
        if first_ms > service.slo_ttft_ms:
            return f"The time to first token is in the way: {prompt:,} tokens alone take {first_ms:,.0f} ms."
        best = max(share for option in self.options for share in option.exact.values())
        return (
            f"The limit of {self.limits.most_gpus} GPUs is in the way: with them, {best:.1%} of requests meet the "
            "targets."
        )

    def _why_none_starts(self) -> str:
        too_large = [misfit for misfit in self.misfits if isinstance(misfit, DoesNotFit)]
        if not too_large:
            return f"vLLM's rules are in the way: {self.misfits[0]}."
        sentence = f"Memory is in the way: {too_large[-1]}."
        if self.misfits[-1] is not too_large[-1]:
            return f"{sentence} A wider replica would not start: {self.misfits[-1]}."
        return f"{sentence} Replicas that span nodes are not planned."


def _fewest(meets: Callable[[int], bool], guess: int, most: int) -> int:
    """A count that meets the target while one fewer does not, or 0. It gallops out from the guess, then bisects."""
    too_few = 0
    enough = min(guess, most)
    step = 1
    while not meets(enough):
        if enough == most:
            return 0
        too_few = enough
        enough = min(enough + step, most)
        step *= 2
    middle = enough - 1  # the guess is usually right
    while enough - too_few > 1:
        if meets(middle):
            enough = middle
        else:
            too_few = middle
        middle = (too_few + enough) // 2
    return enough
