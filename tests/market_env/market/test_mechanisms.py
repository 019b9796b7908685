from itertools import product
from random import Random
from statistics import fmean

import pytest

from agents import play
from market_env import Award, Step, Supply
from market_env.clearing.registry import MECHANISMS
from scenarios import InputError


def clear(name, steps, gpus, **supply):
    """GPUs and price by step."""
    awards = MECHANISMS[name]().clear(steps, Supply(1000 * gpus, **supply))
    return {award.step: (award.milli_gpus / 1000, pytest.approx(award.price)) for award in awards}


def step(seat, gpus, price, whole=True, running=False):
    return Step(seat, 1000 * gpus, float(price), whole, running)


BIDS = [step(0, 4, 9), step(1, 6, 7), step(2, 3, 5), step(1, 2, 3, whole=False)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # The gang of 6 is the first that does not fit, so its 7 is the price. Those that fill its gap pay their bids.
        ("uniform", {0: (4, 7), 2: (3, 5), 3: (1, 3)}),
        ("pay_as_bid", {0: (4, 9), 2: (3, 5), 3: (1, 3)}),
        ("posted_price", {0: (4, 4), 2: (3, 4)}),
        # Surplus over the reserve is 32 + 12 + 2. Without seat 0 it is 40, without seat 2 it is 40, without seat 1, 44.
        ("vcg", {0: (4, 1 + 26 / 4), 2: (3, 1 + 6 / 3), 3: (1, 1)}),
    ],
)
def test_priced_mechanisms_by_hand(name, expected):
    assert clear(name, BIDS, 8, reserve=1.0, posted_price=4.0) == expected


def test_uniform_charges_the_highest_rejected_bid_or_else_the_reserve():
    assert clear("uniform", [step(0, 4, 9), step(1, 4, 2)], 4, reserve=1.0) == {0: (4, 2)}
    assert clear("uniform", [step(0, 4, 9)], 8, reserve=1.0) == {0: (4, 1)}


def test_uniform_ignores_a_gang_larger_than_the_supply():
    assert clear("uniform", [step(0, 9, 8), step(1, 4, 9)], 8, reserve=1.0) == {1: (4, 1)}


@pytest.mark.parametrize("name", ["uniform", "pay_as_bid", "proportional", "posted_price"])
def test_adding_a_bid_never_lowers_what_a_winner_pays(name):
    rng = Random(name)
    for _ in range(1500):
        sizes = [rng.choice([1, 500, 1000, 2000, 6000, 9000]) for _ in range(rng.randint(2, 7))]
        steps = [
            Step(rng.randrange(4), size, rng.choice([1, rng.uniform(1, 9), 1e3]), rng.random() < 0.7) for size in sizes
        ]
        before, after = (
            {a.step: a.price for a in MECHANISMS[name]().clear(own, Supply(8000, 1.0, 2.0))}
            for own in (steps[:-1], steps)
        )
        assert all(after[index] >= before[index] for index in before.keys() & after.keys())
        assert name != "uniform" or max(after.values(), default=1) >= max(before.values(), default=1)


def test_under_proportional_an_expensive_step_buys_weight_for_itself_alone():
    steps = [Step(0, 1, 1e9), step(0, 8, 2, whole=False), step(1, 8, 6, whole=False)]
    assert clear("proportional", steps, 8) == {0: (0.001, 1e9), 1: (1.999, 2), 2: (6, 6)}
    assert clear("proportional", steps, 17, reserve=1.0) == {0: (0.001, 1), 1: (8, 1), 2: (8, 1)}


def test_proportional_shares_follow_prices():
    won = clear("proportional", [step(0, 8, 6, whole=False), step(1, 8, 2, whole=False)], 8)
    assert won == {0: (6, 6), 1: (2, 2)}


def test_under_proportional_a_seats_highest_step_goes_first():
    assert clear("proportional", [step(0, 4, 2), step(0, 4, 9), step(1, 4, 5)], 4) == {1: (4, 9)}


def one_piece_at_a_time(steps, gpus):
    """D'Hondt's method by its definition: of each seat's highest open step, the least held for the price goes next."""
    filled, is_open = [0] * len(steps), [True] * len(steps)

    def piece(at):
        return steps[at].milli_gpus // 1000 if steps[at].whole else 1

    def held_for_the_price(at):
        return (sum(won for won, own in zip(filled, steps) if own.seat == steps[at].seat) + piece(at)) / steps[at].price

    while any(is_open):
        cheapest_first = sorted((at for at in range(len(steps)) if is_open[at]), key=lambda at: steps[at].price)
        highest_by_seat = {steps[at].seat: at for at in cheapest_first}
        at = min(highest_by_seat.values(), key=held_for_the_price)
        fits = sum(filled) + piece(at) <= gpus
        filled[at] += piece(at) * fits
        is_open[at] = fits and filled[at] < steps[at].milli_gpus // 1000
    return {at: won for at, won in enumerate(filled) if won}


def test_proportional_matches_its_definition():
    rng = Random(0)
    for _ in range(300):
        steps = [step(rng.randrange(3), rng.randint(1, 5), rng.uniform(1, 9), rng.random() < 0.5) for _ in range(7)]
        gpus = rng.randint(1, 14)
        won = {at: award[0] for at, award in clear("proportional", steps, gpus).items()}
        assert won == one_piece_at_a_time(steps, gpus)


