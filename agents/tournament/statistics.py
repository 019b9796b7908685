"""Paired bootstrap intervals and ranks, replicator dynamics and alpha-rank."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, special, stats

from agents.analysis.evaluation import interval

Floats = NDArray[np.float64]
RESAMPLES = 2000
FEWEST_BOOTSTRAP_SEEDS = 10  # a resample cannot reach outside the sample, so fewer get Student's interval


@dataclass(frozen=True)
class Ranking:
    intervals: Floats  # by entry: low, high
    beats: NDArray[np.bool_]  # [a, b]: the interval of a's lead over b is above zero

    @property
    def ranks(self) -> list[int]:
        """One more than the number of entries that are clearly better, so that ties share a rank."""
        return [1 + int(count) for count in self.beats.sum(0)]


def rank(rewards: Floats) -> Ranking:
    """From rewards by entry and seed."""
    method = _student if rewards.shape[1] < FEWEST_BOOTSTRAP_SEEDS else _bootstrap
    intervals, least_leads = method(rewards)
    return Ranking(intervals, least_leads > 1e-9)


def _student(rewards: Floats) -> tuple[Floats, Floats]:
    """Each entry's interval, and the low end of the interval of its lead over each other."""
    least_leads = np.array([[interval(by_entry - other)[0] for other in rewards] for by_entry in rewards])
    return np.array([interval(by_entry) for by_entry in rewards]), least_leads


def _bootstrap(rewards: Floats) -> tuple[Floats, Floats]:
    """The same from resamples of whole seeds, so that comparisons stay paired."""
    seeds = rewards.shape[1]
    # Plain percentiles are too narrow with few seeds, so they are widened (Hesterberg's expanded interval).
    tail = stats.norm.cdf(-np.sqrt(seeds / (seeds - 1)) * stats.t.ppf(0.975, seeds - 1))
    luck = np.random.default_rng(0)
    even = np.full(seeds, 1 / seeds)
    means = np.hstack([rewards @ luck.multinomial(seeds, even, 100).T / seeds for _ in range(RESAMPLES // 100)])
    least_leads = np.stack([np.quantile(by_entry - means, tail, axis=1) for by_entry in means])
    return np.quantile(means, [tail, 1 - tail], axis=1).T, least_leads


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
