"""The fields of a `config.json` that decide a model's shape, under the names that publishers give them."""

import re
from typing import Annotated, Any

from pydantic import AliasChoices, ConfigDict, Field

from scenarios.errors import InputError
from scenarios.parsing import validate
from scenarios.schema.base import Model

Size = Annotated[int, Field(ge=0, le=10**9)]  # 0 stands for a part that the model lacks
Width = Annotated[int, Field(ge=1, le=10**7)]
MAX_LAYERS = 2000

# A key that shows a feature whose memory or time is not modelled.
UNMODELLED = {
    "is_encoder_decoder": "an encoder and a decoder",
    "cross_attention_layers": "cross-attention layers",
    "compress_ratios": "compressed attention",
    "linear_attn_config": "Kimi delta attention",
    "hidden_size_per_layer_input": "per-layer embeddings",
    "num_kv_shared_layers": "a cache that layers share",
    "zero_expert_num": "experts that do no work",
    "attn_config": "attention described under attn_config",
    "multi_query_attention": "ChatGLM's multi-query groups",
    "new_decoder_architecture": "Falcon's parallel blocks",
    "moe_num_experts": "experts described by moe_num_experts",
    "moe_topk": "a different number of experts in each layer",
    "mlp_multipliers": "attention and state-space heads side by side",
}
# A config leaves out what equals its family's defaults. These families' defaults are not the usual ones.
_GEMMA = {"tie_word_embeddings": True, "gated": True, "head_dim": 256}
_GEMMA_3 = _GEMMA | {
    "vocab_size": 262208,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "max_position_embeddings": 131072,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
}
FAMILY_DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma": _GEMMA,
    "gemma2": _GEMMA | {"sliding_window_pattern": 2},
    "gemma3_text": _GEMMA_3,
    "gemma4_text": _GEMMA,
    "cohere": {"tie_word_embeddings": True},
    "cohere2": {"tie_word_embeddings": True, "sliding_window_pattern": 4},
    "gpt2": {"tie_word_embeddings": True},
    "gpt_bigcode": {"tie_word_embeddings": True},
    "opt": {"tie_word_embeddings": True},
    "starcoder2": {"tie_word_embeddings": True},
    "qwen3_next": {"attn_output_gate": True, "full_attention_interval": 4},
    "llama4_text": {"n_shared_experts": 1, "sliding_window_pattern": 4},
    "gpt_oss": {"sliding_window": 128, "sliding_window_pattern": 2},
}


def _also(default: Any, *names: str) -> Any:
    """A field that may be given under any of these names, of which the first that is there counts."""
    return Field(default, validation_alias=AliasChoices(*names))


