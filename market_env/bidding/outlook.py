"""What prices a seat can expect, worked out from one view. It keeps no memory, so learners can be shown it too."""

import math
from typing import Final, final

from mypy_extensions import mypyc_attr

from market_env.bidding import mean_price
from market_env.views.market import View

# `benchmarks/flagship.py outlook` fits these to the spot prices of open_market, with blocks bought at random. Elsewhere
# recent prices correct the level.
LEVEL: Final = -0.47  # the log of a price over its pool's term reserve
# The sizes of a cosine and a sine in that log, for waves that repeat once, twice and three times a day.
DAY_WAVES: Final[list[tuple[float, float]]] = [(-0.67, -0.2), (-0.16, -0.11), (-0.12, -0.06)]
ELASTICITY: Final = 1.23  # a tenth more GPUs in every pool lowers prices by about this many tenths
GLUT: Final = 0.33  # times the square of the log supply: prices fall faster once the good work has been served
MIX_ELASTICITY: Final = 0.47  # as ELASTICITY, for a pool's share; it is small, since most jobs can change pool
SHOCK_IMPACT: Final = 0.43  # for each unit of log load
# These are chosen, not fitted.
SHOCK_LAG_HOURS: Final = 1.0  # the work that a shock brings is still there after it
MEMORY_HOURS: Final = 1.5  # in which the passing part of a surprise in the price fades to a third
LASTING_SHARE: Final = 0.15  # of a surprise, that stays all day; it is small, since expensive hours empty the budgets
USUAL_GROWTH: Final = 2.4  # a pool's usual GPUs over the cluster's own, if so many are for sale
SCARCEST: Final = -1.0  # the lowest log supply that the fit has seen
LEAST_PRICE: Final = 0.01


@final
@mypyc_attr(acyclic=True)
class Expectations:
    """The part of an `Outlook` that is the same for all seats that know of the same shocks. Its lists go by pool."""

    def __init__(self, view: View) -> None:
        self.gpus_now = [max(pool.present_gpus, 1.0) for pool in view.pools]
        self.all_gpus = sum(self.gpus_now, 0.0)
        self.house_gpus: list[float] = []
        self.usual_gpus: list[float] = []
        self.references: list[float] = []  # what a GPU is usually worth, which also weighs it in the whole supply
        for index, pool in enumerate(view.pools):
            house_gpus = max(pool.present_gpus - _wholesale_gpus_now(view, index), 1.0)
            self.house_gpus.append(house_gpus)
            self.usual_gpus.append(min(USUAL_GROWTH * house_gpus, max(pool.total_gpus, house_gpus)))
            self.references.append(max(pool.term_reserve, LEAST_PRICE))
        self.bid_gpus = 0.0  # by all seats, in the last tick
        for seat in view.seats:
            self.bid_gpus += seat.last_bid_gpus
        # The first `Outlook` works out the rest.
        self.usual_supply = 0.0
        self.shape_now = 0.0
        self.supply_changes: dict[int, float] = {}  # by open window, what its supply does to the first pool's price
        self.surprises = [0.0] * len(view.pools)  # log of the recent price over the expected one
        self.near: list[float] = []  # the price to expect in this tick


