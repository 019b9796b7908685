"""What a checkpoint's name says, for the files that give nothing else. Whoever uses it must show the inference."""

import re

# The whole name must be one of these, followed only by words that leave the shape alone.
BUNDLED_NAMES = {
    r"llama-(2-)?7b": "Llama-7B",
    r"llama-(2-)?13b": "Llama-13B",
    r"llama-2-70b": "Llama-2-70B",
    r"llama-3(\.1)?-8b": "Llama-3-8B",
    r"llama-3(\.[13])?-70b": "Llama-3-70B",
    r"llama-3\.1-405b": "Llama-3.1-405B",
    r"mistral-7b": "Mistral-7B",
    r"qwen2(\.5)?-7b": "Qwen2-7B",
    r"qwen2(\.5)?-72b": "Qwen2-72B",
    r"qwen3-8b": "Qwen3-8B",
    r"qwen3-14b": "Qwen3-14B",
    r"qwen3-32b": "Qwen3-32B",
    r"gpt-oss-120b": "gpt-oss-120b",
}
SAME_SHAPE = (
    r"instruct|chat|base|hf|v\d(\.\d)?|quantized|dynamic|static|block|kv|bnb|awq|gptq"
    r"|(nv|mx)?fp\d+|bf16|int\d|nf4|[48]bit|w\d+a\d+"
)
# A stated width comes before a method's usual one.
WIDTHS = (
    (r"(?<![a-z])w(?:fp|int)?8a|(?:fp|int)8|(?<!\d)8[-_]?bit|q8_", 8),
    (r"(?<![a-z])w(?:fp|int)?4a|(?:fp|int|nf)4|(?<!\d)4[-_]?bit|q4_", 4),
    (r"b?f(?:p|loat)?16", 16),
    (r"awq|gptq", 4),
)


def bundled_model_of(model_id: str) -> str | None:
    """The bundled model that a name such as `meta-llama/Llama-3.1-8B-Instruct` stands for, if it surely does."""
    name = _last_part(model_id).replace("_", "-")
    for pattern, model in BUNDLED_NAMES.items():
        if re.fullmatch(rf"(meta-)?{pattern}([-.]({SAME_SHAPE}))*", name):
            return model
    return None


def weight_bits_of(model_id: str) -> int:
    """The width that a name gives the weights, or 16 if it gives none."""
    for pattern, bits in WIDTHS:
        if re.search(pattern, _last_part(model_id)):
            return bits
    return 16


def _last_part(model_id: str) -> str:
    return model_id.strip().rstrip("/").rpartition("/")[2].lower()[:200]
