import pytest
from pytest import approx

import market_env
from market_env import orders as o
from scenarios.hardware import GPUS

bid = o.bid_for_capacity


def ran(game):
    return [(row["job"], row["from_s"] / 3600, row["to_s"] / 3600) for row in game.result().rows("runs")]


def test_a_job_is_first_seen_at_the_tick_boundary_at_or_after_its_arrival(match, job):
    game = match(jobs=[job("on", arrival_s=3600), job("after", arrival_s=3601)])
    assert [len(game.run(tick).view("tenant_0").jobs) for tick in range(3)] == [0, 1, 2]


def test_a_tagged_step_is_for_one_whole_ready_job_of_your_own(match, job):
    game = match(jobs=[job("a", 2), job("b", depends_on=["a"]), job("c", seat="tenant_1")])
    steps = [bid(1, 2, job="a"), bid(2, 2, job="a"), bid(2, 3, job="a"), bid(1, 2, job="b"), bid(1, 2, job="c")]
    assert game.step({"tenant_0": steps})["tenant_0"] == 10 - 2
    assert [reason[18:33] for reason in game.view("tenant_0").refusals] == [
        "a takes one ste", "a takes one ste", "b is waiting fo", "you have no unf",
    ]  # fmt: skip


def test_a_job_needs_its_whole_gang(match, job):
    game = match(jobs=[job("a", 4)])
    game.step({"tenant_0": [bid(3, 1), o.schedule_job("a")]})
    assert (ran(game), game.view("tenant_0").jobs[0].delays, len(game.view("tenant_0").refusals)) == ([], 1, 1)


def test_schedule_job_is_refused_only_if_the_job_cannot_run(match, job):
    def refusals(*orders):
        game = match(jobs=[job("a")])
        game.step({"tenant_0": [bid(1, 1), o.schedule_job("a"), *orders]})
        return game.view("tenant_0").refusal_types

    assert (refusals(), refusals(o.delay_job("a"))) == ((), ("not_held",))


def test_each_job_is_credited_with_its_value_or_penalty_less_its_gpus(match, job):
    env = market_env.parallel_env(match(jobs=[job("done", 2), job("missed", deadline_s=3600)]).scenario)
    env.reset(seed=0)
    env.step({"tenant_0": [bid(2, 5, job="done")]})
    assert env.job_rewards("tenant_0") == approx({"done": 10 - 2, "missed": -3})


def test_a_term_step_tagged_with_a_job_runs_it_in_every_tick(match, job):
    game = match(jobs=[job("other", hours=2, priority=9), job("a", hours=2)])
    game.step({"tenant_0": bid(1, 2, 2, job="a")})
    assert ran(game.run()) == [("a", 0, 1), ("a", 1, 2)]


def test_preemption_loses_work_since_the_checkpoint_and_costs_a_restart(match, job):
    game = match(jobs=[job("long", 2, 5)], job_rules={"checkpoint_s": 7200, "restart_s": 1800})
    seen = []
    for runs in (1, 1, 1, 0, 1, 1, 1, 1):
        seen += [
            (own.status, own.remaining_s / 3600, own.unsaved_s / 3600, own.slack_s / 3600)
            for own in game.view("tenant_0").jobs
        ]
        game.step({"tenant_0": [bid(2, 2, job="long")] * runs})
    assert seen[3:6] == [("running", 2, 1, 7), ("paused", 3, 0, 4.5), ("running", 2.5, 0.5, 4.5)]
    (row,) = game.result().rows("jobs")
    assert (row["ended_s"], row["wasted_gpu_s"], row["preemptions"], row["delays"]) == (7.5 * 3600, 2 * 5400, 1, 1)


def test_a_job_that_ends_hands_its_gpus_on_within_the_tick(match, job):
    game = match(jobs=[job("a", hours=0.25), job("b", hours=0.5, depends_on=["a"])])
    assert game.step({"tenant_0": bid(1, 1)})["tenant_0"] == 20 - 1
    assert (ran(game), game.view("tenant_0").pool().idle_gpus) == ([("a", 0, 0.25), ("b", 0.25, 0.75)], 0.25)
    assert game.scores()["utilization"] == 0.75 / 8


