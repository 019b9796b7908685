"""The exploit search finds the holes in copies of rules that are known to have them."""

from pathlib import Path

import pytest

import market_env
from agents import evaluate
from agents.analysis.adversary import best_trick
from agents.workers import Workers
from market_env.market.resolving import under
from scenarios import load

OLD = Path(__file__).parent / "old_rules"


@pytest.mark.skipif(not market_env.compiled, reason="it plays thousands of episodes, so `make test-wheel` runs it")
@pytest.mark.parametrize("rule", ["uniform", "proportional"])
def test_the_search_finds_an_old_hole_and_the_same_trick_earns_nothing_today(rule):
    scenario = load("baseline", {"ticks": 16, "load": 2, "seats.tenant_0.budget": 400})
    trick, found = best_trick(under(scenario, OLD / f"{rule}.py"), "tenant_0", 30, Workers(1), effort=0.4)
    assert found["gain_ci95"][0] > 0.2 * abs(found["reward_without"]) and "pays most" in found["sentence"]
    assert evaluate(trick.recipe, under(scenario, rule), seeds=range(30), against="pacing")["gain_ci95"][0] < 0
