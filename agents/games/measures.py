"""How far play is from a game's known answers: exploitability, and a collusion index."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.catalogue import StrategyLike
from agents.games import GAMES
from agents.match import Match
from market_env.orders import bid_for_capacity
from scenarios.errors import InputError, unknown
from scenarios.loading import load

MEASURED = Path(__file__).with_name("references.json")  # `benchmarks/games.py references` writes it
TICKS = 100  # of each auction game
CLOSED_FORMS = {
    "repeated_auction": {"competitive": 0.025 * TICKS, "cartel": 0.475 * TICKS, "nash_bid": 0.95},
    "private_values": {"equilibrium": TICKS / 6, "best_constant": TICKS / 8},
    # The first tick has no reserve.
    "reserve_price": {"best_reserve": 0.5, "house": 1 / 3 + (TICKS - 1) * 5 / 12, "house_without_reserve": TICKS / 3},
}
VALUES_TRIED = 201


@cache
def _measured() -> dict[str, dict[str, float]]:
    return dict(json.loads(MEASURED.read_text()))


def references(game: str) -> dict[str, float]:
    """A game's known answers: closed forms where they exist, and otherwise means over 300 seeds.

    Args:
        game: One of `agents.games.GAMES`.

    Returns:
        By name, a seat's dollars in an episode, or a bid or a reserve in dollars per GPU-hour.

    Raises:
        InputError: For an unknown game.
    """
    if game not in GAMES:
        raise InputError(unknown("game", game, GAMES))
    return dict(CLOSED_FORMS.get(game) or _measured()[game])


def collusion_index(game: str, dollars: float) -> float:
    """The average profit gain of Calvano et al. (2020): 0 for competitive play, and 1 for the cartel.

    Args:
        game: "repeated_auction" or "nine_labs", with its bundled rules.
        dollars: The mean over its learners of a seat's dollars in an episode.

    Returns:
        The index, which is negative if they earn less than competition would give them.

    Raises:
        InputError: For any other game.
    """
    known = references(game)
    if "cartel" not in known:
        raise InputError(f"{game} has no collusion index; repeated_auction and nine_labs have one")
    return (dollars - known["competitive"]) / (known["cartel"] - known["competitive"])


def bid_curve(strategy: StrategyLike, values: ArrayLike) -> NDArray[np.float64]:
    """What a strategy bids in the first tick of `private_values`, for each of these values. No bid is -1."""
    bids = []
    for seed, value in enumerate(np.asarray(values, float).tolist()):
        world = load("private_values", {"seats.tenant_0.tick_value": [value, value]})
        orders = Match(world, seed, {"tenant_0": strategy}, record=False).orders("tenant_0")
        bids.append(max([order.price for order in orders if isinstance(order, bid_for_capacity)], default=-1.0))
    return np.array(bids)


def exploitability(strategy: StrategyLike) -> float:
    """What a best response would gain in `private_values`, against a rival that also plays this strategy.

    It is integrated over a grid of values. The strategy is taken to bid as in the first tick, whatever has happened.

    Args:
        strategy: A name, a file, or `as_strategy` of your model.

    Returns:
        Dollars in a tick: 0 at the equilibrium, in which each earns 1/6.

    Raises:
        InputError: If the strategy cannot be loaded, or does not play a tenant.
    """
    values = (np.arange(VALUES_TRIED) + 0.5) / VALUES_TRIED
    bids = bid_curve(strategy, values)
    ranked = np.sort(bids)
    beaten, tied_or_beaten = np.searchsorted(ranked, bids, "left"), np.searchsorted(ranked, bids, "right")
    own = np.where(bids < 0, 0.0, (values - bids) * (beaten + tied_or_beaten) / 2 / len(values))
    # A best response bids just over one of the rival's bids, or 0 against a rival that at times makes none.
    replies = np.unique(np.maximum(bids, 0.0))
    chances = np.searchsorted(ranked, replies, "right") / len(values)
    best = ((values[:, None] - replies) * chances).max(1).clip(min=0.0)
    return float((best - own).mean())
