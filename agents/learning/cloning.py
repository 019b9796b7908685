"""Teaches a network to play as any strategy does, as a start for training.

The strategy plays first. Then the clone plays, and the strategy says what it would have done, so that the clone also
learns how to come back from its own mistakes (DAgger).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agents.analysis.evaluation import TRAINING_SEEDS
from agents.catalogue import Recipe
from agents.environments import Rivals, draw_rivals
from agents.learning.algorithm import MarketPPO
from agents.learning.batches import joined, stacked
from agents.learning.learner import MarketLearner
from agents.match import Match
from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.policy import Policy, network_for
from agents.workers import Workers
from market_env.spaces.dials import nearest_values
from market_env.spaces.gym import as_array
from market_env.spaces.layout import layout_of
from scenarios.schema.scenario import Scenario, role_of

RATES = (4e-3, 3e-3, 2e-3, 7e-4)  # one for each round
DECISIONS_A_ROUND = 8000
STEPS_A_ROUND = 500
MINIBATCH = 192
CLONED_SPREAD = 0.05  # a clone is already good, so it explores less than a new network


@dataclass(frozen=True)
class Demonstration:
    """Some episodes in which teachers are asked for their orders. With `student_plays`, it plays, as in DAgger."""

    scenario: Scenario
    teachers: Mapping[str, Recipe]  # by seat
    rivals: Rivals
    seeds: range
    student: Policy
    student_plays: bool


def _targets(role: str, student: Policy, observations: Any, values: Any) -> Rows:
    """The rows of some observations, with the numbers and choices of their actions."""
    layouts = layout_of(role, student.spaces)
    rows = network.rows_of(layouts, observations)
    for layout in layouts:
        name = layout.part.name
        dials = layout.dials_of(values)[rows[f"{name}.owner"], rows[f"{name}.slot"]]
        switches = dials[:, layout.switches]
        nearest = np.abs(np.nan_to_num(switches)[:, :, None] - layout.choice_values).argmin(2)
        rows[f"{name}.choices"] = np.where(np.isnan(switches), -1, nearest)
        rows[f"{name}.numbers"] = np.nan_to_num(dials[:, layout.numbers])
        rows[f"{name}.counted"] = np.isfinite(dials[:, layout.numbers]).astype(np.float32)
    return rows


def watch(demonstration: Demonstration) -> dict[str, Rows]:
    """A batch for each of the teachers' seats."""
    student = demonstration.student
    matches = [
        Match(
            demonstration.scenario,
            seed,
            draw_rivals(demonstration.rivals, seed) | dict(demonstration.teachers),
            record=False,
        )
        for seed in demonstration.seeds
    ]
    ticks: dict[str, list[Rows]] = {seat: [] for seat in demonstration.teachers}
    memories = dict.fromkeys(demonstration.teachers)
    for _ in range(demonstration.scenario.ticks):
        given: list[dict[str, Any]] = [{} for _ in matches]
        for seat in demonstration.teachers:
            role = role_of(seat)
            role_spaces = student.spaces.of(role)
            views = [match.view(seat) for match in matches]
            observations = as_array(b"".join(map(role_spaces.encode, views))).reshape(len(views), -1)
            values = [nearest_values(role_spaces, view, match.orders(seat)) for view, match in zip(views, matches)]
            ticks[seat].append(_targets(role, student, observations, np.array(values, np.float32)))
            if demonstration.student_plays:
                weights = student.by_role[network_for(student.by_role, seat)]
                layouts = layout_of(role, student.spaces)
                actions, memories[seat] = network.likeliest_actions(weights, layouts, observations, memories[seat])
                for orders, view, action in zip(given, views, actions.tolist()):
                    orders[seat] = role_spaces.decode_values(view, action)
        for match, orders in zip(matches, given):
            match.step(orders)
    return {seat: stacked(rows) for seat, rows in ticks.items()}


def clone(
    algorithm: MarketPPO,
    scenario: Scenario,
    teachers: Mapping[str, Recipe],
    rivals: Rivals,
    workers: Workers,
    effort: float = 1.0,
) -> Iterator[float]:
    """Yields the share done. `effort` multiplies both the episodes and the steps of descent."""
    keys = list(algorithm.weights())
    seats_a_network = len(teachers) // len(keys)
    episodes = max(round(effort * DECISIONS_A_ROUND / (4 * scenario.ticks * seats_a_network)), 1)
    episodes = min(episodes, 50)
    seen: dict[str, list[Rows]] = {key: [] for key in keys}
    for round_number, rate in enumerate(RATES):
        firsts = [TRAINING_SEEDS + (4 * round_number + part) * episodes for part in range(4)]
        demonstrations = [
            Demonstration(
                scenario, teachers, rivals, range(first, first + episodes), algorithm.policy(), round_number > 0
            )
            for first in firsts
        ]
        for batches in workers.map(watch, demonstrations):
            for seat, batch in batches.items():
                seen[network_for(keys, seat)].append(batch)
        for key, batches_of_key in seen.items():
            whole = joined(batches_of_key)
            epochs = min(max(round(effort * STEPS_A_ROUND * MINIBATCH / len(whole["seat"])), 1), 50)
            settings = {"epochs": epochs, "size": MINIBATCH, "rate_share": rate / algorithm.config.lr}
            algorithm.on_learner(partial(MarketLearner.descend, batches={key: whole}, seed=round_number, **settings))
        yield (round_number + 1) / len(RATES)
    stored = algorithm.on_learner(MarketLearner.stored)
    weights = {name: array for name, array in stored.items() if name.endswith("/weights")}
    for name, array in weights.items():
        if "log_std" in name:
            array[:] = np.log(CLONED_SPREAD)
    algorithm.on_learner(lambda learner: learner.restore(weights))
