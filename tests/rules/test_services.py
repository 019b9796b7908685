"""Serving in the market, and the budget owner's books."""

import pytest
from pytest import approx

from agents import Match
from market_env import orders as o
from market_env.serving.backend import Report
from market_env.serving.constants import STARTING
from market_env.serving.cost import StepCost, tokens_per_step
from market_env.serving.deployment import Deployment
from scenarios import InputError, load

bid = o.bid_for_capacity


class Perfect:
    """A backend that serves ten requests of 100 tokens, two with priority, and notes what it is given."""

    def __init__(self):
        self.stretches = []

    def submit(self, traffic):
        pass

    def advance(self, replica, replicas, speed, seconds):
        self.stretches.append((replicas, seconds))

    def report(self):
        report = Report()
        report.served, report.compliant, report.compliant_tokens, report.compliant_priority_tokens = (
            10,
            10.0,
            1000.0,
            200.0,
        )
        return report


def serving(jobs=(), **service):
    backend, service = Perfect(), {"value_per_million_tokens": 1000, "startup_s": 100, "reload_s": 40} | service
    scenario = load("tiny", {"seats.tenant_0": {"service": service}, "jobs": list(jobs)})
    return Match(scenario, serving_backend=lambda: backend), backend


@pytest.mark.parametrize(("tier", "worth"), [("FP16", 1), ("INT8", 0.95), ("INT4", 0.8)])
def test_a_service_earns_by_the_token_with_a_premium_for_priority_and_less_when_quantized(tier, worth):
    game, _ = serving(settings={"quantization_tier": tier}, priority_share=0.25)
    assert game.step()["tenant_0"] == approx((800 + 3 * 200) / 1000 * worth)
    assert game.view("tenant_0").service.value_per_request == approx(0.640 * 1.5 * worth)


def test_whole_replicas_start_late_except_at_the_opening_and_reload_on_some_changes():
    game, backend = serving(tp=2, max_replicas=3)
    for orders in (
        [bid(3, 1)],
        [bid(8, 1)],
        [bid(8, 1), o.configure_service(batch_cap=8, replicas=2)],
        [bid(8, 1), o.configure_service(kv_budget_fraction=0.5)],
    ):
        game.step({"tenant_0": orders})
    assert backend.stretches == [(1, 3600), (1, 100), (3, 3500), (2, 3600), (0, 40), (2, 3560)]
    view = game.view("tenant_0")
    assert (view.pool().idle_gpus, view.service.settings.batch_cap, view.service.cost_per_1k_tokens) == (
        4,
        8,
        approx(4000 / 5120),
    )


@pytest.mark.parametrize(
    ("setting", "value", "reloads"),
    [
        ("speculation_depth", 2, False),
        ("priority_routing", True, False),
        ("quantization_tier", "INT8", True),
        ("prefill_decode_split", True, True),
    ],
)
def test_each_setting_is_kept_and_reloads_as_the_table_says(setting, value, reloads):
    game, backend = serving()
    first = game.view("tenant_0").service.settings
    game.step({"tenant_0": bid(2, 1)})
    game.step({"tenant_0": [bid(2, 1), o.configure_service(**{setting: value})]})
    assert (getattr(game.view("tenant_0").service.settings, setting), len(backend.stretches)) == (value, 2 + reloads)
    game.step({"tenant_0": [bid(2, 1), o.configure_service(**{setting: getattr(first, setting)})]})
    assert game.view("tenant_0").service.settings == first


def test_a_deploy_job_brings_a_service_up_and_raises_its_quality(job):
    game, backend = serving([job("d", deploy={"quality": 2})], deployed=False)
    game.step({"tenant_0": bid(2, 1)})
    assert game.step({"tenant_0": bid(2, 1)})["tenant_0"] == approx(2 * 1.4 - 2)
    assert backend.stretches == [(0, 3600), (0, 100), (2, 3500)]


