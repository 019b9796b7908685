"""How many bytes a quantized checkpoint's weights take, from its `quantization_config`."""

import re
from dataclasses import dataclass, field
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.models.layers import Layer

UNQUANTIZED_BITS = 16.0
# With the scales that each format stores beside its weights. The first name that a format's contains counts.
FORMAT_BITS = {"nvfp4": 4.5, "mxfp4": 4.25, "mxfp8": 8.25, "w4a8": 4.15, "int4": 4.15, "fp8": 8.0, "int8": 8.0}
GROUP_SCALE_BITS = 20  # a 16-bit scale and a 4-bit zero, for each group of integer weights

# The parts of a layer, and how a checkpoint's module names point to them. The first pattern that matches counts.
MIXER = "mixer"
DENSE = "dense"
SHARED = "shared"
ROUTED = "routed"
PARTS = (MIXER, DENSE, SHARED, ROUTED)
MODULES = (
    (r"vis|mtp|embed|head|norm|router|conv|index|bias|projector|audio|gate\W*$|in_proj_(a|b|ba)\b", ()),
    (r"shared_expert", (SHARED,)),
    (r"expert", (ROUTED,)),
    (r"attn|attention|mixer\W+(in|out|[qkvo])_proj", (MIXER,)),
    (r"(mlp|feed_forward|ffn|mixer)\W.*(proj|w\d)", (DENSE,)),
    (r"mlp|feed_forward|ffn|moe", (DENSE, SHARED, ROUTED)),
    (r"layers\W+\d+\W*$", PARTS),
)


@dataclass
class Quantization:
    """The bits for each weight, by layer and part. Naming any matrix of a part counts for the whole part."""

    usual_bits: float
    scale_block: int = 0
    # By (layer, part), where a layer of None stands for all.
    exceptions: dict[tuple[int | None, str], float] = field(default_factory=dict)

    def set_bits(self, module: str, bits: float, layers: list[Layer]) -> None:
        """Give these bits to whatever a module's name or pattern points to."""
        numbered = re.search(r"layers\W+(\d+)", module)
        index = int(numbered[1]) if numbered else None
        parts: tuple[str, ...] = next((parts for pattern, parts in MODULES if re.search(pattern, module)), ())
        if len(parts) == 3 and index is not None and index < len(layers) and layers[index].dense_params:
            parts = (DENSE,)  # where a layer has an MLP beside its experts, `mlp` names the first
        for part in parts:
            self.exceptions[index, part] = bits

    def bytes_of(self, params: int, layer: int, part: str) -> int:
        """What so many weights of that part take."""
        bits = self.exceptions.get((layer, part)) or self.exceptions.get((None, part)) or self.usual_bits
        return int(params * bits / 8)


def read_quantization(stated: Any, layers: list[Layer]) -> Quantization:
    """From a `quantization_config`, or the `quantization` of NVIDIA's `hf_quant_config.json`."""
    try:
        found = _usual(stated)
        for group in stated.get("config_groups", {}).values():
            for module in group.get("targets") or ():
                found.set_bits(module, _group_bits(group), layers)
        for module, layer in stated.get("quantized_layers", {}).items():
            found.set_bits(module, _format_bits(layer["quant_algo"]), layers)
        for name in ("modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "llm_int8_skip_modules"):
            for module in stated.get(name) or ():
                found.set_bits(module, UNQUANTIZED_BITS, layers)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise InputError(f"its quantization_config has a part that is missing or wrong: {error}") from None
    if not all(1 <= bits <= UNQUANTIZED_BITS for bits in [found.usual_bits, *found.exceptions.values()]):
        raise InputError("its quantization_config gives weights under 1 bit or over 16")
    return found


def _usual(stated: dict[str, Any]) -> Quantization:
    """What holds for the layers that the config does not single out."""
    method = str(stated.get("quant_method") or "").lower()
    algorithm = str(stated.get("quant_algo") or "").lower()
    if method in ("fp8", "fbgemm_fp8"):
        return Quantization(8.0, int((stated.get("weight_block_size") or [0])[0]))
    if method == "mxfp4":  # vLLM has kernels in this format for experts alone
        return Quantization(UNQUANTIZED_BITS, exceptions={(None, ROUTED): FORMAT_BITS["mxfp4"]})
    if method == "bitsandbytes":
        return Quantization(4.5 if stated.get("load_in_4bit") else 8.0)
    if method in ("awq", "gptq", "auto-round"):
        group_size = int(stated.get("group_size", 128))
        if group_size <= 0:  # one scale for a whole row
            return Quantization(float(stated["bits"]))
        return Quantization(float(stated["bits"]) + GROUP_SCALE_BITS / group_size, group_size)
    if algorithm == "mixed_precision":
        return Quantization(UNQUANTIZED_BITS)
    if algorithm:
        return Quantization(_format_bits(algorithm))
    if "config_groups" in stated:
        for group in stated["config_groups"].values():
            if "Linear" in (group.get("targets") or ["Linear"]):
                weights = group["weights"]
                block = weights.get("group_size") or (weights.get("block_structure") or [0])[0]
                return Quantization(_group_bits(group), max(int(block), 0))
        return Quantization(UNQUANTIZED_BITS)
    return Quantization(_format_bits(method))


def _format_bits(name: str) -> float:
    for known, bits in FORMAT_BITS.items():
        if known in name.lower():
            return bits
    raise InputError(f"quantization by {name!r:.40} is not modelled")


def _group_bits(group: dict[str, Any]) -> float:
    weights = group["weights"]
    bits = float(weights["num_bits"])
    group_size = int(weights.get("group_size") or 0)
    if group_size <= 0:
        return bits
    scale_bits = 8 if weights.get("type") == "float" else 16
    return bits + scale_bits / group_size
