"""The GPUs that each coming window will have, and what one more wholesale block would be worth."""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.bidding.forwards import block_cost
from market_env.bidding.outlook import ELASTICITY, Outlook
from market_env.views.ahead import ForwardView
from scenarios.vectors import zeros

NO_POOL: Final = -1
REFERENCE_OVER_BLOCK_PRICE: Final = 1.5  # the term reserve's, in the market that `Outlook` was fitted to
# What a returned GPU fetches, over the usual price. Where winners pay unlike prices, it gets the lowest of them.
SELLERS_SHARES: Final[dict[str, float]] = {"uniform": 1.0, "pay_as_bid": 0.55}
LEAST_SELLERS_SHARE: Final = 0.4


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

    def __init__(self, name: str, held: vec[float], dollars: float) -> None:
        self.name = name
        self.held = held  # see `Supply.holdings`
        self.dollars = dollars


@final
@mypyc_attr(acyclic=True)
class Scarcities:
    """What prices are multiplied by with so many GPUs, and with one more block. Windows that are alike share one."""

    def __init__(self, gpus: list[float]) -> None:
        self.gpus = gpus
        self.known = zeros(len(gpus) * (len(gpus) + 1))  # 0 until it is asked for

    def place(self, pool: i64, grown_pool: i64) -> i64:
        """In a table with an entry for each pool, and each pool that might grow."""
        return (grown_pool + 1) * len(self.gpus) + pool

    def of(self, outlook: Outlook, pool: i64, grown_pool: i64) -> float:
        """For one pool's price, with one more block in `grown_pool`."""
        place = self.place(pool, grown_pool)
        if self.known[place] == 0.0:
            gpus = self.gpus
            if grown_pool != NO_POOL:
                gpus = list(gpus)
                gpus[grown_pool] = gpus[grown_pool] + _block_gpus(outlook, grown_pool)
            self.known[place] = outlook.scarcity(pool, gpus)
        return self.known[place]


@final
@mypyc_attr(acyclic=True)
class WindowPrices:
    """Those to expect in one window, with the GPUs that it will have."""

    def __init__(self, usual: vec[float], scarcities: Scarcities) -> None:
        self.usual = usual  # by pool, at the usual supply
        self.scarcities = scarcities
        self.known = zeros(len(scarcities.known))  # 0 until it is asked for


def _scarcities_after(earlier: list[WindowPrices], step: int, gpus: list[float]) -> Scarcities:
    if step and earlier[step - 1].scarcities.gpus == gpus:
        return earlier[step - 1].scarcities
    return Scarcities(gpus)


def _block_gpus(outlook: Outlook, pool: int) -> int:
    return max(outlook.view.pools[pool].block_gpus, 1)


