"""The mechanisms by name, and how whatever a user gives becomes one for a pool."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Final

from mypy_extensions import mypyc_attr

from market_env.market import mechanisms, schedulers
from market_env.market.auction import Award, Mechanism, Step, Supply, check_awards
from scenarios.errors import InputError, unknown
from scenarios.schema.site import Site

CUSTOM: Final = "custom"  # the name of a mechanism that is not registered
MechanismLike = Any  # a class or instance with clear(steps, supply), or a plain function of the two

MECHANISMS: Final[dict[str, Any]] = {
    "uniform": mechanisms.Uniform,
    "pay_as_bid": mechanisms.PayAsBid,
    "vcg": mechanisms.Vcg,
    "proportional": mechanisms.Proportional,
    "posted_price": mechanisms.PostedPrice,
    "quota": mechanisms.Quota,
    "quota_borrow": mechanisms.QuotaBorrow,
    "fair_share": mechanisms.FairShare,
    "fifo": schedulers.Fifo,
    "backfill": schedulers.Backfill,
    "multifactor": schedulers.Multifactor,
}


def register_mechanism(name: str, kind: Any) -> None:
    """Let scenarios and commands in this process name a mechanism's class."""
    if name == CUSTOM or MECHANISMS.setdefault(name, kind) is not kind:
        raise InputError(f"the mechanism name {name!r} is taken")


def mechanism_named(name: str) -> Any:
    """The registered class. Raises for an unknown name."""
    if name not in MECHANISMS:
        raise InputError(unknown("mechanism", name, MECHANISMS))
    return MECHANISMS[name]


def description(name: str) -> str:
    """The first line of a registered mechanism's docstring."""
    return (inspect.getdoc(mechanism_named(name)) or "").partition("\n")[0]


def trait(mechanism: MechanismLike, name: str) -> bool:
    """As it is declared, or else as `Mechanism` has it."""
    return bool(getattr(mechanism, name, getattr(Mechanism, name)))


def pays_its_bid(given: MechanismLike) -> bool:
    """Whether it declares `bid_sets_payment`, or shows it when a winning bid is raised in a small auction."""
    if trait(given, "bid_sets_payment"):
        return True
    supply = Supply(milli_gpus=8000, reserve=1.0, posted_price=2.0, shares=(0.4, 0.3, 0.3), usage=(0.0, 0.0, 0.0))
    paid: list[float] = []
    for price in (8.0, 16.0):
        steps = [Step(0, 4000, price), Step(1, 4000, 5.0), Step(2, 4000, 3.0)]
        paid += [award.price for award in Auctioneer(given, {}).run(steps, supply) if award.step == 0]
    return len(paid) == 2 and paid[1] > paid[0] + 1e-9


def _own_copy(given: MechanismLike, params: Mapping[str, float]) -> Any:
    declared = getattr(given, "parameters", {}) if isinstance(given, type) else {}
    for name, value in params.items():
        if name not in declared:
            raise InputError(f"market.params: {unknown('parameter', name, declared)}")
        if not declared[name][0] <= value <= declared[name][1]:
            raise InputError(f"market.params.{name}: must be from {declared[name][0]:g} to {declared[name][1]:g}")
    if isinstance(given, type):
        return given(**params)
    return copy.deepcopy(given) if hasattr(given, "clear") else given


@mypyc_attr(serializable=True)
class Auctioneer:
    """Owns one pool's copy of the mechanism, and holds it to the rules."""

    def __init__(self, given: MechanismLike, params: Mapping[str, float], site: Site | None = None) -> None:
        self.mechanism = _own_copy(given, params)
        if site is not None and isinstance(self.mechanism, schedulers.Fifo):
            self.mechanism.site = site
        self.queues = trait(self.mechanism, "queues")
        self.is_object = hasattr(self.mechanism, "clear")
        if not self.is_object and not callable(self.mechanism):
            raise InputError(f"a mechanism has a method clear(steps, supply), or is such a function; got {given!r:.80}")
        self.priced = trait(self.mechanism, "priced")
        self.bid_sets_payment = trait(self.mechanism, "bid_sets_payment")
        self.preempts = trait(self.mechanism, "preempts")
        self.one_price = trait(self.mechanism, "one_price")

    def run(self, steps: list[Step], supply: Supply) -> list[Award]:
        """The checked awards. The mechanism is not asked when there is nothing to decide, unless it queues."""
        if not (self.queues and supply.auction == "spot") and (not steps or supply.milli_gpus == 0):
            return []
        clear: Callable[[list[Step], Supply], Any] = self.mechanism.clear if self.is_object else self.mechanism
        returned = clear(list(steps), supply)
        if not isinstance(returned, list) and not isinstance(returned, tuple):
            raise InputError(f"the mechanism returned {returned!r:.80}, and not a list of awards")
        awards: list[Award] = []
        for award in returned:
            if not isinstance(award, Award):
                raise InputError(f"the mechanism returned {award!r:.80}, which is not an Award")
            awards.append(award)
        check_awards(awards, steps, supply)
        return awards
