"""Plays episodes on spaces of dials through `vector_env`, and returns rows that are ready to learn from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agents.learning.credit import Ledgerline, advantages_by_key, seat_advantages, shadow_prices
from agents.learning.sampling import Sampling
from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.network import Weights
from agents.policies.policy import network_for
from agents.vector import vector_env
from market_env.spaces.declaring import Spaces
from market_env.spaces.gym import observation_fields
from market_env.spaces.layout import SlotLayout, layout_of
from scenarios.schema.scenario import role_of


def twins_for(learners: tuple[str, ...]) -> int:
    """Episodes on each seed. Jobs and nodes have their own credit, and the other roles need their noise taken off."""
    return 1 if {role_of(seat) for seat in learners} <= {"tenant", "operator"} else 4


def number_weights(layout: SlotLayout, slots: Any, choices: Any) -> Any:
    """By row and number: 1 where it makes a difference, given the row's choices."""
    switched_on = (layout.number_switches < 0) | (choices[:, layout.number_switches] > 0)
    return (switched_on & (slots[:, layout.number_gates] > 0)).astype(np.float32)


def _explore(weights: Weights, layout: SlotLayout, rows: Rows, seat: Any, rng: np.random.Generator) -> Rows:
    """Draw each row's numbers and choices, with the log of their chance."""
    name = layout.part.name
    means, logits = network.outputs(weights, layout, rows, seat)
    logs = logits - logits.max(2, keepdims=True)
    logs -= np.log(np.exp(logs).sum(2, keepdims=True))
    choices = (logs + rng.gumbel(size=logs.shape)).argmax(2)
    log_std = weights[f"policy.{name}.log_std"][: means.shape[1]]
    noise = rng.standard_normal(means.shape, np.float32)
    counted = number_weights(layout, rows[f"{name}.rows"], choices)
    log_prob = np.take_along_axis(logs, choices[:, :, None], 2).sum((1, 2))
    log_prob -= (counted * (noise**2 / 2 + log_std)).sum(1)
    return {
        f"{name}.numbers": means + noise * np.exp(log_std),
        f"{name}.choices": choices,
        f"{name}.counted": counted,
        f"{name}.log_prob": log_prob,
    }


def stacked(ticks: list[Rows]) -> Rows:
    """Each tick's rows as one batch, whose observations run through one episode and then the next."""
    batch: Rows = {}
    for name in ticks[0]:
        if name.endswith(".owner"):
            batch[name] = np.concatenate([rows[name] * len(ticks) + tick for tick, rows in enumerate(ticks)])
        elif "." in name:
            batch[name] = np.concatenate([rows[name] for rows in ticks])
        else:
            by_episode = np.stack([rows[name] for rows in ticks], 1)
            batch[name] = by_episode.reshape(-1, *by_episode.shape[2:])
    batch["tick"] = np.tile(np.arange(len(ticks)), len(ticks[0]["seat"]))
    return batch


def joined(batches: list[Rows]) -> Rows:
    """Several batches as one."""
    firsts = np.cumsum([0] + [len(batch["seat"]) for batch in batches])
    return {
        name: np.concatenate([
            batch[name] + first if name.endswith(".owner") else batch[name] for batch, first in zip(batches, firsts)
        ])
        for name in batches[0]
    }  # fmt: skip


