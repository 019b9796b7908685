"""How long one forward step takes, from the GPU's datasheet, the model's shape and a few fitted constants."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.serving.deployment import Deployment
from scenarios.hardware import GPUS

DRAFT_SIZE: Final = 0.08  # a draft step, as a share of the model's


def tokens_per_step(depth: int, acceptance: float) -> float:
    """Expected tokens from a speculative step (Leviathan et al., 2023)."""
    return (1.0 - math.pow(acceptance, depth + 1)) / (1.0 - acceptance)


@mypyc_attr(serializable=True)
class StepCost:
    """The times of one replica's steps.

    `typical_tokens` is the usual length of a request. It matters only where the cache does not grow in step with it.
    """

    def __init__(self, deployment: Deployment, fitted: dict[str, float], typical_tokens: float = 1.0) -> None:
        self.deployment = deployment
        gpu = GPUS[deployment.gpu_name]
        model = deployment.model
        tp, weight_bits = deployment.tp, deployment.weight_bits
        layers = float(model.layers)
        bytes_per_s = gpu.bandwidth_gb_s * 1e9 * tp
        fp16_per_s = gpu.fp16_tflop_s * 1e12 * tp

        # Reading the weights, and multiplying by them.
        penalty = math.pow(1.0 + fitted["quantized"], math.log(16.0 / weight_bits) / math.log(2.0))
        read_s = (1.0 + fitted["weight_read"]) * penalty / bytes_per_s
        self.shared_read_s = (deployment.common_bytes + model.embedding_params * 2.0) * read_s
        self.expert_read_s = deployment.routed_bytes * read_s
        self.expert_skipped = 1.0 - model.experts_per_token / model.experts
        flop_per_s = fp16_per_s
        if weight_bits >= gpu.narrowest_bits:  # narrower ones are widened to 16 bits first
            flop_per_s *= 16.0 / weight_bits
        self.matmul_s = 2.0 * model.active_params * (1.0 + fitted["matmul"]) * penalty / flop_per_s

        # Attention. A sliding layer counts by the share of a typical request that it sees.
        within_window = min(model.window_tokens / typical_tokens, 1.0)
        attending_dims = (
            model.full_layers * model.head_dim + model.window_layers * model.window_head_dim * within_window
        )
        pair_flops = 4.0 * model.heads * attending_dims
        self.pair_s = pair_flops * (1.0 + fitted["matmul"]) / fp16_per_s
        self.kv_token_bytes = deployment.cache_bytes_per_token(typical_tokens)
        self.kv_read_s = (self.kv_token_bytes * fitted["kv_read"] + pair_flops * fitted["attend"]) / bytes_per_s

        # Links between the GPUs, and overheads.
        self.link_bytes_per_s = gpu.link_gb_s * 1e9
        ring_bytes = 2.0 * layers * model.hidden * 2.0 * 2.0 * (tp - 1) / tp  # two all-reduces a layer
        self.token_s = fitted["token_us"] * 1e-6 + ring_bytes * fitted["link"] / self.link_bytes_per_s
        per_layer_us = fitted["layer_us"] + fitted["sync_us"] * math.log(tp) / math.log(2.0)
        self.fixed_s = fitted["step_ms"] * 1e-3 + layers * per_layer_us * 1e-6
        self.eager_s = layers * fitted["eager_us"] * 1e-6
        self.sequence_s = (fitted["sequence_us"] + fitted["vocab_us"] * model.vocab / 1e5) * 1e-6
        self.request_s = fitted["request_ms"] * 1e-3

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
        return tokens * self.kv_token_bytes / (self.link_bytes_per_s * self.deployment.tp)
