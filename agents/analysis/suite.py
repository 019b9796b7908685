"""The benchmark's tasks. A change to any of them, or to the games, makes a new version."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SUITE_VERSION = 2
FIRST_SEED = 500_000  # no tuning, training or validation uses these
SEEDS = 40
FLAGSHIP_GAMES = ("one_lab", "nine_labs", "two_brokers", "company", "open_market")
FLOOR = "best_constant"  # scores 0
# The decisions, over all of a game's learners, that one training run may take.
BUDGETS = {
    "repeated_auction": 800_000,
    "private_values": 600_000,
    "reserve_price": 600_000,
    "one_lab": 1_000_000,
    "nine_labs": 1_000_000,
    "two_brokers": 500_000,
    "company": 1_000_000,
    "open_market": 2_000_000,
}


@dataclass(frozen=True)
class Task:
    """A policy plays the seats in `best`, among fixed rivals, and the first of them is scored.

    `best` has the best known play for each of those seats, which scores 1. None is the scenario's own script.
    """

    game: str
    best: Mapping[str, str | None]
    rivals: Mapping[str, str] = field(default_factory=dict)


# Where the best play is itself a constant, as in `repeated_auction` and for the house, no score can tell them apart.
TASKS = {
    "private_values": Task("private_values", {"tenant_0": "equilibrium_bidder"}),
    "reserve_price": Task("reserve_price", {"tenant_0": "truthful"}),
    "one_lab": Task("one_lab", {"tenant_0": "expert"}),
    "nine_labs": Task("nine_labs", {"tenant_0": "expert"}, {f"tenant_{number}": "expert" for number in range(4, 12)}),
    "two_brokers": Task("two_brokers", {"broker_0": "merchant"}, {"broker_1": FLOOR}),
    "company": Task("company", {"finops_0": None, "tenant_1": None, "tenant_2": None}),
    "open_market/tenant": Task("open_market", {"tenant_0": "expert"}),
    "open_market/broker": Task("open_market", {"broker_0": "merchant"}),
    "open_market/finops": Task("open_market", {"finops_0": "treasurer"}),
    "open_market/operator": Task("open_market", {"operator_0": "site_manager"}),
}
