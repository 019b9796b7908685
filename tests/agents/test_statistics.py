import numpy as np
import pytest

from agents.tournament.statistics import alpha_rank, rank, replicator

ROCK_PAPER_SCISSORS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])
PRISONERS_DILEMMA = np.array([[3.0, 0], [5, 1]])


@pytest.mark.parametrize("seeds", [2, 4, 15])
def test_intervals_cover_and_equals_tie_at_the_stated_rate(seeds):
    luck = np.random.default_rng(0)
    rankings = [rank(luck.normal(size=seeds) * 3 + luck.normal(size=(2, seeds))) for _ in range(300)]
    assert np.mean([own.intervals[0, 0] < 0 < own.intervals[0, 1] for own in rankings]) == pytest.approx(0.95, abs=0.03)
    assert np.mean([own.ranks == [1, 1] for own in rankings]) == pytest.approx(0.95, abs=0.03)


def test_pairing_sees_a_small_steady_lead():
    luck = np.random.default_rng(0).normal(size=20) * 100
    assert rank(np.array([luck, luck + 1, luck])).ranks == [2, 1, 2]


def test_rock_paper_scissors_cycles_around_even_shares():
    assert alpha_rank(ROCK_PAPER_SCISSORS) == pytest.approx([1 / 3] * 3)
    shares = replicator(ROCK_PAPER_SCISSORS, np.array([0.5, 0.3, 0.2]))
    assert shares.prod(1) == pytest.approx(0.5 * 0.3 * 0.2, rel=1e-4)  # conserved on every orbit
    assert shares.mean(0) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_defection_takes_over_the_prisoners_dilemma():
    assert alpha_rank(PRISONERS_DILEMMA) == pytest.approx([0, 1], abs=1e-6)
    assert replicator(PRISONERS_DILEMMA)[-1] == pytest.approx([0, 1], abs=1e-6)
