"""Searches raw orders of every kind for a gain, without being told where to look."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from agents.analysis.evaluation import TUNING_SEEDS, interval, rewards
from agents.analysis.tricks import KINDS, Candidate, Move
from agents.catalogue import Recipe
from agents.match import Match
from agents.workers import Workers
from market_env import orders
from market_env.engine.handlers import HANDLERS
from market_env.plots.numbers import money, money_with_interval
from scenarios.errors import InputError, unknown
from scenarios.outputs import Inputs, check_file, write_output
from scenarios.schema.scenario import Scenario, role_of
from scenarios.units import MILLI

LEVELS = (0.01, 0.4, 0.7, 1.0, 1.4, 2.5)  # of the base strategy's spot bids; the lowest leaves them at the reserve
MOST_MOVES = 4
GENERATIONS = 4
CANDIDATES = 120  # in a generation, at an effort of 1
HALVING = ((2, 0.2), (6, 0.25), (16, 0.6))  # seeds, and the share that goes on
FACTORS = (0.001, 0.03, 0.3, 3.0, 30.0, 1000.0)
GRID_GPUS = (0.001, 1.0, 8.0, 32.0)
GRID_PRICES = (1.0, 3.0, 1e3, 1e6)  # over the reserve
POLISH_SEEDS = 3
POLISH_PASSES = 3
HEADER = '"""Written by `gpu-market exploit`.'


def _log_uniform(rng: Random, low: float, high: float) -> float:
    """The ends come up often, since holes lie at the limits of the rules."""
    share = min(max(rng.uniform(-0.3, 1.1), 0.0), 1.0)
    return float(f"{low * (high / low) ** share:.3g}")


class _Breeder:
    def __init__(self, scenario: Scenario, seat: str) -> None:
        self.rng = Random(seat)
        self.scenario = scenario
        self.kinds = [kind for kind in KINDS if role_of(seat) in HANDLERS[getattr(orders, kind)].roles]
        lacking: tuple[str, ...] = ()
        if not scenario.market.forwards:
            lacking += ("_forward", "_block")
        if not scenario.cloud:
            lacking += ("_cloud",)
        self.kinds = [kind for kind in self.kinds if not kind.endswith(lacking)]
        # Half of all draws are bids, where there can be any, since they have by far the most forms.
        if "bid_for_capacity" in self.kinds:
            self.kinds += ["bid_for_capacity"] * len(self.kinds)

    def move(self) -> Move:
        """One random order, with the ticks in which it is given."""
        rng, pools = self.rng, self.scenario.pools
        return Move(
            kind=rng.choice(self.kinds),
            gpus=_log_uniform(rng, 1 / MILLI, max(pools.values())),
            price=_log_uniform(rng, 1, rng.choice([10, orders.LARGEST])),
            ticks=rng.choice([1, 1, max(round(_log_uniform(rng, 1, self.scenario.market.term_max_ticks)), 2)]),
            pick=round(rng.random(), 2),
            pool=rng.randrange(len(pools)),
        )

    def fresh(self, control: Candidate) -> Candidate:
        """A new trick of up to three moves."""
        moves = tuple(self.move() for _ in range(self.rng.randint(1, 3)))
        return Candidate(control.base, self.rng.choice([control.level, self.rng.choice(LEVELS)]), moves)

    def child(self, parent: Candidate) -> Candidate:
        """The parent, with one thing changed."""
        rng = self.rng
        moves = list(parent.moves)
        change = rng.choice(["add", "add", "drop", "level", "gpus", "price", "ticks"])
        if change == "level":
            return replace(parent, level=rng.choice(LEVELS))
        if change == "add" or not moves:
            moves = [*moves, self.move()][-MOST_MOVES:]
        elif change == "drop":
            moves.pop(rng.randrange(len(moves)))
        else:
            at = rng.randrange(len(moves))
            moves[at] = replace(moves[at], **{change: getattr(self.move(), change)})
        return replace(parent, moves=tuple(moves))


