"""The forward book: resting limit orders for each delivery window, cleared in a batch, and the house's blocks."""

from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.core.ledger import UPKEEP, Ledger
from market_env.core.seat import Seat
from market_env.core.sorting import descending
from market_env.market.pool import Lease, Pool, find_pool
from market_env.orders import Order, buy_block, buy_forward, cancel_forward, sell_forward
from scenarios.schema.open_markets import Forwards
from scenarios.units import MICROS, MILLI

MOST_RESTING: Final = 64  # orders of one seat


@mypyc_attr(serializable=True)
class Resting:
    """What is left of one limit order."""

    def __init__(self, id: int, seat: Seat, order: buy_forward | sell_forward, expiry_tick: int) -> None:
        self.id = id
        self.seat = seat
        self.order = order
        self.buys = isinstance(order, buy_forward)
        self.gpus: int = order.gpus
        self.price: float = order.price
        self.expiry_tick = expiry_tick  # the first tick in which it no longer trades


@mypyc_attr(serializable=True)
class Window:
    """Owns one pool's orders and contracts for one delivery window, and the money that buyers have set aside."""

    def __init__(self, pool: Pool, number: int, first_tick: int, end_tick: int) -> None:
        self.pool = pool
        self.number = number
        self.first_tick = first_tick
        self.end_tick = end_tick
        self.resting: list[Resting] = []  # oldest first
        self.contracts: list[Lease] = []  # signed when the window opens
        self.positions: dict[int, int] = {}  # GPUs bought less sold, by seat
        self.bought_back: dict[int, int] = {}  # likewise for what it bought once it had sold, and cannot sell again
        self.blocks_sold = 0
        self.price = 0.0  # of its last trade
        self.traded_gpus = 0  # in the last tick
        self.changed = False  # since it was last cleared
        self.revision = 0  # rises with every change, so that views of it can be kept

    def cost(self, price: float, gpus: int) -> int:
        """Micro-dollars for the whole window."""
        return self.pool.rent(price, gpus * MILLI) * (self.end_tick - self.first_tick)

    def unoffered_gpus(self, seat: Seat) -> int:
        """What it may still sell."""
        gpus = self.positions.get(seat.index, 0) - self.bought_back.get(seat.index, 0)
        for resting in self.resting:
            gpus -= resting.gpus if resting.seat is seat and not resting.buys else 0
        return gpus

    def rest(self, resting: Resting) -> None:
        """A buyer's money is set aside at its limit."""
        self.resting.append(resting)
        resting.seat.committed += self.cost(resting.price, resting.gpus) if resting.buys else 0
        resting.seat.resting += 1
        self.changed = True
        self.revision += 1

    def reduce(self, resting: Resting, gpus: int) -> None:
        """Take GPUs off an order, and free the money that was set aside for them."""
        if resting.buys:
            resting.seat.committed -= self.cost(resting.price, resting.gpus) - self.cost(
                resting.price, resting.gpus - gpus
            )
        resting.gpus -= gpus
        self.revision += 1
        if resting.gpus == 0:
            self.resting.remove(resting)
            resting.seat.resting -= 1

    def contract(self, buyer: Seat, seller: Seat | None, gpus: int, price: float) -> None:
        """A firm sale, by the house if there is no seller."""
        lease = Lease(holder=buyer, landlord=seller, milli=gpus * MILLI, price=price, end_tick=self.end_tick, job=None)
        self.contracts.append(lease)
        buyer.committed += self.cost(price, gpus)
        self._move(buyer, gpus)
        if seller is not None:
            self._move(seller, -gpus)
            self.bought_back.setdefault(seller.index, 0)
            if buyer.index in self.bought_back:
                self.bought_back[buyer.index] += gpus
        self.revision += 1

    def _move(self, seat: Seat, gpus: int) -> None:
        self.positions[seat.index] = self.positions.get(seat.index, 0) + gpus
        seat.holdings[self.pool.index].forward += gpus * MILLI

    def side(self, buys: bool) -> list[Resting]:
        """Best price first, then oldest."""
        side = [resting for resting in self.resting if resting.buys == buys]
        if len(side) < 2:
            return side
        sign = 1.0 if buys else -1.0
        return [side[position] for position in descending(vec[float]([sign * resting.price for resting in side]))]

    def clear(self) -> None:
        """Trade all that crosses, at one price: the middle of those at which nothing more would trade."""
        self.changed = False
        bids = self.side(True)
        asks = self.side(False)
        matches: list[tuple[Resting, Resting, int]] = []
        low, high = 0.0, 0.0
        while bids and asks and bids[0].price >= asks[0].price:
            gpus = min(bids[0].gpus, asks[0].gpus)
            low = asks[0].price
            high = bids[0].price
            matches.append((bids[0], asks[0], gpus))
            for side in (bids, asks):
                self.reduce(side[0], gpus)
                if side[0].gpus == 0:
                    side.pop(0)
        if matches:
            low = max(low, bids[0].price) if bids else low
            high = min(high, asks[0].price) if asks else high
            self.price = (low + high) / 2.0
        for bid, ask, gpus in matches:
            buyer, seller = bid.seat, ask.seat
            buyer.fill(bid.order, gpus * MILLI, self.price)
            seller.fill(ask.order, gpus * MILLI, self.price)
            self.contract(buyer, seller, gpus, self.price)
            self.traded_gpus += gpus
            what = f"{gpus} {self.pool.name} for window {self.number} at ${self.price:.2f}"
            buyer.tell("forward_bought", f"bought {what}")
            seller.tell("forward_sold", f"sold {what}")

    def deliver(self) -> None:
        """Orders lapse, and contracts become leases."""
        for resting in list(self.resting):
            self.reduce(resting, resting.gpus)
        for lease in self.contracts:
            lease.holder.committed -= self.cost(lease.price, lease.milli // MILLI)
            lease.holder.holdings[self.pool.index].forward -= lease.milli
            if lease.landlord is not None:
                lease.landlord.holdings[self.pool.index].forward += lease.milli
            self.pool.sign(lease, self.first_tick)
        self.pool.blocks_sold = self.blocks_sold


@mypyc_attr(serializable=True)
class ForwardBook:
    """Owns the windows. Orders come in lottery order, and rest unseen by the clearing until all have come."""

    def __init__(self, spec: Forwards, pools: list[Pool], ticks: int) -> None:
        self.pools = pools
        self.ticks = ticks
        self.window_ticks = spec.window_ticks
        self.windows_ahead = spec.windows_ahead
        self.block_windows = spec.block_windows
        self.block_prices = [spec.block_price * pool.price_factor for pool in pools]
        self.count = -(-ticks // self.window_ticks)
        self.windows: dict[int, list[Window]] = {}  # by number, then pool; made when first needed
        self.open: list[Window] = []  # those that can be traded
        self.cleared: list[Window] = []  # those that could be in the last tick
        self.placed = 0
        self.open_tick(0)

    def window(self, number: int, pool: Pool) -> Window:
        """Open for trading or not."""
        by_pool = self.windows.get(number)
        if by_pool is None:
            first = number * self.window_ticks
            end_tick = min(first + self.window_ticks, self.ticks)
            by_pool = self.windows[number] = [Window(any_pool, number, first, end_tick) for any_pool in self.pools]
        return by_pool[pool.index]

    def open_tick(self, tick: int) -> None:
        """Deliver the window that starts now, and open one more."""
        if tick % self.window_ticks == 0:
            now = tick // self.window_ticks
            for pool in self.pools:
                self.window(now, pool).deliver()
            del self.windows[now]
            numbers = range(now + 1, min(now + 1 + self.windows_ahead, self.count))
            self.open = [self.window(number, pool) for pool in self.pools for number in numbers]

    def _named(self, seat: Seat, order: Order, number: int, pool_name: str | None) -> Window | None:
        pool = find_pool(self.pools, pool_name, seat, order)
        if pool is None:
            return None
        if not self.open:
            seat.refuse(order, "unavailable", "no window is left to trade")
        elif not self.open[0].number <= number <= self.open[-1].number:
            seat.refuse(
                order, "unavailable", f"windows {self.open[0].number} to {self.open[-1].number} are open, not {number}"
            )
        else:
            return self.window(number, pool)
        return None

    def place(self, seat: Seat, order: buy_forward | sell_forward, tick: int) -> None:
        """Rest an order that the seat can pay for or deliver, and that could not trade with one of its own."""
        window = self._named(seat, order, order.window, order.pool)
        buys = isinstance(order, buy_forward)
        if window is None or not window.pool.allows_deal(seat, order, order.price):
            return
        opposite = [
            resting.price
            for resting in window.resting
            if resting.seat.organisation == seat.organisation and resting.buys != buys
        ]
        if seat.resting >= MOST_RESTING:
            seat.refuse(order, "over_limit", f"a seat has at most {MOST_RESTING} resting orders")
        elif opposite and (order.price >= min(opposite) if buys else order.price <= max(opposite)):
            seat.refuse(order, "self_trade", "you cannot trade with yourself or your organisation; cancel that order")
        elif buys and window.cost(order.price, order.gpus) > seat.available():
            seat.refuse(order, "over_budget", f"it could cost more than your ${seat.available() / MICROS:,.2f}")
        elif not buys and order.gpus > window.unoffered_gpus(seat):
            seat.refuse(
                order, "not_held", f"you hold {window.unoffered_gpus(seat)} unoffered GPUs for then, not {order.gpus}"
            )
        else:
            expiry_tick = self.ticks if order.expires_in is None else tick + order.expires_in
            window.rest(Resting(self.placed, seat, order, expiry_tick))
            self.placed += 1

    def cancel(self, seat: Seat, order: cancel_forward) -> None:
        """It takes effect before this tick's clearing."""
        before = seat.resting
        for window in self.open:
            for resting in [
                resting
                for resting in window.resting
                if resting.seat is seat and (order.id is None or order.id == resting.id)
            ]:
                window.reduce(resting, resting.gpus)
        if order.id is not None and seat.resting == before:
            seat.refuse(order, "unknown_name", f"you have no resting order {order.id}")

    def block(self, first: Window) -> list[Window]:
        """The windows of a block that starts with this one. The horizon cuts it short."""
        last = min(first.number + self.block_windows, self.count)
        return [self.window(number, first.pool) for number in range(first.number, last)]

    def nodes_for_sale(self, first: Window) -> int:
        """For a block that starts with this window."""
        most_sold = 0
        for window in self.block(first):
            most_sold = max(most_sold, window.blocks_sold)
        return first.pool.blocks - most_sold

    def sell_block(self, seat: Seat, order: buy_block) -> None:
        """At the posted price, for as long as there are nodes."""
        first = self._named(seat, order, order.window, order.pool)
        if first is None:
            return
        gpus = order.nodes * first.pool.block_gpus
        price = self.block_prices[first.pool.index]
        cost = sum([window.cost(price, gpus) for window in self.block(first)])
        if order.nodes > self.nodes_for_sale(first):
            seat.refuse(order, "unavailable", f"{self.nodes_for_sale(first)} blocks are for sale from that window")
        elif cost > seat.available():
            seat.refuse(
                order, "over_budget", f"it costs ${cost / MICROS:,.2f} and ${seat.available() / MICROS:,.2f} is left"
            )
        else:
            seat.fill(order, gpus * MILLI, price)
            for window in self.block(first):
                window.blocks_sold += order.nodes
                window.contract(seat, None, gpus, price)
            for window in self.open:  # fewer nodes are for sale from its neighbours too
                window.revision += 1

    def clear(self, tick: int) -> None:
        """Trade, then drop the orders that have expired. A bankrupt's go first."""
        self.cleared = self.open
        for window in self.open:
            window.traded_gpus = 0
            if window.resting:
                for resting in [resting for resting in window.resting if resting.seat.bankrupt]:
                    window.reduce(resting, resting.gpus)
                if window.changed:
                    window.clear()
                for resting in [resting for resting in window.resting if resting.expiry_tick <= tick + 1]:
                    window.reduce(resting, resting.gpus)

    def pay_for_nodes(self, ledger: Ledger) -> None:
        """The house passes a block's price on to the node's owner, so it is a real cost."""
        for pool in self.pools:
            milli = pool.blocks_sold * pool.block_gpus * MILLI
            rent = pool.rent(self.block_prices[pool.index], milli)
            ledger.post(ledger.house, ledger.outside, UPKEEP, rent, "wholesale nodes", pool.gpu_hours(milli))
