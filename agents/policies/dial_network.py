"""The network for spaces of dials, written once for both NumPy and torch arrays.

Each part has one small network, shared by its slots. It reads a slot's fields and the seat's, and gives a mean for
each number and a logit for each choice. Only the slots that can change anything are computed: these are the rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.policies.network import ILLEGAL, Weights
from market_env.spaces.declaring import Spaces
from market_env.spaces.layout import SlotLayout, layout_of

Rows = dict[str, Any]  # "seat" by observation, and for each part NAME, "NAME.rows", "NAME.owner" and "NAME.slot"

WIDTH = 64
TRADING_WIDTH = 24  # of the parts that a tenant seldom uses
MEMORY_WIDTH = 16
FIRST_STD = 0.12  # of a number's noise, where a dial runs from -1 to 1
# The first choice's lead in logits at the start. A stray block would drown all that a tenant's jobs can teach it.
LEADS = {"job": 3.0, "node": 1.0, "books": 1.5, "window": 6.0, "serving": 6.0}
USUAL_LEAD = 4.0
TENANT_TRADING_LEAD = 10.0
TRADING_PARTS = ("pool", "window", "desk")
NODE_STAKE = 0.5  # dollars: about what its settings can add or lose before its heat is gone


def rows_of(layouts: list[SlotLayout], observations: NDArray[np.float32]) -> Rows:
    """The seat's own fields gain the mean row of each part that has several slots."""
    rows: Rows = {}
    seat = [observations[:, layouts[0].seat_fields]]
    for layout in layouts:
        slots = layout.slots_of(observations)
        is_live = slots[:, :, 0] > 0
        owner, slot = is_live.nonzero()
        name = layout.part.name
        rows |= {f"{name}.rows": slots[owner, slot], f"{name}.owner": owner, f"{name}.slot": slot}
        if layout.part.slots > 1:
            weights = is_live / np.maximum(is_live.sum(1, keepdims=True), 1)
            seat.append((weights[:, None].astype(np.float32) @ slots)[:, 0])
    rows["seat"] = np.concatenate(seat, 1)
    return rows


