"""How observations and actions are declared: an encoder, a decoder and the action's heads, for each role."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Final

from librt.strings import BytesWriter, write_f32_le
from mypy_extensions import mypyc_attr

from market_env.core.roles import role_named
from market_env.orders import Order, checked
from market_env.views.market import View
from scenarios.errors import InputError

LIMIT: Final = 10.0  # observations are clipped to this, either way
SLOTS: Final = 8  # jobs, or groups of nodes, in the flat spaces
FLOAT_BYTES: Final = 4
EDGE_STEP: Final = 0.25  # keeps a slot's number exact, and within the limit


class Features:
    """One observation as it is written, straight into a buffer. It can also note each field's name and meaning."""

    def __init__(self, describing: bool = False) -> None:
        self.buffer = BytesWriter()
        self.describing = describing
        self.prefix = ""
        self.fields: list[tuple[str, str]] = []

    def put(self, name: str, meaning: str, value: float) -> None:
        """Write the next field."""
        if value > LIMIT:
            value = LIMIT
        elif value < -LIMIT:
            value = -LIMIT
        write_f32_le(self.buffer, value)
        if self.describing:
            self.fields.append((self.prefix + name, meaning))

    def enter(self, part: str, slot: int = -1) -> None:
        """Name the fields that follow."""
        if self.describing:
            self.prefix = f"{part}." if slot < 0 else f"{part}_{slot}."

    def blank(self, count: int) -> None:
        """Zeros for a part that this seat lacks."""
        self.buffer.write(bytes(FLOAT_BYTES * count))
        if self.describing:
            self.fields += [("", "")] * count


@mypyc_attr(serializable=True)
class Head:
    """One discrete choice. `default` is the position that a plain script would pick.

    `gate` names a field that is 1 when the choice can change anything, and otherwise 0.
    """

    def __init__(self, name: str, meaning: str, choices: tuple[object, ...], default: int, gate: str = "") -> None:
        self.gate = gate
        self.name = name
        self.meaning = meaning
        self.choices = choices
        self.default = default


@mypyc_attr(serializable=True)
class RoleSpaces:
    """One role's observation and action.

    `encoder(features, view)` puts the same number of fields for any view, and `decoder(view, action)` gives orders
    for a position in each of the `heads`. With `slots`, the observation ends in that many like groups of
    `slot_fields` fields, each opening with 1 if it is filled, and the action ends in a head for each. `edges` pairs
    of slots come just before them, each as (slot + 1) x EDGE_STEP, with zeros for padding.
    """

    def __init__(
        self,
        encoder: Callable[[Features, View], None],
        decoder: Callable[[View, list[int]], Sequence[Order]],
        heads: Sequence[Head],
        slots: int = 0,
        slot_fields: int = 0,
        edges: int = 0,
    ) -> None:
        self.encoder = encoder
        self.decoder = decoder
        self.heads = list(heads)
        self.sizes = [len(head.choices) for head in heads]
        self.slots = slots
        self.slot_fields = slot_fields
        self.edges = edges
        self.continuous = False  # its action is a Box, and `heads` is its discrete form

    def decode_turns(self, view: View, turns: list[float]) -> list[Order]:
        """The orders of an action of numbers from -1 to 1. Each head's choices divide that range evenly."""
        choices = [min(max(int((turn + 1.0) / 2.0 * size), 0), size - 1) for turn, size in zip(turns, self.sizes)]
        return self.decode(view, choices)

    def encode(self, view: View) -> bytes:
        """The observation, as little-endian float32."""
        features = Features()
        self.encoder(features, view)
        return features.buffer.getvalue()

    def decode(self, view: View, action: list[int]) -> list[Order]:
        """The action's orders. Raises if it is outside the space."""
        if len(action) != len(self.sizes):
            raise InputError(f"a {view.role}'s action has {len(self.sizes)} numbers, got {len(action)}")
        for index, size in enumerate(self.sizes):
            if not 0 <= action[index] < size:
                name = self.heads[index].name
                raise InputError(f"action[{index}] ({name}) must be from 0 to {size - 1}, got {action[index]}")
        return [] if view.bankrupt else checked(self.decoder(view, action))


@mypyc_attr(serializable=True)
class Spaces:
    """Spaces for some roles. A policy file names the ones that it was trained on, so a change needs a new version."""

    def __init__(self, name: str, version: int, by_role: Mapping[str, RoleSpaces]) -> None:
        self.name = name
        self.version = version
        self.by_role = {role_named(role).name: role_spaces for role, role_spaces in by_role.items()}

    def of(self, role: str) -> RoleSpaces:
        """Raises for a role that they do not cover."""
        role_spaces = self.by_role.get(role)
        if role_spaces is None:
            raise InputError(f"the spaces {self.name!r} have nothing for a {role_named(role).name}")
        return role_spaces

    def replacing(self, name: str, version: int, by_role: Mapping[str, RoleSpaces]) -> "Spaces":
        """New spaces that differ from these in some roles."""
        return Spaces(name, version, {**self.by_role, **by_role})


def log_ratio(value: float, reference: float) -> float:
    """Floored at a fiftieth, so that a zero stays finite."""
    if reference <= 0.0:
        return 0.0
    return math.log(max(value, 1e-9 + 0.02 * reference) / max(reference, 1e-9))


def flag(condition: bool) -> float:
    """1 or 0."""
    return 1.0 if condition else 0.0


def reference_price(view: View) -> float:
    """Prices are observed relative to this, so that a policy moves between scenarios."""
    pool = view.pools[0]
    return pool.term_reserve if pool.term_reserve > 0.0 else 2.6