class Config(Model):
    """The language model's part of a `config.json`."""

    model_config = ConfigDict(extra="ignore")

    num_hidden_layers: Annotated[int, Field(ge=0, le=MAX_LAYERS)] = _also(0, "num_hidden_layers", "n_layer", "n_layers")
    hidden_size: Width = _also(..., "hidden_size", "n_embd", "d_model")
    vocab_size: Width
    tie_word_embeddings: bool = False
    context_tokens: Size = _also(0, "max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    rope: dict[str, Any] = _also({}, "rope_scaling", "rope_parameters")

    # Attention.
    heads: Width = _also(..., "num_attention_heads", "n_head", "n_heads")
    kv_heads: Size = _also(0, "num_key_value_heads", "num_kv_heads")
    multi_query: bool = False
    head_dim: Size = _also(0, "head_dim", "attention_head_dim")
    v_head_dim: Size = 0
    output_gate: bool = _also(False, "attn_output_gate", "attention_output_gate")
    global_head_dim: Size = 0
    num_global_key_value_heads: Size = 0
    attention_k_eq_v: bool = False
    swa_num_key_value_heads: Size = 0
    kv_lora_rank: Size = 0
    q_lora_rank: Size = 0
    qk_nope_head_dim: Size = 0
    qk_rope_head_dim: Size = 0
    index_head_dim: Size = 0
    index_n_heads: Size = 0
    sparse_attention_config: dict[str, Any] = Field(default_factory=dict)

    # Which layer is of which kind.
    layer_types: list[str] = Field(default_factory=list, max_length=MAX_LAYERS)
    single_blocks: str | list[str] = _also("", "hybrid_override_pattern", "layers_block_type")
    block_configs: list[dict[str, dict[str, Any]]] = Field(default_factory=list, max_length=MAX_LAYERS)
    hybrid_layer_pattern: list[int] = Field(default_factory=list)
    window_tokens: Size = _also(0, "sliding_window", "attention_chunk_size")
    use_sliding_window: bool = True
    sliding_window_pattern: int | str = 0
    max_window_layers: Size = 0
    full_attention_interval: Size = 0

    # Recurrent layers: gated delta networks, and Mamba-2.
    linear_num_key_heads: Size = 0
    linear_num_value_heads: Size = 0
    linear_key_head_dim: Size = 0
    linear_value_head_dim: Size = 0
    mamba_heads: Size = _also(0, "mamba_num_heads", "mamba_n_heads")
    mamba_head_dim: Size = _also(0, "mamba_head_dim", "mamba_d_head")
    mamba_state: Size = _also(0, "ssm_state_size", "mamba_d_state")
    mamba_groups: Size = _also(1, "n_groups", "mamba_n_groups")
    conv_kernel: Width = _also(4, "linear_conv_kernel_dim", "conv_kernel", "mamba_d_conv")
    state_dtype: str = _also("bfloat16", "mamba_ssm_dtype", "mamba_ssm_cache_dtype")

    # MLPs and experts.
    activation: str = _also("silu", "mlp_hidden_act", "hidden_activation", "hidden_act", "activation_function")
    gated: bool = False
    dense_size: Size = _also(
        0, "dense_intermediate_size", "intermediate_size_mlp", "intermediate_size", "n_inner", "ffn_dim"
    )
    expert_size: Size = _also(0, "moe_intermediate_size", "expert_intermediate_size", "intermediate_size")
    experts: Size = _also(0, "n_routed_experts", "num_local_experts", "num_experts")
    experts_per_token: Size = _also(
        0, "num_experts_per_tok", "experts_per_token", "num_experts_per_token", "top_k_experts"
    )
    shared_experts: Size = _also(0, "n_shared_experts", "num_shared_experts")
    shared_size: Size = _also(
        0,
        "shared_expert_intermediate_size",
        "moe_shared_expert_intermediate_size",
        "shared_intermediate_size",
        "share_expert_dim",
    )
    moe_latent_size: Size = 0
    dense_beside_experts: bool = _also(False, "enable_moe_block")
    first_dense_layers: Size = _also(0, "first_k_dense_replace", "num_dense_layers")
    moe_layer_freq: Width | list[int] = 1
    moe_layer_step: Width = _also(1, "decoder_sparse_step", "interleave_moe_layer_step")
    mlp_only_layers: list[int] = Field(default_factory=list)
    mlp_layer_types: list[str] = Field(default_factory=list)

    @property
    def mlp_matrices(self) -> int:
        """Three in a gated MLP, and two in a plain one. The activation shows which, but for a few families."""
        if self.gated or not re.match("gelu|relu", self.activation):
            return 3
        return 2

    @property
    def longest_request_tokens(self) -> int:
        """As vLLM derives it: some kinds of position scaling stretch the context that the config states."""
        kind = self.rope.get("rope_type") or self.rope.get("type")
        factor = self.rope.get("factor")
        if not isinstance(factor, int | float) or not 1 <= factor <= 1e4:
            return self.context_tokens
        if kind in ("linear", "dynamic") and not self.gated:  # Gemma's context is already stretched
            return int(self.context_tokens * factor)
        return self.context_tokens


def text_config(document: dict[str, Any], source: str) -> Config:
    """The language model within a config, which a multimodal one nests. Raises if it cannot be modelled."""
    given = _stated(document)
    for nested in ("text_config", "llm_config", "language_config"):
        if isinstance(document.get(nested), dict):
            given |= _stated(document[nested])
    _refuse_unmodelled(document, given, source)
    defaults = FAMILY_DEFAULTS.get(str(given.get("model_type")), {})
    config = validate(Config, defaults | given, source)
    is_recurrent = any(re.search("mamba|ssm|state_size", name) for name in given)
    is_placed = config.single_blocks or config.layer_types or config.full_attention_interval
    if is_recurrent and not is_placed:
        raise InputError(f"{source}: state-space layers whose places the config does not list are not modelled")
    return config


def _stated(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _refuse_unmodelled(document: dict[str, Any], given: dict[str, Any], source: str) -> None:
    for name, feature in UNMODELLED.items():
        if given.get(name):
            raise InputError(f"{source}: it has {feature} ({name}), which is not modelled")
    if isinstance(given.get("attn_type_list"), list) and 0 in given["attn_type_list"]:
        raise InputError(f"{source}: it has lightning attention (attn_type_list), which is not modelled")
    heads = str(document.get("architectures"))
    if re.search("ForMaskedLM|Classification|ForQuestionAnswering|BertModel", heads):
        raise InputError(f"{source}: it does not generate text ({heads:.80}), so its serving is not modelled")
