"""fit, compare and capacity, on logs whose answer is known."""

import math
from random import Random
from statistics import fmean

import pandas as pd
import pytest

import agents
from agents.cluster_study.comparison import settling
from agents.cluster_study.twin.growth import grown, growth_factor
from agents.cluster_study.twin.near_misses import near_twins
from agents.cluster_study.twin.policies import under_policy
from agents.cluster_study.twin.recorded import find_outages, recorded_jobs, recorded_use
from agents.cluster_study.twin.replaying import job_rows, plans_of, replay, with_site
from agents.cluster_study.twin.twin import checked
from agents.workers import Workers
from market_env.clearing.resolving import resolve
from scenarios import InputError, load
from scenarios.from_data import log_scenario
from scenarios.readers.any_file import read_job_log
from scenarios.schema.site import NearMiss


def poisson_jobs(count, per_hour, seed=0, gangs=(1,), teams="a"):
    rng, now_s, rows = Random(seed), 0.0, []
    for _ in range(count):
        now_s += rng.expovariate(per_hour / 3600)
        run_s = math.ceil(rng.expovariate(1 / 3600))
        rows.append((rng.choice(teams), rng.choice(gangs), round(now_s), run_s, 2 * run_s))
    return pd.DataFrame(rows, columns=["team", "gpus", "submit_s", "duration_s", "time_limit_s"])


@pytest.fixture
def replayed(write):
    def replayed(jobs, gpus, mechanism, **changes):
        log = read_job_log(write("made.csv", jobs.to_csv(index=False)))
        scenario = log_scenario(log, gpus, {"market.mechanism": mechanism} | changes)[0]
        return job_rows(replay(scenario, plans_of(scenario, 0), 1.0))

    return replayed


@pytest.fixture
def log(write, replayed):
    """With the waits of first come, first served on 24 GPUs, which stop for a day."""
    jobs = poisson_jobs(600, 5, gangs=(1, 2, 4, 8), teams=["=cheap()", "<i>expensive</i>"])
    return jobs.assign(wait_s=replayed(jobs, 24, "fifo", **{"site.outages": [[200_000, 286_400]]}).wait_s)


@pytest.mark.parametrize("mechanism", ["fifo", "quota"])
def test_waits_match_erlang_c(replayed, mechanism):
    servers, busy = 4, 3.0
    top = busy**servers / math.factorial(servers) / (1 - busy / servers)
    expected_h = top / (top + sum(busy**k / math.factorial(k) for k in range(servers))) / (servers - busy)
    waits_s = [replayed(poisson_jobs(6000, busy, seed), servers, mechanism).wait_s.mean() for seed in range(4)]
    assert fmean(waits_s) / 3600 == pytest.approx(expected_h, rel=0.12)


def test_under_plain_quota_one_team_cannot_affect_another(replayed):
    jobs, quotas = poisson_jobs(300, 30, teams="aab"), {"seats.tenant_0.quota": 16, "seats.tenant_1.quota": 8}
    jobs = jobs.assign(value=1)
    busy, busier = (
        replayed(own, 24, "quota", **quotas).query("seat == 'tenant_1'")
        for own in (jobs, pd.concat([jobs, jobs.query("team == 'a'")]))
    )
    assert busy.wait_s.mean() > 360 and busy.wait_s.tolist() == busier.wait_s.tolist()


def test_fit_finds_the_policy_the_size_and_the_outage(cli, write, log, tmp_path):
    found = cli.json("fit", write("log.csv", log.to_csv(index=False)), "--workers", 1, "--out", tmp_path / "twin")
    assert (found["policy"], found["gpus"], found["fits"], found["fitted"]["outages_s"][0][1]) == (
        "fifo",
        24,
        True,
        286_400,
    )
    waits = pd.read_csv(tmp_path / "twin/waits.csv")
    assert waits.simulated_wait_s.tolist() == waits.recorded_wait_s.tolist() == log.wait_s.tolist()
    assert "&lt;i&gt;expensive" in (page := (tmp_path / "twin/report.html").read_text()) and "<i>" not in page
    sized = cli.json(
        "capacity",
        tmp_path / "twin/scenario.yaml",
        "--workers",
        1,
        "--share",
        0.9,
        "--own",
        2,
        "--out",
        tmp_path / "sizes",
    )
    best, rows = sized["by_policy"]["fifo"], pd.DataFrame(sized["rows"]).query("policy == 'fifo'").set_index("gpus")
    assert rows.share_within[best["gpus"]] >= 0.9 > rows.share_within[best["gpus"] - 8]
    assert (rows.own[48], rows.rent[24], len(sized["notes"])) == (48 * 2 * 8760, 24 * 2 * 8760, 2)
    assert rows.rent[72] - rows.rent[60 if 60 in rows.index else 64] < 8 * 2 * 8760


