import pytest

import agents
from market_env.orders import set_reserve


def test_a_reserve_holds_from_the_next_tick_in_every_pool_and_lifts_the_term_reserve():
    match = agents.Match("open_market", 0, overrides={"seats.house_0": {}})
    match.step({"house_0": [set_reserve(4)]})
    assert match.result().market.price.max() < 4
    match.step()
    assert [(pool.reserve, pool.term_reserve) for pool in match.view("tenant_0").pools] == [(4, 4), (2.6, 2.6)]
    match.step({"house_0": [set_reserve(0.5, "H100")]})
    assert [(pool.reserve, pool.term_reserve) for pool in match.view("tenant_0").pools] == [(0.5, 3), (2.6, 2.6)]


def test_the_seated_house_gets_what_the_unseated_one_did_and_no_dollar_counts_twice():
    plain = agents.Match("baseline", 0).run(20).scores()
    seated = agents.Match("baseline", 0, overrides={"seats.house_0": {}}).run(20)
    scores = seated.scores()
    assert scores["house_0"] == pytest.approx(plain["house"], rel=0.1) and scores["house"] == 0
    assert sum(seat.account.balance for seat in seated.game.seats) / 1e6 == pytest.approx(scores["welfare"])


def test_only_the_house_sets_the_reserve():
    match = agents.Match("reserve_price", 0)
    match.step({"tenant_0": [set_reserve(9)], "house_0": []})
    assert (match.view("tenant_0").refusal_types, match.view("tenant_0").pool().reserve) == (("unavailable",), 0)