def first_weights(
    role: str, seed: int, spaces: Spaces, memory: bool = False, state_fields: int = 0, first_std: float = FIRST_STD
) -> Weights:
    """A network that starts with each number at its middle and each switch at its first choice.

    `state_fields` is the size of the global state, if the critic is to see it.
    """
    rng = np.random.default_rng(seed)
    layouts = layout_of(role, spaces)
    weights: dict[str, Any] = {}

    def add(name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        weights[f"{name}.w"] = rng.normal(0, gain / np.sqrt(max(inputs, 1)), (inputs, outputs))
        weights[f"{name}.b"] = np.zeros(outputs)

    seat_fields = len(layouts[0].seat_fields) + sum(
        layout.part.slot_fields for layout in layouts if layout.part.slots > 1
    )
    critic_fields = seat_fields + state_fields
    if memory:
        add("policy.memory.gates", seat_fields + MEMORY_WIDTH, 2 * MEMORY_WIDTH)
        add("policy.memory.new", seat_fields + MEMORY_WIDTH, MEMORY_WIDTH)
        seat_fields += MEMORY_WIDTH
    for layout in layouts:
        name = layout.part.name
        seldom_used = role == "tenant" and name in TRADING_PARTS
        width = TRADING_WIDTH if seldom_used else WIDTH
        outputs = len(layout.numbers) + layout.gates.size
        add(f"policy.{name}.slot", layout.part.slot_fields, width)
        add(f"policy.{name}.seat", seat_fields, width, 0.5)
        add(f"policy.{name}.mix", width, width)
        add(f"policy.{name}.out", width, outputs, 0.01)
        add(f"policy.{name}.direct", layout.part.slot_fields, outputs, 0.0)
        lead = TENANT_TRADING_LEAD if seldom_used else LEADS.get(name, USUAL_LEAD)
        weights[f"policy.{name}.out.b"][len(layout.numbers) :: layout.gates.shape[1]] = lead
        weights[f"policy.{name}.log_std"] = np.full(max(len(layout.numbers), 1), np.log(first_std))
        if layout.part.credited:
            add(f"value.{name}.slot", layout.part.slot_fields, WIDTH)
            add(f"value.{name}.seat", critic_fields, WIDTH, 0.5)
            add(f"value.{name}.mix", WIDTH, WIDTH)
            add(f"value.{name}.out", WIDTH, 1, 0.1)
    add("value.first", critic_fields, WIDTH)
    add("value.second", WIDTH, WIDTH)
    add("value.out", WIDTH, 1, 0.1)
    return {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}


def _dense(weights: Mapping[str, Any], name: str, inputs: Any) -> Any:
    return inputs @ weights[f"{name}.w"] + weights[f"{name}.b"]


def has_memory(weights: Mapping[str, Any]) -> bool:
    """Whether it is recurrent."""
    return "policy.memory.new.w" in weights


def remember(weights: Mapping[str, Any], seat: Any, memory: Any, xp: Any = np) -> Any:
    """One step of a gated recurrent unit."""
    gates = (1 + xp.tanh(_dense(weights, "policy.memory.gates", xp.concatenate([seat, memory], 1)) / 2)) / 2
    kept, consulted = gates[:, :MEMORY_WIDTH], gates[:, MEMORY_WIDTH:]
    new = xp.tanh(_dense(weights, "policy.memory.new", xp.concatenate([seat, consulted * memory], 1)))
    return kept * memory + (1 - kept) * new


def _hidden(weights: Mapping[str, Any], net: str, slots: Any, seat: Any, owner: Any, xp: Any) -> Any:
    first = xp.tanh(_dense(weights, f"{net}.slot", slots) + _dense(weights, f"{net}.seat", seat)[owner])
    return xp.tanh(_dense(weights, f"{net}.mix", first))


def outputs(weights: Mapping[str, Any], layout: SlotLayout, rows: Rows, seat: Any, xp: Any = np) -> tuple[Any, Any]:
    """Means by row and number, and logits by row, switch and choice, with the choices that are not allowed masked."""
    name = layout.part.name
    slots = rows[f"{name}.rows"]
    hidden = _hidden(weights, f"policy.{name}", slots, seat, rows[f"{name}.owner"], xp)
    out = _dense(weights, f"policy.{name}.out", hidden) + _dense(weights, f"policy.{name}.direct", slots)
    numbers = len(layout.numbers)
    allowed = (slots[:, xp.asarray(layout.gates)] > 0) & xp.asarray(layout.is_choice)
    return out[:, :numbers], xp.where(allowed, out[:, numbers:].reshape(allowed.shape), ILLEGAL)


def slot_values(weights: Mapping[str, Any], name: str, rows: Rows, xp: Any = np) -> Any:
    """The critic's estimate for each row of a credited part, in units of `stakes`."""
    hidden = _hidden(weights, f"value.{name}", rows[f"{name}.rows"], rows["critic"], rows[f"{name}.owner"], xp)
    return _dense(weights, f"value.{name}.out", hidden)[:, 0]


def stakes(layout: SlotLayout, slots: NDArray[np.float32]) -> NDArray[np.float32]:
    """Dollars that hang on each row. Workflows differ a hundredfold, so the critic predicts a share of this."""
    if "stake" not in layout.field_names:
        return np.full(len(slots), NODE_STAKE, np.float32)
    dollars: NDArray[np.float32] = np.exp(2 * slots[:, layout.field_names.index("stake")])
    return dollars


def seat_values(weights: Mapping[str, Any], rows: Rows, xp: Any = np) -> Any:
    """The critic's estimate of the seat's whole reward to come."""
    hidden = xp.tanh(_dense(weights, "value.first", rows["critic"]))
    return _dense(weights, "value.out", xp.tanh(_dense(weights, "value.second", hidden)))[:, 0]


def write_action(layout: SlotLayout, actions: Any, rows: Rows, numbers: Any, choices: Any) -> None:
    """Put the rows' numbers and choices into continuous actions."""
    name = layout.part.name
    owner, slot = rows[f"{name}.owner"][:, None], rows[f"{name}.slot"][:, None]
    dials = layout.dials_of(actions)
    dials[owner, slot, layout.numbers] = numbers.clip(-1, 1)
    dials[owner, slot, layout.switches] = layout.choice_values[np.arange(len(layout.switches)), choices]


def with_memory(weights: Weights, seat: Any, memory: Any) -> tuple[Any, Any]:
    """What the parts read of the seat, and the memory for the next tick. `memory` is None at first."""
    if not has_memory(weights):
        return seat, None
    before = np.zeros((len(seat), MEMORY_WIDTH), np.float32) if memory is None else memory
    after = remember(weights, seat, before)
    return np.concatenate([seat, after], 1), after


def likeliest_actions(
    weights: Weights, layouts: list[SlotLayout], observations: NDArray[np.float32], memory: Any = None
) -> tuple[NDArray[np.float32], Any]:
    """A continuous action for each observation, and the memory for the next tick."""
    rows = rows_of(layouts, observations)
    seat, memory = with_memory(weights, rows["seat"], memory)
    last = layouts[-1]
    actions = np.zeros((len(observations), last.first_dial + last.part.slots * len(last.part.dials)), np.float32)
    for layout in layouts:
        if len(rows[f"{layout.part.name}.rows"]):
            means, logits = outputs(weights, layout, rows, seat)
            write_action(layout, actions, rows, means, logits.argmax(2))
    return actions, memory