def test_a_step_costs_a_roofline_plus_cache_attention_links_and_overheads():
    """Llama-3-8B on two H100, from the datasheet and the published shape."""
    cost = StepCost(Deployment("H100", "Llama-3-8B", 2, 8, 16), STARTING)
    params, bandwidth, flops = 32 * (2 * 4096 * 128 * 40 + 3 * 4096 * 14336), 6.7e12, 1978e12
    read_s = (params + 2 * 128256 * 4096) * 1.2 * 1.1 / bandwidth
    multiply_s = 2 * params * 1.5 * 1.1 / (2 * flops)
    token_s, sequence_s = 2e-6 + 32 * 4096 * 8 / 2 * 1.3 / 450e9, (15 + 5 * 1.28256) * 1e-6
    cache_s, pair_s, fixed_s = (
        (131072 + 0.03 * 4 * 32 * 4096) / bandwidth,
        4 * 32 * 4096 * 1.5 / flops,
        0.6e-3 + 32 * 37e-6,
    )

    def roofline_s(tokens):
        return fixed_s + abs(complex(read_s, tokens * multiply_s))

    assert cost.step_s(10, 5000) == approx(roofline_s(10) + 10 * (token_s + sequence_s) + 5000 * cache_s)
    assert cost.step_s(0, 0, 0, 100, 5000) == approx(
        abs(complex(roofline_s(100), 32 * 200e-6)) + 100 * token_s + 5000 * pair_s
    )
    draft_s = 0.08 * (fixed_s + read_s + 10 * multiply_s + 5000 * cache_s) + 10 * sequence_s
    assert cost.step_s(10, 5000, 2) == approx(
        roofline_s(30) + 30 * token_s + 10 * sequence_s + 5000 * (cache_s + 2 * pair_s) + 2 * draft_s
    )
    assert cost.deployment.cache_gib * 2**30 == approx((0.92 * 160 - 5) * 2**30 - params - 4 * 128256 * 4096)
    assert (cost.transfer_s(1000), tokens_per_step(2, 0.5)) == (approx(131072e3 / 900e9), 1.75)


@pytest.fixture
def owner(match):
    def owner(budget=1000, **organisation):
        own = {"weekly_overhead": 168, "teams": ["tenant_0"], "bankruptcy_penalty": 7} | organisation
        return match(**{"seats.finops_0": {"budget": budget, "organisation": own}})

    return owner


TIERS = {
    "a": {"weekly_requests": 16800, "weekly_cost": 336, "p95_ms": 100, "sla_ms": 119, "quality": 2},
    "b": {"weekly_requests": 16800, "weekly_cost": 168, "p95_ms": 100},
}


def test_an_hour_of_an_organisations_books(owner):
    tools = {"crm": {"seats": 168, "active": 84, "price_per_month": 4.33}}
    game = owner(tiers=TIERS, tools=tools, request_value=0.05, breach_per_week=1680, traffic=2)
    game.step({"finops_0": [o.route_traffic("a", "b", 0.5), o.change_seats("crm", -84)], "tenant_0": bid(2, 1)})
    assert game.itemise("finops_0") == approx(
        {"overhead": -1, "saas_seats": -0.5, "api": -2 - 3, "request_value": 10 + 15, "spot_rent": -2}
    )
    books = game.view("finops_0").finops
    assert (books.spent, books.remaining, books.savings, books.weekly_burn) == approx((8.5, 991.5, 1.5, 8.5 * 168))
    assert (books.projected_overrun, books.tiers[1].p95_ms) == approx((8.5 * 12 - 1000, 100 * (1 + 0.4 * 2 / 3)))
    assert (books.teams[0].allowance, books.teams[0].last_gpus, books.teams[0].last_spend) == (148, 2, 2)
    game.step({"finops_0": o.route_traffic("b", "a", 1 / 3)})
    assert (game.itemise("finops_0")["sla_breach"], game.view("finops_0").finops.breaches) == (-10, 1)


def test_a_bankrupt_owner_pays_a_penalty_loses_its_traffic_and_stops_its_teams(owner):
    game = owner(150, weekly_overhead=168 * 72, tiers=TIERS, request_value=0.05, breach_per_week=1680)
    assert [game.run(tick).view("finops_0").bankrupt for tick in (2, 3)] == [False, True]
    assert (game.itemise("finops_0")["bankruptcy"], game.view("tenant_0").budget) == (-7, 0)
    assert game.step()["finops_0"] == approx(-72 - 0.3 * 15 - 2 * 10)


