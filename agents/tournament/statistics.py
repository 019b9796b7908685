"""Paired tests and ranks, replicator dynamics and alpha-rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, special, stats

from agents.analysis.evaluation import interval

Floats = NDArray[np.float64]
LEVEL = 0.05  # the chance that any two entries that are alike are told apart
LOOKS = 6  # at the standings, when seeds are added until the order is clear; the level is shared among them
CLOSE_ENOUGH = 0.04  # two entries that surely differ by less than this share of their reward need no more seeds


@dataclass(frozen=True)
class Ranking:
    """Each array is by entry, and then by end or by the other entry."""

    intervals: Floats
    beats: NDArray[np.bool_]
    more_seeds: NDArray[np.int64]  # that would probably settle the pair; 0 once it is settled

    @property
    def ranks(self) -> list[int]:
        """One more than the number of entries that are clearly better, so that ties share a rank."""
        return [1 + int(count) for count in self.beats.sum(0)]


def rank(rewards: Sequence[Floats] | Floats, looks: int = 1) -> Ranking:
    """From rewards by entry and seed. Each pair gets Student's test on the seeds that both played.

    Holm's method corrects for the number of pairs.
    """
    count = len(rewards)
    beats = np.zeros((count, count), bool)
    more_seeds = np.zeros((count, count), np.int64)
    intervals = np.array([interval(by_seed) for by_seed in rewards])
    if count < 2:
        return Ranking(intervals, beats, more_seeds)
    first, second = np.array(list(combinations(range(count), 2))).T
    seeds, leads, errors = np.array([_lead(rewards[one], rewards[other]) for one, other in zip(first, second)]).T
    chances = 2 * stats.t.sf(np.abs(leads) / errors, seeds - 1)
    order = np.argsort(chances)
    level = LEVEL / looks
    is_clear = np.zeros(len(order), bool)
    is_clear[order] = np.logical_and.accumulate(chances[order] <= level / np.arange(len(order), 0, -1))
    beats[first, second] = is_clear & (leads > 0)
    beats[second, first] = is_clear & (leads < 0)

    sizes = np.abs(intervals.mean(1))
    tolerances = CLOSE_ENOUGH * np.maximum(sizes[first], sizes[second])
    is_close = np.abs(leads) + stats.t.isf(LEVEL / 2, seeds - 1) * errors <= np.maximum(tolerances, 1e-6)
    # A lead is clear, or shown to be small, once its error has fallen far enough.
    clear_errors = np.abs(leads) / stats.norm.isf(level / (2 * max((~is_clear).sum(), 1)))
    close_errors = (tolerances - np.abs(leads)) / stats.norm.isf(LEVEL / 2)
    needed = seeds * (errors / np.maximum(np.maximum(clear_errors, close_errors), 1e-3 * errors)) ** 2
    more = np.where(is_clear | is_close, 0, np.maximum(np.ceil(needed - seeds), 1))
    more_seeds[first, second] = more_seeds[second, first] = more
    return Ranking(intervals, beats, more_seeds)


def _lead(one: Floats, other: Floats) -> tuple[int, float, float]:
    """The seeds that both played, the first's mean lead on them, and its standard error."""
    seeds = min(len(one), len(other))
    differences = one[:seeds] - other[:seeds]
    return seeds, float(differences.mean()), max(float(differences.std(ddof=1) / np.sqrt(seeds)), 1e-9)


def _scaled(payoffs: Floats) -> Floats:
    scaled: Floats = (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1.0)
    return scaled


def replicator(payoffs: Floats, start: Floats | None = None, time: float = 200.0) -> Floats:
    """Population shares at 200 moments, where payoffs[a, b] is what a earns against b, scaled to span 1."""
    scaled = _scaled(payoffs)
    first = np.zeros(len(payoffs)) if start is None else np.log(start)
    # In logs the shares stay on the simplex whatever the solver's error.
    path = integrate.solve_ivp(
        lambda _, logs: scaled @ special.softmax(logs),
        (0, time),
        first,
        t_eval=np.linspace(0, time, 200),
        rtol=1e-8,
        atol=1e-9,
    )
    shares: Floats = special.softmax(path.y.T, axis=1)
    return shares


def alpha_rank(payoffs: Floats, intensity: float = 100.0, population: int = 50) -> Floats:
    """The share of time that a population spends on each strategy (Omidshafiei et al., 2019), with one population."""
    scaled = _scaled(payoffs)
    count = len(payoffs)
    # [r, m]: the chance that a mutant m takes over from residents r.
    advantage = intensity * (scaled.T - scaled)
    fixation = np.exp(-special.logsumexp(-advantage[:, :, None] * np.arange(population), axis=2))
    moves = np.maximum(fixation, 1e-12) * (1 - np.eye(count))
    balance = np.vstack([(moves - np.diag(moves.sum(1))).T, np.ones(count)])
    shares: Floats = np.linalg.lstsq(balance, np.eye(count + 1)[-1])[0].clip(0)
    return shares
