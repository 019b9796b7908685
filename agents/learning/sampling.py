"""Plays many episodes in step, with one network call for all of them, and returns arrays ready for PPO."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.environments import Rivals
from agents.learning.settings import PpoSettings
from agents.policies.policy import Policy, network_for
from agents.vector import vector_env
from scenarios.schema.scenario import Scenario, role_of

Batch = dict[str, NDArray[Any]]
TWINS = 4  # episodes on each seed
SEATS_IN_STEP = 64  # over the episodes played together; with many more, they fall out of the CPU's cache


@dataclass(frozen=True)
class Sampling:
    """One worker's share of a round."""

    scenario: Scenario
    learners: tuple[str, ...]
    seeds: list[int]
    rivals: Rivals  # who replaces the scenario's scripts
    policy: Policy
    dollars_per_unit: Mapping[str, float]  # by role
    ppo: PpoSettings
    shadow_price: float = 1.0  # of a tenant's dollar, when it spends at an even pace
    state_fields: int = 0  # that a central critic sees


def sample(task: Sampling) -> dict[str, Batch]:
    """A batch for each network."""
    size = max(SEATS_IN_STEP // (TWINS * len(task.scenario.seats)), 1)
    groups = [_in_step(replace(task, seeds=task.seeds[at : at + size])) for at in range(0, len(task.seeds), size)]
    by_key: dict[str, list[Batch]] = {}
    for seat in task.learners:
        by_key.setdefault(network_for(task.policy.by_role, seat), []).extend(group[seat] for group in groups)
    return {key: joined(batches) for key, batches in by_key.items()}


def joined(batches: list[Batch]) -> Batch:
    """Several batches as one."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _in_step(task: Sampling) -> dict[str, Batch]:
    seeds = [seed for seed in task.seeds for _ in range(TWINS)]
    env = vector_env(task.scenario, task.learners, len(seeds), task.rivals, spaces=task.policy.spaces, infos=False)
    rng = np.random.default_rng(seeds[0])
    steps: dict[str, list[Batch]] = {seat: [] for seat in task.learners}
    observations = env.reset(seeds)[0]
    for _ in range(task.scenario.ticks):
        for seat in task.learners:
            scores = task.policy.scores(network_for(task.policy.by_role, seat), observations[seat])
            steps[seat].append({"obs": observations[seat], **_choose(scores, rng)})
        observations, rewards, *_ = env.step({seat: steps[seat][-1]["actions"] for seat in task.learners})
        for seat in task.learners:
            steps[seat][-1]["dollars"] = (rewards[seat] / task.scenario.reward_scale).astype(np.float32)
    return {seat: _with_advantages(steps[seat], task, seat) for seat in task.learners}


def _choose(scores: NDArray[np.float32], rng: np.random.Generator) -> Batch:
    odds = np.exp(scores - scores.max(2, keepdims=True))
    running = odds.cumsum(2)
    total = running[:, :, -1:]
    actions = (running < total * (1 - rng.random(total.shape, np.float32))).sum(2)
    chances = np.take_along_axis(odds, actions[:, :, None], 2) / total
    return {"actions": actions, "action_logp": np.log(chances).sum((1, 2))}


def _with_advantages(steps: list[Batch], task: Sampling, seat: str) -> Batch:
    batch = joined(steps)
    expected = task.policy.values(network_for(task.policy.by_role, seat), batch["obs"]).reshape(len(steps), -1)
    advantages = batch["dollars"].reshape(expected.shape) / np.float32(task.dollars_per_unit[role_of(seat)]) - expected
    advantages[:-1] += task.ppo.gamma * expected[1:]
    for tick in reversed(range(len(steps) - 1)):
        advantages[tick] += task.ppo.gamma * task.ppo.trace_decay(False) * advantages[tick + 1]
    # Twins meet the same arrivals, so taking off their mean removes the noise and leaves what the actions did.
    twins = advantages.reshape(len(steps), -1, TWINS)
    relative = twins - twins.mean(2, keepdims=True)
    return batch | {"advantages": relative.ravel(), "value_targets": (advantages + expected).ravel()}
