"""Decisions a CPU second, as a ratio to mpe2's simple_spread timed in turn with them.

It also runs on 0.3.0, for which the games are left out.
"""

import statistics
import time

import numpy as np
from mpe2 import simple_spread_v4

import agents
import market_env
from agents.scripted.planner import Planner
from scenarios import load

ROUNDS = 5
LABS = [f"tenant_{number}" for number in (0, *range(4, 12))]


class Mine(Planner):
    """It gets snapshots and gives order objects, as any strategy of a user's does."""


def random_actions(env):
    for agent in env.possible_agents:
        env.action_space(agent).seed(0)
    return {agent: [env.action_space(agent).sample() for _ in range(100)] for agent in env.possible_agents}


def aec_steps_per_s(env, episodes):
    actions = random_actions(env)
    steps = 0
    start = time.process_time()
    for seed in range(episodes):
        env.reset(seed=seed)
        for agent in env.agent_iter():
            _, _, terminated, truncated, _ = env.last()
            env.step(None if terminated or truncated else actions[agent][steps // 8 % 100])
            steps += 1
    return steps / (time.process_time() - start)


def scripted_per_s(name, episodes, seats=None):
    scenario = load(name)
    start = time.process_time()
    for seed in range(episodes):
        agents.Match(scenario, seed, seats, record=False).run()
    return episodes * scenario.ticks * len(scenario.seats) / (time.process_time() - start)


def vector_per_s(name, learners, copies, spread=1.0):
    """Only the learners' decisions count. `spread` shrinks the random actions of a Box towards 0."""
    env = agents.vector_env(name, learners, copies)
    actions = {seat: np.array(drawn) for seat, drawn in random_actions(env).items()}
    if spread < 1:
        actions = {seat: spread * drawn for seat, drawn in actions.items()}
    ticks = load(name).ticks
    start = time.process_time()
    env.reset(0)
    for tick in range(ticks):
        env.step({seat: np.roll(drawn, tick, axis=0)[:copies] for seat, drawn in actions.items()})
    return copies * ticks * len(learners) / (time.process_time() - start)


if __name__ == "__main__":
    ours = market_env.env("baseline")
    works = {
        "simple_spread, AEC steps": lambda: aec_steps_per_s(simple_spread_v4.env(), 30),
        "baseline, AEC steps": lambda: aec_steps_per_s(ours, 20),
        "baseline, scripted": lambda: scripted_per_s("baseline", 30),
        "baseline, vector_env, every seat": lambda: vector_per_s("baseline", ours.possible_agents, 32),
        "open_market, scripted": lambda: scripted_per_s("open_market", 8),
        "open_market, nine users' strategies": lambda: scripted_per_s("open_market", 8, dict.fromkeys(LABS, Mine)),
        "open_market, vector_env, nine labs on full": lambda: vector_per_s("open_market", LABS, 4, 0.3),
    }
    if hasattr(agents, "references"):
        works["nine_labs, vector_env"] = lambda: vector_per_s("nine_labs", LABS, 8, 0.3)
    scripted_per_s("baseline", 1)
    rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    print(f"compiled: {market_env.compiled}; medians of {ROUNDS} rounds")
    for index, name in enumerate(works):
        rate = statistics.median(rates[index] for rates in rounds)
        ratio = statistics.median(rates[index] / rates[0] for rates in rounds)
        print(f"{name:<45}{rate:>10,.0f} a second {ratio:>6.1f} x")
