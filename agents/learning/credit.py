"""Credit where it is due: advantages for each workflow or node from its own dollars, and for a seat from its twins.

These are only the trainer's estimates. The environment's reward, and every score, stay the seat's dollars.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agents.policies import dial_network as network
from agents.policies.dial_network import Rows
from agents.policies.network import Weights
from market_env.spaces.layout import SlotLayout

Ledgerline = tuple[int, int, int, float, float]  # episode, tick, key, dollars earned and dollars paid
ByTick = NDArray[np.float32]  # by episode and tick

DISCOUNTS = {"node": 0.7}  # a node's heat is gone within an hour; a workflow's dollars all count
KEY_LAMBDA = 0.8
PACE_GAIN = 1.2  # how hard the shadow price follows the pace of spending
FIRST_SHADOW_PRICE = 2.0
SHADOW_STEP = 0.06


def shadow_prices(log_pace: ByTick, usual: float) -> ByTick:
    """What a dollar spent costs a tenant: itself, and the other work that its budget then cannot buy."""
    prices: ByTick = np.clip(usual * np.exp(-PACE_GAIN * log_pace), 1.0, 4 * usual)
    return prices


def next_shadow_price(usual: float, mean_log_pace: float) -> float:
    """It rises while the learner spends ahead of an even pace, and falls towards 1 while money is left over."""
    return float(np.clip(usual * np.exp(-SHADOW_STEP * np.clip(mean_log_pace, -0.5, 0.5)), 1.0, 20.0))


def seat_advantages(
    dollars: ByTick, expected: ByTick, gamma: float, gae_lambda: float, twins: int
) -> tuple[ByTick, ByTick]:
    """Generalised advantages, and the critic's targets.

    Twins share common random numbers, so taking off their mean leaves what the actions did. That lets a block or an
    allowance be credited with dollars that come hours later.
    """
    advantages = dollars - expected
    advantages[:, :-1] += gamma * expected[:, 1:]
    for tick in reversed(range(dollars.shape[1] - 1)):
        advantages[:, tick] += gamma * gae_lambda * advantages[:, tick + 1]
    targets = advantages + expected
    if twins > 1:
        by_twin = advantages.reshape(-1, twins, dollars.shape[1])
        advantages = (by_twin - by_twin.mean(1, keepdims=True)).reshape(dollars.shape)
    return advantages, targets


def advantages_by_key(
    weights: Weights, layout: SlotLayout, batch: Rows, ledger: list[Ledgerline], prices: ByTick
) -> dict[str, Any]:
    """Each row's advantage in dollars, and its critic's target, from what its key goes on to earn and to pay."""
    name = layout.part.name
    episodes, ticks = prices.shape
    lines = np.array(ledger).reshape(-1, 5)
    line_episodes, line_ticks, line_keys = lines[:, :3].astype(int).T
    keys = batch[f"{name}.key"]
    shape = ticks + 1, episodes, max(keys.max(initial=0), line_keys.max(initial=0)) + 1
    dollars = np.zeros(shape)
    np.add.at(
        dollars, (line_ticks, line_episodes, line_keys), lines[:, 3] - prices[line_episodes, line_ticks] * lines[:, 4]
    )

    stakes = network.stakes(layout, batch[f"{name}.rows"])
    row_values = stakes * network.slot_values(weights, name, batch)
    at = batch[f"{name}.owner"] % ticks, batch[f"{name}.owner"] // ticks, keys
    rows_of_key = np.zeros(shape)
    expected = np.zeros(shape)
    np.add.at(rows_of_key, at, 1)
    np.add.at(expected, at, row_values)
    expected /= np.maximum(rows_of_key, 1)

    trust = (1 - KEY_LAMBDA) * (rows_of_key > 0)  # where a key has no row, the critic has nothing to say
    returns = np.zeros(shape)
    for tick in reversed(range(ticks)):
        later = trust[tick + 1] * expected[tick + 1] + (1 - trust[tick + 1]) * returns[tick + 1]
        returns[tick] = dollars[tick] + DISCOUNTS.get(name, 1.0) * later
    return {
        f"{name}.advantage": (returns[at] - row_values).astype(np.float32),
        f"{name}.value_target": (returns[at] / stakes).clip(-8, 8).astype(np.float32),
    }
