"""Leases, resale, jobs and bankruptcy, worked by hand on ticks of one hour."""

import pytest

from agents import Match, play
from market_env import orders as o
from scenarios import load


def match(**changes):
    seats = {"seats.tenant_0.strategy": "noop", "seats.broker_0": {"budget": 100, "swap_floor": 4}}
    return Match(load("tiny", seats | {"market.term_reserve": 2, "market.term_share": 0.5} | changes))


def job(name, gpus=1, hours=1, **fields):
    return {"name": name, "gpus": gpus, "duration_s": 3600 * hours, "deadline_s": 43200, "value": 10} | fields


def test_tiny_by_hand():
    summary = play("tiny").summary
    assert (summary["seats"]["tenant_0"]["reward"], summary["welfare"]) == (170 - 13, 170)
    assert play("tiny", seats={"tenant_0": "noop"}).summary["welfare"] == pytest.approx(-0.3 * 170)


def test_a_term_lease_is_capped_locked_in_and_paid_for_idle():
    game = match()
    assert game.step({"broker_0": o.bid_for_capacity(6, 3, duration=3)})["broker_0"] == -4 * 3
    assert game.view("broker_0").budget == 100 - 36
    assert [game.step()["broker_0"] for _ in range(3)] == [-12, -12, 0]


def test_an_offer_is_sublet_and_expires():
    game = match()
    game.step({"broker_0": [o.bid_for_capacity(4, 2, duration=5), o.post_offer(3, 5, duration=2)]})
    (offer,) = game.view("tenant_0").offers
    assert game.step({"tenant_0": o.accept_offer(offer.id, 1)}) == {"tenant_0": -5, "broker_0": 5 - 8}
    game.step({"tenant_0": o.accept_offer(offer.id)})
    assert "expired" in game.view("tenant_0").refusals[0]


def test_a_swap_needs_the_private_floor_and_nobody_sells_what_they_lack():
    game = match()
    game.step({"broker_0": o.bid_for_capacity(2, 2, duration=6)})
    game.step(
        {
            "tenant_0": [o.propose_swap("broker_0", 1, 3.9), o.propose_swap("broker_0", 3, 9)],
            "broker_0": o.return_to_spot(3),
        }
    )
    assert [len(game.view(seat).refusals) for seat in ("tenant_0", "broker_0")] == [2, 1]
    assert game.step({"tenant_0": o.propose_swap("broker_0", 1, 4)})["broker_0"] == 4 - 4


def test_buying_from_yourself_earns_nothing():
    game = match()
    game.step({"broker_0": [o.bid_for_capacity(4, 2, duration=6), o.post_offer(4, 9)]})
    circular = [o.accept_offer(0), o.propose_swap("broker_0", 4, 9), o.return_to_spot(4), o.bid_for_capacity(8, 5)]
    assert game.fork().step({"broker_0": circular})["broker_0"] <= game.step()["broker_0"]


def test_inspection_shows_the_demand_curve_for_a_fee():
    game = match()
    assert game.step({"broker_0": o.inspect_market(), "tenant_0": o.bid_for_capacity(3, 7)})["broker_0"] == -0.5
    assert [(step.gpus, step.price) for step in game.view("broker_0").demand_curve] == [(3, 7)]
    assert game.view("tenant_0").demand_curve == ()


def test_preemption_loses_work_since_the_checkpoint_and_costs_a_restart():
    game = match(jobs=[job("long", hours=5)], job_rules={"checkpoint_s": 7200, "restart_s": 1800})
    for runs in (1, 1, 1, 0, 1, 1, 1, 1):
        game.step({"tenant_0": [o.bid_for_capacity(1, 2, job="long")] * runs})
    (row,) = game.result().rows("jobs")
    assert (row["ended_s"], row["wasted_gpu_s"], row["preemptions"], row["delays"]) == (7.5 * 3600, 5400, 1, 1)


def test_a_short_job_hands_its_gpus_on_within_the_tick():
    game = match(jobs=[job("a", hours=0.25), job("b", hours=0.5, depends_on=["a"])])
    assert game.step({"tenant_0": o.bid_for_capacity(1, 1)})["tenant_0"] == 20 - 1


@pytest.mark.parametrize("rule", ["priority", "earliest_deadline", "value_density", "critical_path"])
def test_each_scheduling_rule_starts_its_own_favourite(rule):
    jobs = [job("priority", priority=1), job("earliest_deadline", deadline_s=7200), job("value_density", value=99)]
    game = match(jobs=[*jobs, job("critical_path", hours=5)], **{"seats.tenant_0.scheduling": rule})
    ordered = game.fork()
    game.step({"tenant_0": o.bid_for_capacity(1, 1)})
    ordered.step({"tenant_0": [o.bid_for_capacity(1, 1), o.delay_job(rule), o.schedule_job("priority")]})
    assert game.result().runs.job.tolist() == [rule]
    assert ordered.result().runs.job.tolist() == ["earliest_deadline" if rule == "priority" else "priority"]


def test_bankruptcy_is_no_way_out():
    game = match(jobs=[job("lost", value=1000, deadline_s=3600), job("later", arrival_s=14400)])
    game.run(2).step({"tenant_0": o.bid_for_capacity(1, 1)})
    assert game.view("tenant_0").refusals == ("bid_for_capacity: you are bankrupt",)
    assert game.run().scores()["tenant_0"] == -0.3 * 1010