@pytest.mark.parametrize("rule", ["priority", "earliest_deadline", "value_density", "critical_path"])
def test_gpus_go_to_winners_then_to_schedule_job_then_by_the_rule(match, job, rule):
    jobs = [
        job("last", hours=2),
        job("priority", priority=1),
        job("earliest_deadline", deadline_s=7200),
        job("value_density", value=99),
    ]
    game = match(
        jobs=[*jobs, job("critical_path"), job("tail", hours=3, depends_on=["critical_path"])],
        **{"seats.tenant_0.scheduling": rule},
    )

    def chosen(*orders):
        twin = game.fork()
        twin.step({"tenant_0": orders})
        return [name for name, _, _ in ran(twin)]

    assert chosen(bid(1, 1)) == [rule] != chosen(bid(1, 1), o.delay_job(rule))
    assert chosen(bid(1, 1), o.schedule_job("last")) == ["last"] == chosen(bid(1, 1, job="last"), o.schedule_job(rule))


def test_the_rule_passes_over_a_job_that_cannot_be_on_time(match, job):
    game = match(jobs=[job("lost", hours=2, deadline_s=7100, priority=9), job("just", hours=2, deadline_s=7200)])
    assert [own.value_per_gpu_hour for own in game.view("tenant_0").jobs] == [0, 5]
    game.step({"tenant_0": bid(1, 1)})
    assert ran(game) == [("just", 0, 1)]


@pytest.mark.parametrize(("deadline_s", "gain"), [(1800, 10), (1799, -3 - 6)])
def test_late_is_missed_and_takes_the_descendants_with_it(match, job, deadline_s, gain):
    game = match(jobs=[job("a", hours=0.5, deadline_s=deadline_s), job("b", 2, value=20, depends_on=["a"])])
    assert game.step({"tenant_0": bid(1, 1, job="a")})["tenant_0"] == gain - 1


def test_a_descendant_still_to_arrive_is_charged_when_it_does(match, job):
    game = match(jobs=[job("a", deadline_s=3600), job("b", value=20, arrival_s=10800, depends_on=["a"])])
    assert [game.step()["tenant_0"] for _ in range(4)] == [-3, 0, -6, 0]


def test_at_the_horizon_work_is_paid_by_its_workflows_progress_or_missed(match, job):
    jobs = [
        job("a", 2, 3, value=8),
        job("b", 1, 2, value=41, depends_on=["a"]),
        job("untouched"),
        job("unseen", arrival_s=9000),
    ]
    jobs += [job("first", hours=1), job("doomed", hours=2, value=50, deadline_s=4.9 * 3600, depends_on=["first"])]
    game = match(jobs=jobs, ticks=2)
    gains = [game.step({"tenant_0": bid(2, 1, job="a")})["tenant_0"] for _ in range(2)]
    assert gains == [-2, -2 + (8 + 41) * 4 / 8 - 15]


def test_slack_and_value_look_down_the_graph_and_parents_share_a_child_by_their_work(match, job):
    game = match(
        jobs=[
            job("a", 1, 1),
            job("b", 3, 1),
            job("c", 2, 2, value=100, deadline_s=6 * 3600, depends_on=["a", "b"]),
            job("d", 4, 1, value=20, deadline_s=5 * 3600, depends_on=["c"]),
        ]
    )
    a, b, c, _ = game.view("tenant_0").jobs
    assert (a.slack_s, c.slack_s, c.depends_on, c.ready) == (3600, 7200, ("a", "b"), False)
    assert (a.value_per_gpu_hour, b.value_per_gpu_hour) == (approx((10 + 30) / (1 + 2)), approx((10 + 90) / (3 + 6)))
    assert game.run(2).view("tenant_0").jobs[0].value_per_gpu_hour == 10


def test_a_job_runs_at_its_pools_speed_and_only_where_it_may(match, job):
    jobs = [
        job("a", hours=0.25, speedups={"A100": 0.5}),
        job("b", gpu_types=["H100"]),
        job("c", hours=0.5, speedups={"A100": 2}),
    ]
    game = match(jobs=jobs, nodes=[{"gpu": "H100"}, {"gpu": "A100"}])
    game.step({"tenant_0": [bid(1, 1, job="a", pool="A100"), bid(1, 1, job="b", pool="A100"), bid(1, 1, job="c")]})
    assert (ran(game), game.view("tenant_0").refusals) == (
        [("c", 0, 0.25), ("a", 0, 0.5)],
        ("bid_for_capacity: b cannot run on A100",),
    )


