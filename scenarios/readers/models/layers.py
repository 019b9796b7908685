"""Lays a config out layer by layer, and counts each layer's parameters. Norms, biases and routers are too small."""

import math
from dataclasses import dataclass, replace
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.models.config import MAX_LAYERS, Config

# How a layer mixes tokens.
FULL = "full"
WINDOW = "window"
DELTA = "delta"
MAMBA = "mamba"
NONE = "none"
MIXERS = {
    "full_attention": FULL,
    "attention": FULL,
    "deepseek_sparse_attention": FULL,
    "sliding_attention": WINDOW,
    "chunked_attention": WINDOW,
    "linear_attention": DELTA,
    "mamba": MAMBA,
}
# Where each layer is a mixer or an MLP and never both, a config lists them by letter or by word.
BLOCK_LETTERS = {"*": "attention", "M": "mamba", "-": "mlp", "E": "moe"}


@dataclass(frozen=True)
class Layer:
    """One layer's kind, and the parameters of each of its parts."""

    mixer: str
    kv_heads: int = 0
    head_dim: int = 0  # the mean of a key's and a value's
    state_bytes: int = 0
    mixer_params: int = 0
    dense_params: int = 0
    shared_params: int = 0  # experts that every token uses
    routed_params: int = 0


def layers_of(config: Config) -> list[Layer]:
    """Every layer of the model. Raises InputError for a kind that is not modelled."""
    if config.experts > 1 and not 1 <= config.experts_per_token <= config.experts:
        raise InputError(f"{config.experts_per_token} of {config.experts} experts for each token makes no sense")
    if config.single_blocks:
        return [_single_block(config, BLOCK_LETTERS.get(kind, kind)) for kind in config.single_blocks[:MAX_LAYERS]]
    if config.block_configs:
        return [_searched_block(config, block) for block in config.block_configs]
    if not config.num_hidden_layers:
        raise InputError("num_hidden_layers: Field required")
    for listed in (config.layer_types, config.hybrid_layer_pattern, config.mlp_layer_types, config.moe_layer_freq):
        if isinstance(listed, list) and 0 < len(listed) < config.num_hidden_layers:
            raise InputError(f"it lists the kinds of {len(listed)} layers, but has {config.num_hidden_layers}")
    return [_usual_layer(config, index) for index in range(config.num_hidden_layers)]


def dense_size(config: Config) -> int:
    """The width of an ordinary MLP. Old models with plain MLPs leave it at four times the model's."""
    if not config.dense_size and config.mlp_matrices == 3:
        raise InputError("intermediate_size: Field required")
    return config.dense_size or 4 * config.hidden_size


def _usual_layer(config: Config, index: int) -> Layer:
    layer = _mixer(config, _mixer_kind(config, index))
    if _has_experts(config, index):
        return _with_experts(config, layer)
    return replace(layer, dense_params=_mlp_params(config, dense_size(config)))


def _single_block(config: Config, kind: str) -> Layer:
    if kind == "mlp":
        return Layer(NONE, dense_params=_mlp_params(config, dense_size(config)))
    if kind == "moe":
        return _with_experts(config, Layer(NONE))
    return _mixer(config, _known_mixer(kind))


def _searched_block(config: Config, block: dict[str, dict[str, Any]]) -> Layer:
    """A layer that an architecture search shaped on its own, as in Llama-Nemotron."""
    attention = block.get("attention", {})
    mlp = block.get("ffn", {})
    if attention.get("replace_with_linear") or mlp.get("replace_with_linear") or attention.get("window_length"):
        raise InputError("block_configs with linear stand-ins or windows of their own are not modelled")
    layer = Layer(NONE)
    try:
        if not attention.get("no_op"):
            kv_heads = config.heads // int(attention["n_heads_in_group"])
            layer = _attention(config.model_copy(update={"kv_heads": kv_heads}), FULL)
        if mlp.get("no_op"):
            return layer
        width = 256 * math.ceil(int(2 * float(mlp["ffn_mult"]) * config.hidden_size / 3) / 256)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        raise InputError("block_configs without n_heads_in_group and ffn_mult are not modelled") from None
    return replace(layer, dense_params=_mlp_params(config, width))


def _known_mixer(kind: str) -> str:
    if kind not in MIXERS:
        raise InputError(f"layers of the kind {kind!r:.40} are not modelled")
    return MIXERS[kind]


def _mixer_kind(config: Config, index: int) -> str:
    if config.layer_types:
        return _known_mixer(config.layer_types[index])
    if config.full_attention_interval:
        return DELTA if (index + 1) % config.full_attention_interval else FULL
    if not (config.window_tokens and config.use_sliding_window):
        return FULL
    pattern = config.sliding_window_pattern
    if config.hybrid_layer_pattern:
        slides = config.hybrid_layer_pattern[index] == 1
    elif isinstance(pattern, str) and pattern:  # such as LLLG, for local and global
        slides = pattern[index % len(pattern)] == "L"
    elif isinstance(pattern, int) and pattern:
        slides = (index + 1) % pattern != 0
    else:
        slides = index >= config.max_window_layers
    return WINDOW if slides else FULL


