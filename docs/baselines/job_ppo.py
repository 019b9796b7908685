"""PPO on the `full` spaces, with one network for all jobs, and credit for each job from its own workflow's dollars.

python job_ppo.py [STEPS] [SEED]. It learns each job's bid. Every other dial stays at 0.
"""

import sys
from collections import defaultdict

import numpy as np
import torch
from torch import nn

import agents
from market_env import FULL
from market_env.spaces.layout import layout_of

SEATS = ["tenant_0", "tenant_4", "tenant_5", "tenant_6"]  # labs that share the network
JOBS = next(layout for layout in layout_of("tenant", FULL) if layout.part.name == "job")
COPIES, LEARNING_RATE, CLIP, EPOCHS, MINIBATCHES, STD = 4, 1e-3, 0.2, 2, 8, 0.12
SHADOW_PRICE = 2.0  # a dollar spent also costs the other work that the budget then cannot buy


class Network(nn.Module):
    """From a job's fields and its seat's: its bid's dial, and its workflow's worth as a share of its stake."""

    def __init__(self):
        super().__init__()
        inputs = JOBS.part.slot_fields + len(JOBS.seat_fields)
        self.layers = nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2))
        nn.init.zeros_(self.layers[-1].weight)
        nn.init.zeros_(self.layers[-1].bias)

    def forward(self, rows):
        means, values = self.layers(rows).unbind(1)
        return torch.distributions.Normal(means, STD, validate_args=False), values


def ready_jobs(observations):
    """Where each ready job is, as its observation and its slot, and its row for the network."""
    slots = JOBS.slots_of(observations)
    owner, slot = slots[:, :, 0].nonzero()
    return owner, slot, torch.as_tensor(np.hstack([slots[owner, slot], observations[owner][:, JOBS.seat_fields]]))


def action_of(count, owner, slot, bids):
    actions = np.zeros((count, len(FULL.of("tenant").heads)), np.float32)
    JOBS.dials_of(actions)[owner, slot, 0] = bids.clamp(-1, 1).numpy()
    return actions


@torch.no_grad()
def play(env, network, seed):
    """Each decision on a job: its row, its bid, and the dollars that its workflow went on to make."""
    observations = env.reset(seed=seed)[0]
    ticks = []
    while not env.matches[0].done:
        owner, slot, rows = ready_jobs(np.concatenate([observations[seat] for seat in env.agents]))
        bids = network(rows)[0].sample()
        actions = np.split(action_of(len(env.agents) * COPIES, owner, slot, bids), len(env.agents))
        observations, *_, infos = env.step(dict(zip(env.agents, actions)))
        workflows, dollars = (
            np.concatenate([infos[seat][key] for seat in env.agents]) for key in ("job_workflows", "job_rewards")
        )
        ticks.append((rows, bids, list(zip(owner, workflows[owner, slot])), workflows, dollars))
    to_come, returns = defaultdict(float), []
    for _, _, keys, workflows, dollars in reversed(ticks):
        for at in zip(*dollars.nonzero()):
            to_come[at[0], workflows[at]] += dollars[at] * (SHADOW_PRICE if dollars[at] < 0 else 1.0)
        returns = [to_come[key] for key in keys] + returns
    return torch.cat([tick[0] for tick in ticks]), torch.cat([tick[1] for tick in ticks]), torch.tensor(returns).float()


def update(network, optimizer, rows, bids, returns):
    stakes = (2 * rows[:, JOBS.field_names.index("stake")]).exp()  # dollars; workflows differ a hundredfold
    with torch.no_grad():
        policy, values = network(rows)
        log_probs, advantages = policy.log_prob(bids), returns - stakes * values
    advantages /= advantages.std() + 1e-8
    for _ in range(EPOCHS):
        for chosen in torch.randperm(len(rows)).chunk(MINIBATCHES):
            policy, values = network(rows[chosen])
            ratio, advantage = (policy.log_prob(bids[chosen]) - log_probs[chosen]).exp(), advantages[chosen]
            policy_loss = -torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
            value_loss = (values - (returns / stakes)[chosen].clamp(-8, 8)).square().mean()
            optimizer.zero_grad()
            (policy_loss + value_loss).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()


def train(steps=500_000, seed=0, **overrides):
    """The trained policy, as a strategy."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    env = agents.vector_env("open_market", SEATS, COPIES, overrides={"reward_scale": 1, **overrides})
    network = Network()
    optimizer = torch.optim.Adam(network.parameters())
    env.reset(seed=0)
    iterations = max(steps // (COPIES * len(SEATS) * env.matches[0].scenario.ticks), 1)
    for iteration in range(iterations):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - iteration / iterations)
        update(network, optimizer, *play(env, network, 2**32 * (seed + 1) + COPIES * iteration))

    @torch.no_grad()
    def greedy(observation):
        owner, slot, rows = ready_jobs(observation[None])
        return action_of(1, owner, slot, network(rows)[0].mean)[0]

    return agents.as_strategy(greedy, FULL)


if __name__ == "__main__":
    print(agents.evaluate(train(*map(int, sys.argv[1:])), "open_market", seeds=range(50), against="best_constant"))