def test_an_allowance_comes_out_of_the_owners_budget_and_never_falls_below_promised_rent(owner):
    game = owner(200, weekly_overhead=0)
    game.step(
        {"tenant_0": bid(2, 2, 5), "finops_0": [o.set_allowance("tenant_0", 201), o.set_allowance("tenant_0", 200)]}
    )
    assert (game.view("finops_0").refusals, game.view("finops_0").budget) == (
        ("set_allowance: only $50.00 is left to give",),
        0,
    )
    game.step({"finops_0": o.set_allowance("tenant_0", 0)})
    assert (game.view("tenant_0").budget, game.view("finops_0").budget) == (0, 180)


def test_cover_teams_fills_their_best_steps_from_the_owners_leases(owner):
    game = owner(weekly_overhead=0)
    game.step({"finops_0": bid(4, 2, 5), "tenant_1": bid(8, 3)})
    covered = {"finops_0": [o.cover_teams(3), o.return_to_spot(4, 9)], "tenant_0": [bid(2, 2), bid(2, 5), bid(1, 1.5)]}
    assert game.step(covered)["tenant_0"] == -2 * 3 - 1.5 - 2 * 1
    assert (game.view("finops_0").refusals, game.view("finops_0").pool().idle_gpus) == ((), 1)


def test_an_owner_cannot_cover_with_gpus_that_it_lacks(owner):
    game = owner()
    game.step({"finops_0": bid(2.5, 2, 5)})
    game.step({"finops_0": [o.cover_teams(3), o.cover_teams(1, "T4")]})
    assert game.view("finops_0").refusal_types == ("not_held", "unknown_name")
    assert game.view("finops_0").refusals[0].endswith("you hold 2.5 GPUs, not 3")


def test_an_event_comes_as_often_as_its_chance_says(match):
    event = {"kind": "more_requests", "tier": "a", "weekly_chance": 0.5, "size": [1, 1]}
    organisation = {"tiers": TIERS, "events": [event], "weekly_overhead": 0}
    game = match(tick_s=302400, ticks=200, **{"seats.finops_0": {"budget": 1e6, "organisation": organisation}})
    happened = game.run().view("finops_0").finops.tiers[0].weekly_requests - 16800
    assert happened == approx(200 / 4, abs=3 * (200 * 1 / 4 * 3 / 4) ** 0.5)  # three deviations of a binomial


@pytest.mark.parametrize(
    ("event", "seats", "requests"),
    [
        ({"kind": "idle_seats_on_one_tool"}, [0, 5], 16800),
        ({"kind": "idle_seats_across_tools"}, [2, 3], 16800),
        ({"kind": "more_requests", "tier": "a"}, [0, 0], 16805),
    ],
)
def test_events_are_permanent(match, event, seats, requests):
    tool = {"seats": 0, "active": 0, "price_per_month": 1}
    own = {"tools": {"x": tool, "y": tool}, "tiers": TIERS, "events": [event | {"weekly_chance": 1, "size": [5, 5]}]}
    books = match(tick_s=604800, **{"seats.finops_0": {"organisation": own}}).run(1).view("finops_0").finops
    assert (sorted(tool.seats for tool in books.tools), books.tiers[0].weekly_requests) == (seats, requests)


class Reporting(Perfect):
    def report(self):
        report = super().report()
        report.dropped, report.queued, report.active, report.evictions, report.output_tokens = 6, 3, 2, 1, 7200.0
        report.ttft_p50_s, report.ttft_p95_s, report.ttft_p99_s, report.itl_p50_s, report.kv_occupancy = (
            0.1,
            0.9,
            0.3,
            0.02,
            0.5,
        )
        return report