def test_moving_to_another_pool_is_a_preemption_and_a_job_otherwise_stays(match, job):
    game = match(jobs=[job("a", hours=9, speedups={"A100": 0.9})], nodes=[{"gpu": "H100"}, {"gpu": "A100"}])
    game.step({"tenant_0": bid(1, 1, pool="A100")})
    game.step({"tenant_0": [bid(1, 1, pool="A100"), bid(1, 1)]})
    assert (game.view("tenant_0").jobs[0].pool, game.view("tenant_0").events) == ("A100", ())
    game.step({"tenant_0": bid(1, 1)})
    assert (game.view("tenant_0").jobs[0].pool, game.view("tenant_0").events) == ("H100", ("a moved to another pool",))


def test_a_gang_on_more_nodes_than_it_needs_runs_at_span_speed(match, job):
    jobs = [job("a", 5, 9), job("b", 5, 9), job("gang", 6, 9, arrival_s=3600)]
    game = match(jobs=jobs, **{"nodes.0.count": 2, "job_rules.span_speed": 0.5})
    for _ in range(2):
        game.step({"tenant_0": bid(16, 1)})
    assert [own.remaining_s / 3600 for own in game.view("tenant_0").jobs] == [7, 7, 8.5]


def test_the_operator_earns_for_new_work_and_pays_for_speed_below_one(match, job):
    game = match(jobs=[job("a", 4, 9)], **{"seats.operator_0": {}, "job_rules": {"checkpoint_s": 1e6, "restart_s": 0}})
    run = {"tenant_0": bid(4, 1, job="a")}
    assert game.step(run | {"operator_0": o.allocate("low")})["operator_0"] == approx(4 * (0.25 * 0.88 - 0.1 * 0.12))
    game.step({"operator_0": o.allocate("normal")})
    assert game.step(run)["operator_0"] == approx(4 * 0.25 * (1 - 0.88))


def test_a_migration_costs_a_restart_and_loses_no_work(match, job):
    game = match(jobs=[job("a", 4, 9)], **{"seats.operator_0": {}, "nodes.0.count": 2, "job_rules.checkpoint_s": 1e6})
    run = {"tenant_0": bid(4, 1, job="a")}
    game.step(run)
    assert game.step(run | {"operator_0": o.migrate_load(0)})["operator_0"] == approx(4 * (0.25 * 0.75 - 0.1 * 0.25))
    (own,) = game.view("tenant_0").jobs
    assert (own.remaining_s / 3600, own.unsaved_s / 3600, game.result().runs.node.tolist()) == (7.25, 0.75, [0, 1])


def test_schedule_job_runs_it_in_the_pool_that_it_names(match, job):
    game = match(nodes=[{"gpu": "H100"}, {"gpu": "A100"}], jobs=[job("a", hours=3)])
    game.step(
        {"tenant_0": [*(o.bid_for_capacity(1, 2, pool=own) for own in ("H100", "A100")), o.schedule_job("a", "A100")]}
    )
    assert game.view("tenant_0").jobs[0].pool == "A100"


def test_a_job_that_two_missed_parents_share_is_charged_once_and_at_the_time_that_it_arrives(match, job):
    jobs = [job("a", deadline_s=3600), job("b", depends_on=["a"]), job("c", depends_on=["a"])]
    game = match(jobs=[*jobs, job("d", depends_on=["b", "c"]), job("e", depends_on=["d"], arrival_s=7000)])
    assert [game.step()["tenant_0"] for _ in range(3)] == [-12, -3, 0]
    assert game.result().jobs.ended_s.tolist() == [3600] * 4 + [7200]


def test_a_job_that_is_on_time_at_the_horizon_is_still_running(match, job):
    game = match(ticks=2, jobs=[job("on_time", 4, 5), job("too_late", 4, 5, deadline_s=10800)])
    while not game.done:
        game.step({"tenant_0": [bid(4, 1, job=name) for name in ("on_time", "too_late")]})
    assert [(own.name, own.pool) for own in game.view("tenant_0").jobs] == [("on_time", "H100")]
    assert [own.name for own in game._episode.game.runner.running()] == ["on_time"]


