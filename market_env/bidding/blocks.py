"""Steps for dealing in wholesale blocks: when to buy one, and how to sell it on."""

from typing import Final

from market_env.bidding.forwards import pool_index
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import Appetite, Dealer, Supply
from market_env.orders import Order, buy_block, return_to_spot, set_swap_floor
from market_env.views.ahead import ForwardView, WindowView
from market_env.views.market import View

SWAP_PREMIUM: Final = 1.4


def window_price(outlook: Outlook, book: ForwardView, window: WindowView) -> float:
    """The spot price to expect in the middle of a window."""
    tick = window.first_tick + book.window_ticks / 2.0
    return outlook.price(pool_index(outlook.view, window.pool), tick, outlook.gpus_at(tick))


def seats_of_role(view: View, role: str) -> list[str]:
    """Their names, in order."""
    memo = view.memo()
    names: list[str] | None = memo.get(role)
    if names is None:
        names = memo[role] = [seat.name for seat in view.seats if seat.role == role]
    return names


def dealers_in_turn(view: View) -> list[str]:
    """The seats of this one's role. Who is first changes in each tick, and in the first tick of each window."""
    names = seats_of_role(view, view.role)
    first = _first_turn(view, len(names))
    return names[first:] + names[:first]


def _first_turn(view: View, dealers: int) -> int:
    window = 0 if view.forwards is None else view.tick // view.forwards.window_ticks
    return (view.tick + window) % dealers


def has_the_turn(view: View) -> bool:
    """Whether this seat picks first in this tick."""
    names = seats_of_role(view, view.role)
    return names[_first_turn(view, len(names))] == view.seat


def buy_best_blocks(outlook: Outlook, appetite: Appetite, dollars: float) -> list[Order]:
    """Buy this seat's share of the blocks that pay.

    Dealers that each bought all of those would flood the market. So each imagines that they pick in turn, until the
    next block no longer pays, and buys only its own picks.
    """
    view = outlook.view
    book = view.forwards
    orders: list[Order] = []
    if book is None or not book.windows:
        return orders
    supply = Supply(outlook, book, as_seller=True)
    names = dealers_in_turn(view)
    dealers: list[Dealer] = []
    while True:
        for turn, name in enumerate(names):
            if turn == len(dealers):  # most ticks end at the first
                dealers.append(Dealer(name, supply.holdings(), dollars))
            dealer = dealers[turn]
            position = supply.best_block(dealer, appetite)
            if position < 0:
                return orders
            supply.sell(position, dealer)
            if dealer.name == view.seat:
                orders.append(buy_block(book.windows[position].window, 1, book.windows[position].pool))


def is_time_to_inspect(view: View) -> bool:
    """Whether what it shows, in the next view only, would come with the last chances to buy from the next window."""
    book = view.forwards
    return book is not None and len(book.windows) > 0 and 2 <= book.windows[0].first_tick - view.tick <= 3


def sell_in_two_steps(outlook: Outlook, held_back: float, ask: float) -> list[Order]:
    """Return all leased GPUs to the auction: a share only at `ask` times the usual price, and the rest at any."""
    orders: list[Order] = []
    for index, pool in enumerate(outlook.view.pools):
        held_back_gpus = float(int(held_back * pool.owned_gpus))
        if pool.owned_gpus - held_back_gpus >= 0.001:
            orders.append(return_to_spot(pool.owned_gpus - held_back_gpus, 0.0, pool.name))
        if held_back_gpus:
            orders.append(return_to_spot(held_back_gpus, ask * outlook.near[index], pool.name))
    return orders


def unquoted_gpus(book: ForwardView, position: int) -> int:
    """What the seat holds in the window at this position, and has not offered."""
    window = book.windows[position]
    gpus = book.positions[position]
    for resting in book.resting:
        if not resting.buys and resting.window == window.window and resting.pool == window.pool:
            gpus -= resting.gpus
    return gpus


def quote_ticks(view: View) -> int:
    """How long a quote stands: an hour, so that it is never far out of date."""
    return max(int(1.0 / view.tick_hours), 1)


def highest_price(outlook: Outlook) -> float:
    """The highest price that any pool has now, or can expect in the next hours. A swap's floor covers all pools."""
    highest = 0.0
    for index, pool in enumerate(outlook.view.pools):
        highest = max(highest, max(pool.price, outlook.near[index] * max(outlook.change(7200.0), 1.0)))
    return highest


def guard_swaps(outlook: Outlook, premium: float = SWAP_PREMIUM) -> list[Order]:
    """Keep the floor for swaps above what the GPUs would fetch, so that nobody buys them at a stale price."""
    return [set_swap_floor(premium * highest_price(outlook))]
