"""Each role's Gymnasium spaces, and the names of its observation fields, read from the encoders themselves."""

from collections.abc import Callable
from functools import cache
from struct import Struct
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete
from numpy.typing import NDArray

from market_env.game import Game
from market_env.spaces.declaring import LIMIT, SLOTS, Features
from market_env.spaces.roles import HEADS, write
from market_env.viewing import Viewer
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario

Observation = NDArray[np.float32]
FLOAT32 = np.dtype(np.float32)


@cache
def observation_fields(role: str) -> list[tuple[str, str]]:
    """(name, meaning) for each position."""
    with_every_part = Scenario.model_validate({
        "ticks": 1,
        "nodes": [{"count": SLOTS}],
        "seats": {
            "tenant_0": {"service": {}},
            "broker_0": {},
            "finops_0": {"organisation": {"self_hosted": {}}},
            "operator_0": {},
        },
        "jobs": [{"name": slot, "gpus": 1, "duration_s": 1} for slot in range(SLOTS)],
    })  # fmt: skip
    game, features = Game(with_every_part, 0), Features(describing=True)
    write(features, Viewer(game).view(game.by_name[f"{role}_0"].index))
    return features.fields


def observation_space(role: str) -> Box:
    return Box(-LIMIT, LIMIT, (len(observation_fields(role)),), np.float32)


def action_space(role: str) -> MultiDiscrete:
    return MultiDiscrete([len(head.choices) for head in HEADS[role]])


@cache
def _packer(size: int, padded_to: int) -> Callable[..., bytes]:
    return Struct(f"{size}f{4 * max(padded_to - size, 0)}x").pack


def as_array(values: list[float], padded_to: int = 0) -> Observation:
    """Packing takes half of the time that NumPy does to convert a list."""
    return np.frombuffer(bytearray(_packer(len(values), padded_to)(*values)), FLOAT32)


def action_list(action: Any) -> list[int]:
    """An action as Python integers, which compiled code needs."""
    array = np.asarray(action)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise InputError(f"an action is a row of whole numbers or a list of orders, got {action!r:.80}")
    choices: list[int] = array.tolist()
    return choices
