import pytest
from pytest import approx

from agents import Match
from market_env import Award
from market_env import orders as o
from market_env.market.mechanisms import PayAsBid

bid = o.bid_for_capacity
TWO_POOLS = {"nodes": [{"gpu": "H100"}, {"gpu": "A100", "price_factor": 0.5}]}


def leases(game, seat):
    return [(own.pool, own.gpus, own.price, own.ticks_left, own.sold) for own in game.view(seat).leases]


def refusals(game, seat):
    return [reason.partition(": ")[2] for reason in game.view(seat).refusals]


def test_a_term_lease_is_capped_locked_in_and_paid_for_idle(match):
    game = match()
    assert game.step({"broker_0": bid(6, 3, duration=3)})["broker_0"] == -4 * 3
    pool = game.view("broker_0").pool()
    assert (pool.owned_gpus, pool.idle_gpus, pool.free_gpus, pool.term_gpus, pool.term_price) == (4, 4, 4, 0, 3)
    assert game.view("broker_0").budget == 100 - 36
    assert [game.step()["broker_0"] for _ in range(3)] == [-12, -12, 0]
    assert (game.view("broker_0").pool().term_gpus, game.view("broker_0").budget) == (4, 64)


def test_each_pool_has_its_own_reserves_and_the_term_reserve_is_never_below_the_spot_one(match):
    pools = match(**TWO_POOLS).view("tenant_0").pools
    assert [(pool.reserve, pool.term_reserve) for pool in pools] == [(1, 2), (0.5, 1)]
    assert match(**{"market.reserve": 3}).view("tenant_0").pool().term_reserve == 3


def test_bids_outside_the_rules_are_refused(match):
    game = match(**{"market.term_max_ticks": 3})
    assert (
        game.step({"broker_0": [bid(1, 0.9), bid(1, 1.9, 2), bid(1, 2, 4), bid(1, 2, 3), bid(1, 2, pool="L4")]})[
            "broker_0"
        ]
        == -2
    )
    assert [reason[:16] for reason in refusals(game, "broker_0")] == ["the price is bel"] * 2 + [
        "a lease lasts at",
        "unknown pool 'L4",
    ]


def test_without_prices_there_are_no_term_leases_and_no_budget_limit(match):
    game = match(**{"market.mechanism": "quota_borrow"})
    assert game.step({"broker_0": [bid(1, 9, 2), bid(3, 1e6)]})["broker_0"] == 0
    assert (refusals(game, "broker_0"), game.view("broker_0").pool().idle_gpus) == (
        ["quota_borrow has no term leases"],
        3,
    )


def test_the_term_auction_clears_before_the_spot_one(match):
    assert match().step({"broker_0": bid(4, 2, 2), "tenant_0": bid(8, 9)}) == {
        "tenant_0": -36,
        "broker_0": -8,
        "tenant_1": 0,
    }


def test_an_offer_is_sublet_in_part_and_expires(match):
    game = match()
    game.step({"broker_0": [bid(4, 2, 6), o.post_offer(3, 5, duration=3, expires_in=2), o.post_offer(2, 5)]})
    assert refusals(game, "broker_0") == ["you hold 1 unoffered GPUs over those ticks, not 2"]
    assert [(own.gpus, own.price, own.ticks, own.expires_in) for own in game.view("tenant_0").offers] == [(3, 5, 3, 2)]
    assert game.step({"tenant_0": o.accept_offer(0, 1)}) == {"tenant_0": -5, "broker_0": 5 - 8, "tenant_1": 0}
    assert leases(game, "broker_0") == [("H100", 4, 2, 4, False), ("H100", 1, 5, 2, True)]
    assert (game.view("tenant_0").budget, game.view("broker_0").pool().owned_gpus) == (135, 3)
    assert game.fork().step({"tenant_1": o.accept_offer(0, 7)})["tenant_1"] == -10
    game.run(3).step({"tenant_0": o.accept_offer(0)})
    assert "expired" in refusals(game, "tenant_0")[0]
    assert game.step()["broker_0"] == -8


