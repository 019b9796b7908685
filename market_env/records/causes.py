"""What happened to each unfinished job in each tick, and why. Ticks that are alike share a row."""

import math
from bisect import bisect_right
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from market_env.core.seat import Seat
from market_env.engine.game import Game
from market_env.jobs.job import BLOCK_ENDED, COMPLETED, EPSILON_S, NODE_FAILED, Job
from market_env.market.auction import by_price
from market_env.market.pool import Pool
from market_env.orders import Order, bid_for_capacity, rent_cloud, schedule_job
from scenarios.units import HOUR_S, MICROS

CENT = 0.01
HIGHEST_BIDS_WIN = ("uniform", "pay_as_bid")  # for these, the bid that would have won can be read off the auction


class Cause(NamedTuple):
    """A row of the `causes` table. It holds from the start of `from_tick` to the start of `to_tick`."""

    job: str
    cause: str
    from_tick: int
    to_tick: int
    pool: str = ""
    bid: float | None = None  # dollars per GPU-hour, as is the next
    to_win: float | None = None
    lost_s: float = 0.0  # of work, when it was stopped
    done_s: float = 0.0  # at the end
    in_time: bool = True  # at the start, whether the jobs after it could still be on time
    detail: str = ""


class Before(NamedTuple):
    """A job as a tick opens."""

    job: Job
    parents_left: int
    preemptions: int
    wasted_gpu_s: float
    finish_s: float  # if it ran from now at its best speed


def open_jobs(game: Game) -> list[Before]:
    """Take it before the tick is played."""
    now_s = game.tick * game.tick_s
    restart_s = game.book.restart_s
    return [
        Before(job, job.parents_left, job.preemptions, job.wasted_gpu_s, now_s + job.needs_s(restart_s) - EPSILON_S)
        for jobs in game.book.open
        for job in jobs
    ]


class _Auction:
    """One pool's last spot auction, by the jobs that bid in it."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        won = {award.step: award.milli_gpus for award in pool.awards}
        order = by_price(pool.steps)
        self.prices = [pool.steps[index].price for index in order]
        self.filled_milli = list(accumulate(won.get(index, 0) for index in order))
        self.steps = {step.job.id: (step, index in won) for index, step in enumerate(pool.steps) if step.job}

    def to_win(self, milli: int) -> float | None:
        """The first whole cent above the winning bid that left too little room. None if no bid would do."""
        last = bisect_right(self.filled_milli, self.pool.supply_milli - milli)
        if milli > self.pool.supply_milli or last == len(self.prices):
            return None
        return round((math.floor(self.prices[last] / CENT + 1e-6) + 1) * CENT, 2)


class _SeatsTick:
    """One seat's orders and messages of the tick, by the job that they name."""

    def __init__(self, seat: Seat, orders: list[Order], available: int, tick_s: float) -> None:
        self.bids = {order.job: order for order in orders if isinstance(order, bid_for_capacity)}
        self.refusals = {
            order.job: (kind, text.partition(": ")[2])
            for order, kind, text in zip(seat.refused, seat.refusal_types, seat.refusals)
            if isinstance(order, bid_for_capacity | rent_cloud | schedule_job)
        }
        self.events = list(zip(seat.event_types, seat.events))
        bid_dollars = sum(
            order.gpus * order.price * order.duration for order in orders if isinstance(order, bid_for_capacity)
        )
        # What is left for each GPU-hour of a higher bid, if its other bids stay as they are.
        self.spare_per_hour = available / MICROS * HOUR_S / tick_s - bid_dollars

    def event(self, kind: str, job: Job) -> str:
        """What the seat was told of the job, after its name."""
        opening = f"{job.name} "
        told = [text for event_kind, text in self.events if event_kind == kind and text.startswith(opening)]
        return told[0].removeprefix(opening) if told else ""


class TickCauses:
    """Reads the causes off a game whose tick has just been played."""

    def __init__(self, game: Game, orders: list[list[Order]], available: list[int]) -> None:
        self.game = game
        self.tick = game.tick - 1
        self.auctions = [_Auction(pool) for pool in game.pools]
        this_ticks_runs = takewhile(lambda run: run[-1] > self.tick * game.tick_s, reversed(game.runner.runs))
        self.ran = {run[0] for run in this_ticks_runs}  # not those that got their GPUs just as the tick ended
        self.seats = [_SeatsTick(*of_seat, game.tick_s) for of_seat in zip(game.seats, orders, available)]

    def of(self, before: Before) -> list[Cause]:
        """The job's cause in this tick, and another if it was stopped."""
        job = before.job
        in_time = before.finish_s <= job.latest_finish_s
        common: dict[str, Any] = {"from_tick": self.tick, "to_tick": self.tick + 1, "done_s": job.done_s}
        causes = [Cause(job.name, in_time=in_time, **common, **self._what_happened(before))]
        if job.preemptions > before.preemptions:
            lost_s = (job.wasted_gpu_s - before.wasted_gpu_s) / job.plan.gpus
            why = self.seats[job.seat.index].event("job_stopped", job)
            stopped = Cause(job.name, "stopped", lost_s=lost_s, in_time=in_time, detail=why, **common)
            if why in (BLOCK_ENDED, NODE_FAILED):
                causes.append(stopped._replace(from_tick=self.tick + 1, to_tick=self.tick + 2))
            else:
                causes.insert(0, stopped)
        return causes

    def _what_happened(self, before: Before) -> dict[str, Any]:
        job = before.job
        seat = self.seats[job.seat.index]
        if job.name in self.ran or job.status == COMPLETED:
            return {"cause": "ran"}
        if before.parents_left:
            return {"cause": "waited_for_parent"}
        if seat.events and seat.event("no_room", job):
            return {"cause": "no_room"}
        for auction in self.auctions:
            step, won = auction.steps.get(job.index, (None, False))
            if step is not None and not won:
                return {"pool": auction.pool.name} | self._loss(auction, job, step.price, seat.spare_per_hour)
        if job.name in seat.refusals:
            kind, reason = seat.refusals[job.name]
            if kind == "below_reserve":
                return {"cause": kind, "bid": seat.bids[job.name].price}
            return {"cause": kind} if kind == "over_budget" else {"cause": "refused", "detail": reason}
        if before.finish_s > job.plan.deadline_s:
            return {"cause": "too_late"}
        if job.delayed_tick == self.tick:
            return {"cause": "held_back"}
        if job.name in seat.bids:
            return {"cause": "lost_lease", "bid": seat.bids[job.name].price}
        return {"cause": "not_bid_for"}

    def _loss(self, auction: _Auction, job: Job, bid: float, spare_per_hour: float) -> dict[str, Any]:
        exchange = self.game.exchange
        if not exchange.priced:
            return {"cause": "queued"}
        if job.milli > auction.pool.supply_milli:
            return {"cause": "did_not_fit"}
        to_win = auction.to_win(job.milli) if exchange.acts_as in HIGHEST_BIDS_WIN else None
        if to_win is None:
            return {"cause": "lost_auction", "bid": bid}
        if (to_win - bid) * job.plan.gpus > spare_per_hour:
            return {"cause": "could_not_afford", "bid": bid, "to_win": to_win}
        return {"cause": "outbid", "bid": bid, "to_win": to_win}