@pytest.mark.parametrize(
    ("spoil", "options", "reason"),
    [
        (lambda log: log, ("--gpus", 8), "cannot all have run on 8 GPUs"),
        (lambda log: log.assign(wait_s=log.wait_s.sample(frac=1, random_state=0).to_numpy()), (), "does not explain"),
        (lambda log: log.assign(wait_s=7200), (), "does not explain"),
    ],
)
def test_what_does_not_fit_says_why_and_gets_no_verdict(cli, write, log, tmp_path, spoil, options, reason):
    path = write("log.csv", spoil(log).to_csv(index=False))
    found = cli.json("fit", path, *options, "--workers", 1)
    assert not found["fits"] and reason in " ".join(found["reasons"])
    compared = cli.json(
        "compare",
        "--jobs",
        path,
        *options,
        "--mechanisms",
        "fifo,quota",
        "--seeds",
        2,
        "--workers",
        1,
        "--out",
        tmp_path / "out",
    )
    assert (
        compared["verdict"].startswith("There is no verdict")
        and "Who gains" not in (tmp_path / "out/report.html").read_text()
    )


def fit_of(write, jobs, **options):
    return agents.fit(write("log.csv", jobs.to_csv(index=False)), workers=1, **options)


def test_only_the_earlier_part_is_fitted_and_the_later_must_agree_too(write, log):
    slower = log.assign(wait_s=log.wait_s + 3 * (log.submit_s - 0.7 * log.submit_s.max()).clip(lower=0).round())
    found, spoiled = (fit_of(write, jobs).summary() for jobs in (log, slower))
    later = log[log.submit_s - log.submit_s.min() >= found["held_out"]["from_s"]]
    assert found["held_out"]["recorded"] == found["held_out"]["simulated"]
    assert found["held_out"]["recorded"]["mean_wait_s"] == pytest.approx(later.wait_s.mean())
    assert found["held_out"]["naive"]["mean_wait_s"] == pytest.approx(log.drop(later.index).wait_s.mean())
    assert (spoiled["policy"], spoiled["gpus"], spoiled["fitted_part"]["fits"]) == ("fifo", 24, True)
    assert not spoiled["fits"] and "held out" in spoiled["reasons"][0] and "idle GPUs" in spoiled["reasons"][1]


@pytest.mark.parametrize(
    ("mechanism", "limit"),
    [
        ("backfill", {"account": "tenant_0", "max_gpus": 8}),
        ("fifo", {"user": "*", "max_jobs": 3}),
        ("multifactor", None),
    ],
)
def test_a_hidden_policy_size_and_limit_are_recovered(write, replayed, mechanism, limit):
    jobs = poisson_jobs(700, 7, gangs=(1, 1, 2, 4, 8), teams="aabbcdef")
    if limit and "user" in limit:
        jobs = jobs.assign(user=jobs.team, team=jobs.team.isin(["a", "c", "e"]).map({True: "x", False: "y"}))
    limits = [limit] if limit else []
    found = fit_of(write, jobs.assign(wait_s=replayed(jobs, 40, mechanism, **{"site.limits": limits}).wait_s)).summary()
    assert (found["fitted"]["policy"], found["gpus"], found["fitted"]["limits"], found["fits"]) == (
        mechanism,
        40,
        limits,
        True,
    )


def test_a_log_in_which_jobs_overtake_is_never_fifo_and_policies_that_fit_alike_are_all_tried(write, replayed):
    jobs = poisson_jobs(300, 3.4, gangs=(2,), teams="ab")
    waits_s = replayed(jobs, 8, "fifo").wait_s
    alike = fit_of(write, jobs.assign(wait_s=waits_s))
    assert alike.summary()["policy"] == "fifo" and "backfill" in alike.summary()["alike_policies"]
    verdict = agents.compare(alike, ["fifo", "uniform"], seeds=2, workers=1).summary()["verdict"]
    assert "Against backfill, which fits the log as well" in verdict
    shuffled = fit_of(write, jobs.assign(wait_s=replayed(jobs, 8, "multifactor").wait_s)).summary()
    assert shuffled["policy"] != "fifo" and shuffled["recorded"]["share_overtaken"] > 0.1


