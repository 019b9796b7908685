"""fifo, backfill and multifactor: cases worked from Slurm's manual, and a slow, plain reference."""

import math
from itertools import groupby
from random import Random

import pytest

from agents import play
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay
from market_env.market.auction import Ticket
from market_env.orders import bid_for_capacity
from market_env.schedulers.node_map import Entry, NodeMap
from scenarios import load


def cluster(mechanism, jobs, nodes=2, ticks=60, tick_s=3600, **site):
    """Jobs are (GPUs, arrival, run time, limit) in ticks, and more fields."""
    listed = [
        {"name": at, "gpus": gpus, "arrival_s": arrival * tick_s, "duration_s": run * tick_s}
        | {"time_limit_s": limit * tick_s or None}
        | {"deadline_s": 1e9, "value": 1e6} | dict(*more)
        for at, (gpus, arrival, run, limit, *more) in enumerate(jobs)
    ]  # fmt: skip
    rules = {"job_rules": {"checkpoint_s": 0, "restart_s": 0, "span_speed": 1}, "ticks": ticks, "tick_s": tick_s}
    return load("tiny", {"market.mechanism": mechanism, "jobs": listed, "nodes.0.count": nodes, "site": site} | rules)


def starts(scenario):
    """In ticks. A game and a replay must agree."""
    replayed = job_rows(replay(scenario, plans_of(scenario, 0), scenario.tick_s)).started_s
    assert replayed.equals(play(scenario, record=False).jobs.started_s.astype(float))
    return (replayed / scenario.tick_s).fillna(-1).tolist()


def ended_hours(scenario):
    """In a replay. A job that never ends has -1."""
    return (job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).ended_s / 3600).fillna(-1).tolist()


def test_a_backfilled_job_never_delays_the_job_at_the_head():
    # The gang of 16 is due at hour 10, by the first job's limit. Only the job whose limit ends by then may pass it.
    jobs = [(8, 0, 6, 10), (16, 1, 1, 1), (4, 2, 1, 9), (4, 2, 1, 8), (4, 2, 1, 0)]
    assert starts(cluster("backfill", jobs)) == [0, 6, 7, 2, 7]
    assert starts(cluster("fifo", jobs)) == [0, 6, 7, 7, 7]
    assert starts(cluster("backfill", jobs, reserves=False)) == [0, 6, 2, 2, 3]
    assert starts(cluster("backfill", jobs, depth=1)) == [0, 6, 7, 7, 7]


def test_a_long_job_may_pass_on_gpus_that_the_head_will_not_need():
    assert starts(cluster("backfill", [(8, 0, 5, 5), (5, 0, 9, 9), (6, 1, 1, 1), (3, 1, 20, 20), (1, 1, 20, 20)])) == [
        0,
        0,
        5,
        1,
        5,
    ]


def test_jobs_land_on_real_nodes():
    assert starts(cluster("fifo", [(5, 0, 2, 0), (5, 0, 3, 0), (6, 0, 1, 0)])) == [0, 0, 2]
    spread = [(2, 0, 2, 0, {"nodes": 2}), (7, 0, 1, 0), (8, 0, 1, 0)]
    assert (starts(cluster("fifo", spread)), starts(cluster("fifo", spread, whole_nodes=True))) == (
        [0, 0, 2],
        [0, 2, 2],
    )
    assert starts(cluster("fifo", [(12, 0, 2, 0), (4, 0, 1, 0), (1, 0, 1, 0)], outages=[[1, 9000]])) == [0, 0, 3]


def test_an_account_over_its_limit_waits_beside_free_gpus_and_holds_nobody_up():
    tree = [{"account": "lab", "max_gpus": 6}, {"account": "sub", "parent": "lab"}, {"account": "x", "max_job_gpus": 2}]
    jobs = [
        (4, 0, 3, 0, {"account": "lab"}),
        (4, 0, 1, 0, {"account": "sub"}),
        (2, 0, 1, 0, {"account": "sub"}),
        (3, 0, 1, 0, {"account": "x"}),
    ]
    assert starts(cluster("fifo", jobs, associations=tree)) == [0, 3, 0, -1]
    jobs = [(2, 0, 2, 0, {"qos": "q", "user": user}) for user in "aabc"]
    assert starts(cluster("backfill", jobs, qos={"q": {"max_gpus": 4, "max_user_gpus": 2}})) == [0, 2, 0, 2]


