"""The benchmark's tasks. A change to any of them, or to the rules, makes a new version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

SUITE_VERSION = 1
FIRST_SEED = 500_000  # no tuning, training or validation uses these
SEEDS = 40
GROUPS = ("training", "held-out scenarios", "held-out rivals")

FLAGSHIP_SCRIPTS = {
    "tenant": ("planner",),
    "broker": ("merchant",),
    "finops": ("treasurer",),
    "operator": ("site_manager",),
}
OTHER_LABS = [f"tenant_{number}" for number in range(4, 12)]


@dataclass(frozen=True)
class Task:
    """A world in which each role's first seat is played. The best of a role's `scripts` there scores 1."""

    group: str
    scenario: str = "open_market"
    overrides: Mapping[str, Any] = field(default_factory=dict)
    rivals: Mapping[str, Sequence[str]] = field(default_factory=dict)
    scripts: Mapping[str, Sequence[str]] = field(default_factory=FLAGSHIP_SCRIPTS.copy)


TASKS = {
    "flagship": Task(GROUPS[0]),
    "busier": Task(GROUPS[1], overrides={"load.mean": 1.8}),
    "evening_peak": Task(GROUPS[1], overrides={"load.peak_s": 68400}),
    "thin_market": Task(
        GROUPS[1],
        "thin_market",
        scripts={
            "tenant": ("planner", "hedger"),
            "broker": ("merchant", "wholesaler"),
            "finops": ("treasurer", "portfolio_manager"),
            "operator": ("site_manager",),
        },
    ),
    "simple_rivals": Task(
        GROUPS[2], rivals=dict.fromkeys(OTHER_LABS, ("hedger", "pacing", "urgent")) | {"broker_1": ("wholesaler",)}
    ),
    "spendthrifts": Task(
        GROUPS[2], rivals=dict.fromkeys(OTHER_LABS, ("planner", "truthful")) | {"broker_1": ("merchant", "noop")}
    ),
}
