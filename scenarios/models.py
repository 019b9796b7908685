"""The shapes of language models: what decides their memory and their speed."""

import re
from dataclasses import dataclass, fields

from scenarios.errors import InputError, unknown


@dataclass(frozen=True)
class Llm:
    """A decoder. The first six fields describe a plain one, and the rest say how it differs from that."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn_hidden: int  # of one expert, if it has experts
    vocab: int
    head_dim: int = 128
    experts: int = 1  # routed ones, in each layer that has them
    experts_per_token: int = 1
    embeddings: int = 2  # 1 if the input's and the output's are tied
    context_tokens: int = 0  # the longest request that it takes; 0 if that is not known

    # Parameters, where the layers are not all plain attention with one gated MLP or set of experts.
    counted_common: int = 0
    counted_routed: int = 0
    vision_params: int = 0  # they take memory, and no time on text

    # The cache. A layer that is not counted here keeps every token.
    window_layers: int = 0  # which keep only the last `window_tokens`
    window_tokens: int = 0
    window_kv_heads: int = 0
    window_head_dim: int = 0
    uncached_layers: int = 0  # which keep no tokens: recurrent layers, and those with no attention
    state_bytes: int = 0  # what the recurrent layers keep for each request, whatever its length
    latent_dim: int = 0  # with latent attention, the values that a layer keeps for a token
    sparse_attention: int = 0  # 1 if a query reads only some of the cache

    # A checkpoint that is already quantized.
    checkpoint_bits: int = 0
    common_bytes: int = 0
    routed_bytes: int = 0
    scale_block: int = 0  # weights that share a scale, and so cannot be split between GPUs

    remote_code: int = 0  # 1 if the checkpoint brings Python code of its own
    multimodal: int = 0  # 1 if it takes images or sound too
    least_capability: int = 0  # the compute capability, times ten, that its number formats need

    def named(self, label: str) -> str:
        """A name that holds the shape, so that a scenario or a record needs no file beside it."""
        stated = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        shape = ",".join(f"{name}={getattr(self, name)}" for name in stated)
        return f"{re.sub(r'[^A-Za-z0-9._-]', '', label)[:60]}({shape})"

    @property
    def embedding_params(self) -> int:
        """Of one of the two embedding matrices."""
        return self.vocab * self.hidden

    @property
    def common_params(self) -> int:
        """Those that every token passes through, apart from the embeddings."""
        if self.counted_common:
            return self.counted_common
        attention = self.layers * 2 * self.hidden * self.head_dim * (self.heads + self.kv_heads)
        if self.experts > 1:
            return attention
        return attention + self.layers * 3 * self.hidden * self.ffn_hidden

    @property
    def routed_params(self) -> int:
        """Of all the routed experts together."""
        if self.counted_common or self.experts == 1:
            return self.counted_routed
        return self.layers * 3 * self.hidden * self.ffn_hidden * self.experts

    @property
    def active_params(self) -> int:
        """Those that one token is multiplied by, apart from the embeddings."""
        return self.common_params + self.routed_params * self.experts_per_token // self.experts

    @property
    def params(self) -> int:
        """All of them, as its publisher would count."""
        return self.common_params + self.routed_params + self.embeddings * self.embedding_params + self.vision_params

    @property
    def full_layers(self) -> int:
        """The layers that keep every token."""
        return self.layers - self.window_layers - self.uncached_layers

    def full_values_per_token(self, tp: int = 1) -> int:
        """The numbers that the full layers cache for one token, over `tp` GPUs."""
        if self.latent_dim:  # it has no heads to share out, so each GPU keeps all of it
            return self.full_layers * self.latent_dim * tp
        # With more GPUs than KV heads, each keeps a copy of one.
        return 2 * self.full_layers * max(self.kv_heads, tp) * self.head_dim

    def window_values_per_token(self, tp: int = 1) -> int:
        """The numbers that the sliding layers cache for a token that is still within their window."""
        return 2 * self.window_layers * max(self.window_kv_heads, tp) * self.window_head_dim


_LLAMA_3 = {"kv_heads": 8, "vocab": 128256, "context_tokens": 131072}  # the context is that of 3.1 and later
_LLAMA_2 = {"vocab": 32000, "context_tokens": 4096}
_QWEN_2 = {"vocab": 152064, "context_tokens": 32768}
_QWEN_3 = {"kv_heads": 8, "vocab": 151936, "context_tokens": 40960}
LLMS = {
    "Llama-7B": Llm(layers=32, hidden=4096, heads=32, kv_heads=32, ffn_hidden=11008, **_LLAMA_2),
    "Llama-13B": Llm(layers=40, hidden=5120, heads=40, kv_heads=40, ffn_hidden=13824, **_LLAMA_2),
    "Llama-2-70B": Llm(layers=80, hidden=8192, heads=64, kv_heads=8, ffn_hidden=28672, **_LLAMA_2),
    "Llama-3-8B": Llm(layers=32, hidden=4096, heads=32, ffn_hidden=14336, **_LLAMA_3),
    "Llama-3-70B": Llm(layers=80, hidden=8192, heads=64, ffn_hidden=28672, **_LLAMA_3),
    "Llama-3.1-405B": Llm(layers=126, hidden=16384, heads=128, ffn_hidden=53248, **_LLAMA_3),
    "Mistral-7B": Llm(
        layers=32, hidden=4096, heads=32, kv_heads=8, ffn_hidden=14336, vocab=32000, context_tokens=32768
    ),
    "Qwen2-7B": Llm(layers=28, hidden=3584, heads=28, kv_heads=4, ffn_hidden=18944, **_QWEN_2),
    "Qwen2-72B": Llm(layers=80, hidden=8192, heads=64, kv_heads=8, ffn_hidden=29568, **_QWEN_2),
    "Qwen3-8B": Llm(layers=36, hidden=4096, heads=32, ffn_hidden=12288, **_QWEN_3),
    "Qwen3-14B": Llm(layers=40, hidden=5120, heads=40, ffn_hidden=17408, **_QWEN_3),
    "Qwen3-32B": Llm(layers=64, hidden=5120, heads=64, ffn_hidden=25600, **_QWEN_3),
    "gpt-oss-120b": Llm(
        layers=36,
        hidden=2880,
        heads=64,
        kv_heads=8,
        ffn_hidden=2880,
        vocab=201088,
        head_dim=64,
        experts=128,
        experts_per_token=4,
        context_tokens=131072,
        window_layers=18,
        window_tokens=128,
        window_kv_heads=8,
        window_head_dim=64,
        checkpoint_bits=4,
        common_bytes=1_911_029_760,  # attention stays at 16 bits
        routed_bytes=60_914_073_600,  # MXFP4 takes 4.25 bits a weight, with its scales
        least_capability=80,
    ),
}
# For each bundled shape, a checkpoint on Hugging Face that has it.
CHECKPOINTS = {
    "Llama-7B": "meta-llama/Llama-2-7b-chat-hf",
    "Llama-13B": "meta-llama/Llama-2-13b-chat-hf",
    "Llama-2-70B": "meta-llama/Llama-2-70b-chat-hf",
    "Llama-3-8B": "meta-llama/Llama-3.1-8B-Instruct",
    "Llama-3-70B": "meta-llama/Llama-3.3-70B-Instruct",
    "Llama-3.1-405B": "meta-llama/Llama-3.1-405B-Instruct",
    "Mistral-7B": "mistralai/Mistral-7B-Instruct-v0.2",
    "Qwen2-7B": "Qwen/Qwen2.5-7B-Instruct",
    "Qwen2-72B": "Qwen/Qwen2.5-72B-Instruct",
    "Qwen3-8B": "Qwen/Qwen3-8B",
    "Qwen3-14B": "Qwen/Qwen3-14B",
    "Qwen3-32B": "Qwen/Qwen3-32B",
    "gpt-oss-120b": "openai/gpt-oss-120b",
}


def is_model_name(name: str) -> bool:
    """Whether it is a bundled model's name, or one that `Llm.named` wrote."""
    return name in LLMS or _shape_in(name) is not None