@pytest.mark.parametrize(("cancelled", "ended"), [(False, [9, 11, 4]), (True, [9, -1, 4])])
def test_a_class_preempts_the_latest_job_of_a_class_beneath_it(cancelled, ended):
    jobs = [(8, 0, 9, 0, {"qos": "low"}), (8, 1, 8, 0, {"qos": "low"}), (4, 2, 2, 0, {"qos": "high"})]
    scenario = cluster(
        "multifactor", jobs, qos={"low": {"cancelled": cancelled}, "high": {"priority": 1, "preempts": ["low"]}}
    )
    assert starts(scenario) == [0, 1, 2]
    assert ended_hours(scenario) == ended


@pytest.mark.parametrize("points", [-1e10, -1, 0, 5])
def test_a_class_preempts_whatever_its_jobs_own_priority(points):
    jobs = [(8, 0, 9, 0, {"qos": "low"}), (8, 1, 1, 0, {"qos": "high", "priority_points": points})]
    assert starts(cluster("backfill", jobs, 1, qos={"low": {}, "high": {"preempts": ["low"]}})) == [0, 1]


def first_fit(free, gpus):
    """What would be free afterwards, or None."""
    free, used = list(free), set()
    for part in [8] * (gpus // 8) + [gpus % 8] * bool(gpus % 8):
        node = next((node for node, own in enumerate(free) if own >= part and node not in used), None)
        if node is None:
            return None
        free[node] -= part
        used.add(node)
    return free


def reference(mechanism, jobs, nodes, ticks, limit):
    """Every tick from scratch. Each account has one user, and use halves in ten ticks."""
    started, held, usage = {}, {}, dict.fromkeys("abc", 0.0)
    for now in range(ticks):
        running = [at for at in started if started[at] + jobs[at][2] > now]

        def free(at_tick=-1, running=running):
            still = [at for at in running if started[at] + jobs[at][3] > at_tick]
            return [8 - sum(held[at][node] for at in still) for node in range(nodes)]

        groups = [list(own) for _, own in groupby(sorted(usage, key=usage.get), key=lambda name: round(usage[name], 7))]
        ranks = {name: 3 - sum(map(len, groups[:place])) for place, own in enumerate(groups) for name in own}
        priority = {
            at: math.floor(
                100 * min((now - own[1]) / 20, 1)
                + 90 * ranks[own[4]["account"]] / 3
                + 40 * (own[4]["qos"] == "q")
                + 1e-6
            )
            for at, own in enumerate(jobs)
        }
        waiting = [at for at, own in enumerate(jobs) if own[1] <= now and at not in started]
        due = spare = None
        for at in sorted(waiting, key=lambda at: (-priority[at] * (mechanism == "multifactor"), jobs[at][1], at)):
            gpus, _, _, job_limit, more = jobs[at]
            if (
                more["account"] == "a"
                and gpus + sum(jobs[own][0] for own in running if jobs[own][4]["account"] == "a") > limit
            ):
                continue
            outlasts = due is not None and now + job_limit > due
            room = [min(pair) for pair in zip(free(), spare)] if outlasts else free()
            if (left := first_fit(room, gpus)) is not None:
                started[at], held[at] = now, [before - after for before, after in zip(room, left)]
                running.append(at)
                spare = [own - taken for own, taken in zip(spare, held[at])] if outlasts else spare
            elif mechanism == "fifo":
                break
            elif due is None:
                due = next(tick for tick in range(now, 10 * ticks) if first_fit(free(tick), gpus))
                spare = first_fit(free(due), gpus)
        for name in usage:
            usage[name] = usage[name] * 0.5**0.1 + sum(jobs[at][0] for at in running if jobs[at][4]["account"] == name)
    return [started[at] for at in range(len(jobs))]


@pytest.mark.parametrize("mechanism", ["fifo", "backfill", "multifactor"])
def test_every_job_starts_when_a_plain_reference_starts_it(mechanism):
    site = {
        "age_weight": 100,
        "fair_share_weight": 90,
        "qos_weight": 40,
        "max_age_s": 1200,
        "half_life_s": 600,
        "period_s": 60,
    }
    tree = [{"account": "a", "max_gpus": 16}, *({"account": name, "user": name} for name in "abc")]
    for case in range(25):
        rng, jobs = Random(case), []
        for _ in range(30):
            run, name = rng.randint(1, 9), rng.choice("abc")
            more = {"account": name, "user": name, "qos": rng.choice(["", "q"])}
            jobs.append(
                (rng.choice([1, 1, 2, 3, 4, 8, 12, 16]), rng.randint(0, 30), run, run + rng.randint(0, 9), more)
            )
        scenario = cluster(mechanism, jobs, 3, 150, 60, associations=tree, qos={"q": {"priority": 5}}, **site)
        assert starts(scenario) == reference(mechanism, jobs, 3, 150, 16), case


def reference_with_reservations(jobs, nodes, reservations):
    """In each tick, a calendar of every node's free GPUs is filled in from scratch."""
    started, held, now = {}, {}, 0

    def book(at, first_tick):
        """The GPUs that it takes on each node, if they are free for its whole limit."""
        days = calendar[first_tick : first_tick + jobs[at][3]]
        room = [min(day[node] for day in days) for node in range(nodes)]
        left = first_fit(room, jobs[at][0])
        return left and take([before - after for before, after in zip(room, left)], days)

    def take(gpus, days):
        for day in days:
            day[:] = [free - taken for free, taken in zip(day, gpus)]
        return gpus

    while len(started) < len(jobs):
        calendar, reserved = [[8] * nodes for _ in range(300)], 0
        for at, tick in started.items():
            if tick + jobs[at][2] > now:
                take(held[at], calendar[tick : tick + jobs[at][3]])
        waiting = [at for at, own in enumerate(jobs) if own[1] <= now and at not in started]
        for at in sorted(waiting, key=lambda at: jobs[at][1]):
            if gpus := book(at, now):
                started[at], held[at] = now, gpus
            elif reserved < reservations:
                reserved += any(book(at, tick) for tick in range(now, len(calendar)))
        now += 1
    return [started[at] for at in range(len(jobs))]


@pytest.mark.parametrize("reservations", [2, 3, 50])
def test_with_several_reservations_every_job_starts_when_a_plain_calendar_says(reservations):
    for case in range(15):
        rng = Random(case)
        runs = [rng.randint(1, 6) for _ in range(16)]
        jobs = [(rng.choice([1, 2, 3, 4, 6, 8, 12]), rng.randint(0, 5), run, run + rng.randint(0, 3)) for run in runs]
        assert starts(cluster("backfill", jobs, 3, reservations=reservations)) == reference_with_reservations(
            jobs, 3, reservations
        ), case


@pytest.mark.parametrize(("limit", "start"), [(2, 0), (1.999, -1)])
@pytest.mark.parametrize("key", ["max_gpus", "max_user_gpus"])
def test_a_limit_is_exact(key, limit, start):
    assert starts(cluster("fifo", [(2, 0, 1, 0, {"qos": "q"})], qos={"q": {key: limit}})) == [start]


def test_size_counts_as_a_share_of_the_pool_against_age():
    # When the first ends, the second has 2 of age and 25 of size, and the third 1 and 30 or 25.
    weights = {"age_weight": 10, "max_age_s": 36000, "period_s": 3600, "fair_share_weight": 0, "size_weight": 40}
    for gpus, order in ((6, [0, 4, 3]), (5, [0, 3, 4])):
        assert starts(cluster("multifactor", [(8, 0, 3, 0), (5, 1, 1, 0), (gpus, 2, 1, 0)], 1, **weights)) == order


def test_a_job_starts_when_its_priority_passes_the_heads_although_nothing_else_happens():
    # Backfill is off, and a's use counts from the update at hour 1.
    site = {"age_weight": 10, "max_age_s": 36000, "period_s": 3600, "fair_share_weight": 100, "backfills": False}
    jobs = [(4, 0, 9, 0, {"user": "a"}), (8, 0.5, 1, 0, {"user": "a"}), (1, 0.5, 1, 0, {"user": "b"})]
    scenario = cluster("multifactor", jobs, 1, **site)
    assert job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).started_s.tolist() == [0, 9 * 3600, 3600]


