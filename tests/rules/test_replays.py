"""The driver that `fit` and `compare` use, with bids that stand until they change."""

import math

import pytest

from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from market_env.clearing.resolving import under
from market_env.engine.logs.clock import Replay
from market_env.engine.logs.work import Bidding
from market_env.market.mechanisms import Uniform
from scenarios import load

H = 3600


def played(jobs, mechanism="uniform", tick_s=1.0, changes=None, **options):
    """Jobs are (tenant, GPUs, arrival, run time, dollars per GPU-hour) in hours, and more fields. There are 8 GPUs."""
    listed = [
        {"name": f"j{at}", "seat": f"tenant_{seat}", "gpus": gpus, "arrival_s": arrival * H, "duration_s": run * H}
        | {"value": rate * gpus * run, "deadline_s": 1e9, **dict(*more)}
        for at, (seat, gpus, arrival, run, rate, *more) in enumerate(jobs)
    ]
    seats = {"tenant_0": {"budget": 1e4}, "tenant_1": {"budget": 1e4}}
    base = {"jobs": listed, "seats": seats, "market.mechanism": mechanism, "ticks": 100, "market.reserve": 0}
    scenario = load(load("tiny", base | {"job_rules": {"checkpoint_s": H, "restart_s": H / 4}}), changes or {})
    return replay(scenario, plans_of(scenario, 0), tick_s, **options)


def hours(own, column):
    return (job_rows(own)[column] / H).tolist()


def spent(own):
    return [seat.spent for seat in own.desks[0].bidding]


CONTEST = [(0, 8, 0, 4, 2), (1, 8, 1.5, 1, 5)]


def test_a_higher_bid_preempts_at_the_losers_price_and_the_loser_goes_back_to_its_checkpoint():
    own = played(CONTEST)
    assert (hours(own, "started_s"), hours(own, "ended_s"), spent(own)) == ([0, 1.5], [5.75, 2.5], [0, 16])
    assert (hours(own, "wasted_s"), hours(own, "held_s")) == ([0.75, 0], [4.75, 1])
    assert [work.preemptions for work in own.works] == [1, 0]


def test_a_running_job_defends_its_place_and_pays_for_that_within_its_budget():
    own = played(CONTEST, bids={"tenant_0": (1.5, 2)})
    assert (hours(own, "started_s"), spent(own)) == ([0, 4], [5 * 8 * 2.5, 0])
    poor = played([*CONTEST, (1, 1, 3, 1, 0.1)], changes={"seats.tenant_0.budget": 50}, bids={"tenant_0": (1.5, 2)})
    assert (hours(poor, "started_s")[1], spent(poor)[0]) == (3, 50)


def test_bids_fall_with_spending_ahead_of_the_clock():
    own, paced = Bidding(2, 1, 100, 1000), []
    for own.spent, now_s in [(25, 500), (50, 500), (75, 500), (70, 250), (99.5, 2000), (100, 2000)]:
        paced.append(own.paced(now_s))
    assert paced == [2, 2, 1, 0.8, 2, 0]


def test_what_each_mechanism_charges_and_only_the_losers_that_are_in_the_way_are_stopped():
    assert spent(played([(0, 4, 0, 2, 3)], "pay_as_bid", bids={"tenant_0": (0.5, 2)})) == [1.5 * 4 * 2, 0]
    assert spent(played([(0, 4, 0, 2, 3)], "posted_price", changes={"market.posted_price": 2.5})) == [20, 0]
    own = played([(0, 4, 0, 3, 2), (0, 4, 0, 3, 1), (1, 4, 1, 1, 5)])
    assert (hours(own, "ended_s"), spent(own)) == ([3, 4.25, 2], [4, 4])


def test_without_prices_priority_comes_before_value_and_quotas_follow_demand():
    jobs = [(0, 8, 0, 1, 1), (0, 8, 0.5, 1, 2), (0, 8, 0.5, 1, 9), (0, 8, 0.5, 1, 1, {"priority": 1})]
    assert hours(played(jobs, "fair_share"), "started_s") == [0, 3, 2, 1]
    jobs = [(0, 2, 0, 3, 1), (0, 2, 0, 3, 1), (1, 4, 0, 1, 1)]
    assert played(jobs, "quota").desks[0].shares == (0.75, 0.25)
    assert played(jobs, "quota", changes={"seats.tenant_0.quota": 0.12}).desks[0].shares == pytest.approx((0.75, 0.25))


def test_recent_use_fades_and_decides_a_fair_share():
    own = played(
        [(0, 8, 0, 2, 1), (0, 8, 1, 2, 9), (1, 8, 1, 4, 1)], "fair_share", changes={"market.usage_half_life_s": 2 * H}
    )
    limit = 8 * 2 / math.log(2)  # of eight GPUs held for ever
    assert hours(own, "started_s") == [0, 6, 2]
    assert own.desks[0].usage == pytest.approx([limit * (1 / 16 + 1 / 2), limit * 3 / 8])


def test_a_job_waits_for_its_parents_the_next_tick_and_the_end_of_an_outage():
    jobs = [(0, 1, 0.2, 1, 1), (0, 1, 0, 1, 1), (0, 1, 0, 1, 1, {"depends_on": ["j0", "j1"]}), (0, 1, 3, 1, 1)]
    own = played([*jobs, (0, 1, 9, 1, 1, {"depends_on": ["j1"]})], "fifo", H / 2, {"site.outages": [[3 * H, 5 * H]]})
    assert (hours(own, "started_s"), hours(own, "ready_s")) == ([0.5, 0, 1.5, 5, 9], [0.2, 0, 1.5, 3, 9])


