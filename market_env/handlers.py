"""The one table of orders: which roles may give each, and which part of the engine takes it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from market_env import orders as o
from market_env.core.roles import ROLES
from market_env.core.seat import Seat
from market_env.finops.owner import BudgetOwner
from market_env.market.pool import find_pool

if TYPE_CHECKING:
    from market_env.game import Game

BIDDERS: Final[tuple[str, ...]] = tuple([name for name, role in ROLES.items() if role.bids])
FINOPS: Final[tuple[str, ...]] = ("finops",)
OPERATOR: Final[tuple[str, ...]] = ("operator",)


MOST_OF_A_KIND: Final = 100  # of the orders that search leases, in a tick, so that no seat can stall the engine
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


def within_limits(seat: Seat, orders: list[o.Order]) -> list[o.Order]:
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
            seat.refuse(order, "over_limit", f"only the first {MOST_OF_A_KIND} in a tick are taken")
    return kept


class Handler:
    """Who may give one kind of order, and the function of the game, the seat and the order that takes it."""

    def __init__(self, roles: tuple[str, ...], take: Callable[[Any, Seat, Any], None]) -> None:
        self.roles = roles
        self.take = take


def take_bid(game: "Game", seat: Seat, order: o.bid_for_capacity) -> None:
    """Resolves the job and the pool, so that the market need know nothing of jobs."""
    if order.job is None:
        pool = find_pool(game.pools, order.pool, seat, order)
        if pool is not None:
            game.exchange.bid_untagged(seat, order, pool, game.tick)
        return
    job = game.book.ready_job(seat, order.job, order)
    pool = None if job is None else game.book.pool_for(job, order.pool, game.pools, order)
    if job is not None and pool is not None:
        step = job.step_for(order, pool.index, game.tick, game.tick * game.tick_s)
        if step is not None:
            game.exchange.bid(seat, order, pool, step, game.tick)


def _configure(game: "Game", seat: Seat, order: o.configure_service) -> None:
    service = game.services[seat.index]
    if service is None:
        seat.refuse(order, "unavailable", "you have no service")
    else:
        service.configure(order, game.tick)


def _forward(game: "Game", seat: Seat, order: o.Order) -> None:
    book = game.exchange.forwards
    if book is None:
        seat.refuse(order, "unavailable", "there is no forward market here")
    elif isinstance(order, o.buy_forward) or isinstance(order, o.sell_forward):  # noqa: SIM101
        book.place(seat, order, game.tick)
    elif isinstance(order, o.cancel_forward):
        book.cancel(seat, order)
    elif isinstance(order, o.buy_block):
        book.sell_block(seat, order)


def _rent_cloud(game: "Game", seat: Seat, order: o.rent_cloud) -> None:
    if game.cloud is None:
        seat.refuse(order, "unavailable", "there is no cloud here")
    else:
        game.cloud.take(seat, order, game.tick)


def _owner(game: "Game", seat: Seat) -> BudgetOwner:
    owner = game.owners[seat.index]
    assert owner is not None
    return owner


HANDLERS: Final[dict[Any, Handler]] = {
    o.bid_for_capacity: Handler(BIDDERS, take_bid),
    o.accept_offer: Handler(BIDDERS, lambda game, seat, order: game.exchange.trades.append((seat, order))),
    o.propose_swap: Handler(BIDDERS, lambda game, seat, order: game.exchange.trades.append((seat, order))),
    o.cover_teams: Handler(FINOPS, lambda game, seat, order: game.exchange.covers.append((seat, order))),
    o.return_to_spot: Handler(BIDDERS, lambda game, seat, order: game.exchange.returns.append((seat, order))),
    o.post_offer: Handler(BIDDERS, lambda game, seat, order: game.exchange.offers.append((seat, order))),
    o.inspect_market: Handler(BIDDERS, lambda game, seat, order: game.exchange.inspections.append((seat, order))),
    o.set_swap_floor: Handler(BIDDERS, lambda game, seat, order: game.exchange.floors.append((seat, order))),
    o.buy_forward: Handler(BIDDERS, _forward),
    o.sell_forward: Handler(BIDDERS, _forward),
    o.cancel_forward: Handler(BIDDERS, _forward),
    o.buy_block: Handler(BIDDERS, _forward),
    o.rent_cloud: Handler(BIDDERS, _rent_cloud),
    o.schedule_job: Handler(BIDDERS, lambda game, seat, order: game.scheduler.request(seat, order)),
    o.delay_job: Handler(BIDDERS, lambda game, seat, order: game.scheduler.delay(seat, order, game.tick)),
    o.configure_service: Handler(BIDDERS, _configure),
    o.set_allowance: Handler(FINOPS, lambda game, seat, order: _owner(game, seat).set_allowance(order)),
    o.change_seats: Handler(FINOPS, lambda game, seat, order: _owner(game, seat).change_seats(order)),
    o.route_traffic: Handler(FINOPS, lambda game, seat, order: _owner(game, seat).route(order)),
    o.maintain: Handler(OPERATOR, lambda game, seat, order: game.cluster.repair(seat, order, game.ledger, game.tick)),
    o.allocate: Handler(OPERATOR, lambda game, seat, order: game.cluster.cap_power(seat, order)),
    o.set_cooling: Handler(OPERATOR, lambda game, seat, order: game.cluster.cool(seat, order)),
    o.migrate_load: Handler(OPERATOR, lambda game, seat, order: game.cluster.migrate(seat, order)),
    o.set_placement: Handler(OPERATOR, lambda game, seat, order: game.cluster.place_by(order)),
}
