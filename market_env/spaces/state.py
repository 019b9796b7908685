"""The global state, for a central critic: the market, and every seat with what its rivals cannot see."""

import math
from typing import Final

from market_env.core.seat import Seat
from market_env.engine.game import Game
from market_env.market.pool import Pool
from market_env.spaces.declaring import Features, flag, log_ratio
from scenarios.units import HOUR_S, MICROS, MILLI

SHOCK_HOURS_AHEAD: Final[tuple[float, ...]] = (0.0, 2.0, 6.0)


def put_state(features: Features, game: Game) -> None:
    """Its size depends only on the scenario's pools and seats. Fields are scaled as observations are."""
    hour = game.tick * game.tick_s / HOUR_S
    features.enter("time")
    features.put("left", "Share of the episode left", 1.0 - game.tick / game.ticks)
    features.put("sin", "Time of day", math.sin(hour * math.pi / 12.0))
    features.put("cos", "Time of day", math.cos(hour * math.pi / 12.0))
    for position, hours in enumerate(SHOCK_HOURS_AHEAD):
        features.enter("shock", position)
        features.put("load", "Log of any shock's load now, in 2 hours and in 6", _shock(game, hours))
    for pool in game.pools:
        _put_pool(features, game, pool)
    for seat in game.seats:
        _put_seat(features, game, seat)


def _shock(game: Game, hours_ahead: float) -> float:
    tick = game.tick + hours_ahead * HOUR_S / game.tick_s
    for first_tick, end_tick, load in game.shocks:
        if first_tick <= tick < end_tick:
            return math.log(load)
    return 0.0


def _put_pool(features: Features, game: Game, pool: Pool) -> None:
    features.enter("pool", pool.index)
    features.put("price", "Log of its spot price, over its term reserve", log_ratio(pool.price, pool.term_reserves[0]))
    features.put("present", "Share of its GPUs that are there and healthy", pool.healthy_milli / pool.total_milli)
    features.put("unsold", "Share that nobody held", pool.unsold_milli / pool.total_milli)


def _put_seat(features: Features, game: Game, seat: Seat) -> None:
    total_milli = 0
    for pool in game.pools:
        total_milli += pool.total_milli
    share_milli = total_milli / len(game.seats)
    # An equal share of the cluster for the whole episode, at a usual price, sets the scale of dollars.
    unit = max(game.pools[0].term_reserves[0], 1.0) * share_milli / MILLI * game.ticks * game.tick_s / HOUR_S
    open_value = 0.0
    ready_milli = 0
    for job in game.book.open[seat.index]:
        open_value += job.plan.value
        ready_milli += job.milli if job.parents_left == 0 else 0
    held_milli = 0
    forward_milli = 0
    for holding in seat.holdings:
        held_milli += holding.held
        forward_milli += holding.forward
    features.enter(seat.name)
    features.put("budget", "Share of its first budget that it may still commit", seat.available() / max(seat.stake, 1))
    features.put(
        "statement",
        "Its gain so far, over the cost of an equal share of the cluster",
        math.asinh(seat.statement() / MICROS / unit),
    )
    features.put("open_value", "Likewise for the value of its open jobs", math.asinh(4.0 * open_value / unit))
    features.put("ready", "GPUs of its ready jobs, over an equal share", math.asinh(ready_milli / share_milli))
    features.put("held", "Likewise for those that it holds", math.asinh(held_milli / share_milli))
    features.put(
        "forward", "Likewise for those that it has bought forward", math.asinh(forward_milli / share_milli / 4.0)
    )
    features.put(
        "swap_floor", "Log of it, over the term reserve", log_ratio(seat.swap_floor, game.pools[0].term_reserves[0])
    )
    features.put("bankrupt", "1 if it is bankrupt", flag(seat.bankrupt))


def encode_state(game: Game) -> bytes:
    """The global state, as little-endian float32."""
    features = Features()
    put_state(features, game)
    return features.buffer.getvalue()


def state_size(pools: int, seats: int) -> int:
    """The number of fields."""
    return 3 + len(SHOCK_HOURS_AHEAD) + 3 * pools + 8 * seats
