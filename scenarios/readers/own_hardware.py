"""A model from its Hugging Face `config.json`, and a GPU from a YAML file of datasheet figures."""

from pathlib import Path
from typing import Any

from pydantic import AliasChoices, ConfigDict, Field

from scenarios.errors import InputError
from scenarios.files import parse_json, read_text
from scenarios.hardware import GPUS, Llm, llm_named
from scenarios.loading import MAX_YAML_BYTES, parse_yaml, validate
from scenarios.schema.base import Count, Model
from scenarios.schema.datasheet import Datasheet

# Decoders whose every layer has ordinary or grouped attention and one gated MLP, or routed experts that are all alike.
ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "phi3", "granite", "olmo2", "mixtral", "qwen3_moe", "gpt_oss")


class _Config(Model):
    model_config = ConfigDict(extra="ignore")
    num_hidden_layers: Count
    hidden_size: Count
    num_attention_heads: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    ffn: Count = Field(validation_alias=AliasChoices("moe_intermediate_size", "intermediate_size"))
    vocab_size: Count
    experts: Count = Field(1, validation_alias=AliasChoices("num_local_experts", "num_experts"))
    chosen: Count = Field(1, validation_alias=AliasChoices("num_experts_per_tok", "experts_per_token"))
    tie_word_embeddings: bool = False


def read_model(path: Path) -> str:
    """Its name, which holds its shape. `path` may be the model's folder."""
    path = path / "config.json" if path.is_dir() else path
    given: Any = parse_json(read_text(path, MAX_YAML_BYTES), path)
    kind = given.get("model_type") if isinstance(given, dict) else None
    if kind not in ARCHITECTURES:
        raise InputError(
            f"{path}: the architecture {kind!r:.60} is not modelled; these are: {', '.join(ARCHITECTURES)}"
        )
    if given.get("mlp_only_layers") or given.get("decoder_sparse_step", 1) != 1:
        raise InputError(f"{path}: a {kind} that mixes dense layers and experts is not modelled")
    own = validate(_Config, {key: value for key, value in given.items() if value is not None}, str(path))
    if own.chosen > own.experts or (own.experts > 1) != (kind in ARCHITECTURES[-3:]):
        raise InputError(f"{path}: {own.chosen} of {own.experts} experts makes no sense for a {kind}")
    return Llm(
        layers=own.num_hidden_layers,
        hidden=own.hidden_size,
        heads=own.num_attention_heads,
        kv_heads=own.num_key_value_heads or own.num_attention_heads,
        ffn_hidden=own.ffn,
        vocab=own.vocab_size,
        head_dim=own.head_dim or own.hidden_size // own.num_attention_heads,
        experts=own.experts,
        experts_per_token=own.chosen,
        embeddings=1 if own.tie_word_embeddings else 2,
    ).named(path.resolve().parent.name if path.stem == "config" else path.stem)


def model_from(text: str, folder: Path = Path()) -> str:
    """A name as it is, or the model at that path."""
    is_path = llm_named(text) is None and len(text) < 250 and (text.endswith(".json") or (folder / text).is_dir())
    return read_model(folder / text) if text and is_path else text


def gpu_from(text: str, folder: Path = Path()) -> str:
    """Likewise."""
    if text in GPUS or Path(text).suffix not in (".yaml", ".yml"):
        return text
    path = folder / text
    return validate(Datasheet, parse_yaml(read_text(path, MAX_YAML_BYTES), str(path)), str(path)).register()
