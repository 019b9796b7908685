"""Parts with a slot for each job, window, pool, team or node, and dials to set in each."""

import math
from collections.abc import Sequence
from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.orders import Order
from market_env.spaces.assembling import Part, PartSpaces
from market_env.spaces.declaring import Features, Head, RoleSpaces
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.vectors import real_numbers

LEVELS: Final = 21  # of a continuous dial, in the discrete form
SWITCH_AT: Final = 0.5  # a dial with choices is at its first below this, so that an action of zeros is a plain one
UNUSED: Final = math.nan  # a setting that makes no difference
Credit = list[tuple[int, float, float]]  # a key, the dollars that it earned and those that it paid


@mypyc_attr(serializable=True)
class Dial:
    """One number of an action, from -1 to 1. It picks one of `choices`, or else a value from `low` to `high`.

    `gates` names, for each choice after the first, a field of the slot that is 1 when it is allowed. A continuous dial
    counts only while its one gate, if it has one, is 1, and the dial named by `switch` is past its first choice.
    """

    def __init__(
        self,
        name: str,
        meaning: str,
        choices: tuple[str, ...] = (),
        gates: tuple[str, ...] = (),
        low: float = 0.0,
        high: float = 1.0,
        switch: str = "",
        levels: int = LEVELS,
    ) -> None:
        self.name = name
        self.meaning = meaning
        self.choices = choices
        self.gates = gates
        self.low = low
        self.high = high
        self.switch = switch
        self.levels = levels  # in the discrete form
        self.by_ratios = low > 0.0  # so that equal steps multiply a price equally

    def setting(self, value: float) -> float:
        """What a number of the action means: a choice's position, or a value."""
        count = len(self.choices)
        if count:
            if value < SWITCH_AT:
                return 0.0
            return float(min(1 + int((value - SWITCH_AT) / (1.0 - SWITCH_AT) * (count - 1)), count - 1))
        share = (min(max(value, -1.0), 1.0) + 1.0) / 2.0
        if self.by_ratios:
            return self.low * math.pow(self.high / self.low, share)
        return self.low + share * (self.high - self.low)

    def value_of(self, setting: float) -> float:
        """The number that gives this setting, or the nearest."""
        count = len(self.choices)
        if math.isnan(setting):
            return setting
        if count:
            return 0.0 if setting == 0.0 else SWITCH_AT + (1.0 - SWITCH_AT) * (setting - 0.5) / (count - 1)
        bounded = min(max(setting, self.low), self.high)
        if self.by_ratios:
            return 2.0 * math.log(bounded / self.low) / math.log(self.high / self.low) - 1.0
        return 2.0 * (bounded - self.low) / (self.high - self.low) - 1.0

    def head(self, prefix: str, filled_field: str, continuous: bool) -> Head:
        """Its head in the slot whose fields have this prefix."""
        gates = [prefix + gate for gate in self.gates]
        if self.choices:
            head = Head(prefix + self.name, self.meaning, self.choices, 0, prefix + filled_field, continuous)
            head.choice_gates = gates
            head.values = [self.value_of(float(position)) for position in range(len(self.choices))]
            return head
        values = [2.0 * level / (self.levels - 1) - 1.0 for level in range(self.levels)]
        settings = tuple([float(f"{self.setting(value):.3g}") for value in values])
        gate = gates[0] if gates else prefix + filled_field
        head = Head(prefix + self.name, self.meaning, settings, self.levels // 2, gate, continuous)
        head.values = values
        return head


@mypyc_attr(allow_interpreted_subclasses=True, serializable=True)
class SlotPart(Part):
    """A part of some like slots. Each has `slot_fields` fields, and the same dials.

    The first field is `filled_field`, which is 1 if the slot's dials can change anything. `continuous` chooses between
    a Box and so many levels for each dial. With `credited`, each slot has its own share of the reward.
    """

    def __init__(
        self,
        name: str,
        slots: int,
        slot_fields: int,
        dials: Sequence[Dial],
        continuous: bool,
        credited: bool = False,
        filled_field: str = "present",
    ) -> None:
        heads = [dial.head(f"{name}_{slot}.", filled_field, continuous) for slot in range(slots) for dial in dials]
        super().__init__(heads, slots, slot_fields)
        self.name = name
        self.dials = list(dials)
        self.credited = credited
        self.reads_values = True

    def count(self, draft: Draft) -> int:
        """How many slots are filled. It may be more than there are."""
        return 1

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Put a filled slot's fields."""

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """Act on a filled slot's settings, one for each dial."""

    def finish(self, draft: Draft) -> None:
        """Add any orders that depend on all its slots."""

    def imitate(self, draft: Draft, slot: int, orders: list[Order]) -> list[float]:
        """The settings that come nearest to giving these orders."""
        return [UNUSED] * len(self.dials)

    def key(self, draft: Draft, slot: int) -> int:
        """Whose share of the reward is this slot's. Slots may share one."""
        return slot

    def credit(self, after: View, job_dollars: list[tuple[str, int, int, int]]) -> Credit:
        """The shares of the tick that has just been played."""
        return []

    def filled(self, draft: Draft) -> int:
        """How many of its slots are in use."""
        return min(self.count(draft), self.slots)

    def acting(self, draft: Draft) -> int:
        """How many of the first slots have dials that can change anything."""
        return self.filled(draft)

    def keys(self, draft: Draft) -> list[int]:
        """For each slot, whose share of the reward is its own, or 0 if it is empty."""
        filled = self.filled(draft)
        return [self.key(draft, slot) for slot in range(filled)] + [0] * (self.slots - filled)

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """Each slot's fields, with zeros for those that are empty."""
        filled = self.slots if features.describing else self.filled(draft)
        for slot in range(filled):
            features.enter(self.name, slot)
            self.observe_slot(features, draft, 0 if features.describing else slot)
        features.blank((self.slots - filled) * self.slot_fields)

    def decide(self, view: View, choices: list[int], draft: Draft) -> None:
        """Each level stands for a value."""
        self.decide_values(draft, [head.values[choice] for head, choice in zip(self.heads, choices)])

    def decide_values(self, draft: Draft, values: list[float]) -> None:
        """Each filled slot's orders, and then those of `finish`."""
        self.decide_vector(draft, real_numbers(values))

    def decide_vector(self, draft: Draft, values: vec[float]) -> None:
        """As `decide_values`."""
        for slot in range(self.acting(draft)):
            settings = [0.0] * len(self.dials)
            for at, dial in enumerate(self.dials):
                settings[at] = dial.setting(values[slot * len(self.dials) + at])
            self.decide_slot(draft, slot, settings)
        self.finish(draft)


def parts_of(role_spaces: RoleSpaces) -> list[Part]:
    """Empty for spaces that were not made of parts."""
    return role_spaces.parts if isinstance(role_spaces, PartSpaces) else []


def nearest_values(role_spaces: RoleSpaces, view: View, orders: list[Order]) -> list[float]:
    """The continuous action that comes nearest to these orders, with NaN for the heads that make no difference."""
    draft = Draft(view)
    values: list[float] = []
    for part in parts_of(role_spaces):
        end = len(values) + len(part.heads)
        if isinstance(part, SlotPart):
            for slot in range(part.filled(draft)):
                values += [
                    dial.value_of(setting) for dial, setting in zip(part.dials, part.imitate(draft, slot, orders))
                ]
        values += [UNUSED] * (end - len(values))
    return values


def has_only_dials(role_spaces: RoleSpaces) -> bool:
    """Whether every head is a dial of some slot."""
    dials = sum([len(part.heads) for part in parts_of(role_spaces) if isinstance(part, SlotPart)])
    return dials == len(role_spaces.heads)
