"""The policy and value networks, written once for both NumPy and torch arrays.

One small network is shared by all job (or node) slots, and gives each a bell curve over choices that are numbers, or a
logit for each of other choices. Where the spaces have edges, each slot also hears from its parents and its children,
twice. Heads that can change nothing, such as an empty slot's, are pinned to their default and add no noise to training.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_env.spaces.declaring import EDGE_STEP, Head, RoleSpaces, Spaces
from market_env.spaces.gym import observation_fields
from market_env.spaces.layout import gate_fields
from market_env.spaces.parts.service import HAS_SERVICE
from market_env.spaces.roles import live_heads, spaces_named
from scenarios.errors import InputError, unknown

Weights = dict[str, NDArray[np.float32]]
WIDTH = 64
SLOT_WIDTH = 32
HOPS = 2
CERTAIN = 40.0  # a logit gap that is never sampled across
ILLEGAL = -1e4
FIXED = "fixed."  # the prefix of arrays that are not trained
# The default's lead in logits at the start. A tenant explores through its slots, and a stray lease or reload would
# drown what they teach; a head with a gate seldom has its turn, and must make the most of it.
TENANT_LEAD = 5.5
USUAL_LEAD = 3.0
GATED_LEAD = 1.0


class _Builder:
    """Draws a new network's weights, a layer at a time."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.weights: dict[str, Any] = {}

    def add_layer(self, name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        """A dense layer, whose outputs start with about `gain` times the spread of its inputs."""
        self.weights[f"{name}.w"] = self.rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
        self.weights[f"{name}.b"] = np.zeros(outputs)

    def add_trunks(self, spaces: RoleSpaces, seat_fields: int) -> None:
        """The policy's and the critic's shared shape: a layer for each slot, then two for the whole seat."""
        for net in ("policy", "value"):
            inputs = seat_fields
            if spaces.slots:
                self.add_layer(f"{net}.slot", spaces.slot_fields, SLOT_WIDTH)
                inputs += SLOT_WIDTH
            self.add_layer(f"{net}.first", inputs, WIDTH)
            self.add_layer(f"{net}.second", WIDTH, WIDTH)
        self.add_layer("value.out", WIDTH, 1, 0.1)

    def add_seat_heads(self, role: str, heads: list[Head], first_choices: list[int], most_choices: int) -> None:
        """A logit for each choice of the heads that belong to no slot, with the first choice in the lead."""
        self.add_layer("policy.out", WIDTH, len(heads) * most_choices, 0.01)
        usual_lead = TENANT_LEAD if role == "tenant" else USUAL_LEAD
        for index, head in enumerate(heads):
            lead = GATED_LEAD if head.gate not in ("", HAS_SERVICE) else usual_lead
            self.weights["policy.out.b"][index * most_choices + first_choices[index]] = lead

    def add_slot_heads(self, head: Head, first_choice: int, most_choices: int) -> None:
        """One network for every slot's head: a bell curve over choices that are numbers, or else logits."""
        self.add_layer("policy.context", WIDTH, SLOT_WIDTH, 0.5)
        self.add_layer("policy.mix", SLOT_WIDTH, SLOT_WIDTH)
        if all(isinstance(choice, int | float) for choice in head.choices):
            self.add_layer("policy.centre", SLOT_WIDTH, 1, 0.01)
            self.weights["policy.log_std"] = np.log([len(head.choices) / 8])
            self.weights[f"{FIXED}steps"] = np.arange(most_choices) - first_choice
        else:
            self.add_layer("policy.choice", SLOT_WIDTH, most_choices, 0.01)
            self.weights["policy.choice.b"][first_choice] = GATED_LEAD

    def add_messages(self, spaces: RoleSpaces) -> None:
        """The weights by which a slot hears its parents and its children."""
        for hop in range(HOPS):
            spread = 0.5 / np.sqrt(2 * SLOT_WIDTH)
            self.weights[f"policy.hop{hop}.w"] = self.rng.normal(0, spread, (2 * SLOT_WIDTH, SLOT_WIDTH))
        slot_numbers = EDGE_STEP * np.arange(1, spaces.slots + 1)
        self.weights[f"{FIXED}slot_numbers"] = np.tile(slot_numbers, (2 * spaces.edges, 1))

    def add_pins(self, spaces: RoleSpaces, gates: Any, first_choices: list[int], hold: Collection[str]) -> None:
        """When each head is live, and the choice that it is pinned to when it is not."""
        is_learned = np.array([head.name not in hold for head in spaces.heads])
        pinned_choices = np.where(is_learned, [head.default for head in spaces.heads], first_choices)
        self.weights[f"{FIXED}gates"] = is_learned * gates
        self.weights[f"{FIXED}ungated"] = is_learned * (1 - gates.sum(axis=0))
        self.weights[f"{FIXED}pinned"] = CERTAIN * np.eye(max(spaces.sizes))[pinned_choices]
        self.weights[f"{FIXED}illegal"] = padding(spaces.sizes)[1]


def first_weights(
    role: str,
    seed: int,
    spaces: str | Spaces = "flat",
    start: Mapping[str, int] | None = None,
    hold: Collection[str] = (),
) -> Weights:
    """A network that starts out playing `start`, or else each head's default, and explores in all but `hold`."""
    role_spaces = spaces_named(spaces).of(role)
    fields = [name for name, _ in observation_fields(role, spaces)]
    heads = role_spaces.heads
    first_choices = [(start or {}).get(head.name, head.default) for head in heads]
    seat_heads = len(heads) - role_spaces.slots
    most_choices = max(role_spaces.sizes)

    builder = _Builder(seed)
    builder.add_trunks(role_spaces, len(fields) - role_spaces.slots * role_spaces.slot_fields - 2 * role_spaces.edges)
    builder.add_seat_heads(role, heads[:seat_heads], first_choices, most_choices)
    if role_spaces.slots:
        builder.add_slot_heads(heads[-1], round(np.mean(first_choices[seat_heads:])), most_choices)
    if role_spaces.edges:
        builder.add_messages(role_spaces)
    builder.add_pins(role_spaces, _gates(role, spaces_named(spaces), fields), first_choices, hold)
    return {name: np.ascontiguousarray(array, np.float32) for name, array in builder.weights.items()}


def check_start(start: Mapping[str, int], hold: Collection[str], roles: list[RoleSpaces]) -> None:
    """Raises for a head that no role has, or a choice that its head lacks."""
    heads = [head for role_spaces in roles for head in role_spaces.heads]
    names = [head.name for head in heads]
    for name in [*start, *hold]:
        if name not in names:
            raise InputError(unknown("head", name, names))
    for head in heads:
        if not 0 <= start.get(head.name, 0) < len(head.choices):
            raise InputError(f"start.{head.name} must be from 0 to {len(head.choices) - 1}, got {start[head.name]}")


def _gates(role: str, spaces: Spaces, fields: list[str]) -> NDArray[np.float64]:
    """By field and head: 1 where that field, which is 0 or 1, says whether the head matters."""
    role_spaces = spaces.of(role)
    gates = np.zeros((len(fields), len(role_spaces.heads)))
    for head, (gate, needs_no_service) in enumerate(zip(gate_fields(role, spaces), live_heads(role_spaces, False))):
        if gate >= 0:
            gates[gate if needs_no_service else fields.index("service.deployed"), head] = 1
    return gates


def padding(sizes: list[int]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """To lay RLlib's one row of logits out by head and choice: where each comes from, and what to add to it."""
    choices = np.arange(max(sizes))
    counts = np.array(sizes)[:, None]
    return counts.cumsum(0) - counts + np.minimum(choices, counts - 1), np.float32(ILLEGAL) * (choices >= counts)


def _dense(weights: Mapping[str, Any], name: str, inputs: Any) -> Any:
    return inputs @ weights[f"{name}.w"] + weights[f"{name}.b"]


def _pass_messages(weights: Mapping[str, Any], slots: Any, edge_fields: Any, xp: Any) -> Any:
    """Each slot's features, after it has heard from its parents and its children."""
    slot_numbers = edge_fields[:, :, None]
    is_edge = slot_numbers.clip(0, EDGE_STEP) / EDGE_STEP  # 0 for padding; it also makes the next line's result floats
    ends = (slot_numbers == weights[f"{FIXED}slot_numbers"]) * is_edge  # by observation, end of an edge and slot
    parents = ends[:, ::2]
    children = ends[:, 1::2]
    parent_to_child = parents.swapaxes(1, 2) @ children
    for hop in range(HOPS):
        # Sums, not means, so that a job can tell how many others its child also waits for.
        from_children = parent_to_child @ slots
        from_parents = parent_to_child.swapaxes(1, 2) @ slots
        heard = xp.concatenate([from_children, from_parents], 2) / 2
        slots = slots + xp.tanh(heard @ weights[f"policy.hop{hop}.w"])
    return slots


def _trunk(weights: Mapping[str, Any], net: str, observations: Any, xp: Any) -> tuple[Any, Any]:
    """The seat's features, and each slot's, or None without slots."""
    inputs, slots = observations, None
    if f"{net}.slot.w" in weights:
        inputs, slots = _read_slots(weights, net, observations, xp)
    hidden = xp.tanh(_dense(weights, f"{net}.first", inputs))
    return xp.tanh(_dense(weights, f"{net}.second", hidden)), slots


def _read_slots(weights: Mapping[str, Any], net: str, observations: Any, xp: Any) -> tuple[Any, Any]:
    """The seat's own fields with the slots' pooled features after them, and each slot's features."""
    # A file holds only arrays, so the layout of an observation is read from their shapes.
    heads, most_choices = weights[f"{FIXED}illegal"].shape
    slot_count = heads - weights["policy.out.b"].shape[0] // most_choices
    slot_fields = weights[f"{net}.slot.w"].shape[0]
    edges_from = weights[f"{net}.first.w"].shape[0] - SLOT_WIDTH
    slots_from = observations.shape[1] - slot_count * slot_fields

    by_slot = observations[:, slots_from:].reshape(-1, slot_count, slot_fields)
    is_filled = by_slot[:, :, :1]
    slots = xp.tanh(_dense(weights, f"{net}.slot", by_slot)) * is_filled
    pooled = slots.sum(1) / (slot_count / 2)
    if f"{net}.hop0.w" in weights:
        slots = _pass_messages(weights, slots, observations[:, edges_from:slots_from], xp)
    return xp.concatenate([observations[:, :edges_from], pooled], 1), slots


def _slot_logits(weights: Mapping[str, Any], mixed: Any, xp: Any) -> Any:
    if "policy.choice.w" in weights:
        return _dense(weights, "policy.choice", mixed)
    steps = weights[f"{FIXED}steps"]  # each choice's distance from the one that training started at
    centre = len(steps) / 3 * _dense(weights, "policy.centre", mixed)
    spreads_away = (steps - centre) * xp.exp(-weights["policy.log_std"])
    return -0.5 * spreads_away * spreads_away


def logits(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    """By observation, head and choice. `xp` is numpy or torch, whichever the arrays belong to."""
    features, slots = _trunk(weights, "policy", observations, xp)
    illegal = weights[f"{FIXED}illegal"]
    scores = _dense(weights, "policy.out", features).reshape(len(observations), -1, illegal.shape[1])
    if slots is not None:
        context = _dense(weights, "policy.context", features)[:, None]
        mixed = xp.tanh(_dense(weights, "policy.mix", slots) + context)
        scores = xp.concatenate([scores, _slot_logits(weights, mixed, xp)], 1)
    is_live = (observations @ weights[f"{FIXED}gates"] + weights[f"{FIXED}ungated"])[:, :, None]
    return is_live * scores + ((1 - is_live) * weights[f"{FIXED}pinned"] + illegal)


def values(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    """The critic's estimate for each observation."""
    features, _ = _trunk(weights, "value", observations, xp)
    return _dense(weights, "value.out", features)[:, 0]


ACTIVATIONS: dict[str, Any] = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "SiLU": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "Identity": lambda x: x,
}


def is_mlp(weights: Weights) -> bool:
    """Whether it is a plain stack of layers, as `export` stores one: `mlp.N.ACTIVATION.w` and `.b`."""
    return any(name.startswith("mlp.") for name in weights)


def mlp_outputs(weights: Weights, observations: NDArray[np.float32]) -> Any:
    """Of such a stack, after the normaliser that it was trained with, if it had one."""
    if "normaliser.mean" in weights:
        limit = weights["normaliser.clip"]
        observations = ((observations - weights["normaliser.mean"]) / weights["normaliser.spread"]).clip(-limit, limit)
    layers = {name[:-2] for name in weights if name.startswith("mlp.")}
    for name in sorted(layers, key=lambda name: int(name.split(".")[1])):
        observations = ACTIVATIONS[name.split(".")[2]](_dense(weights, name, observations))
    return observations


def mlp_logits(weights: Weights, observations: NDArray[np.float32], sizes: list[int]) -> Any:
    """Those outputs, by observation, head and choice."""
    positions, illegal = padding(sizes)
    return mlp_outputs(weights, observations)[:, positions] + illegal