@pytest.mark.parametrize(("period_h", "order"), [(1, [0, 4, 3]), (3, [0, 4, 3]), (4, [0, 3, 4])])
def test_priorities_change_only_at_whole_periods(period_h, order):
    # User a's use, which puts b ahead, is counted at hour 3 only if a period ends by then.
    site = {"age_weight": 0, "fair_share_weight": 100, "period_s": 3600 * period_h}
    jobs = [(8, 0, 3, 0, {"user": "a"}), (8, 0, 1, 0, {"user": "a"}), (8, 0, 1, 0, {"user": "b"})]
    tree = [{"account": "tenant_0", "user": user} for user in "ab"]
    assert starts(cluster("multifactor", jobs, 1, associations=tree, **site)) == order


@pytest.mark.parametrize(
    ("gpus", "nodes", "whole", "parts"),
    [
        (4, 1, True, [4]),
        (4, 2, False, [2, 2]),
        (4, 2, True, [8, 8]),
        (16, 2, False, [8, 8]),
        (18, 2, False, [8, 8, 2]),
        (18, 3, False, [8, 8, 2]),
        (12, 3, False, [4, 4, 4]),
        (8, 0, False, [8]),
        (23, 0, False, [8, 8, 4, 3]),
    ],
)
def test_a_job_is_spread_evenly_over_the_nodes_that_it_names_if_they_can_hold_it(gpus, nodes, whole, parts):
    entry = Entry(Ticket(0, nodes=nodes), 1000 * gpus, 0.0)
    NodeMap([4000, 8000, 8000], whole).cut(entry)
    assert entry.parts == [1000 * part for part in parts]


