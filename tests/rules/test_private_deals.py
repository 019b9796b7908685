import numpy as np
import pytest

import agents
from market_env import orders as o


def holding(seat):
    """A match in which nobody acts, and one seat holds a GPU now and a block in window 1. The cap is $12."""
    match = agents.Match("open_market", 0, dict.fromkeys(agents.Match("open_market").scenario.seats, "noop"))
    floors = {name: [o.set_swap_floor(0)] for name in ("broker_0", "broker_1", "tenant_0", "tenant_1", "finops_0")}
    match.step(floors | {seat: [o.set_swap_floor(0), o.bid_for_capacity(1, 3, 6), o.buy_block(1, 1, "A100")]})
    return match


@pytest.mark.parametrize(
    ("seat", "order"),
    [
        ("broker_1", o.propose_swap("broker_0", 1, 12.01)),
        ("broker_0", o.post_offer(1, 12.01)),
        ("broker_0", o.sell_forward(1, 1, 7.81, "A100")),
        ("broker_1", o.buy_forward(1, 1, 7.81, "A100")),
    ],
)
def test_no_deal_is_above_the_cap(seat, order):
    match = holding("broker_0")
    match.step({seat: [order]})
    assert match.view(seat).refusal_types == ("over_limit",)


def test_a_gpu_cannot_be_passed_to_and_fro():
    match = holding("broker_0")
    for _ in range(4):
        match.step(
            {
                "broker_1": [o.propose_swap("broker_0", 1, 12, 1)] * 50,
                "broker_0": [o.propose_swap("broker_1", 1, 0, 1)] * 50,
            }
        )
    assert match.scores()["broker_1"] == -4 * 12 / 4


def test_nor_can_a_forward():
    match = holding("broker_0")
    for _ in range(3):
        match.step(
            {"broker_0": [o.sell_forward(1, 16, 7, "A100", 1)], "broker_1": [o.buy_forward(1, 16, 7, "A100", 1)]}
        )
        match.step(
            {"broker_1": [o.sell_forward(1, 16, 0, "A100", 1)], "broker_0": [o.buy_forward(1, 16, 0, "A100", 1)]}
        )
    assert match.run().scores()["broker_1"] == -16 * 7 * 2


def test_an_owner_and_its_team_do_not_deal_with_each_other():
    match = holding("tenant_1")
    match.step({"finops_0": [o.propose_swap("tenant_1", 1, 10)], "tenant_1": [o.sell_forward(1, 1, 7, "A100")]})
    assert match.view("finops_0").refusal_types == ("self_trade",)
    match.step({"finops_0": [o.buy_forward(1, 1, 7, "A100")]})
    assert match.view("finops_0").refusal_types == ("self_trade",)


@pytest.mark.parametrize(
    "change",
    [
        {"market.reserve": 4},
        {"market.term_reserve": 7},
        {"market.mechanism": "proportional"},
        {"market.mechanism": "posted_price"},
    ],
)
def test_the_brokers_do_no_worse_than_nothing_when_a_rule_changes(change):
    days = [agents.Match("open_market", seed, overrides=change, record=False).run().scores() for seed in range(20, 23)]
    assert np.mean([day["broker_0"] + day["broker_1"] for day in days]) > -50
