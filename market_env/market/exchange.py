"""Clears a tick's sealed orders: offers and swaps, then the term auction, then the spot auction."""

from mypy_extensions import mypyc_attr

from market_env.core.ledger import INSPECTION, RESALE, TERM, Ledger, micros
from market_env.core.seat import Seat
from market_env.jobs.book import JobBook
from market_env.market.auction import Mechanism, Step, Supply, to_milli
from market_env.market.mechanisms import MECHANISMS, UNPRICED
from market_env.market.pool import Lease, Pool, find_pool
from market_env.market.resale import Resale
from market_env.market.spot import Bid, Return, clear_spot, grant, mean_price, run_auction
from market_env.orders import (
    Order,
    accept_offer,
    bid_for_capacity,
    cover_teams,
    inspect_market,
    post_offer,
    propose_swap,
    return_to_spot,
    set_swap_floor,
)
from scenarios.luck import series
from scenarios.schema.scenario import Scenario


@mypyc_attr(serializable=True)
class Exchange:
    def __init__(
        self, scenario: Scenario, seed: int, seats: list[Seat], ledger: Ledger, mechanism: Mechanism | None
    ) -> None:
        market, ticks, tick_s = scenario.market, scenario.ticks, scenario.tick_s
        self.seats = seats
        self.ledger = ledger
        self.ticks = ticks
        self.own_mechanism = mechanism
        self.mechanism_name: str = market.mechanism if mechanism is None else "custom"
        self.priced = self.mechanism_name not in UNPRICED
        self.term_max_ticks = market.term_max_ticks
        self.inspection_fee = micros(market.inspection_fee)
        self.shares: tuple[float, ...] = ()  # each seat's quota
        self.usage_fade = float(0.5 ** (tick_s / market.usage_half_life_s))
        reserves = series(market.reserve, seed, "reserve", ticks, tick_s)
        term_reserves = series(market.term_reserve, seed, "term_reserve", ticks, tick_s)
        factors = {group.gpu: group.price_factor if self.priced else 0.0 for group in reversed(scenario.nodes)}
        self.pools = [
            Pool(index, name, gpus, factors[name], market, reserves, term_reserves, tick_s)
            for index, (name, gpus) in enumerate(scenario.pools.items())
        ]
        self.usage = [[0.0] * len(seats) for _ in self.pools]
        self.resale = Resale(self.pools, seats, ticks)
        self.curtailed_milli = 0  # leased in this tick and lost to failures

    def clear(self, orders: list[tuple[Seat, Order]], lottery: list[Seat], jobs: JobBook, tick: int) -> None:
        """`orders` come seat by seat, in lottery order."""
        mechanism = self.own_mechanism or MECHANISMS[self.mechanism_name]
        bids: list[Bid] = []
        later: list[tuple[Seat, Order]] = []
        for seat, order in orders:
            if isinstance(order, bid_for_capacity):
                self._add_bid(bids, seat, order, jobs, tick)
            elif isinstance(order, accept_offer):
                self.resale.accept(seat, order, tick)
            elif isinstance(order, propose_swap):
                self.resale.swap(seat, order, tick)
            else:
                later.append((seat, order))
        self._note_bids(bids)
        self.resale.expire(tick)

        term = self._affordable([bid for bid in bids if bid.order.duration > 1], tick)
        self.curtailed_milli = 0
        for pool in self.pools:
            if term:
                self._clear_term(mechanism, pool, [bid for bid in term if bid.pool is pool], tick)
            self._hand_over_leases(pool, lottery)

        spot = self._affordable([bid for bid in bids if bid.order.duration == 1], tick)
        for seat, order in later:
            if isinstance(order, cover_teams):
                spot = self._cover(seat, order, spot, tick)
        returns = self._returns(later, tick)
        for pool in self.pools:
            supply = self._supply(pool, pool.unsold_milli, pool.reserves[tick])
            clear_spot(
                mechanism, pool, [bid for bid in spot if bid.pool is pool], returns[pool.index], supply, self.ledger
            )
            self._note_usage(pool)
        for seat, order in later:
            if isinstance(order, post_offer):
                self.resale.post(seat, order, tick)
            elif isinstance(order, inspect_market):
                self._inspect(seat, order)
            elif isinstance(order, set_swap_floor):
                seat.swap_floor = order.price

    def _add_bid(self, bids: list[Bid], seat: Seat, order: bid_for_capacity, jobs: JobBook, tick: int) -> None:
        milli = to_milli(order.gpus)
        if order.job is None:
            pool = find_pool(self.pools, order.pool, seat, order)
            if pool is None:
                return
            holding = seat.holdings[pool.index]
            running = order.duration == 1 and milli <= holding.untagged_spot
            if running:
                holding.untagged_spot -= milli
        else:
            job = jobs.ready_job(seat, order.job, order)
            pool = None if job is None else jobs.pool_for(job, order.pool, self.pools, order)
            if job is None or pool is None:
                return
            if milli != job.milli or job.bid_tick == tick:
                seat.refuse(order, f"{job.name} takes one step a tick, for its gang of {job.plan.gpus:g}")
                return
            job.bid_tick = tick
            running = job.pool == pool.index
        reserve = pool.reserves[tick] if order.duration == 1 else pool.term_reserves[tick]
        if order.duration > 1 and not self.priced:
            seat.refuse(order, f"{self.mechanism_name} has no term leases")
        elif order.duration > self.term_max_ticks:
            seat.refuse(order, f"a lease lasts at most {self.term_max_ticks} ticks")
        elif order.price < reserve:
            seat.refuse(order, "the price is below the reserve")
        else:
            bids.append(Bid(seat, order, pool, Step(seat.index, milli, order.price, order.job is not None, running)))

    def _affordable(self, bids: list[Bid], tick: int) -> list[Bid]:
        """The bids that their seats could pay for if all won at their full price, in the order given."""
        if not self.priced:
            return bids
        kept: list[Bid] = []
        seat_index, left = -1, 0
        for bid in bids:
            if bid.seat.index != seat_index:
                seat_index, left = bid.seat.index, bid.seat.available()
            cost = bid.pool.rent(bid.step.price, bid.step.milli_gpus) * min(bid.order.duration, self.ticks - tick)
            if cost <= left:
                left -= cost
                kept.append(bid)
            else:
                bid.seat.refuse(bid.order, f"it could cost ${cost / 1e6:,.2f} and ${left / 1e6:,.2f} is left")
        return kept

    def _supply(self, pool: Pool, milli: int, reserve: float) -> Supply:
        return Supply(milli, reserve, pool.posted_price, self.shares, tuple(self.usage[pool.index]))

    def _clear_term(self, mechanism: Mechanism, pool: Pool, bids: list[Bid], tick: int) -> None:
        supply = self._supply(pool, pool.term_supply(), pool.term_reserves[tick])
        awards = run_auction(mechanism, [bid.step for bid in bids], supply)
        for award in awards:
            bid = bids[award.step]
            end_tick = min(tick + bid.order.duration, self.ticks)
            pool.sign(Lease(bid.seat, None, award.milli_gpus, award.price, end_tick, bid.order.job), tick)
        pool.term_price = mean_price(awards, len(bids), pool.term_price)

    def _hand_over_leases(self, pool: Pool, lottery: list[Seat]) -> None:
        """Holders get their GPUs. A bankrupt's go back on sale, and a lottery shares out any shortfall."""
        left = pool.cleared_healthy_milli = pool.healthy_milli
        for seat in lottery:
            holding = seat.holdings[pool.index]
            due = 0 if seat.bankrupt else holding.term
            holding.held, holding.untagged_spot = min(due, left), 0
            holding.won_jobs.clear()
            left -= holding.held
            if holding.held < due:
                self._refund(pool, seat, due - holding.held)
        for lease in pool.leases:
            if lease.job is not None:
                lease.holder.holdings[pool.index].won_jobs.append(lease.job)
        pool.unsold_milli = left

    def _refund(self, pool: Pool, seat: Seat, milli: int) -> None:
        # The lowest price in the pool, so that a dear sublease between friends cannot milk the house.
        price = min([lease.price for lease in pool.leases if lease.holder is seat or lease.landlord is None])
        self.ledger.post(
            self.ledger.house, seat.account, TERM, pool.rent(price, milli), pool.name, pool.gpu_hours(milli)
        )
        self.curtailed_milli += milli
        seat.events.append(f"{milli / 1000:g} leased {pool.name} are down, and refunded for this tick")

    def _cover(self, owner: Seat, order: cover_teams, bids: list[Bid], tick: int) -> list[Bid]:
        """Fill the teams' best steps from the owner's GPUs, and return the steps that are left."""
        pool = find_pool(self.pools, order.pool, owner, order)
        if pool is None:
            return bids
        holding, room = owner.holdings[pool.index], to_milli(order.gpus)
        if room > holding.held:
            owner.refuse(order, f"you hold {holding.held / 1000:g} GPUs, not {order.gpus:g}")
            return bids
        covered: list[Bid] = []
        for bid in sorted([b for b in bids if b.pool is pool and b.seat in owner.teams], key=lambda b: -b.step.price):
            milli = bid.step.milli_gpus
            if milli <= room:
                room -= milli
                holding.held -= milli
                grant(bid, milli)
                rent = pool.rent(min(bid.step.price, max(pool.price, pool.reserves[tick])), milli)
                self.ledger.post(bid.seat.account, owner.account, RESALE, rent, pool.name, pool.gpu_hours(milli))
                covered.append(bid)
        owner.covered_milli += to_milli(order.gpus) - room
        return [bid for bid in bids if bid not in covered]

    def _returns(self, orders: list[tuple[Seat, Order]], tick: int) -> list[list[Return]]:
        returns: list[list[Return]] = [[] for _ in self.pools]
        for seat, order in orders:
            if not isinstance(order, return_to_spot):
                continue
            pool = find_pool(self.pools, order.pool, seat, order)
            if pool is None:
                continue
            spare = seat.holdings[pool.index].held
            for earlier in returns[pool.index]:
                if earlier.seat is seat:
                    spare -= earlier.milli
            milli = to_milli(order.gpus)
            # An owner cannot know how many GPUs its teams will take, so it may return all that it held.
            if milli > spare + seat.covered_milli:
                seat.refuse(order, f"you hold {spare / 1000:g} GPUs, not {order.gpus:g}")
            elif spare > 0:
                returns[pool.index].append(Return(seat, min(milli, spare), max(order.ask, pool.reserves[tick])))
        return returns

    def _inspect(self, seat: Seat, order: inspect_market) -> None:
        if self.inspection_fee > seat.available():
            seat.refuse(order, "you cannot afford the fee")
        elif not seat.inspecting:
            seat.inspecting = True
            self.ledger.post(seat.account, self.ledger.house, INSPECTION, self.inspection_fee)

    def _note_bids(self, bids: list[Bid]) -> None:
        for seat in self.seats:
            seat.bid_milli, seat.bid_price, seat.covered_milli, seat.inspecting = 0, 0.0, 0, False
            seat.eagerness *= 0.75
        for bid in bids:
            seat = bid.seat
            seat.bid_milli += bid.step.milli_gpus
            seat.bid_price += (bid.step.price - seat.bid_price) * bid.step.milli_gpus / seat.bid_milli
        for seat in self.seats:
            seat.eagerness += 0.25 * min(seat.bid_price / max(self.pools[0].price, 1.0), 6.0)

    def _note_usage(self, pool: Pool) -> None:
        usage = self.usage[pool.index]
        for seat in self.seats:
            hours = pool.gpu_hours(seat.holdings[pool.index].held)
            usage[seat.index] = usage[seat.index] * self.usage_fade + hours
            seat.gpu_hours += hours
