"""Where each part's slots lie in an observation and an action, as arrays, and the masks that follow from that."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_env.spaces.declaring import Spaces
from market_env.spaces.dials import SlotPart, parts_of
from market_env.spaces.gym import observation_fields, part_spans
from market_env.spaces.roles import spaces_named

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class SlotLayout:
    """One part with slots. Its dials are numbers, which are continuous, or switches, which have choices."""

    part: SlotPart
    first_field: int
    first_dial: int
    seat_fields: Positions  # those of the whole observation that are in no slot, which every slot's network reads
    field_names: list[str]
    numbers: Positions  # among a slot's dials
    switches: Positions
    gates: Positions  # by switch and choice, the field that allows it
    is_choice: NDArray[np.bool_]  # false where a switch has fewer choices than the most
    choice_values: NDArray[np.float32]  # the number in an action that picks each
    number_gates: Positions  # by number, the field that makes it matter
    number_switches: Positions  # and the switch that must be past its first choice, or -1

    def slots_of(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        """By observation, slot and field."""
        end = self.first_field + self.part.slots * self.part.slot_fields
        return observations[:, self.first_field : end].reshape(len(observations), self.part.slots, -1)

    def dials_of(self, actions: NDArray[Any]) -> NDArray[Any]:
        """By action, slot and dial. It is a view, so writing to it changes the actions."""
        end = self.first_dial + self.part.slots * len(self.part.dials)
        return actions[:, self.first_dial : end].reshape(len(actions), self.part.slots, -1)


def _slot_layout(
    part: SlotPart, first_field: int, first_dial: int, seat_fields: Positions, names: list[str]
) -> SlotLayout:
    fields = [name.partition(".")[2] for name in names[first_field : first_field + part.slot_fields]]
    switches = [dial for dial in part.dials if dial.choices]
    numbers = [dial for dial in part.dials if not dial.choices]
    shape = len(switches), max((len(dial.choices) for dial in switches), default=1)
    gates = np.zeros(shape, np.int64)
    is_choice = np.zeros(shape, bool)
    choice_values = np.zeros(shape, np.float32)
    for row, dial in enumerate(switches):
        count = len(dial.choices)
        gates[row, 1:count] = [fields.index(gate) for gate in dial.gates]
        is_choice[row, :count] = True
        choice_values[row, :count] = [dial.value_of(float(choice)) for choice in range(count)]
    switch_names = [dial.name for dial in switches]
    return SlotLayout(
        part=part,
        first_field=first_field,
        first_dial=first_dial,
        seat_fields=seat_fields,
        field_names=fields,
        numbers=np.array([part.dials.index(dial) for dial in numbers], np.int64),
        switches=np.array([part.dials.index(dial) for dial in switches], np.int64),
        gates=gates,
        is_choice=is_choice,
        choice_values=choice_values,
        number_gates=np.array([fields.index(dial.gates[0]) if dial.gates else 0 for dial in numbers], np.int64),
        number_switches=np.array(
            [switch_names.index(dial.switch) if dial.switch else -1 for dial in numbers], np.int64
        ),
    )


@lru_cache(maxsize=32)
def layout_of(role: str, spaces: Spaces) -> list[SlotLayout]:
    """For each part that has slots of dials. Empty for spaces that have none."""
    names = [name for name, _ in observation_fields(role, spaces)]
    parts = parts_of(spaces.of(role))
    spans = part_spans(role, spaces)
    plain = [span for part, span in zip(parts, spans) if not isinstance(part, SlotPart) and not part.edges]
    seat_fields = np.array([field for span in plain for field in span], np.int64)
    layouts = []
    first_dial = 0
    for part, span in zip(parts, spans):
        if isinstance(part, SlotPart):
            layouts.append(_slot_layout(part, span.start, first_dial, seat_fields, names))
        first_dial += len(part.heads)
    return layouts


@lru_cache(maxsize=32)
def gate_fields(role: str, spaces: Spaces) -> list[int]:
    """For each head, the field that is not 0 when it can change anything, or -1 if it always can."""
    role_spaces = spaces.of(role)
    names = [name for name, _ in observation_fields(role, spaces)]
    gates: list[int] = []
    groups: list[Any] = parts_of(role_spaces) or [role_spaces]
    for group, span in zip(groups, part_spans(role, spaces) or [range(len(names))]):
        for index, head in enumerate(group.heads):
            from_end = len(group.heads) - index
            if head.gate and head.gate in names:
                gates.append(names.index(head.gate))
            elif from_end <= group.slots:  # a slot's first field says whether it is filled
                gates.append(span.stop - from_end * group.slot_fields)
            else:
                gates.append(-1)
    return gates


@lru_cache(maxsize=32)
def mask_fields(role: str, spaces: Spaces) -> Positions:
    """For each place in a mask, the field that is not 0 when it is allowed, or -1 where it always is."""
    role_spaces = spaces.of(role)
    if role_spaces.continuous:
        return np.array(gate_fields(role, spaces))
    names = [name for name, _ in observation_fields(role, spaces)]
    never_masked = [head for part in parts_of(role_spaces) if part.empty_slots_act for head in part.heads]
    fields: list[int] = []
    for head, gate in zip(role_spaces.heads, gate_fields(role, spaces)):
        if head in never_masked:
            fields += [-1] * len(head.choices)
        elif head.choice_gates:
            fields += [-1, *(names.index(name) for name in head.choice_gates)]
        else:
            fields += [-1 if position == head.default else gate for position in range(len(head.choices))]
    return np.array(fields)


def action_mask(role: str, spaces: str | Spaces, observations: Any) -> NDArray[np.bool_]:
    """What can be done. In all spaces, what is masked changes nothing.

    Args:
        role: Such as "tenant".
        spaces: Their name, or the spaces themselves.
        observations: One observation, or a batch of them.

    Returns:
        For a `Box`, a place for each number, true if it can change anything. For a discrete action, a place for each
        choice of each head, one head after another. A head's default is always allowed.

    Raises:
        InputError: For an unknown role or spaces.
    """
    fields = mask_fields(role, spaces_named(spaces))
    mask: NDArray[np.bool_] = (np.asarray(observations)[..., fields] != 0) | (fields < 0)
    return mask