def test_sharing_without_prices_by_hand():
    steps, shares = [step(0, 8, 1, whole=False), step(1, 1, 1, whole=False)], (0.5, 0.5)
    assert clear("quota", steps, 8, shares=shares) == {0: (4, 0), 1: (1, 0)}
    assert clear("quota_borrow", steps, 8, shares=shares) == {0: (7, 0), 1: (1, 0)}
    borrowed = [step(0, 4, 1, running=True), step(0, 4, 1, running=True), step(1, 4, 1)]
    assert clear("quota_borrow", borrowed, 8, shares=shares).keys() == {0, 2}
    assert clear("fair_share", borrowed, 8, shares=shares, usage=(9.0, 0.0)).keys() == {0, 1}
    assert clear("fair_share", [step(0, 8, 9), step(1, 8, 1)], 8, shares=shares, usage=(9.0, 0.0)).keys() == {1}


def brute_force(steps, gpus, without=None):
    options = [
        [0] if s.seat == without else range(0, s.milli_gpus + 1, s.milli_gpus if s.whole else 1000) for s in steps
    ]
    fills = (fill for fill in product(*options) if sum(fill) <= 1000 * gpus)
    return max(sum(milli / 1000 * (s.price - 1) for milli, s in zip(fill, steps)) for fill in fills)


def gain(values, reports, gpus, seat):
    awards = MECHANISMS["vcg"]().clear(reports, Supply(1000 * gpus, 1.0))
    return sum(a.milli_gpus / 1000 * (values[a.step].price - a.price) for a in awards if values[a.step].seat == seat)


@pytest.mark.parametrize("case", range(150))
def test_vcg_matches_brute_force_and_no_misreport_gains(case):
    rng = Random(case)
    steps = [step(rng.randrange(3), rng.randint(1, 5), rng.uniform(1, 9), rng.random() < 0.7) for _ in range(6)]
    gpus = rng.randint(3, 12)
    for seat in range(3):
        honest = gain(steps, steps, gpus, seat)
        assert honest == pytest.approx(brute_force(steps, gpus) - brute_force(steps, gpus, seat), abs=1e-6)
        for _ in range(10):
            lies = [Step(seat, s.milli_gpus, rng.uniform(1, 15), s.whole) if s.seat == seat else s for s in steps]
            assert gain(steps, lies, gpus, seat) <= honest + 1e-6


def test_vcg_is_exact_among_many_gangs_of_few_sizes_and_close_prices():
    """Here its search leaves most steps out, so it is held against the plain knapsack table."""
    rng = Random(0)
    for _ in range(300):
        steps = [step(at, rng.choice([2, 3, 4, 8]), rng.uniform(4, 5)) for at in range(rng.randint(4, 16))]
        gpus = rng.randint(4, 25)
        best = [0.0] * (gpus + 1)
        for gang in steps:
            size = gang.milli_gpus // 1000
            for room in range(gpus, size - 1, -1):
                best[room] = max(best[room], best[room - size] + size * (gang.price - 1))
        won = clear("vcg", steps, gpus, reserve=1.0)
        assert sum(size * (steps[at].price - 1) for at, (size, _) in won.items()) == pytest.approx(best[gpus])


def test_vcg_keeps_the_better_of_two_sets_of_one_size():
    """Greedy takes 5 and strands 3. Of the pairs of 4 that fill the supply, the most expensive two win."""
    steps = [step(0, 5, 10), step(1, 4, 9), step(2, 4, 8.9), step(3, 4, 8.8), step(4, 1, 1)]
    assert clear("vcg", steps, 8, reserve=1.0) == {1: (4, 8.8), 2: (4, 8.8)}
    steps = [
        step(0, 5, 10),
        step(1, 3, 1),
        step(2, 1, 1),
        step(3, 4, 8),
        step(4, 2, 7.9),
        step(5, 2, 7.9),
        step(6, 4, 7),
    ]
    assert clear("vcg", steps, 8, reserve=0.0).keys() == {0, 2, 4}


def test_uniform_and_equilibrium_pay_as_bid_earn_the_textbook_revenue():
    """Five bidders, two units: 2 x the third highest of five uniform values is 1."""

    def equilibrium(v):  # the expected second highest of four others, given that it is below v
        return (3 * v - 2.4 * v**2) / (4 - 3 * v)

    rng, revenue = Random(0), {"uniform": [], "pay_as_bid": []}
    for _ in range(20_000):
        values = [rng.random() for _ in range(5)]
        for name, bid in (("uniform", float), ("pay_as_bid", equilibrium)):
            awards = MECHANISMS[name]().clear([step(seat, 1, bid(v)) for seat, v in enumerate(values)], Supply(2000))
            revenue[name].append(sum(award.price for award in awards))
    assert [fmean(own) for own in revenue.values()] == pytest.approx([1, 1], abs=0.01)


def test_a_users_mechanism_is_played_and_held_to_the_rules():
    def at_two_dollars(steps, supply):
        return [Award(index, step.milli_gpus, 2.0) for index, step in enumerate(steps)]

    assert play("tiny", mechanism=at_two_dollars).summary["seats"]["tenant_0"]["reward"] == 170 - 2 * 13
    with pytest.raises(InputError, match="a price that"):
        play("tiny", mechanism=lambda steps, _: [Award(0, steps[0].milli_gpus, 99.0)])
