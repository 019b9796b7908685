"""A user's mechanism, from a file or from Python, in a form that travels with a scenario to other processes."""

import copy
import hashlib
import traceback
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from agents.catalogue import tuned
from agents.strategy_file import describe_failure, read_code, run_code
from market_env.market.auction import Award, Step, Supply
from market_env.market.registry import (
    MECHANISMS,
    MechanismLike,
    mechanism_named,
    pays_its_bid,
    trait,
)
from scenarios.errors import InputError
from scenarios.loading import load
from scenarios.schema.scenario import Scenario

TRAITS = ("priced", "preempts", "one_price", "queues")


@dataclass(frozen=True)
class OwnMechanism:
    """A file is run afresh for each episode, so that it keeps nothing."""

    source: str = ""
    code: bytes = b""
    given: MechanismLike = None
    bid_sets_payment: bool = False

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.code).hexdigest()[:16]

    def written(self) -> MechanismLike:
        """As its author wrote it."""
        if self.given is not None:
            return self.given
        try:
            names = vars(run_code(self.code, self.source))
        except (Exception, SystemExit) as error:
            raise InputError(describe_failure(error, self.source)) from error
        own = [kind for kind in names.values() if isinstance(kind, type) and kind.__module__ == names["__name__"]]
        classes = [kind for kind in own if hasattr(kind, "clear")]
        named = [kind for kind in classes if kind.__name__ == "Mechanism"]
        if not (named or "clear" in names or len(classes) == 1):
            raise InputError(f"{self.source}: define a class named Mechanism, or a function clear(steps, supply)")
        return named[0] if named else names.get("clear") or classes[0]

    def load(self) -> type:
        """A class for the engine, with the traits that were declared or found."""
        written = self.written()
        traits = {name: trait(written, name) for name in TRAITS} | {"bid_sets_payment": self.bid_sets_payment}
        fields = {"written": staticmethod(written), "source": self.source}
        return type("Own", (_Adapter,), traits | fields | {"parameters": getattr(written, "parameters", {})})


class _Adapter:
    """Gives an error in a user's file its line."""

    written: Any
    source: str

    def __init__(self, **params: float) -> None:
        own = self.written
        self.own = self._blamed(own, **params) if isinstance(own, type) else copy.deepcopy(own)

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        awards: list[Award] = self._blamed(getattr(self.own, "clear", self.own), steps, supply)
        return awards

    def _blamed(self, call: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return call(*arguments, **keywords)
        except Exception as error:
            if any(frame.filename == self.source for frame in traceback.extract_tb(error.__traceback__)):
                raise InputError(describe_failure(error, self.source)) from error
            raise


def under(scenario: Scenario, mechanism: MechanismLike) -> Scenario:
    """The scenario under a registered name, a .py file, or a class or function. None changes nothing."""
    if mechanism is None:
        return scenario
    if not isinstance(mechanism, str | Path):
        own = OwnMechanism(given=mechanism)
    elif Path(mechanism).suffix == ".py":
        own = OwnMechanism(source=str(mechanism), code=read_code(Path(mechanism)))
    else:
        mechanism_named(str(mechanism))
        return load(scenario, {"market.mechanism": mechanism})
    declared = replace(own, bid_sets_payment=trait(own.written(), "bid_sets_payment"))
    return scenario.under(replace(own, bid_sets_payment=pays_its_bid(declared.load())))


def mechanism_of(scenario: Scenario) -> MechanismLike:
    return scenario.own_mechanism.load() if scenario.own_mechanism else mechanism_named(scenario.market.mechanism)


@cache
def tuned_for() -> list[str]:
    """The mechanisms that the scripts have parameters for."""
    found = {name for roles in tuned().values() for by_mechanism in roles.values() for name in by_mechanism}
    return [name for name in MECHANISMS if name in found]


def tuned_as(name: str, bid_sets_payment: bool, spaces: str = "") -> str:
    """Whose parameters the scripts take: this mechanism's own, or those of the first with the same way of paying."""
    if name not in tuned_for():
        name = next(own for own in tuned_for() if trait(MECHANISMS[own], "bid_sets_payment") == bid_sets_payment)
    return f"{name}/{spaces}" if spaces else name


def untuned_note(name: str, mechanism: MechanismLike) -> list[str]:
    """A warning, unless the scripts were tuned for it or it has no prices to tune for."""
    if name in tuned_for() or not trait(mechanism, "priced"):
        return []
    borrowed = tuned_as(name, trait(mechanism, "bid_sets_payment"))
    return [
        f"The scripts were not tuned for this mechanism, and bid as under {borrowed}. "
        "Judge it with `gpu-market equilibrium`, whose bidders adapt to it."
    ]
