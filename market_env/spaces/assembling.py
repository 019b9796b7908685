"""A role's spaces as a list of parts. A part declares its fields, its heads and the orders that it gives."""

from collections.abc import Sequence
from typing import Any, Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.orders import Order, checked
from market_env.spaces.declaring import Features, Head, RoleSpaces, evenly_spaced_positions
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.errors import InputError

# Parts decide in the order of their list, except that these turns come before and after the rest.
EARLY: Final = -1
LATE: Final = 1


@mypyc_attr(allow_interpreted_subclasses=True, serializable=True)
class Part:
    """Some fields of an observation, some heads of an action, or both. Subclass it, and write `observe` or `decide`.

    Args:
        heads: Its numbers of the action.
        slots: With `slot_fields` and `edges`, as in `RoleSpaces`. The bundled network shares its weights among the
            slots of the last part.
        turn: EARLY or LATE, to decide before or after the other parts.
        since: The version of the spaces that added it.
    """

    def __init__(
        self,
        heads: Sequence[Head] = (),
        slots: int = 0,
        slot_fields: int = 0,
        edges: int = 0,
        turn: int = 0,
        since: int = 1,
    ) -> None:
        self.heads = list(heads)
        self.slots = slots
        self.slot_fields = slot_fields
        self.edges = edges
        self.turn = turn
        self.since = since
        self.reads_values = False  # whether it takes a Box's values as they are, and not as positions
        self.empty_slots_act = False  # whether the head of an empty slot can still give orders

    def observe(self, features: Features, view: View) -> None:
        """Put its fields: the same number for any view."""

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Add its orders to `draft.orders`. `choices` has a position for each of its own heads."""

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """Write this in place of `observe` to use what the draft has worked out."""
        self.observe(features, draft.view)

    def decide_values(self, draft: Draft, values: list[float]) -> None:
        """Write this in place of `decide` to get a Box's own values, from -1 to 1."""
        self.decide(draft.view, [head.position_of(value) for head, value in zip(self.heads, values)], draft)

    def decide_vector(self, draft: Draft, values: vec[float]) -> None:
        """As `decide_values`. The bundled parts read the numbers where they lie."""
        self.decide_values(draft, list(values))


@mypyc_attr(serializable=True)
class PartSpaces(RoleSpaces):
    """The fields and the heads of `parts`, in their order."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = list(parts)
        self.deciding: list[tuple[Part, int, int]] = []  # with the span of the action that is each one's
        heads: list[Head] = []
        for part in parts:
            if part.heads or type(part).decide is not Part.decide:
                self.deciding.append((part, len(heads), len(heads) + len(part.heads)))
            heads += part.heads
        self.deciding.sort(key=lambda placed: placed[0].turn)
        self.reads_values = any(part.reads_values for part in parts)
        last = Part() if self.reads_values else parts[-1]
        super().__init__(self._encode, self._decode, heads, last.slots, last.slot_fields, last.edges)
        self.is_bundled = all(type(part).__module__.startswith("market_env.spaces.parts.") for part in parts)

    def _encode(self, features: Features, view: View) -> None:
        self.observe(features, Draft(view))

    def _decode(self, view: View, action: list[Any]) -> list[Order]:
        if self.continuous:
            return self.decode_values(view, [float(value) for value in action])
        return self.decode(view, action)

    def observe(self, features: Features, draft: Draft) -> None:
        """Put every part's fields."""
        for part in self.parts:
            part.observe_draft(features, draft)

    def _orders_of_positions(self, draft: Draft, positions: list[int]) -> list[Order]:
        for part, first_head, end_head in self.deciding:
            part.decide(draft.view, positions[first_head:end_head], draft)
        return draft.orders if self.is_bundled else checked(draft.orders)

    def _orders_of_values(self, draft: Draft, values: vec[float]) -> list[Order]:
        if not (self.continuous or self.reads_values):
            return self._orders_of_positions(draft, evenly_spaced_positions(list(values), self.sizes))
        for part, first_head, end_head in self.deciding:
            if self.is_bundled:  # a user's part may override `decide_values`
                part.decide_vector(draft, values[first_head:end_head])
            else:
                part.decide_values(draft, list(values[first_head:end_head]))
        return draft.orders if self.is_bundled else checked(draft.orders)

    def at_version(self, version: int) -> RoleSpaces:
        """Without the parts that were added since."""
        return PartSpaces([part for part in self.parts if part.since <= version])


def from_parts(parts: Sequence[Part]) -> PartSpaces:
    """One role's spaces.

    Args:
        parts: To add to bundled spaces, start from theirs, as in `[*FULL.of("tenant").parts, Mine()]`.

    Returns:
        Spaces whose action is a `Box` if any part's is, and otherwise a `MultiDiscrete`.

    Raises:
        InputError: If there are no parts.
    """
    if not parts:
        raise InputError("spaces need at least one part")
    return PartSpaces(parts)