def test_nobody_sublets_for_longer_than_they_hold_or_to_one_who_cannot_pay(match):
    game = match(**{"market.deal_cap": 100})
    game.step(
        {"broker_0": [bid(2, 2, 3), bid(1, 2, 5), o.post_offer(2, 5, duration=3), o.post_offer(3, 25.5, duration=2)]}
    )
    assert refusals(game, "broker_0") == ["you hold 1 unoffered GPUs over those ticks, not 2"]
    game.step({"tenant_0": o.accept_offer(0), "tenant_1": o.propose_swap("broker_0", 2, 9, 3)})
    assert refusals(game, "tenant_0") == ["it costs more than your $150.00"]
    assert refusals(game, "tenant_1") == ["broker_0 does not hold those GPUs for that long, or bought them back"]


def test_a_swap_needs_the_private_floor_which_changes_from_the_next_tick(match):
    game = match()
    game.step({"broker_0": bid(2, 2, 6)})
    game.step({"tenant_0": o.propose_swap("broker_0", 1, 3.9), "broker_0": [o.set_swap_floor(3), o.return_to_spot(3)]})
    assert (refusals(game, "tenant_0"), refusals(game, "broker_0")) == (
        ["broker_0 declined"],
        ["you hold 2 GPUs, not 3"],
    )
    assert game.step({"tenant_0": o.propose_swap("broker_0", 1, 3)})["broker_0"] == 3 - 4


@pytest.mark.parametrize(("price", "given", "agreed"), [(3.25, 3, True), (3.2, 3, False), (4, 4, False)])
def test_gpus_given_in_a_swap_count_at_their_reserve(match, price, given, agreed):
    game = match(**TWO_POOLS)
    game.step({"broker_0": bid(2, 2, 6), "tenant_0": bid(3, 1, 6, pool="A100")})
    game.step({"tenant_0": o.propose_swap("broker_0", 2, price, 2, "H100", given, "A100")})
    assert [pool.owned_gpus for pool in game.view("broker_0").pools] == ([0, 3] if agreed else [2, 0])


def test_the_clusters_own_gpus_sell_before_returns_and_cheap_returns_before_expensive(match):
    game = match(**{"market.mechanism": "posted_price", "market.posted_price": 3})
    game.step({"broker_0": bid(2, 3, 6), "tenant_1": bid(2, 3, 6)})
    returns = {"broker_0": o.return_to_spot(2, 2), "tenant_1": o.return_to_spot(2, 1.5)}
    assert game.step(returns | {"tenant_0": bid(4, 3)}) == {"tenant_0": -12, "broker_0": -6, "tenant_1": -6}
    assert game.step(returns | {"tenant_0": bid(7, 3)}) == {"tenant_0": -21, "broker_0": -3, "tenant_1": 0}
    assert game.view("broker_0").pool().idle_gpus == 1


def test_a_return_never_sells_below_its_ask(match):
    game = match()
    game.step({"broker_0": bid(4, 2, 6)})
    assert game.step({"broker_0": o.return_to_spot(4, 5), "tenant_0": bid(6, 4)})["broker_0"] == -8
    assert game.step({"broker_0": o.return_to_spot(4, 5), "tenant_0": bid(6, 6)})["broker_0"] == -8 + 2 * 5


def test_buying_from_yourself_earns_nothing(match):
    game = match()
    game.step({"broker_0": [bid(4, 2, 6), o.post_offer(4, 9)]})
    circular = [o.accept_offer(0), o.propose_swap("broker_0", 4, 9), o.return_to_spot(4), bid(8, 5)]
    assert game.step({"broker_0": circular})["broker_0"] == -8 - 4
    assert refusals(game, "broker_0") == ["you cannot trade with yourself"] * 2


def test_leased_gpus_that_are_down_are_refunded(match):
    game = match(**{"facility": {"failure_every_s": 1, "repair_s": 1e9, "electricity_per_kwh": 0}})
    assert [game.step(orders)["broker_0"] for orders in ({"broker_0": bid(3.5, 2.5, 3)}, {})] == [-7, 0]
    assert game.view("broker_0").events == ("3.5 leased H100 are down, and refunded for this tick",)


