"""Bidders that adapt to a mechanism by playing it: one family of strategies, tuned all at once."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.analysis.evaluation import TUNING_SEEDS, interval
from agents.analysis.field import Group, alike_seats, play_recipes, tune_together
from agents.catalogue import Recipe
from agents.match import Match
from agents.scripted.adaptive import Adaptive
from agents.workers import Workers
from market_env.clearing.resolving import MechanismLike, mechanism_of, under
from scenarios.errors import InputError
from scenarios.loading import ScenarioLike, load
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import Scenario, role_of

Profile = dict[str, Adaptive]
Play = Callable[[Scenario, int, Profile], Mapping[str, float]]  # an episode's scores

WIDEST_STEP = 1.5  # a best response tries each parameter times and over this, and its square
POWERS = (-2, -1, 0, 1, 2)
STEPS_A_ROUND = 20
RANGES = {
    "multiple": (0.1, 2.0),
    "running": (0.4, 6.0),
    "cap": (0.4, 20.0),
    "pacing": (0.1, 6.0),
    "service": (0.1, 4.0),
}
PERTURBATION = 0.04  # of those ranges, by ratios: about 12%
LEAST_GAIN = 0.002  # of a seat's reward, for it to change
SETTLED = 0.05  # regret, as a share of what a seat earns over doing nothing
IDLE_SEEDS = 20  # enough, since that is only the scale
SEAT_TICKS = 12_000  # that each candidate plays, unless told how many seeds
UNLIMITED = 1e9  # a budget, or a cap


def _seating(profile: Profile) -> dict[str, Recipe]:
    return {seat: Recipe(Adaptive, asdict(bidder)) for seat, bidder in profile.items()}


def episode_scores(scenario: Scenario, seed: int, profile: Profile) -> Mapping[str, float]:
    """One episode's scores, with these bidders in their seats."""
    return Match(scenario, seed, _seating(profile), record=False).run().scores()


def _block(play: Play, scenario: Scenario, task: tuple[Profile, range]) -> list[Mapping[str, float]]:
    return [play(scenario, seed, task[0]) for seed in task[1]]


def _parameters(scenario: Scenario, seat: str) -> list[str]:
    """Those that can matter to this seat."""
    spec = scenario.seats[seat]
    lasting = scenario.ticks > 1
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
        return np.array([[scores[figure] for scores in episodes] for episodes in self.scores(profiles, seeds)])

    def scores(self, profiles: Sequence[Profile], seeds: range) -> list[list[Mapping[str, float]]]:
        """By profile, each seed's scores."""
        halves = seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]
        tasks = [(profile, half) for profile in profiles for half in halves]
        blocks = list(self.workers.map(partial(_block, self.play, self.scenario), tasks))
        return [first + second for first, second in zip(blocks[::2], blocks[1::2])]

    def respond(self, profile: Profile, seat: str, step: float, names: Iterable[str]) -> Adaptive:
        """One pass along each parameter."""
        bidder = profile[seat]
        for name in names:
            seeds = range(self.next_seed, self.next_seed + self.seeds)
            self.next_seed = seeds.stop
            options = [_scaled(bidder, name, step**power) for power in POWERS]
            power = _best_power(self.table([profile | {seat: option} for option in options], seeds, seat))
            if power is not None:
                bidder = replace(bidder, **{name: float(f"{getattr(bidder, name) * step**power:.3g}")})
        return bidder


def _scaled(bidder: Adaptive, name: str, factor: float) -> Adaptive:
    return replace(bidder, **{name: getattr(bidder, name) * factor})


def _best_power(earned: NDArray[np.float64]) -> float | None:
    """From dollars by power and seed, the power to move to, or None if no move gains more than its noise."""
    unchanged = earned[POWERS.index(0)]
    gains = earned - unchanged
    mean_gains = gains.mean(axis=1)
    best = int(mean_gains.argmax())
    noise = gains[best].std() / math.sqrt(len(unchanged))
    if mean_gains[best] <= LEAST_GAIN * abs(unchanged.mean()) + noise:
        return None
    # The top of a parabola through all five is steadier than the best of them, so long as it is near that one.
    bend, slope, _ = np.polyfit(POWERS, mean_gains, 2)
    if bend >= 0:
        return POWERS[best]
    lowest = max(POWERS[best] - 1, POWERS[0])
    highest = min(POWERS[best] + 1, POWERS[-1])
    return float(np.clip(-slope / (2 * bend), lowest, highest))


def opening_bidder(scenario: Scenario) -> Adaptive:
    """Truthful, unless a bid sets its own payment. There a truthful bidder goes bankrupt whatever else it changes."""
    bidder = Adaptive()
    if mechanism_of(scenario).traits.bid_sets_payment:
        # Under a hard cap the bids pile up at one price, and rivals outbid each other by a cent for ever.
        bidder = Adaptive(multiple=0.8, cap=1.5, soft_cap=1.0)
    return bidder if scenario.ticks > 1 else replace(bidder, cap=UNLIMITED)  # only a job that nears its end needs a cap


