"""The mechanisms by name."""

import inspect
from typing import Any, Final

from market_env.market import mechanisms
from market_env.schedulers import schedulers
from scenarios.errors import InputError, unknown

CUSTOM: Final = "custom"  # the name of a mechanism that is not registered

BUNDLED: Final[dict[str, Any]] = {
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
MECHANISMS: Final[dict[str, Any]] = dict(BUNDLED)  # and those that users register


def register_mechanism(name: str, kind: Any) -> None:
    """Let scenarios and commands name a mechanism, in this process and in its workers.

    Args:
        name: For `market.mechanism`.
        kind: A subclass of `Mechanism`.

    Raises:
        InputError: If another has that name.
    """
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
