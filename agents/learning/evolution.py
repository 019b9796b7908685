"""Evolution strategies, as the simple baseline: no critic and no credit, only each episode's dollars.

It moves the network's linear path from a slot's fields to its dials. Each perturbation is played with its opposite
on one seed (antithetic sampling).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from agents.environments import draw_rivals
from agents.learning.sampling import Sampling
from agents.match import Match
from agents.policies.network import Weights
from agents.policies.policy import Policy
from market_env.spaces.layout import layout_of
from scenarios.schema.scenario import role_of

NUMBER_PERTURBATION = 0.02  # of a weight that leads to a number
LOGIT_PERTURBATION = 0.25  # and of one that leads to a choice
STEP = 0.6  # in perturbations, for a weight whose slope is as large as its noise


def _perturbation_sizes(policy: Policy, key: str) -> Weights:
    sizes = {}
    for layout in layout_of(role_of(key), policy.spaces):
        by_output = np.array(
            [NUMBER_PERTURBATION] * len(layout.numbers) + [LOGIT_PERTURBATION] * layout.gates.size, np.float32
        )
        sizes[f"policy.{layout.part.name}.direct.w"] = np.tile(by_output, (layout.part.slot_fields, 1))
        sizes[f"policy.{layout.part.name}.direct.b"] = 2 * by_output
    return sizes


def try_perturbations(task: Sampling) -> dict[str, list[tuple[float, Weights]]]:
    """By network, for each seat and seed: what a perturbation gains over its opposite, and the perturbation."""
    policy = Policy(task.weights, task.options["spaces"])
    keys = task.networks
    tried: dict[str, list[tuple[float, Weights]]] = {key: [] for key in keys.values()}
    for seed in task.seeds:
        rng = np.random.default_rng(seed)
        perturbations = {
            seat: {
                name: size * rng.standard_normal(size.shape, np.float32)
                for name, size in _perturbation_sizes(policy, key).items()
            }
            for seat, key in keys.items()
        }
        scores = []
        for sign in (1, -1):
            seating = draw_rivals(task.options["rivals"], seed)
            for seat, perturbation in perturbations.items():
                weights = policy.by_role[keys[seat]]
                moved = weights | {name: weights[name] + sign * change for name, change in perturbation.items()}
                seating[seat] = Policy({seat: moved}, policy.spaces)
            scores.append(Match(task.scenario, seed, seating, record=False).run().scores())
        for seat, perturbation in perturbations.items():
            tried[keys[seat]].append((scores[0][seat] - scores[1][seat], perturbation))
    return tried


def stepped(policy: Policy, tried: Mapping[str, Sequence[tuple[float, Weights]]], rate_share: float) -> Weights:
    """The weights after a step, as a checkpoint names them."""
    moved: Weights = {}
    for key, trials in tried.items():
        gains = np.array([gain for gain, _ in trials])
        shares = gains / (np.linalg.norm(gains) + 1e-9)
        for name in trials[0][1]:
            change = sum(float(share) * perturbation[name] for share, (_, perturbation) in zip(shares, trials))
            moved[f"{key}/{name}/weights"] = policy.by_role[key][name] + STEP * rate_share * change
    return moved