@dataclass
class _Player:
    """One network, and the seats that it plays. Its batch axis runs through each seat's episodes in turn."""

    seats: list[str]
    weights: Weights
    spaces: Spaces
    ticks: list[Rows] = field(default_factory=list)
    ledger: dict[str, list[Ledgerline]] = field(default_factory=dict)  # by credited part
    memory: Any = None

    def __post_init__(self) -> None:
        self.role = role_of(self.seats[0])
        self.layouts = layout_of(self.role, self.spaces)
        self.credited = [layout for layout in self.layouts if layout.part.credited]

    def act(self, env: vector_env, observations: Any, state: Any, rng: np.random.Generator) -> dict[str, Any]:
        """Each of its seats' actions."""
        rows = network.rows_of(self.layouts, np.concatenate([observations[seat] for seat in self.seats]))
        rows["critic"] = rows["seat"]
        if state is not None:
            rows["critic"] = np.concatenate([rows["seat"], np.tile(state, (len(self.seats), 1))], 1)
        seat_fields, self.memory = network.with_memory(self.weights, rows["seat"], self.memory)
        actions = np.zeros((len(seat_fields), len(self.spaces.of(self.role).heads)), np.float32)
        for layout in self.layouts:
            name = layout.part.name
            rows |= _explore(self.weights, layout, rows, seat_fields, rng)
            network.write_action(layout, actions, rows, rows[f"{name}.numbers"], rows[f"{name}.choices"])
        for layout in self.credited:
            name = layout.part.name
            drafts = [learners.draft(env.agents.index(seat)) for seat in self.seats for learners in env.learners]
            keys = np.array([layout.part.keys(draft) for draft in drafts])
            rows[f"{name}.key"] = keys[rows[f"{name}.owner"], rows[f"{name}.slot"]]
        self.ticks.append(rows)
        return dict(zip(self.seats, np.split(actions, len(self.seats))))

    def note(self, env: vector_env, rewards: Any, scale: float) -> None:
        """The tick's dollars, in all and by key."""
        tick = len(self.ticks) - 1
        self.ticks[-1]["dollars"] = np.concatenate([rewards[seat] / scale for seat in self.seats]).astype(np.float32)
        for layout in self.credited:
            lines = self.ledger.setdefault(layout.part.name, [])
            played = [(seat, match) for seat in self.seats for match in env.matches]
            for episode, (seat, match) in enumerate(played):
                shares = layout.part.credit(match.view(seat), match.game.by_name[seat].job_dollars)
                lines += [(episode, tick, *share) for share in shares]

    def batch(self, task: Sampling, twins: int) -> Rows:
        """With advantages and the critic's targets."""
        batch = stacked(self.ticks)
        shape = -1, len(self.ticks)
        unit = task.dollars_per_unit[self.role]
        expected = network.seat_values(self.weights, batch).reshape(shape)
        advantages, targets = seat_advantages(batch["dollars"].reshape(shape) / unit, expected, task.ppo, twins)
        batch["value_target"] = targets.ravel()
        names = [name for name, _ in observation_fields(self.role, self.spaces)]
        pace = (
            batch["seat"][:, names.index("prospects.pace")] / 2 if "prospects.pace" in names else 0 * batch["dollars"]
        )
        batch["log_pace"] = pace
        for layout in self.layouts:
            name = layout.part.name
            batch[f"{name}.advantage"] = unit * advantages.ravel()[batch[f"{name}.owner"]]
            if layout.part.credited and task.ppo.credit:
                prices = shadow_prices(pace.reshape(shape), task.shadow_price)
                batch |= advantages_by_key(self.weights, layout, batch, self.ledger[name], prices)
        return batch


def sample(task: Sampling) -> dict[str, Rows]:
    """A batch for each network."""
    twins = twins_for(task.learners)
    seeds = [seed for seed in task.seeds for _ in range(twins)]
    env = vector_env(task.scenario, task.learners, len(seeds), task.rivals, spaces=task.policy.spaces, infos=False)
    seats_of: dict[str, list[str]] = {}
    for seat in env.agents:
        seats_of.setdefault(network_for(task.policy.by_role, seat), []).append(seat)
    players = {key: _Player(seats, task.policy.by_role[key], task.policy.spaces) for key, seats in seats_of.items()}
    rng = np.random.default_rng(seeds[0])
    observations = env.reset(seeds)[0]
    for _ in range(task.scenario.ticks):
        state = (
            np.pad(env.state(), ((0, 0), (0, task.state_fields - env.state_space.shape[0])))
            if task.state_fields
            else None
        )
        actions: dict[str, Any] = {}
        for player in players.values():
            actions |= player.act(env, observations, state, rng)
        observations, rewards, *_ = env.step(actions)
        for player in players.values():
            player.note(env, rewards, task.scenario.reward_scale)
    return {key: player.batch(task, twins) for key, player in players.items()}
