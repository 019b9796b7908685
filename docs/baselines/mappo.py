"""MAPPO (Yu et al., 2022): an actor for each role, and a critic that also sees the global state.

python mappo.py GAME [STEPS] [SEED]. A step is one agent's decision. Actions must be a Box.
"""

import sys

import numpy as np
import torch
from torch import nn

import agents

COPIES = 8  # episodes in each batch
LEARNING_RATE, GAE_LAMBDA, CLIP, EPOCHS, MINIBATCHES = 1e-3, 0.9, 0.2, 4, 8
VALUE_SCALE = 10.0  # the critic predicts returns over this, so that its outputs stay near 1


def mlp(inputs, outputs):
    network = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))
    nn.init.zeros_(network[-1].weight)
    nn.init.zeros_(network[-1].bias)
    return network


class Role(nn.Module):
    """The networks that the seats of one role share."""

    def __init__(self, env, seats):
        super().__init__()
        self.seats = seats
        inputs, outputs = env.observation_space(seats[0]).shape[0], env.action_space(seats[0]).shape[0]
        self.actor = mlp(inputs, outputs)
        self.critic = mlp(inputs + env.state_space.shape[0], 1)
        self.log_std = nn.Parameter(torch.full((outputs,), -1.0))

    def policy(self, observations):
        return torch.distributions.Normal(self.actor(observations), self.log_std.exp(), validate_args=False)

    def value(self, observations, states):
        return VALUE_SCALE * self.critic(torch.cat([observations, states], -1))[..., 0]

    def of_seats(self, by_seat):
        return torch.as_tensor(np.stack([by_seat[seat] for seat in self.seats]), dtype=torch.float32)

    @torch.no_grad()
    def greedy(self, observation):
        return self.actor(torch.as_tensor(observation)).clamp(-1, 1).numpy()


@torch.no_grad()
def play(env, roles, seed):
    """For each role: observations, states, actions and rewards, each by tick, seat and copy."""
    observations = env.reset(seed=seed)[0]
    ticks = {role: [] for role in roles}
    while not env.matches[0].done:
        state = torch.as_tensor(env.state())
        seen = {role: role.of_seats(observations) for role in roles}
        taken = {role: role.policy(seen[role]).sample() for role in roles}
        actions = {seat: own.clamp(-1, 1).numpy() for role in roles for seat, own in zip(role.seats, taken[role])}
        observations, rewards, *_ = env.step(actions)
        for role in roles:
            ticks[role].append((seen[role], state.expand(len(role.seats), -1, -1), taken[role], role.of_seats(rewards)))
    return {role: [torch.stack(column) for column in zip(*rows)] for role, rows in ticks.items()}


def update(role, optimizer, observations, states, actions, rewards):
    with torch.no_grad():
        values = role.value(observations, states)
        log_probs = role.policy(observations).log_prob(actions).sum(-1)
    advantages = rewards - values
    for tick in reversed(range(len(values) - 1)):  # undiscounted, since a score is a plain sum
        advantages[tick] += values[tick + 1] + GAE_LAMBDA * advantages[tick + 1]
    columns = observations, states, actions, log_probs, advantages / (advantages.std() + 1e-8), advantages + values
    batch = [column.flatten(0, 2) for column in columns]
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(batch[0])).chunk(MINIBATCHES):
            seen, state, taken, old_log_prob, advantage, target = (column[rows] for column in batch)
            ratio = (role.policy(seen).log_prob(taken).sum(-1) - old_log_prob).exp()
            policy_loss = -torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
            value_loss = ((role.value(seen, state) - target) / VALUE_SCALE).square().mean()
            optimizer.zero_grad()
            (policy_loss + value_loss).backward()
            nn.utils.clip_grad_norm_(role.parameters(), 0.5)
            optimizer.step()


def train(game, steps=500_000, seed=0, **options):
    """By the role's name, its networks."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    env = agents.vector_env(game, num_envs=COPIES, infos=False, **options)
    names = dict.fromkeys(seat.rpartition("_")[0] for seat in env.agents)
    roles = {name: Role(env, [seat for seat in env.agents if seat.startswith(name)]) for name in names}
    optimizers = {role: torch.optim.Adam(role.parameters()) for role in roles.values()}
    env.reset(seed=0)
    iterations = max(steps // (COPIES * len(env.agents) * env.matches[0].scenario.ticks), 1)
    for iteration in range(iterations):
        for role, batch in play(env, list(optimizers), 2**32 * (seed + 1) + COPIES * iteration).items():
            optimizers[role].param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / iterations)
            update(role, optimizers[role], *batch)
    return roles


if __name__ == "__main__":
    for role in train(sys.argv[1], *map(int, sys.argv[2:])).values():
        print(agents.evaluate(agents.as_strategy(role.greedy), sys.argv[1], role.seats[0], seeds=range(20)))
