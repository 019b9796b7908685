import pytest
from pytest import approx

from market_env import orders as o

rent = o.rent_cloud


@pytest.fixture
def cloud(match, job):
    """$4 on demand and $2 interruptible, after half an hour's start. A restart takes a quarter of an hour."""

    def cloud(jobs=None, up=True, **changes):
        spells = {"up_s": 1e12, "down_s": 1} if up else {"up_s": 1, "down_s": 1e12}
        outside = {"prices": {"H100": {"on_demand": 4, "interruptible": 2}}, "startup_s": 1800} | spells
        return match(**{"jobs": jobs or [job("a", 2, 2, value=100)], "cloud": outside} | changes)

    return cloud


def test_the_cloud_bills_by_the_second_from_its_start_and_that_is_a_real_cost(cloud):
    game = cloud()
    assert [game.step({"tenant_0": [rent("a")] * 2})["tenant_0"] for _ in range(2)] == [-8, -8]
    (own,) = game.view("tenant_0").jobs
    assert (own.status, own.cloud_pool, own.pool, own.remaining_s, own.unsaved_s, own.slack_s) == (
        "running",
        "H100",
        "",
        1800,
        1800,
        9.5 * 3600,
    )
    assert game.step({"tenant_0": rent("a")})["tenant_0"] == 100 - 4
    result = game.result()
    assert (result.summary["welfare"], result.summary["house"], result.summary["utilization"]) == (80, 0, 0)
    assert result.jobs[["started_s", "ended_s", "wasted_gpu_s", "delays"]].values.tolist() == [[0, 9000, 3600, 0]]
    assert result.showback()[["gpu_hours", "gpu_spend", "cloud_spend"]].values.tolist()[0] == [5, 20, 20]
    assert result.focus()[["ProviderName", "PricingCategory", "ListUnitPrice"]].drop_duplicates().values.tolist() == [
        ["outside", "Standard", 4]
    ]
    assert (result.positions.cloud_gpus.tolist(), result.runs.to_s.tolist()) == ([2, 2, 1], [3600, 7200, 9000])


def test_it_is_only_a_fallback_and_moving_either_way_is_a_preemption(cloud, job):
    game = cloud([job("a", 2, 9, speedups={"H100": 0.5}, deadline_s=1e6)])
    inside = [o.bid_for_capacity(2, 1, job="a"), rent("a")]
    remaining, paid = [], []
    for orders in (inside, inside, inside, [rent("a")], [rent("a")], inside, [rent("a"), o.delay_job("a")]):
        paid.append(-game.step({"tenant_0": orders})["tenant_0"])
        remaining.append(game.view("tenant_0").jobs[0].remaining_s / 3600)
    assert (paid, remaining) == ([2, 2, 2, 8, 8, 2, 0], [8.5, 8, 7.5, 7.875, 7.375, 7.625, 8])


def test_interruptible_capacity_is_cheaper_and_is_other_machines(cloud):
    game = cloud()
    assert game.view("tenant_0").cloud.interruptible == (2,)
    assert game.step({"tenant_0": rent("a", interruptible=True)})["tenant_0"] == -4
    assert game.itemise("tenant_0") == {"cloud_interruptible": -4} and game.view("tenant_0").jobs[0].interruptible
    stopped = game.fork()
    stopped.step()
    game.step({"tenant_0": rent("a")})
    assert (stopped.view("tenant_0").events, stopped.view("tenant_0").jobs[0].remaining_s) == (
        ("a was stopped in the cloud",),
        7200,
    )
    assert game.view("tenant_0").jobs[0].remaining_s == 5400


def test_interruptible_capacity_is_there_for_its_share_of_the_time(cloud):
    game, there = cloud(ticks=3000, **{"cloud.up_s": 7200, "cloud.down_s": 21600}), []
    while not game.done:
        there.append(game.view("tenant_0").cloud.interruptible[0] > 0)
        game.step()
    ends = sum(before and not after for before, after in zip(there, there[1:]))
    assert (sum(there) / 3000, sum(there) / ends) == (approx(0.25, abs=0.04), approx(2, abs=0.25))


def test_what_is_not_there_or_cannot_be_paid_for_is_refused(cloud):
    game = cloud(up=False, **{"seats.tenant_0.budget": 7.5})
    assert game.step({"tenant_0": [rent("a", interruptible=True), rent(replicas=1), rent("a")]})["tenant_0"] == 0
    assert [reason[12:] for reason in game.view("tenant_0").refusals] == [
        "the cloud has no interruptible H100 now", "name a job, or replicas of a service that is deployed",
        "it costs $8.00 and $7.50 is left",
    ]  # fmt: skip


