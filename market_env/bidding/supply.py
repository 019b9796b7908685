"""The GPUs that each coming window will have, and what one more wholesale block would be worth."""

from mypy_extensions import mypyc_attr

from market_env.bidding.forwards import block_cost
from market_env.bidding.outlook import Outlook
from market_env.views.ahead import ForwardView

Gpus = list[list[float]]  # by step, which counts windows from the first open one, and then by pool


@mypyc_attr(acyclic=True)
class BlockValue:
    """One more block from a window. All three are sums over its length, as shares of what it costs."""

    def __init__(self) -> None:
        self.resale = 0.0  # what its GPUs would fetch
        self.price_fall = 0.0  # what a whole block of other GPUs of its pool would lose, as it lowers the price
        self.own_loss = 0.0  # what the GPUs that the buyer already holds would lose, in every pool


class Appetite:
    """When a dealer buys a block.

    margins: by pool, what a block must return on its cost.
    patience: added to that for each hour until delivery, since waiting brings news.
    restraint: the weight of the fall in price of what it holds.
    own_use: by pool, the GPUs that it buys for itself, which gain from that fall.
    """

    def __init__(self, margins: list[float], patience: float, restraint: float, own_use: list[float]) -> None:
        self.margins = margins
        self.patience = patience
        self.restraint = restraint
        self.own_use = own_use


class Dealer:
    """A buyer of blocks, as it is imagined."""

    def __init__(self, name: str, held: Gpus, dollars: float) -> None:
        self.name = name
        self.held = held
        self.dollars = dollars


class Supply:
    """It runs to the end of a block from the last open window. A position is a place in `book.windows`."""

    def __init__(self, outlook: Outlook, book: ForwardView) -> None:
        self.outlook = outlook
        self.book = book
        self.pools = len(outlook.view.pools)
        self.per_pool = len(book.windows) // self.pools
        self.for_sale = [window.nodes_for_sale for window in book.windows]
        self.gpus: Gpus = []
        self.usual_prices: list[list[float]] = []  # by step and pool too
        for step in range(self.per_pool + book.block_windows - 1 if self.per_pool else 0):
            first_tick = book.windows[0].first_tick + step * book.window_ticks
            if first_tick < outlook.view.rules.ticks:
                tick = first_tick + book.window_ticks / 2.0
                self.gpus.append(outlook.gpus_at(tick))
                self.usual_prices.append([outlook.at_usual_supply(pool, tick) for pool in range(self.pools)])

    def holdings(self) -> Gpus:
        """The seat's own. Past the last open window, they are taken to stay as in it."""
        held: Gpus = []
        for step in range(len(self.gpus)):
            last_known = min(step, self.per_pool - 1)
            held.append([float(self.book.positions[pool * self.per_pool + last_known]) for pool in range(self.pools)])
        return held

    def _price(self, step: int, pool: int, gpus: list[float]) -> float:
        return max(self.usual_prices[step][pool] * self.outlook.scarcity(pool, gpus), self.outlook.floor(pool))

    def _steps_of_block(self, position: int) -> range:
        first = position % self.per_pool
        return range(first, min(first + self.book.block_windows, len(self.gpus)))

    def _in_one_step(self, step: int, pool: int, held: Gpus) -> BlockValue:
        """In dollars for each of the block's GPU-hours."""
        block_gpus = max(self.book.windows[pool * self.per_pool].block_gpus, 1)
        more = list(self.gpus[step])
        more[pool] += block_gpus
        value = BlockValue()
        value.resale = self._price(step, pool, more)
        value.price_fall = self._price(step, pool, self.gpus[step]) - value.resale
        for other in range(self.pools):
            if held[step][other]:
                fall = self._price(step, other, self.gpus[step]) - self._price(step, other, more)
                value.own_loss += fall * held[step][other] / block_gpus
        return value

    def block_values(self, held: Gpus) -> list[BlockValue]:
        """By position, for a buyer that holds so much."""
        values: list[BlockValue] = []
        for pool in range(self.pools):
            by_step = [self._in_one_step(step, pool, held) for step in range(len(self.gpus))]
            for position in range(pool * self.per_pool, (pool + 1) * self.per_pool):
                steps = self._steps_of_block(position)
                cost = max(self.book.windows[position].block_price, 1e-9) * len(steps)
                value = BlockValue()
                for step in steps:
                    value.resale += by_step[step].resale / cost
                    value.price_fall += by_step[step].price_fall / cost
                    value.own_loss += by_step[step].own_loss / cost
                values.append(value)
        return values

    def best_block(self, dealer: Dealer, appetite: Appetite) -> int:
        """The position of the block that clears its margin by most, or -1 if none does.

        Blocks are ranked by their return, not by dollars. A large block would otherwise be judged before the small
        ones that will lower its price.
        """
        view = self.outlook.view
        best = -1
        best_surplus = 0.0
        for position, value in enumerate(self.block_values(dealer.held)):
            window = self.book.windows[position]
            cost = block_cost(view, self.book, window)
            if self.for_sale[position] <= 0 or cost > dealer.dollars:
                continue
            pool = position // self.per_pool
            gain = value.resale - appetite.restraint * value.own_loss
            gain += value.price_fall * appetite.own_use[pool] / window.block_gpus
            wait_hours = (window.first_tick - view.tick) * view.tick_hours
            surplus = gain - appetite.margins[pool] - appetite.patience * wait_hours
            if surplus > best_surplus:
                best = position
                best_surplus = surplus
        return best

    def sell(self, position: int, dealer: Dealer) -> None:
        """Imagine that the dealer has bought this block."""
        window = self.book.windows[position]
        pool = position // self.per_pool
        dealer.dollars -= block_cost(self.outlook.view, self.book, window)
        for step in self._steps_of_block(position):
            self.gpus[step][pool] += window.block_gpus
            dealer.held[step][pool] += window.block_gpus
        for other in range(pool * self.per_pool, (pool + 1) * self.per_pool):
            if abs(other - position) < self.book.block_windows:
                self.for_sale[other] -= 1
