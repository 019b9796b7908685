"""How observations and actions are declared: an encoder, a decoder and the action's heads, for each role."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from librt.strings import BytesWriter, write_f32_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.core.roles import role_named
from market_env.orders import Order, checked
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.errors import InputError
from scenarios.vectors import real_numbers

LIMIT: Final = 10.0  # observations are clipped to this, either way
SLOTS: Final = 8  # jobs, or groups of nodes, in the flat spaces
FLOAT_BYTES: Final = 4
EDGE_STEP: Final = 0.25  # keeps a slot's number exact, and within the limit


class Features:
    """One observation as it is written, straight into a buffer. An encoder calls `put` for each field.

    Args:
        describing: Whether to note each field's name and meaning too, in `fields`.
    """

    def __init__(self, describing: bool = False) -> None:
        self.buffer: Final = BytesWriter()
        self.describing: Final = describing
        self.prefix = ""
        self.fields: list[tuple[str, str]] = []

    def put(self, name: str, meaning: str, value: float) -> None:
        """Write the next field, clipped to LIMIT either way."""
        if value > LIMIT:
            value = LIMIT
        elif value < -LIMIT:
            value = -LIMIT
        write_f32_le(self.buffer, value)
        if self.describing:
            self._describe(name, meaning)

    def _describe(self, name: str, meaning: str) -> None:
        """Apart from `put`, so that the compiler can inline that."""
        self.fields.append((self.prefix + name, meaning))

    def enter(self, part: str, slot: int = -1) -> None:
        """Name the fields that follow."""
        if self.describing:
            self.prefix = f"{part}." if slot < 0 else f"{part}_{slot}."

    def blank(self, count: int) -> None:
        """Zeros for a part that this seat lacks."""
        left: i64 = count
        while left > 0:
            write_f32_le(self.buffer, 0.0)
            left -= 1
        if self.describing:
            self.fields += [("", "")] * count


@mypyc_attr(serializable=True)
class Head:
    """One number of an action.

    In a `MultiDiscrete` action it is a position among `choices`. In a `Box` it is a value from -1 to 1, of which 0
    picks the default.

    Args:
        name: Unique among a role's heads.
        meaning: For the manual.
        choices: What each position stands for.
        default: The position that a plain script would pick.
        gate: The name of an observation field that is 0 unless the head can change anything. The mask reads it.
        continuous: One such head makes the whole action a `Box`.
        alone: If it is the only head, the action is a `Discrete`: one number, and not a row of one.
    """

    def __init__(
        self,
        name: str,
        meaning: str,
        choices: tuple[object, ...],
        default: int,
        gate: str = "",
        continuous: bool = False,
        alone: bool = False,
    ) -> None:
        self.alone = alone
        self.gate = gate
        self.name = name
        self.meaning = meaning
        self.choices = choices
        self.default = default
        self.continuous = continuous
        self.choice_gates: list[str] = []  # if each choice after the first has a gate of its own
        self.values: list[float] = []  # by position, the value in a Box that picks it
        for position in range(len(choices)):
            reach = default if position < default else len(choices) - 1 - default
            self.values.append((position - default) / max(reach, 1))

    def position_of(self, value: float) -> int:
        """The position whose value is nearest."""
        distances = [abs(candidate - value) for candidate in self.values]
        return distances.index(min(distances))


@mypyc_attr(serializable=True)
class RoleSpaces:
    """One role's observation and action. `from_parts` makes one from a list of parts.

    Args:
        encoder: `encoder(features, view)` puts the same number of fields for any view.
        decoder: `decoder(view, action)` gives the orders. The action has a position for each head, or if any head is
            continuous, a value from -1 to 1 for each.
        heads: The action's numbers, in order.
        slots: If not 0, the observation ends in so many like groups of `slot_fields` fields, each opening with 1 if it
            is filled, and the action ends in a head for each.
        slot_fields: The fields in each of those.
        edges: So many pairs of slots come just before them, each as (slot + 1) x EDGE_STEP, with zeros for padding.
    """

    def __init__(
        self,
        encoder: Callable[[Features, View], None],
        decoder: Callable[[View, list[Any]], Sequence[Order]],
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
        self.continuous = any(head.continuous for head in heads)
        self.is_bundled = False  # its parts are all ours, which keep nothing of a view
        self.is_one_choice = len(heads) == 1 and heads[0].alone and not self.continuous

    def observe(self, features: Features, draft: Draft) -> None:
        """Put the whole observation."""
        self.encoder(features, draft.view)

    def decide(self, draft: Draft, positions: list[int]) -> list[Order]:
        """The orders for a position in each head. Raises InputError if one is outside the space."""
        self._check_length(draft.view, len(positions))
        self.check_positions(positions)
        draft.has_acted = True
        if draft.view.bankrupt:
            return []
        if self.continuous:
            return self._orders_of_values(
                draft, vec[float]([head.values[at] for head, at in zip(self.heads, positions)])
            )
        return self._orders_of_positions(draft, positions)

    def decide_values(self, draft: Draft, values: list[float]) -> list[Order]:
        """The orders for a value from -1 to 1 in each head. Any values past the last head are padding."""
        return self.decide_vector(draft, real_numbers(values[: len(self.sizes)]))

    def decide_vector(self, draft: Draft, values: vec[float]) -> list[Order]:
        """As `decide_values`, with no padding."""
        self._check_length(draft.view, len(values))
        draft.has_acted = True
        if draft.view.bankrupt:
            return []
        return self._orders_of_values(draft, values)

    def check_positions(self, positions: list[int]) -> None:
        """Raises InputError if one is outside its head's choices."""
        for index, size in enumerate(self.sizes):
            if not 0 <= positions[index] < size:
                name = self.heads[index].name
                raise InputError(f"action[{index}] ({name}) must be from 0 to {size - 1}, got {positions[index]}")

    def _check_length(self, view: View, length: int) -> None:
        if length != len(self.sizes):
            raise InputError(f"a {view.role}'s action has {len(self.sizes)} numbers, got {length}")

    def _orders_of_positions(self, draft: Draft, positions: list[int]) -> list[Order]:
        return checked(self.decoder(draft.view, positions))

    def _orders_of_values(self, draft: Draft, values: vec[float]) -> list[Order]:
        if self.continuous:
            return checked(self.decoder(draft.view, list(values)))
        return self._orders_of_positions(draft, evenly_spaced_positions(list(values), self.sizes))

    def encode(self, view: View) -> bytes:
        """A view's observation, as little-endian float32."""
        features = Features()
        self.observe(features, Draft(view))
        return features.buffer.getvalue()

    def decode(self, view: View, positions: list[int]) -> list[Order]:
        """As `decide`, from a view."""
        return self.decide(Draft(view), positions)

    def decode_values(self, view: View, values: list[float]) -> list[Order]:
        """As `decide_values`, from a view."""
        return self.decide_values(Draft(view), values)

    def at_version(self, version: int) -> "RoleSpaces":
        """As they were at an earlier version. Raises InputError, since only spaces of parts know that."""
        raise InputError("only spaces that are made of parts keep their earlier versions")


