"""The parts of a view that look beyond this tick's auctions: the forward book, the cloud and what is coming."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen

Levels = tuple[tuple[float, int], ...]


@mypyc_attr(acyclic=True)
class WindowView(Frozen):
    """One pool's book for one delivery window. It does not say whose the orders are."""

    def __init__(
        self,
        pool: str,
        window: int,
        first_tick: int,
        price: float,
        bids: Levels,
        asks: Levels,
        block_price: float,
        block_gpus: int,
        nodes_for_sale: int,
        nodes_sold: int,
    ) -> None:
        self.pool: Final = pool
        self.window: Final = window  # its number
        self.first_tick: Final = first_tick
        self.price: Final = price  # of its last trade, or 0; over the windows, this is the forward curve
        self.bids: Final = bids  # price and GPUs, best first
        self.asks: Final = asks  # likewise
        self.block_price: Final = block_price  # dollars per GPU-hour
        self.block_gpus: Final = block_gpus  # in one block, which is a pod of wholesale nodes
        self.nodes_for_sale: Final = nodes_for_sale  # blocks that can start here
        self.nodes_sold: Final = nodes_sold  # blocks that will be there in this window


@mypyc_attr(acyclic=True)
class RestingView(Frozen):
    """What is left of one of the seat's forward orders."""

    def __init__(self, id: int, pool: str, window: int, buys: bool, gpus: int, price: float) -> None:
        self.id: Final = id
        self.pool: Final = pool
        self.window: Final = window
        self.buys: Final = buys
        self.gpus: Final = gpus
        self.price: Final = price


@mypyc_attr(acyclic=True)
class ForwardView(Frozen):
    """The forward book, as one seat sees it."""

    def __init__(
        self,
        window_ticks: int,
        block_windows: int,
        windows: tuple[WindowView, ...],
        positions: tuple[int, ...],
        resting: tuple[RestingView, ...],
        nodes_sold: tuple[int, ...],
    ) -> None:
        self.window_ticks: Final = window_ticks
        self.block_windows: Final = block_windows  # the length of a block
        self.windows: Final = windows  # those that can be traded, by pool and then time
        self.positions: Final = positions  # GPUs that this seat has bought less sold, for each of those
        self.resting: Final = resting  # its own orders
        self.nodes_sold: Final = nodes_sold  # blocks that are there now, by pool


@mypyc_attr(acyclic=True)
class CloudView(Frozen):
    """Dollars per GPU-hour outside, by pool, with 0 where there is none to be had."""

    def __init__(self, on_demand: tuple[float, ...], interruptible: tuple[float, ...], startup_s: float) -> None:
        self.on_demand: Final = on_demand
        self.interruptible: Final = interruptible  # in this tick
        self.startup_s: Final = startup_s  # billed, before work starts


@mypyc_attr(acyclic=True)
class ShockView(Frozen):
    """A spell in which arrivals are multiplied."""

    def __init__(self, first_tick: int, end_tick: int, load: float) -> None:
        self.first_tick: Final = first_tick
        self.end_tick: Final = end_tick
        self.load: Final = load


@mypyc_attr(acyclic=True)
class AnnouncedView(Frozen):
    """A job of the seat's, or of its teams, that has not arrived yet."""

    def __init__(self, name: str, seat: str, tick: int, gpus: float, duration_s: float, value: float) -> None:
        self.name: Final = name
        self.seat: Final = seat
        self.tick: Final = tick  # in which it arrives
        self.gpus: Final = gpus
        self.duration_s: Final = duration_s
        self.value: Final = value