@mypyc_attr(acyclic=True)
class Outlook:
    """Prices follow the day, known shocks and the supply, and keep some of their recent surprise."""

    def __init__(self, view: View) -> None:
        memo = view.memo()
        shared: Expectations | None = memo.get("outlook")
        if shared is None:
            shared = Expectations(view)
        self.view = view
        self.tick_hours = view.tick_hours
        self.shared = shared
        self.gpus_now = shared.gpus_now
        self.house_gpus = shared.house_gpus
        self.usual_gpus = shared.usual_gpus
        self.references = shared.references
        self.surprises = shared.surprises
        self.near = shared.near
        if not self.near:
            self._work_out_prices()
            memo["outlook"] = shared

    def _work_out_prices(self) -> None:
        view = self.view
        self.shared.usual_supply = self.supply(self.usual_gpus)
        self.shared.shape_now = self.shape(view.tick)
        for index, pool in enumerate(view.pools):
            if pool.recent_prices:
                self.surprises[index] = self._surprise(index)
                self.near.append(max((pool.price + mean_price(pool)) / 2.0, LEAST_PRICE))
            else:
                self.near.append(self.price(index, view.tick, self.gpus_now))

    def _surprise(self, pool: int) -> float:
        """Blocks come and go as a window opens, so only the prices since then say anything. Few of them count less."""
        view = self.view
        prices = view.pools[pool].recent_prices
        ticks = len(prices)
        if view.forwards is not None:
            ticks = min(ticks, view.tick % view.forwards.window_ticks)
        if ticks == 0:
            return 0.0
        total = 0.0
        for position in range(len(prices) - ticks, len(prices)):
            total += prices[position]
        expected = self.price(pool, view.tick - (ticks + 1) / 2.0, self.gpus_now)
        return math.log(max(total / ticks, LEAST_PRICE) / expected) * math.sqrt(ticks / len(prices))

    def shape(self, tick: float) -> float:
        """The log of what the time of day and known shocks multiply prices by."""
        angle = tick * self.tick_hours * math.pi / 12.0
        shape = 0.0
        for index, (cosine, sine) in enumerate(DAY_WAVES):
            shape += cosine * math.cos((index + 1) * angle) + sine * math.sin((index + 1) * angle)
        lag_ticks = SHOCK_LAG_HOURS / self.tick_hours
        for shock in self.view.shocks:
            if shock.first_tick <= tick - lag_ticks / 2.0 < shock.end_tick + lag_ticks:
                shape += SHOCK_IMPACT * math.log(shock.load)
        return shape

    def supply(self, gpus: list[float]) -> float:
        """So many GPUs in each pool, as one figure."""
        total = 0.0
        for pool, reference in enumerate(self.references):
            total += reference * gpus[pool]
        return total

    def scarcity(self, pool: int, gpus: list[float]) -> float:
        """What a pool's price is multiplied by, with so many GPUs in each pool."""
        whole = math.log(self.supply(gpus) / self.shared.usual_supply)
        share = math.log(gpus[pool] / self.usual_gpus[pool]) - whole
        seen = max(whole, SCARCEST)
        return math.exp(-ELASTICITY * whole - GLUT * (seen * seen) - MIX_ELASTICITY * share)

    def at_usual_supply(self, pool: int, tick: float) -> float:
        """The price in that tick, before the supply and the reserve have their say."""
        return self.usual_price(pool, self.shape(tick), self.surprise_kept(tick))

    def surprise_kept(self, tick: float) -> float:
        """The share of today's surprise that is still there in that tick."""
        fading = math.exp(-max(tick - self.view.tick, 0.0) * self.tick_hours / MEMORY_HOURS)
        return LASTING_SHARE + (1.0 - LASTING_SHARE) * fading

    def usual_price(self, pool: int, shape: float, surprise_kept: float) -> float:
        """As `at_usual_supply`, from the two terms that all pools share."""
        return self.references[pool] * math.exp(LEVEL + shape + surprise_kept * self.surprises[pool])

    def floor(self, pool: int) -> float:
        """No price falls below this."""
        return max(self.view.pools[pool].reserve, LEAST_PRICE)

    def price(self, pool: int, tick: float, gpus: list[float]) -> float:
        """Dollars per GPU-hour in that tick, if the pools then have so many GPUs."""
        return max(self.at_usual_supply(pool, tick) * self.scarcity(pool, gpus), self.floor(pool))

    def _step_at(self, tick: float) -> int:
        """Which of the open windows holds that tick: -1 before the first, and the last one after them all."""
        book = self.view.forwards
        if book is None or not book.windows or tick < book.windows[0].first_tick:
            return -1
        last_step = len(book.windows) // len(self.gpus_now) - 1
        return min(int((tick - book.windows[0].first_tick) / book.window_ticks), last_step)

    def gpus_at(self, tick: float) -> list[float]:
        """By pool, with the blocks that have been bought for then. Past the last open window, they stay as in it."""
        book = self.view.forwards
        gpus = list(self.gpus_now)
        step = self._step_at(tick)
        if book is not None and step >= 0:
            per_pool = len(book.windows) // len(gpus)
            for pool in range(len(gpus)):
                window = book.windows[pool * per_pool + step]
                gpus[pool] = self.house_gpus[pool] + window.nodes_sold * window.block_gpus
        return gpus

    def change(self, seconds: float) -> float:
        """The first pool's price so far ahead, over today's."""
        tick = self.view.tick + seconds / self.view.rules.tick_s
        by_time = math.exp(self.shape(tick) - self.shared.shape_now)
        step = self._step_at(tick)
        if step < 0:
            return by_time
        by_supply = self.shared.supply_changes.get(step)
        if by_supply is None:
            by_supply = self.scarcity(0, self.gpus_at(tick)) / self.scarcity(0, self.gpus_now)
            self.shared.supply_changes[step] = by_supply
        return by_time * by_supply


def _wholesale_gpus_now(view: View, pool: int) -> float:
    book = view.forwards
    return 0.0 if book is None else float(book.nodes_sold[pool] * view.pools[pool].block_gpus)