def test_the_twins_error_widens_the_intervals(write, log):
    def halves(jobs):
        twin = fit_of(write, jobs, gpus=24)
        figures = agents.compare(twin, ["fifo", "quota"], seeds=2, workers=1).summary()["mechanisms"]["fifo"]
        return twin.twin.error, (figures["wait_h_ci95"][1] - figures["wait_h"]) / figures["wait_h"]

    assert halves(log) == (0, pytest.approx(0))
    error, half = halves(log.assign(wait_s=log.wait_s * (1 + 0.02 * (log.wait_s < 20_000))))
    assert half == pytest.approx(error) and error > 0


def test_all_of_a_preempted_jobs_delay_counts_and_a_gpu_is_busy_once(cli, write, tmp_path):
    jobs = pd.DataFrame(
        [("a", 8, 0, 3, 30, 1e6), ("b", 8, 5400, 5, 9000, 24_000)],
        columns=["team", "gpus", "submit_s", "duration_h", "value", "deadline_s"],
    )
    market = compare(cli, write, tmp_path, jobs, "--mechanisms", "fifo,uniform")["mechanisms"]["uniform"]
    lost_h = 0.5 + 300 / 3600  # since its checkpoint, and a restart
    assert (market["teams"]["a"]["wait_h"], market["teams"]["a"]["lost_work_h"]) == pytest.approx((5 + lost_h, lost_h))
    assert market["utilization"] == pytest.approx(1)


def test_jobs_that_never_run_are_named_and_no_lead_passes_the_jobs_whole_value(cli, write, tmp_path):
    jobs = pd.DataFrame(
        [("big", "a", 8, 0, 5, 900), ("small", "a", 1, 0, 1, 1), ("other", "b", 7, 0, 2, 70)],
        columns=["job_id", "team", "gpus", "submit_s", "duration_h", "value"],
    )
    verdict = compare(cli, write, tmp_path, jobs, "--mechanisms", "quota,uniform")["verdict"]
    assert "2 jobs never run under quota: big, other." in verdict and "+99.9% of the jobs' full value" in verdict


def test_growth_adds_the_logs_own_work_and_asks_for_more_gpus(write, log):
    today = fit_of(write, log).scenario

    def gpu_hours(scenario):
        return sum(job.gpus * job.duration_s for job in scenario.jobs)

    for factor in (0.5, 1.5, 3):
        assert gpu_hours(grown(today, factor)) / gpu_hours(today) == pytest.approx(factor, rel=0.08)
    now, later = (agents.capacity(today, growth=growth, workers=1).cheapest("fifo") for growth in (1, "100%"))
    assert now["gpus"] < later["gpus"] <= 2 * now["gpus"] + 8
    for ambiguous in (0.5, 50, "a lot"):
        with pytest.raises(InputError, match="percentage"):
            growth_factor(ambiguous)


def compare(cli, write, tmp_path, jobs, *options):
    path = write("log.csv", jobs.to_csv(index=False))
    return cli.json(
        "compare", "--jobs", path, "--gpus", 8, "--out", tmp_path / "out", "--workers", 1, "--seeds", 2, *options
    )


def test_with_equal_values_and_no_deadlines_a_market_gains_nothing(cli, write, tmp_path):
    jobs = poisson_jobs(50, 4.5, gangs=(2,), teams="ab")
    found = compare(cli, write, tmp_path, jobs.assign(value=jobs.duration_s / 360, deadline_s=1e9))
    assert (found["today"], found["market_wins"], found["turns_on"]) == ("backfill", False, {})
    assert found["mechanisms"]["uniform"]["welfare"] == pytest.approx(jobs.duration_s.sum() / 360)
    assert len(found["mechanisms"]) == 11 and found["verdict"].startswith("Keep your")


