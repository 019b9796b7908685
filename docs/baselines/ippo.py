"""Independent PPO (de Witt et al., 2020), with one network for each role. It knows only PettingZoo's Parallel API.

python ippo.py GAME [STEPS] [SEED]. A step is one agent's decision. Actions must be a Box.
"""

import copy
import sys
from dataclasses import dataclass

import numpy as np
import pettingzoo
import torch
from torch import nn

import agents  # registers the games

IN_STEP = 4  # episodes that are played together; many more would fall out of the CPU's cache
VALUE_SCALE = 10.0  # the critic predicts returns over this, so that its outputs stay near 1


@dataclass
class Settings:
    steps: int = 1_000_000
    seed: int = 0
    batch_steps: int = 4096  # at least so many decisions, in whole episodes, go into each update
    learning_rate: float = 1e-3
    gamma: float = 1.0
    gae_lambda: float = 0.85
    clip: float = 0.2
    epochs: int = 6
    minibatches: int = 8
    log_std: float = -1.0
    snapshots: int = 5  # kept along the way, for a learning curve


def mlp(inputs, outputs, gain):
    network = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))
    nn.init.orthogonal_(network[-1].weight, gain)
    nn.init.zeros_(network[-1].bias)
    return network


class ActorCritic(nn.Module):
    def __init__(self, inputs, outputs, log_std):
        super().__init__()
        self.actor = mlp(inputs, outputs, gain=0.01)
        self.critic = mlp(inputs, 1, gain=1.0)
        self.log_std = nn.Parameter(torch.full((outputs,), log_std))

    def policy(self, observations):
        return torch.distributions.Normal(self.actor(observations), self.log_std.exp(), validate_args=False)

    @torch.no_grad()
    def greedy(self, observation):
        return self.actor(torch.as_tensor(observation)).clamp(-1, 1).numpy()


def role_of(agent):
    return agent.rpartition("_")[0]


@torch.no_grad()
def play(envs, networks, rng):
    """An episode in each environment. By role: observations, actions and rewards, each by tick and then by player."""
    names = envs[0].possible_agents
    players = {
        role: [(at, name) for at in range(len(envs)) for name in names if role_of(name) == role] for role in networks
    }
    observations = [env.reset(seed=int(rng.integers(2**32, 2**40)))[0] for env in envs]
    ticks = {role: [] for role in networks}
    while envs[0].agents:
        actions = [{} for _ in envs]
        seen, taken = {}, {}
        for role, network in networks.items():
            seen[role] = torch.as_tensor(np.stack([observations[at][name] for at, name in players[role]]))
            taken[role] = network.policy(seen[role]).sample()
            for (at, name), action in zip(players[role], taken[role].clamp(-1, 1).numpy()):
                actions[at][name] = action
        observations, rewards, *_ = zip(*(env.step(given) for env, given in zip(envs, actions)))
        for role in networks:
            earned = torch.tensor([rewards[at][name] for at, name in players[role]], dtype=torch.float32)
            ticks[role].append((seen[role], taken[role], earned))
    return {role: [torch.stack(column) for column in zip(*rows)] for role, rows in ticks.items()}


def advantages_of(rewards, values, gamma, gae_lambda):
    """Generalised advantage estimation, for episodes that end in a terminal state."""
    advantages = torch.zeros_like(values)
    advantage, next_value = 0.0, 0.0
    for tick in reversed(range(len(values))):
        delta = rewards[tick] + gamma * next_value - values[tick]
        advantage = delta + gamma * gae_lambda * advantage
        advantages[tick], next_value = advantage, values[tick]
    return advantages


def update(network, optimizer, observations, actions, rewards, settings):
    with torch.no_grad():
        values = VALUE_SCALE * network.critic(observations)[..., 0]
        log_probs = network.policy(observations).log_prob(actions).sum(-1)
        advantages = advantages_of(rewards, values, settings.gamma, settings.gae_lambda)
    batch = [column.flatten(0, 1) for column in (observations, actions, log_probs, advantages, advantages + values)]
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(batch[0])).chunk(settings.minibatches):
            seen, taken, old_log_prob, advantage, target = (column[rows] for column in batch)
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
            ratio = (network.policy(seen).log_prob(taken).sum(-1) - old_log_prob).exp()
            clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
            policy_loss = -torch.min(ratio * advantage, clipped * advantage).mean()
            value_loss = (network.critic(seen)[:, 0] - target / VALUE_SCALE).square().mean()
            optimizer.zero_grad()
            (policy_loss + 0.5 * value_loss).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()


def train(make_env, settings):
    """By the number of steps taken, a network for each role."""
    torch.set_num_threads(1)
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    env = make_env()
    networks = {
        role_of(name): ActorCritic(
            env.observation_space(name).shape[0], env.action_space(name).shape[0], settings.log_std
        )
        for name in env.possible_agents
    }
    optimizers = {role: torch.optim.Adam(network.parameters(), eps=1e-5) for role, network in networks.items()}
    episode_steps = sum(rewards.numel() for _, _, rewards in play([env], networks, rng).values())
    envs = [make_env() for _ in range(IN_STEP)]
    plays = -(-settings.batch_steps // (IN_STEP * episode_steps))
    batch_steps = plays * IN_STEP * episode_steps
    iterations = max((settings.steps - episode_steps) // batch_steps, 1)
    snapshots = {0: copy.deepcopy(networks)}
    for iteration in range(iterations):
        played = [play(envs, networks, rng) for _ in range(plays)]
        for role in networks:
            batch = [torch.cat(column, 1) for column in zip(*(episodes[role] for episodes in played))]
            optimizers[role].param_groups[0]["lr"] = settings.learning_rate * (1 - iteration / iterations)
            update(networks[role], optimizers[role], *batch, settings)
        if (iteration + 1) * settings.snapshots // iterations > iteration * settings.snapshots // iterations:
            snapshots[(iteration + 1) * batch_steps] = copy.deepcopy(networks)
    return snapshots


if __name__ == "__main__":
    game = sys.argv[1]
    snapshots = train(lambda: pettingzoo.make("parallel", f"gpu_market/{game}-v0"), Settings(*map(int, sys.argv[2:])))
    for role, network in snapshots[max(snapshots)].items():
        print(agents.evaluate(agents.as_strategy(network.greedy), game, f"{role}_0", seeds=range(20)))
