"""A trained policy: one safetensors file, which plays without Ray or torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from agents.learning.network import Weights, first_weights, logits
from market_env.game import ENV_VERSION
from market_env.orders import Order
from market_env.spaces.gym import as_array
from market_env.spaces.roles import FLAT
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.files import write_atomically
from scenarios.schema.scenario import ROLES

MAX_BYTES = 100_000_000


def write_arrays(path: Path, kind: str, arrays: Weights, notes: Mapping[str, str]) -> None:
    metadata = {"format": f"gpu-market {kind}", "version": "1", "env_version": str(ENV_VERSION), **notes}
    write_atomically(path, save(arrays, metadata))


def read_arrays(path: Path, kind: str) -> tuple[Weights, dict[str, str]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES / 1e6:g} MB")
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: not a readable {kind}: {error}") from None
    if metadata.get("format") != f"gpu-market {kind}":
        raise InputError(f"{path}: not a {kind}; use the {kind}.safetensors that `gpu-market train` writes")
    if metadata.get("version") != "1":
        raise InputError(f"{path}: format version {metadata.get('version')} is newer than this; upgrade gpu-market")
    return arrays, metadata


def _played(weights: Weights) -> Weights:
    return {name: array for name, array in weights.items() if not name.startswith("value.")}


class Policy:
    """Plays each head's likeliest choice. Observations come scaled, so it needs no normaliser."""

    def __init__(self, by_role: Mapping[str, Weights]) -> None:
        self.by_role = {role: _played(weights) for role, weights in by_role.items()}
        self.roles = tuple(by_role)

    def act(self, view: View) -> list[Order]:
        scores = logits(self.by_role[view.role], as_array(FLAT.of(view.role).encode(view))[None])
        return FLAT.of(view.role).decode(view, scores[0].argmax(1).tolist())

    def save(self, path: Path) -> None:
        arrays = {f"{role}/{name}": array for role, own in self.by_role.items() for name, array in own.items()}
        write_arrays(path, "policy", arrays, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = read_arrays(path, "policy")[0]
        by_role: dict[str, Weights] = {}
        for role in ROLES:
            own = {name.removeprefix(f"{role}/"): a for name, a in arrays.items() if name.startswith(f"{role}/")}
            if own:
                shapes = {name: array.shape for name, array in _played(first_weights(role, 0)).items()}
                if {name: a.shape for name, a in own.items() if np.isfinite(a).all()} != shapes:
                    raise InputError(f"{path}: the {role}'s weights are damaged; export the policy again")
                by_role[role] = own
        if not by_role:
            raise InputError(f"{path}: it holds no role's weights; export the policy again")
        return cls(by_role)