def test_a_missed_job_is_not_taken_for_a_completed_one(match, job):
    game = match(jobs=[job("served"), job("left", deadline_s=3600)])
    game.step({"tenant_0": bid(1, 1, job="served")})
    assert game.run(3).result().jobs.status.tolist() == ["completed", "missed"]


def test_a_bid_without_a_pool_goes_to_the_fastest_until_the_job_runs_elsewhere(match, job):
    jobs = [job("fresh", hours=4, speedups={"A100": 0.5}), job("settled", hours=4, speedups={"A100": 0.5})]
    game = match(nodes=[{"gpu": "H100"}, {"gpu": "A100"}], jobs=jobs)
    game.step({"tenant_0": bid(1, 2, job="settled", pool="A100")})
    game.step({"tenant_0": [bid(1, 2, job="fresh"), bid(1, 2, job="settled")]})
    assert {own.name: own.pool for own in game.view("tenant_0").jobs} == {"fresh": "H100", "settled": "A100"}


def test_on_a_slower_gpu_a_job_takes_longer_and_the_operator_is_paid_for_the_time_that_it_ran(match, job):
    seats = {"tenant_0": {"budget": 150}, "operator_0": {"strategy": "noop"}}
    jobs = [job("a", 2, 0.5, speedups={"A100": 0.7})]
    game = match(nodes=[{"gpu": "H100"}, {"gpu": "A100"}], jobs=jobs, seats=seats, **{"facility.work_fee": 1})
    game.step({"tenant_0": bid(2, 5, job="a", pool="A100")})
    assert ran(game) == [("a", 0, approx(0.5 / 0.7, rel=1e-9))]
    assert game.itemise("operator_0")["work_fee"] == approx(2 * 0.5 / 0.7 * GPUS["A100"].work_rate, abs=1e-6)


def test_a_gpu_that_comes_free_within_a_tick_goes_to_one_waiting_job_at_a_time(match, job):
    game = match(jobs=[job(name, hours=0.25, priority=-at) for at, name in enumerate("abc")])
    game.step({"tenant_0": bid(1, 1)})
    assert ran(game) == [("a", 0, 0.25), ("b", 0.25, 0.5), ("c", 0.5, 0.75)]
    assert game.view("tenant_0").pool().idle_gpus == approx(0.25)


def test_a_job_that_has_completed_cannot_be_bid_for(match, job):
    game = match(jobs=[job("a")])
    game.step({"tenant_0": bid(1, 1, job="a")})
    assert game.step({"tenant_0": bid(1, 1, job="a")})["tenant_0"] == 0
    assert len(game.view("tenant_0").refusals) == 1


def test_work_that_could_end_just_at_its_deadline_is_paid_by_its_progress_at_the_horizon(match, job):
    game = match(ticks=1, jobs=[job("a", hours=4, deadline_s=4 * 3600)])
    assert game.step({"tenant_0": bid(1, 1, job="a")})["tenant_0"] == approx(10 / 4 - 1)


def test_a_gang_can_be_gathered_on_the_node_that_is_named(match, job):
    jobs = [job("a", 4, 2, cpus=100), job("b", 4, 9, cpus=100), job("gang", 8, 9, arrival_s=1800)]
    game = match(jobs=jobs, **{"seats.operator_0": {}, "nodes.0.count": 2, "seats.tenant_0.budget": 1e4})
    for _ in range(2):
        game.step({"tenant_0": bid(16, 1)})
    gang = next(own for own in game.game.book.all if own.name == "gang")
    assert [slot.node.index for slot in gang.slots] == [0, 1]
    game.step({"tenant_0": bid(16, 1), "operator_0": o.migrate_load(0)})
    assert [slot.node.index for slot in gang.slots] == [0]


def test_the_least_saved_work_costs_a_restart_to_resume(match, job):
    game = match(jobs=[job("a", 1, 9)], **{"job_rules.restart_s": 900})
    paused = game.game.book.all[0]
    paused.done_s = 0.5
    paused.stop(0.0, "was preempted")
    assert game.view("tenant_0").jobs[0].slack_s == 43200 - (9 * 3600 - 0.5) - 900
