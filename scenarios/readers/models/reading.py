"""From a `config.json` to a model's shape."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.hardware import BFLOAT16_CAPABILITY
from scenarios.models import Llm, is_model_name
from scenarios.readers.models import quantization
from scenarios.readers.models.config import Config, text_config
from scenarios.readers.models.layers import FULL, WINDOW, Layer, layers_of
from scenarios.readers.models.module_names import Modules

MAX_CONFIG_BYTES = 20_000_000  # a mixed-precision checkpoint lists every expert's matrices
NVIDIA_QUANTIZATION = "hf_quant_config.json"
OTHER_INPUTS = ("vision_config", "audio_config", "visual", "vision_tower", "image_token_id", "image_token_index")
NEED_BFLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2")  # vLLM refuses them in float16


def model_from(text: str, folder: Path = Path()) -> str:
    """A model's name as it is, or the name of the model whose config or folder is at that path."""
    if not text or is_model_name(text) or len(text) > 250:
        return text
    if text.lower().endswith(".json") or (folder / text).is_dir():
        return read_model(folder / text)
    return text


def read_model(path: Path) -> str:
    """The model's name, which holds its shape. `path` is its config or its folder.

    Raises InputError, naming the feature, if it cannot be modelled.
    """
    if path.is_dir():
        path = path / "config.json"
    document = _read_object(path)
    config = text_config(document, str(path))
    stated_quantization = _stated_quantization(document, path)
    try:
        layers = layers_of(config)
        model = _shape(config, layers)
        if stated_quantization:
            model = _quantized(model, Modules(config, layers), stated_quantization)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    model = replace(model, vision_params=_vision_params(document), remote_code=int("auto_map" in document))
    if any(document.get(key) for key in OTHER_INPUTS):
        model = replace(model, multimodal=1)
    if document.get("model_type") in NEED_BFLOAT16:
        model = replace(model, least_capability=max(model.least_capability, BFLOAT16_CAPABILITY))
    name = model.named(path.resolve().parent.name if path.stem == "config" else path.stem)
    if not is_model_name(name):
        raise InputError(f"{path}: its sizes are not those of any real model")
    return name


def _read_object(path: Path) -> dict[str, Any]:
    document = parse_json(read_text(path, MAX_CONFIG_BYTES), path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: a model's config is a JSON object")
    return document


def _stated_quantization(document: dict[str, Any], path: Path) -> Any:
    for holder in (document, document.get("text_config")):
        if isinstance(holder, dict) and (
            stated := holder.get("quantization_config") or holder.get("compression_config")
        ):
            return stated
    # Only within a checkpoint's own folder is a file beside the config sure to be the same model's.
    if path.name == "config.json" and path.with_name(NVIDIA_QUANTIZATION).exists():
        return _read_object(path.with_name(NVIDIA_QUANTIZATION)).get("quantization")
    return None


def _shape(config: Config, layers: list[Layer]) -> Llm:
    full = [layer for layer in layers if layer.mixer == FULL]
    sliding = [layer for layer in layers if layer.mixer == WINDOW]
    if not full and not sliding:
        raise InputError("a model with no attention layers is not modelled")
    if len({layer.kv_heads for layer in full}) > 1:
        raise InputError("layers with different numbers of KV heads are not modelled")
    routed_params = sum(layer.routed_params for layer in layers)
    common_params = sum(layer.mixer_params + layer.dense_params + layer.shared_params for layer in layers)
    usual = (full or sliding)[0]
    model = Llm(
        layers=len(layers),
        hidden=config.hidden_size,
        heads=config.heads,
        kv_heads=usual.kv_heads,
        ffn_hidden=config.expert_size if routed_params else config.dense_size or 4 * config.hidden_size,
        vocab=config.vocab_size,
        head_dim=usual.head_dim,
        embeddings=1 if config.tie_word_embeddings else 2,
        context_tokens=config.longest_request_tokens,
        uncached_layers=len(layers) - len(full) - len(sliding),
        state_bytes=sum(layer.state_bytes for layer in layers),
        sparse_attention=int(bool(config.index_head_dim or config.sparse_attention_config)),
    )
    if routed_params:
        model = replace(model, experts=config.experts, experts_per_token=config.experts_per_token)
    if (model.common_params, model.routed_params) != (common_params, routed_params):
        model = replace(model, counted_common=common_params, counted_routed=routed_params)
    if config.kv_lora_rank:
        index_values = config.index_head_dim // 2  # a sparse index is cached too, at half the width
        model = replace(model, latent_dim=config.kv_lora_rank + config.qk_rope_head_dim + index_values)
    if sliding:
        model = replace(
            model,
            window_layers=len(sliding),
            window_tokens=config.window_tokens,
            window_kv_heads=sliding[0].kv_heads,
            window_head_dim=sliding[0].head_dim,
        )
    return model


def _quantized(model: Llm, modules: Modules, stated: Any) -> Llm:
    stored = quantization.read_quantization(stated, modules)
    narrowest_bits = min(map(stored.bits_of, modules.all))
    if narrowest_bits == quantization.UNQUANTIZED_BITS:
        return model

    def size_bytes(is_routed: bool) -> int:
        matrices = [matrix for matrix in modules.all if matrix.is_routed == is_routed]
        return round(sum(matrix.params * stored.bits_of(matrix) / 8 for matrix in matrices))

    return replace(
        model,
        checkpoint_bits=4 if narrowest_bits < 8 else 8,
        common_bytes=size_bytes(False),
        routed_bytes=size_bytes(True),
        scale_block=stored.scale_block,
        least_capability=quantization.least_capability(stated),
    )


def _vision_params(document: dict[str, Any]) -> int:
    """Roughly, as the layers of a plain vision transformer: they are a few percent of a model."""
    vision = document.get("vision_config")
    if not isinstance(vision, dict):
        return 0

    def size(*names: str) -> int:
        return next((vision[name] for name in names if isinstance(vision.get(name), int)), 0)

    depth = size("num_hidden_layers", "depth", "vt_num_hidden_layers")
    hidden = size("embed_dim", "hidden_size", "vt_hidden_size")
    mlp_width = size("intermediate_size", "vt_intermediate_size") or 4 * hidden
    # Each merger takes a square of patches through two matrices, to the language model's width.
    mergers = 1 + len(vision.get("deepstack_visual_indexes") or ())
    merged_width = hidden * size("spatial_merge_size") ** 2
    merger_params = merged_width * (merged_width + size("out_hidden_size"))
    return depth * hidden * (4 * hidden + 2 * mlp_width) + mergers * merger_params
