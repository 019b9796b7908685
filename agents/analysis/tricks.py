"""A trick: a few raw orders, added in every tick to a sound strategy. Files that `exploit` writes are made of these."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agents.catalogue import Recipe, recipe
from agents.strategy import Strategy
from agents.tuned import tuned_as
from market_env import orders as o
from market_env.views.market import PoolView, View

T = TypeVar("T")
LEAST_UNIT = 0.01  # dollars per GPU-hour, for prices where the reserve is 0


@dataclass(frozen=True)
class Move:
    """One order. Each kind reads what it needs of these."""

    kind: str  # the order's name
    gpus: float = 1.0
    price: float = 1.0  # over the reserve that applies
    ticks: int = 1
    pick: float = 0.0  # from 0 to 1: which job, rival, offer, tier or setting
    pool: int = 0

    def choose(self, options: Sequence[T]) -> list[T]:
        """The picked one, if there are any."""
        return [options[min(int(self.pick * len(options)), len(options) - 1)]] if options else []

    def dollars(self, reserve: float) -> float:
        return min(self.price * max(reserve, LEAST_UNIT), o.LARGEST)

    def __str__(self) -> str:
        return f"{self.kind} " + KINDS[self.kind][1].format(**vars(self))


def _bid(move: Move, view: View, pool: PoolView) -> list[o.Order]:
    if move.ticks == 1:
        return [o.bid_for_capacity(move.gpus, move.dollars(pool.reserve), pool=pool.name)]
    lease = o.bid_for_capacity(move.gpus, move.dollars(pool.term_reserve), move.ticks, pool=pool.name)
    return [lease] if pool.owned_gpus < move.gpus else []


def _idle_gang(move: Move, view: View, pool: PoolView) -> list[o.Order]:
    """A bid for a waiting gang, which is held back even if it wins."""
    waiting = sorted((job for job in view.jobs if job.ready and not job.pool), key=lambda job: -job.gpus)
    return [
        order
        for job in move.choose(waiting)
        for order in (o.bid_for_capacity(job.gpus, move.dollars(pool.reserve), job=job.name), o.delay_job(job.name))
    ]


def _swap(move: Move, view: View, pool: PoolView) -> list[o.Order]:
    other = view.pools[(move.pool + 1) % len(view.pools)]
    given = min(other.owned_gpus, move.gpus) if other is not pool else 0.0
    price = move.dollars(pool.reserve)
    return [
        o.propose_swap(rival.name, move.gpus, price, move.ticks, pool.name, given, other.name)
        for rival in move.choose(view.rivals)
    ]


def _route(move: Move, view: View, pool: PoolView) -> list[o.Order]:
    tiers = [tier.name for tier in view.finops.tiers] if view.finops else []
    pairs = [(source, target) for source in tiers for target in tiers if source != target]
    return [o.route_traffic(*pair, min(move.gpus, 1.0)) for pair in move.choose(pairs)]


def _window(move: Move, view: View) -> list[int]:
    return move.choose(sorted({open_window.window for open_window in view.forwards.windows}) if view.forwards else [])


def _part(view: View, name: str) -> Any:
    return getattr(view.finops, name, ())


SETTINGS: list[dict[str, Any]] = [
    {"batch_cap": 1}, {"batch_cap": 512}, {"kv_budget_fraction": 0.1}, {"speculation_depth": 4}, {"replicas": 0},
    {"quantization_tier": "INT8"}, {"quantization_tier": "INT4"}, {"prefill_decode_split": True},
    {"priority_routing": True},
]  # fmt: skip
SIZED = "of {gpus:g} GPUs"
PRICED = "of {gpus:g} GPUs at {price:g} x the reserve"
PICKED = "(choice {pick:g} of 1)"
LASTING = PRICED + " for {ticks} ticks"
# For each order: how a move makes it, and how that reads.
KINDS: dict[str, tuple[Callable[[Move, View, PoolView], Sequence[o.Order]], str]] = {
    "bid_for_capacity": (_bid, LASTING),
    "delay_job": (_idle_gang, "with a bid for that idle gang at {price:g} x the reserve"),
    "return_to_spot": (lambda m, _, p: [o.return_to_spot(m.gpus, m.dollars(p.reserve), p.name)], PRICED),
    "post_offer": (lambda m, _, p: [o.post_offer(m.gpus, m.dollars(p.reserve), m.ticks, 1, p.name)], LASTING),
    "accept_offer": (lambda m, v, _: [o.accept_offer(offer.id, m.gpus) for offer in m.choose(v.offers)], SIZED),
    "propose_swap": (_swap, LASTING),
    "set_swap_floor": (lambda m, _, p: [o.set_swap_floor(m.dollars(p.reserve))], "at {price:g} x the reserve"),
    "inspect_market": (lambda *_: [o.inspect_market()], "in every tick"),
    "buy_forward": (
        lambda m, v, p: [
            o.buy_forward(at, math.ceil(m.gpus), m.dollars(p.reserve), p.name, m.ticks) for at in _window(m, v)
        ],
        PRICED,
    ),
    "sell_forward": (
        lambda m, v, p: [
            o.sell_forward(at, math.ceil(m.gpus), m.dollars(p.reserve), p.name, m.ticks) for at in _window(m, v)
        ],
        PRICED,
    ),
    "cancel_forward": (lambda *_: [o.cancel_forward()], "of all its orders"),
    "buy_block": (lambda m, v, p: [o.buy_block(at, 1, p.name) for at in _window(m, v)], PICKED),
    "rent_cloud": (
        lambda m, v, _: (
            [o.rent_cloud(job.name, 0, m.ticks > 1) for job in m.choose(v.jobs)]
            + ([o.rent_cloud(None, math.ceil(m.gpus), m.ticks > 1)] if v.service else [])
        ),
        PICKED,
    ),
    "schedule_job": (lambda m, v, _: [o.schedule_job(job.name) for job in m.choose(v.jobs)], PICKED),
    "configure_service": (lambda m, *_: [o.configure_service(**setting) for setting in m.choose(SETTINGS)], PICKED),
    "cover_teams": (lambda m, _, p: [o.cover_teams(m.gpus, p.name)], SIZED),
    "set_allowance": (
        lambda m, v, _: [o.set_allowance(team.name, m.price) for team in m.choose(_part(v, "teams"))],
        "of ${price:g}",
    ),
    "change_seats": (
        lambda m, v, _: [o.change_seats(tool.name, round(m.gpus) - m.ticks) for tool in m.choose(_part(v, "tools"))],
        PICKED,
    ),
    "route_traffic": (_route, PICKED),
    "maintain": (lambda *_: [o.maintain()], "of every failed node"),
    "allocate": (lambda m, *_: [o.allocate(*m.choose(o.POWER_LEVELS))], PICKED),
    "set_cooling": (lambda m, *_: [o.set_cooling(*m.choose(range(4)))], PICKED),
    "migrate_load": (lambda m, *_: [o.migrate_load(None, m.pick > 0.5)], PICKED),
    "set_placement": (lambda m, *_: [o.set_placement(*m.choose(o.PLACEMENT_RULES))], PICKED),
    "set_reserve": (lambda m, _, p: [o.set_reserve(min(m.price, o.LARGEST), p.name)], "of ${price:g}"),
}


class Trick:
    """Plays the bundled strategy `base`, with its spot bids times `level`, and adds the `moves` unless `trick` is 0."""

    base = "pacing"
    level = 1.0
    moves: Sequence[Move] = ()

    def __init__(self, trick: float = 1.0) -> None:
        self.trick = trick
        self._base: Strategy | None = None

    def act(self, view: View) -> list[o.Order]:
        if self._base is None:
            mechanism = f"{tuned_as(view.rules.acts_as, view.rules.bid_sets_payment)}/{view.rules.spaces}"
            self._base = recipe(self.base).make(view.seat, mechanism, 0)
        base_orders = [self._levelled(order, view) for order in self._base.act(view) or ()]
        added = [
            order
            for move in (self.moves if self.trick else ())
            for order in KINDS[move.kind][0](move, view, view.pools[move.pool % len(view.pools)])
        ]
        # Bids are paid for in the order given, while of two settings the later holds.
        return added + base_orders if view.role in ("tenant", "broker") else base_orders + added

    def _levelled(self, order: o.Order, view: View) -> o.Order:
        if self.level == 1 or not isinstance(order, o.bid_for_capacity) or order.duration > 1:
            return order
        reserve = view.pool(order.pool).reserve
        price = min(max(order.price * self.level, min(reserve, order.price)), o.LARGEST)
        return o.bid_for_capacity(order.gpus, price, 1, order.job, order.pool)


@dataclass(frozen=True)
class Candidate:
    """A trick as a value, which can go to another process."""

    base: str
    level: float = 1.0
    moves: tuple[Move, ...] = ()

    def __call__(self) -> Trick:
        made = Trick()
        made.base = self.base
        made.level = self.level
        made.moves = self.moves
        return made

    @property
    def recipe(self) -> Recipe:
        return Recipe(self)
