"""Compiled code has 64-bit integers, which wrap without a word. Money must never be kept in one."""

from market_env.orders import LARGEST, bid_for_capacity

MOST_DOLLARS = 1e12


def test_a_balance_past_64_bits_of_micro_dollars_is_exact(match, job):
    played = match(jobs=[job(f"j{index}", 0.5, value=MOST_DOLLARS) for index in range(16)])
    played.step({"tenant_0": bid_for_capacity(8, 1)})
    assert played.game.seats[0].account.balance == 16 * 10**18 - 8 * 10**6 > 2**63


def test_a_bid_whose_cost_is_past_64_bits_is_refused_and_not_wrapped_into_the_budget(match):
    played = match(**{"seats.tenant_0.budget": MOST_DOLLARS})
    played.step({"tenant_0": bid_for_capacity(LARGEST, LARGEST)})
    assert played.view("tenant_0").refusal_types == ("over_budget",)
