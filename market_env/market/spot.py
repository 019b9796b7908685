"""One pool's spot auction, with the GPUs that holders return to it."""

from mypy_extensions import mypyc_attr

from market_env.core.ledger import RESALE, SPOT, Ledger
from market_env.core.seat import Seat
from market_env.market.auction import Award, Step, Supply
from market_env.market.pool import Pool
from market_env.market.registry import Auctioneer
from market_env.orders import bid_for_capacity


@mypyc_attr(acyclic=True)
class Bid:
    """A step, and whose it is."""

    def __init__(self, seat: Seat, order: bid_for_capacity, pool: Pool, step: Step) -> None:
        self.seat = seat
        self.order = order
        self.pool = pool
        self.step = step


class Return:
    """Held GPUs on sale for one tick."""

    def __init__(self, seat: Seat, milli: int, ask: float) -> None:
        self.seat = seat
        self.milli = milli
        self.ask = ask
        self.sold = 0


def mean_price(awards: list[Award], steps: int, otherwise: float) -> float:
    """The mean price of the awards to the first `steps` steps."""
    milli, paid, lowest, highest = 0, 0.0, 1e18, 0.0
    for award in awards:
        if award.step < steps:
            milli += award.milli_gpus
            paid += award.milli_gpus * award.price
            lowest, highest = min(lowest, award.price), max(highest, award.price)
    # Clamped so that rounding cannot move the mean of equal prices.
    return min(max(paid / milli, lowest), highest) if milli else otherwise


def grant(bid: Bid, milli: int) -> None:
    """Give the bidder GPUs for this tick, tied to its job if it named one."""
    holding = bid.seat.holdings[bid.pool.index]
    holding.held += milli
    if bid.order.job is None:
        holding.untagged_spot += milli
    else:
        holding.won_jobs.append(bid.order.job)


def clear_spot(
    auctioneer: Auctioneer, pool: Pool, bids: list[Bid], returns: list[Return], house: Supply, ledger: Ledger
) -> None:
    """A return adds to the supply, with a bid to buy it back at the asking price. So any mechanism can clear it."""
    if len(returns) > 1:
        returns.sort(key=lambda item: item.ask)
    while True:
        steps = [bid.step for bid in bids] + [Step(item.seat.index, item.milli, item.ask) for item in returns]
        offered = house.milli_gpus + sum([item.milli for item in returns])
        awards = auctioneer.run(steps, house.with_quantity(offered) if returns else house)
        price = mean_price(awards, len(bids), house.reserve)
        if _highest_ask_sold(returns, awards, len(bids), house.milli_gpus) <= price:
            break
        returns.pop()  # some mechanisms can clear below an ask; that seller keeps its GPUs

    collected = 0
    pool.unsold_milli = house.milli_gpus
    for award in awards:
        if award.step < len(bids):
            bid, rent = bids[award.step], pool.rent(award.price, award.milli_gpus)
            grant(bid, award.milli_gpus)
            ledger.post(bid.seat.account, ledger.house, SPOT, rent, pool.name, pool.gpu_hours(award.milli_gpus))
            collected += rent
            pool.unsold_milli -= award.milli_gpus
    for item in returns:
        proceeds = min(pool.rent(price, item.sold), collected)
        collected -= proceeds
        item.seat.holdings[pool.index].held -= item.sold
        pool.unsold_milli += item.sold
        ledger.post(ledger.house, item.seat.account, RESALE, proceeds, pool.name, pool.gpu_hours(item.sold))
    pool.steps, pool.awards, pool.supply_milli = steps, awards, offered
    pool.set_price(price)


def _highest_ask_sold(returns: list[Return], awards: list[Award], bids: int, house_milli: int) -> float:
    """Set how much of each return is sold: the house's GPUs go first, then the lowest asks."""
    needed = -house_milli
    for award in awards:
        if award.step < bids:
            needed += award.milli_gpus
    highest = 0.0
    for item in returns:
        item.sold = max(min(item.milli, needed), 0)
        needed -= item.sold
        if item.sold:
            highest = item.ask
    return highest