def test_preemption_spares_the_jobs_that_would_not_make_room():
    low = {"qos": "low"}
    jobs = [(6, 0, 9, 0, low), (7, 1, 9, 0, low), (1, 2, 9, 0, low), (1, 3, 9, 0, low), (8, 4, 1, 0, {"qos": "high"})]
    scenario = cluster("multifactor", jobs, qos={"low": {"cancelled": True}, "high": {"preempts": ["low"]}})
    assert ended_hours(scenario) == [9, -1, 11, 12, 5]


CLASSES = {
    "lowest": {"priority": 1, "cancelled": True},
    "low": {"priority": 2, "cancelled": True},
    "safe": {"priority": 1},
    "high": {"priority": 9, "preempts": ["low", "lowest"]},
}


@pytest.mark.parametrize(
    ("first", "second", "ended"),
    [
        ("lowest", "low", [-1, 9, 3]),  # the lower class goes, although it started first
        ("low", "low", [9, -1, 3]),
        ("low", "safe", [-1, 9, 3]),
        ("safe", "safe", [9, 9, 10]),
    ],
)
def test_which_job_is_preempted(first, second, ended):
    jobs = [(8, 0, 9, 0, {"qos": first}), (8, 1, 8, 0, {"qos": second}), (8, 2, 1, 0, {"qos": "high"})]
    scenario = cluster("multifactor", jobs, qos=CLASSES)
    assert ended_hours(scenario) == ended


def test_nothing_is_preempted_for_a_job_that_still_would_not_fit():
    jobs = [(8, 0, 9, 0, {"qos": "low"}), (8, 0, 4, 0, {"qos": "safe"}), (16, 1, 1, 0, {"qos": "high"})]
    scenario = cluster("multifactor", jobs, qos=CLASSES)
    assert (job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).started_s / 3600).tolist()[1:] == [0, 4]


def test_the_room_that_a_preemption_leaves_goes_to_the_next_job_at_once():
    jobs = [(7, 0, 9, 0, {"qos": "low"}), (2, 1, 1, 0, {"qos": "high"}), (6, 1, 1, 0, {"qos": "safe"})]
    assert starts(cluster("multifactor", jobs, nodes=1, qos=CLASSES)) == [0, 1, 1]


def test_untagged_steps_get_what_the_jobs_leave_and_then_keep_it(match, job):
    game = match(jobs=[job("a", 6, 2), job("b", 2, 1, arrival_s=3600)], **{"market.mechanism": "fifo"})
    held = []
    for names in ("a", "ab", "b"):
        steps = [bid_for_capacity(6 if name == "a" else 2, 0, job=name) for name in names]
        game.step({"tenant_0": steps, "tenant_1": bid_for_capacity(4, 0)})
        held.append(game.view("tenant_1").pool().idle_gpus)
    assert held == [2, 0, 4]


