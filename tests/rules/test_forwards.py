import pytest
from pytest import approx

from market_env import orders as o
from scenarios import InputError

buy, sell = o.buy_forward, o.sell_forward


@pytest.fixture
def book(match):
    """Windows of two hours, and two wholesale nodes of 4 GPUs in blocks of two windows at $1.50."""

    def book(**changes):
        forwards = {"window_ticks": 2, "windows_ahead": 3, "block_windows": 2, "block_price": 1.5}
        nodes = [{"gpus": 8}, {"gpus": 4, "count": 2, "wholesale": True, "upkeep_per_hour": 0.25}]
        return match(**{"nodes": nodes, "market.forwards": forwards} | changes)

    return book


def refusals(game, seat):
    return [reason.partition(": ")[2] for reason in game.view(seat).refusals]


def test_a_block_is_committed_at_once_brings_its_node_and_is_a_real_cost(book):
    game = book()
    game.step({"broker_0": o.buy_block(1)})
    view = game.view("broker_0")
    assert (view.budget, view.forwards.positions, view.pool().free_gpus, view.pool().term_gpus) == (76, (4, 4, 0), 8, 4)
    assert [(own.first_tick, own.nodes_for_sale, own.nodes_sold, own.block_gpus) for own in view.forwards.windows] == [
        (2, 1, 1, 4),
        (4, 1, 1, 4),
        (6, 2, 0, 4),
    ]
    view = game.run(2).view("broker_0")
    assert (
        view.budget,
        view.pool().owned_gpus,
        view.pool().free_gpus,
        view.pool().term_gpus,
        view.forwards.nodes_sold,
    ) == (76, 4, 8, 4, (1,))
    assert [game.step()["broker_0"] for _ in range(5)] == [-6, -6, -6, -6, 0]
    assert (game.scores()["welfare"], game.scores()["house"], game.view("broker_0").budget) == (-25, -1, 76)
    assert game.result().positions.forward_gpus.tolist() == [8, 4, 4, 0, 0, 0]


def test_blocks_are_limited_by_nodes_money_the_open_windows_and_the_horizon(book):
    game = book(**{"seats.broker_0.budget": 47})
    game.step({"broker_0": [o.buy_block(1, 3), o.buy_block(1, 2), o.buy_block(0), o.buy_block(4)]})
    assert refusals(game, "broker_0") == [
        "2 blocks are for sale from that window", "it costs $48.00 and $47.00 is left",
        "windows 1 to 3 are open, not 0", "windows 1 to 3 are open, not 4",
    ]  # fmt: skip
    game.run(8).step({"broker_0": o.buy_block(5, 2)})
    assert game.view("broker_0").budget == 47 - 24
    game.run(10).step({"broker_0": o.buy_block(6)})
    assert refusals(game, "broker_0") == ["no window is left to trade"]


def test_a_job_leaves_a_node_whose_block_ends_and_keeps_its_work(book, job):
    game = book(
        jobs=[job("a", 8, 9), job("b", 4, 9, arrival_s=7200, deadline_s=1e6)], **{"job_rules.checkpoint_s": 1e6}
    )
    for tick in range(6):
        game.step({"tenant_0": [o.bid_for_capacity(8, 1), *[o.buy_block(1)] * (tick == 0)]})
    assert (game.view("tenant_0").events, game.view("tenant_0").jobs[1].remaining_s) == (
        ("b left a node whose block ended",),
        5 * 3600,
    )
    assert game.scores()["utilization"] == 1


