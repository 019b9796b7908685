"""An owner's allowances must leave room for the bids of the same tick, its own and its teams'."""

import numpy as np
import pytest

import agents
import scenarios
from market_env.orders import set_allowance


def refused_bids(orders, seats):
    bids = orders[orders.seat.isin(seats) & orders.order.str.contains("bid_for_capacity")]
    assert len(bids) > 40
    return bids[bids.refusal.str.contains("it could cost")].refusal.tolist()


@pytest.mark.parametrize("script", ["treasurer", "portfolio_manager"])
def test_a_script_that_is_short_of_money_can_still_bid_to_host(script):
    world = scenarios.load("open_market", {"seats.finops_0.budget": 1700})
    assert refused_bids(agents.play(world, 1, {"finops_0": script}).orders, ["finops_0"]) == []


def test_an_owner_that_explores_voids_no_bid_in_its_company():
    rng = np.random.default_rng(0)
    owner = agents.as_strategy(lambda observation: rng.uniform(-1, 1, 5))
    seats = {"finops_0": owner, "tenant_1": "best_constant", "tenant_2": "best_constant"}
    assert refused_bids(agents.play("company", 0, seats).orders, list(seats)) == []


def test_the_first_grant_is_worked_by_hand():
    """Four even shares of the $1,200 that it holds, less $44 of cushion and $550 for bills, split 680 to 320."""
    orders = agents.Match("company", 0, {"finops_0": "best_constant"}).orders("finops_0")
    grant = 4 * (1200 - 44 - 550) / 96
    allowances = {order.team: order.dollars for order in orders if isinstance(order, set_allowance)}
    assert allowances == pytest.approx({"tenant_1": 680 + 0.68 * grant, "tenant_2": 320 + 0.32 * grant})
