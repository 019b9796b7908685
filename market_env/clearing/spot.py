"""One pool's spot auction, with the GPUs that holders return to it."""

from typing import final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.clearing.auctioneer import Auctioneer
from market_env.core.ledger import RESALE, SPOT, Ledger
from market_env.core.seat import Seat
from market_env.core.sorting import descending
from market_env.market.auction import Award, Step, Supply
from market_env.market.pool import Pool
from market_env.orders import bid_for_capacity, return_to_spot
from scenarios.units import MICROS, MILLI


@final
@mypyc_attr(acyclic=True)
class Bid:
    """A step, and whose it is. A row of a `BidTable` has no order."""

    def __init__(self, seat: Seat, order: bid_for_capacity | None, pool: Pool, step: Step) -> None:
        self.seat = seat
        self.order = order
        self.pool = pool
        self.step = step
        self.duration = 1 if order is None else order.duration
        self.is_covered = False  # by its budget owner, so it stays out of the auction

    def refuse(self, kind: str, reason: str) -> None:
        """The reason appears in its seat's next view."""
        self.seat.refuse(self.order or bid_for_capacity(self.step.milli_gpus / MILLI, self.step.price), kind, reason)

    def fill(self, milli: int, price: float) -> None:
        """Note what it has won, for a record."""
        if self.order is not None:
            self.seat.fill(self.order, milli, price)


class Return:
    """Held GPUs on sale for one tick."""

    def __init__(self, seat: Seat, order: return_to_spot, milli: int, ask: float) -> None:
        self.seat = seat
        self.order = order
        self.milli = milli
        self.ask = ask
        self.sold = 0
        self.proceeds = 0  # micro-dollars


def mean_price(awards: list[Award], steps: int, otherwise: float) -> float:
    """The mean price of the awards to the first `steps` steps."""
    milli = 0
    paid = 0.0
    lowest = 1e18
    highest = 0.0
    for award in awards:
        if award.step < steps:
            milli += award.milli_gpus
            paid += award.milli_gpus * award.price
            lowest = min(lowest, award.price)
            highest = max(highest, award.price)
    # Clamped so that rounding cannot move the mean of equal prices.
    return min(max(paid / milli, lowest), highest) if milli else otherwise


def grant(bid: Bid, milli: int, rent: int) -> None:
    """Give the bidder GPUs for this tick, tied to its job if it named one."""
    holding = bid.seat.holdings[bid.pool.index]
    holding.held += milli
    ticket = bid.step.job
    if ticket is None:
        holding.untagged_spot += milli
    else:
        holding.add_win(ticket.id, rent)


def clear_spot(
    auctioneer: Auctioneer, pool: Pool, bids: list[Bid], returns: list[Return], house: Supply, ledger: Ledger
) -> None:
    """A return adds to the supply, with a bid to buy it back at the asking price. So any mechanism can clear it."""
    if len(returns) > 1:
        returns.sort(key=lambda item: item.ask)
    while True:
        steps, supply = _with_returns([bid.step for bid in bids], returns, house)
        awards = auctioneer.run(steps, supply)
        if not returns or _sell(returns, [won for won in awards if won.step < len(bids)], house.milli_gpus, pool):
            break
        returns.pop()  # some mechanisms can clear below an ask; that seller keeps its GPUs
    collected, highest = 0, house.reserve
    pool.unsold_milli = house.milli_gpus
    for award in awards:
        highest = max(highest, award.price)
        if award.step < len(bids):
            bid = bids[award.step]
            rent = pool.rent(award.price, award.milli_gpus)
            grant(bid, award.milli_gpus, rent)
            bid.fill(award.milli_gpus, award.price)
            ledger.post(bid.seat.account, ledger.house, SPOT, rent, pool.name, pool.gpu_hours(award.milli_gpus))
            collected += rent
            pool.unsold_milli -= award.milli_gpus
    for item in returns:
        proceeds = min(item.proceeds, collected)
        collected -= proceeds
        item.seat.holdings[pool.index].held -= item.sold
        pool.unsold_milli += item.sold
        if item.sold:
            item.seat.fill(item.order, item.sold, proceeds / MICROS / pool.gpu_hours(item.sold))
        ledger.post(ledger.house, item.seat.account, RESALE, proceeds, pool.name, pool.gpu_hours(item.sold))
    pool.steps = steps
    pool.awards = awards
    pool.supply_milli = supply.milli_gpus
    pool.sellers = [item.seat.index for item in returns]
    pool.set_price(highest if auctioneer.one_price else mean_price(awards, len(bids), house.reserve))


def _with_returns(steps: list[Step], returns: list[Return], house: Supply) -> tuple[list[Step], Supply]:
    """Nobody pays for a buy-back, so each bids as a seat of its own and lends no weight to its owner's other steps."""
    if not returns:
        return steps, house
    first = len(house.shares)
    offered = house.milli_gpus
    for position, item in enumerate(returns):
        steps.append(Step(first + position, item.milli, item.ask))
        offered += item.milli
    return steps, house.with_quantity(offered, len(returns))


def _sell(returns: list[Return], awards: list[Award], house_milli: int, pool: Pool) -> bool:
    """Set what each return sells and earns, and say whether every ask is met.

    The house's GPUs go to those who pay most, then the lowest asks. So a seller that buys its own gets back at most
    what it paid.
    """
    for item in returns:
        item.sold, item.proceeds = 0, 0
    position = 0
    for index in descending(vec[float]([award.price for award in awards])):
        award = awards[index]
        from_house = min(award.milli_gpus, house_milli)
        house_milli -= from_house
        left = award.milli_gpus - from_house
        while left:
            item = returns[position]
            if award.price < item.ask:
                return False
            part = min(left, item.milli - item.sold)
            item.sold += part
            item.proceeds += pool.rent(award.price, part)
            left -= part
            if item.sold == item.milli:
                position += 1
    return True
