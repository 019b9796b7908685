"""A mechanism, a role's spaces and an order can each be added, or refused, without a change to the engine."""

from typing import ClassVar

import pytest

import market_env
from agents import Match, play
from market_env import FLAT, Award, Head, Mechanism, Result, RoleSpaces, register_mechanism
from market_env import orders as o
from market_env.clearing.registry import MECHANISMS
from market_env.core.roles import role_named
from market_env.engine.handlers import HANDLERS
from scenarios import InputError


class Escalator(Mechanism):
    """One price, which rises after each auction."""

    parameters: ClassVar = {"rise": (0.0, 10.0)}

    def __init__(self, rise=0.5):
        self.rise, self.price = rise, 1.0

    def clear(self, steps, supply):
        price, room, awards = self.price, supply.milli_gpus, []
        self.price += self.rise
        for index, step in enumerate(steps):
            if step.price >= price and step.milli_gpus <= room:
                awards.append(Award(index, step.milli_gpus, price))
                room -= step.milli_gpus
        return awards


def test_a_registered_mechanism_has_its_own_state_and_parameters_in_each_episode():
    register_mechanism("escalator", Escalator)
    try:
        for _ in range(2):
            result = play("tiny", mechanism="escalator", overrides={"market.params.rise": 2})
            assert result.summary["seats"]["tenant_0"]["spent"] == 6 * 1 + 6 * 3 + 1 * 5
        with pytest.raises(InputError, match="must be from 0 to 10"):
            play("tiny", mechanism="escalator", overrides={"market.params.rise": 11})
    finally:
        del MECHANISMS["escalator"]


def test_a_second_pair_of_spaces_for_a_tenant_plays():
    def encode(features, view):
        features.put("ready", "Jobs that can run", float(sum(job.ready for job in view.jobs)))

    def decode(view, action):
        return [o.bid_for_capacity(job.gpus, 5, job=job.name) for job in view.jobs if job.ready and action[0]]

    spaces = FLAT.replacing("switch", 1, {"tenant": RoleSpaces(encode, decode, [Head("bid", "", (False, True), 1)])})
    env = market_env.parallel_env("tiny", spaces=spaces)
    assert env.reset(seed=0)[0]["tenant_0"].tolist() == [2]
    assert sum(env.step({"tenant_0": [1]})[1]["tenant_0"] for _ in range(12)) == 157


def test_an_unknown_role_order_or_mechanism_raises():
    with pytest.raises(InputError, match="unknown role"):
        role_named("auditor")
    with pytest.raises(InputError, match="expected a list of orders"):
        Match("tiny").step({"tenant_0": [o.MarketOrder()]})
    with pytest.raises(InputError, match="did you mean 'uniform'"):
        Match("tiny", mechanism="unifrom")


EVERY_ORDER = {
    "tenant_0": [
        o.bid_for_capacity(2, 9, 4), o.return_to_spot(1), o.post_offer(1, 2), o.accept_offer(0), o.set_swap_floor(3),
        o.propose_swap("tenant_1", 1, 9), o.inspect_market(), o.schedule_job("a"), o.delay_job("a"),
        o.buy_block(1), o.sell_forward(1, 1, 5), o.buy_forward(1, 1, 1), o.cancel_forward(0), o.rent_cloud("a"),
    ],
    "finops_0": [
        o.configure_service(batch_cap=8), o.set_allowance("tenant_1", 9), o.change_seats("tracking", -1),
        o.route_traffic("premium", "standard"), o.cover_teams(1),
    ],
    "operator_0": [o.maintain(), o.allocate("low"), o.set_cooling(1), o.migrate_load(), o.set_placement("fgd")],
    "house_0": [o.set_reserve(1.2)],
}  # fmt: skip


def test_every_kind_of_order_has_a_handler_and_is_saved_and_replayed(tmp_path):
    assert {type(order) for own in EVERY_ORDER.values() for order in own} == set(HANDLERS) == set(o.ORDER_KINDS)
    match = Match("open_market", overrides={"ticks": 10, "seats.house_0": {"strategy": "noop"}})
    while not match.done:
        match.step(EVERY_ORDER)
    match.result().save(tmp_path / "record")
    assert Result.load(tmp_path / "record").replay() == match.result().summary


def test_help_finds_docstrings_compiled_or_not():
    assert "all or nothing" in o.bid_for_capacity.__doc__ and "by name" in market_env.View.pool.__doc__
    assert "one order" in o.checked.__doc__.lower()
