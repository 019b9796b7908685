"""Steps for dealing in wholesale blocks: what one is worth, when to buy it, and how to sell it on."""

from market_env.bidding.forwards import block_cost, pool_index
from market_env.bidding.outlook import Outlook
from market_env.orders import Order, buy_block, inspect_market, return_to_spot, sell_forward, set_swap_floor
from market_env.views.ahead import ForwardView, WindowView
from market_env.views.market import View


def window_price(outlook: Outlook, book: ForwardView, window: WindowView, more_blocks: int = 0) -> float:
    """The spot price to expect in the middle of a window."""
    pool = pool_index(outlook.view, window.pool)
    gpus = outlook.house_gpus[pool] + (window.nodes_sold + more_blocks) * window.block_gpus
    return outlook.price(pool, window.first_tick + book.window_ticks / 2.0, gpus)


class BlockValue:
    """One more block from a window. All three are means over its length, as shares of what it costs."""

    def __init__(self) -> None:
        self.resale = 0.0  # what its GPUs would fetch
        self.price_fall = 0.0  # what a whole block of other GPUs would lose, as it lowers the price
        self.own_loss = 0.0  # what the GPUs that the seat already holds would lose


def block_values(outlook: Outlook, book: ForwardView) -> list[BlockValue]:
    """For each open window. Past the last of a pool, the supply is taken to stay as it is there."""
    view = outlook.view
    values: list[BlockValue] = []
    per_pool = len(book.windows) // len(view.pools)
    for pool in range(len(view.pools) if per_pool else 0):
        first = book.windows[pool * per_pool]
        steps = min(per_pool + book.block_windows, -(-(view.rules.ticks - first.first_tick) // book.window_ticks))
        prices_after: list[float] = []
        falls: list[float] = []
        held_blocks: list[float] = []
        for step in range(steps):
            position = pool * per_pool + min(step, per_pool - 1)
            gpus = outlook.house_gpus[pool] + book.windows[position].nodes_sold * first.block_gpus
            tick = first.first_tick + (step + 0.5) * book.window_ticks
            prices_after.append(outlook.price(pool, tick, gpus + first.block_gpus))
            falls.append(outlook.price(pool, tick, gpus) - prices_after[step])
            held_blocks.append(book.positions[position] / max(first.block_gpus, 1))
        for start in range(per_pool):
            value = BlockValue()
            end = min(start + book.block_windows, steps)
            cost = max(first.block_price, 1e-9) * (end - start)
            for step in range(start, end):
                value.resale += prices_after[step] / cost
                value.price_fall += falls[step] / cost
                value.own_loss += falls[step] * held_blocks[step] / cost
            values.append(value)
    return values


def buy_best_blocks(
    outlook: Outlook, margins: list[float], patience: float, restraint: float, own_use: list[float], dollars: float
) -> list[Order]:
    """In each pool, one block from the window where it pays best, if it clears that pool's margin.

    `patience` adds to the margin for each hour until delivery, since waiting brings news. `restraint` weighs the fall
    in price of what the seat holds. `own_use` is the GPUs that it buys itself, by pool, which gain from that fall.
    """
    view = outlook.view
    book = view.forwards
    orders: list[Order] = []
    if book is None:
        return orders
    values = block_values(outlook, book)
    for index, pool in enumerate(view.pools):
        best: WindowView | None = None
        best_surplus = 0.0
        for window, value in zip(book.windows, values):
            if window.pool != pool.name or not window.nodes_for_sale or block_cost(view, book, window) > dollars:
                continue
            gain = value.resale - restraint * value.own_loss + value.price_fall * own_use[index] / window.block_gpus
            surplus = gain - margins[index] - patience * (window.first_tick - view.tick) * outlook.tick_hours
            if surplus > best_surplus:
                best = window
                best_surplus = surplus
        if best is not None:
            dollars -= block_cost(view, book, best)
            orders.append(buy_block(best.window, 1, pool.name))
    return orders


def has_the_turn(view: View) -> bool:
    """Whether it is this seat's tick, among those of its role. Two that buy on the same news flood the market.

    Who goes first changes with each window, since a new window brings the best chances.
    """
    names = [seat.name for seat in view.seats if seat.role == view.role]
    window = 0 if view.forwards is None else view.tick // view.forwards.window_ticks
    return names[(view.tick + window) % len(names)] == view.seat


def inspect_before_delivery(view: View) -> list[Order]:
    """Pay to see coming shocks, in time for the last chances to buy a block from the next window."""
    return [inspect_market()] if is_time_to_inspect(view) else []


def is_time_to_inspect(view: View) -> bool:
    """What an inspection shows is in the next view only."""
    book = view.forwards
    return book is not None and len(book.windows) > 0 and 2 <= book.windows[0].first_tick - view.tick <= 3


def sell_in_two_steps(outlook: Outlook, held_back: float, ask: float) -> list[Order]:
    """Return all leased GPUs to the auction: a share only at `ask` times the usual price, and the rest at any."""
    orders: list[Order] = []
    for index, pool in enumerate(outlook.view.pools):
        dear_gpus = float(int(held_back * pool.owned_gpus))
        if pool.owned_gpus - dear_gpus >= 0.001:
            orders.append(return_to_spot(pool.owned_gpus - dear_gpus, 0.0, pool.name))
        if dear_gpus:
            orders.append(return_to_spot(dear_gpus, ask * outlook.near[index], pool.name))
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


def quote_forward(outlook: Outlook, premium: float) -> list[Order]:
    """Offer what the seat holds in each coming window, at `premium` times the spot price that it expects."""
    book = outlook.view.forwards
    orders: list[Order] = []
    if book is not None:
        for position, window in enumerate(book.windows):
            gpus = unquoted_gpus(book, position) if book.positions[position] else 0
            if gpus > 0:
                price = premium * window_price(outlook, book, window)
                orders.append(sell_forward(window.window, gpus, price, window.pool, quote_ticks(outlook.view)))
    return orders


def dearest_price(outlook: Outlook) -> float:
    """The highest price that any pool has now, or can expect in the next hours. A swap's floor covers all pools."""
    highest = 0.0
    for index, pool in enumerate(outlook.view.pools):
        highest = max(highest, max(pool.price, outlook.near[index] * max(outlook.change(7200.0), 1.0)))
    return highest


def guard_swaps(outlook: Outlook, premium: float) -> list[Order]:
    """Keep the floor for swaps above what the GPUs would fetch, so that nobody buys them at a stale price."""
    return [set_swap_floor(premium * dearest_price(outlook))]