@pytest.mark.parametrize("reservations", [1, 2, 50])
def test_with_true_time_limits_no_reserved_job_starts_later_than_it_would_without_those_behind_it(reservations):
    for case in range(12):
        rng = Random(case)
        runs = [rng.randint(1, 6) for _ in range(9)]
        jobs = [(16, 0, 2, 2), *((rng.choice([1, 2, 4, 8, 16]), 1, run, run) for run in runs)]
        with_all = starts(cluster("backfill", jobs, reservations=reservations))
        for count in range(2, min(reservations + 2, len(jobs))):
            assert with_all[count - 1] <= starts(cluster("backfill", jobs[:count], reservations=reservations))[-1], case


def test_a_job_keeps_to_the_nodes_of_its_partition_and_its_type_of_gpu():
    kinds = [("a100", ("short",)), ("h100", ("short", "long")), ("h100", ())]  # the last is in every partition
    nodes = NodeMap([4000, 2000, 8000], False, kinds)

    def placed(gpus, **wants):
        entry = Entry(Ticket(0, **wants), 1000 * gpus, 0.0)
        return nodes.find(entry, nodes.free) if nodes.cut(entry) else "never"

    assert [placed(1), placed(1, gres="h100"), placed(1, partition="long"), placed(1, partition="other")] == [
        [0],
        [1],
        [1],
        [2],
    ]
    assert [placed(4, gres="a100"), placed(5, gres="a100"), placed(1, gres="a100", partition="long")] == [
        [0],
        "never",
        "never",
    ]
    assert [placed(10, partition="long"), placed(11, partition="long"), placed(14)] == [[2, 1], "never", [2, 0, 1]]


def test_a_limit_holds_the_jobs_that_match_it_and_a_star_counts_each_name_apart():
    jobs = [(2, 0, 1, 1, {"user": user}) for user in ("ada", "ada", "bob", "bob")]
    assert starts(cluster("fifo", jobs, limits=[{"user": "ada", "max_jobs": 1}])) == [0, 1, 0, 0]
    assert starts(cluster("fifo", jobs, limits=[{"user": "*", "max_gpus": 2}])) == [0, 1, 0, 1]
    assert starts(cluster("fifo", jobs, limits=[{"max_gpus": 2}])) == [0, 1, 2, 3]


def test_under_fifo_a_blocked_job_holds_up_only_those_that_want_its_nodes():
    jobs = [(gpus, 0, 1, 1, {"partition": name}) for gpus, name in [(6, "a"), (6, "a"), (1, "a"), (1, "b")]]
    nodes = [{"count": 1, "partitions": [name]} for name in "ab"]
    assert starts(load(cluster("fifo", jobs), {"nodes": nodes})) == [0, 1, 1, 0]


@pytest.mark.parametrize(("billing", "order"), [(None, [0, 0, 2, 1]), (5.9, [0, 0, 2, 1]), (6.1, [0, 0, 1, 2])])
def test_use_is_counted_by_a_jobs_billing_weight_or_else_by_its_gpus(billing, order):
    # Ada is billed for 6 GPUs. Whoever was billed less goes first in the second hour.
    jobs = [(6, 0, 1, 0, {"user": "ada"}), (2, 0, 1, 0, {"user": "bob", "billing": billing})]
    jobs += [(8, 1, 1, 0, {"user": user}) for user in ("ada", "bob")]
    assert starts(cluster("multifactor", jobs, 1)) == order


@pytest.mark.parametrize(("window_h", "order"), [(8, [0, 9, 10]), (7.9, [0, 21, 1])])
def test_a_start_beyond_the_window_is_not_kept(window_h, order):
    jobs = [(4, 0, 9, 9), (8, 1, 1, 1), (4, 1, 20, 20)]
    assert starts(cluster("backfill", jobs, 1, window_s=3600 * window_h)) == order


def test_a_limit_that_is_earlier_in_slurms_order_replaces_the_same_kind_further_on():
    jobs = [(2, 0, 1, 1, {"account": "lab", "user": "ada", "qos": "own", "partition": "p"})] * 3

    def running_at_once(partition, own, association):
        site = {"qos": {"of_p": partition, "own": own}, "partition_qos": {"p": "of_p"}}
        scenario = cluster("fifo", jobs, associations=[{"account": "lab"} | association], **site)
        return starts(load(scenario, {"nodes": [{"partitions": ["p"]}]})).count(0)

    for kind, one in (("max_gpus", 2), ("max_jobs", 1), ("max_user_jobs", 1)):
        assert running_at_once({}, {}, {kind: one}) == 1
        assert running_at_once({}, {kind: 2 * one}, {kind: one}) == 2
        assert running_at_once({kind: 3 * one}, {kind: 2 * one}, {kind: one}) == 3
    assert running_at_once({"max_job_gpus": 2}, {"max_job_gpus": 1}, {"max_job_gpus": 1}) == 3
    assert running_at_once({}, {}, {"max_job_gpus": 1}) == 0


