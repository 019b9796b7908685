"""What views and mechanisms are told, and the limits that a mechanism is held to."""

import pytest
from librt.vecs import vec
from pytest import approx

from agents import Match, play
from market_env import Award, Mechanism, Step, Supply, from_json
from market_env import orders as o
from market_env.clearing.probing import pays_its_bid
from market_env.clearing.registry import MECHANISMS, description, register_mechanism
from market_env.core.sorting import descending, merge_sort
from market_env.engine.viewing.builder import ViewBuilder
from market_env.market.auction import check_awards
from market_env.market.mechanisms import Proportional, QuotaBorrow
from scenarios import InputError, load

bid = o.bid_for_capacity


def test_an_opening_view(match, job):
    view = match(jobs=[job("a", 2, 3, priority=4)]).view("tenant_0")
    assert view.pool().fields() == {
        "name": "H100", "total_gpus": 8, "free_gpus": 8, "term_gpus": 4, "owned_gpus": 0, "idle_gpus": 0, "price": 1,
        "term_price": 2, "reserve": 1, "term_reserve": 2, "recent_prices": (), "unsold_gpus": 8, "quota_gpus": 8,
        "present_gpus": 8, "block_gpus": 0,
    }  # fmt: skip
    assert list(view.jobs[0].fields().values()) == [
        "a",
        "compute",
        "pending",
        True,
        2,
        10800,
        43200,
        32400,
        10,
        approx(10 / 6),
        0,
        4,
        0,
        "",
        (1,),
        (),
        "",
        False,
        0,
    ]
    assert list(view.rivals[0].fields().values()) == ["broker_0", "broker", "steady", "low", 0, 0]
    assert (view.budget, view.spent, view.bankrupt, view.demand_curve, from_json(view.to_json())) == (
        150,
        0,
        False,
        (),
        view,
    )
    assert (repr(bid(1 / 3, 2)), hash(bid(1, 2)), bid(1, 2) == bid(1, 3)) == (
        "bid_for_capacity(gpus=0.333333, price=2, duration=1, job=None, pool=None)", hash(bid(1.0, 2.0)), False,
    )  # fmt: skip


def test_the_last_eight_prices_and_a_rivals_habits(match):
    game, habits = match(**{"market.reserve": {"mean": 1, "steps": [[3600 * n, 1 + n] for n in range(1, 12)]}}), []
    for price in (0, 0, 5.5, 20, 0, 0, 0, 0, 0, 0):
        game.step({"tenant_1": [bid(1, price)] * (price > 0)})
        habits.append(game.view("tenant_0").rivals[1].behaviour[0])
    # Eagerness keeps three quarters, and gains a quarter of the bid over the price: 1.13, 0.84, 1.32, 2.49, 1.87 ...
    assert ("".join(habits), game.view("tenant_0").pool().recent_prices) == ("sosssssooo", tuple(range(3, 11)))


def test_the_price_is_the_mean_paid_where_payments_differ(match):
    game = match(**{"market.mechanism": "pay_as_bid"})
    game.step({"tenant_0": [bid(1, 2), bid(3, 6), bid(1, 3, 2), bid(2, 6, 2)]})
    assert (game.view("tenant_0").pool().price, game.view("tenant_0").pool().term_price, game.scores()["house"]) == (
        5,
        5,
        35,
    )
    assert game.result().market[["supply_gpus", "unsold_gpus"]].values.tolist() == [[5, 1]]


def test_what_a_mechanism_is_told(job):
    told = []

    def watching(steps, supply):
        told.append((steps, supply))
        return [Award(index, step.milli_gpus, 1.0) for index, step in enumerate(steps)]

    jobs = [
        job("a", 2, 9, qos="high", time_limit_s=60, user="u", account="x", partition="p", nodes=2, arrival_s=600),
        job("b", 1, 9),
    ]
    game = Match(load("tiny", {"jobs": jobs, "nodes.0.count": 2, "market.usage_half_life_s": 3600}), mechanism=watching)
    told.clear()  # of the probes
    game.run(1)
    game.step({"tenant_0": [bid(2, 3, job="a"), bid(1, 3, job="b"), bid(3, 3), bid(1, 3, 2)]})
    game.step({"tenant_0": [bid(2, 3), bid(2, 3), bid(1, 3)]})
    _, (_, term), (steps, _), (untagged, supply) = told
    assert [list(step.fields().values())[:6] for step in steps] == [
        [0, 2000, 3, True, False, 3000],
        [0, 1000, 3, True, True, 3600],
        [0, 3000, 3, False, False, 0],
    ]
    assert [list(step.job.fields().values()) for step in steps[:2]] == [
        [0, "high", 60, "u", "x", "p", 2, "", -1, 0],
        [1, "", 0, "", "tenant_0", "", 0, "", -1, 0],
    ]
    assert ([step.running for step in untagged], term.auction, term.milli_gpus, term.reserve) == (
        [True, False, True],
        "term",
        4000,
        2.6,
    )
    assert list(supply.fields().values()) == [
        15000,
        1,
        2,
        (1,),
        (0.5 + 7,),
        2,
        7200,
        "H100",
        "spot",
        (5000, 8000),
        (8000, 8000),
    ]
    assert list(Supply(5).fields().values()) == [5, 0, 0, (), (), 0, 0, "", "spot", (), ()]


