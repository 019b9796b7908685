"""Plays many episodes in step, with one network call for all of them, and returns arrays ready for PPO."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.learning.network import Weights, logits, values
from agents.match import Match, Seating
from market_env.spaces.gym import as_array
from market_env.spaces.roles import FLAT
from scenarios.schema.scenario import Scenario, role_of

Batch = dict[str, NDArray[Any]]
TWINS = 4  # episodes on each seed
TRACE_DECAY = 0.9  # GAE's lambda; there is no discount, since the score is the episode's plain sum


@dataclass(frozen=True)
class Sampling:
    scenario: Scenario
    learners: tuple[str, ...]
    games: list[tuple[int, Seating]]  # a seed, and who replaces the scenario's scripts
    weights: Mapping[str, Weights]  # by role
    dollars_per_unit: Mapping[str, float]  # by role


def sample(task: Sampling) -> dict[str, Batch]:
    """A batch for each learning seat."""
    matches = [Match(task.scenario, seed, rivals, record=False) for seed, rivals in task.games for _ in range(TWINS)]
    luck = np.random.default_rng(task.games[0][0])
    steps: dict[str, list[Batch]] = {seat: [] for seat in task.learners}
    for _ in range(task.scenario.ticks):
        orders: list[dict[str, Any]] = [{} for _ in matches]
        for seat, own in steps.items():
            views = [match.view(seat) for match in matches]
            own.append(
                _choose(
                    task.weights[role_of(seat)], np.stack([as_array(FLAT.of(v.role).encode(v)) for v in views]), luck
                )
            )
            for given, view, action in zip(orders, views, own[-1]["actions"].tolist()):
                given[seat] = FLAT.of(view.role).decode(view, action)
        gains = [match.step(given) for match, given in zip(matches, orders)]
        for seat, own in steps.items():
            own[-1]["dollars"] = np.array([gain[seat] for gain in gains], np.float32)
    return {
        seat: _with_advantages(own, task.weights[role_of(seat)], task.dollars_per_unit[role_of(seat)])
        for seat, own in steps.items()
    }


def _choose(weights: Weights, observations: NDArray[np.float32], luck: np.random.Generator) -> Batch:
    scores = logits(weights, observations)
    odds = np.exp(scores - scores.max(2, keepdims=True))
    running = odds.cumsum(2)
    total = running[:, :, -1:]
    actions = (running < total * (1 - luck.random(total.shape, np.float32))).sum(2)
    chances = np.take_along_axis(odds, actions[:, :, None], 2) / total
    return {"obs": observations, "actions": actions, "action_logp": np.log(chances).sum((1, 2))}


def _with_advantages(steps: list[Batch], weights: Weights, dollars_per_unit: float) -> Batch:
    batch = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    expected = values(weights, batch["obs"]).reshape(len(steps), -1)
    advantages = batch["dollars"].reshape(expected.shape) / np.float32(dollars_per_unit) - expected
    advantages[:-1] += expected[1:]
    for tick in reversed(range(len(steps) - 1)):
        advantages[tick] += TRACE_DECAY * advantages[tick + 1]
    # Twins meet the same arrivals, so taking off their mean removes luck and leaves what the actions did.
    twins = advantages.reshape(len(steps), -1, TWINS)
    relative = twins - twins.mean(2, keepdims=True)
    return batch | {"advantages": relative.ravel(), "value_targets": (advantages + expected).ravel()}
