"""Bidders that adapt to a mechanism by playing it: iterated best responses over one family of strategies."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.analysis.evaluation import TUNING_SEEDS, interval
from agents.catalogue import Recipe
from agents.match import Match
from agents.own_mechanism import mechanism_of, under
from agents.scripted.adaptive import Adaptive
from agents.workers import Workers
from market_env.market.registry import MechanismLike, trait
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.schema.scenario import Scenario, role_of

Profile = dict[str, Adaptive]
Play = Callable[[Scenario, int, Profile], Mapping[str, float]]  # an episode's scores

WIDEST_STEP = 1.5  # a round tries each parameter times and over this, and its square; later rounds step less
NARROWEST_STEP = 1.1
LEAST_GAIN = 0.002  # of a seat's reward, for it to change
SETTLED = 0.05  # regret, as a share of a seat's reward
SEAT_TICKS = 12_000  # that each candidate plays, unless told how many seeds
UNLIMITED = 1e9  # a budget, or a cap


def episode_scores(scenario: Scenario, seed: int, profile: Profile) -> Mapping[str, float]:
    seating = {seat: Recipe(Adaptive, asdict(own)) for seat, own in profile.items()}
    return Match(scenario, seed, seating, record=False).run().scores()


def _block(play: Play, scenario: Scenario, task: tuple[Profile, range]) -> list[Mapping[str, float]]:
    return [play(scenario, seed, task[0]) for seed in task[1]]


def _parameters(scenario: Scenario, seat: str) -> list[str]:
    """Those that can matter to this seat."""
    spec, lasting = scenario.seats[seat], scenario.ticks > 1
    wanted = {"multiple": True, "running": lasting, "cap": lasting, "service": spec.service is not None}
    return [name for name, matters in (wanted | {"pacing": lasting and spec.budget < UNLIMITED}).items() if matters]


@dataclass
class Responder:
    """Finds best responses. Every line search has new seeds, which all its candidates share."""

    scenario: Scenario
    workers: Workers
    seeds: int
    play: Play = episode_scores
    next_seed: int = TUNING_SEEDS

    def table(self, profiles: Sequence[Profile], seeds: range, figure: str) -> NDArray[np.float64]:
        """By profile and seed."""
        return np.array([[scores[figure] for scores in own] for own in self.scores(profiles, seeds)])

    def scores(self, profiles: Sequence[Profile], seeds: range) -> list[list[Mapping[str, float]]]:
        halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
        tasks = [(profile, half) for profile in profiles for half in halves]
        blocks = list(self.workers.map(partial(_block, self.play, self.scenario), tasks))
        return [first + second for first, second in zip(blocks[::2], blocks[1::2])]

    def respond(self, profile: Profile, seat: str, step: float, names: Iterable[str]) -> Adaptive:
        """One pass along each parameter."""
        own, powers = profile[seat], np.arange(-2, 3)
        for name in names:
            self.next_seed += self.seeds
            options = [replace(own, **{name: getattr(own, name) * step**power}) for power in powers.tolist()]
            seeds = range(self.next_seed - self.seeds, self.next_seed)
            earned = self.table([profile | {seat: option} for option in options], seeds, seat)
            gains = earned - earned[2]
            means, best = gains.mean(1), int(gains.mean(1).argmax())
            if means[best] > LEAST_GAIN * abs(earned[2].mean()) + gains[best].std() / math.sqrt(self.seeds):
                bend, slope, _ = np.polyfit(powers, means, 2)
                # A parabola through all five is steadier than the best of them.
                power = np.clip(-slope / (2 * bend), best - 3, best - 1).clip(-2, 2) if bend < 0 else powers[best]
                own = replace(own, **{name: float(f"{getattr(own, name) * step**power:.3g}")})
        return own


def opening_bidder(scenario: Scenario) -> Adaptive:
    """Truthful, unless a bid sets its own payment. There a truthful bidder goes bankrupt whatever else it changes."""
    own = Adaptive(multiple=0.5, cap=2.0) if trait(mechanism_of(scenario), "bid_sets_payment") else Adaptive()
    return own if scenario.ticks > 1 else replace(own, cap=UNLIMITED)  # only a job that nears its end needs a cap


def equilibrium(
    scenario: ScenarioLike = "baseline",
    mechanism: MechanismLike = None,
    *,
    seeds: int | None = None,
    rounds: int = 4,
    workers: Workers | None = None,
    track: Callable[[Any, int], Iterable[Any]] = lambda items, _: items,
) -> dict[str, Any]:
    """Lets each tenant in turn improve its bidding until none gains much. The other roles keep their scripts.

    Returns `welfare` and `mean_price` with their intervals, each seat's strategy under `seats`, `settled`, and
    `regret_share`: the most that one seat gains by one more best response, on fresh seeds, over its reward.
    """
    loaded = under(load(scenario), mechanism)
    profile = {seat: opening_bidder(loaded) for seat in loaded.seats if role_of(seat) == "tenant"}
    if not profile:
        raise InputError(f"{loaded.source} has no tenant to bid")
    seeds = seeds or min(max(SEAT_TICKS // (loaded.ticks * len(loaded.seats)), 8), 2000)
    responder = Responder(loaded, workers or Workers(1), seeds)
    steps = np.geomspace(WIDEST_STEP, NARROWEST_STEP, rounds).tolist()
    for step, seat in track([(step, seat) for step in steps for seat in profile], rounds * len(profile)):
        profile[seat] = responder.respond(profile, seat, step, _parameters(loaded, seat))
    fresh = range(max(4 * seeds, 60))
    (scores,), seats = responder.scores([profile], fresh), dict[str, dict[str, Any]]()
    for seat, own in profile.items():
        better = responder.respond(profile, seat, math.sqrt(WIDEST_STEP), _parameters(loaded, seat))
        earned = np.array([score[seat] for score in scores])
        gains = 0 * earned if better == own else responder.table([profile | {seat: better}], fresh, seat)[0] - earned
        seats[seat] = {
            "strategy": Recipe("adaptive", asdict(own)).name,
            "params": asdict(own),
            "reward": float(earned.mean()),
            "regret": max(float(gains.mean()), 0.0),
            "regret_ci95": interval(gains),
        }
    regret = max(own["regret"] / max(abs(own["reward"]), 1e-9) for own in seats.values())
    figures: dict[str, Any] = {"scenario": loaded.name, "mechanism": loaded.market.mechanism, "episodes": len(fresh)}
    for name in ("welfare", "mean_price"):
        values = [score[name] for score in scores]
        figures |= {name: float(np.mean(values)), f"{name}_ci95": interval(values)}
    return figures | {"seats": seats, "regret_share": regret, "settled": regret <= SETTLED}
