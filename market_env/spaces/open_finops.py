"""The budget owner of the `open` spaces, which also buys ahead for its teams and moves allowance between them."""

from typing import Final

from market_env.orders import Order
from market_env.plans.finops import reserve_for_teams, top_up_allowances
from market_env.plans.outside import with_cloud_replicas
from market_env.spaces import finops
from market_env.spaces.declaring import Features, Head, log_ratio
from market_env.spaces.open_bidders import BLOCK_HEADS, POOLS, SHARES, blocks, encode_ahead, reviews, term_reserves
from market_env.views.market import View
from market_env.views.roles import FinOpsView

SLOTS: Final = 2  # as many teams as an organisation can have
SLOT_FIELDS: Final = 6
CHANGES: Final[tuple[float, ...]] = (0.4, 0.65, 0.85, 1.0, 1.1, 1.25, 1.6)
UNCHANGED: Final = 3
LEAST_SHARE: Final = 0.01  # of the budget: a rise starts from at least this, so that a spent allowance can grow again
KEPT_SHARE: Final = 0.1  # of what remains, for the owner's own bills
HEADS: Final[list[Head]] = [
    *finops.HEADS,
    *BLOCK_HEADS,
    Head("reserve", "Share of the teams' GPUs to buy from asks below the term reserve", SHARES, 1, "ahead.hedging"),
    *[Head(f"team_{slot}", "Multiplies its allowance, if `keep` is None", CHANGES, UNCHANGED) for slot in range(SLOTS)],
]
BLOCKS_AT: Final = len(finops.HEADS)


def encode(features: Features, view: View) -> None:
    """The flat budget owner's fields, both pools, what lies ahead, and a slot for each team."""
    finops.encode(features, view)
    encode_ahead(features, view)
    own = view.finops
    assert own is not None
    tenth, left = own.budget / 10.0, max(view.ticks_left, 1) / view.rules.ticks
    for slot, team in enumerate(own.teams):
        features.enter("team", slot)
        features.put("present", "1 if a team is in this slot; all of it is 0 otherwise", 1.0)
        features.put("place", "Its position among the teams", float(slot))
        features.put("allowance", "Log of it, over a tenth of the budget", log_ratio(team.allowance, tenth))
        features.put("pace", "Likewise for it over the share of time left", log_ratio(team.allowance / left, tenth))
        features.put(
            "spend", "In the last tick, in hundredths of the budget", 10.0 * team.last_spend / max(tenth, 1e-6)
        )
        features.put(
            "gpus", "Held in the last tick, in quarters of the pool", 4.0 * team.last_gpus / view.pools[0].total_gpus
        )
    features.blank((SLOTS - len(own.teams)) * SLOT_FIELDS)


def _move_allowances(view: View, own: FinOpsView, choices: list[int]) -> list[Order]:
    amounts, moved = [team.allowance for team in own.teams], False
    for slot in range(len(amounts)):
        least = LEAST_SHARE * own.budget if choices[slot] > UNCHANGED else 0.0
        amounts[slot] = max(amounts[slot], least) * CHANGES[choices[slot]]
        moved = moved or choices[slot] != UNCHANGED
    return top_up_allowances(view, own, amounts, KEPT_SHARE * own.remaining) if moved else []


def decode(view: View, action: list[int]) -> list[Order]:
    """As in the flat spaces, with the cloud behind its service, and blocks, forwards and allowances for its teams."""
    own, share = view.finops, SHARES[action[BLOCKS_AT + POOLS]]
    assert own is not None
    orders = blocks(view, action, BLOCKS_AT)
    if share and reviews(view, 1) and not orders:
        orders += reserve_for_teams(view, own, share, term_reserves(view, 1.0))
    if finops.KEPT_SHARES[action[3]] is None:
        orders += _move_allowances(view, own, action[-SLOTS:])
    return orders + with_cloud_replicas(view, finops.decode(view, action), 1e9)
