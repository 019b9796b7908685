"""How long one forward step takes, from the GPU's datasheet, the model's shape and a few fitted constants."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from scenarios.errors import InputError
from scenarios.hardware import GPUS, LLMS, llm_named

GIB: Final = 1073741824.0
WORKSPACE_GIB: Final = 2.5  # on each GPU, for activations and the runtime
DRAFT_SIZE: Final = 0.08  # a draft step, as a share of the model's


def tokens_per_step(depth: int, acceptance: float) -> float:
    """Expected tokens from a speculative step (Leviathan et al., 2023)."""
    return (1.0 - math.pow(acceptance, depth + 1)) / (1.0 - acceptance)


@mypyc_attr(serializable=True)
class StepCost:
    """For one replica on `tp` GPUs."""

    def __init__(
        self, gpu_name: str, model_name: str, tp: int, weight_bits: int, kv_bits: int, fitted: dict[str, float]
    ) -> None:
        gpu, model = GPUS[gpu_name], llm_named(model_name) or LLMS[model_name]
        self.label = f"{model_name.partition('(')[0]} at {weight_bits} bits on {tp} {gpu_name}"
        self.tp = tp
        bytes_per_s, fp16_per_s = gpu.bandwidth_gb_s * 1e9 * tp, gpu.fp16_tflop_s * 1e12 * tp
        penalty = math.pow(1.0 + fitted["quantized"], math.log(16.0 / weight_bits) / math.log(2.0))
        # Weights narrower than the tensor cores take are widened to 16 bits first.
        flop_per_s = fp16_per_s * (16.0 / weight_bits if weight_bits >= gpu.narrowest_bits else 1.0)
        layers, width = float(model.layers), weight_bits / 8.0
        shared_bytes = model.attention_params * width + model.embedding_params * 2.0
        expert_bytes = model.expert_params * model.experts * width
        read_s = (1.0 + fitted["weight_read"]) * penalty / bytes_per_s
        self.shared_read_s = shared_bytes * read_s
        self.expert_read_s = expert_bytes * read_s
        self.expert_skipped = 1.0 - model.experts_per_token / model.experts
        active_params = model.attention_params + model.expert_params * model.experts_per_token
        self.matmul_s = 2.0 * active_params * (1.0 + fitted["matmul"]) * penalty / flop_per_s
        self.pair_s = 4.0 * layers * model.heads * model.head_dim * (1.0 + fitted["matmul"]) / fp16_per_s
        # With more GPUs than KV heads, each keeps a copy of one.
        self.kv_token_bytes = 2.0 * layers * max(model.kv_heads, tp) * model.head_dim * kv_bits / 8.0
        attended_bytes = 4.0 * layers * model.heads * model.head_dim * fitted["attend"]
        self.kv_read_s = (self.kv_token_bytes * fitted["kv_read"] + attended_bytes) / bytes_per_s
        self.link_bytes_per_s = gpu.link_gb_s * 1e9
        ring_bytes = 2.0 * layers * model.hidden * 2.0 * 2.0 * (tp - 1) / tp  # two all-reduces a layer
        self.token_s = fitted["token_us"] * 1e-6 + ring_bytes * fitted["link"] / self.link_bytes_per_s
        per_layer_us = fitted["layer_us"] + fitted["sync_us"] * math.log(tp) / math.log(2.0)
        self.fixed_s = fitted["step_ms"] * 1e-3 + layers * per_layer_us * 1e-6
        self.eager_s = layers * fitted["eager_us"] * 1e-6
        self.sequence_s = (fitted["sequence_us"] + fitted["vocab_us"] * model.vocab / 1e5) * 1e-6
        self.request_s = fitted["request_ms"] * 1e-3
        self.weight_gib = (shared_bytes + expert_bytes + model.embedding_params * 2.0 * (model.embeddings - 1)) / GIB
        self.memory_gib = float(gpu.memory_gib * tp)

    def kv_tokens(self, fraction: float) -> float:
        """The cache's size, given a share of the memory that the weights leave."""
        free_gib = self.memory_gib - self.weight_gib
        # A tight fit runs with half the workspace, and a small cache.
        spare_gib = max(free_gib - WORKSPACE_GIB * self.tp, min(free_gib - WORKSPACE_GIB * self.tp / 2.0, 1.0))
        if spare_gib <= 0.0:
            raise InputError(
                f"{self.label} does not fit: {self.weight_gib:.1f} GiB of weights and "
                f"at least {WORKSPACE_GIB * self.tp / 2.0:.1f} of workspace, in {self.memory_gib:.1f}"
            )
        return spare_gib * GIB * fraction / self.kv_token_bytes

    def check_fits(self, request_tokens: float, kv_tokens: float) -> None:
        """Raises if a request is longer than the cache."""
        if request_tokens > kv_tokens:
            raise InputError(
                f"a request of {request_tokens:,.0f} tokens is longer than the cache of {kv_tokens:,.0f} "
                f"for {self.label}"
            )

    def step_s(
        self, sequences: float, context_tokens: float, depth: int = 0, prefill_tokens: float = 0.0, pairs: float = 0.0
    ) -> float:
        """A step that decodes `sequences` over their total context, and prefills some query-key `pairs`."""
        tokens = sequences * (depth + 1) + prefill_tokens
        read_s = self.shared_read_s + self.expert_read_s
        if self.expert_skipped:
            read_s -= self.expert_read_s * math.pow(self.expert_skipped, tokens)
        matmul_s = self.matmul_s * tokens
        # Reading and multiplying overlap, but not perfectly: a roofline with a rounded corner.
        seconds = self.fixed_s + math.sqrt(read_s * read_s + matmul_s * matmul_s)
        if prefill_tokens:  # launching overlaps with the GPU's work in the same way
            seconds = math.sqrt(seconds * seconds + self.eager_s * self.eager_s)
        seconds += self.token_s * tokens + self.sequence_s * sequences + self.kv_read_s * context_tokens
        seconds += self.pair_s * (pairs + depth * context_tokens)
        if depth and sequences:
            draft_s = DRAFT_SIZE * (self.fixed_s + read_s + self.matmul_s * sequences + self.kv_read_s * context_tokens)
            seconds += depth * (draft_s + self.sequence_s * sequences)
        return seconds

    def prefill_s(self, prompt_tokens: float, prompt_squared: float, chunk_tokens: float, sequences: float) -> float:
        """What a prompt adds to steps that are decoding anyway."""
        lump = min(prompt_tokens, chunk_tokens)
        added_s = self.step_s(sequences, 0.0, 0, lump) - self.step_s(sequences, 0.0)
        return added_s * prompt_tokens / lump + self.pair_s * prompt_squared / 2.0

    def transfer_s(self, tokens: float) -> float:
        """To send a cache from a prefill replica to a decode one."""
        return tokens * self.kv_token_bytes / (self.link_bytes_per_s * self.tp)