def llm_named(name: str) -> Llm:
    """A bundled model, or one that `Llm.named` wrote. Raises InputError for any other name."""
    model = LLMS.get(name) or _shape_in(name)
    if model is None:
        raise InputError(f"{unknown('model', name, LLMS)}, or the path of its config.json")
    return model


def model_label(name: str) -> str:
    """A model's name without its shape."""
    return name.partition("(")[0]


def describe_model(name: str) -> str:
    """A sentence with what a model was taken to be, so that a wrong reading shows."""
    model = llm_named(name)
    size = f"{model.params / 1e9:,.1f} billion parameters"
    if model.experts > 1:
        size += f" ({(model.active_params + model.embedding_params) / 1e9:,.1f} active)"
    stored = "stored at 16 bits, since nothing states a quantization"
    if model.checkpoint_bits:
        stored = f"quantized to {model.checkpoint_bits} bits"
    context = f"a context of {model.context_tokens:,} tokens" if model.context_tokens else "no stated context length"
    return f"{model_label(name)} is read as {size}, {stored}, with {context}."


def _shape_in(name: str) -> Llm | None:
    if not re.fullmatch(r"[\w.-]*\((\w+=[1-9]\d{0,14}[,)])+", name):
        return None
    try:
        model = Llm(**{field: int(value) for field, value in re.findall(r"(\w+)=(\d+)", name)})
    except TypeError:
        return None
    if model.experts_per_token > model.experts or model.full_layers < 0:
        return None
    return model
