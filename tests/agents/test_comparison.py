import math
from random import Random
from statistics import fmean

import pytest

from agents.comparison.outcome import ALL, replay
from scenarios.from_data import log_scenario
from scenarios.readers.any_file import read_job_log


def poisson_log(count, per_hour, luck, row):
    lines, now_s = [], 0.0
    for _ in range(count):
        now_s += luck.expovariate(per_hour / 3600)
        lines.append(row(now_s, luck.expovariate(1 / 3600)))
    return "\n".join(lines)


def test_without_prices_waits_match_erlang_c(write):
    servers, load = 4, 3.0
    top = load**servers / math.factorial(servers) / (1 - load / servers)
    expected_h = top / (top + sum(load**k / math.factorial(k) for k in range(servers))) / (servers - load)
    waits_h = []
    for seed in range(4):
        rows = poisson_log(6000, load, Random(seed), lambda at_s, run_s: f"a,1,{at_s},{run_s},{at_s + 1e6}")
        log = read_job_log(write("log.csv", "team,gpus,submit,duration,deadline\n" + rows))
        scenario, _ = log_scenario(log, servers, {"tick_s": 120})
        waits_h.append(replay(scenario, "quota", 0, {}).wait_h[ALL])
    assert fmean(waits_h) == pytest.approx(expected_h, rel=0.12)


def test_under_plain_quota_one_team_cannot_affect_another(write):
    luck = Random(0)
    rows = poisson_log(300, 8, luck, lambda at_s, run_s: f"{luck.choice('ab')},{luck.choice((1, 3, 6))},{at_s},{run_s}")
    scenario, _ = log_scenario(read_job_log(write("log.csv", "team,gpus,submit,duration\n" + rows)), 24, {})
    busy, idle = (replay(scenario, "quota", 0, {"tenant_0": name}).loc["tenant_1"] for name in ("truthful", "noop"))
    assert busy.wait_h > 0.1
    assert busy.dropna().to_dict() == pytest.approx(idle.dropna().to_dict())


@pytest.mark.parametrize(("gpus", "verdict"), [(200, "Keep your quotas"), (8, "A market would do better")])
def test_the_verdict_can_go_either_way_and_names_stay_text(cli, write, tmp_path, gpus, verdict):
    luck = Random(0)

    def row(at_s, run_s):
        team, rate = luck.choice([("=cheap()", 1), ("<i>dear</i>", 20)])
        return f"{team},2,{at_s},{at_s + 60},{run_s},{rate * run_s / 1800}"

    log = write("log.csv", "team,gpus,submit,start,duration,value\n" + poisson_log(150, 7, luck, row))
    command = "compare", "--jobs", log, "--gpus", gpus, "--out", tmp_path, "--workers", 1, "--seeds", 3
    compared = cli.json(*command, "--mechanisms", "quota_borrow,fair_share", "uniform")
    assert compared["verdict"].startswith(verdict)
    assert list(compared["mechanisms"]) == ["quota_borrow", "fair_share", "uniform"]
    assert compared["mechanisms"]["uniform"]["recorded_wait_h"] == pytest.approx(1 / 60)
    assert compared["mechanisms"]["uniform"]["net"] == pytest.approx(compared["mechanisms"]["uniform"]["welfare"])
    assert "&lt;i&gt;dear" in (page := (tmp_path / "report.html").read_text()) and "<i>" not in page
    assert (
        "\n=cheap" not in (tmp_path / "replays.csv").read_text() and "'=cheap" in (tmp_path / "replays.csv").read_text()
    )