@pytest.mark.parametrize(
    "awards",
    [
        [(2, 1, 1)],
        [(-1, 1, 1)],
        [(0, 1, 1), (0, 1, 1)],
        [(0, 0, 1)],
        [(0, 6, 1)],
        [(1, 3, 1)],
        [(0, 1, 3.1)],
        [(0, 1, -0.1)],
        [(0, 5, 1), (1, 4, 1)],
    ],
)
def test_an_award_outside_the_rules_raises(awards):
    steps, supply = [Step(0, 5, 3.0), Step(1, 4, 3.0, whole=True)], Supply(8)
    check_awards([Award(0, 4, 3.0), Award(1, 4, 0.0)], steps, supply)
    with pytest.raises(InputError, match="the mechanism"):
        check_awards([Award(step, milli, float(price)) for step, milli, price in awards], steps, supply)


def test_traits_are_as_the_mechanisms_behave():
    declared = {
        name: "".join(str(int(getattr(kind, own))) for own in ("priced", "bid_sets_payment", "preempts", "one_price"))
        for name, kind in MECHANISMS.items()
    }
    assert list(declared.values())[:8] == ["1011", "1110", "1010", "1110", "1000", "0000", "0010", "0000"]
    found = [
        pays_its_bid(lambda steps, supply, kind=kind: kind().clear(steps, supply))
        for kind in list(MECHANISMS.values())[:8]
    ]
    assert found == [own[1] == "1" for own in list(declared.values())[:8]] and not pays_its_bid(lambda *_: [])
    assert description("pay_as_bid") == "Highest bids win, and each pays its own price."
    for name in ("uniform", "custom"):
        with pytest.raises(InputError, match="is taken"):
            register_mechanism(name, Mechanism)
    for wrong, cause in ((7, "a mechanism has"), (lambda *_: None, "not a list"), (lambda *_: [1], "not an Award")):
        with pytest.raises(InputError, match=cause):
            play("tiny", mechanism=wrong)


def test_each_buy_back_bids_as_a_seat_of_its_own(match):
    told = []

    def watching(steps, supply):
        told.append([step.seat for step in steps])
        return [Award(0, steps[0].milli_gpus, supply.reserve)] if supply.auction == "term" else []

    game = Match(match().scenario, mechanism=watching)
    game.step({"tenant_0": [bid(4, 2, 2), o.return_to_spot(1, 3), o.return_to_spot(1, 4)]})
    assert told[-1] == [3, 4]


def test_sorting_is_stable_at_any_length():
    for length in (0, 1, 2, 16, 17, 32, 33, 201):
        keys = [float(n * 7 % 5) for n in range(length)]
        for sort in (descending, merge_sort):
            assert list(sort(vec[float](keys))) == sorted(range(length), key=lambda at: -keys[at])


def test_default_quotas_count_each_pools_jobs_and_services(match, job):
    def quotas(**changes):
        game = match(nodes=[{"gpu": "H100", "count": 3}, {"gpu": "A100"}], **changes)
        return [pool.quota_gpus for seat in ("tenant_0", "tenant_1") for pool in game.view(seat).pools]

    jobs = [job("a", 4, 12), job("b", 2, 6, seat="tenant_1", gpu_types=["A100"])]
    assert quotas() == approx([8, 8 / 3] * 2) and quotas(jobs=jobs) == [24, 4, 0, 4]
    assert quotas(jobs=jobs, **{"seats.tenant_1.quota": 12}) == [6, 2, 18, 6]
    service = {"seats.tenant_1.service": {"tp": 2, "requests_per_s": 50.5}}
    asked = 2 * (1 + 50.5 / match(**service).view("tenant_1").service.replica_requests_per_s)
    assert quotas(jobs=jobs[:1], **service) == approx([72 / (3 + asked), 8, 24 * asked / (3 + asked), 0], rel=0.002)


def test_quotas_are_whole_gpus_that_add_up_and_loans_follow_the_shares():
    def won(name, shares, wanted, gpus=8, usage=(0.0, 0.0, 0.0)):
        steps = [Step(seat, 1000 * own, 1.0) for seat, own in enumerate(wanted)]
        return [
            own.milli_gpus / 1000
            for own in MECHANISMS[name]().clear(steps, Supply(int(1000 * gpus), shares=shares, usage=usage))
        ]

    assert won("quota", (0.33, 0.33, 0.34), (9, 9, 9)) == [3, 2, 3] and won("quota", (0.5, 0.5), (9, 9), 7.7) == [
        4,
        3.7,
    ]
    assert won("quota_borrow", (0.125, 0.375, 0.5), (30, 30), 16) == [4, 12]
    assert won("fair_share", (0.25, 0.75), (9, 9), usage=(0.0, 4.0)) == [3, 5]


