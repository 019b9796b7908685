"""A role's spaces as a list of parts. A part declares its fields, its heads and the orders that it gives."""

from collections.abc import Sequence
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.orders import Order
from market_env.spaces.declaring import Features, Head, RoleSpaces
from market_env.views.market import View
from scenarios.errors import InputError

# Parts decide in the order of their list, except that these turns come before and after the rest.
EARLY: Final = -1
LATE: Final = 1


class Draft:
    """One tick's orders as the parts add to them, and what earlier parts leave for later ones."""

    def __init__(self) -> None:
        self.orders: list[Order] = []
        # Bids for each class of job, over its value per GPU-hour.
        self.running_multiple = 1.0
        self.urgent_multiple = 1.0
        self.other_multiple = 1.0
        self.uses_cloud = False  # for jobs, within the next two limits
        self.burst = 0.0
        self.thrift = 0.0
        self.backs_service = False  # with the cloud
        self.service_dollars = 0.0  # the most that the service's bid could cost
        self.hosted_share = 0.0  # of an organisation's traffic
        self.allowances_set = False


@mypyc_attr(allow_interpreted_subclasses=True, serializable=True)
class Part:
    """Subclass it, and write `observe`, `decide` or both.

    With `slots`, its fields end in so many like groups, as `RoleSpaces` describes, and it must be the last part.
    """

    def __init__(
        self, heads: Sequence[Head] = (), slots: int = 0, slot_fields: int = 0, edges: int = 0, turn: int = 0
    ) -> None:
        self.heads = list(heads)
        self.slots = slots
        self.slot_fields = slot_fields
        self.edges = edges
        self.turn = turn

    def observe(self, features: Features, view: View) -> None:
        """Put its fields: the same number for any view."""

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Add its orders to the draft. `choices` has a position for each of its own heads."""


@mypyc_attr(serializable=True)
class _Assembly:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.observing = [part for part in parts if type(part).observe is not Part.observe]
        self.deciding: list[tuple[Part, int, int]] = []  # with the span of the action that is each one's
        first_head = 0
        for part in parts:
            if type(part).decide is not Part.decide:
                self.deciding.append((part, first_head, first_head + len(part.heads)))
            first_head += len(part.heads)
        self.deciding.sort(key=lambda placed: placed[0].turn)

    def encode(self, features: Features, view: View) -> None:
        """Every part's fields, in order."""
        for part in self.observing:
            part.observe(features, view)

    def decode(self, view: View, action: list[int]) -> list[Order]:
        """Every part's orders."""
        draft = Draft()
        for part, first_head, end_head in self.deciding:
            part.decide(view, action[first_head:end_head], draft)
        return draft.orders


def from_parts(parts: Sequence[Part]) -> RoleSpaces:
    """Spaces whose fields and heads are those of the parts, in their order."""
    if not parts or any(part.slots for part in parts[:-1]):
        raise InputError("spaces need at least one part, and only the last may have slots")
    assembly = _Assembly(parts)
    last = parts[-1]
    heads = [head for part in parts for head in part.heads]
    return RoleSpaces(assembly.encode, assembly.decode, heads, last.slots, last.slot_fields, last.edges)
