"""The actions of the compact spaces: a few dials for each role, which steer the steps that the scripts use too.

Each dial's middle is the best constant setting in the games, and its ends are poor but not ruinous.
"""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import HEADROOM, blocks, finops, most_spent, serve_only, shaded, workflows
from market_env.bidding.forwards import block_cost, next_windows, pool_index
from market_env.bidding.operating import follow_tariff
from market_env.bidding.outside import with_cloud_replicas
from market_env.bidding.supply import Appetite
from market_env.orders import Order, buy_block, set_placement
from market_env.spaces.declaring import Features
from market_env.spaces.dials import Dial, SlotPart
from market_env.spaces.draft import Draft
from market_env.spaces.parts.organisation import finops_of


def around(name: str, meaning: str, middle: float, reach: float) -> Dial:
    """A dial whose 0 is `middle`, and whose ends multiply and divide that by `reach`."""
    return Dial(name, meaning, low=middle / reach, high=middle * reach)


@mypyc_attr(serializable=True)
class Plan(SlotPart):
    """One slot, with a continuous dial for each of its settings."""

    def __init__(self, dials: list[Dial]) -> None:
        super().__init__("plan", 1, 1, dials, continuous=True)

    def observe_slot(self, features: Features, draft: Draft, slot: int) -> None:
        """Only the field that every slot has."""
        features.put("present", "Always 1", 1.0)


def _buy_blocks(draft: Draft, margins: list[float], dollars: float, own_use: list[float]) -> list[Order]:
    """Not in the first tick, in which the brokers book their day."""
    if draft.view.tick == 0:
        return []
    appetite = Appetite(margins, patience=0.0, restraint=1.0, own_use=own_use)
    return blocks.buy_best_blocks(draft.outlook, appetite, dollars)


TENANT_DIALS: Final[list[Dial]] = [
    around("level", "A job's highest bid, over its workflow's dollars a GPU-hour", 0.3, 2.2),
    around("patience", "The most that a job with slack bids, over the best price that it expects", 1.06, 1.4),
    around("ahead", "What a block may cost, over what it should fetch", 0.88, 1.2),
    around("running", "Multiplies the bid of a running job", 1.35, 1.35),
    around("slower", "The most that work on a slower GPU may cost, over that on the fastest", 1.0, 1.3),
]


@mypyc_attr(serializable=True)
class TenantPlan(Plan):
    """Bids for every ready job by its worth and its urgency, and keeps any service going."""

    def __init__(self) -> None:
        super().__init__(TENANT_DIALS)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """The steps of `planner`, without its pacing, which is the learner's to find."""
        level, patience, ahead, running, slower = settings
        view, outlook, bids = draft.view, draft.outlook, draft.bids
        workflows.discount(bids, 1.0 / level, 0.0)
        workflows.use_slower_gpus(bids, outlook, 0.7, 1.0 / slower)
        workflows.protect_running_work(bids, running)
        workflows.wait_for_better_prices(bids, outlook, 0.95, patience)
        workflows.fall_back_on_cloud(bids, outlook, 0.0, 1.1)
        workflows.hold_back_hopeless(bids, outlook, 0.7)
        orders, worth = serve_only(view, HEADROOM, 1.0)
        orders = with_cloud_replicas(view, orders, worth)
        orders += workflows.place(view, bids, most_spent(view, orders))
        if draft.has_the_turn:
            pools = len(view.pools)
            draft.orders += _buy_blocks(draft, [1.0 / ahead] * pools, 0.8 * view.budget, [0.0] * pools)
        draft.orders += shaded(view, orders)


BROKER_DIALS: Final[list[Dial]] = [
    Dial("blocks", "Blocks of the first pool to hold in the next window", low=0.0, high=2.0),
    Dial("slow_blocks", "Likewise for each other pool", low=-1.2, high=1.2),
    Dial("held_back", "The share of its GPUs that it sells only near the usual price", low=-0.4, high=0.4),
]


