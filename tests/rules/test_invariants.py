"""The invariants, held in every tick over random scenarios, mechanisms, strategies and arbitrary orders."""

import copy
import pickle
from random import Random
from typing import ClassVar

import pytest

from agents.catalogue import Recipe, names_for
from market_env import Award, Mechanism, register_mechanism
from market_env import orders as o
from market_env.clearing.registry import MECHANISMS
from market_env.engine.episode import Episode
from market_env.engine.game import Game
from market_env.jobs.job import COMPLETED, RUNNING
from market_env.orders import PLACEMENT_RULES
from scenarios import load
from scenarios.schema.scenario import role_of


class TakingTurns(Mechanism):
    """A new mechanism, with state and a parameter. Registering it is all that it takes to be tested here."""

    parameters: ClassVar = {"stride": (1.0, 9.0)}

    def __init__(self, stride=1.0):
        self.stride, self.first = int(stride), 0

    def clear(self, steps, supply):
        self.first += self.stride
        room, awards = supply.milli_gpus, []
        for index in ((self.first + offset) % len(steps) for offset in range(len(steps))):
            if steps[index].milli_gpus <= room:
                awards.append(Award(index, steps[index].milli_gpus, supply.reserve))
                room -= steps[index].milli_gpus
        return awards


@pytest.fixture(autouse=True)
def registered():
    register_mechanism("taking_turns", TakingTurns)
    yield
    del MECHANISMS["taking_turns"]


CASES = range(96)


def random_scenario(case):
    rng = Random(case)
    stream = {"gpus": rng.uniform(3, 14), "gangs": {0.5: 1, 0.3: 1, 1: 2, 2: 2, 4: 2, 8: 1}, "duration_s": [200, 7000]}
    changes = {
        "ticks": 24,
        "tick_s": rng.choice([300, 900, 3600]),
        "nodes": [{"gpu": "H100", "count": rng.randint(2, 4), "gpus": rng.choice([4, 8])}]
        + [{"gpu": "A100", "count": 2, "gpus": 4}] * rng.randint(0, 1),
        "market.mechanism": list(MECHANISMS)[case % len(MECHANISMS)],
        "market.term_reserve": rng.uniform(1, 2),
        "market.term_share": rng.uniform(0.2, 1),
        "facility.placement": rng.choice(PLACEMENT_RULES),
        "facility.failure_every_s": rng.choice([20_000, 200_000]),
        "seats.tenant_0.budget": rng.choice([5, 100, 2000]),
        "seats.tenant_0.swap_floor": 1,
        "seats.broker_0.budget": rng.choice([20, 500]),
        "seats.operator_0.budget": rng.choice([3, 400]),
        "seats.tenant_3.service.requests_per_s": rng.choice([0.01, 30, 300]),
    }
    for tenant in range(4):
        changes[f"seats.tenant_{tenant}.arrivals"] = [stream]
        changes[f"seats.tenant_{tenant}.scheduling"] = rng.choice(["priority", "value_density", "critical_path"])
    if case % 2:
        changes["nodes"] += [{"gpu": "H100", "count": 2, "gpus": 4, "wholesale": True}]
        changes["market.forwards"] = {"window_ticks": rng.choice([1, 3, 5]), "block_windows": 2, "block_price": 1}
        changes |= {"cloud.prices.H100": {"on_demand": 3, "interruptible": 1}, "shocks.every_s": 9000, "spaces": "open"}
    return load("baseline", changes)


def arbitrary_order(view, rng):
    pool, gpus, price = rng.choice(view.pools).name, rng.choice([0.4, 1, 2, 5]), rng.uniform(0, 9)
    job, ticks = rng.choice([job.name for job in view.jobs] or ["none"]), rng.randint(1, 6)
    rival = rng.choice(view.seats).name
    window = rng.choice([own.window for own in (view.forwards.windows[:2] if view.forwards else ())] or [0])
    return rng.choice([
        o.buy_block(window), o.buy_forward(window, ticks, price), o.sell_forward(window, ticks, price / 2),
        o.cancel_forward(), o.rent_cloud(job, 0, ticks > 3), o.rent_cloud(None, ticks),
        o.bid_for_capacity(gpus, price, ticks, None, pool),
        o.bid_for_capacity(gpus, price, ticks, job, pool),
        o.return_to_spot(gpus, price / 3, pool),
        o.post_offer(gpus, price, ticks, 3, pool),
        o.accept_offer(rng.choice([offer.id for offer in view.offers] or [0]), gpus),
        o.propose_swap(rival, gpus, price, ticks, pool, rng.randint(0, 1), view.pools[-1].name),
        o.set_swap_floor(price),
        o.inspect_market(),
        o.schedule_job(job),
        o.delay_job(job),
        o.set_allowance("tenant_1", 100 * price),
        o.cover_teams(gpus, pool),
        o.migrate_load(),
    ])  # fmt: skip


