"""The one table of orders: which roles may give each, and which part of the engine takes it."""

from collections.abc import Callable
from typing import Any, Final

from mypy_extensions import mypyc_attr

from market_env import orders as o
from market_env.clearing.exchange import Exchange
from market_env.clearing.spot import Bid
from market_env.core.roles import ROLES
from market_env.core.seat import Seat
from market_env.finops.owner import BudgetOwner
from market_env.jobs.cloud import Cloud
from market_env.jobs.scheduler import Scheduler
from market_env.market.bid_table import DELAYED, BidTable
from market_env.market.pool import find_pool
from scenarios.errors import InputError
from scenarios.units import to_milli

BIDDERS: Final[tuple[str, ...]] = tuple([name for name, role in ROLES.items() if role.bids])
FINOPS: Final[tuple[str, ...]] = ("finops",)
OPERATOR: Final[tuple[str, ...]] = ("operator",)
HOUSE: Final[tuple[str, ...]] = ("house",)


MOST_OF_A_KIND: Final = 100  # of the orders that search leases, in a tick, so that no seat can stall the engine
TOO_MANY: Final = f"only the first {MOST_OF_A_KIND} in a tick are taken"
LIMITED: Final[set[Any]] = {
    o.accept_offer,
    o.propose_swap,
    o.cover_teams,
    o.return_to_spot,
    o.post_offer,
    o.buy_forward,
    o.sell_forward,
    o.cancel_forward,
    o.buy_block,
}


@mypyc_attr(serializable=True)
class Parts:
    """The parts of the engine that take orders. The game sets `tick`."""

    def __init__(
        self, exchange: Exchange, scheduler: Scheduler, cloud: Cloud | None, owners: list[BudgetOwner | None]
    ) -> None:
        self.exchange = exchange
        self.scheduler = scheduler
        self.cloud = cloud
        self.owners = owners
        self.pools = exchange.pools
        self.ledger = exchange.ledger
        self.book = scheduler.book
        self.services = scheduler.services
        self.cluster = scheduler.runner.cluster
        self.tick_s = scheduler.tick_s
        self.tick = 0


def take_orders(parts: Parts, seat: Seat, orders: list[Any]) -> None:
    """Hand each of a seat's orders to the part that takes it, or refuse it."""
    # They are typed Any since, compiled, checking that each is some kind of Order is slow.
    if len(orders) > MOST_OF_A_KIND:
        orders = _within_limits(seat, orders)
    for order in orders:
        if isinstance(order, BidTable):
            _take_table(parts, seat, order)
        elif isinstance(order, o.bid_for_capacity) and seat.bids and not seat.bankrupt:  # most others are bids
            take_bid(parts, seat, order)
        else:
            _take_by_kind(parts, seat, order)


def _take_by_kind(parts: Parts, seat: Seat, order: o.Order) -> None:
    handler = HANDLERS.get(type(order))
    if handler is None:
        raise InputError(f"{type(order).__name__} is not an order that the engine knows")
    if seat.bankrupt:
        seat.refuse(order, "bankrupt", "you are bankrupt")
    elif seat.role not in handler.roles:
        seat.refuse(order, "unavailable", f"not open to the role {seat.role}")
    else:
        handler.take(parts, seat, order)


def _within_limits(seat: Seat, orders: list[o.Order]) -> list[o.Order]:
    """Refuses those past the limit for their kind."""
    counts: dict[Any, int] = {}
    kept: list[o.Order] = []
    for order in orders:
        count = 0
        if type(order) in LIMITED:
            count = counts[type(order)] = counts.get(type(order), 0) + 1
        if count <= MOST_OF_A_KIND:
            kept.append(order)
        elif count == MOST_OF_A_KIND + 1:
            seat.refuse(order, "over_limit", TOO_MANY)
    return kept


class Handler:
    """Who may give one kind of order, and the function of the parts, the seat and the order that takes it."""

    def __init__(self, roles: tuple[str, ...], take: Callable[[Parts, Seat, Any], None]) -> None:
        self.roles = roles
        self.take = take


def take_bid(parts: Parts, seat: Seat, order: o.bid_for_capacity) -> None:
    """Resolves the job and the pool, so that the market need know nothing of jobs."""
    if order.job is None:
        pool = find_pool(parts.pools, order.pool, seat, order)
        if pool is not None:
            parts.exchange.bid_untagged(seat, order, pool, parts.tick)
        return
    job = parts.book.ready_job(seat, order.job, order)
    pool = None if job is None else parts.book.pool_for(job, order.pool, parts.pools, order)
    if job is None or pool is None:
        return
    if to_milli(order.gpus) != job.milli or job.bid_tick == parts.tick:
        seat.refuse(order, "over_limit", f"{job.name} takes one step a tick, for its gang of {job.gpus:g}")
    else:
        step = job.step_at(order.price, pool.index, parts.tick, parts.tick * parts.tick_s)
        parts.exchange.bid(Bid(seat, order, pool, step), parts.tick)


