"""Bundled code reads records that are written over in each tick. It must play as on snapshots, which all others get."""

import copy

import numpy as np
import pytest

import agents
import market_env
from agents import Match
from agents.scripted.planner import Planner
from market_env.bidding.workflows import bids_at_worth
from market_env.market.bid_table import BidTable, spelled_out
from market_env.orders import checked
from market_env.spaces.parts.job_slots import JobSlots
from market_env.spaces.roles import BUNDLED, FLAT
from scenarios import load
from scenarios.errors import InputError

# Only some of its seats have notice of a shock, so they expect other prices than the rest.
WITH_SHOCKS = {"ticks": 20, "shocks.every_s": 3600}


@pytest.mark.parametrize("mechanism", ["uniform", "pay_as_bid", "quota"])
def test_scripts_give_the_same_orders_on_live_views_as_on_snapshots(mechanism):
    live, recorded = (
        Match("open_market", 2, mechanism=mechanism, overrides=WITH_SHOCKS, record=record) for record in (False, True)
    )
    shocks_known = set()
    while not live.done:
        views = [live.view(seat) for seat in live.scenario.seats]
        shocks_known.add(frozenset(len(view.shocks) for view in views))
        assert live.step() == recorded.step()
        assert [spelled_out(*pair) for pair in zip(live.latest_orders, views)] == recorded.latest_orders
    assert any(len(counts) > 1 for counts in shocks_known)


@pytest.mark.parametrize("spaces", ["flat", "open_graph", "full", "compact"])
def test_learners_see_and_do_the_same_on_live_views_as_on_snapshots(spaces):
    scenario = load("open_market", WITH_SHOCKS | {"ticks": 10})
    by_actions, by_orders = (market_env.parallel_env(scenario, spaces=spaces) for _ in range(2))
    observations, _ = by_actions.reset(seed=2)
    by_orders.reset(seed=2)
    for number, seat in enumerate(by_actions.agents):
        by_actions.action_space(seat).seed(number)
    while by_actions.agents:
        actions = {seat: by_actions.action_space(seat).sample() for seat in by_actions.agents}
        orders = {}
        for seat, action in actions.items():
            view = by_orders.view(seat)
            role_spaces = BUNDLED[spaces].of(view.role)
            assert observations[seat].tobytes() == role_spaces.encode(view)
            decode = role_spaces.decode_values if role_spaces.continuous else role_spaces.decode
            orders[seat] = decode(view, action.tolist())
        observations, rewards, *_ = by_actions.step(actions)
        assert rewards == by_orders.step(orders)[1]


def assert_unchanged_and_read_only(kept):
    assert all(view.to_json() == as_it_was for view, as_it_was in kept)
    job = kept[0][0].jobs[0]
    for name in job.fields():
        with pytest.raises(AttributeError):
            setattr(job, name, getattr(job, name))


def test_a_subclass_of_a_script_may_keep_its_views():
    kept = []

    class Keeper(Planner):
        def act(self, view):
            kept.append((view, view.to_json()))
            return super().act(view)

    Match("open_market", 0, {"tenant_0": Keeper}, overrides={"ticks": 16}, record=False).run()
    assert_unchanged_and_read_only(kept)


def test_a_users_part_may_keep_its_views():
    kept = []

    class Keeper(market_env.Part):
        def decide(self, view, choices, draft):
            kept.append((view, view.to_json()))

    spaces = FLAT.replacing("keeping", 1, {"tenant": market_env.from_parts([*FLAT.of("tenant").parts, Keeper()])})
    env = agents.parallel_env("baseline", spaces=spaces)
    env.reset(seed=0)
    for _ in range(4):
        env.step({"tenant_0": env.action_space("tenant_0").sample()})
    assert_unchanged_and_read_only(kept)


def test_no_strategy_can_give_a_table_and_no_record_holds_one():
    live = Match("baseline", 0, record=False)
    live.step()
    (table,) = [order for order in live.latest_orders[0] if isinstance(order, BidTable)]
    with pytest.raises(InputError, match="list of orders"):
        checked([table])

    env = agents.parallel_env("baseline", ["operator_0"], overrides={"ticks": 6})
    env.reset(seed=0)
    while env.agents:
        env.step({})
    played = agents.play("baseline", 0, {"operator_0": "noop"}, overrides={"ticks": 6})
    assert env.result().rows("orders") == played.rows("orders")


def test_a_second_bid_for_a_job_is_refused_though_it_comes_in_a_table(match, job):
    twice = FLAT.replacing("twice", 1, {"tenant": market_env.from_parts([JobSlots(), JobSlots()])})
    env = agents.parallel_env(match(jobs=[job("only", 2, 3)]).scenario, spaces=twice)
    env.reset(seed=0)
    env.step({"tenant_0": np.array([head.default for head in twice.of("tenant").heads])})
    assert env.view("tenant_0").refusals == ("bid_for_capacity: only takes one step a tick, for its gang of 2",)


def test_a_workflow_is_totalled_as_one_though_another_lies_between_its_jobs(match, job):
    jobs = [
        job("first", 1, 9, value=10),
        job("between", 1, 9, value=200, arrival_s=3600),
        job("last", 1, 9, value=3000, arrival_s=7200, depends_on=["first"]),
    ]
    view = match(jobs=jobs).run(until=2).view("tenant_0")
    assert [own.name for own in view.jobs] == ["first", "between", "last"]
    stakes = {bid.job.name: bid.workflow.value / (1 + view.rules.miss_penalty) for bid in bids_at_worth(view)}
    assert stakes == pytest.approx({"first": 3010, "between": 200})


def test_a_batch_is_safe_to_keep_and_a_copy_of_the_environment_goes_on_alike():
    env = agents.vector_env("open_market", ["tenant_0"], 2, overrides={"ticks": 16})
    env.reset(seed=0)
    actions = {"tenant_0": np.zeros((2, *env.action_space("tenant_0").shape))}
    returned = env.step(actions)
    as_it_was = copy.deepcopy(returned)
    twin = copy.deepcopy(env)
    np.testing.assert_equal(env.step(actions), twin.step(actions))
    np.testing.assert_equal(returned, as_it_was)
