from statistics import fmean

import pytest

import scenarios
from scenarios.workload import draw_jobs

SEATS = "seats: {tenant_0: {}}\n"


def jobs(*listed):
    return SEATS + "jobs:\n" + "".join(f"  - {{duration_s: 60, {fields}}}\n" for fields in listed)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (SEATS + "tiks: 3", "tiks: unknown key"),
        ("seats: {tenant_0: {strategy: pacng}}", "seats.tenant_0.strategy: unknown strategy 'pacng'; did you mean"),
        ("seats: {tenant_0: {strategy: evil.py}}", "unknown strategy 'evil.py'"),
        ("seats: {tenant_0: {strategy: pacing, params: {gian: 1}}}", "unknown parameter 'gian'"),
        (SEATS + "nodes: [{gpu: H10}]", "nodes.0.gpu: unknown GPU"),
        (SEATS + "market: {mechanism: dutch}", "market.mechanism"),
        (jobs("name: a, gpus: 1, depends_on: [b]", "name: b, gpus: 1, depends_on: [a]"), "depends_on: a cycle"),
        (jobs("name: a, gpus: 1, depends_on: [z]"), "jobs.a.depends_on: there is no job 'z'"),
        (jobs("name: a, gpus: 9"), "jobs.a.gpus: a gang of 9 GPUs is larger"),
        ("seats: {tenant_0: {budget: -1}}", "seats.tenant_0.budget"),
        ("seats: {tenant_0: {budget: .nan}}", "seats.tenant_0.budget"),
        (SEATS + "ticks: 999999999", "ticks: Input should be less than or equal to 500000"),
        (SEATS + "nodes: [{count: 99999}]", "past the limit of 100,000"),
        ("seats: {tenant_0: {arrivals: [{gpus: 1e9, gangs: {1: 1}}]}}", "past the limit of 1,000,000"),
        (SEATS + "version: 99", "version"),
        ("seats: [", "line 1"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
)
def test_a_bad_scenario_gets_one_line(cli, write, text, named):
    line = cli.error("run", write("bad.yaml", text))
    assert "bad.yaml" in line and named in line


def test_a_file_as_windows_saves_it_is_the_same(write):
    text = "extends: tiny\nname: own\nticks: 5\n"
    saved, clean = write("saved.yaml", "\ufeff" + text.replace("\n", "\r\n")), write("clean.yaml", text)
    assert scenarios.load(saved).fingerprint == scenarios.load(clean).fingerprint


def test_drawn_work_has_the_declared_load():
    scenario = scenarios.load("heuristic_fragmentation", {"load": 1, "ticks": 960})
    later = [[job for job in draw_jobs(scenario, seed) if job.arrival_s > 0] for seed in range(60)]
    assert fmean(sum(job.gpus * job.duration_s for job in own) for own in later) / (959 * 900) == pytest.approx(
        36, rel=0.02
    )
