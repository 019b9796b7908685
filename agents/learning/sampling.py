"""Plays many episodes in step, with one call of each network for all of them, and returns arrays ready for PPO."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from agents.learning.actors import SlotActor, WholeActor
from agents.learning.batches import joined
from agents.learning.credit import seat_advantages
from agents.policies.dial_network import Rows
from agents.policies.network import Weights
from agents.vector import vector_env
from scenarios.schema.scenario import Scenario, role_of

EPISODES_IN_STEP = 16  # with many more, they fall out of the CPU's cache


@dataclass(frozen=True)
class Sampling:
    """One worker's share of an iteration."""

    scenario: Scenario
    networks: Mapping[str, str]  # by learning seat, the id of its module
    seeds: list[int]
    twins: int  # episodes on each seed
    options: Mapping[str, Any]  # of the environment, such as its rivals and spaces
    weights: Mapping[str, Weights]  # by module, as is the next
    specs: Mapping[str, Any]  # only for the modules that are trained on whole actions
    dollars_per_unit: Mapping[str, float]  # by role
    gamma: float
    gae_lambda: float
    credit: bool
    shadow_price: float  # of a tenant's dollar, when it spends at an even pace
    state_fields: int  # that a central critic sees
    keeps_steps: bool  # for callbacks


@dataclass
class Sampled:
    """Some episodes that were played in step."""

    batches: dict[str, Rows] = field(default_factory=dict)  # by module
    returns: dict[str, Any] = field(default_factory=dict)  # by seat and episode, in the reward's unit
    ticks: int = 0
    steps: list[dict[str, Any]] = field(default_factory=list)  # the reset, and then each tick


def sample(task: Sampling) -> list[Sampled]:
    """The same task gives the same arrays in any process."""
    torch.set_num_threads(1)  # more threads only fight the other samplers for cores
    size = EPISODES_IN_STEP // task.twins
    with torch.random.fork_rng([]):
        torch.manual_seed(task.seeds[0])
        return [_in_step(task, task.seeds[first : first + size]) for first in range(0, len(task.seeds), size)]


def _in_step(task: Sampling, own_seeds: list[int]) -> Sampled:
    seeds = [seed for seed in own_seeds for _ in range(task.twins)]
    env = vector_env(task.scenario, list(task.networks), len(seeds), infos=task.keeps_steps, **task.options)
    seats_of = {key: [seat for seat in env.agents if task.networks[seat] == key] for key in task.networks.values()}
    actors: dict[str, SlotActor | WholeActor] = {}
    for number, (key, seats) in enumerate(seats_of.items()):
        if key in task.specs:
            actors[key] = WholeActor(task.specs[key], task.weights[key])
        else:
            actors[key] = SlotActor(env, seats, task.weights[key], task.credit, seeds[0] + number)
    observations, infos = env.reset(seeds)
    sampled = Sampled(ticks=task.scenario.ticks, steps=[{"observations": observations, "infos": infos}])
    earned = []
    for _ in range(task.scenario.ticks):
        state = None
        if task.state_fields:
            state = np.pad(env.state(), ((0, 0), (0, task.state_fields - env.state_space.shape[0])))
        actions: dict[str, Any] = {}
        for key, seats in seats_of.items():
            drawn = actors[key].act(np.concatenate([observations[seat] for seat in seats]), state)
            actions |= dict(zip(seats, np.split(drawn, len(seats))))
        observations, rewards, _, _, infos = env.step(actions)
        earned.append(rewards)
        for actor in actors.values():
            actor.note()
        if task.keeps_steps:
            sampled.steps.append({"observations": observations, "actions": actions, "rewards": rewards, "infos": infos})
    by_seat = {seat: np.stack([rewards[seat] for rewards in earned], 1) for seat in env.agents}
    sampled.returns = {seat: rewards.sum(1) for seat, rewards in by_seat.items()}
    for key, seats in seats_of.items():
        dollars = np.concatenate([by_seat[seat] for seat in seats]) / task.scenario.reward_scale
        sampled.batches[key] = _batch(task, actors[key], dollars, task.dollars_per_unit[role_of(seats[0])])
    return sampled


def _batch(task: Sampling, actor: SlotActor | WholeActor, dollars: Any, unit: float) -> Rows:
    batch, expected = actor.finish()
    rewards = (dollars / unit).astype(np.float32)
    advantages, targets = seat_advantages(
        rewards, expected.reshape(rewards.shape), task.gamma, task.gae_lambda, task.twins
    )
    return batch | {"value_targets": targets.ravel()} | actor.credited(batch, unit * advantages, task.shadow_price)


def train_batch(parts: list[Rows]) -> Rows:
    """One module's batches as one, with each kind of advantage scaled to a standard deviation of 1."""
    batch = joined(parts)
    for name, array in batch.items():
        if name.endswith(("advantage", "advantages")) and len(array):
            batch[name] = array / (array.std() + 1e-6)
    return batch
