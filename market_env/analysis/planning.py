"""The cheapest GPUs and settings that serve a trace within its latency targets."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from market_env.serving.backend import Backend, Replica
from market_env.serving.caveats import caveats
from market_env.serving.constants import constants_for
from market_env.serving.cost import StepCost
from market_env.serving.per_tick import PerTick
from market_env.serving.request_level import RequestLevel
from market_env.views.roles import SettingsView
from scenarios.errors import InputError
from scenarios.hardware import GPUS, LLMS, llm_named
from scenarios.schema.serving import Service
from scenarios.traffic import TrafficSource

PRICES = {"H100": 2.69, "H200": 3.59, "A100": 1.49}  # RunPod's in March 2026, from CCIR's reference rates (CC BY 4.0)
PARALLELISM = (1, 2, 4, 8)
BATCH_CAPS = (64, 256)
CHUNKS = (2048, 8192)
TICKS = 60  # for the quick backend
CONFIRMED = 4
KNOWN_ERROR = 0.25  # near the 90th percentile of the error in time per token, on GPUs and models left out of the fit


@dataclass
class Option:
    """One kind of replica, and what each count of them was found to give."""

    gpu: str
    tp: int
    weight_bits: int
    price: float  # dollars per GPU-hour
    replica: Replica
    replicas: int = 0  # the fewest that meet the target, or 0
    quick: dict[int, float] = field(default_factory=dict)  # compliance, by replicas
    exact: dict[int, float] = field(default_factory=dict)  # likewise, at request level

    def dollars_per_hour(self, replicas: int = 0) -> float:
        return self.price * self.tp * (replicas or self.replicas)

    def summary(self) -> dict[str, Any]:
        flags = (
            f"--tensor-parallel-size {self.tp} --data-parallel-size {self.replicas} --max-num-seqs "
            f"{self.replica.batch_cap} --max-num-batched-tokens {self.replica.chunk_tokens}"
        )
        return {
            "gpu": self.gpu,
            "gpus": self.tp * self.replicas,
            "tp": self.tp,
            "replicas": self.replicas,
            "dollars_per_hour": self.dollars_per_hour(),
            "slo_compliance": self.exact[self.replicas],
            "with_one_fewer": self.exact.get(self.replicas - 1, 0.0),
            "vllm_flags": flags + " --quantization fp8" * (self.weight_bits == 8),
        }


def _fewest(meets: Callable[[int], bool], guess: int, most: int) -> int:
    """A count that meets the target while one fewer does not, or 0. It gallops out from the guess, then bisects."""
    low, high, step = 0, min(guess, most), 1
    while not meets(high):
        if high == most:
            return 0
        low, high, step = high, min(high + step, most), 2 * step
    middle = high - 1
    while high - low > 1:
        low, high = (low, middle) if meets(middle) else (middle, high)
        middle = (low + high) // 2
    return high


class Plan:
    """`service` gives the model, the trace and the latency targets. `share` of the requests must meet them."""

    def __init__(self, service: Service, prices: Mapping[str, float], share: float, most_gpus: int, fp8: bool) -> None:
        self.service, self.share, self.most_gpus = service, share, most_gpus
        self.span_s = max(service.trace[-1][0], 1.0)
        self.source = TrafficSource(service, "plan", 0, TICKS + 1, max((self.span_s + 1) / TICKS, 5.0))
        self.traffic = [self.source.at(tick, 0, math.inf)[0] for tick in range(TICKS + 1)]
        self.options: list[Option] = []
        self.misfit = ""  # why the largest replica that did not fit did not
        heads = (llm_named(service.model) or LLMS[service.model]).heads
        for tp, (gpu, price), bits in product(PARALLELISM, prices.items(), (16, 8) if fp8 else (16,)):
            if tp <= most_gpus and heads % tp == 0:
                self._add(gpu, tp, bits, price)
        self.confirmed: list[Option] = []
        self.cautious_replicas = 0

    def _add(self, gpu: str, tp: int, bits: int, price: float) -> None:
        service, constants = self.service, constants_for(self.service.profile, GPUS[gpu].family, "vllm")
        cost = StepCost(gpu_name=gpu, model_name=service.model, tp=tp, weight_bits=bits, kv_bits=16, fitted=constants)
        for cap, chunk in product(BATCH_CAPS, CHUNKS):
            settings = SettingsView(cap, 0.9, 0, "FP16" if bits == 16 else "INT8", False, False)
            try:
                replica = Replica(cost, settings, service.model_copy(update={"max_batched_tokens": chunk}))
            except InputError as error:
                self.misfit = str(error)
                return
            self.options.append(Option(gpu, tp, bits, price, replica))

    def compliance(self, backend: Backend, option: Option, replicas: int, speed: float = 1.0) -> float:
        """Over all the trace's requests."""
        met = 0.0
        for tick, traffic in enumerate(self.traffic):
            backend.submit(traffic)
            backend.advance(option.replica, replicas, speed, traffic.seconds if tick < TICKS else 3600.0)
            met += backend.report().compliant
        return min(met / len(self.service.trace), 1.0)

    def _size(self, option: Option, kind: Callable[[], Backend], found: dict[int, float], speed: float = 1.0) -> int:
        def meets(replicas: int) -> bool:
            if replicas not in found:
                found[replicas] = self.compliance(kind(), option, replicas, speed)
            return found[replicas] >= self.share

        by_rate = len(self.service.trace) / self.span_s / option.replica.sustainable_per_s(self.source.mix)
        return _fewest(meets, option.replicas or math.ceil(by_rate), self.most_gpus // option.tp)

    def search(self, track: Callable[[Any, int, str], Iterable[Any]] = lambda items, *_: items) -> "Plan":
        """Size every option with the quick backend, then the cheapest settings of a few at request level."""
        for option in track(self.options, len(self.options), "Sizing"):
            option.replicas = self._size(option, PerTick, option.quick)
        kinds: dict[tuple[str, int, int], Option] = {}
        for own in sorted(self.options, key=lambda own: (own.dollars_per_hour() or math.inf, -max(own.quick.values()))):
            kinds.setdefault((own.gpu, own.tp, own.weight_bits), own)
        for option in track(list(kinds.values())[:CONFIRMED], min(len(kinds), CONFIRMED), "Confirming"):
            option.replicas = option.replicas or self.most_gpus // option.tp
            option.replicas = self._size(option, RequestLevel, option.exact)
            self.confirmed += [option] * bool(option.replicas)
        self.confirmed.sort(key=lambda own: (own.dollars_per_hour(), -own.exact[own.replicas]))
        if self.confirmed:
            self.cautious_replicas = self._size(self.confirmed[0], RequestLevel, {}, 1 / (1 + KNOWN_ERROR))
        return self

    def obstacle(self) -> str:
        """Which limit is in the way, when nothing meets the target."""
        if not self.options:
            return f"Memory is in the way: {self.misfit}."
        service, at = self.service, math.ceil(self.share * len(self.service.trace)) - 1
        prompt, whole = (sorted(sum(row[1:end]) for row in service.trace)[max(at, 0)] for end in (2, 3))
        replicas = [own.replica for own in self.options]
        if whole > (room := max(own.kv_tokens for own in replicas)):
            return (
                f"Memory is in the way: a request of {whole:,.0f} tokens does not fit the largest cache, {room:,.0f}."
            )
        if (token_ms := 1e3 * min(own.decode_s(1, self.source.mix) for own in replicas)) > service.slo_tpot_ms:
            return f"The time per token is in the way: even a lone request takes {token_ms:.1f} ms."
        first_ms = 1e3 * min(own.cost.request_s + own.cost.step_s(0, 0, 0, prompt, prompt**2 / 2) for own in replicas)
        if first_ms > service.slo_ttft_ms:
            return f"The time to first token is in the way: {prompt:,.0f} tokens alone take {first_ms:,.0f} ms."
        best = max(share for own in self.options for share in own.exact.values())
        return f"The limit of {self.most_gpus} GPUs is in the way: with them, {best:.1%} of requests meet the targets."

    def summary(self, api_price: float) -> dict[str, Any]:
        """`api_price` is dollars for a million tokens, of prompts and outputs alike."""
        if not self.confirmed:
            return {"best": None, "obstacle": self.obstacle()}
        best = self.confirmed[0]
        millions_per_hour = sum(prompt + output for _, prompt, output in self.service.trace) / self.span_s * 3600 / 1e6
        own_price = best.dollars_per_hour() / millions_per_hour
        return {
            "best": best.summary(),
            "confirmed": [own.summary() for own in self.confirmed],
            "gpus_with_margin": self.cautious_replicas * best.tp or None,
            "dollars_per_million_tokens": own_price,
            "break_even_traffic_share": own_price / api_price,
            "caveats": caveats(best.gpu, self.service.model, "vllm", False, self.service.profile),
        }
