import numpy as np
import pytest

from agents.tournament.statistics import LOOKS, alpha_rank, rank, replicator

ROCK_PAPER_SCISSORS = np.array([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]])
PRISONERS_DILEMMA = np.array([[3.0, 0], [5, 1]])


@pytest.mark.parametrize("seeds", [2, 4, 15])
def test_intervals_cover_and_equals_tie_at_the_stated_rate(seeds):
    rng = np.random.default_rng(0)
    rankings = [rank(rng.normal(size=seeds) * 3 + rng.normal(size=(2, seeds))) for _ in range(300)]
    assert np.mean([own.intervals[0, 0] < 0 < own.intervals[0, 1] for own in rankings]) == pytest.approx(0.95, abs=0.03)
    assert np.mean([own.ranks == [1, 1] for own in rankings]) == pytest.approx(0.95, abs=0.03)


def settled(rewards):
    """Seeds double while any pair is in doubt, as in a tournament."""
    for look in range(LOOKS):
        ranking = rank(rewards[:, : 30 * 2**look], LOOKS)
        if not ranking.more_seeds.any():
            break
    return ranking.ranks


def test_twenty_that_are_alike_all_rank_first_however_often_they_are_looked_at():
    rng = np.random.default_rng(0)
    assert sum(set(settled(100 + rng.gumbel(0, 10, (20, 960)))) == {1} for _ in range(40)) >= 37


def test_one_that_is_five_percent_better_is_told_from_all_the_rest():
    rng = np.random.default_rng(0)
    means = np.array([[105.0]] + [[100.0]] * 9)
    assert sum(settled(rng.normal(means, 13, (10, 960))) == [1] + [2] * 9 for _ in range(20)) >= 17


def test_the_seeds_that_it_asks_for_are_enough():
    steps = np.tile([1.0, -1.0], 500)
    rewards = np.array([10 + 0.3 + steps, np.full(1000, 10.0)])
    more = rank(rewards[:, :10]).more_seeds[0, 1]
    assert rank(rewards[:, :10]).ranks == [1, 1] and rank(rewards[:, : 10 + more + more % 2]).ranks == [1, 2]
    assert rank(rewards[:, : (10 + more) // 4 * 2]).ranks == [1, 1]


def test_pairing_sees_a_small_steady_lead():
    rng = np.random.default_rng(0).normal(size=20) * 100
    assert rank(np.array([rng, rng + 1, rng])).ranks == [2, 1, 2]


def test_rock_paper_scissors_cycles_around_even_shares():
    assert alpha_rank(ROCK_PAPER_SCISSORS) == pytest.approx([1 / 3] * 3)
    shares = replicator(ROCK_PAPER_SCISSORS, np.array([0.5, 0.3, 0.2]))
    assert shares.prod(1) == pytest.approx(0.5 * 0.3 * 0.2, rel=1e-4)  # conserved on every orbit
    assert shares.mean(0) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_defection_takes_over_the_prisoners_dilemma():
    assert alpha_rank(PRISONERS_DILEMMA) == pytest.approx([0, 1], abs=1e-6)
    assert replicator(PRISONERS_DILEMMA)[-1] == pytest.approx([0, 1], abs=1e-6)