def _groups(scenario: Scenario) -> list[Group]:
    """The tenants, with those that are alike together."""
    groups: list[Group] = []
    for seat in scenario.seats:
        if role_of(seat) == "tenant" and not any(seat in group.seats for group in groups):
            bounds = {name: RANGES[name] for name in _parameters(scenario, seat)}
            start = asdict(opening_bidder(scenario))
            groups.append(Group(tuple(alike_seats(scenario, seat)), start, bounds, logarithmic=True))
    return groups


def _reward_over_idling(scenario: Scenario, profile: Profile, seat: str, reward: float, seeds: range) -> float:
    """Miss penalties can leave a busy seat's reward near zero, so the reward alone is no measure of its stakes."""
    seating = _seating(profile) | {seat: Recipe("noop")}
    idle = [Match(scenario, seed, seating, record=False).run().scores()[seat] for seed in seeds]
    return reward - float(np.mean(idle))


def _regret(
    responder: Responder, profile: Profile, seat: str, scores: list[Mapping[str, float]], fresh: range
) -> dict[str, Any]:
    """What a seat gains by a best response that is found in another way than the profile was."""
    bidder = profile[seat]
    better = responder.respond(profile, seat, math.sqrt(WIDEST_STEP), _parameters(responder.scenario, seat))
    gains = np.zeros(len(fresh))
    if better != bidder:
        gains = responder.table([profile | {seat: better}], fresh, seat)[0] - [score[seat] for score in scores]
    return {
        "strategy": Recipe("adaptive", asdict(bidder)).name,
        "params": asdict(bidder),
        "regret": max(float(gains.mean()), 0.0),
        "regret_ci95": interval(gains),
    }


def equilibrium(
    scenario: ScenarioLike = "baseline",
    mechanism: MechanismLike = None,
    *,
    seeds: int | None = None,
    rounds: int = 4,
    workers: Workers | None = None,
    track: Track = untracked,
) -> dict[str, Any]:
    """Seek a Nash equilibrium of the tenants' bidding, by best-response dynamics. The other roles keep their scripts.

    Args:
        scenario: A bundled name, a YAML file or a Scenario.
        mechanism: A name, a file, a function or a class, in place of the scenario's.
        seeds: Episodes for each figure.
        rounds: Of best responses, at most.
        workers: Open `Workers`; by default it runs in this process.
        track: Wraps each long loop, to show progress.

    Returns:
        `welfare` in dollars and `mean_price` in dollars per GPU-hour, with their intervals; each seat's strategy under
            `seats`; `settled`; and `regret_share`, the most that one seat gains by one more best response, on fresh
            seeds, over what it earns beyond doing nothing.

    Raises:
        InputError: For a bad scenario or mechanism.
    """
    loaded = under(load(scenario), mechanism)
    groups = _groups(loaded)
    if not groups:
        raise InputError(f"{loaded.source} has no tenant to bid")
    seeds = seeds or min(max(SEAT_TICKS // (loaded.ticks * len(loaded.seats)), 8), 2000)
    pool = workers or Workers(1)
    steps = rounds * STEPS_A_ROUND
    play = partial(play_recipes, loaded, {seat: Recipe(Adaptive) for group in groups for seat in group.seats})
    # A wide perturbation rises above the noise of a long episode. It only blurs a game of one tick, which has none.
    perturbation = PERTURBATION if loaded.ticks > 1 else PERTURBATION / 3
    tuned = tune_together(play, groups, steps, seeds, pool, perturbation=perturbation, track=track)
    profile = {seat: Adaptive(**params) for group, params in zip(groups, tuned) for seat in group.seats}

    responder = Responder(loaded, pool, 2 * seeds, next_seed=TUNING_SEEDS + steps * seeds)
    fresh = range(max(12 * seeds, 60))
    (scores,) = responder.scores([profile], fresh)
    seats: dict[str, dict[str, Any]] = {}
    for group in groups:
        # Seats that are alike have one best response, and can expect one reward.
        reward = float(np.mean([score[seat] for score in scores for seat in group.seats]))
        stakes = _reward_over_idling(loaded, profile, group.seats[0], reward, fresh[:IDLE_SEEDS])
        outcome = {"reward": reward, "over_idling": stakes} | _regret(responder, profile, group.seats[0], scores, fresh)
        seats |= dict.fromkeys(group.seats, outcome)
    seats = {seat: seats[seat] for seat in loaded.seats if seat in seats}
    regret = max(
        figures_of_seat["regret"] / max(abs(figures_of_seat["over_idling"]), 1e-9) for figures_of_seat in seats.values()
    )
    figures: dict[str, Any] = {"scenario": loaded.name, "mechanism": loaded.market.mechanism, "episodes": len(fresh)}
    for name in ("welfare", "mean_price"):
        values = [score[name] for score in scores]
        figures |= {name: float(np.mean(values)), f"{name}_ci95": interval(values)}
    return figures | {"seats": seats, "regret_share": regret, "settled": regret <= SETTLED}
