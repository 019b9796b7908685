"""The policy and value networks, written once for both NumPy and torch arrays.

One small network is shared by all job (or node) slots, and gives each a bell curve over its ordered choices.
Heads that can change nothing, such as an empty slot's, are pinned to their default and add no noise to training.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from market_env.spaces.declaring import SLOTS
from market_env.spaces.gym import observation_fields
from market_env.spaces.roles import FLAT, live_heads

Weights = dict[str, NDArray[np.float32]]
WIDTH = 64
SLOT_WIDTH = 32
CERTAIN = 40.0  # a logit gap that is never sampled across
FIXED = "fixed."  # the prefix of arrays that are not trained


def first_weights(role: str, seed: int) -> Weights:
    """A network that starts out playing each head's default, with a little exploration."""
    luck, heads = np.random.default_rng(seed), FLAT.of(role).heads
    names = [name for name, _ in observation_fields(role)]
    slot_fields, slots = FLAT.of(role).slot_fields, FLAT.of(role).slots
    common, most, plain = (
        len(names) - slots * slot_fields,
        max(len(head.choices) for head in heads),
        len(heads) - slots,
    )
    weights: dict[str, Any] = {}

    def layer(name: str, inputs: int, outputs: int, gain: float = 1.0) -> None:
        weights[f"{name}.w"] = luck.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
        weights[f"{name}.b"] = np.zeros(outputs)

    for net in ("policy", "value"):
        if slots:
            layer(f"{net}.slot", slot_fields, SLOT_WIDTH)
        layer(f"{net}.first", common + (SLOT_WIDTH if slots else 0), WIDTH)
        layer(f"{net}.second", WIDTH, WIDTH)
    layer("value.out", WIDTH, 1, 0.1)
    layer("policy.out", WIDTH, plain * most, 0.01)
    if slots:
        layer("policy.context", WIDTH, SLOT_WIDTH, 0.5)
        layer("policy.mix", SLOT_WIDTH, SLOT_WIDTH)
        layer("policy.centre", SLOT_WIDTH, 1, 0.01)
        weights["policy.log_spread"] = np.log([len(heads[-1].choices) / 8])
        weights[f"{FIXED}steps"] = np.arange(most) - heads[-1].default

    default = np.eye(most)[[head.default for head in heads]]
    # A tenant explores through its slots, and a stray lease or reload would drown what they teach.
    weights["policy.out.b"] += ((5.5 if role == "tenant" else 3.0) * default[:plain]).ravel()
    gates = np.zeros((len(names), len(heads)))
    for index, always in enumerate(live_heads(FLAT.of(role), serving=False)):
        if index >= plain:
            gates[common + (index - plain) * slot_fields, index] = 1
        elif not always:
            gates[names.index("service.deployed"), index] = 1
    weights[f"{FIXED}gates"], weights[f"{FIXED}ungated"] = gates, 1 - gates.sum(axis=0)
    weights[f"{FIXED}pinned"] = CERTAIN * default
    weights[f"{FIXED}illegal"] = -1e4 * (np.arange(most) >= np.array([[len(head.choices)] for head in heads]))
    return {name: np.ascontiguousarray(array, np.float32) for name, array in weights.items()}


def _dense(weights: Mapping[str, Any], name: str, inputs: Any) -> Any:
    return inputs @ weights[f"{name}.w"] + weights[f"{name}.b"]


def _trunk(weights: Mapping[str, Any], net: str, observations: Any, xp: Any) -> tuple[Any, Any]:
    """The seat's features, and each slot's."""
    slots = None
    if f"{net}.slot.w" in weights:
        fields = weights[f"{net}.slot.w"].shape[0]
        raw = observations[:, -SLOTS * fields :].reshape(-1, SLOTS, fields)
        slots = xp.tanh(_dense(weights, f"{net}.slot", raw)) * raw[:, :, :1]
        observations = xp.concatenate([observations[:, : -SLOTS * fields], slots.sum(1) / 4], 1)
    return xp.tanh(_dense(weights, f"{net}.second", xp.tanh(_dense(weights, f"{net}.first", observations)))), slots


def logits(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    """By observation, head and choice."""
    features, slots = _trunk(weights, "policy", observations, xp)
    illegal = weights[f"{FIXED}illegal"]
    scores = _dense(weights, "policy.out", features).reshape(len(observations), -1, illegal.shape[1])
    if slots is not None:
        mixed = xp.tanh(_dense(weights, "policy.mix", slots) + _dense(weights, "policy.context", features)[:, None])
        centre = illegal.shape[1] / 3 * _dense(weights, "policy.centre", mixed)
        distance = (weights[f"{FIXED}steps"] - centre) * xp.exp(-weights["policy.log_spread"])
        scores = xp.concatenate([scores, -0.5 * distance * distance], 1)
    live = (observations @ weights[f"{FIXED}gates"] + weights[f"{FIXED}ungated"])[:, :, None]
    return live * scores + (1 - live) * weights[f"{FIXED}pinned"] + illegal


def values(weights: Mapping[str, Any], observations: Any, xp: Any = np) -> Any:
    return _dense(weights, "value.out", _trunk(weights, "value", observations, xp)[0])[:, 0]
