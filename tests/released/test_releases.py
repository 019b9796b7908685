"""Programs written against a release keep working, and what they stored opens whole. Each wrote its folder."""

import json
import pkgutil
import shutil
from pathlib import Path

import gymnasium
import pandas as pd
import pettingzoo
import pytest

import market_env
from agents import compare, play
from agents.policies.policy import Policy
from agents.tournament.standings import Standings
from agents.tournament.store import Store
from scenarios import load

RELEASED = Path(__file__).parent
FIRST = RELEASED / "0.1.0"
each_release = pytest.mark.parametrize("release", sorted(RELEASED.glob("[0-9]*")), ids=lambda path: path.name)
# What 0.3.0's manual and notebooks name, beside each package's __all__.
NAMED = """market_env.bidding:shaded market_env.hindsight:hindsight_bound market_env.market.auction:Mechanism
market_env.serving.backend:Report market_env.spaces.declaring:Head market_env.spaces.declaring:RoleSpaces
market_env.spaces.roles:register_spaces market_env.spaces.layout:layout_of market_env.plots.style:figure
agents.learning.ray_start:ray_session agents.learning.settings:PpoSettings agents.learning.training:Method
agents.learning.training:Training agents.analysis.evaluation:interval agents.workers:Workers agents.strategy:NoAnswer
agents.analysis.tricks:Move agents.analysis.tricks:Trick agents.learning.own_module:ModulePolicy"""


@pytest.mark.parametrize("name", NAMED.split())
def test_a_name_that_the_manual_showed_is_the_home_of_its_code(name):
    assert pkgutil.resolve_name(name).__module__ == name.partition(":")[0]


@each_release
def test_a_released_record_opens_whole(release):
    record = market_env.Result.load(release / "record")
    for path in (release / "record").glob("*.parquet"):
        stored = pd.read_parquet(path)
        pd.testing.assert_frame_equal(getattr(record, path.stem)[list(stored)], stored)
    assert record.summary["welfare"] == json.loads((release / "record/record.json").read_text())["summary"]["welfare"]


@each_release
def test_a_released_tournament_gives_its_standings(release, cli):
    board = Standings(Store(release / "tournament")).leaderboard()
    stored = pd.read_csv(release / "tournament/leaderboard.csv")
    assert [(row["name"], row["mean"], row["score"]) for row in board] == list(
        zip(stored["name"], stored["mean"], stored.score)
    )
    assert cli.json("replay", release / "tournament", "--episode", 0)["same"]


@pytest.mark.parametrize("strategy", ["0.1.0/mine.py", "0.1.0/tenant.safetensors", "0.2.0/mine.py", "0.3.0/mine.py"])
def test_a_released_strategy_plays(strategy):
    assert play("tiny", seats={"tenant_0": RELEASED / strategy}).summary["seats"]["tenant_0"]["reward"] == 157


@pytest.mark.parametrize("name", ["open", "graph", "full_discrete"])
def test_a_released_policy_plays_on_its_own_spaces(name):
    policy = Policy.load(next(RELEASED.glob(f"*/{name}.safetensors")))
    seats = {f"{role}_0": policy for role in policy.roles}
    assert policy.spaces.name == name and "tenant_0" in set(play("open_market", seats=seats).orders.seat)


@each_release
def test_a_released_profile_is_used(release):
    served = play(load("static_workload", {"seats.tenant_0.service.profile": str(release / "profile.json")}))
    assert served.summary["seats"]["tenant_0"]["requests"]["slo_compliance"] > 0.9


def test_the_released_scenarios_run_and_compare():
    assert play(FIRST / "cluster.yaml").summary["jobs"]["completed"] == 3
    for twin in RELEASED.glob("*/twin/scenario.yaml"):
        assert play(twin).summary["jobs"]["total"] == len(pd.read_csv(twin.with_suffix(".jobs.csv")))
        assert compare(twin, ["backfill"], seeds=2, workers=1).summary()["fits"]


@each_release
def test_a_released_training_run_resumes(release, cli, tmp_path):
    shutil.copytree(release / "training", tmp_path / "run")
    before = json.loads((release / "training/progress.json").read_text())
    options = "--seed", before["settings"]["seed"], "--minutes", 0.01, "--workers", 1, "--resume"
    options += "--validation-seeds", before["settings"].get("validation_seeds", 64)
    assert cli.json("train", "tiny", *options, "--out", tmp_path / "run")["decisions"] > before["decisions"]


def test_the_released_environment_names_still_make_one():
    assert pettingzoo.make("aec", "gpu_market-v3").possible_agents == list(load().seats)
    assert gymnasium.make("agents.learning.single_seat:GpuMarket-v1").reset(seed=0)[0].shape == (154,)


def test_a_record_that_todays_rules_play_differently_says_so(cli):
    assert "older rules" in cli.error("replay", FIRST / "record")
