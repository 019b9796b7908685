from agents import Match, play
from market_env.orders import inspect_market, set_swap_floor
from scenarios import load

SHORT = {"ticks": 12}


def test_a_strategy_that_is_swapped_in_does_not_inherit_parameters(write):
    tuned = load("baseline", {"seats.tenant_0.strategy": "pacing", "seats.tenant_0.params": {"gain": 0.5}})
    assert load(tuned, {"seats.tenant_0.strategy": "pacing"}).seats["tenant_0"].params == {"gain": 0.5}
    assert load(tuned, {"seats.tenant_0.strategy": "truthful"}).seats["tenant_0"].params == {}
    both = {"seats.tenant_0.params.multiple": 2, "seats.tenant_0.strategy": "adaptive"}
    assert load(tuned, both).seats["tenant_0"].params == {"multiple": 2}
    write("base.yaml", "extends: baseline\nseats: {tenant_0: {strategy: pacing, params: {gain: 0.5}}}")
    assert (
        load(write("b.yaml", "extends: base.yaml\nseats: {tenant_0: {strategy: truthful}}")).seats["tenant_0"].params
        == {}
    )


def test_a_strategy_is_asked_at_most_once_a_tick_and_orders_can_go_on_top():
    asked = []

    class Counted:
        def act(self, view):
            asked.append(view.tick)
            return [inspect_market()]

    match = Match("tiny", seats={"tenant_0": Counted})
    match.orders("tenant_0").clear()
    match.step({"tenant_0": [*match.orders("tenant_0"), set_swap_floor(3)]})
    match.orders("tenant_0")
    assert match.run(3).result().orders.groupby("tick").size().tolist() == [2, 1, 1] and asked == [0, 1, 2]


def test_asking_for_every_seats_orders_changes_nothing():
    match = Match("open_market", overrides=SHORT)
    while not match.done:
        match.step({seat: match.orders(seat) for seat in match.scenario.seats})
    assert match.result().summary == play("open_market", overrides=SHORT).summary