def test_a_late_finish_outside_is_missed(cloud, job):
    assert cloud([job("a", hours=0.25, deadline_s=2699)]).step({"tenant_0": rent("a")})["tenant_0"] == -3 - 3


def test_a_service_is_topped_up_outside_after_the_start_up_time(cloud):
    game = cloud(
        **{
            "seats.tenant_0.service": {"tp": 2, "max_replicas": 3, "requests_per_s": 1, "timeout_s": 1},
            "jobs": [],
            "ticks": 4,
        }
    )
    game.step({"tenant_0": [rent(replicas=9), rent(replicas=1)]})
    assert game.itemise("tenant_0")["cloud_on_demand"] == -24
    assert game.view("tenant_0").service.slo_compliance == approx(1 - 1830 / 3600, abs=0.01)
    game.step({"tenant_0": [rent(replicas=2), o.bid_for_capacity(2, 1)]})
    service = game.view("tenant_0").service
    assert (game.itemise("tenant_0")["cloud_on_demand"], service.replicas, service.slo_compliance) == (
        -8,
        2,
        approx(1, abs=0.01),
    )
    game.step({"tenant_0": rent(replicas=1, interruptible=True)})
    assert game.view("tenant_0").service.slo_compliance < 0.5
    assert game.run().view("tenant_0").service.replicas == 0


def test_coverage_commitment_use_and_effective_savings(cloud, job):
    """It leases 4 GPUs at $2 for two hours. Its team uses 3 of them, then all 4 with one of spot and one outside."""
    jobs = [job("a", 3, 9), job("b", 1, 9), job("c", 1, 9), job("d", 1, 9)]
    game = cloud(jobs, **{"seats.finops_0": {"budget": 900, "organisation": {"teams": ["tenant_0"]}}})
    steps = [o.bid_for_capacity(own["gpus"], 1, job=own["name"]) for own in jobs]
    game.step({"finops_0": [o.bid_for_capacity(4, 2, 2), o.cover_teams(4)], "tenant_0": steps[:1]})
    game.step({"finops_0": o.cover_teams(4), "tenant_0": [*steps[:3], rent("d")]})
    books = game.view("finops_0").finops
    assert (books.coverage, books.commitment_use, books.effective_savings) == approx(
        (7 / 9, 7 / 8, 1 - (16 + 1 + 4) / 36)
    )
    assert (books.teams[0].gpus_by_pool, books.teams[0].last_spend) == ((5,), 4 + 1 + 4)


@pytest.mark.parametrize("pools", [("H100", "A100"), ("A100", "H100")])
def test_a_job_stays_on_its_gpu_type_outside_unless_told_and_a_change_is_a_preemption(cloud, job, pools):
    prices = {"H100": {"on_demand": 4}, "A100": {"on_demand": 4}}
    game = cloud([job("a", 1, 9)], nodes=[{"gpu": "H100"}, {"gpu": "A100"}], **{"cloud.prices": prices})
    seen = []
    for pool in (pools[0], None, pools[1]):
        game.step({"tenant_0": rent("a", pool=pool)})
        (own,) = game.view("tenant_0").jobs
        seen.append((own.cloud_pool, own.remaining_s / 3600))
    assert seen == [(pools[0], 8.5), (pools[0], 7.5), (pools[1], 7.75)]
    assert game.result().jobs[["started_s", "wasted_gpu_s"]].values.tolist() == [[0, 1800 + 1800 + 2700]]


def test_a_start_up_longer_than_a_tick_goes_on_in_the_next_and_a_bill_may_take_the_last_dollar(cloud, job):
    game = cloud([job("a", 1, 0.5)], **{"cloud.startup_s": 5400, "seats.tenant_0.budget": 8})
    assert [game.step({"tenant_0": rent("a")})["tenant_0"] for _ in range(2)] == [-4, 10 - 4]
    assert game.result().jobs.ended_s.tolist() == [7200]


def test_replicas_outside_are_paid_for_or_absent_and_those_inside_count_towards_them(cloud):
    game = cloud(**{"seats.tenant_0": {"budget": 13, "service": {"max_replicas": 4}}})
    replicas = []
    for orders in ([rent(replicas=1), o.bid_for_capacity(2, 1)], [rent(replicas=2)], [rent(replicas=1)]):
        game.step({"tenant_0": orders})
        replicas.append((game.view("tenant_0").service.replicas, game.view("tenant_0").budget))
    assert replicas == [(2, 11), (2, 3), (0, 3)]