def test_a_services_view_and_totals():
    service = {
        "tp": 2,
        "trace": [[0, 100, 10]] * 8 + [[1, 10**7, 10]],
        "settings": {"speculation_depth": 2},
        "draft_acceptance": 0.5,
    }
    game = Match(
        load("tiny", {"seats.tenant_0": {"service": service}, "jobs": [], "seats.operator_0": {}, "market.reserve": 3}),
        serving_backend=Reporting,
    )
    assert game.view("tenant_0").service.arrival_rate == 9 / 3600
    assert game.step({"tenant_0": bid(4, 3)})["operator_0"] == 4 * 0.25
    seen, weights_gib = (
        game.view("tenant_0").service.fields(),
        2 * (32 * (2 * 4096 * 128 * 40 + 3 * 4096 * 14336) + 2 * 128256 * 4096) / 2**30,
    )
    expected = {
        "replicas": 2, "arrival_rate": 9 / 3600, "queue_depth": 3, "active_requests": 2, "mean_prompt_tokens": 100,
        "ttft_p50_ms": 100, "ttft_p99_ms": 300, "itl_p50_ms": 20, "tokens_per_s": 2, "slo_compliance": 10 / 17,
        "slo_ttft_ms": 500, "slo_tpot_ms": 50, "cost_per_1k_tokens": 12 / 8.2, "speculation_acceptance": 0.375,
        "dropped": 7, "gpu_memory_used_gb": (weights_gib + 0.45 * (0.92 * 160 - 5 - weights_gib)) / 2 + 2.5,
    }  # fmt: skip
    assert {name: seen[name] for name in expected} == approx(expected)
    assert [(node.cpus_used, node.memory_utilization) for node in game.view("operator_0").cluster.nodes] == [(0, 0)]
    summary = game.run(2).result().summary
    assert summary["seats"]["tenant_0"]["requests"] == {
        "arrived": 9,
        "served": 20,
        "dropped": 13,
        "waiting": 5,
        "slo_compliance": 20 / 33,
    }
    assert "1 requests of up to 10,000,010 tokens" in summary["warnings"][0]


def test_an_upgrade_reloads_running_replicas_and_one_that_does_not_fit_fails(job):
    game, backend = serving(
        [
            job("plain", 1, 0.5, priority=2),
            job("d", 1, 0.25, deploy={}, priority=1),
            job("huge", deploy={"model": "Llama-3.1-405B"}),
        ],
        max_replicas=1,
    )
    for _ in range(2):
        game.step({"tenant_0": bid(2, 1)})
    assert backend.stretches == [(1, 3600), (0, 40), (1, 3560)]
    assert game.view("tenant_0").events[-1].startswith("the deployment failed")


def test_going_back_to_a_setting_reloads_too_and_one_that_does_not_fit_is_refused():
    game, backend = serving(
        model="Llama-3-70B",
        settings={"quantization_tier": "INT8", "kv_budget_fraction": 0.5, "prefill_decode_split": True},
    )
    for settings in (
        {},
        {"quantization_tier": "INT4"},
        {"quantization_tier": "INT8"},
        {"kv_budget_fraction": 0.9},
        {"prefill_decode_split": False},
        {"quantization_tier": "FP16"},
    ):
        game.step({"tenant_0": [bid(1, 1), o.configure_service(**settings)]})
    assert (backend.stretches.count((0, 40)), "does not fit" in game.view("tenant_0").refusals[0]) == (4, True)


def test_replicas_that_find_no_room_are_idle_and_not_delivered():
    changes = {
        "seats.tenant_0": {"service": {"tp": 4}},
        "jobs": [],
        "seats.operator_0": {},
        "nodes": [{"gpus": 6, "count": 2}],
        "facility.placement": "best_fit",
        "tick_s": 1800,
    }
    game = Match(load("tiny", changes), serving_backend=Perfect)
    assert game.step({"tenant_0": bid(12, 1)})["operator_0"] == approx((8 * 0.25 - 4 * 0.1) / 2)
    assert (game.view("tenant_0").pool().idle_gpus, game.view("tenant_0").events) == (
        4,
        ("1 replicas found no room on the nodes",),
    )


