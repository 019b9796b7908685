"""Each role's Gymnasium spaces, and the names of its observation fields, read from the encoders themselves."""

from functools import cache, lru_cache
from typing import Any, Final, TypeAlias

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from numpy.typing import NDArray

from market_env.core.roles import role_named
from market_env.engine.game import Game
from market_env.engine.viewing.builder import ViewBuilder
from market_env.orders import Order
from market_env.spaces.declaring import FLOAT_BYTES, LIMIT, SLOTS, Features, RoleSpaces, Spaces
from market_env.spaces.dials import parts_of
from market_env.spaces.draft import Draft
from market_env.spaces.roles import spaces_named
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario

Observation: TypeAlias = NDArray[np.float32]
FLOAT32: Final = np.dtype("<f4")
_FROM_BUFFER: Final[Any] = np.frombuffer  # looked up once, as every step calls it
_ARRAY: Final[Any] = np.ndarray


@cache
def _view_with_every_part(role: str) -> View:
    with_every_part = Scenario.model_validate({
        "ticks": 16,
        "market": {"forwards": {}},
        "nodes": [{"count": SLOTS}, {"gpu": "A100", "count": SLOTS}],
        "seats": {
            "tenant_0": {"service": {}, "budget": 1},
            "tenant_1": {"budget": 1},
            "broker_0": {},
            "finops_0": {"organisation": {"self_hosted": {}, "teams": ["tenant_0", "tenant_1"]}},
            "operator_0": {},
            "house_0": {},
        },
        "jobs": [{"name": slot, "gpus": 1, "duration_s": 1} for slot in range(4 * SLOTS)],
    })  # fmt: skip
    game = Game(with_every_part, 0)
    return ViewBuilder(game).view(game.by_name[f"{role_named(role).name}_0"].index)


@lru_cache(maxsize=64)
def _fields(role: str, role_spaces: RoleSpaces) -> tuple[tuple[str, str], ...]:
    features = Features(describing=True)
    role_spaces.encoder(features, _view_with_every_part(role))
    return tuple(features.fields)


def observation_fields(role: str, spaces: str | Spaces = "flat") -> list[tuple[str, str]]:
    """What each number of an observation is.

    Args:
        role: Such as "tenant".
        spaces: Their name, or the spaces themselves.

    Returns:
        A name and a meaning for each position.

    Raises:
        InputError: For an unknown role or spaces.
    """
    return list(_fields(role, spaces_named(spaces).of(role)))


def part_spans(role: str, spaces: Spaces) -> list[range]:
    """For each part, the positions of its fields in an observation."""
    features = Features(describing=True)
    draft = Draft(_view_with_every_part(role))
    spans = []
    for part in parts_of(spaces.of(role)):
        first = len(features.fields)
        part.observe_draft(features, draft)
        spans.append(range(first, len(features.fields)))
    return spans


def observation_space(role: str, spaces: str | Spaces = "flat") -> Box:
    """Every field, in one flat Box."""
    return Box(-LIMIT, LIMIT, (len(observation_fields(role, spaces)),), np.float32)


def action_space(role: str, spaces: str | Spaces = "flat") -> "Box | Discrete[Any] | MultiDiscrete":
    """A number from -1 to 1 for each dial, or a position for each head."""
    role_spaces = spaces_named(spaces).of(role)
    if role_spaces.continuous:
        return Box(-1.0, 1.0, (len(role_spaces.heads),), np.float32)
    if role_spaces.is_one_choice:
        return Discrete(role_spaces.sizes[0])
    return MultiDiscrete(role_spaces.sizes)


def shared_sizes(spaces: Spaces) -> tuple[int, int]:
    """The longest observation and the longest action of any role, to which `shared_spaces` pads them all."""
    fields = max(len(_fields(role, role_spaces)) for role, role_spaces in spaces.by_role.items())
    return fields, max(len(role_spaces.heads) for role_spaces in spaces.by_role.values())


def orders_of(role_spaces: RoleSpaces, draft: Draft, action: Any, shared_heads: int = 0) -> list[Order]:
    """The orders of an action of these spaces, or of the shared Box of so many heads. Raises for any other."""
    if role_spaces.is_one_choice and not shared_heads and np.ndim(action) == 0:
        action = [action]
    if not (shared_heads or role_spaces.continuous):
        return role_spaces.decide(draft, action_list(action))
    array = np.asarray(action)
    shape = (shared_heads or len(role_spaces.heads),)
    if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise InputError(f"an action is an array of shape {shape} from -1 to 1, got {action!r:.80}")
    return role_spaces.decide_values(draft, array.astype(float).tolist())


def as_array(encoded: bytes, padded_to: int = 0) -> Observation:
    """An observation as an array of its own, which the caller may change."""
    array: Observation = _FROM_BUFFER(
        bytearray(encoded.ljust(FLOAT_BYTES * padded_to, b"\0") if padded_to else encoded), FLOAT32
    )
    return array


def action_list(action: Any) -> list[int]:
    """An action as Python integers, which compiled code needs."""
    choices = (action if type(action) is _ARRAY else np.asarray(action)).tolist()
    if not isinstance(choices, list) or not all(type(choice) is int for choice in choices):
        raise InputError(f"an action is a row of whole numbers or a list of orders, got {action!r:.80}")
    return choices
