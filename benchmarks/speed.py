"""Decisions a CPU second on `baseline`, as a ratio to mpe2's simple_spread timed in turn with it.

It also runs on an earlier release, for which the rows that need later features are left out.
"""

import statistics
import subprocess
import sys
import time

import numpy as np
from mpe2 import simple_spread_v4

import agents
import market_env

ROUNDS = 5
COPIES = 32
# The same day with the scripts' steps read from their source, and whole views.
UNCOMPILED = """
import importlib.machinery as machinery, sys, time, market_env, agents.match
from pathlib import Path
for name in [name for name in sys.modules if name.startswith("market_env.bidding")]:
    del sys.modules[name]
folder = str(Path(market_env.__file__).parent / "bidding")
sys.path_importer_cache[folder] = machinery.FileFinder(folder, (machinery.SourceFileLoader, [".py"]))
parent = str(Path(folder).parent)
sys.path_importer_cache[parent] = machinery.FileFinder(parent, (machinery.SourceFileLoader, [".py"]))
del market_env.bidding
agents.match.reads_briefly = lambda strategy: False
agents.match.Match("open_market", 99, record=False).run()
assert sys.modules["market_env.bidding.workflows"].__file__.endswith(".py")
start = time.process_time()
for seed in range(5):
    agents.match.Match("open_market", seed, record=False).run()
print((time.process_time() - start) / 5)
"""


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


def scripted_day_s(scenario, episodes):
    start = time.process_time()
    for seed in range(episodes):
        agents.Match(scenario, seed, record=False).run()
    return (time.process_time() - start) / episodes


def vector_decisions_per_s(learners):
    """Every seat's decisions count, as they do for the scripts."""
    env = agents.vector_env("baseline", learners, COPIES)
    actions = {seat: np.array(drawn) for seat, drawn in random_actions(env).items()}
    start = time.process_time()
    env.reset(0)
    for tick in range(TICKS):
        env.step({seat: np.roll(drawn, tick, axis=0)[:COPIES] for seat, drawn in actions.items()})
    return COPIES * TICKS * len(SEATS) / (time.process_time() - start)


if __name__ == "__main__":
    ours = market_env.env("baseline")
    SEATS, TICKS = ours.possible_agents, ours.scenario.ticks
    works = {
        "simple_spread, AEC steps": lambda: aec_steps_per_s(simple_spread_v4.env(), 30),
        "AEC steps, with random actions": lambda: aec_steps_per_s(ours, 20),
        "scripted decisions": lambda: TICKS * len(SEATS) / scripted_day_s("baseline", 30),
    }
    if hasattr(agents, "vector_env"):
        works["vector_env, every seat a learner"] = lambda: vector_decisions_per_s(SEATS)
        works["vector_env, one learner among scripts"] = lambda: vector_decisions_per_s(SEATS[:1])
    scripted_day_s("baseline", 1)
    rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    print(f"compiled: {market_env.compiled}; medians of {ROUNDS} rounds")
    for index, name in enumerate(works):
        rate = statistics.median(rates[index] for rates in rounds)
        ratio = statistics.median(rates[index] / rates[0] for rates in rounds)
        print(f"{name:<40}{rate:>10,.0f} a second {ratio:>6.1f} x")
    if hasattr(agents, "vector_env"):
        day_s = min(scripted_day_s("open_market", 5) for _ in range(2))
        slow_s = float(subprocess.check_output([sys.executable, "-P", "-c", UNCOMPILED]))
        print(f"A day of open_market takes {day_s:.3f} s: {day_s / slow_s:.2f} of the time with uncompiled scripts")
