import math
from random import Random

import pytest

import market_env
from agents import Match, evaluate
from market_env import orders as o
from market_env.cluster.fragmentation import Fragmentation
from market_env.cluster.node import Demand, Node, Slot
from market_env.cluster.placement import Placer
from market_env.planning.packing import pack
from scenarios import load
from scenarios.vectors import whole_numbers

OPERATOR = "operator_0"


class Repeat:
    def __init__(self, *orders):
        self.orders = orders

    def act(self, view):
        return self.orders


def job(name, gpus, hours, **fields):
    return {"name": name, "gpus": gpus, "duration_s": 3600 * hours, "deadline_s": 1e6, "value": 1e5} | fields


def cluster(*orders, **changes):
    base = {
        "seats.operator_0": {},
        "seats.tenant_0.budget": 1e9,
        "jobs": [job("busy", 8, 99)],
        "tick_s": 900,
        "ticks": 24,
    }
    scenario = load("tiny", base | {"facility": {"electricity_per_kwh": 0.1, "ambient_c": 20}} | changes)
    return Match(scenario, seats={OPERATOR: Repeat(*orders)})


@pytest.mark.parametrize("tick_s", [5, 60, 900, 3600])
def test_temperature_follows_the_step_response_and_energy_is_as_by_hand(tick_s):
    result = cluster(o.set_cooling(3), tick_s=tick_s, ticks=3600 // tick_s).run().result()
    start_c, settled_c = 20 + 62 * (0.1 + 0.7 * 0.8), 20 + 50 * 0.8
    assert result.nodes.temperature_c.iloc[-1] == pytest.approx(settled_c + (start_c - settled_c) * math.exp(-3))
    assert result.summary["energy_kwh"] == pytest.approx(8 * 0.7 * (0.8 + 0.34))


def test_fragmentation_by_hand():
    node = Node(0, "H100", 4, 8000, 8000)
    Slot(node, Demand(1, 700), whole_numbers([0])).take()
    # Of 3.3 free GPUs, a half-GPU job cannot use 0.3 and a gang of four cannot use any.
    assert Fragmentation([Demand(1, 500), Demand(4, 1000)]).score([node]) == pytest.approx((0.3 + 3.3) / 2 / 3.3)


def test_placing_agrees_with_looking_at_every_node():
    rng = Random(0)
    nodes = [Node(index, "H100", rng.choice([0, 2, 4, 8]), 16_000, 8000) for index in range(12)]
    placer, held, gangs_split = Placer(nodes, Fragmentation([]), rng), [], 0
    for _ in range(2000):
        count, share = rng.choice([(0, 0), (1, 300), (1, 1000), (2, 1000), (4, 1000), (8, 1000), (12, 1000)])
        demand = Demand(count, share, cpu_milli=0 if count else 1000)
        fitting = [node for node in nodes if node.fits(demand)]
        slot = placer.on_one_node(demand, "first_fit")
        assert (slot and slot.node) is (fitting[0] if fitting else None)
        slots = placer.place(demand, "split")
        if count > 1 and not fitting:
            roomiest = sorted(nodes, key=lambda node: -node.whole_free)
            assert [slot.node for slot in slots] == roomiest[: len(slots)]
            assert bool(slots) == (sum(node.whole_free for node in nodes) >= count)
            gangs_split += bool(slots)
        for slot in slots:
            slot.take()
        held += slots
        while held and rng.random() < 0.45:
            held.pop(rng.randrange(len(held))).release()
    assert gangs_split > 20


SPLIT = {
    "nodes.0.count": 2,
    "job_rules.span_speed": 0.5,
    # Their CPUs keep the first two apart, so the gang finds half of each node free.
    "jobs": [job("a", 4, 99, cpus=100), job("b", 4, 0.5, cpus=100), job("gang", 8, 99, arrival_s=900)],
}
FAILING = {"facility": {"failure_every_s": 7200, "repair_s": 36000}}


@pytest.mark.parametrize(
    ("order", "helps", "hurts"),
    [
        (o.set_cooling(3), {"facility.ambient_c": 45}, {}),
        (o.set_cooling(1), {}, {"facility.ambient_c": 35}),
        (o.allocate("high"), {"facility.electricity_per_kwh": 0}, {"facility.electricity_per_kwh": 0.5}),
        (o.allocate("low"), {"facility.electricity_per_kwh": 0.5}, {"facility.electricity_per_kwh": 0}),
        (o.maintain(), FAILING, FAILING | {"jobs": []}),
        (o.migrate_load(spanning_only=True), SPLIT, SPLIT | {"job_rules.span_speed": 0.99}),
        (o.set_placement("compact"), SPLIT, SPLIT | {"job_rules.span_speed": 0.99}),
    ],
)  # fmt: skip
def test_each_order_helps_somewhere_and_hurts_somewhere(order, helps, hurts):
    def gain(changes):
        return cluster(order, **changes).run().scores()[OPERATOR] - cluster(**changes).run().scores()[OPERATOR]

    assert gain(helps) > 0 > gain(hurts)


@pytest.mark.parametrize(
    "orders", [[o.set_cooling(0), o.allocate("high")], [o.migrate_load()], [o.set_placement("random")]]
)
def test_the_operator_cannot_gain_by_making_gpus_scarce(orders):
    assert evaluate(Repeat(*orders), "baseline", OPERATOR, range(6), against="noop")["gain"] < 0


def test_a_placement_that_fails_holds_nothing():
    match = cluster(o.set_placement("best_fit"), **SPLIT).run(2)
    assert "gang found no room on the nodes" in match.view("tenant_0").events
    assert [node.gpu_utilization for node in match.view(OPERATOR).cluster.nodes] == [0.5, 0.5]


@pytest.mark.parametrize(("order", "event"), [(o.maintain(), "node failure"), (o.migrate_load(), "migrated")])
def test_failures_and_migrations_lose_no_job(order, event):
    changes = {"facility": {"failure_every_s": 20_000, "repair_s": 900}, "job_rules.restart_s": 60, "nodes.0.count": 2}
    result = cluster(order, **changes, jobs=[job("long", 4, 12)], ticks=200).run().result()
    assert result.messages.text.str.contains(event).any()
    assert result.jobs.status.tolist() == ["completed"]


def test_the_observation_has_one_size_for_any_number_of_nodes():
    envs = [market_env.parallel_env(overrides={"nodes.0.count": count}) for count in (2, 8, 37)]
    assert len({env.reset(seed=0)[0][OPERATOR].shape for env in envs}) == 1


@pytest.mark.parametrize(("policy", "published"), [("random", 87.47), ("best_fit", 93.08), ("fgd", 95.39)])
def test_packing_matches_the_published_allocation(data, policy, published):
    figures = pack(data / "jobs/openb_node_list_gpu_node.csv", data / "jobs/openb_pod_list_default.csv", policy, 0)
    assert figures["allocation_pct"] == pytest.approx(published, abs=1)


def best_fit_by_trying_all(nodes, demand):
    def score(node):
        cpu_left = (node.free_cpu_milli - demand.cpu_milli) / 96_000
        return int(100 * (1 - 0.5 * cpu_left - 0.5 * ((node.free_milli - demand.milli) / 8000)))

    return max((node for node in nodes if node.fits(demand)), key=score, default=None)


@pytest.mark.parametrize("seed", range(4))
def test_best_fit_and_first_fit_choose_the_node_that_trying_all_of_them_would(seed):
    rng = Random(seed)
    nodes = [Node(index, "H100", *[(8, 96_000), (4, 64_000), (8, 48_000)][index % 3], 1000) for index in range(12)]
    placer = Placer(nodes, Fragmentation([]), rng)
    held = []
    for _ in range(500):
        count, share = rng.choice([(0, 0), (1, 300), (1, 600), (1, 1000), (2, 1000), (4, 1000), (8, 1000)])
        demand = Demand(count, share, rng.choice([0, 1000, 9000, 30_000]), rng.choice([0, 300]))
        rng.choice(nodes).failed = rng.random() < 0.1
        first, best = (placer.on_one_node(demand, rule) for rule in ("first_fit", "best_fit"))
        assert (first and first.node) is next((node for node in nodes if node.fits(demand)), None)
        assert (best and best.node) is best_fit_by_trying_all(nodes, demand)
        if best:
            best.take()
            held.append(best)
        if held and rng.random() < 0.7:
            held.pop(rng.randrange(len(held))).release()