@mypyc_attr(serializable=True)
class BrokerPlan(Plan):
    """Chooses quantities, as in Cournot's duopoly, in the last tick before each window. It sells all in the auction."""

    def __init__(self) -> None:
        super().__init__(BROKER_DIALS)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """It buys as far as the supply and its budget allow."""
        view = draft.view
        draft.orders += blocks.sell_in_two_steps(draft.outlook, max(settings[2], 0.0), 0.8)
        draft.orders += blocks.guard_swaps(draft.outlook)
        book = view.forwards
        if book is None:
            return
        dollars = view.budget
        for position in next_windows(view):
            window = book.windows[position]
            wanted = settings[min(pool_index(view, window.pool), 1)]
            cost = max(block_cost(view, book, window), 1e-9)
            lacking = math.floor(wanted + 0.5) - book.positions[position] // max(window.block_gpus, 1)
            count = min(min(lacking, window.nodes_for_sale), int(dollars / cost))
            if count > 0:
                dollars -= count * cost
                draft.orders.append(buy_block(window.window, count, window.pool))


SLOW_MARGIN: Final = 1.5  # a block of slower GPUs must return this much more, as it ties up the money for a faster one
OWNER_DIALS: Final[list[Dial]] = [
    around("grant", "What it adds to the allowances, over an even share of its spare money", 4.0, 4.0),
    around("bills", "The share of its budget that it keeps for a whole episode's bills", 0.25, 2.0),
    Dial("favour", "How far a grant leans to the team that has delivered most for a dollar", low=-1.0, high=4.0),
    around("ahead", "What a block may cost, over what it should fetch", 0.92, 1.2),
    around("hosting", "The GPU price under which it self-hosts, over the break-even one", 2.0, 4.0),
]


@mypyc_attr(serializable=True)
class OwnerPlan(Plan):
    """Feeds the teams, makes or buys the traffic, and cuts idle seats."""

    def __init__(self) -> None:
        super().__init__(OWNER_DIALS)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """It never cuts an allowance, since that would void the bids that the team seals in the same tick."""
        grant, bills, favour, ahead, hosting = settings
        view = draft.view
        books = finops_of(view)
        cushion = 0.02 * books.budget  # against bankruptcy in the last ticks
        bills_to_come = bills * workflows.planned_dollars(view, 1.0)
        kept = cushion + 0.25 * bills_to_come  # a block pays back before the rest is due
        spare = workflows.money_left(view) - cushion - bills_to_come
        granted = max(min(spare * min(grant / view.ticks_left, 1.0), view.budget - kept), 0.0)
        orders = finops.raise_allowances(books, granted, favour) + finops.cut_idle_seats(books)
        serving = finops.make_or_buy(draft.outlook, books, hosting, 1.08)
        orders += finops.bidding_at_most(view, serving, min(kept, view.budget))
        if view.forwards is not None:
            orders += blocks.guard_swaps(draft.outlook)
            margins = [1.0 / ahead] + [SLOW_MARGIN / ahead] * (len(view.pools) - 1)
            orders += _buy_blocks(draft, margins, view.budget - granted - kept, finops.teams_gpus(view, books))
        draft.orders += shaded(view, orders)


OPERATOR_DIALS: Final[list[Dial]] = [
    around("thrift", "What electricity is counted at, over its price", 1.0, 3.0),
    Dial("limit", "The temperature that cooling holds each node within, in degrees", low=76.0, high=96.0),
]


@mypyc_attr(serializable=True)
class OperatorPlan(Plan):
    """Caps and cools every node by one rule, and repairs failures."""

    def __init__(self) -> None:
        super().__init__(OPERATOR_DIALS)

    def decide_slot(self, draft: Draft, slot: int, settings: list[float]) -> None:
        """Gangs are kept on whole nodes."""
        cluster = draft.view.cluster
        assert cluster is not None
        draft.orders += follow_tariff(cluster, settings[0], settings[1], 0.8)
        if cluster.placement != "compact":
            draft.orders.append(set_placement("compact"))
