"""Whether a model would start on some GPUs, by vLLM's rules, and how much it could then cache.

Plans, predictions and scenarios all ask here.
"""

from typing import Final

from mypy_extensions import mypyc_attr

from scenarios.errors import InputError
from scenarios.hardware import CAPABILITIES, GPUS, capability
from scenarios.models import llm_named, model_label

GIB: Final = 1073741824.0
MEMORY_SHARE: Final = 0.92  # of a GPU's memory that vLLM takes, for weights, workspace and cache together
WORKSPACE_GIB: Final = 2.5  # on each GPU, for activations, CUDA graphs and the runtime
LARGEST_CHUNK_TOKENS: Final = 8192  # a sliding layer must hold a chunk of a prompt beside its window


class DoesNotFit(InputError):
    """More memory would mend it."""


@mypyc_attr(serializable=True)
class Deployment:
    """One replica: a model split over `tp` GPUs. Making one raises InputError if it would not start.

    `weight_bits` of 16 takes the checkpoint as it is stored, and fewer quantize it as it loads.
    `gpus_per_node` is 0 where the nodes are not known.
    """

    def __init__(
        self,
        gpu_name: str,
        model_name: str,
        tp: int,
        weight_bits: int = 16,
        kv_bits: int = 16,
        gpus_per_node: int = 0,
        memory_share: float = MEMORY_SHARE,
    ) -> None:
        self.gpu_name = gpu_name
        self.model_name = model_name
        self.model = llm_named(model_name)
        self.tp = tp
        self.weight_bits = self.model.checkpoint_bits or weight_bits
        self.label = f"{model_label(model_name)} at {self.weight_bits} bits on {tp} {gpu_name}"
        self._check_quantization(weight_bits)
        self._check_split(gpus_per_node)

        self.common_bytes = float(self.model.common_bytes or self.model.common_params * weight_bits / 8.0)
        self.routed_bytes = float(self.model.routed_bytes or self.model.routed_params * weight_bits / 8.0)
        never_quantized = self.model.embeddings * self.model.embedding_params + self.model.vision_params
        self.weight_gib = (self.common_bytes + self.routed_bytes + 2.0 * never_quantized) / GIB
        self.full_token_bytes = self.model.full_values_per_token(tp) * kv_bits / 8.0
        self.window_token_bytes = self.model.window_values_per_token(tp) * kv_bits / 8.0
        self.memory_gib = float(GPUS[gpu_name].memory_gib * tp)
        self.cache_gib = memory_share * self.memory_gib - self.weight_gib - WORKSPACE_GIB * tp
        if self.cache_gib * GIB <= self.model.state_bytes:
            raise DoesNotFit(
                f"{self.label} does not fit: {self.weight_gib:.1f} GiB of weights and {WORKSPACE_GIB * tp:.1f} of "
                f"workspace, in {memory_share * self.memory_gib:.1f} ({memory_share:.0%} of {self.memory_gib:.1f})"
            )

    def _check_quantization(self, asked_bits: int) -> None:
        stored_bits = self.model.checkpoint_bits
        if stored_bits and asked_bits < 16 and asked_bits != stored_bits:
            raise InputError(f"{self.label}: its checkpoint is already quantized, and cannot take {asked_bits} bits")
        generation = capability(self.gpu_name)
        if self.weight_bits < 16 and generation < CAPABILITIES["turing"]:
            raise InputError(f"{self.label}: vLLM's quantized kernels need a newer GPU")
        if self.model.routed_bytes and generation < CAPABILITIES["ampere"]:
            raise InputError(f"{self.label}: vLLM's kernels for quantized experts need a newer GPU")
        if generation < self.model.least_capability:
            raise InputError(f"{self.label}: vLLM runs it only in bfloat16 or FP8 formats that need a newer GPU")

    def _check_split(self, gpus_per_node: int) -> None:
        model, tp = self.model, self.tp
        if model.heads % tp:
            raise InputError(f"{self.label}: its {model.heads} attention heads do not divide among {tp} GPUs")
        for kv_heads in (model.kv_heads, model.window_kv_heads or 1):
            if kv_heads % tp and tp % kv_heads:
                raise InputError(f"{self.label}: its {kv_heads} KV heads and {tp} GPUs do not divide one another")
        if model.ffn_hidden % tp:
            raise InputError(f"{self.label}: its MLPs, {model.ffn_hidden} wide, do not divide among {tp} GPUs")
        if tp > 1 and model.scale_block and (model.ffn_hidden // tp) % model.scale_block:
            raise InputError(
                f"{self.label}: its MLPs, {model.ffn_hidden} wide, do not divide among {tp} GPUs in whole "
                f"quantization blocks of {model.scale_block}"
            )
        if 0 < gpus_per_node < tp and tp % gpus_per_node:
            raise InputError(f"{self.label}: a replica must fit in a node of {gpus_per_node} GPUs, or fill whole nodes")

    def cache_bytes_per_token(self, request_tokens: float) -> float:
        """For a request of this length. Windows and recurrent states make longer ones cheaper for each token."""
        within_window = min(self.model.window_tokens / request_tokens, 1.0)
        return self.full_token_bytes + self.window_token_bytes * within_window + self.model.state_bytes / request_tokens

    def longest_request_tokens(self, cache_bytes: float) -> float:
        """The most that `--max-model-len` can be: vLLM starts only if its cache holds one such request."""
        room_bytes = max(cache_bytes - self.model.state_bytes, 0.0)
        tokens = room_bytes / (self.full_token_bytes + self.window_token_bytes)
        held_tokens = self.model.window_tokens + LARGEST_CHUNK_TOKENS
        if self.window_token_bytes and tokens > held_tokens:
            tokens = (room_bytes - held_tokens * self.window_token_bytes) / max(self.full_token_bytes, 1.0)
        if self.model.context_tokens:
            return min(tokens, float(self.model.context_tokens))
        return tokens

    def check_request(self, request_tokens: float, longest_tokens: float) -> None:
        """Raises if a request is longer than the longest that the replica takes, and says what sets that."""
        if request_tokens <= longest_tokens:
            return
        too_long = f"a request of {request_tokens:,.0f} tokens is longer than"
        if 0 < self.model.context_tokens < request_tokens:
            raise InputError(f"{too_long} {model_label(self.model_name)}'s context of {self.model.context_tokens:,}")
        raise DoesNotFit(f"{too_long} the cache of {longest_tokens:,.0f} for {self.label}")


def widest_replica(gpu_name: str, model_name: str, gpus: int) -> Deployment:
    """The widest that divides a gang of GPUs evenly. If none would start, raises with the widest one's reason."""
    reasons: list[InputError] = []
    for tp in range(min(gpus, llm_named(model_name).heads), 0, -1):
        if gpus % tp == 0:
            try:
                return Deployment(gpu_name, model_name, tp)
            except InputError as error:
                reasons.append(error)
    raise reasons[0]
