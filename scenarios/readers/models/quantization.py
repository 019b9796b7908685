"""How many bytes a quantized checkpoint's weights take, from its `quantization_config`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from scenarios.errors import InputError
from scenarios.readers.models.module_names import Matrix, Modules

UNQUANTIZED_BITS = 16.0
# With the scales that each format stores beside its weights. The first name that a format's contains counts.
FORMAT_BITS = {"nvfp4": 4.5, "mxfp4": 4.25, "mxfp8": 8.25, "w4a8": 4.15, "int4": 4.15, "fp8": 8.0, "int8": 8.0}
GROUP_SCALE_BITS = 20  # a 16-bit scale and a 4-bit zero, for each group of integer weights

# The keys under which quantizers list what they left at 16 bits, and what alone they quantized.
EXCLUSIONS = (
    "modules_to_not_convert", "modules_to_not_quantize", "ignore", "ignored_layers", "ignore_layers", "exclude",
    "exclude_modules", "llm_int8_skip_modules", "skip_modules",
)  # fmt: skip
INCLUSIONS = ("modules_in_block_to_quantize", "block_name_to_quantize", "to_quant_block_names")
OTHER_WIDTHS = ("config_groups", "quantized_layers", "dynamic", "extra_config")
# The lists and mappings that single out no module. Any other might, and so is refused.
HARMLESS = (
    "weight_block_size", "meta", "producer", "dataset", "kv_cache_scheme", "transform_config", "sparsity_config",
    "exllama_config", "modules_to_fuse", "module_name_preceding_first_block", "supported_types",
)  # fmt: skip


@dataclass
class Quantization:
    """The bits for each weight: the usual ones, and by matrix those that differ."""

    usual_bits: float
    scale_block: int = 0
    exceptions: dict[Matrix, float] = field(default_factory=dict)

    def set_bits(self, matrices: Iterable[Matrix], bits: float) -> None:
        """Give these matrices that width."""
        self.exceptions |= dict.fromkeys(matrices, bits)

    def bits_of(self, matrix: Matrix) -> float:
        """For each of its weights, with their scales."""
        return self.exceptions.get(matrix, self.usual_bits)


def read_quantization(stated: Any, modules: Modules) -> Quantization:
    """From a `quantization_config`, or the `quantization` of NVIDIA's `hf_quant_config.json`."""
    try:
        _refuse_unknown_keys(stated)
        found = _usual(stated)
        if stated.get("quant_method") == "mxfp4":
            found.set_bits([matrix for matrix in modules.all if matrix.is_routed], FORMAT_BITS["mxfp4"])
        _read_other_widths(stated, modules, found)
        for key in INCLUSIONS:
            if listed := _names_under(stated, key):
                included = {matrix for name in listed for matrix in modules.named(name, key)}
                found.set_bits(set(modules.all) - included, UNQUANTIZED_BITS)
        for key in EXCLUSIONS:
            for name in _names_under(stated, key):
                found.set_bits(modules.named(name, key), UNQUANTIZED_BITS)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise InputError(f"its quantization_config has a part that is missing or wrong: {error}") from None
    if not all(1 <= bits <= UNQUANTIZED_BITS for bits in [found.usual_bits, *found.exceptions.values()]):
        raise InputError("its quantization_config gives weights under 1 bit or over 16")
    return found


def least_capability(stated: dict[str, Any]) -> int:
    """The compute capability, times ten, that vLLM's kernels for this format need, where that is over Turing's."""
    algorithm = str(stated.get("quant_algo")).lower()
    if "w4a8" in algorithm:
        return 89
    if stated.get("quant_method") in ("mxfp4", "fbgemm_fp8") or re.search("fp8|mxfp4", algorithm):
        return 80
    return 0


def _refuse_unknown_keys(stated: dict[str, Any]) -> None:
    for key, value in stated.items():
        might_name_modules = isinstance(value, list | dict) or (
            isinstance(value, str) and re.search("skip|ignore|exclude|module|layers", key)
        )
        if value and might_name_modules and key not in (*EXCLUSIONS, *INCLUSIONS, *OTHER_WIDTHS, *HARMLESS):
            raise InputError(f"its quantization_config has {key!r:.60}, which may leave modules out and is not read")


def _names_under(stated: dict[str, Any], key: str) -> list[str]:
    """They may be a list, a list of lists, or one text with commas."""
    listed = stated.get(key) or []
    if isinstance(listed, str):
        return [name.strip() for name in listed.split(",")]
    return [name for item in listed for name in (item if isinstance(item, list) else [item])]


def _read_other_widths(stated: dict[str, Any], modules: Modules, found: Quantization) -> None:
    for group in (stated.get("config_groups") or {}).values():
        for name in group.get("targets") or ():
            if name != "Linear" and group.get("weights"):
                found.set_bits(modules.named(name, "config_groups"), _group_bits(group))
    for name, layer in (stated.get("quantized_layers") or {}).items():
        found.set_bits(modules.named(name, "quantized_layers"), _format_bits(layer["quant_algo"]))
    for name, changes in (stated.get("extra_config") or {}).items():
        found.set_bits(modules.named(name, "extra_config"), _integer_bits(stated | changes))
    # GPTQModel's patterns: -: leaves modules out, any other changes their settings, and the first to match counts.
    rules = stated.get("dynamic") if isinstance(stated.get("dynamic"), dict) else {}
    for rule, changes in reversed(dict(rules or {}).items()):
        matrices = modules.named(re.sub(r"^[-+]:", "", rule), "dynamic", is_regex=True)
        found.set_bits(matrices, UNQUANTIZED_BITS if rule.startswith("-:") else _integer_bits(stated | changes))


def _integer_bits(settings: dict[str, Any]) -> float:
    bits = float(settings["bits"])
    group_size = int(settings.get("group_size", 128))
    if group_size <= 0 or bits >= UNQUANTIZED_BITS:  # one scale for a whole row, or none
        return min(bits, UNQUANTIZED_BITS)
    return bits + GROUP_SCALE_BITS / group_size


def _usual(stated: dict[str, Any]) -> Quantization:
    """What holds for the layers that the config does not single out."""
    method = str(stated.get("quant_method") or "").lower()
    algorithm = str(stated.get("quant_algo") or "").lower()
    if method in ("fp8", "fbgemm_fp8"):
        return Quantization(8.0, int((stated.get("weight_block_size") or [0])[0]))
    if method == "mxfp4":  # vLLM has kernels in this format for experts alone
        return Quantization(UNQUANTIZED_BITS)
    if method == "bitsandbytes":
        return Quantization(4.5 if stated.get("load_in_4bit") else 8.0)
    if method in ("awq", "gptq", "auto-round"):
        return Quantization(_integer_bits(stated), max(int(stated.get("group_size", 128)), 0))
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
