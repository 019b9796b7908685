"""Builds the parts of a view that look ahead, and keeps each until it changes."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.core.seat import Seat
from market_env.engine.game import Game
from market_env.market.forwards import ForwardBook, Window
from market_env.views.ahead import AnnouncedView, CloudView, ForwardView, Levels, RestingView, ShockView, WindowView

DEPTH_LEVELS: Final = 8
NOT_DEALING: Final = -1  # in place of a seat: all that have nothing in the forward book see it alike


def _levels(window: Window, buys: bool) -> Levels:
    levels: list[tuple[float, int]] = []
    for resting in window.side(buys):
        if levels and levels[-1][0] == resting.price:
            levels[-1] = (resting.price, levels[-1][1] + resting.gpus)
        elif len(levels) < DEPTH_LEVELS:
            levels.append((resting.price, resting.gpus))
    return tuple(levels)


@mypyc_attr(serializable=True)
class Lookout:
    """Owns the views of the forward book, the cloud and what is coming."""

    def __init__(self, game: Game) -> None:
        self.game = game
        spec = game.scenario.shocks
        self.inspection_notice_s = 0.0 if spec is None else float(spec.inspection_notice_s)
        self.all_shocks = [ShockView(first, end, load) for first, end, load in game.shocks]
        self.cloud: CloudView | None = None
        self.kept: dict[Window, tuple[int, WindowView]] = {}  # with the revision that each shows
        self.windows: tuple[WindowView, ...] = ()
        self.forwards: dict[int, ForwardView] = {}  # by seat
        # For each seat with notice, all that it will hear of, in order, and how many of those have arrived.
        self.coming: dict[int, list[AnnouncedView]] = {}  # made when it is first asked for
        self.arrived = [0] * len(game.seats)

    def _work_of(self, seat: Seat) -> list[AnnouncedView]:
        return [
            AnnouncedView(
                name=job.name,
                seat=job.seat.name,
                tick=tick,
                gpus=job.gpus,
                duration_s=job.duration_s,
                value=job.value,
            )
            for tick in sorted(self.game.book.arrivals)
            for job in self.game.book.arrivals[tick]
            if job.seat is seat or (seat.teams and job.seat in seat.teams)
        ]

    def refresh(self) -> None:
        """Once in each tick, before any view."""
        game = self.game
        cloud = self.game.cloud
        book = self.game.exchange.forwards
        if cloud is not None:
            tick = min(game.tick, game.ticks - 1)
            interruptible = tuple([cloud.price(pool.index, True, tick) for pool in game.pools])
            self.cloud = CloudView(tuple(cloud.on_demand), interruptible, cloud.startup_s)
        if book is None:
            return
        changed = len(book.open) != len(self.kept)
        kept: dict[Window, tuple[int, WindowView]] = {}
        for window in book.open:
            cached = self.kept.get(window)
            if cached is None or cached[0] != window.revision:
                cached = (window.revision, self._window(book, window))
                changed = True
            kept[window] = cached
        self.kept = kept
        if changed:
            self.windows = tuple([cached[1] for cached in kept.values()])
            self.forwards = {}

    def _window(self, book: ForwardBook, window: Window) -> WindowView:
        return WindowView(
            pool=window.pool.name,
            window=window.number,
            first_tick=window.first_tick,
            price=window.price,
            bids=_levels(window, True) if window.resting else (),
            asks=_levels(window, False) if window.resting else (),
            block_price=book.block_prices[window.pool.index],
            block_gpus=window.pool.block_gpus,
            nodes_for_sale=book.nodes_for_sale(window),
            nodes_sold=window.blocks_sold,
        )

    def forward_view(self, seat: Seat) -> ForwardView | None:
        """None if there is no book."""
        book = self.game.exchange.forwards
        if book is None:
            return None
        is_dealing = seat.resting > 0 or any(holding.forward != 0 for holding in seat.holdings)
        key = seat.index if is_dealing else NOT_DEALING
        view = self.forwards.get(key)
        if view is None:
            view = self.forwards[key] = self._forward_view(book, seat)
        return view

    def _forward_view(self, book: ForwardBook, seat: Seat) -> ForwardView:
        resting = [
            RestingView(
                id=resting.id,
                pool=at.pool.name,
                window=at.number,
                buys=resting.buys,
                gpus=resting.gpus,
                price=resting.price,
            )
            for at in (book.open if seat.resting else [])
            for resting in at.resting
            if resting.seat is seat
        ]
        return ForwardView(
            window_ticks=book.window_ticks,
            block_windows=book.block_windows,
            windows=self.windows,
            positions=tuple(window.positions.get(seat.index, 0) for window in book.open),
            resting=tuple(resting),
            nodes_sold=tuple(pool.blocks_sold for pool in book.pools),
        )

    def shocks(self, seat: Seat) -> tuple[ShockView, ...]:
        """Those that have not ended, and begin within the seat's notice."""
        notice_s = max(seat.notice_s, self.inspection_notice_s if seat.inspecting else 0.0)
        if not self.all_shocks or notice_s == 0.0:
            return ()
        tick = self.game.tick
        last_tick = self.game.tick + int(notice_s / self.game.tick_s)
        return tuple([shock for shock in self.all_shocks if shock.end_tick > tick and shock.first_tick <= last_tick])

    def announced(self, seat: Seat) -> tuple[AnnouncedView, ...]:
        """The work that arrives after this tick, and within the seat's notice."""
        if not seat.notice_s:
            return ()
        if seat.index not in self.coming:
            self.coming[seat.index] = self._work_of(seat)
        coming = self.coming[seat.index]
        first = self.arrived[seat.index]
        tick = self.game.tick
        while first < len(coming) and coming[first].tick <= tick:
            first += 1
        self.arrived[seat.index] = first
        end = first
        last_tick = tick + int(seat.notice_s / self.game.tick_s)
        while end < len(coming) and coming[end].tick <= last_tick:
            end += 1
        return tuple(coming[first:end])
