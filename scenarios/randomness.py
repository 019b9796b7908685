"""Exogenous randomness. Each source has its own stream, so nothing that a seat does can change another."""

import math
from random import Random

from scenarios.schema.base import Signal

NOISE_MEMORY = 0.9  # correlation of a signal's noise from one tick to the next

# (tick, seed) pairs, in order. From that tick on, draws come from that seed, and what came before stays as it was.
Redraws = tuple[tuple[int, int], ...]


def stream(seed: int, name: str) -> Random:
    """A generator of its own for one named source of randomness."""
    return Random(f"{seed}/{name}")


def redraw(rng: Random, name: str, redraws: Redraws, tick: int) -> bool:
    """Call it in each tick, before the stream's draws for that tick. Returns whether the stream begins afresh there."""
    found = False
    for first_tick, seed in redraws:
        if first_tick == tick:
            rng.seed(f"{seed}/{name}")
            found = True
    return found


def seed_at(seed: int, redraws: Redraws, tick: int) -> int:
    """The seed that holds in a tick."""
    for first_tick, later_seed in redraws:
        if first_tick <= tick:
            seed = later_seed
    return seed


# Only Random.random() is promised to give the same numbers in every Python, so draws are built on it.
def uniform(rng: Random, low: float, high: float) -> float:
    return low + (high - low) * rng.random()


def integer(rng: Random, low: int, high: int) -> int:
    """A uniform draw, with both ends included."""
    return low + int((high - low + 1) * rng.random())


def exponential(rng: Random) -> float:
    return -math.log(1.0 - rng.random())


def normal(rng: Random) -> float:
    return math.sqrt(2.0 * exponential(rng)) * math.cos(2.0 * math.pi * rng.random())


def weighted(rng: Random, weights: list[float], total: float) -> int:
    left = total * rng.random()
    for index in range(len(weights) - 1):
        left -= weights[index]
        if left < 0.0:
            return index
    return len(weights) - 1


def poisson(rng: Random, mean: float) -> int:
    if mean > 200.0:
        return max(0, int(mean + math.sqrt(mean) * normal(rng) + 0.5))
    count = 0
    floor = math.exp(-mean)
    product = rng.random()
    while product > floor:
        count += 1
        product *= rng.random()
    return count


def series(signal: Signal, seed: int, name: str, ticks: int, tick_s: float, redraws: Redraws = ()) -> list[float]:
    """The signal's value in each tick. A redraw changes the noise to come, and not the episode's level."""
    level = signal.mean
    swing = signal.swing
    noise = signal.noise
    steps = signal.steps
    if not (swing or noise or steps or signal.spread):
        return [level] * ticks
    rng = stream(seed, name)
    scale = uniform(rng, 1.0 - signal.spread, 1.0 + signal.spread)
    delay_s = uniform(rng, 0.0, signal.jitter_s)
    wander = noise * normal(rng)
    mean = level
    period_s = signal.period_s
    peak_s = signal.peak_s
    repeat_s = signal.repeat_s
    # A tick gets the cycle's average over it, so that long ticks do not alias.
    half_angle = math.pi * tick_s / period_s
    swing *= math.sin(half_angle) / half_angle
    values: list[float] = []
    next_step, last_clock_s = 0, 0.0
    for tick in range(ticks):
        clock_s = tick * tick_s - delay_s
        if repeat_s is not None:
            clock_s %= repeat_s
        if clock_s < last_clock_s:
            level, next_step = mean, 0
        last_clock_s = clock_s
        while next_step < len(steps) and steps[next_step][0] <= clock_s:
            level = steps[next_step][1]
            next_step += 1
        cycle = 1.0 + swing * math.cos(2.0 * math.pi * ((tick + 0.5) * tick_s - peak_s) / period_s)
        values.append(level * scale * cycle * math.exp(wander - noise * noise / 2.0))
        if noise:
            redraw(rng, name, redraws, tick + 1)
            wander = NOISE_MEMORY * wander + noise * math.sqrt(1.0 - NOISE_MEMORY * NOISE_MEMORY) * normal(rng)
    return values