def test_the_largest_gang_is_placed_first_and_one_with_no_room_is_not_delivered(match, job):
    rules = {"nodes.0.count": 2, "facility.placement": "first_fit", "seats.operator_0": {}, "tick_s": 1800}
    game = match(jobs=[job("small", 1, 9), job("large", 8, 9)], **rules)
    game.step({"tenant_0": [bid(1, 9, job="small"), bid(8, 1, job="large")]})
    assert game.result().runs.set_index("job").node.to_dict() == {"large": 0, "small": 1}
    game = match(jobs=[job("a", 5, 9), job("b", 5, 9), job("c", 4, 9), job("filler", 2, 9, priority=-1)], **rules)
    gains = game.step({"tenant_0": [bid(5, 1, job="a"), bid(5, 1, job="b"), bid(4, 1, job="c")]})
    assert (gains["operator_0"], game.view("tenant_0").pool().idle_gpus) == (approx((12 * 0.25 - 4 * 0.1) / 2), 2)


@pytest.mark.parametrize(
    ("rule", "moved"), [("compact", ["a was migrated"]), ("best_fit", ["gang found no room on the nodes"])]
)
def test_compact_moves_the_fewest_small_jobs_to_make_room(match, job, rule, moved):
    jobs = [job("a", 1, 9), job("brief", 7, 1), job("b", 2, 9), job("gang", 8, 9, arrival_s=3600)]
    game = match(jobs=jobs, **{"nodes.0.count": 2, "facility.placement": rule})
    game.step({"tenant_0": bid(10, 1)})
    game.step({"tenant_0": bid(11, 1)})
    assert list(game.view("tenant_0").events) == moved


def test_a_job_that_ends_with_the_tick_hands_nothing_on_and_slack_counts_a_childs_speed(match, job):
    game = match(
        jobs=[job("a"), job("b", hours=2, depends_on=["a"], speedups={"H100": 4}), job("lost", 2, deadline_s=3600)]
    )
    assert game.view("tenant_0").jobs[0].slack_s == 10.5 * 3600
    game.step({"tenant_0": bid(1, 1)})
    assert [(own.name, own.status, own.delays) for own in game.view("tenant_0").jobs] == [("b", "pending", 0)]


def test_a_seat_at_its_limit_of_leases_can_still_bid_for_spot_but_not_sublet(match):
    game = match()
    game.step({"broker_0": [bid(0.001, 3, 2)] * 256, "tenant_0": bid(1, 3, 9)})
    game.step({"broker_0": [bid(1, 1), o.propose_swap("tenant_0", 1, 9)]})
    assert game.view("broker_0").refusals == ("propose_swap: a seat holds at most 256 leases",)
    game.step({"broker_0": [o.propose_swap("tenant_0", 1, 9), bid(1, 100.5)]})
    assert game.view("broker_0").refusals == ("bid_for_capacity: it could cost $100.50 and $88.98 is left",)


def test_a_seller_may_return_all_that_it_held_and_keep_some_whatever_is_taken_first(match):
    game = match()
    game.step({"broker_0": bid(4, 2, 6)})
    game.step({"broker_0": o.return_to_spot(4, keep=1), "tenant_0": [o.propose_swap("broker_0", 1, 4), bid(9, 2)]})
    assert (game.view("broker_0").refusals, game.result().holdings.gpus.tolist()[3:]) == ((), [7, 1, 0])


def test_the_first_gpu_of_a_fair_share_goes_by_use_over_share():
    supply = Supply(milli_gpus=1000, shares=(0.75, 0.25), usage=(2.0, 1.0))
    assert [own.step for own in MECHANISMS["fair_share"]().clear([Step(1, 1000, 1.0), Step(0, 1000, 1.0)], supply)] == [
        1
    ]


@pytest.mark.parametrize("mechanism", [*MECHANISMS, "cached"])
def test_a_fork_goes_on_as_its_parent_does(mechanism):
    changes = {"ticks": 12, "market.mechanism": mechanism}
    if mechanism == "cached":
        service = "seats.tenant_3.service."
        changes = {"ticks": 12, "tick_s": 5, service + "prefix_share": 0.5, service + "deployed": True}
        changes[service + "backend"] = "request_level"
    match = Match("open_market", overrides=changes).run(6)
    assert match.fork().run().scores() == match.run().scores()


def test_views_that_are_kept_from_tick_to_tick_are_those_that_would_be_built_afresh():
    game = Match("open_market", 3, {"broker_1": "random"}, record=False)
    while game.tick < 34:
        afresh = ViewBuilder(game._episode.game)
        assert [game.view(seat) for seat in game.scenario.seats] == [
            afresh.view(at) for at in range(len(game.game.seats))
        ]
        game.step()


def test_a_tie_in_a_proportional_share_or_a_loan_goes_by_the_lottery():
    steps = [Step(0, 1000, 1.0), Step(1, 2000, 2.0)]
    assert Proportional().clear(steps, Supply(2000)) == [Award(0, 1000, 1.0), Award(1, 1000, 2.0)]
    one_idle_gpu = Supply(1000, shares=(0.5, 0.3, 0.2), usage=(0.0, 0.0, 0.0))
    assert QuotaBorrow().clear([Step(1, 1000, 1.0), Step(2, 1000, 1.0)], one_idle_gpu) == [Award(0, 1000, 0.0)]
