"""Who sits where while a policy trains, and what each learner has at stake."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from agents.analysis.evaluation import TUNING_SEEDS
from agents.analysis.field import alike_seats
from agents.catalogue import Recipe
from agents.learning.validation import scripts_for
from agents.match import Match
from agents.policies.policy import Policy
from scenarios.schema.scenario import Scenario, role_of


def with_practice(scenario: Scenario, networks: Mapping[str, str], rivals: Collection[str]) -> dict[str, str]:
    """The learners, and half of the seats that are like theirs, which gives more decisions for each episode."""
    seats = dict(networks)
    for seat, key in networks.items():
        alike = [other for other in alike_seats(scenario, seat) if other not in rivals]
        lacking = (len(alike) + 1) // 2 - sum(other in seats for other in alike)
        seats |= dict.fromkeys([other for other in alike if other not in seats][: max(lacking, 0)], key)
    return seats


def self_play_rivals(scenario: Scenario, learners: Collection[str], past: Sequence[Policy]) -> dict[str, Any]:
    """Each other seat of a learning role is drawn from its own script, the other scripts and the past policies."""
    populations: dict[str, Any] = {}
    roles = [role_of(seat) for seat in learners]
    for seat, spec in scenario.seats.items():
        if seat not in learners and role_of(seat) in roles:
            scripts = scripts_for(seat)
            policies = [past[index % len(past)] for index in range(len(scripts))] if past else scripts
            populations[seat] = [*[Recipe(spec.strategy, spec.params)] * len(scripts), *scripts, *policies]
    return populations


def stakes(scenario: Scenario, learners: Collection[str]) -> dict[str, float]:
    """By role, a quarter of what a seat stands to win with its script, or to lose by doing nothing."""
    days = [
        Match(scenario, TUNING_SEEDS + seed, seats, record=False).run().scores()
        for seed in range(2)
        for seats in ({}, dict.fromkeys(learners, "noop"))
    ]
    by_role: dict[str, float] = {}
    for seat in learners:
        # A seat whose own script does nothing earns $0 either way, and then its budget gives the scale.
        dollars = max(abs(scores[seat]) for scores in days) or min(scenario.seats[seat].budget, 1000.0) or 1.0
        by_role[role_of(seat)] = max(by_role.get(role_of(seat), 0.0), dollars / 4)
    return by_role
