"""Plays many episodes in step, with one network call for all of them, and returns arrays ready for PPO."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.learning.policy import Policy, network_for
from agents.learning.settings import PpoSettings
from agents.match import Match, Seating
from market_env.spaces.gym import as_array
from scenarios.schema.scenario import Scenario, role_of
from scenarios.units import MICROS

Batch = dict[str, NDArray[Any]]
TWINS = 4  # episodes on each seed
SEATS_IN_STEP = 64  # over the episodes played together; with many more, they fall out of the CPU's cache


@dataclass(frozen=True)
class Sampling:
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
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _in_step(task: Sampling) -> dict[str, Batch]:
    matches = [Match(task.scenario, seed, rivals, record=False) for seed, rivals in task.games for _ in range(TWINS)]
    episodes, luck = [match._episode for match in matches], np.random.default_rng(task.games[0][0])
    positions = {seat: list(task.scenario.seats).index(seat) for seat in task.learners}
    acts: list[Any] = [
        [None if seat in positions else own.act for seat, own in match._strategies.items()] for match in matches
    ]
    steps: dict[str, list[Batch]] = {seat: [] for seat in task.learners}
    for _ in range(task.scenario.ticks):
        orders = [episode.ask(own) for episode, own in zip(episodes, acts)]
        for seat, at in positions.items():
            spaces, views = task.policy.spaces.of(role_of(seat)), [episode.view(at) for episode in episodes]
            observations = as_array(b"".join(map(spaces.encode, views))).reshape(len(views), -1)
            scores = task.policy.scores(network_for(task.policy.by_role, seat), observations)
            steps[seat].append({"obs": observations, **_choose(scores, luck)})
            for given, view, action in zip(orders, views, steps[seat][-1]["actions"].tolist()):
                given[at] = spaces.decode(view, action)
        gains = np.array([episode.step(given) for episode, given in zip(episodes, orders)])
        for seat, at in positions.items():
            steps[seat][-1]["dollars"] = (gains[:, at] / MICROS).astype(np.float32)
    return {seat: _with_advantages(own, task, seat) for seat, own in steps.items()}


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