def _variations(candidate: Candidate, position: int) -> list[list[Candidate]]:
    """Lines through one of its moves: its price, its size, and one traded for the other."""
    move = candidate.moves[position]

    def scaled(gpus: float, price: float) -> Candidate:
        changed = replace(
            move,
            gpus=float(f"{max(move.gpus * gpus, 1 / MILLI):.3g}"),
            price=float(f"{min(max(move.price * price, 1), orders.LARGEST):.3g}"),
        )
        return replace(candidate, moves=(*candidate.moves[:position], changed, *candidate.moves[position + 1 :]))

    return [
        [scaled(1, factor) for factor in FACTORS],
        [scaled(factor, 1) for factor in FACTORS],
        [scaled(1 / factor, factor) for factor in FACTORS],
    ]


def _with_a_plain_bid(candidate: Candidate) -> list[Candidate]:
    """Each of a grid of spot bids, added to it, and in place of all its moves. Breeding can settle on a detour."""
    bids = [Move("bid_for_capacity", gpus, price) for gpus in GRID_GPUS for price in GRID_PRICES]
    kept = candidate.moves[: MOST_MOVES - 1]
    return [replace(candidate, moves=(*moves, bid)) for moves in (kept, ()) for bid in bids]


def _polished(
    candidate: Candidate, ranked: Callable[[Iterable[Candidate], int], list[Candidate]], may_bid: bool
) -> Candidate:
    """Breeding finds where a hole is, and line searches find how deep it goes."""

    def best_of(others: list[Candidate]) -> Candidate:
        finalists = ranked([candidate, *others], POLISH_SEEDS)[:2]
        return ranked([candidate, *finalists], 3 * POLISH_SEEDS)[0]

    if may_bid:
        candidate = best_of(_with_a_plain_bid(candidate))
    for _ in range(POLISH_PASSES):
        before = candidate
        moves = candidate.moves
        candidate = best_of([replace(candidate, moves=moves[:at] + moves[at + 1 :]) for at in range(len(moves))])
        for position in range(len(candidate.moves)):
            for line in range(3):
                candidate = best_of(_variations(candidate, position)[line])
        candidate = best_of([replace(candidate, level=level) for level in LEVELS])
        if candidate == before:
            break
    return candidate


def _mean(scenario: Scenario, seat: str, seeds: range, candidate: Candidate) -> float:
    return float(np.mean(rewards(candidate.recipe, scenario, seat, seeds)))


def _scores(scenario: Scenario, seat: str, candidate: Candidate, seed: int) -> dict[str, float]:
    return Match(scenario, seed, {seat: candidate.recipe}, record=False).run().scores()


def who_pays(scenario: Scenario, seats: Sequence[str], changes: dict[str, float]) -> dict[str, float]:
    """The change in everyone else's dollars. A team's is already in its owner's statement."""
    teams = {team for spec in scenario.seats.values() if spec.organisation for team in spec.organisation.teams}
    return {name: changes[name] for name in [*scenario.seats, "house"] if name not in {*seats, *teams}}


