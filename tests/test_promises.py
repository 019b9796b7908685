"""Programs written against a release keep working, and what they stored opens whole. Each wrote its `released/`."""

import inspect
import json
import pkgutil
import re
import shutil
from pathlib import Path

import click
import pandas as pd
import pytest

import market_env
from agents import play
from agents.cli import main
from agents.tournament.standings import Standings
from agents.tournament.store import Store
from scenarios import load

RELEASED = Path(__file__).parent / "released" / "0.1.0"
SURFACE = json.loads((RELEASED / "surface.json").read_text())


def test_every_released_command_and_flag_is_there():
    for line in (line for line in SURFACE if line.startswith("gpu-market")):
        command = main
        for word in line.split()[1:]:
            if word.startswith("-"):
                assert word in [flag for own in command.get_params(click.Context(command)) for flag in own.opts], line
            else:
                command = command.commands[word]


def test_every_released_name_is_there_with_its_parameters_in_order():
    parameters = {}
    for line in (line for line in SURFACE if " " not in line):
        name, _, parameter = line.rstrip(")").partition("(")
        parameters.setdefault(name, []).extend([parameter] * bool(parameter))
    for name, released in parameters.items():
        owner, _, last = name.rpartition(".")
        holder = pkgutil.resolve_name(owner)
        if inspect.isclass(holder) and not hasattr(holder, last):  # set on each instance
            assert last in inspect.signature(holder).parameters or f"self.{last} =" in inspect.getsource(holder), name
        elif released:
            now = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
            assert [own for own in now if own in released] == released, name
        else:
            pkgutil.resolve_name(name)


def test_the_released_spaces_keep_their_shapes_and_fields():
    env = market_env.parallel_env("baseline")
    now = {f"{seat} {env.observation_space(seat).shape} {env.action_space(seat)}" for seat in env.possible_agents}
    for role in ("tenant", "broker", "finops", "operator"):
        now |= {f"{role} observes {i} {name}" for i, (name, _) in enumerate(market_env.observation_fields(role))}
    assert {line for line in SURFACE if re.match(r"\w+ (observes|\()", line)} <= now


def test_the_released_record_opens_whole():
    record = market_env.Result.load(RELEASED / "record")
    for path in (RELEASED / "record").glob("*.parquet"):
        stored = pd.read_parquet(path)
        pd.testing.assert_frame_equal(getattr(record, path.stem)[list(stored)], stored)
    assert record.summary["welfare"] == 458.331589


def test_the_released_tournament_gives_its_standings(cli):
    board = Standings(Store(RELEASED / "tournament")).leaderboard()
    assert [(row["name"], row["mean"], row["score"]) for row in board] == [("mine", 157, 1), ("pacing", 157, 1)]
    assert cli.json("replay", RELEASED / "tournament", "--episode", 0)["same"]


@pytest.mark.parametrize("strategy", ["mine.py", "tenant.safetensors"])
def test_a_released_strategy_plays(strategy):
    assert play("tiny", seats={"tenant_0": RELEASED / strategy}).summary["seats"]["tenant_0"]["reward"] == 157


def test_the_released_scenario_and_profile_run():
    assert play(RELEASED / "cluster.yaml").summary["jobs"]["completed"] == 3
    served = play(load("static_workload", {"seats.tenant_0.service.profile": str(RELEASED / "profile.json")}))
    assert served.summary["seats"]["tenant_0"]["requests"]["slo_compliance"] > 0.9


def test_the_released_training_resumes(cli, tmp_path):
    shutil.copytree(RELEASED / "training", tmp_path / "run")
    options = "--seed", 1, "--minutes", 0.01, "--workers", 1, "--resume", "--out", tmp_path / "run"
    assert cli.json("train", "tiny", *options)["decisions"] > 11_904


def test_the_released_environment_names_still_make_one():
    import gymnasium
    import pettingzoo

    import agents.learning.single_seat  # noqa: F401

    assert pettingzoo.make("aec", "gpu_market-v0").possible_agents == list(load().seats)
    assert gymnasium.make("GpuMarket-v0").reset(seed=0)[0].shape == (154,)


def test_a_record_that_todays_rules_play_differently_says_so(cli):
    assert "older rules" in cli.error("replay", RELEASED / "record")