def _take_table(parts: Parts, seat: Seat, table: BidTable) -> None:
    """Its jobs need no looking up, and are known to be ready. A second bid for one goes on to be refused."""
    jobs = parts.book.open[seat.index]
    tick = parts.tick
    for row, position in enumerate(table.jobs):
        job = jobs[position]
        if table.pools[row] == DELAYED:
            job.delayed_tick = tick
        elif job.bid_tick != tick:
            pool = parts.pools[table.pools[row]]
            step = job.step_at(table.prices[row], pool.index, tick, tick * parts.tick_s)
            parts.exchange.bid(Bid(seat, None, pool, step), tick)
        else:
            take_bid(parts, seat, o.bid_for_capacity(job.gpus, table.prices[row], 1, job.name))


def _configure(parts: Parts, seat: Seat, order: o.configure_service) -> None:
    service = parts.services[seat.index]
    if service is None:
        seat.refuse(order, "unavailable", "you have no service")
    else:
        service.configure(order, parts.tick)


def _forward(parts: Parts, seat: Seat, order: o.Order) -> None:
    book = parts.exchange.forwards
    if book is None:
        seat.refuse(order, "unavailable", "there is no forward market here")
    elif isinstance(order, o.buy_forward) or isinstance(order, o.sell_forward):  # noqa: SIM101
        book.place(seat, order, parts.tick)
    elif isinstance(order, o.cancel_forward):
        book.cancel(seat, order)
    elif isinstance(order, o.buy_block):
        book.sell_block(seat, order)


def _rent_cloud(parts: Parts, seat: Seat, order: o.rent_cloud) -> None:
    if parts.cloud is None:
        seat.refuse(order, "unavailable", "there is no cloud here")
    else:
        parts.cloud.take(seat, order, parts.tick)


def _owner(parts: Parts, seat: Seat) -> BudgetOwner:
    owner = parts.owners[seat.index]
    assert owner is not None
    return owner


HANDLERS: Final[dict[Any, Handler]] = {
    o.bid_for_capacity: Handler(BIDDERS, take_bid),
    o.accept_offer: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.trades.append((seat, order))),
    o.propose_swap: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.trades.append((seat, order))),
    o.cover_teams: Handler(FINOPS, lambda parts, seat, order: parts.exchange.covers.append((seat, order))),
    o.return_to_spot: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.returns.append((seat, order))),
    o.post_offer: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.offers.append((seat, order))),
    o.inspect_market: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.inspections.append((seat, order))),
    o.set_swap_floor: Handler(BIDDERS, lambda parts, seat, order: parts.exchange.floors.append((seat, order))),
    o.buy_forward: Handler(BIDDERS, _forward),
    o.sell_forward: Handler(BIDDERS, _forward),
    o.cancel_forward: Handler(BIDDERS, _forward),
    o.buy_block: Handler(BIDDERS, _forward),
    o.rent_cloud: Handler(BIDDERS, _rent_cloud),
    o.schedule_job: Handler(BIDDERS, lambda parts, seat, order: parts.scheduler.request(seat, order)),
    o.delay_job: Handler(BIDDERS, lambda parts, seat, order: parts.scheduler.delay(seat, order, parts.tick)),
    o.configure_service: Handler(BIDDERS, _configure),
    o.set_allowance: Handler(FINOPS, lambda parts, seat, order: _owner(parts, seat).set_allowance(order)),
    o.change_seats: Handler(FINOPS, lambda parts, seat, order: _owner(parts, seat).change_seats(order)),
    o.route_traffic: Handler(FINOPS, lambda parts, seat, order: _owner(parts, seat).route(order)),
    o.maintain: Handler(
        OPERATOR, lambda parts, seat, order: parts.cluster.repair(seat, order, parts.ledger, parts.tick)
    ),
    o.allocate: Handler(OPERATOR, lambda parts, seat, order: parts.cluster.cap_power(seat, order)),
    o.set_cooling: Handler(OPERATOR, lambda parts, seat, order: parts.cluster.cool(seat, order)),
    o.migrate_load: Handler(OPERATOR, lambda parts, seat, order: parts.cluster.migrate(seat, order)),
    o.set_placement: Handler(OPERATOR, lambda parts, seat, order: parts.cluster.place_by(order)),
    o.set_reserve: Handler(HOUSE, lambda parts, seat, order: parts.exchange.set_reserve(seat, order)),
}
