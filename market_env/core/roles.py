"""The one table of roles."""

from typing import Final

from market_env.core.frozen import Frozen
from scenarios.errors import InputError, unknown


class Role(Frozen):
    """What sets one kind of seat apart. The orders open to it are in `market_env.engine.handlers`."""

    def __init__(self, name: str, goal: str, bids: bool, has_bills: bool) -> None:
        self.name: Final = name
        self.goal: Final = goal  # its reward, in words
        self.bids: Final = bids  # it may trade GPUs
        self.has_bills: Final = has_bills  # that come unasked, so it can overspend; the others cannot


ROLES: Final[dict[str, Role]] = {
    role.name: role
    for role in (
        Role("tenant", "value delivered, less miss penalties and net spend", bids=True, has_bills=False),
        Role("broker", "trading profit", bids=True, has_bills=False),
        Role("finops", "what its teams and traffic deliver, less all spend and penalties", bids=True, has_bills=True),
        Role("operator", "a fee for work delivered, less energy, upkeep and penalties", bids=False, has_bills=True),
        Role("house", "rent, less what it pays for the cluster", bids=False, has_bills=False),
    )
}


def role_named(name: str) -> Role:
    """Raises for an unknown role."""
    if name not in ROLES:
        raise InputError(unknown("role", name, ROLES))
    return ROLES[name]