@mypyc_attr(serializable=True)
class Spaces:
    """What a learner sees and does, for some roles.

    Args:
        name: A policy file names the spaces that it was trained on.
        version: Raise it when you add a part, and give that part the new version as its `since`.
        by_role: For each role that they cover. Raises InputError for an unknown role.
    """

    def __init__(self, name: str, version: int, by_role: Mapping[str, RoleSpaces]) -> None:
        self.name = name
        self.version = version
        self.by_role = {role_named(role).name: role_spaces for role, role_spaces in by_role.items()}

    def of(self, role: str) -> RoleSpaces:
        """Raises InputError for a role that they do not cover."""
        role_spaces = self.by_role.get(role)
        if role_spaces is None:
            raise InputError(f"the spaces {self.name!r} have nothing for a {role_named(role).name}")
        return role_spaces

    def replacing(self, name: str, version: int, by_role: Mapping[str, RoleSpaces]) -> "Spaces":
        """New spaces that differ from these in some roles."""
        return Spaces(name, version, {**self.by_role, **by_role})

    def at_version(self, version: int) -> "Spaces":
        """Without the parts that were added since. Raises InputError for a version that they cannot give."""
        if version == self.version:
            return self
        if not 1 <= version < self.version:
            raise InputError(f"the spaces {self.name!r} have no version {version}")
        earlier = {role: role_spaces.at_version(version) for role, role_spaces in self.by_role.items()}
        return Spaces(self.name, version, earlier)


def evenly_spaced_positions(values: list[float], sizes: list[int]) -> list[int]:
    """How a discrete action is read from the Box of `shared_spaces`: each head's choices divide -1 to 1 evenly."""
    return [min(max(int((value + 1.0) / 2.0 * size), 0), size - 1) for value, size in zip(values, sizes)]


def log_ratio(value: float, reference: float) -> float:
    """Floored at a fiftieth, so that a zero stays finite."""
    if reference <= 0.0:
        return 0.0
    return math.log(max(value, 1e-9 + 0.02 * reference) / max(reference, 1e-9))


def flag(condition: bool) -> float:
    """A condition as a field: 1 if it holds, and 0 if not."""
    return 1.0 if condition else 0.0


def reference_price(view: View) -> float:
    """Prices are observed relative to this, so that a policy moves between scenarios."""
    pool = view.pools[0]
    return pool.term_reserve if pool.term_reserve > 0.0 else 2.6
