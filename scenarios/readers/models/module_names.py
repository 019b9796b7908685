"""Which of a model's matrices a name, a glob or a regular expression in a `quantization_config` points to."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product

from scenarios.errors import InputError
from scenarios.readers.models.config import Config
from scenarios.readers.models.layers import DELTA, FULL, MAMBA, WINDOW, Layer

# The ways in which families name things.
STACKS = ("model.layers", "model.language_model.layers", "language_model.model.layers", "backbone.layers")
ATTENTION = ("self_attn", "attn", "attention", "mixer")
RECURRENT = ("linear_attn", "mamba", "mixer")
MLPS = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "moe", "mixer")
FUSED_QKV = ("qkv_proj", "c_attn", "query_key_value", "wqkv")
LATENT = ("q_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", "fused_qkv_a_proj", "o_proj")
STATE = ("in_proj", "in_proj_qkvz", "in_proj_qkv", "in_proj_z", "out_proj")
GATE = ("gate_proj", "w1", "gate_up_proj")
UP = ("up_proj", "w3", "gate_up_proj", "c_fc", "fc1", "dense_h_to_4h")
DOWN = ("down_proj", "w2", "c_proj", "fc2", "dense_4h_to_h")
# Modules that are never counted as quantized, or are too small to matter.
UNCOUNTED = (
    r"(?i)vis|mtp|nextn|embed|head|norm|rout|conv|index|bias|project|audio|image|video|modal|mm_|merger|latent|output_layer"
    r"|gate(?!_up|_proj)|in_proj_(a|b|ba)\b|dt_|A_log|sinks|scal|rotary|eh_proj|mlp1|wte|wpe"
)
OTHER_TOWER = r"vis|mtp|audio|image|encoder"
LIKE_A_REGEX = r"^\.\*|[\\(\[|^$+]"


@dataclass(frozen=True, eq=False)
class Matrix:
    """Weights that are quantized together. All the routed experts' count as one."""

    layer: int
    names: tuple[str, ...]  # within its layer
    params: float
    is_routed: bool = False


def _names(modules: tuple[str, ...], matrices: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{module}.{matrix}" for module, matrix in product(modules, matrices))


def _mixer_matrices(config: Config, layer: Layer, index: int) -> list[Matrix]:
    if layer.mixer in (DELTA, MAMBA):
        return [Matrix(index, _names(RECURRENT, STATE), layer.mixer_params)]
    if layer.mixer not in (FULL, WINDOW):
        return []
    if config.kv_lora_rank:
        return [Matrix(index, _names(ATTENTION, LATENT), layer.mixer_params)]
    key_params = config.hidden_size * layer.kv_heads * layer.head_dim
    query_params = (layer.mixer_params - 2 * key_params) / 2
    return [
        Matrix(index, _names(ATTENTION, ("q_proj", "wq", *FUSED_QKV)), query_params),
        Matrix(index, _names(ATTENTION, ("k_proj", "wk", *FUSED_QKV)), key_params),
        Matrix(index, _names(ATTENTION, ("v_proj", "wv", *FUSED_QKV)), key_params),
        Matrix(index, _names(ATTENTION, ("o_proj", "wo", "out_proj", "c_proj", "dense")), query_params),
    ]


def _mlp_matrices(config: Config, layer: Layer, index: int) -> list[Matrix]:
    # Where a layer has an MLP beside its experts, `mlp` names the first alone.
    homes = ("moe",) if layer.dense_params and layer.routed_params else MLPS
    shared = (*_names(homes, ("shared_experts", "shared_expert")), "shared_mlp")
    routed = (*_names(homes, ("experts.0", "experts")), "experts.0", "experts")
    parts = [
        (MLPS, layer.dense_params, False),
        (shared, layer.shared_params, False),
        (routed, layer.routed_params, True),
    ]
    matrices = (GATE, UP, DOWN)[-config.mlp_matrices :]
    return [
        Matrix(index, _names(modules, names), params / len(matrices), is_routed)
        for modules, params, is_routed in parts
        for names in matrices
        if params
    ]


class Modules:
    """A model's matrices, by layer."""

    def __init__(self, config: Config, layers: list[Layer]) -> None:
        self.by_layer = [
            _mixer_matrices(config, layer, index) + _mlp_matrices(config, layer, index)
            for index, layer in enumerate(layers)
        ]
        self.all = [matrix for matrices in self.by_layer for matrix in matrices]
        self._found: dict[str, list[Matrix]] = {}

    def named(self, pattern: str, key: str, is_regex: bool = False) -> list[Matrix]:
        """The matrices that a pattern points to. Raises InputError, naming `key`, if it is not understood."""
        if is_regex or pattern.startswith("re:") or re.search(LIKE_A_REGEX, pattern):
            found = self._matching(pattern.removeprefix("re:"))
        elif re.match(rf".*({OTHER_TOWER}).*(layers|blocks)\.", pattern):
            return []
        else:
            # A mixed-precision checkpoint lists every expert, and naming one counts for all.
            name = re.sub(r"experts\.\d+", "experts.0", pattern.removesuffix(".weight"))
            name = re.sub(r"^(.*\.)?(layers|h|blocks)\.", "layers.", name)
            if name not in self._found:
                self._found[name] = self._containing(name)
            found = self._found[name]
        if not found and not self._is_absent_or_uncounted(pattern):
            raise InputError(f"its quantization_config has {pattern!r:.80} under {key}, which names no known module")
        return found

    def _matching(self, pattern: str) -> list[Matrix]:
        try:
            matches = re.compile(pattern).match
        except re.error as error:
            raise InputError(f"its quantization_config has {pattern!r:.80}, which is no pattern: {error}") from None
        return [
            matrix
            for matrix in self.all
            if any(matches(f"{stack}.{matrix.layer}.{name}") for stack, name in product(STACKS, matrix.names))
        ]

    def _containing(self, name: str) -> list[Matrix]:
        """Whole parts of a name count, so `gate` is the router and not `gate_proj`."""
        candidates = self.all
        if numbered := re.match(r"layers\.(\d+)(\.|$)", name):
            candidates = self.by_layer[int(numbered[1])] if int(numbered[1]) < len(self.by_layer) else []
        glob = f"*.{name.strip('.')}.*"
        return [
            matrix
            for matrix in candidates
            if any(fnmatchcase(f".model.layers.{matrix.layer}.{full_name}.", glob) for full_name in matrix.names)
        ]

    def _is_absent_or_uncounted(self, pattern: str) -> bool:
        """A recipe serves a whole family, so it may name parts and layers that this model lacks."""
        numbered = re.search(r"layers\W+(\d+)", pattern)
        if numbered and int(numbered[1]) >= len(self.by_layer):
            return True
        last_word = ["", *re.findall(r"[A-Za-z]\w+", pattern.removeprefix("re:"))][-1]
        parts = (
            *ATTENTION,
            *RECURRENT,
            "experts",
            "shared_expert",
            "shared_experts",
            *LATENT,
            *STATE,
            *GATE,
            *UP,
            *DOWN,
        )
        return last_word in parts or re.search(UNCOUNTED, pattern) is not None