def _has_experts(config: Config, index: int) -> bool:
    if config.experts <= 1:
        return False
    if config.mlp_layer_types:
        return config.mlp_layer_types[index] != "dense"
    if isinstance(config.moe_layer_freq, list):
        return not config.moe_layer_freq or config.moe_layer_freq[index] == 1
    if index < config.first_dense_layers or index in config.mlp_only_layers:
        return False
    return index % config.moe_layer_freq == 0 and (index + 1) % config.moe_layer_step == 0


def _mixer(config: Config, kind: str) -> Layer:
    if kind in (DELTA, MAMBA):
        return _recurrent(config)
    if kind == WINDOW and not config.window_tokens:
        raise InputError("it has sliding layers, but no sliding_window")
    if config.kv_lora_rank and kind == WINDOW:
        raise InputError("latent attention with a sliding window is not modelled")
    if config.kv_lora_rank:
        return _latent_attention(config)
    return _attention(config, kind)


def _attention(config: Config, kind: str) -> Layer:
    kv_heads = 1 if config.multi_query else config.kv_heads or config.heads
    key_dim = config.head_dim or config.hidden_size // config.heads
    if kind == WINDOW:
        kv_heads = config.swa_num_key_value_heads or kv_heads
    else:
        kv_heads = config.num_global_key_value_heads or kv_heads
        key_dim = config.global_head_dim or key_dim
    value_dim = config.v_head_dim or key_dim

    widths = config.heads * key_dim + kv_heads * key_dim + config.heads * value_dim  # queries, keys and the output
    if not (config.attention_k_eq_v and kind == FULL):  # there, values reuse the keys' weights but are still cached
        widths += kv_heads * value_dim
    if config.output_gate:
        widths += config.heads * value_dim
    return Layer(kind, kv_heads, (key_dim + value_dim) // 2, mixer_params=config.hidden_size * widths)


def _latent_attention(config: Config) -> Layer:
    """Keys and values pass through one narrow vector, which is all that is cached."""
    hidden, heads = config.hidden_size, config.heads
    query_dim = config.qk_nope_head_dim + config.qk_rope_head_dim
    queries = hidden * heads * query_dim
    if config.q_lora_rank:
        queries = config.q_lora_rank * (hidden + heads * query_dim)
    down = hidden * (config.kv_lora_rank + config.qk_rope_head_dim)
    up = config.kv_lora_rank * heads * (config.qk_nope_head_dim + config.v_head_dim)
    output = heads * config.v_head_dim * hidden
    indexer = config.index_head_dim * (config.q_lora_rank * config.index_n_heads + hidden)
    return Layer(FULL, 1, (query_dim + config.v_head_dim) // 2, mixer_params=queries + down + up + output + indexer)


def _recurrent(config: Config) -> Layer:
    """A layer that keeps a state of fixed size, and the last few inputs of a short convolution."""
    if config.linear_num_value_heads:
        kind = DELTA
        inner = config.linear_num_value_heads * config.linear_value_head_dim
        convolved = inner + 2 * config.linear_num_key_heads * config.linear_key_head_dim
        state_values = inner * config.linear_key_head_dim
    elif config.mamba_heads:
        kind = MAMBA
        inner = config.mamba_heads * config.mamba_head_dim
        convolved = inner + 2 * config.mamba_groups * config.mamba_state
        state_values = inner * config.mamba_state
    else:
        raise InputError("recurrent layers other than gated delta networks and Mamba-2 are not modelled")
    value_bytes = 4 if config.state_dtype == "float32" else 2
    state_bytes = state_values * value_bytes + convolved * (config.conv_kernel - 1) * 2
    return Layer(kind, state_bytes=state_bytes, mixer_params=config.hidden_size * (convolved + 2 * inner))


def _mlp_params(config: Config, width: int) -> int:
    return config.mlp_matrices * config.hidden_size * width


def _with_experts(config: Config, layer: Layer) -> Layer:
    if not config.expert_size:
        raise InputError("moe_intermediate_size: Field required")
    shared_params = _mlp_params(config, config.shared_size or config.shared_experts * config.expert_size)
    shared_params += 2 * config.hidden_size * config.moe_latent_size  # into the experts' narrower space, and back
    expert_params = config.mlp_matrices * (config.moe_latent_size or config.hidden_size) * config.expert_size
    return replace(
        layer,
        dense_params=_mlp_params(config, config.dense_size) if config.dense_beside_experts else 0,
        shared_params=shared_params,
        routed_params=config.experts * expert_params,
    )
