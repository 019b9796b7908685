"""The settings that the skipping clock cannot honour. They are refused, so that none is ignored without a word."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from scenarios.errors import InputError
from scenarios.schema.scenario import Scenario

# Settings that would change who waits, by the pattern of their key, and why the clock has no use for them.
CHANGE_WAITS = {
    r"job_rules\.span_speed": "every job is placed on as few nodes as can hold it",
    r"market\.reserve\.(?!mean)": "the reserve is constant",
    r"market\.forwards|cloud|nodes\.\d+\.wholesale": "there are no forwards, blocks or cloud",
    r"facility\.(?!electricity)": "there is no heat, failure or choice of placement",
}
# Settings that matter only to a game. A scenario may hold them, but setting one for a replay is a mistake.
GAME_ONLY = {
    r"tick_s": "the clock chooses its own tick",
    r"job_rules\.miss_penalty": "a late job still runs, and loses value by assumptions.late_half_life_s",
    r"market\.(term_|inspection_fee)": "there are no leases or inspections",
    r"facility": "energy is not counted",
    r"reward_scale|spaces": "nobody learns",
    r"seats\.\w+\.(strategy|params|shift|scheduling|swap_floor|notice_s)": "every team bids by the same rule",
    r"seats\.\w+\.(service|organisation)": "only jobs are played",
}
NO_EFFECT = {"job_rules.span_speed": 1.0}


def is_only_jobs(scenario: Scenario) -> bool:
    """Whether it is a list of jobs, as a log gives. Of any other scenario, a replay plays just the jobs."""
    return not any(seat.hosting or seat.organisation or seat.arrivals for seat in scenario.seats.values())


def left_out(scenario: Scenario) -> list[str]:
    """A note, if a replay plays only a part of the scenario."""
    if is_only_jobs(scenario):
        return []
    return [
        "Only the jobs are played, at a constant reserve and on as few nodes as can hold each. The scenario's "
        "services, brokers, leases, cloud, failures and heat are left out."
    ]


def check_supported(scenario: Scenario, overridden: Iterable[str] = ()) -> None:
    """Raise InputError if a replay would ignore a key that the user overrode, or that a list of jobs sets."""
    settings = dict(_flattened(scenario.model_dump(mode="json", exclude_defaults=True, exclude={"jobs", "site"})))
    for key in overridden:
        for setting in [key, *(setting for setting in settings if setting.startswith(f"{key}."))]:
            _check(scenario, setting, settings.get(setting), CHANGE_WAITS | GAME_ONLY)
    if is_only_jobs(scenario):
        for setting, value in settings.items():
            _check(scenario, setting, value, CHANGE_WAITS)


def _check(scenario: Scenario, key: str, value: Any, reasons: dict[str, str]) -> None:
    if key in NO_EFFECT and value == NO_EFFECT[key]:
        return
    for pattern, reason in reasons.items():
        if re.match(pattern, key):
            raise InputError(
                f"{scenario.source}: {key} cannot be honoured, since in a replay {reason}; remove it, or use run"
            )


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and key == "nodes":
        value = dict(enumerate(value))
    if not isinstance(value, dict) or not value:
        yield key, value
        return
    for name, part in value.items():
        yield from _flattened(part, f"{key}.{name}".lstrip("."))