def test_orders_rest_fill_in_part_and_trade_at_the_middle(book):
    game = book()
    game.step({"broker_0": [o.buy_block(1, 2), sell(2, 3, 2), sell(2, 2, 4), sell(2, 1, 4)], "tenant_1": buy(2, 2, 1)})
    window = game.view("tenant_0").forwards.windows[1]
    assert (window.asks, window.bids, window.price, game.view("tenant_1").budget) == (
        ((2, 3), (4, 3)),
        ((1, 2),),
        0,
        146,
    )
    # Two trade. An ask of 2 is left, so no price above 2 would clear.
    game.step({"tenant_0": buy(2, 2, 5)})
    assert (game.view("tenant_0").events, game.view("tenant_0").budget) == (
        ("bought 2 H100 for window 2 at $2.00",),
        142,
    )
    # One more trades, between the ask of 2 and the bid of 3. What is left of that bid holds the price at 3.
    game.step({"tenant_0": buy(2, 3, 3)})
    view = game.view("tenant_0")
    assert (view.forwards.windows[0].price, view.forwards.positions[0], view.budget) == (3, 3, 142 - 6 - 12)
    assert [(own.window, own.buys, own.gpus, own.price) for own in view.forwards.resting] == [(2, True, 2, 3)]
    game.step({"tenant_1": buy(2, 3, 6)})
    rows = game.result().forwards.query("window == 2")[["price", "traded_gpus", "bid_gpus", "ask_gpus"]]
    assert rows.values.tolist()[1:] == [[2, 2, 2, 4], [3, 1, 4, 3], [5, 3, 0, 0]]  # delivery ends the orders left
    assert [game.view(seat).budget for seat in ("tenant_0", "tenant_1")] == [136, 120]
    assert game.step() == {"tenant_0": -7, "broker_0": 7 + 15 - 12, "tenant_1": -15}
    assert [game.view(seat).pool().owned_gpus for seat in ("tenant_0", "broker_0", "tenant_1")] == [3, 2, 3]


def test_at_one_price_the_older_order_trades_first(book):
    for seed in range(4):
        game = book(seed=seed)
        game.step({"tenant_1": buy(2, 1, 3), "broker_0": o.buy_block(1)})
        game.step({"tenant_0": buy(2, 1, 3), "broker_0": sell(2, 1, 3)})
        assert [game.view(seat).forwards.positions[0] for seat in ("tenant_0", "tenant_1")] == [0, 1]


def test_cancelled_and_expired_orders_free_their_money(book):
    game = book()
    game.step({"tenant_0": [buy(3, 1, 1), buy(3, 1, 2), buy(3, 1, 4, expires_in=2), buy(3, 1, 8, expires_in=1)]})
    assert game.view("tenant_0").budget == 150 - 14
    game.step({"tenant_0": [o.cancel_forward(1), o.cancel_forward(1)], "tenant_1": o.cancel_forward(0)})
    assert (game.view("tenant_0").budget, refusals(game, "tenant_0"), len(refusals(game, "tenant_1"))) == (
        148,
        ["you have no resting order 1"],
        1,
    )
    game.step({"tenant_0": o.cancel_forward()})
    assert (game.view("tenant_0").budget, game.view("tenant_1").forwards.windows[1].bids) == (150, ())


def test_nobody_sells_what_they_lack_buys_what_they_cannot_pay_or_trades_with_themselves(book):
    game = book(**{"market.deal_cap": 100})
    game.step(
        {
            "broker_0": [
                o.buy_block(1),
                sell(1, 3, 5),
                sell(1, 2, 5),
                sell(3, 1, 5),
                buy(1, 1, 5),
                buy(1, 1, 4),
                sell(1, 1, 4),
                buy(2, 1, 34.5),
                buy(2, 1, 34),
            ]
        }
    )
    assert [reason[:24] for reason in refusals(game, "broker_0")] == [
        "you hold 1 unoffered GPU", "you hold 0 unoffered GPU",
        *["you cannot trade with yo"] * 2, "it could cost more than ",
    ]  # fmt: skip
    game.step({"tenant_0": [buy(3, 1, 0.01)] * 65})
    assert refusals(game, "tenant_0") == ["a seat has at most 64 resting orders"]
    with pytest.raises(InputError, match="whole number"):
        buy(1, 0.5, 1)


def test_a_bankrupts_orders_lapse_and_its_contracts_stand(book, job):
    game = book(jobs=[job("lost", value=1000, deadline_s=3600)])
    game.step({"tenant_0": [o.buy_block(2), sell(2, 4, 2)], "tenant_1": buy(2, 1, 2)})
    game.run(2).step({"tenant_1": buy(2, 1, 2, expires_in=1)})
    assert game.run(4).step()["tenant_0"] == 2 - 6
    assert game.view("tenant_1").pool().owned_gpus == 1


def test_a_failure_at_delivery_is_made_good_from_the_cluster_or_else_refunded_at_the_houses_price(book):
    game = book(**{"facility": {"failure_every_s": 1, "repair_s": 1e9, "electricity_per_kwh": 0}})
    game.step({"broker_0": [o.buy_block(1), sell(1, 3, 4)], "tenant_0": buy(1, 3, 4)})
    assert game.run(2).step() == {"tenant_0": -12 + 4.5, "broker_0": 12 - 6 + 1.5, "tenant_1": 0}


