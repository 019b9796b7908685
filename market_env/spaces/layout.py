"""Where each panel lies in an observation and an action, as arrays, and the masks that follow from that."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_env.spaces.declaring import Spaces
from market_env.spaces.dials import DialSpaces, Panel
from market_env.spaces.gym import observation_fields
from market_env.spaces.roles import spaces_named

Positions = NDArray[np.int64]


@dataclass(frozen=True)
class PanelLayout:
    """One panel. A slot's dials are of two kinds: numbers, which are continuous, and switches, which have choices."""

    panel: Panel
    first_field: int
    first_dial: int
    field_names: list[str]
    numbers: Positions  # among a slot's dials
    switches: Positions
    gates: Positions  # by switch and choice, the field that allows it
    is_choice: NDArray[np.bool_]  # false where a switch has fewer choices than the most
    choice_turns: NDArray[np.float32]  # the number in an action that picks each
    number_gates: Positions  # by number, the field that makes it matter
    number_switches: Positions  # and the switch that must be past its first choice, or -1

    def slots_of(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        """By observation, slot and field."""
        end = self.first_field + self.panel.slots * self.panel.fields
        return observations[:, self.first_field : end].reshape(len(observations), self.panel.slots, -1)

    def dials_of(self, actions: NDArray[Any]) -> NDArray[Any]:
        """By action, slot and dial. It is a view, so writing to it changes the actions."""
        end = self.first_dial + self.panel.slots * len(self.panel.dials)
        return actions[:, self.first_dial : end].reshape(len(actions), self.panel.slots, -1)


def _panel_layout(panel: Panel, first_field: int, first_dial: int, names: list[str]) -> PanelLayout:
    fields = [name.partition(".")[2] for name in names[first_field : first_field + panel.fields]]
    switches = [dial for dial in panel.dials if dial.choices]
    numbers = [dial for dial in panel.dials if not dial.choices]
    shape = len(switches), max(len(dial.choices) for dial in switches)
    gates = np.zeros(shape, np.int64)
    is_choice = np.zeros(shape, bool)
    choice_turns = np.zeros(shape, np.float32)
    for row, dial in enumerate(switches):
        count = len(dial.choices)
        gates[row, 1:count] = [fields.index(gate) for gate in dial.gates]
        is_choice[row, :count] = True
        choice_turns[row, :count] = [dial.turn(float(choice)) for choice in range(count)]
    switch_names = [dial.name for dial in switches]
    return PanelLayout(
        panel=panel,
        first_field=first_field,
        first_dial=first_dial,
        field_names=fields,
        numbers=np.array([panel.dials.index(dial) for dial in numbers], np.int64),
        switches=np.array([panel.dials.index(dial) for dial in switches], np.int64),
        gates=gates,
        is_choice=is_choice,
        choice_turns=choice_turns,
        number_gates=np.array([fields.index(dial.gates[0]) if dial.gates else 0 for dial in numbers], np.int64),
        number_switches=np.array(
            [switch_names.index(dial.switch) if dial.switch else -1 for dial in numbers], np.int64
        ),
    )


@lru_cache(maxsize=32)
def layout_of(role: str, spaces: Spaces) -> list[PanelLayout]:
    """Empty for spaces that have no panels."""
    role_spaces = spaces.of(role)
    if not isinstance(role_spaces, DialSpaces):
        return []
    names = [name for name, _ in observation_fields(role, spaces)]
    first_field = next(at for at, name in enumerate(names) if name.startswith(f"{role_spaces.panels[0].name}_0."))
    first_dial = 0
    layouts = []
    for panel in role_spaces.panels:
        layouts.append(_panel_layout(panel, first_field, first_dial, names))
        first_field += panel.slots * panel.fields
        first_dial += panel.slots * len(panel.dials)
    return layouts


@lru_cache(maxsize=32)
def mask_fields(role: str, spaces: Spaces) -> Positions:
    """For each place in a mask, the field that is positive when it is allowed, or -1 where it always is."""
    role_spaces = spaces.of(role)
    layouts = layout_of(role, spaces)
    if not layouts:
        return np.full(sum(role_spaces.sizes), -1)
    fields: list[int] = []
    for layout in layouts:
        for slot in range(layout.panel.slots):
            first = layout.first_field + slot * layout.panel.fields
            for dial in layout.panel.dials:
                gates = [first + layout.field_names.index(gate) for gate in dial.gates]
                live = first if dial.choices or not gates else gates[0]
                if role_spaces.continuous:
                    fields.append(live)
                elif dial.choices:
                    fields += [-1, *gates]
                else:
                    head = dial.head("")
                    fields += [-1 if level == head.default else live for level in range(len(head.choices))]
    return np.array(fields)


def action_mask(role: str, spaces: str | Spaces, observations: Any) -> NDArray[np.bool_]:
    """What can be done, read from one observation or a batch of them.

    For a continuous action it has a place for each dial, true if it can change anything. For a discrete one it has
    a place for each choice of each head, one head after another, and every head has at least one that is allowed.
    """
    fields = mask_fields(role, spaces_named(spaces))
    mask: NDArray[np.bool_] = (np.asarray(observations)[..., fields] > 0) | (fields < 0)
    return mask
