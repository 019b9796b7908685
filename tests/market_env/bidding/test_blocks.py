"""How the flagship's scripts forecast prices, deal in blocks and use their weight."""

import pytest

from agents import Match, evaluate
from market_env.bidding.outlook import Outlook
from market_env.orders import buy_block

NO_BROKERS = {"broker_0": "noop", "broker_1": "noop"}


def blocks(match, seat):
    return [order for order in match.orders(seat) if isinstance(order, buy_block)]


def test_prices_from_before_a_window_opened_are_no_surprise_in_it():
    match = Match("open_market", record=False).run(16)
    assert Outlook(match.view("broker_0")).surprises == [0, 0]
    assert 0 not in Outlook(match.run(17).view("broker_0")).surprises


def test_the_expected_price_falls_with_every_pod_more():
    outlook = Outlook(Match("open_market").view("broker_0"))
    by_pods = [outlook.scarcity(0, [40.0 + 32 * pods, 32.0]) for pods in range(6)]
    assert by_pods == sorted(set(by_pods), reverse=True)


def test_two_merchants_each_take_one_of_the_two_h100_pods_that_pay():
    match = Match("open_market")
    for seat in NO_BROKERS:
        assert [order.pool for order in blocks(match, seat)].count("H100") == 1


@pytest.mark.parametrize(("planner", "buys"), [("planner", True), ("planner:stake=0", False)])
def test_labs_bring_in_a100s_when_no_broker_does(planner, buys):
    labs = [f"tenant_{number}" for number in range(12)]
    seating = NO_BROKERS | {"finops_0": "noop"} | dict.fromkeys(labs, planner)
    view = Match("open_market", 0, seating, record=False).run(12).view("broker_0")
    assert {window.pool for window in view.forwards.windows if window.nodes_sold} == ({"A100"} if buys else set())


def test_an_owner_gains_on_baseline_by_starving_the_team_whose_work_only_raises_prices():
    found = evaluate("treasurer", "baseline", seat="finops_0", seeds=range(20), against="treasurer:focus=0")
    assert found["gain_ci95"][0] > 0