def test_inspection_shows_the_demand_curve_for_one_fee(match):
    game = match()
    assert game.step({"broker_0": [o.inspect_market()] * 2, "tenant_0": [bid(1, 3), bid(3, 7)]})["broker_0"] == -0.5
    assert [(step.gpus, step.price) for step in game.view("broker_0").demand_curve] == [(3, 7), (1, 3)]
    rival = game.view("broker_0").rivals[0]
    assert (rival.last_bid_gpus, rival.last_bid_price, rival.behaviour, rival.pressure) == (
        4,
        approx(6),
        "aggressive",
        "medium",
    )
    assert game.view("tenant_0").demand_curve == game.run(2).view("broker_0").demand_curve == ()


def test_quotas_default_to_each_seats_share_of_the_demand(match, job):
    game = match(jobs=[job("a", 1, 9), job("b", 3, 1, seat="tenant_1")], **{"market.mechanism": "quota"})
    game.step({"tenant_0": bid(8, 1), "tenant_1": bid(8, 1)})
    assert game.result().holdings.gpus.tolist() == [6, 0, 2]


def test_fair_share_forgets_by_its_half_life(match):
    def winner(half_life_s):
        game = match(**{"market.mechanism": "fair_share", "market.usage_half_life_s": half_life_s})
        for orders in (
            {"tenant_0": bid(8, 1)},
            {"tenant_1": bid(3, 1)},
            {},
            {"tenant_0": bid(1, 1), "tenant_1": bid(1, 1)},
        ):
            game.step({seat: bid(8, 1) if len(orders) > 1 else own for seat, own in orders.items()})
        return game.result().holdings.gpus.tolist()[-3:]

    # 8 and 3 GPU-hours, an hour apart. With a half-life of an hour they have faded to 2 and 1.5.
    assert winner(1e12) in ([1, 0, 7], [2, 0, 6]) and winner(3600) == [4, 0, 4]


def test_a_bid_that_fills_a_gap_leaves_the_price_alone(match, job):
    game = match(jobs=[job("x", 5, 9), job("y", 5, 9, seat="tenant_1")])
    gains = game.step({"tenant_0": [bid(5, 7, job="x"), bid(0.001, 1)], "tenant_1": bid(5, 6, job="y")})
    assert (gains["tenant_0"], game.view("tenant_1").pool().price) == (-30.001, 6)


def test_a_seller_that_fills_the_gap_from_its_own_return_gets_back_what_it_paid(match, job):
    game = match(jobs=[job("x", 5, 9), job("y", 5, 9, seat="tenant_1")], **{"market.reserve": 0.5})
    game.step({"broker_0": bid(4, 2, 6)})
    gangs = {"tenant_0": bid(5, 7, job="x"), "tenant_1": bid(5, 6, job="y")}
    for own in ([], [bid(3, 0.6)]):
        assert game.fork().step(gangs | {"broker_0": [o.return_to_spot(4), *own]})["broker_0"] == 6 - 8


@pytest.mark.parametrize("mechanism", ["quota", "quota_borrow", "fair_share"])
def test_quotas_hold_in_each_pool_and_scripts_use_the_pool_that_has_room(match, job, mechanism):
    rules = TWO_POOLS | {"market.mechanism": mechanism}
    game = match(
        jobs=[job("a", 8, 4), job("b", 8, 4, arrival_s=3600)], **rules, **{"seats.tenant_0.strategy": "truthful"}
    )
    assert game.run().result().jobs.started_s.tolist() == [0, 3600]
    game = match(jobs=[job("a", 8, gpu_types=["H100"]), job("b", 8, 9, seat="tenant_1", gpu_types=["A100"])], **rules)
    assert [pool.quota_gpus for pool in game.view("tenant_0").pools] == [8, 0]


def test_leases_and_trades_are_limited_so_that_no_seat_can_stall_the_engine(match):
    game = match()
    game.step({"broker_0": [bid(0.001, 3, 5)] * 257 + [o.post_offer(0.001, 9)] * 102})
    assert refusals(game, "broker_0") == ["only the first 100 in a tick are taken", "a seat holds at most 256 leases"]
    assert (len(game.view("broker_0").leases), len(game.view("broker_0").offers)) == (256, 100)


