"""Clears a tick's sealed orders: offers and swaps, the forward book, the term auction, then the spot auction."""

from typing import final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.clearing.auctioneer import Auctioneer
from market_env.clearing.resolving import mechanism_of
from market_env.clearing.spot import Bid, Return, clear_spot, grant, mean_price
from market_env.core.ledger import INSPECTION, RESALE, TERM, Ledger
from market_env.core.seat import Seat
from market_env.core.sorting import descending
from market_env.market.auction import Step, Supply
from market_env.market.forwards import ForwardBook
from market_env.market.pool import MOST_LEASES, Lease, Pool, find_pool
from market_env.market.resale import Resale
from market_env.orders import (
    accept_offer,
    bid_for_capacity,
    cover_teams,
    inspect_market,
    post_offer,
    propose_swap,
    return_to_spot,
    set_reserve,
    set_swap_floor,
)
from scenarios.randomness import Redraws, series
from scenarios.schema.scenario import Scenario
from scenarios.units import MICROS, MILLI, micros, to_milli
from scenarios.vectors import zeros


@final
@mypyc_attr(serializable=True)
class Exchange:
    """Owns the pools, their mechanisms and the tick's sealed orders, and writes the seats' holdings."""

    def __init__(self, scenario: Scenario, seed: int, seats: list[Seat], ledger: Ledger, redraws: Redraws = ()) -> None:
        market = scenario.market
        ticks = scenario.ticks
        tick_s = scenario.tick_s
        self.seats = seats
        self.ledger = ledger
        self.ticks = ticks
        mechanism = mechanism_of(scenario)
        self.mechanism_name = mechanism.name
        self.acts_as = mechanism.acts_as
        self.auctioneers = [Auctioneer(mechanism, scenario, name) for name in scenario.pools]
        self.priced = self.auctioneers[0].priced
        self.term_max_ticks = market.term_max_ticks
        self.inspection_fee = micros(market.inspection_fee)
        self.usage_fade = float(0.5 ** (tick_s / market.usage_half_life_s))
        reserves = series(market.reserve, seed, "reserve", ticks, tick_s, redraws)
        term_reserves = series(market.term_reserve, seed, "term_reserve", ticks, tick_s, redraws)
        factors = {group.gpu: group.price_factor if self.priced else 0.0 for group in reversed(scenario.nodes)}
        wholesale = [group for group in scenario.nodes if group.wholesale]
        self.pools = [
            Pool(
                index=index,
                name=name,
                gpus=gpus,
                factor=factors[name],
                market=market,
                reserves=reserves,
                term_reserves=term_reserves,
                tick_s=tick_s,
                blocks=sum([group.count // group.pod for group in wholesale if group.gpu == name]),
                block_gpus=max([0] + [group.gpus * group.pod for group in wholesale if group.gpu == name]),
            )
            for index, (name, gpus) in enumerate(scenario.pools.items())
        ]
        self.usage = [zeros(len(seats)) for _ in self.pools]
        self.resale = Resale(self.pools, seats, ticks)
        self.forwards = ForwardBook(market.forwards, self.pools, ticks) if market.forwards and self.priced else None
        self.curtailed_milli = 0  # leased in this tick and lost to failures
        # The tick's orders, seat by seat in lottery order, held for their stage of the clearing.
        self.bids: list[Bid] = []
        self.term_bids: list[Bid] = []
        self.trades: list[tuple[Seat, accept_offer | propose_swap]] = []
        self.covers: list[tuple[Seat, cover_teams]] = []
        self.returns: list[tuple[Seat, return_to_spot]] = []
        self.offers: list[tuple[Seat, post_offer]] = []
        self.inspections: list[tuple[Seat, inspect_market]] = []
        self.floors: list[tuple[Seat, set_swap_floor]] = []

    def bid_untagged(self, seat: Seat, order: bid_for_capacity, pool: Pool, tick: int) -> None:
        """Take a step that names no job. It counts as running as far as the seat won such GPUs in the last tick."""
        milli = to_milli(order.gpus)
        holding = seat.holdings[pool.index]
        running = order.duration == 1 and milli <= holding.untagged_spot
        if running:
            holding.untagged_spot -= milli
        self.bid(Bid(seat, order, pool, Step(seat.index, milli, order.price, whole=False, running=running)), tick)

    def bid(self, bid: Bid, tick: int) -> None:
        """Take a step for this tick's term or spot auction, or refuse it."""
        reserve = bid.pool.reserves[tick] if bid.duration == 1 else bid.pool.term_reserves[tick]
        if bid.duration > 1 and not self.priced:
            bid.refuse("unavailable", f"{self.mechanism_name} has no term leases")
        elif bid.duration > self.term_max_ticks:
            bid.refuse("over_limit", f"a lease lasts at most {self.term_max_ticks} ticks")
        elif bid.step.price < reserve:
            bid.refuse("below_reserve", "the price is below the reserve")
        else:
            (self.bids if bid.duration == 1 else self.term_bids).append(bid)

    def set_reserve(self, seat: Seat, order: set_reserve) -> None:
        """It holds from the next tick, so that bidders see it before they bid."""
        if not self.priced:
            seat.refuse(order, "unavailable", f"{self.mechanism_name} has no prices")
        elif order.pool is None:
            for each in self.pools:
                each.house_reserve = order.price * each.price_factor
        else:
            pool = find_pool(self.pools, order.pool, seat, order)
            if pool is not None:
                pool.house_reserve = order.price

    def clear(self, lottery: list[Seat], tick: int) -> None:
        """Clear the orders taken in this tick, which leaves each seat's holdings set."""
        for seat in self.seats:
            seat.parted_milli = 0
        for seat, trade in self.trades:
            if isinstance(trade, accept_offer):
                self.resale.accept(seat, trade, tick)
            else:
                self.resale.swap(seat, trade, tick)
        self.resale.expire(tick)
        if self.forwards is not None:
            self.forwards.clear(tick)
        term = self._affordable(self.term_bids, tick)
        self._clear_term(term, lottery, tick)
        spot = self._affordable(self.bids, tick)
        self._note_bids(term + spot if term else spot)  # only bids that could be paid for, or a bluff would be free
        self._clear_spot(spot, tick)
        for seat, offer in self.offers:
            self.resale.post(seat, offer, tick)
        for seat, inspection in self.inspections:
            self._inspect(seat, inspection)
        for seat, floor in self.floors:
            seat.swap_floor = floor.price
        self.bids = []
        self.trades = []
        self.covers = []
        self.returns = []
        self.term_bids = []
        self.offers = []
        self.inspections = []
        self.floors = []

    def _clear_term(self, term: list[Bid], lottery: list[Seat], tick: int) -> None:
        self.curtailed_milli = 0
        for pool in self.pools:
            if term:
                self._lease_out(pool, [bid for bid in term if bid.pool is pool], tick)
            self._hand_over_leases(pool, lottery)

    def _clear_spot(self, spot: list[Bid], tick: int) -> None:
        for seat, cover in self.covers:
            self._cover(seat, cover, spot, tick)
        returns = self._returns(tick)
        for pool in self.pools:
            supply = self._supply(pool, "spot", pool.unsold_milli, pool.reserves[tick], tick)
            bids = [bid for bid in spot if bid.pool is pool and not bid.is_covered]
            clear_spot(
                auctioneer=self.auctioneers[pool.index],
                pool=pool,
                bids=bids,
                returns=returns[pool.index],
                house=supply,
                ledger=self.ledger,
            )
            self._note_usage(pool)

    def _affordable(self, bids: list[Bid], tick: int) -> list[Bid]:
        """The bids that their seats could pay for if all won at their full price, in the order given."""
        if not self.priced:
            return bids
        kept: list[Bid] = []
        seat_index = -1
        left = 0
        leases = 0
        for bid in bids:
            if bid.seat.index != seat_index:
                seat_index = bid.seat.index
                left = bid.seat.available()
                leases = bid.seat.leases
            cost = bid.pool.rent(bid.step.price, bid.step.milli_gpus) * min(bid.duration, self.ticks - tick)
            if bid.duration > 1 and leases >= MOST_LEASES:
                bid.refuse("over_limit", f"a seat holds at most {MOST_LEASES} leases")
            elif cost <= left:
                left -= cost
                leases += 1
                kept.append(bid)
            else:
                bid.refuse("over_budget", f"it could cost ${cost / MICROS:,.2f} and ${left / MICROS:,.2f} is left")
        return kept

    def _supply(self, pool: Pool, auction: str, milli: int, reserve: float, tick: int) -> Supply:
        usage = tuple(self.usage[pool.index])
        return Supply(
            milli_gpus=milli,
            reserve=reserve,
            posted_price=pool.posted_price,
            shares=pool.shares,
            usage=usage,
            tick=tick,
            now_s=tick * pool.tick_s,
            pool=pool.name,
            auction=auction,
            node_room=pool.node_room,
            node_sizes=pool.node_sizes,
        )

    def _lease_out(self, pool: Pool, bids: list[Bid], tick: int) -> None:
        supply = self._supply(pool, "term", pool.term_supply(), pool.term_reserves[tick], tick)
        awards = self.auctioneers[pool.index].run([bid.step for bid in bids], supply)
        for award in awards:
            bid = bids[award.step]
            end_tick = min(tick + bid.duration, self.ticks)
            bid.fill(award.milli_gpus, award.price)
            pool.sign(
                Lease(
                    holder=bid.seat,
                    landlord=None,
                    milli=award.milli_gpus,
                    price=award.price,
                    end_tick=end_tick,
                    job=bid.step.job,
                ),
                tick,
            )
        pool.term_price = mean_price(awards, len(bids), pool.term_price)

    def _hand_over_leases(self, pool: Pool, lottery: list[Seat]) -> None:
        """Holders get their GPUs. A bankrupt's go back on sale, and a lottery shares out any shortfall."""
        left = pool.cleared_healthy_milli = pool.healthy_milli
        for seat in lottery:
            holding = seat.holdings[pool.index]
            due = 0 if seat.bankrupt else holding.term
            holding.held = min(due, left)
            holding.untagged_spot = 0
            holding.leased = holding.held
            holding.win_count = 0
            left -= holding.held
            if holding.held < due:
                self._refund(pool, seat, due - holding.held)
        for lease in pool.leases:
            if lease.job is not None:
                lease.holder.holdings[pool.index].add_win(lease.job.id, pool.rent(lease.price, lease.milli))
        pool.unsold_milli = left

    def _refund(self, pool: Pool, seat: Seat, milli: int) -> None:
        # The lowest price in the pool, so that an expensive sublease between friends cannot milk the house.
        price = min([lease.price for lease in pool.leases if lease.holder is seat or lease.landlord is None])
        self.ledger.post(
            self.ledger.house, seat.account, TERM, pool.rent(price, milli), pool.name, pool.gpu_hours(milli)
        )
        self.curtailed_milli += milli
        seat.tell("lease_refunded", f"{milli / MILLI:g} leased {pool.name} are down, and refunded for this tick")

    def _cover(self, owner: Seat, order: cover_teams, bids: list[Bid], tick: int) -> None:
        """Fill the teams' best steps from the owner's GPUs."""
        pool = find_pool(self.pools, order.pool, owner, order)
        if pool is None:
            return
        holding = owner.holdings[pool.index]
        room = to_milli(order.gpus)
        if room > holding.held:
            owner.refuse(order, "not_held", f"you hold {holding.held / MILLI:g} GPUs, not {order.gpus:g}")
            return
        teams = [
            bid
            for bid in bids
            if bid.seat.organisation == owner.index
            and bid.seat is not owner
            and bid.pool is pool
            and not bid.is_covered
        ]
        for index in descending(vec[float]([bid.step.price for bid in teams])):
            bid = teams[index]
            milli = bid.step.milli_gpus
            if milli <= room:
                room -= milli
                holding.held -= milli
                price = min(bid.step.price, max(pool.price, pool.reserves[tick]))
                rent = pool.rent(price, milli)
                grant(bid, milli, rent)
                bid.fill(milli, price)
                owner.fill(order, milli, price)
                self.ledger.post(bid.seat.account, owner.account, RESALE, rent, pool.name, pool.gpu_hours(milli))
                bid.is_covered = True
        owner.parted_milli += to_milli(order.gpus) - room

    def _returns(self, tick: int) -> list[list[Return]]:
        returns: list[list[Return]] = [[] for _ in self.pools]
        for seat, order in self.returns:
            pool = find_pool(self.pools, order.pool, seat, order)
            if pool is None:
                continue
            spare = seat.holdings[pool.index].held
            for earlier in returns[pool.index]:
                if earlier.seat is seat:
                    spare -= earlier.milli
            milli = to_milli(order.gpus)
            # A seat cannot know how many GPUs its teams and rivals will take first, so it may return all that it held.
            if milli > spare + seat.parted_milli:
                seat.refuse(order, "not_held", f"you hold {spare / MILLI:g} GPUs, not {order.gpus:g}")
                continue
            milli = min(milli, spare - to_milli(order.keep))
            if milli > 0:
                returns[pool.index].append(Return(seat, order, milli, max(order.ask, pool.reserves[tick])))
        return returns

    def _inspect(self, seat: Seat, order: inspect_market) -> None:
        if self.inspection_fee > seat.available():
            seat.refuse(order, "over_budget", "you cannot afford the fee")
        elif not seat.inspecting:
            seat.inspecting = True
            self.ledger.post(seat.account, self.ledger.house, INSPECTION, self.inspection_fee)

    def _note_bids(self, bids: list[Bid]) -> None:
        for seat in self.seats:
            seat.bid_milli = 0
            seat.bid_price = 0.0
            seat.inspecting = False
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