class Supply:
    """It runs to the end of a block from the last open window. A position is a place in `book.windows`.

    A step counts windows from the first open one.
    `as_seller` counts what a returned GPU fetches, and not the auction's price. See `_fetched`.
    """

    def __init__(self, outlook: Outlook, book: ForwardView, as_seller: bool = False) -> None:
        self.as_seller = as_seller
        self.sellers_share = SELLERS_SHARES.get(outlook.view.rules.acts_as, LEAST_SELLERS_SHARE)
        self.outlook = outlook
        self.book = book
        self.pools = len(outlook.view.pools)
        self.per_pool = len(book.windows) // self.pools
        self.for_sale = [window.nodes_for_sale for window in book.windows]
        memo = outlook.view.memo()
        key = "prices for sellers" if as_seller else "prices for buyers"
        shared: list[WindowPrices] | None = memo.get(key)
        if shared is None:
            shared = memo[key] = self._prices_by_step()
        self.steps = list(shared)  # a list of its own, since `sell` changes it

    def _prices_by_step(self) -> list[WindowPrices]:
        outlook, book = self.outlook, self.book
        steps: list[WindowPrices] = []
        for step in range(self.per_pool + book.block_windows - 1 if self.per_pool else 0):
            first_tick = book.windows[0].first_tick + step * book.window_ticks
            if first_tick >= outlook.view.rules.ticks:
                break
            tick = first_tick + book.window_ticks / 2.0
            shape = outlook.shape(tick)
            surprise_kept = outlook.surprise_kept(tick)
            usual = vec[float]([self._usual_price(pool, shape, surprise_kept) for pool in range(self.pools)])
            steps.append(WindowPrices(usual, _scarcities_after(steps, step, outlook.gpus_at(tick))))
        return steps

    def _usual_price(self, pool: int, shape: float, surprise_kept: float) -> float:
        """A seller goes by the block price and not the reserves, which change nothing that tenants would pay."""
        outlook = self.outlook
        if not self.as_seller:
            return outlook.usual_price(pool, shape, surprise_kept)
        scale = self.book.windows[pool * self.per_pool].block_price * REFERENCE_OVER_BLOCK_PRICE
        scale /= outlook.references[pool]
        is_held_up = outlook.view.pools[pool].price <= outlook.floor(pool) and outlook.surprises[pool] > 0.0
        trusts_surprise = abs(scale - 1.0) < 0.01 and not is_held_up
        return scale * outlook.usual_price(pool, shape, surprise_kept if trusts_surprise else 0.0)

    def holdings(self) -> vec[float]:
        """The seat's own GPUs, by step and then by pool. Past the last open window, they are taken to stay as in it."""
        held = zeros(len(self.steps) * self.pools)
        for step in range(len(self.steps)):
            last_known = min(step, self.per_pool - 1)
            for pool in range(self.pools):
                held[step * self.pools + pool] = float(self.book.positions[pool * self.per_pool + last_known])
        return held

    def price(self, step: int, pool: int, grown_pool: int = NO_POOL) -> float:
        """To expect in the middle of a window, with one more block in `grown_pool`."""
        prices = self.steps[step]
        place = prices.scarcities.place(pool, grown_pool)
        if prices.known[place] == 0.0:
            price = prices.usual[pool] * prices.scarcities.of(self.outlook, pool, grown_pool)
            price = self._fetched(price, step, pool) if self.as_seller else max(price, self.outlook.floor(pool))
            prices.known[place] = price
        return prices.known[place]

    def _fetched(self, price: float, step: int, pool: int) -> float:
        """What a returned GPU earns on average, if demand alone would set this price.

        A reserve is no buyer: under it, some GPUs go unsold, and the house's own sell first.
        """
        outlook = self.outlook
        if outlook.view.rules.acts_as == "posted_price":
            price = min(price, outlook.view.pools[pool].price)
        else:
            price *= self.sellers_share
        floor = outlook.floor(pool)
        block_price = self.book.windows[pool * self.per_pool].block_price
        if floor > block_price:  # `Outlook` has seen no market in which tenants are priced out
            price *= block_price / floor
        if price >= floor:
            return price
        gpus = self.steps[step].scarcities.gpus[pool]
        wanted_gpus = gpus * math.pow(price / floor, 1.0 / ELASTICITY)
        house_gpus = outlook.house_gpus[pool]
        return floor * max(wanted_gpus - house_gpus, 0.0) / max(gpus - house_gpus, _block_gpus(outlook, pool))

    def _end_step_of_block(self, first_step: int) -> int:
        return min(first_step + self.book.block_windows, len(self.steps))

    def _in_one_step(self, step: int, pool: int, held: vec[float]) -> BlockValue:
        """In dollars for each of the block's GPU-hours."""
        value = BlockValue()
        value.resale = self.price(step, pool, pool)
        value.price_fall = self.price(step, pool) - value.resale
        for other in range(self.pools):
            gpus = held[step * self.pools + other]
            if gpus:
                fall = self.price(step, other) - self.price(step, other, pool)
                value.own_loss += fall * gpus / _block_gpus(self.outlook, pool)
        return value

    def _values_in_pool(self, pool: int, held: vec[float]) -> list[BlockValue]:
        by_step = [self._in_one_step(step, pool, held) for step in range(len(self.steps))]
        values: list[BlockValue] = []
        for first_step in range(self.per_pool):
            end_step = self._end_step_of_block(first_step)
            cost = max(self.book.windows[pool * self.per_pool + first_step].block_price, 1e-9) * (end_step - first_step)
            value = BlockValue()
            for step in range(first_step, end_step):
                value.resale += by_step[step].resale / cost
                value.price_fall += by_step[step].price_fall / cost
                value.own_loss += by_step[step].own_loss / cost
            values.append(value)
        return values

    def block_values(self, held: vec[float]) -> list[BlockValue]:
        """By position, for a buyer that holds so much."""
        return [value for pool in range(self.pools) for value in self._values_in_pool(pool, held)]

    def best_block(self, dealer: Dealer, appetite: Appetite) -> int:
        """The position of the block that clears its margin by most, or -1 if none does.

        Blocks are ranked by their return, not by dollars. A large block would otherwise be judged before the small
        ones that will lower its price.
        """
        view = self.outlook.view
        best = -1
        best_surplus = 0.0
        for pool in range(self.pools):
            values: list[BlockValue] = []
            for step in range(self.per_pool):
                position = pool * self.per_pool + step
                window = self.book.windows[position]
                if self.for_sale[position] <= 0 or block_cost(view, self.book, window) > dealer.dollars:
                    continue
                values = values or self._values_in_pool(pool, dealer.held)
                gain = values[step].resale - appetite.restraint * values[step].own_loss
                gain += values[step].price_fall * appetite.own_use[pool] / window.block_gpus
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
        first_step = position % self.per_pool
        for step in range(first_step, self._end_step_of_block(first_step)):
            gpus = list(self.steps[step].scarcities.gpus)
            gpus[pool] += window.block_gpus
            self.steps[step] = WindowPrices(self.steps[step].usual, _scarcities_after(self.steps, step, gpus))
            dealer.held[step * self.pools + pool] += window.block_gpus
        for other in range(pool * self.per_pool, (pool + 1) * self.per_pool):
            if abs(other - position) < self.book.block_windows:
                self.for_sale[other] -= 1
