"""Independent Q-learning with no state, as in Banchio and Skrzypacz (2022).

python q_learning.py MECHANISM [PERIODS] [SEED]
Under `pay_as_bid` the bidders learn to collude, and under `uniform` not.
"""

import math
import random
import sys

import pettingzoo

import agents  # noqa: F401  (registers the games)

LEARNING_RATE = 0.05
DISCOUNT = 0.99
OPTIMISTIC_START = 100.0  # above any discounted return


def train(env, periods=1_000_000, seed=0):
    """Each agent's greedy action at the end."""
    rng = random.Random(seed)
    tables = {agent: [OPTIMISTIC_START] * env.action_space(agent).n for agent in env.possible_agents}
    env.reset(seed=seed)
    for period in range(periods):
        if not env.agents:
            env.reset()
        epsilon = 0.025 * math.exp(-0.0002 * period)
        actions = {
            agent: rng.randrange(len(q)) if rng.random() < epsilon else q.index(max(q)) for agent, q in tables.items()
        }
        rewards = env.step(actions)[1]
        for agent, q in tables.items():
            q[actions[agent]] += LEARNING_RATE * (rewards[agent] + DISCOUNT * max(q) - q[actions[agent]])
    return {agent: q.index(max(q)) for agent, q in tables.items()}


if __name__ == "__main__":
    game = pettingzoo.make("parallel", "gpu_market/repeated_auction-v0", overrides={"market.mechanism": sys.argv[1]})
    for agent, action in train(game, *map(int, sys.argv[2:])).items():
        print(f"{agent} bids ${0.05 * (action + 1):.2f}")