def test_a_job_joins_the_pool_that_is_least_in_demand_for_its_speed():
    slower = {"speedups": {"A100": 0.5}}
    nodes = {"nodes": [{"gpu": "A100"}, {"gpu": "H100"}]}
    own = played(
        [(0, 8, 0, 1, 1, slower), (0, 7, 0, 1, 1, slower), (0, 4, 0, 1, 1, slower)],
        "fifo",
        changes=nodes,
        counts_busy=True,
    )
    assert (hours(own, "ended_s"), [desk.node_busy_s for desk in own.desks]) == ([1, 2, 2], [[2 * H], [2 * H]])


@pytest.mark.parametrize("mechanism", ["fifo", "fair_share"])
def test_a_squatters_idle_jobs_hold_gpus_for_a_day_and_its_real_ones_take_their_place(mechanism):
    own = played([(1, 4, 0, 9, 1), (0, 2, 1, 1, 1), (1, 4, 3, 1, 1)], mechanism, squatted_share=0.5)
    assert (hours(own, "started_s"), len(own.works)) == ([0, 1, 9], 7)
    assert sorted(work.ended_s / H for work in own.works[3:]) == [24, 24, 26, 26]


def test_work_lost_in_a_slower_pool_is_counted_at_its_speed():
    slow = {"speedups": {"H100": 0.5}}
    own = played([(0, 8, 0, 4, 2, slow), (1, 8, 3, 1, 5)])
    # It has done 1.5 hours and keeps 1. Then a restart, and 3 hours of work at half speed. Its bid was halved too.
    assert (hours(own, "ended_s"), hours(own, "wasted_s"), spent(own)) == ([10.25, 4], [0.75, 0], [0, 8])
    unsaved = played([(0, 8, 0, 4, 2), (1, 8, 1.5, 1, 5)], changes={"job_rules.checkpoint_s": 0})
    assert (hours(unsaved, "ended_s"), hours(unsaved, "wasted_s")) == ([5.25, 2.5], [0.25, 0])


def test_a_job_that_is_stopped_twice_keeps_what_each_run_saved():
    own = played([(0, 8, 0, 4, 2), (1, 8, 1.5, 1, 5), (1, 8, 4, 1, 5), (1, 8, 5.125, 1, 5)])
    assert (hours(own, "ended_s")[0], hours(own, "wasted_s")[0], own.works[0].preemptions) == (8.375, 1.375, 3)
    assert hours(own, "held_s") == [5.375, 1, 1, 1]


def test_of_a_long_backlog_the_best_bids_go_first_and_equal_ones_in_turn():
    rates = [1 + at * 7 % 10 for at in range(80)]
    own = played([(0, 8, 0, 1, 99), *[(0, 8, 0.5, 1, rate) for rate in rates]], "pay_as_bid")
    in_turn = sorted(range(80), key=lambda at: -rates[at])
    assert [hours(own, "started_s")[1 + at] for at in in_turn] == list(range(1, 81))
    assert spent(own) == [8 * (99 + sum(rates)), 0]


def test_a_loser_that_is_in_nobodys_way_runs_on_and_pays_its_bid():
    jobs = [(0, 5, 0, 2, 9), (0, 4, 0, 2, 8), (0, 1, 0, 2, 1), (1, 3, 1, 1, 5)]
    own = played(jobs, changes={"nodes": [{"gpus": 6, "count": 2}]})
    # The gang of 3 outbids the single GPU, but stopping that would leave 1 and 2 free on the nodes.
    assert (hours(own, "started_s"), hours(own, "ended_s"), spent(own)) == ([0, 0, 0, 2], [2, 2, 2, 3], [10, 0])


def test_a_mechanism_is_told_each_jobs_age_and_the_room_on_the_nodes():
    told = []

    def clear(steps, supply):
        told.append((supply.now_s / H, supply.node_room, [(own.age_s / H, own.running) for own in steps]))
        return Uniform().clear(steps, supply)

    scenario = load("tiny", {"jobs": [{"name": n, "gpus": 3, "duration_s": H, "arrival_s": n * H / 4} for n in (1, 2)]})
    resolved = under(scenario, clear)
    told.clear()  # of the probes
    Replay(resolved, plans_of(scenario, 0), 0, H / 2, [Bidding(1, 1, 1e9, 1e9) for _ in scenario.seats]).run()
    assert [(now, room, sorted(steps)) for now, room, steps in told] == [(0.5, (8000,), [(0, False), (0.25, False)])]


def test_the_largest_winner_is_placed_first():
    own = played([(0, 1, 0, 1, 9), (0, 1, 0, 1, 8), (0, 4, 0, 1, 1)], changes={"nodes": [{"gpus": 4}, {"gpus": 2}]})
    assert hours(own, "started_s") == [0, 0, 0]


def test_a_job_that_arrives_as_another_ends_starts_in_that_tick():
    own = played([(0, 8, 0, 1, 1), (0, 8, 1, 0.25, 1), (0, 8, 1.25, 1, 1)], "fifo", H / 2)
    assert (hours(own, "started_s"), hours(own, "ended_s")) == ([0, 1, 1.5], [1, 1.25, 2.5])
