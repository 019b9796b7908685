"""The exploit search, equilibria and users' own mechanisms."""

from statistics import fmean

import pytest

from agents import equilibrium, evaluate, play
from agents.analysis.tricks import KINDS
from market_env.clearing.resolving import under
from market_env.orders import ORDER_KINDS, bid_for_capacity, return_to_spot
from scenarios import InputError, load

AFTERNOON = {"ticks": 16, "load": 2, "seats.tenant_0.budget": 400}
PAY_AS_BID = """
from market_env import Award

def clear(steps, supply):
    room, awards = supply.milli_gpus, {}
    for index, step in sorted(enumerate(steps), key=lambda item: -item[1].price):
        if milli := (step.milli_gpus if step.milli_gpus <= room else 0 if step.whole else room):
            awards[index] = Award(index, milli, step.price)
            room -= milli
    return [awards[index] for index in sorted(awards)]
"""


def test_the_search_can_make_every_kind_of_order():
    assert set(KINDS) == set(ORDER_KINDS.values())


def test_exploit_writes_a_file_that_evaluate_plays_and_overwrites_no_other(cli, write, tmp_path):
    command = "exploit", "tiny", "--seeds", 2, "--workers", 1, "--effort", 0.1, "--out"
    found = cli.json(*command, tmp_path / "trick.py", "--mechanism", "pay_as_bid")
    shading = found["deviations"][0]
    assert shading["deviation"] == "shading" and shading["gain"] > 50
    assert shading["others"]["house"] == pytest.approx(shading["welfare_change"] - shading["gain"])
    played = cli.json(
        "evaluate", found["best"]["file"], "--scenario", "tiny", "--mechanism", "pay_as_bid", "--seeds", "0:2"
    )
    assert played["mean"] == pytest.approx(found["best"]["reward_without"] + found["best"]["gain"])
    assert "earlier output" in cli.error(*command, write("mine.py", "# mine"))


class Idle:
    """Adds orders for GPUs that it never uses to truthful bids."""

    def __init__(self, *orders):
        self.orders = orders

    def act(self, view):
        ready = [job for job in view.jobs if job.ready and job.value_per_gpu_hour >= 1]
        lease = [bid_for_capacity(0.001, 50, 16)] * (view.pool().owned_gpus == 0)
        return [
            *lease,
            *self.orders,
            *(bid_for_capacity(job.gpus, min(job.value_per_gpu_hour, 4), job=job.name) for job in ready),
        ]


@pytest.mark.parametrize("mechanism", ["uniform", "pay_as_bid", "vcg", "proportional", "posted_price"])
def test_an_ask_that_could_never_be_paid_changes_nothing(mechanism):
    def earned(ask):
        return evaluate(
            Idle(return_to_spot(0.001, ask)), under(load("baseline", AFTERNOON), mechanism), seeds=range(3)
        )["mean"]

    assert earned(1e9) == pytest.approx(earned(1e3), abs=0.01)


def textbook(bidders):
    seats = {f"tenant_{index}": {} for index in range(bidders)}
    jobs = [{"name": seat, "seat": seat, "gpus": 1, "duration_s": 3600, "deadline_s": 3600} for seat in seats]
    rules = {"market.reserve": 0, "job_rules.miss_penalty": 0, "assumptions": {"values": "uniform", "team_sigma": 0}}
    return load("tiny", {"ticks": 1, "nodes.0.gpus": 1, "seats": seats, "jobs": jobs} | rules)


@pytest.mark.parametrize(("mechanism", "seeds", "share"), [("uniform", 60, 1), ("pay_as_bid", 250, 2 / 3)])
def test_equilibrium_finds_the_textbook_bids(mechanism, seeds, share):
    found = equilibrium(textbook(3), mechanism, seeds=seeds, rounds=2)
    assert fmean(own["params"]["multiple"] for own in found["seats"].values()) == pytest.approx(share, rel=0.05)
    assert found["settled"] and found["mean_price"] == pytest.approx(10 * 2 / 4, rel=0.08)


def test_regret_is_a_share_of_what_a_seat_earns_over_doing_nothing():
    found = equilibrium("tiny", seeds=2, rounds=1)
    seat = found["seats"]["tenant_0"]
    assert seat["over_idling"] == pytest.approx(seat["reward"] + 51)  # the penalties on its three jobs
    assert found["regret_share"] == pytest.approx(seat["regret"] / seat["over_idling"])


def test_a_users_copy_of_pay_as_bid_plays_as_the_bundled_one_and_says_it_is_untuned(cli, write, tmp_path):
    path = write("mine.py", PAY_AS_BID)
    own = cli.json("run", "--set", "ticks=24", "--mechanism", path, "--out", tmp_path / "run")
    assert own["welfare"] == cli.json("run", "--set", "ticks=24", "--mechanism", "pay_as_bid")["welfare"]
    assert "gpu-market equilibrium" in own["notes"][0]
    assert cli.json("replay", tmp_path / "run", "--mechanism", path)["same"]
    command = "equilibrium", "--set", "ticks=6", "--seeds", 2, "--rounds", 1, "--mechanism"
    assert cli.json(*command, path, "--workers", 2)["welfare"] == cli.json(*command, "pay_as_bid")["welfare"]


def test_a_mechanisms_error_names_its_line_and_a_scenario_cannot_name_code(cli, write):
    path = write("broken.py", "class Mechanism:\n    def clear(self, steps, supply):\n        return 1 / 0\n")
    assert "broken.py: line 3: ZeroDivisionError" in cli.error("run", "tiny", "--mechanism", path)
    with pytest.raises(InputError, match="unknown mechanism"):
        play(load("tiny", {"market.mechanism": str(path)}))
