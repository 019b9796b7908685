"""Steps per second on `baseline`, as a ratio to mpe2's simple_spread timed in turn with it."""

import statistics
import time

from mpe2 import simple_spread_v4

import market_env
from agents import Match

ROUNDS = 7


def aec_steps_per_s(env, episodes, actions):
    steps, start = 0, time.process_time()
    for seed in range(episodes):
        env.reset(seed=seed)
        for agent in env.agent_iter():
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else actions[agent][steps // 8 % 100])
            steps += 1
    return steps / (time.process_time() - start)


def scripted_decisions_per_s(episodes, scenario="baseline"):
    start = time.process_time()
    for seed in range(episodes):
        match = Match(scenario, seed, record=False).run()
    return episodes * match.tick * len(match.scenario.seats) / (time.process_time() - start)


def random_actions(env):
    for agent in env.possible_agents:
        env.action_space(agent).seed(0)
    return {agent: [env.action_space(agent).sample() for _ in range(100)] for agent in env.possible_agents}


if __name__ == "__main__":
    peer, ours = simple_spread_v4.env(), market_env.env("baseline")
    peer_actions, our_actions = random_actions(peer), random_actions(ours)
    scripted_decisions_per_s(1)
    scripted_decisions_per_s(1, "open_market")
    rounds = [
        (
            aec_steps_per_s(peer, 30, peer_actions),
            aec_steps_per_s(ours, 20, our_actions),
            scripted_decisions_per_s(30),
            scripted_decisions_per_s(15, "open_market"),
        )
        for _ in range(ROUNDS)
    ]
    print(f"compiled: {market_env.compiled}; medians of {ROUNDS} rounds")
    for index, name in enumerate(("simple_spread AEC", "baseline AEC, random actions", "baseline, all scripted")):
        rate = statistics.median(rates[index] for rates in rounds)
        print(f"{name:<30}{rate:>10,.0f} a second {statistics.median(r[index] / r[0] for r in rounds):>6.1f} x")
    print(f"A decision of open_market takes {statistics.median(r[2] / r[3] for r in rounds):.2f} of baseline's")
