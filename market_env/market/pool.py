"""One GPU type's side of the market: its prices and its term leases."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from market_env.core.ledger import RESALE, TERM, Ledger
from market_env.core.seat import Seat
from market_env.market.auction import Award, Step, Ticket
from market_env.orders import Order
from scenarios.errors import unknown
from scenarios.schema.scenario import Market
from scenarios.units import HOUR_S, MILLI, rent_micros

RECENT_TICKS: Final = 8
DEAL_CAP_MULTIPLE: Final = 4.0  # of the term reserve. The cap ignores the spot price, which two seats could rig
LEAST_DEAL_CAP: Final = 10.0
MOST_LEASES: Final = 256  # that a seat holds at once, so that no seat can stall the engine


@final
@mypyc_attr(serializable=True)
class Lease:
    """GPUs held until `end_tick`, from the house or sublet by another seat."""

    def __init__(
        self, holder: Seat, landlord: Seat | None, milli: int, price: float, end_tick: int, job: Ticket | None
    ) -> None:
        self.holder = holder
        self.landlord = landlord
        self.milli = milli
        self.price = price
        self.end_tick = end_tick
        self.job = job
        self.bought_back = False  # its holder had GPUs out on sublet when it began, so it cannot be sublet again


@final
@mypyc_attr(serializable=True)
class Pool:
    """Owns one GPU type's leases and prices. Quantities are thousandths, and prices dollars per GPU-hour."""

    def __init__(
        self,
        index: int,
        name: str,
        gpus: int,
        factor: float,
        market: Market,
        reserves: list[float],
        term_reserves: list[float],
        tick_s: float,
        blocks: int,
        block_gpus: int,
    ) -> None:
        self.index: i64 = index
        self.name = name
        self.tick_s = tick_s
        self.total_milli = gpus * MILLI
        self.healthy_milli = self.total_milli
        self.cleared_healthy_milli = self.total_milli  # at the last auction; nodes may have failed since
        self.unsold_milli = self.total_milli
        self.price_factor = factor
        self.blocks = blocks  # pods of wholesale nodes: counted in the total, and healthy only while sold
        self.block_gpus = block_gpus  # in each of those
        self.blocks_sold = 0  # sold for the current window
        self.term_cap_milli = int((gpus - blocks * block_gpus) * market.term_share + 1e-9) * MILLI
        self.leased_milli = 0  # from the house
        self.reserves = vec[float]([price * factor for price in reserves])
        self.term_reserves = vec[float]([max(spot, term) * factor for spot, term in zip(reserves, term_reserves)])
        self.least_term_reserves = [price * factor for price in term_reserves]  # whatever the house does
        self.house_reserve = -1.0  # takes the place of the scenario's, once the house has set one
        self.deal_cap = float(market.deal_cap or max(DEAL_CAP_MULTIPLE * max(term_reserves + reserves), LEAST_DEAL_CAP))
        self.deal_cap *= factor
        self.posted_price = market.posted_price * factor
        self.price = self.reserves[0]
        self.term_price = self.term_reserves[0]
        self.recent_prices: tuple[float, ...] = ()
        self.leases: list[Lease] = []
        self.steps: list[Step] = []  # of the last spot auction
        self.awards: list[Award] = []
        self.supply_milli = 0  # in that auction, returns included
        self.sellers: list[int] = []  # the seats whose buy-backs are its last steps
        self.shares: tuple[float, ...] = ()  # each seat's quota
        self.node_room: tuple[int, ...] = ()  # thousandths free on each node; the cluster writes it
        self.node_sizes: tuple[int, ...] = ()  # likewise for their sizes

    def open_tick(self, tick: int) -> None:
        """Put the house's reserve in force."""
        if self.house_reserve >= 0.0:
            self.reserves[tick] = self.house_reserve
            self.term_reserves[tick] = max(self.house_reserve, self.least_term_reserves[tick])

    def allows_deal(self, seat: Seat, order: Order, price: float) -> bool:
        """Whether seats may trade at this price. Otherwise the order is refused."""
        if price > self.deal_cap:
            seat.refuse(order, "over_limit", f"a deal between seats in {self.name} is at most ${self.deal_cap:.2f}")
        return price <= self.deal_cap

    def term_supply(self) -> int:
        """What the house may still lease out."""
        block_milli = self.blocks_sold * self.block_gpus * MILLI
        return max(min(self.term_cap_milli + block_milli, self.healthy_milli) - self.leased_milli, 0)

    def set_price(self, price: float) -> None:
        """Publish the tick's spot price."""
        self.price = price
        self.recent_prices = (*self.recent_prices[1 - RECENT_TICKS :], price)

    def rent(self, price: float, milli: int) -> int:
        """Micro-dollars for one tick."""
        return rent_micros(price, milli, self.tick_s)

    def gpu_hours(self, milli: int) -> float:
        """Of so many thousandths of a GPU, held for one tick."""
        return milli * self.tick_s / (MILLI * HOUR_S)

    def sign(self, lease: Lease, tick: int) -> None:
        """Start a lease in this tick, and commit all its rent from the holder's budget."""
        if lease.landlord is not None:
            lease.bought_back = any(other.landlord is lease.holder for other in self.leases)
        self.leases.append(lease)
        lease.holder.leases += 1
        lease.holder.committed += self.rent(lease.price, lease.milli) * (lease.end_tick - tick)
        self._move(lease, lease.milli)

    def _move(self, lease: Lease, milli: int) -> None:
        lease.holder.holdings[self.index].term += milli
        if lease.landlord is None:
            self.leased_milli += milli
        else:
            lease.landlord.holdings[self.index].term -= milli

    def sellable(self, seat: Seat, first_tick: int, end_tick: int) -> int:
        """The least that a seat holds in any tick from `first_tick` to before `end_tick`, and has not bought back.

        Otherwise two seats could pass one GPU to and fro, and move any sum of money.
        """
        if seat.bankrupt:
            return 0
        held = 0
        endings: dict[int, int] = {}
        for lease in self.leases:
            counts = lease.landlord is seat or (lease.holder is seat and not lease.bought_back)
            if counts and lease.end_tick > first_tick:
                milli = lease.milli if lease.holder is seat else -lease.milli
                held += milli
                if lease.end_tick < end_tick:
                    endings[lease.end_tick] = endings.get(lease.end_tick, 0) + milli
        least = held
        for tick in sorted(endings):
            held -= endings[tick]
            least = min(least, held)
        return least

    def charge_leases(self, ledger: Ledger, tick: int) -> None:
        """Collect this tick's rent, used or idle, and end the leases that are up."""
        for lease in self.leases:
            rent = self.rent(lease.price, lease.milli)
            hours = self.gpu_hours(lease.milli)
            lease.holder.committed -= rent
            if lease.landlord is None:
                ledger.post(lease.holder.account, ledger.house, TERM, rent, self.name, hours)
            else:
                ledger.post(lease.holder.account, lease.landlord.account, RESALE, rent, self.name, hours)
            if lease.end_tick == tick + 1:
                self._move(lease, -lease.milli)
                lease.holder.leases -= 1
        self.leases = [lease for lease in self.leases if lease.end_tick > tick + 1]


def find_pool(pools: list[Pool], name: str | None, seat: Seat, order: Order) -> Pool | None:
    """The pool that an order names, or the first. Refuses the order if there is none of that name."""
    for pool in pools:
        if name is None or pool.name == name:
            return pool
    seat.refuse(order, "unknown_name", unknown("pool", name, [pool.name for pool in pools]))
    return None