def test_experts_are_read_as_they_are_used():
    cost = StepCost(Deployment("H100", "Llama-3-8B", 2, 16, 16), STARTING)
    assert StepCost(Deployment("H100", "Llama-3-8B", 16, 16, 8), STARTING).kv_token_bytes == 131072
    assert StepCost(Deployment("A100", "Llama-3-8B", 1, 8, 16), STARTING).matmul_s == approx(
        1.1 * StepCost(Deployment("A100", "Llama-3-8B", 1, 16, 16), STARTING).matmul_s
    )
    assert cost.prefill_s(1000, 1e6, 250, 4) == approx(
        4 * (cost.step_s(4, 0, 0, 250) - cost.step_s(4, 0)) + 5e5 * cost.pair_s
    )
    mixed = StepCost(Deployment("H100", "gpt-oss-120b", 1, 4, 16), dict.fromkeys(STARTING, 0.0))
    shared_bytes, expert_bytes = 36 * 2 * 2880 * 64 * 72 * 2 + 2 * 201088 * 2880, 36 * 3 * 2880**2 * 128 * 4.25 / 8
    assert mixed.step_s(2, 0) == approx((shared_bytes + expert_bytes * (1 - (31 / 32) ** 2)) / 3.35e12, rel=1e-3)
    assert mixed.matmul_s == approx(2 * (36 * 2 * 2880 * 64 * 72 + 4 * 36 * 3 * 2880**2) / 989e12)


def test_a_ring_of_eight_gpus_sends_seven_eighths_of_the_activations_twice_in_each_all_reduce():
    cost = StepCost(Deployment("H100", "Llama-3-8B", 8, 16, 16), dict.fromkeys(STARTING, 0.0) | {"link": 1.0})
    all_reduces, activation_bytes = 2 * 32, 2 * 4096
    assert cost.token_s == approx(all_reduces * 2 * 7 / 8 * activation_bytes / 450e9)


def test_a_sliding_layer_attends_to_its_window_alone():
    """Half of gpt-oss-120b's 36 layers see only the last 128 tokens."""
    cost = StepCost(Deployment("H100", "gpt-oss-120b", 1, 4, 16), dict.fromkeys(STARTING, 0.0), typical_tokens=512)
    assert cost.pair_s * 989e12 == approx(4 * 64 * 64 * (18 + 18 * 128 / 512))


def test_a_self_hosted_tier_earns_by_the_request_and_breaches_by_its_p95():
    own = {
        "weekly_overhead": 0,
        "tiers": TIERS,
        "request_value": 0.05,
        "traffic": 1.5,
        "breach_per_week": 1680,
        "self_hosted": {"quality": 3, "slo_ttft_ms": 800},
    }
    game = Match(load("tiny", {"seats": {"finops_0": {"organisation": own}}, "jobs": []}), serving_backend=Reporting)
    game.step({"finops_0": [o.route_traffic("a", "self_hosted"), bid(1, 1)]})
    view = game.view("finops_0")
    assert game.itemise("finops_0") == approx(
        {"request_value": 10 * 0.15 + 7.5, "spot_rent": -1, "api": -1.5, "sla_breach": -10}
    )
    assert (view.service.arrival_rate, view.finops.savings) == approx((150 / 3600, 3 - 1))
    assert list(view.finops.tiers[2].fields().values()) == ["self_hosted", 16800, 0, 0, approx(0.15), 0, 900, 800, True]


def test_the_longest_request_that_a_service_declares_must_fit_its_cache():
    with pytest.raises(InputError, match="a request of 1,000,002 tokens"):
        serving(lengths=[{"prompt_tokens": [1, 999_999], "output_tokens": [1, 3]}])


def test_a_service_takes_whole_replicas_and_leaves_the_rest_to_jobs(job):
    game, _ = serving([job("one", 1, 2), job("two", 2, 2)], tp=2, max_replicas=3)
    game.step({"tenant_0": bid(7, 1)})
    view = game.view("tenant_0")
    assert ([own.status for own in view.jobs], view.service.replicas) == (["running", "pending"], 3)


def test_a_deploy_survives_a_later_job_of_its_tick(job):
    jobs = [job("deploy", hours=0.25, deploy={"quality": 2}), job("other", hours=0.5)]
    game, _ = serving(jobs, deployed=False)
    game.step({"tenant_0": bid(2, 1)})
    assert game.view("tenant_0").service.deployed