def test_the_new_markets_are_off_unless_a_scenario_has_them(match, book):
    for game in (match(), book(**{"market.mechanism": "quota"})):
        game.step({"tenant_0": [buy(1, 1, 1), o.rent_cloud(replicas=1)]})
        assert refusals(game, "tenant_0") == ["there is no forward market here", "there is no cloud here"]


def test_shocks_and_work_are_seen_as_far_as_a_seat_has_notice_or_inspects(match, job):
    shocks = {"every_s": 1, "duration_s": [7200, 7200], "load": [3, 3], "inspection_notice_s": 14400}
    game = match(
        jobs=[job("soon", 2, arrival_s=7200), job("late", arrival_s=7201)],
        shocks=shocks,
        **{"seats.tenant_0.notice_s": 7200},
    )
    seen = game.view("tenant_0")
    assert (
        [(own.first_tick, own.end_tick, own.load) for own in seen.shocks],
        [(own.name, own.tick) for own in seen.announced],
    ) == ([(1, 3, 3)], [("soon", 2)])
    assert game.view("broker_0").shocks == ()
    game.step({"broker_0": o.inspect_market()})
    assert [own.first_tick for own in game.view("broker_0").shocks] == [1, 4]
    assert [own.name for own in game.run(2).view("tenant_0").announced] == ["late"]
    stream = {
        "seats.tenant_0.arrivals": [{"gpus": 40, "gangs": {1: 1}, "duration_s": [60, 60], "workflow_jobs": [1, 1]}],
        "ticks": 4,
    }
    arrivals = match(shocks=shocks, **stream).result().jobs.arrival_s.value_counts()
    assert (arrivals[3600], arrivals[10800]) == (approx(7200, rel=0.05), approx(2400, rel=0.05))


def test_several_sellers_and_buyers_trade_at_one_price_each_for_its_own_part(book):
    game = book(**{"seats.broker_1": {"budget": 100}})
    asks = {"broker_0": [o.buy_block(1), sell(1, 2, 1)], "broker_1": [o.buy_block(1), sell(1, 1, 2), sell(1, 3, 9)]}
    game.step(asks | {"tenant_0": [buy(1, 1, 8), buy(1, 1, 0.5)], "tenant_1": buy(1, 2, 6)})
    assert game.run(2).step() == {"tenant_0": -4, "tenant_1": -8, "broker_0": 8 - 6, "broker_1": 4 - 6}


def test_utilisation_counts_a_wholesale_node_only_while_it_is_there(book, job):
    game = book(ticks=6, jobs=[job("long", 2, 6)])
    game.step({"broker_0": o.buy_block(1), "tenant_0": o.bid_for_capacity(2, 2, job="long")})
    while not game.done:
        game.step({"tenant_0": o.bid_for_capacity(2, 2, job="long")})
    # Eight GPUs for six hours, and four more for four.
    assert game.scores()["utilization"] == approx(2 * 6 / (8 * 6 + 4 * 4))


def test_a_buy_order_that_could_cost_too_much_names_the_money_left(book):
    game = book()
    game.step({"broker_0": buy(1, 8, 7)})
    assert refusals(game, "broker_0") == ["it could cost more than your $100.00"]


@pytest.mark.parametrize(("blocks", "cause"), [([], "outbid"), ([o.buy_block(1)], "could_not_afford")])
def test_money_that_went_on_a_block_is_not_there_for_a_higher_bid(book, job, blocks, cause):
    game = book(jobs=[job("wide", 8)], **{"seats.tenant_0.budget": 50})
    game.step({"tenant_0": [*blocks, o.bid_for_capacity(8, 2, job="wide")], "tenant_1": o.bid_for_capacity(8, 5)})
    assert game.result().causes[["cause", "to_win"]].values.tolist() == [[cause, 5.01]]


def test_each_pool_has_only_its_own_blocks_for_sale(book):
    nodes = [{"gpu": gpu} for gpu in ("H100", "A100")]
    nodes += [{"gpu": gpu, "count": count, "wholesale": True} for gpu, count in (("H100", 2), ("A100", 3))]
    windows = book(nodes=nodes).view("broker_0").forwards.windows
    assert {(window.pool, window.nodes_for_sale) for window in windows} == {("H100", 2), ("A100", 3)}
