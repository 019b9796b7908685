"""The policy and value networks, written once for both NumPy and torch arrays.

One small network is shared by all job (or node) slots, and gives each a bell curve over choices that are numbers, or a
logit for each of other choices. Where the spaces have edges, each slot also hears from its parents and its children,
twice. Heads that can change nothing, such as an empty slot's, are pinned to their default and add no noise to training.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_env.spaces.declaring import EDGE_STEP, RoleSpaces, Spaces
from market_env.spaces.gym import observation_fields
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
TENANT_LEAD, USUAL_LEAD, GATED_LEAD = 5.5, 3.0, 1.0


def first_weights(
    role: str,
    seed: int,
    spaces: str | Spaces = "flat",
    start: Mapping[str, int] | None = None,
    hold: Collection[str] = (),
) -> Weights:
    """A network that starts out playing `start`, or else each head's default, and explores in all but `hold`."""
    luck, own = np.random.default_rng(seed), spaces_named(spaces).of(role)
    names, heads = [name for name, _ in observation_fields(role, spaces)], own.heads
    common = len(names) - own.slots * own.slot_fields - 2 * own.edges
    most, plain = max(own.sizes), len(heads) - own.slots
    weights: dict[str, Any] = {}
    first = [(start or {}).get(head.name, head.default) for head in heads]

    def layer(name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        weights[f"{name}.w"] = luck.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
        weights[f"{name}.b"] = np.zeros(outputs)

    for net in ("policy", "value"):
        if own.slots:
            layer(f"{net}.slot", own.slot_fields, SLOT_WIDTH)
        layer(f"{net}.first", common + (SLOT_WIDTH if own.slots else 0), WIDTH)
        layer(f"{net}.second", WIDTH, WIDTH)
    layer("value.out", WIDTH, 1, 0.1)
    layer("policy.out", WIDTH, plain * most, 0.01)
    if own.slots:
        layer("policy.context", WIDTH, SLOT_WIDTH, 0.5)
        layer("policy.mix", SLOT_WIDTH, SLOT_WIDTH)
        usual = round(np.mean(first[plain:]))  # the slots share a network
        if all(isinstance(choice, int | float) for choice in heads[-1].choices):
            layer("policy.centre", SLOT_WIDTH, 1, 0.01)
            weights["policy.log_spread"] = np.log([len(heads[-1].choices) / 8])
            weights[f"{FIXED}steps"] = np.arange(most) - usual
        else:
            layer("policy.choice", SLOT_WIDTH, most, 0.01)
            weights["policy.choice.b"][usual] = GATED_LEAD
    if own.edges:
        for hop in range(HOPS):
            weights[f"policy.hop{hop}.w"] = luck.normal(0, 0.5 / np.sqrt(2 * SLOT_WIDTH), (2 * SLOT_WIDTH, SLOT_WIDTH))
        weights[f"{FIXED}slot_numbers"] = np.tile(EDGE_STEP * np.arange(1, own.slots + 1), (2 * own.edges, 1))
    leads = [GATED_LEAD if head.gate else TENANT_LEAD if role == "tenant" else USUAL_LEAD for head in heads[:plain]]
    weights["policy.out.b"] += (np.array(leads)[:, None] * np.eye(most)[first[:plain]]).ravel()
    gates, learned = _gates(own, names), np.array([head.name not in hold for head in heads])
    pinned = np.eye(most)[np.where(learned, [head.default for head in heads], first)]
    weights[f"{FIXED}gates"], weights[f"{FIXED}ungated"] = learned * gates, learned * (1 - gates.sum(axis=0))
    weights[f"{FIXED}pinned"], weights[f"{FIXED}illegal"] = CERTAIN * pinned, padding(own.sizes)[1]
    return {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}


def check_start(start: Mapping[str, int], hold: Collection[str], roles: list[RoleSpaces]) -> None:
    """Raises for a head that no role has, or a choice that its head lacks."""
    heads = [head for own in roles for head in own.heads]
    for name in {*start, *hold} - {head.name for head in heads}:
        raise InputError(unknown("head", name, [head.name for head in heads]))
    for head in (head for head in heads if not 0 <= start.get(head.name, 0) < len(head.choices)):
        raise InputError(f"start.{head.name} must be from 0 to {len(head.choices) - 1}, got {start[head.name]}")


def _gates(own: RoleSpaces, names: list[str]) -> NDArray[np.float64]:
    """By field and head: 1 where that field says whether the head matters."""
    gates = np.zeros((len(names), len(own.heads)))
    for index, (head, always) in enumerate(zip(own.heads, live_heads(own, serving=False))):
        from_end = len(own.heads) - index
        if head.gate:
            gates[names.index(head.gate), index] = 1
        elif from_end <= own.slots:
            gates[len(names) - from_end * own.slot_fields, index] = 1
        elif not always and "service.deployed" in names:
            gates[names.index("service.deployed"), index] = 1
    return gates


def padding(sizes: list[int]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """To lay RLlib's one row of logits out by head and choice: where each comes from, and what to add to it."""
    choices, counts = np.arange(max(sizes)), np.array(sizes)[:, None]
    return counts.cumsum(0) - counts + np.minimum(choices, counts - 1), np.float32(ILLEGAL) * (choices >= counts)


def _dense(weights: Mapping[str, Any], name: str, inputs: Any) -> Any:
    return inputs @ weights[f"{name}.w"] + weights[f"{name}.b"]


def _pass_messages(weights: Mapping[str, Any], slots: Any, edges: Any, xp: Any) -> Any:
    ends = (edges[:, :, None] == weights[f"{FIXED}slot_numbers"]) * edges[:, :, None].clip(0, EDGE_STEP) / EDGE_STEP
    down = ends[:, ::2].swapaxes(1, 2) @ ends[:, 1::2]  # [parent, child]
    for hop in range(HOPS):
        # Sums, not means, so that a job can tell how many others its child also waits for.
        heard = xp.concatenate([down @ slots, down.swapaxes(1, 2) @ slots], 2) / 2
        slots = slots + xp.tanh(heard @ weights[f"policy.hop{hop}.w"])
    return slots


def _trunk(weights: Mapping[str, Any], net: str, observations: Any, xp: Any) -> tuple[Any, Any]:
    """The seat's features, and each slot's."""
    slots = None
    if f"{net}.slot.w" in weights:
        heads, most = weights[f"{FIXED}illegal"].shape
        fields, count = weights[f"{net}.slot.w"].shape[0], heads - weights["policy.out.b"].shape[0] // most
        common = weights[f"{net}.first.w"].shape[0] - SLOT_WIDTH
        raw = observations[:, -count * fields :].reshape(-1, count, fields)
        slots = xp.tanh(_dense(weights, f"{net}.slot", raw)) * raw[:, :, :1]
        pooled = slots.sum(1) / (count / 2)
        if f"{net}.hop0.w" in weights:
            slots = _pass_messages(weights, slots, observations[:, common : -count * fields], xp)
        observations = xp.concatenate([observations[:, :common], pooled], 1)
    return xp.tanh(_dense(weights, f"{net}.second", xp.tanh(_dense(weights, f"{net}.first", observations)))), slots


def _slot_logits(weights: Mapping[str, Any], mixed: Any, xp: Any) -> Any:
    if "policy.choice.w" in weights:
        return _dense(weights, "policy.choice", mixed)
    steps = weights[f"{FIXED}steps"]
    distance = (steps - len(steps) / 3 * _dense(weights, "policy.centre", mixed)) * xp.exp(
        -weights["policy.log_spread"]
    )
    return -0.5 * distance * distance


def logits(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    """By observation, head and choice."""
    features, slots = _trunk(weights, "policy", observations, xp)
    illegal = weights[f"{FIXED}illegal"]
    scores = _dense(weights, "policy.out", features).reshape(len(observations), -1, illegal.shape[1])
    if slots is not None:
        mixed = xp.tanh(_dense(weights, "policy.mix", slots) + _dense(weights, "policy.context", features)[:, None])
        scores = xp.concatenate([scores, _slot_logits(weights, mixed, xp)], 1)
    live = (observations @ weights[f"{FIXED}gates"] + weights[f"{FIXED}ungated"])[:, :, None]
    return live * scores + ((1 - live) * weights[f"{FIXED}pinned"] + illegal)


def values(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    return _dense(weights, "value.out", _trunk(weights, "value", observations, xp)[0])[:, 0]


ACTIVATIONS: dict[str, Any] = {
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "SiLU": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "Identity": lambda x: x,
}


def mlp_logits(weights: Weights, observations: NDArray[np.float32], sizes: list[int]) -> Any:
    """For a plain stack of layers, as `export` stores one: `mlp.N.ACTIVATION.w` and `.b`."""
    layers = sorted({name[:-2] for name in weights}, key=lambda name: int(name.split(".")[1]))
    for name in layers:
        observations = ACTIVATIONS[name.split(".")[2]](_dense(weights, name, observations))
    positions, illegal = padding(sizes)
    return observations[:, positions] + illegal
