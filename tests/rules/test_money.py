import pytest
from pytest import approx

import market_env
from agents import Match, play
from market_env import Award
from market_env import orders as o
from market_env.core import ledger
from scenarios import InputError
from scenarios.units import micros, rent_micros, to_milli

bid = o.bid_for_capacity


def test_money_is_whole_micro_dollars_and_rent_rounds_down():
    assert (micros(1.0000004), micros(1.0000006), to_milli(0.0014), to_milli(0.0016)) == (10**6, 10**6 + 1, 1, 2)
    assert (rent_micros(2.5, 4000, 900), rent_micros(1.0, 1, 7), rent_micros(0.29, 1000, 3600)) == (
        2_500_000,
        1,
        290_000,
    )


def test_a_reward_is_the_change_in_the_statement_times_the_scale():
    env = market_env.parallel_env("tiny", overrides={"reward_scale": 0.5})
    env.reset(seed=0)
    assert [env.step({"tenant_0": [bid(4, 3, job="a")]})[1]["tenant_0"] for _ in range(2)] == [-2, 48]


def test_welfare_counts_value_and_real_costs_and_no_transfer(match, job):
    game = match(jobs=[job("a")], ticks=1, **{"nodes.0.upkeep_per_hour": 0.75})
    game.step({"tenant_0": [bid(1, 5, job="a"), o.inspect_market()]})
    scores = game.scores()
    assert (scores["welfare"], scores["tenant_0"], scores["house"]) == (9.25, 8.5, 0.75)
    assert (scores["mean_price"], scores["utilization"]) == (1, 1 / 8)


def test_price_and_utilisation_count_only_the_measured_ticks(match, job):
    game = match(
        jobs=[job("a", 4, 9)], measured_ticks=2, **{"market.reserve": {"mean": 1, "steps": [[3600, 2], [7200, 7]]}}
    )
    for _ in range(3):
        game.step({"tenant_0": bid(4, 8, job="a")})
    assert (game.scores()["mean_price"], game.scores()["utilization"]) == (1.5, 0.5)


def test_every_open_bid_counts_at_its_full_price(match):
    game = match()
    assert game.step({"broker_0": [bid(2, 30), bid(2, 21), bid(2, 20)], "tenant_0": bid(1, 150)})["broker_0"] == -4
    assert game.view("broker_0").refusals == ("bid_for_capacity: it could cost $42.00 and $40.00 is left",)
    assert game.view("tenant_0").refusals == ()


def test_a_term_bid_counts_for_all_its_ticks_up_to_the_horizon(match):
    game = match()
    game.step({"broker_0": bid(4, 5.1, 5)})
    assert "could cost $102.00" in game.view("broker_0").refusals[0]
    game.run(10).step({"broker_0": bid(4, 12, 9)})
    assert (game.view("broker_0").budget, game.view("broker_0").leases[0].ticks_left) == (100 - 2 * 8, 1)


def test_resale_income_refills_a_budget_and_delivered_value_does_not(match, job):
    game = match(jobs=[job("a", 8)])
    game.step({"broker_0": [bid(4, 2, 2), o.return_to_spot(4)], "tenant_0": bid(8, 3, job="a")})
    assert (game.view("broker_0").budget, game.view("tenant_0").budget) == (100 - 16 + 4, 150 - 8)


@pytest.mark.parametrize(("value", "bankrupt"), [(500, False), (501, True)])
def test_a_tenant_is_bankrupt_once_it_has_lost_more_than_its_budget(match, job, value, bankrupt):
    assert match(jobs=[job("lost", value=value, deadline_s=3600)]).run(2).view("tenant_0").bankrupt == bankrupt


def test_a_bankrupt_owes_its_rent_while_its_gpus_go_back_on_sale_and_its_work_is_missed(match, job):
    game = match(jobs=[job("lost", 8, value=1000, deadline_s=3600), job("open", 8), job("later", arrival_s=14400)])
    assert [game.step(orders)["tenant_0"] for orders in ({"tenant_0": bid(4, 2, 3)}, {})] == [-8 - 300, -8 - 3]
    assert game.step({"tenant_1": bid(8, 1), "tenant_0": bid(1, 1)}) == {"tenant_0": -8, "broker_0": 0, "tenant_1": -8}
    view = game.view("tenant_0")
    assert (view.refusals, view.budget, view.pool().owned_gpus) == (("bid_for_capacity: you are bankrupt",), 0, 0)
    assert game.run().scores()["tenant_0"] == -24 - 306


def test_the_operator_is_bankrupt_when_its_bills_pass_its_budget(match):
    game = match(**{"seats.operator_0": {"budget": 2}, "nodes.0.upkeep_per_hour": 1})
    assert [game.run(tick).view("operator_0").bankrupt for tick in (2, 3)] == [False, True]


def test_ties_go_by_lottery_so_seat_order_is_no_advantage(match):
    seats = ("tenant_0", "broker_0", "tenant_1")
    ticks = [match(seed).step(dict.fromkeys(seats, bid(8, 2))) for seed in range(150)]
    assert [sum(gains[seat] < 0 for gains in ticks) for seat in seats] == approx([50] * 3, abs=15)


def test_a_malformed_order_raises_and_one_for_another_role_is_refused(match):
    for make in (lambda: bid(0, 1), lambda: bid(1, -1), lambda: bid(1, 1, 0), lambda: o.set_cooling(4)):
        with pytest.raises(InputError):
            make()
    game = match()
    game.step({"tenant_0": o.set_cooling(1)})
    assert game.view("tenant_0").refusals == ("set_cooling: not open to the role tenant",)
    assert game.run(2).view("tenant_0").refusals == ()
    with pytest.raises(InputError, match="over"):
        game.run().step()


def test_tiny_by_hand():
    summary = play("tiny").summary
    assert (summary["seats"]["tenant_0"]["reward"], summary["welfare"]) == (170 - 13, 170)
    assert play("tiny", seats={"tenant_0": "noop"}).summary["welfare"] == approx(-0.3 * 170)


def test_each_kind_of_money_has_its_own_name():
    kinds = {
        name: own for name, own in vars(ledger).items() if name.isupper() and type(own) is int and name != "MICROS"
    }
    assert sorted(kinds.values()) == list(range(len(ledger.KINDS)))
    assert [ledger.KINDS[own] for own in (ledger.ENERGY, ledger.BANKRUPTCY)] == ["energy", "bankruptcy"]


def test_the_operators_fees_do_not_refill_its_budget(match, job):
    game = match(**{"seats.operator_0": {"budget": 2}, "nodes.0.upkeep_per_hour": 1}, jobs=[job("long", 8, 6)])
    for _ in range(3):
        game.step({"tenant_0": bid(8, 1, job="long")})
    assert game.view("operator_0").bankrupt and game.scores()["operator_0"] > 0


def test_a_mechanism_cannot_award_a_step_that_nobody_bid(match):
    def clear(steps, supply):
        return [Award(len(steps) + 1, 1000, 1.0)] if steps else []

    with pytest.raises(InputError, match="does not exist"):
        Match(match().scenario, mechanism=clear).step({"tenant_0": bid(1, 2)})


def test_a_seat_with_no_quota_comes_last_once_it_has_borrowed_a_gpu(match, job):
    quotas = {"seats.tenant_0.quota": 0, "seats.tenant_1.quota": 1, "seats.broker_0.quota": 7}
    game = match(**quotas, **{"market.mechanism": "quota_borrow"})
    game.step({"tenant_0": bid(8, 1), "tenant_1": bid(8, 1)})
    assert [game.view(seat).pool().idle_gpus for seat in ("tenant_0", "tenant_1")] == [1, 7]
