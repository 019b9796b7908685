"""The one road to a mechanism: a name, a file, a function or a class becomes one object with its traits."""

import copy
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from market_env.clearing.probing import bundled_twin, pays_its_bid
from market_env.clearing.registry import BUNDLED, CUSTOM, mechanism_named
from market_env.market.auction import Award, Mechanism, Step, Supply
from market_env.schedulers.schedulers import Fifo
from market_env.user_code import describe_failure, lines_in, read_code, run_code
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import Scenario
from scenarios.schema.site import Site

# A registered name, the path of a .py file, a class or an instance with clear(steps, supply), or such a function.
MechanismLike = Any


@dataclass(frozen=True)
class Traits:
    """What the engine and the scripts go by. `Mechanism` says what each means."""

    priced: bool
    bid_sets_payment: bool
    preempts: bool
    queues: bool
    one_price: bool

    @classmethod
    def declared_by(cls, written: Any, otherwise: Any = Mechanism) -> "Traits":
        """Each as `written` declares it, or else as `otherwise` has it."""
        values = {}
        for trait in fields(cls):
            usual = getattr(Mechanism, trait.name)
            declared = bool(getattr(written, trait.name, usual))
            values[trait.name] = getattr(otherwise, trait.name) if declared == usual else declared
        return cls(**values)


@dataclass(frozen=True)
class ResolvedMechanism:
    """It holds a file's code and not what that code made, so it can go to another process."""

    name: str  # as registered, or `custom`
    traits: Traits
    acts_as: str = ""  # the bundled mechanism that it is, or that it was found to clear just like
    given: Any = None  # a class, an instance or a function
    source: str = ""  # or else a file, which is run afresh for each episode so that it keeps nothing
    code: bytes = b""

    @property
    def digest(self) -> str:
        """Changes with its file."""
        return hashlib.sha256(self.code).hexdigest()[:16]

    def make(self, params: Mapping[str, float], site: Site | None = None) -> "Clearer":
        """A new one, for one pool and one episode. Raises InputError for a parameter that it does not take."""
        written = _in_file(self.code, self.source) if self.source else self.given
        _check_params(written, params)
        if isinstance(written, type):
            made = _blaming(self.source, written, **params)
        elif hasattr(written, "clear"):
            made = copy.deepcopy(written)
        elif callable(written):
            made = written
        else:
            raise InputError(
                f"a mechanism has a method clear(steps, supply), or is such a function; got {written!r:.80}"
            )
        if site is not None and isinstance(made, Fifo):
            made.site = site
        return Clearer(made, self.source)


class Clearer:
    """One pool's copy of a mechanism, whichever way it was written."""

    def __init__(self, made: Any, source: str) -> None:
        self.made = made
        self.source = source

    def clear(self, steps: list[Step], supply: Supply) -> list[Award]:
        """Its awards, unchecked. An error in a user's file is given its line."""
        awards: list[Award] = _blaming(self.source, getattr(self.made, "clear", self.made), steps, supply)
        return awards


def resolve(given: MechanismLike, params: Mapping[str, float] | None = None) -> ResolvedMechanism:
    """Raises InputError for an unknown name, or a file that fails or holds no mechanism.

    Traits that a user's mechanism does not declare are found by probing it, with these `params`.
    """
    if isinstance(given, ResolvedMechanism):
        return given
    if not isinstance(given, str | Path):
        return _probed(ResolvedMechanism(CUSTOM, Traits.declared_by(given), given=given), params or {})
    if Path(given).suffix != ".py":
        return _registered(str(given), mechanism_named(str(given)), tuple((params or {}).items()))
    source = str(given)
    code = read_code(Path(given))
    traits = Traits.declared_by(_in_file(code, source))
    return _probed(ResolvedMechanism(CUSTOM, traits, source=source, code=code), params or {})


def under(scenario: Scenario, mechanism: MechanismLike) -> Scenario:
    """The scenario under this mechanism. None keeps the scenario's own."""
    if mechanism is None:
        return scenario
    resolved = resolve(mechanism, scenario.market.params)
    if resolved.name == CUSTOM:
        return scenario.under(CUSTOM, resolved)
    return scenario.under(resolved.name)


def mechanism_of(scenario: Scenario) -> ResolvedMechanism:
    """The mechanism that a scenario is played under."""
    if scenario.own_mechanism is not None:
        return resolve(scenario.own_mechanism)
    name = scenario.market.mechanism
    try:
        return _registered(name, mechanism_named(name), tuple(scenario.market.params.items()))
    except InputError as error:
        raise InputError(f"market.mechanism: {error}") from None


@cache
def _registered(name: str, kind: Any, params: tuple[tuple[str, float], ...]) -> ResolvedMechanism:
    resolved = ResolvedMechanism(name, Traits.declared_by(kind), given=kind)
    if name in BUNDLED:
        return replace(resolved, acts_as=name)
    return _probed(resolved, dict(params))


def _probed(resolved: ResolvedMechanism, params: Mapping[str, float]) -> ResolvedMechanism:
    # One that fails on a probe keeps what it declares. If it fails in play too, the error is shown there.
    with suppress(Exception):
        if twin := bundled_twin(resolved.make(params).clear):
            return replace(resolved, acts_as=twin, traits=Traits.declared_by(resolved.traits, BUNDLED[twin]))
        if pays_its_bid(resolved.make(params).clear):
            return replace(resolved, traits=replace(resolved.traits, bid_sets_payment=True))
    return resolved


def _in_file(code: bytes, source: str) -> Any:
    """A file's class named Mechanism, else its function `clear`, else its only class that has that method."""
    try:
        module = run_code(code, source)
    except (Exception, SystemExit) as error:
        raise InputError(describe_failure(error, source)) from error
    defined = [kind for kind in vars(module).values() if isinstance(kind, type) and kind.__module__ == module.__name__]
    classes = {kind.__name__: kind for kind in defined if hasattr(kind, "clear")}
    if "Mechanism" in classes:
        return classes["Mechanism"]
    if hasattr(module, "clear"):
        return module.clear
    if len(classes) == 1:
        return next(iter(classes.values()))
    raise InputError(f"{source}: define a class named Mechanism, or a function clear(steps, supply)")


def _check_params(written: Any, params: Mapping[str, float]) -> None:
    declared = getattr(written, "parameters", {}) if isinstance(written, type) else {}
    for name, value in params.items():
        if name not in declared:
            raise InputError(f"market.params: {unknown('parameter', name, declared)}")
        lowest, highest = declared[name]
        if not lowest <= value <= highest:
            raise InputError(f"market.params.{name}: must be from {lowest:g} to {highest:g}")


def _blaming(source: str, call: Any, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return call(*arguments, **keywords)
    except Exception as error:
        if lines_in(error, source):
            raise InputError(describe_failure(error, source)) from error
        raise
