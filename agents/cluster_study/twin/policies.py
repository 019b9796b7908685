"""The policies that `fit` tries, by name."""

from typing import Any

from agents.cluster_study.twin.replaying import under_mechanism, with_site
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import Scenario
from scenarios.units import DAY_S

USUAL_SITE: dict[str, Any] = {"reserves": True, "reservations": 1, "window_s": None, "depth": 500}
# The mechanism, how its site differs, and its name in words. The plainest come first.
POLICIES: dict[str, tuple[str, dict[str, Any], str]] = {
    "fifo": ("fifo", {}, "fifo"),
    "backfill": ("backfill", {}, "backfill"),
    "first_fit": ("backfill", {"reserves": False, "depth": 10**6}, "backfill without reservations (first fit)"),
    "multifactor": ("multifactor", {}, "multifactor"),
    "conservative": ("backfill", {"reservations": 20, "window_s": DAY_S}, "backfill with many reservations"),
    "fair_first_fit": ("multifactor", {"reserves": False, "depth": 10**6}, "multifactor without reservations"),
}


def under_policy(scenario: Scenario, policy: str) -> Scenario:
    """Raises InputError if there is none of that name."""
    if policy not in POLICIES:
        raise InputError(f"{scenario.source}: site.alike_policies: {unknown('policy', policy, POLICIES)}")
    mechanism, changes, _ = POLICIES[policy]
    return under_mechanism(with_site(scenario, **USUAL_SITE | changes), mechanism)


def in_words(policy: str) -> str:
    """The policy as a report describes it."""
    return POLICIES[policy][2] if policy in POLICIES else policy
