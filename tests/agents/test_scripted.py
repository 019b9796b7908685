import pytest

from agents import Match, evaluate, sweep
from agents.analysis.tuning import bounds_of
from agents.catalogue import TAKE_LIVE_VIEWS, Recipe, names
from agents.tournament.conformance import check
from agents.tournament.entries import Entry
from agents.tournament.player import Custody
from market_env.orders import bid_for_capacity


@pytest.mark.parametrize(("name", "role"), [(name, role) for name in names() for role in Recipe(name).roles])
def test_every_bundled_strategy_conforms_and_explains_its_parameters(name, role):
    assert [finding for finding in check(Entry(name, Recipe(name)), role, Custody()) if not finding.passed] == []
    assert all(parameter in Recipe(name).maker.__doc__ for parameter in bounds_of(Recipe(name)))


@pytest.mark.parametrize("rival", ["truthful", "noop", "random"])
def test_pacing_beats_the_naive_strategies(rival):
    assert evaluate("pacing", seeds=range(12), against=rival)["gain_ci95"][0] > 0


@pytest.mark.parametrize("name", TAKE_LIVE_VIEWS)
def test_a_script_that_gets_live_views_plays_as_it_does_with_whole_ones(name):
    def whole(**params):
        return type("Subclass", (Recipe(name).maker,), {})(**params)

    role = Recipe(name).roles[0]
    seat = "tenant_3" if name in ("autoscaler", "static_provisioner") else f"{role}_0"
    makers = Recipe(name), Recipe(whole, Recipe(name).settings(role, "uniform/open"))
    changes = {"ticks": 18} | ({"seats.house_0": {"strategy": "noop"}} if role == "house" else {})
    live, full = (
        Match("thin_market", 0, {seat: maker}, overrides=changes, record=False).run().scores() for maker in makers
    )
    assert live == full


def test_less_capacity_raises_the_price():
    prices = sweep("nodes.0.count", [6, 8], seeds=range(6)).groupby("nodes.0.count").mean_price.mean()
    assert prices[6] > prices[8]


def test_a_fork_meets_the_same_draws_and_leaves_its_parent_alone():
    match = Match().run(40)
    same, other = match.fork(), match.fork()
    other.step({"tenant_0": bid_for_capacity(40, 9)})
    assert other.run().scores() != match.run().scores() == same.run().scores()
    assert len(match.result().market) == len(other.result().market) == 96


def test_tuning_finds_a_known_optimum(cli, write):
    """On tiny, GPUs beyond four only cost."""
    path = write(
        "waste.py",
        "from dataclasses import dataclass\nfrom agents import tunable\nfrom market_env.orders import *\n"
        "@dataclass\nclass Entry:\n    x: float = tunable(0.9, 0, 1)\n"
        "    def act(self, view):\n        return [bid_for_capacity(4 + 4 * abs(self.x - 0.3), 1)]\n",
    )
    tuned = cli.json("tune", path, "--scenario", "tiny", "--seeds", 1, "--rounds", 20, "--workers", 1)
    assert tuned["params"]["x"] == pytest.approx(0.3, abs=0.02) and tuned["gain"] > 0


def test_a_strategys_error_names_its_line(cli, write):
    path = write("broken.py", "class Entry:\n    def act(self, view):\n        return 1 / 0\n")
    assert "broken.py: line 3: ZeroDivisionError" in cli.error("run", "tiny", "--seat", f"tenant_0={path}")
    assert "plays broker" in cli.error("run", "--seat", "tenant_0=hoarder")
