import pytest

import market_env
from market_env.orders import allocate, set_cooling, set_placement


def test_the_open_budget_owner_moves_each_teams_allowance():
    env = market_env.parallel_env("thin_market")
    env.reset(seed=0)
    own = env.spaces.of("finops")
    usual = [head.default for head in own.heads]

    def allowances(action):
        orders = own.decode(env.view("finops_0"), action)
        return {order.team: order.dollars for order in orders if type(order).__name__ == "set_allowance"}

    assert allowances(usual) == {}
    assert allowances([*usual[:-2], 0, 4]) == pytest.approx({"tenant_1": 0.4 * 1900, "tenant_2": 1.1 * 1400})
    assert sum(allowances([*usual[:-2], 6, 6]).values()) == pytest.approx(0.9 * 3900)


def test_the_open_operator_orders_only_what_changes():
    env = market_env.parallel_env("thin_market")
    env.reset(seed=0)
    own = env.spaces.of("operator")
    action = [head.default for head in own.heads]
    action[4] = own.heads[4].choices.index(("high", 3))
    assert own.decode(env.view("operator_0"), action) == [
        set_placement("compact"),
        allocate("high", 1),
        set_cooling(3, 1),
    ]
