import json

import numpy as np
import pytest

import agents
from agents.analysis.benchmarking import interquartile_mean
from scenarios import InputError


def test_the_interquartile_mean_drops_the_outer_quarters():
    idle, best = np.full((2, 5), 10.0), np.full((2, 5), 30.0)
    scores = np.array([[-9, 0.2, 0.4, 0.5], [0.6, 0.7, 0.9, 50]])
    iqm, (low, high) = interquartile_mean(10 + 20 * scores[:, :, None] * np.ones(5), idle, best)
    assert iqm == pytest.approx(0.55) and low < iqm < high


def test_not_learning_scores_0_and_the_best_known_play_1_with_a_curve_for_each_run(tmp_path):
    runs = [{0: "best_constant", 5000: "equilibrium_bidder"}] * 2
    methods = {"learns": runs, "does not": "best_constant"}
    found = agents.benchmark(methods, games=["private_values"], seeds=3, workers=1, out=tmp_path / "out.json")
    assert {(row["method"], round(row["iqm"], 9)) for row in found.scores()} == {("learns", 1), ("does not", 0)}
    run = json.loads((tmp_path / "out.json").read_text())["gpu_market_suite_v2"]["private_values"]["learns"]["run_1"]
    assert [(run[step]["step_count"], round(np.mean(run[step]["score"]), 9)) for step in ("step_0", "step_1")] == [
        (0, 0),
        (5000, 1),
    ]


def test_runs_with_several_roles_get_cross_play():
    found = agents.benchmark(["noop", "noop"], games=["open_market"], roles=["broker", "operator"], seeds=2, workers=1)
    assert list(found.cross_play_table().role) == ["broker", "operator"]


def test_a_run_past_its_budget_is_refused():
    with pytest.raises(InputError, match="budget of one_lab is 1,000,000"):
        agents.benchmark({2_000_000: "planner"}, games=["one_lab"])
