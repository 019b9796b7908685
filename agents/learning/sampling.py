"""Plays many episodes in step, with one network call for all of them, and returns arrays ready for PPO."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.learning.settings import PpoSettings
from agents.match import Match, Seating
from agents.policies.policy import Policy, network_for
from market_env.orders import Order
from market_env.spaces.gym import as_array
from scenarios.schema.scenario import Scenario, role_of

Batch = dict[str, NDArray[Any]]
TWINS = 4  # episodes on each seed
SEATS_IN_STEP = 64  # over the episodes played together; with many more, they fall out of the CPU's cache


@dataclass(frozen=True)
class Sampling:
    """One worker's share of a round."""

    scenario: Scenario
    learners: tuple[str, ...]
    games: list[tuple[int, Seating]]  # a seed, and who replaces the scenario's scripts
    policy: Policy
    dollars_per_unit: Mapping[str, float]  # by role
    ppo: PpoSettings


def sample(task: Sampling) -> dict[str, Batch]:
    """A batch for each learning seat."""
    size = max(SEATS_IN_STEP // (TWINS * len(task.scenario.seats)), 1)
    groups = [_in_step(replace(task, games=task.games[at : at + size])) for at in range(0, len(task.games), size)]
    return {seat: joined([group[seat] for group in groups]) for seat in task.learners}


def joined(batches: list[Batch]) -> Batch:
    """Several batches as one."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _in_step(task: Sampling) -> dict[str, Batch]:
    matches = [Match(task.scenario, seed, rivals, record=False) for seed, rivals in task.games for _ in range(TWINS)]
    luck = np.random.default_rng(task.games[0][0])
    steps: dict[str, list[Batch]] = {seat: [] for seat in task.learners}
    for _ in range(task.scenario.ticks):
        orders: list[dict[str, list[Order]]] = [{} for _ in matches]
        for seat in task.learners:
            spaces = task.policy.spaces.of(role_of(seat))
            views = [match.view(seat) for match in matches]
            observations = as_array(b"".join(map(spaces.encode, views))).reshape(len(views), -1)
            chosen = _choose(task.policy.scores(network_for(task.policy.by_role, seat), observations), luck)
            steps[seat].append({"obs": observations, **chosen})
            for given, view, action in zip(orders, views, chosen["actions"].tolist()):
                given[seat] = spaces.decode(view, action)
        dollars = [match.step(given) for match, given in zip(matches, orders)]
        for seat in task.learners:
            steps[seat][-1]["dollars"] = np.array([by_seat[seat] for by_seat in dollars], np.float32)
    return {seat: _with_advantages(steps[seat], task, seat) for seat in task.learners}


def _choose(scores: NDArray[np.float32], luck: np.random.Generator) -> Batch:
    odds = np.exp(scores - scores.max(2, keepdims=True))
    running = odds.cumsum(2)
    total = running[:, :, -1:]
    actions = (running < total * (1 - luck.random(total.shape, np.float32))).sum(2)
    chances = np.take_along_axis(odds, actions[:, :, None], 2) / total
    return {"actions": actions, "action_logp": np.log(chances).sum((1, 2))}


def _with_advantages(steps: list[Batch], task: Sampling, seat: str) -> Batch:
    batch = joined(steps)
    expected = task.policy.values(network_for(task.policy.by_role, seat), batch["obs"]).reshape(len(steps), -1)
    advantages = batch["dollars"].reshape(expected.shape) / np.float32(task.dollars_per_unit[role_of(seat)]) - expected
    advantages[:-1] += task.ppo.gamma * expected[1:]
    for tick in reversed(range(len(steps) - 1)):
        advantages[tick] += task.ppo.gamma * task.ppo.lambda_ * advantages[tick + 1]
    # Twins meet the same arrivals, so taking off their mean removes luck and leaves what the actions did.
    twins = advantages.reshape(len(steps), -1, TWINS)
    relative = twins - twins.mean(2, keepdims=True)
    return batch | {"advantages": relative.ravel(), "value_targets": (advantages + expected).ravel()}
