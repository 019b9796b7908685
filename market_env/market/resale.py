"""Trades between seats: offers and swaps. Each becomes a sublease, so the seller still owes its own rent."""

from mypy_extensions import mypyc_attr

from market_env.core.seat import Seat
from market_env.market.pool import MOST_LEASES, Lease, Pool, find_pool
from market_env.orders import Order, accept_offer, post_offer, propose_swap
from scenarios.errors import unknown
from scenarios.units import MICROS, MILLI, to_milli


@mypyc_attr(serializable=True)
class Offer:
    """What is left of one offer. A buyer holds it until `end_tick`."""

    def __init__(self, seller: Seat, pool: Pool, milli: int, price: float, end_tick: int, expiry_tick: int) -> None:
        self.seller = seller
        self.pool = pool
        self.milli = milli
        self.price = price
        self.end_tick = end_tick
        self.expiry_tick = expiry_tick


@mypyc_attr(serializable=True)
class Resale:
    """Owns the open offers."""

    def __init__(self, pools: list[Pool], seats: list[Seat], ticks: int) -> None:
        self.pools = pools
        self.seats = {seat.name: seat for seat in seats}
        self.ticks = ticks
        self.offers: dict[int, Offer] = {}
        self.posted = 0

    def post(self, seller: Seat, order: post_offer, tick: int) -> None:
        """A seat can offer only what it holds throughout and has not already offered."""
        pool = find_pool(self.pools, order.pool, seller, order)
        if pool is None or not pool.allows_deal(seller, order, order.price):
            return
        milli = to_milli(order.gpus)
        end_tick = min(tick + 1 + order.duration, self.ticks)
        spare = pool.sellable(seller, tick + 1, end_tick)
        offered_milli = [offer.milli for offer in self.offers.values() if offer.seller is seller and offer.pool is pool]
        spare -= sum(offered_milli)
        if len(offered_milli) >= MOST_LEASES:
            seller.refuse(order, "over_limit", f"a seat has at most {MOST_LEASES} open offers in a pool")
            return
        if milli > spare:
            seller.refuse(
                order,
                "not_held",
                f"you hold {max(spare, 0) / MILLI:g} unoffered GPUs over those ticks, not {order.gpus:g}",
            )
            return
        self.offers[self.posted] = Offer(
            seller=seller,
            pool=pool,
            milli=milli,
            price=order.price,
            end_tick=end_tick,
            expiry_tick=min(tick + 1 + order.expires_in, end_tick),
        )
        self.posted += 1

    def accept(self, buyer: Seat, order: accept_offer, tick: int) -> None:
        """Sublet all or part of an offer, from this tick."""
        offer = self.offers.get(order.offer)
        if offer is None or offer.milli == 0:
            buyer.refuse(order, "unknown_name", f"offer {order.offer} has expired, was taken or never existed")
            return
        milli = offer.milli if order.gpus is None else min(offer.milli, to_milli(order.gpus))
        lease = Lease(
            holder=buyer, landlord=offer.seller, milli=milli, price=offer.price, end_tick=offer.end_tick, job=None
        )
        if self._can_sublet(order, offer.pool, lease, offer.seller, tick):
            offer.pool.sign(lease, tick)
            offer.milli -= milli
            buyer.fill(order, milli, offer.price)
            offer.seller.parted_milli += milli
            offer.seller.tell("offer_taken", f"{buyer.name} took {milli / MILLI:g} GPUs of offer {order.offer}")

    def swap(self, proposer: Seat, order: propose_swap, tick: int) -> None:
        """Sublet from a holder, if what it gets meets its floor."""
        holder = self.seats.get(order.holder)
        if holder is None:
            proposer.refuse(order, "unknown_name", unknown("seat", order.holder, self.seats))
            return
        pool = find_pool(self.pools, order.pool, proposer, order)
        give_pool = find_pool(self.pools, order.give_pool, proposer, order)
        if pool is None or give_pool is None or not pool.allows_deal(proposer, order, order.price):
            return
        end_tick = min(tick + order.duration, self.ticks)
        give_milli = to_milli(order.give_gpus)
        lease = Lease(
            holder=proposer, landlord=holder, milli=to_milli(order.gpus), price=order.price, end_tick=end_tick, job=None
        )
        if give_milli and (give_pool is pool or give_milli > give_pool.sellable(proposer, tick, end_tick)):
            proposer.refuse(order, "not_held", "you can give only GPUs that you hold, of another pool")
        elif self._can_sublet(order, pool, lease, holder, tick):
            # GPUs given are valued at their reserve, which the proposer cannot push up.
            if order.price + order.give_gpus * give_pool.reserves[tick] / order.gpus < holder.swap_floor:
                proposer.refuse(order, "declined", f"{holder.name} declined")
                return
            pool.sign(lease, tick)
            proposer.fill(order, lease.milli, order.price)
            holder.parted_milli += lease.milli
            proposer.parted_milli += give_milli
            if give_milli:
                give_pool.sign(
                    Lease(holder=holder, landlord=proposer, milli=give_milli, price=0.0, end_tick=end_tick, job=None),
                    tick,
                )
            holder.tell("swapped", f"swapped {order.gpus:g} GPUs to {proposer.name}")

    def _can_sublet(self, order: Order, pool: Pool, lease: Lease, seller: Seat, tick: int) -> bool:
        buyer = lease.holder
        if seller is buyer:
            buyer.refuse(order, "self_trade", "you cannot trade with yourself")
        elif seller.organisation == buyer.organisation:
            buyer.refuse(order, "self_trade", "you cannot trade within your organisation")
        elif buyer.leases >= MOST_LEASES:
            buyer.refuse(order, "over_limit", f"a seat holds at most {MOST_LEASES} leases")
        elif lease.milli > pool.sellable(seller, tick, lease.end_tick):
            buyer.refuse(
                order, "not_held", f"{seller.name} does not hold those GPUs for that long, or bought them back"
            )
        elif pool.rent(lease.price, lease.milli) * (lease.end_tick - tick) > buyer.available():
            buyer.refuse(order, "over_budget", f"it costs more than your ${buyer.available() / MICROS:,.2f}")
        else:
            return True
        return False

    def expire(self, tick: int) -> None:
        """Drop the offers that cannot be accepted after this tick."""
        if self.offers:
            self.offers = {
                key: offer for key, offer in self.offers.items() if offer.expiry_tick > tick + 1 and offer.milli
            }
