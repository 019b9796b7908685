"""The bundled scripts' tuned parameters, and which set of them a game gets."""

import json
from functools import cache
from pathlib import Path

from market_env.clearing.resolving import ResolvedMechanism, mechanism_of
from scenarios.schema.scenario import Scenario

TUNED = Path(__file__).parent / "scripted" / "tuned.json"


@cache
def tuned() -> dict[str, dict[str, dict[str, dict[str, float]]]]:
    """Parameters by strategy, role and tuning. A tuning is a mechanism, perhaps with a slash and a name of spaces."""
    return dict(json.loads(TUNED.read_text()))


def tuned_params(strategy: str, role: str, tuning: str) -> dict[str, float]:
    """Those of the nearest tuning that the strategy has."""
    known = tuned().get(strategy, {}).get(role, {})
    mechanism, _, spaces = tuning.partition("/")
    if spaces.startswith("compact"):  # those games are played in the flagship's world
        spaces = "full"
    # A script that was never tuned for the flagship does best with what it has for the other open market.
    like_spaces = "open" if spaces == "full" else spaces
    for nearest in (f"{mechanism}/{spaces}", f"uniform/{spaces}", f"uniform/{like_spaces}", mechanism, "uniform"):
        if nearest in known:
            return known[nearest]
    return {}


@cache
def tuned_mechanisms() -> frozenset[str]:
    """The mechanisms that the scripts have parameters for."""
    tunings = [tuning for roles in tuned().values() for by_tuning in roles.values() for tuning in by_tuning]
    return frozenset(tuning.partition("/")[0] for tuning in tunings)


def tuned_as(acts_as: str, bid_sets_payment: bool) -> str:
    """Whose parameters the scripts take: that bundled mechanism's, or those of one with the same way of paying."""
    if acts_as in tuned_mechanisms():
        return acts_as
    return "pay_as_bid" if bid_sets_payment else "uniform"


def tuning_for(scenario: Scenario) -> str:
    """The tuning that the scripts take in this scenario."""
    mechanism = mechanism_of(scenario)
    return f"{tuned_as(mechanism.acts_as, mechanism.traits.bid_sets_payment)}/{scenario.spaces}"


def untuned_notes(mechanism: ResolvedMechanism) -> list[str]:
    """A warning, unless the scripts were tuned for it or it has no prices to tune for."""
    if mechanism.name in tuned_mechanisms() or not mechanism.traits.priced:
        return []
    borrowed = tuned_as(mechanism.acts_as, mechanism.traits.bid_sets_payment)
    return [
        f"The scripts were not tuned for this mechanism, and bid as under {borrowed}. "
        "Judge it with `gpu-market equilibrium`, whose bidders adapt to it."
    ]
