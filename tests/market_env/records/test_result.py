import pandas as pd
import pytest

from agents import play
from market_env import Result


def test_a_record_opens_whole_and_replays(cli, tmp_path):
    printed = cli.json("run", "--seed", 5, "--set", "seats.tenant_0.label=<b>$x^</b>", "--out", tmp_path)
    stored, fresh = Result.load(tmp_path), play(seed=5)
    assert stored.summary["seats"] == printed["seats"] == fresh.summary["seats"]
    pd.testing.assert_frame_equal(stored.ledger, fresh.ledger)
    assert stored.job_graph("tenant_3").has_edge("fine_tune", "evaluate")
    assert "same result" in cli("replay", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.count("data:image/png") == 11 and "<b>" not in page

    stored.orders.iloc[50:].to_parquet(tmp_path / "orders.parquet")
    assert "orders.parquet" in cli.error("replay", tmp_path)


@pytest.mark.parametrize("name", ["tiny", "finops_easy", "static_workload", "mixed_fleet"])
def test_a_report_shows_what_the_scenario_has(cli, tmp_path, name):
    cli("run", name, "--out", tmp_path)
    assert ("<h2>Serving" in (tmp_path / "report.html").read_text()) == (name == "static_workload")


def test_list_shows_all_three_kinds(cli):
    assert all(name in cli("list") for name in ("price_shock", "forecaster", "quota_borrow"))


def test_a_whole_real_trace_is_accounted_for(cli, data):
    played = cli.json("run", "--jobs", data / "jobs/philly_muri_trace4.csv", "--gpus", 96)
    jobs = played["jobs"]
    assert (jobs["completed"] + jobs["missed"], round(jobs["gpu_hours"], 1)) == (2638, 204_902.1)
    assert sum("drawn from the seed" in note for note in played["notes"]) == 2
