"""How far a strategy is from the equilibrium of `private_values`."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agents.catalogue import StrategyLike
from agents.match import Match
from market_env.orders import bid_for_capacity
from scenarios.loading import load

VALUES_TRIED = 201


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