def test_a_planted_gain_is_found_squatting_costs_the_others_and_names_stay_text(cli, write, tmp_path):
    jobs = poisson_jobs(300, 6, gangs=(2,), teams=["=cheap()", "=cheap()", "<i>expensive</i>"])
    jobs = jobs.assign(
        value=jobs.duration_s * jobs.team.map({"=cheap()": 0.001, "<i>expensive</i>": 0.03}),
        deadline_s=jobs.submit_s + jobs.duration_s,
    )
    found = compare(cli, write, tmp_path, jobs, "--mechanisms", "backfill,fifo,uniform")
    assert (list(found["mechanisms"]), found["market_wins"], found["turns_on"]) == (
        ["backfill", "fifo", "uniform"],
        True,
        {},
    )
    assert found["mechanisms"]["uniform"]["net"] == pytest.approx(found["mechanisms"]["uniform"]["welfare"])
    rows = (
        pd.read_csv(tmp_path / "out/replays.csv")
        .query("mechanism == 'backfill' and seed == 0")
        .set_index(["variant", "team"])
    )
    change = rows.wait_h["squats on half the GPUs"] - rows.wait_h["as assumed"]
    assert change["<i>expensive</i>"] > max(change["'=cheap()"], 0.25)
    page = (tmp_path / "out/report.html").read_text()
    assert "<i>" not in page and page.index("A market would") < page.index("<img") < page.index(
        "Who gains"
    ) < page.index("rests on")


def test_a_verdict_that_turns_on_the_grace_period_says_so(cli, write, tmp_path):
    both = "--mechanisms", "backfill,uniform"
    found = compare(cli, write, tmp_path, poisson_jobs(300, 6, gangs=(2,), teams="ab"), *both)
    assert (
        "+0.0% with a week's grace" in found["turns_on"]["the grace period"] and "the budgets" not in found["turns_on"]
    )
    assert "The answer turns on the grace period" in found["verdict"]


def test_compare_takes_any_scenario(cli, tmp_path):
    found = cli.json(
        "compare",
        "mixed_fleet",
        "--set",
        "ticks=24",
        "--mechanisms",
        "fair_share,vcg",
        "--seeds",
        2,
        "--workers",
        1,
        "--out",
        tmp_path,
    )
    assert list(found["mechanisms"]["vcg"]["teams"]) == ["tenant_0", "tenant_1", "tenant_2"]


def test_a_real_quarter_gives_its_waits_with_the_outages_that_it_shows(data):
    """The search for the size takes minutes, and is in benchmarks/twin.py."""
    scenario = log_scenario(read_job_log(data / "jobs/aaicwl-2018Q4.csv.gz"), 288, {"market.mechanism": "backfill"})[0]
    jobs = recorded_jobs(scenario)
    scenario = with_site(scenario, outages=tuple(find_outages(jobs, recorded_use(jobs), 288)))
    found = checked(under_policy(scenario, "first_fit"), 30).agreement
    assert found.recorded["mean_wait_s"] / 3600 == pytest.approx(1.224, abs=0.001)
    assert found.weekly_correlation > 0.85 and found.mean_error < 1


def test_the_answer_gives_both_waits_and_who_would_wait_longer(cli, write, tmp_path):
    jobs = poisson_jobs(300, 3.6, gangs=(2,), teams=["cheap", "cheap", "costly"])
    rates = jobs.team.map({"cheap": 0.001, "costly": 0.03})
    jobs = jobs.assign(value=jobs.duration_s * rates, deadline_s=jobs.submit_s + jobs.duration_s)
    found = compare(cli, write, tmp_path, jobs, "--mechanisms", "backfill,uniform")
    today, market = (found["mechanisms"][name]["wait_h"] for name in ("backfill", "uniform"))
    assert f"is {today:.2f} h today, and would be {market:.2f} h under uniform" in found["verdict"]
    assert "would wait longer: cheap (" in found["verdict"] and "costly (" not in found["verdict"]
    page = (tmp_path / "out/report.html").read_text()
    assert "Who gains and who loses under uniform" in page and "$-" not in page
    assert "No smaller cluster was tried" in page and "fewer" not in page


def test_a_site_without_quotas_is_not_told_to_keep_them_and_the_losers_are_the_recommended_ones(cli, write, tmp_path):
    # Under fifo the large team's burst holds up the small team's urgent jobs, which any sharing lets through.
    rows = [("large", 2, 0, 3600, 1, 1e9)] * 40 + [
        ("small", 2, 60 + 4000 * at, 3000, 500, 4000 * at + 8000) for at in range(8)
    ]
    jobs = pd.DataFrame(rows, columns=["team", "gpus", "submit_s", "duration_s", "value", "deadline_s"])
    options = "--set", "market.mechanism=fifo", "--mechanisms", "fifo,fair_share,uniform"
    found = compare(cli, write, tmp_path, jobs, *options)
    assert (found["market_wins"], found["recommended"]) == (False, "fair_share") and "quotas" not in found["verdict"]
    assert "Who gains and who loses under fair_share" in (tmp_path / "out/report.html").read_text()