def test_an_accounts_limit_holds_the_accounts_beneath_it_and_a_users_own_comes_before_the_accounts():
    jobs = [(1, 0, 1, 1, {"account": "group", "user": user}) for user in ("ada", "ada", "bob", "bob")]
    tree = [{"account": "lab", "max_user_jobs": 1}, {"account": "group", "parent": "lab"}]
    assert starts(cluster("fifo", jobs, associations=tree)) == [0, 1, 0, 1]
    tree.append({"account": "group", "user": "ada", "max_user_jobs": 2})
    assert starts(cluster("fifo", jobs, associations=tree)) == [0, 0, 0, 1]
    assert starts(cluster("fifo", jobs, associations=[*tree, {"account": "root", "max_jobs": 2}])) == [0, 0, 1, 2]


@pytest.mark.parametrize(("rivals_qos", "order"), [("low", [0, 2, 1]), ("normal", [0, 1, 2])])
def test_a_preemptor_passes_a_job_of_higher_priority_only_if_it_could_preempt_it(rivals_qos, order):
    rival = (8, 0.5, 1, 0, {"qos": rivals_qos, "priority_points": 99})
    jobs = [(8, 0, 1, 0, {"qos": "normal"}), rival, (8, 0.5, 1, 0, {"qos": "high"})]
    qos = {"low": {}, "normal": {}, "high": {"preempts": ["low"]}}
    assert starts(cluster("multifactor", jobs, 1, qos=qos)) == order


def test_slurms_backfill_keeps_the_whole_node_for_a_blocked_job():
    # At hour 5 the blocked job needs 6 GPUs of 8, so the long job of 2 would fit beside it.
    jobs = [(6, 0, 5, 5), (6, 1, 1, 1), (2, 2, 20, 20)]
    assert starts(cluster("backfill", jobs, 1)) == [0, 5, 2]
    assert starts(cluster("backfill", jobs, 1, reserves_whole_nodes=True)) == [0, 5, 5]


@pytest.mark.parametrize(("points", "order"), [(24, [0, 1]), (26, [1, 0])])
def test_a_class_adds_its_share_of_the_highest_priority_times_the_weight(points, order):
    jobs = [(8, 0, 1, 0, {"qos": "quarter"}), (8, 0, 1, 0, {"priority_points": points})]
    qos = {"quarter": {"priority": 2}, "top": {"priority": 8}}
    assert starts(cluster("multifactor", jobs, 1, qos=qos, qos_weight=100)) == order


def test_a_game_runs_a_job_on_the_node_that_its_scheduler_chose():
    # The scheduler takes the first node with room, where the cluster's own rule would take the fuller second.
    result = play(cluster("fifo", [(2, 0, 1, 0), (7, 0, 2, 0), (1, 1, 1, 0)]))
    assert result.placements.groupby("job").node.first().tolist() == [0, 1, 0]


def test_the_latest_to_start_is_preempted_wherever_it_is_listed():
    jobs = [(8, 2, 8, 0, {"qos": "low"}), (8, 1, 9, 0, {"qos": "low"}), (8, 3, 1, 0, {"qos": "high"})]
    assert ended_hours(cluster("multifactor", jobs, qos=CLASSES)) == [-1, 10, 4]


def test_a_job_that_is_spread_over_two_nodes_is_backfilled_where_a_smaller_one_on_one_node_was_not():
    # At hour 2 the nodes have 6, 4 and 4 GPUs free, and the first is kept from hour 5 for the gang of 8.
    running = [(2, 0, 5, 5), (6, 0, 1, 1), (4, 0, 30, 30), (4, 0, 1, 1), (4, 0, 30, 30)]
    scenario = cluster("backfill", [*running, (8, 2, 1, 1), (6, 2, 20, 20), (8, 2, 20, 20, {"nodes": 2})], nodes=3)
    assert starts(scenario)[5:] == [5, 6, 2]