def test_gpus_sublet_for_this_tick_alone_can_be_offered_for_the_next(match):
    game = match()
    game.step({"broker_0": bid(4, 2, duration=4)})
    game.step({"tenant_0": o.propose_swap("broker_0", 4, 5), "broker_0": o.post_offer(4, 3, duration=2)})
    assert [(own.gpus, own.ticks) for own in game.view("tenant_0").offers] == [(4, 2)]


@pytest.mark.parametrize(
    "order",
    [
        o.return_to_spot(1, pool="T4"),
        o.post_offer(1, 1, pool="T4"),
        o.propose_swap("tenant_0", 1, 9, pool="T4"),
        o.propose_swap("tenant_0", 1, 9, give_pool="T4"),
        o.propose_swap("nobody", 1, 9),
    ],
    ids=str,
)
def test_an_unknown_name_is_refused_and_the_next_order_still_counts(match, order):
    game = match()
    game.step({"broker_0": bid(4, 2, duration=4)})
    game.step({"broker_0": [order, o.return_to_spot(4)], "tenant_1": bid(8, 1)})
    view = game.view("broker_0")
    assert (view.refusal_types, view.offers, game.view("tenant_1").pool().idle_gpus) == (("unknown_name",), (), 8)


def test_a_seat_cannot_offer_or_return_the_same_gpus_twice(match):
    game = match()
    game.step({"broker_0": bid(4, 2, duration=4)})
    game.step({"broker_0": [o.return_to_spot(3), o.return_to_spot(2), o.post_offer(3, 1), o.post_offer(2, 1)]})
    assert refusals(game, "broker_0") == ["you hold 1 GPUs, not 2", "you hold 1 unoffered GPUs over those ticks, not 2"]


def test_the_limit_on_leases_holds_for_the_shortest(match):
    game = match()
    game.step({"broker_0": [bid(0.001, 3, 2)] * 257})
    assert refusals(game, "broker_0") == ["a seat holds at most 256 leases"]


def test_an_inspection_that_a_seat_cannot_pay_for_is_refused(match):
    game = match(**{"market.inspection_fee": 150})
    dollars = game.step({"broker_0": o.inspect_market(), "tenant_0": o.inspect_market()})
    assert (dollars["broker_0"], dollars["tenant_0"]) == (0, -150)
    assert refusals(game, "broker_0") == ["you cannot afford the fee"]


def test_a_seat_has_at_most_256_open_offers_in_a_pool(match):
    game = match()
    game.step({"broker_0": bid(4, 2, duration=8)})
    for count in (100, 100, 57):
        game.step({"broker_0": [o.post_offer(0.001, 9, duration=4, expires_in=4)] * count})
    assert (len(game.view("broker_0").offers), game.view("broker_0").refusal_types) == (256, ("over_limit",))


def test_an_offer_that_two_seats_accept_goes_to_one_and_the_other_is_told(match):
    game = match()
    game.step({"broker_0": [bid(4, 2, duration=4), o.post_offer(2, 5)]})
    game.step({"tenant_0": o.accept_offer(0), "tenant_1": o.accept_offer(0)})
    told = sorted(refusals(game, seat) for seat in ("tenant_0", "tenant_1"))
    assert told == [[], ["offer 0 has expired, was taken or never existed"]]


def test_a_seller_keeps_its_gpus_if_the_mechanism_would_sell_them_below_its_ask(match):
    def half_price(steps, supply):
        awards = PayAsBid().clear(steps, supply)
        return [Award(award.step, award.milli_gpus, max(award.price / 2, supply.reserve)) for award in awards]

    game = Match(match().scenario, mechanism=half_price)
    game.step({"broker_0": bid(4, 4, duration=4), "tenant_0": [], "tenant_1": []})
    for price, sold_gpus in ((6, 4), (5.9, 0)):
        twin = game.fork()
        dollars = twin.step({"broker_0": o.return_to_spot(4, 3), "tenant_0": bid(8, price), "tenant_1": []})
        assert dollars["broker_0"] == approx(sold_gpus * 3 - 4 * 2)
        assert dollars["tenant_0"] == approx(-(4 + sold_gpus) * price / 2)