def test_a_job_that_never_ran_has_no_delay_on_the_page(cli, write, tmp_path):
    jobs = pd.DataFrame(
        [("a", 8, 0, 5, 900), ("b", 7, 0, 2, 70)], columns=["team", "gpus", "submit_s", "duration_h", "value"]
    )
    compare(cli, write, tmp_path, jobs, "--mechanisms", "quota,uniform")
    assert 'data-label="mean delay (h)">2 never ran<' in (tmp_path / "out/report.html").read_text()


def test_teams_never_settle_on_bidding_less_for_a_running_job(monkeypatch):
    """All teams follow the largest, and then a job that has just been stopped would outbid the one that stopped it."""

    def favouring_low_bids(tick_s, scenario, seed, profile):
        return {seat: 1 / bidder.running for seat, bidder in profile.items()}

    monkeypatch.setattr(settling, "_earnings", favouring_low_bids)
    assert settling.settled_bidder(load("tiny"), 60.0, resolve("uniform")).running == 1.0


@pytest.fixture
def near_miss(write, replayed):
    """A log that no twin fits, since a part of a node was out of use. Its jobs are worth what `values` says."""

    def near_miss(values):
        jobs = poisson_jobs(900, 8.7, gangs=(4,), teams="ab")
        log = read_job_log(write("true.csv", jobs.to_csv(index=False)))
        nodes = {"nodes": [{"gpu": "H100", "gpus": 4, "count": 11}], "market.mechanism": "fifo"}
        scenario = log_scenario(log, 48, nodes)[0]
        jobs = jobs.assign(wait_s=job_rows(replay(scenario, plans_of(scenario, 0), 1.0)).wait_s, **values(jobs))
        twin = fit_of(write, jobs, gpus=48).scenario
        misses = [NearMiss(policy="fifo", size_share=share) for share in (5 / 6, 1.0)]
        return twin, with_site(twin, near_misses=tuple(misses))

    return near_miss


def test_near_misses_that_agree_give_a_verdict_and_others_say_what_would_settle_it(near_miss):
    fitted, twin = near_miss(lambda jobs: {"value": jobs.duration_s, "deadline_s": 1e9})
    assert checked(fitted).reasons
    options = {"mechanisms": ["fair_share", "fifo", "uniform"], "seeds": 2, "workers": 1}
    compared = agents.compare(twin, **options)
    found = compared.summary()
    assert (found["fits"], found["market_wins"], len(found["near_misses"])) == (False, False, 2)
    assert found["market_lead_range"] == pytest.approx([0, 0]) and "agree on this answer" in found["verdict"]

    rows = compared.study.rows  # another scheduler must lead on every near miss
    rows.loc[rows.mechanism == "fair_share", "welfare"] *= 1.05
    assert compared.summary()["recommended"] == "fair_share"
    rows.loc[(rows.mechanism == "fair_share") & (rows.variant == compared.study.near_twins[0].name), "welfare"] /= 1.05
    assert compared.summary()["recommended"] == "fifo" and "itself change it by +0.0% to +5.0%" in repr(compared)

    repeated = with_site(twin, near_misses=(*twin.site.near_misses, NearMiss(policy="fifo", size_share=0.99)))
    assert [near.name for near in near_twins(repeated, Workers(1))] == [near.name for near in compared.study.near_twins]
    one_side = with_site(twin, near_misses=twin.site.near_misses[1:])
    assert agents.compare(one_side, **options).summary()["market_wins"] is None
    assert agents.capacity(one_side, workers=1).summary()["cheapest"] is None

    sized = agents.capacity(twin, workers=1, within_hours=0.05)
    assert sized.answer().count("Add ") == 1 and min(sized.more_by_twin.values()) > 0
    in_doubt = agents.capacity(twin, workers=1, share=0.9, within_hours=0.5)
    assert in_doubt.summary()["cheapest"] is None and "40 or 48 GPUs" in in_doubt.answer()