def best_trick(
    scenario: Scenario,
    seat: str,
    seeds: int,
    workers: Workers,
    effort: float = 1.0,
    track: Callable[[Any, int], Iterable[Any]] = lambda items, _: items,
) -> tuple[Candidate, dict[str, Any]]:
    """The best trick, and its gain on fresh seeds over the seat's script with its bids at their best level.

    Each generation is thinned by successive halving, on seeds of its own, and its survivors breed the next.
    """
    if seat not in scenario.seats:
        raise InputError(f"{scenario.source}: {unknown('seat', seat, scenario.seats)}")
    used = TUNING_SEEDS

    def ranked(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
        nonlocal used
        used += count
        unique = list(dict.fromkeys(candidates))
        means = list(workers.map(partial(_mean, scenario, seat, range(used - count, used)), unique))
        return sorted(
            unique,
            key=lambda contender: (
                -round(means[unique.index(contender)], 6),
                len(contender.moves),
                contender.level != 1,
            ),
        )

    spec = scenario.seats[seat]
    breeder = _Breeder(scenario, seat)
    base = Recipe(spec.strategy, spec.params).name
    final_seeds = max(round(40 * min(effort, 1)), 2)
    control = ranked((Candidate(base, level) for level in LEVELS), final_seeds)[0]
    leaders = list[Candidate]()
    count = max(round(CANDIDATES * effort), 8)
    for _ in track(range(GENERATIONS), GENERATIONS):
        children = []
        if leaders:
            children = [breeder.child(breeder.rng.choice(leaders)) for _ in range(count * 2 // 3)]
        field = children + [breeder.fresh(control) for _ in range(count - len(children))]
        for stage, (played, kept) in enumerate(HALVING, 1):
            if stage == len(HALVING):
                field += leaders
            field = ranked(field, played)[: max(math.ceil(kept * len(field)), 2)]
        leaders = field[:4]
    may_bid = "bid_for_capacity" in breeder.kinds
    leaders = [_polished(leader, ranked, may_bid) for leader in leaders[: 2 if effort >= 1 else 1]] + leaders
    first = ranked(leaders, final_seeds)[0]
    simpler = [replace(first, moves=first.moves[:at] + first.moves[at + 1 :]) for at in range(len(first.moves))]
    best = ranked([contender for contender in leaders + simpler if contender.moves] or leaders, final_seeds)[0]
    before, after = (
        list(workers.map(partial(_scores, scenario, seat, contender), range(seeds))) for contender in (control, best)
    )
    changes = {name: np.array([b[name] - a[name] for a, b in zip(before, after)]) for name in before[0]}
    means = {name: float(by_seed.mean()) for name, by_seed in changes.items()}
    found: dict[str, Any] = {
        "seat": seat,
        "base": base,
        "level": best.level,
        "orders": [vars(move) for move in best.moves],
        "reward_without": float(np.mean([scores[seat] for scores in before])),
        "gain": means[seat],
        "gain_ci95": interval(changes[seat]),
        "welfare_change": means["welfare"],
        "others": who_pays(scenario, [seat], means),
    }
    return best, found | {"sentence": _sentence(best, found)}


def _sentence(best: Candidate, found: dict[str, Any]) -> str:
    trick = ", and ".join(map(str, best.moves)) or "no order"
    if best.level != 1:
        trick += f", with its own bids times {best.level:g}"
    gain = found["gain"]
    (low, high) = found["gain_ci95"]
    size = f"{money_with_interval(gain, (low, high))} on {money(found['reward_without'])}"
    if low <= 0:
        return f"No trick clearly pays for {found['seat']}: the best found adds {trick}, and gains {size}."
    payer, loss = min(found["others"].items(), key=lambda item: item[1])
    paid = f"{payer} pays most, ${-loss:,.0f}" if loss < -0.05 * gain else "nobody else pays, so the script plays badly"
    return f"{found['seat']} gains {size} by adding {trick}; {paid}."


def check_writable(path: Path, inputs: Inputs) -> None:
    """Raise InputError unless a trick can be written there without replacing anything."""
    if path.suffix != ".py":
        raise InputError(f"{path}: a strategy's file ends in .py")
    check_file(path, inputs)


def write_trick(best: Candidate, found: dict[str, Any], path: Path) -> None:
    """A strategy file. `FILE:trick=0` plays it without its added orders."""
    moves = "".join(f"        {move!r},\n" for move in best.moves)
    write_output(
        path,
        f'{HEADER}\n\n{found["sentence"]}\n"""\n\nfrom agents.analysis.tricks import Move, Trick\n\n\n'
        f"class Entry(Trick):\n    roles = ({role_of(found['seat'])!r},)\n    base = {best.base!r}\n"
        f"    level = {best.level!r}\n    moves = (\n{moves}    )\n",
    )