class Players:
    def __init__(self, scenario, case):
        self.rng = Random(case)
        self.strategies = [
            Recipe(self.rng.choice(names_for(role_of(seat)))).make(seat, scenario.market.mechanism, case)
            for seat in scenario.seats
        ]

    def orders(self, episode):
        asked = episode.ask([strategy.act for strategy in self.strategies], [False] * len(self.strategies))
        return [
            own + [arbitrary_order(episode.view(index), self.rng) for _ in range(self.rng.randint(0, 3))]
            for index, own in enumerate(asked)
        ]


def check_money(game, totals):
    accounts = [game.ledger.house, game.ledger.outside, *(seat.account for seat in game.seats)]
    assert sum(account.balance for account in accounts) == 0
    for seat, total in zip(game.seats, totals):
        assert total == seat.statement()
        assert seat.committed >= 0
        if seat.role in ("tenant", "broker"):
            assert seat.account.spent + seat.committed <= seat.budget


def check_gpus(game):
    for pool in game.pools:
        held = [seat.holdings[pool.index].held for seat in game.seats]
        failed = pool.total_milli - pool.cleared_healthy_milli
        assert min(held) >= 0 and pool.unsold_milli >= 0
        assert min(min(seat.holdings[pool.index].term, seat.holdings[pool.index].forward) for seat in game.seats) >= 0
        assert sum(held) + pool.unsold_milli + failed == pool.total_milli
        assert all(award.price <= pool.steps[award.step].price for award in pool.awards)
        for seat, own in zip(game.seats, held):
            assert sum(job.milli for job in game.runner.running() if job.seat is seat and job.pool == pool.index) <= own
    slots = [slot for job in game.book.all for slot in job.slots]
    slots += [slot for service in game.services if service for replica in service.placed for slot in replica]
    for node in game.cluster.nodes:
        own = [slot.demand for slot in slots if slot.node is node]
        assert min(node.free) >= 0 and node.free_cpu_milli >= 0 and node.free_ram_mib >= 0
        assert sum(demand.milli for demand in own) + sum(node.free) == node.gpus * 1000
        assert not (own and node.failed)


def check_work(game):
    for job in game.book.all:
        assert not (job.slots and job.cloud_pool >= 0)
        assert sum(slot.demand.milli for slot in job.slots) == (job.milli if job.status == RUNNING else 0)
        for parent in (game.book.all[index] for index in job.plan.parents if job.started_s >= 0):
            assert parent.status == COMPLETED and parent.ended_s <= job.started_s
    for totals in (service.totals() for service in game.services if service):
        assert totals["arrived"] == totals["served"] + totals["dropped"] + totals["waiting"]


@pytest.mark.parametrize("case", CASES)
def test_invariants_hold_in_every_tick(case):
    scenario = random_scenario(case)
    episode, players = Episode(Game(scenario, case)), Players(scenario, case)
    totals = [0] * len(scenario.seats)
    while not episode.game.done():
        totals = [total + gain for total, gain in zip(totals, episode.step(players.orders(episode)))]
        check_money(episode.game, totals)
        check_gpus(episode.game)
        check_work(episode.game)
    assert all(seat.committed == seat.resting == 0 for seat in episode.game.seats)


@pytest.mark.parametrize("case", CASES[:27])
def test_nobody_gains_from_an_order_that_they_could_not_pay_for(case):
    scenario = random_scenario(case)
    plain, bluffed, players = Episode(Game(scenario, case)), Episode(Game(scenario, case)), Players(scenario, case)
    bluffs = [o.bid_for_capacity(8, 1e9), o.bid_for_capacity(1, 1e9, 5), o.propose_swap("broker_0", 1, 1e9)]
    while not plain.game.done():
        orders = players.orders(plain)
        added = bluffs if plain.view(0).rules.priced else bluffs[1:]
        assert bluffed.step([added + orders[0], *orders[1:]]) == plain.step(orders)
        assert bluffed.view(1) == plain.view(1)


@pytest.mark.parametrize("case", CASES[:12])
def test_a_copy_or_pickle_made_mid_episode_plays_the_same(case):
    scenario = random_scenario(case)
    episode, players = Episode(Game(scenario, case)), Players(scenario, case)
    for _ in range(10):
        episode.step(players.orders(episode))
    twins = [copy.deepcopy(episode)]
    if scenario.market.mechanism != "taking_turns":  # pickle cannot find a test's own class
        twins.append(pickle.loads(pickle.dumps(episode)))
    while not episode.game.done():
        orders = players.orders(episode)
        gains = episode.step(orders)
        for twin in twins:
            assert twin.step(orders) == gains
            assert twin.view(0) == episode.view(0)


@pytest.mark.parametrize("case", CASES[:8])
def test_no_action_changes_exogenous_randomness(case):
    def world(game):
        arrived = [service.totals()["arrived"] for service in game.services[:4] if service]
        jobs = [(job.name, job.plan.value, job.plan.deadline_s) for job in game.book.all]
        return jobs, arrived, game.cluster.failures, game.cluster.ambient_c, game.lottery.rng.getstate()

    scenario = random_scenario(case)
    busy, idle, players = Episode(Game(scenario, case)), Game(scenario, case), Players(scenario, case)
    while not idle.done():
        busy.step(players.orders(busy))
        idle.step([[] for _ in scenario.seats])
    assert world(busy.game) == world(idle)
