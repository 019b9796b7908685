"""What prices a seat can expect, worked out from one view. It keeps no memory, so learners can be shown it too."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding import mean_price
from market_env.views.market import View

# Near the fit that `benchmarks/flagship.py prices` makes to the log spot price of open_market, which itself moves with
# them. Elsewhere recent prices correct the level.
LEVEL: Final = -0.62  # over the term reserve
DAY_COS: Final = -0.66
DAY_SIN: Final = -0.03
HALF_DAY_COS: Final = -0.12
HALF_DAY_SIN: Final = -0.08
ELASTICITY: Final = 0.95  # a tenth more GPUs lowers the price by about this many tenths
SHOCK_IMPACT: Final = 0.48  # for each unit of log load
SHOCK_LAG_HOURS: Final = 1.0  # the work that a shock brings is still there after it
MEMORY_HOURS: Final = 2.0  # in which the passing part of a surprise in the price fades to a third
LASTING_SHARE: Final = 0.3  # of a surprise, that stays all day
USUAL_WHOLESALE_SHARE: Final = 0.35  # of the wholesale GPUs, that are there on average
LEAST_PRICE: Final = 0.01


@mypyc_attr(acyclic=True)
class Outlook:
    """Prices follow the day, known shocks and the supply, and keep some of their recent surprise."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.tick_hours = view.tick_hours
        self.house_gpus: list[float] = []  # by pool, as are the next three
        self.usual_gpus: list[float] = []
        self.surprises: list[float] = []  # log of the recent price over the expected one
        self.near: list[float] = []  # the price to expect in this tick
        for index, pool in enumerate(view.pools):
            house_gpus = max(pool.present_gpus - _wholesale_gpus_now(view, index), 1.0)
            self.house_gpus.append(house_gpus)
            self.usual_gpus.append(house_gpus + USUAL_WHOLESALE_SHARE * (pool.total_gpus - house_gpus))
            self.surprises.append(0.0)
            recent = pool.recent_prices
            if recent:
                expected = self._unbounded(index, view.tick - len(recent) / 2.0, pool.present_gpus)
                self.surprises[index] = math.log(max(mean_price(pool), LEAST_PRICE) / expected)
                self.near.append(max((pool.price + mean_price(pool)) / 2.0, LEAST_PRICE))
            else:
                self.near.append(self.price(index, view.tick, pool.present_gpus))

    def shape(self, tick: float) -> float:
        """The log of what the time of day and known shocks multiply prices by."""
        angle = tick * self.tick_hours * math.pi / 12.0
        shape = DAY_COS * math.cos(angle) + DAY_SIN * math.sin(angle)
        shape += HALF_DAY_COS * math.cos(2.0 * angle) + HALF_DAY_SIN * math.sin(2.0 * angle)
        lag_ticks = SHOCK_LAG_HOURS / self.tick_hours
        for shock in self.view.shocks:
            if shock.first_tick <= tick - lag_ticks / 2.0 < shock.end_tick + lag_ticks:
                shape += SHOCK_IMPACT * math.log(shock.load)
        return shape

    def _unbounded(self, pool: int, tick: float, gpus: float) -> float:
        fading = math.exp(-max(tick - self.view.tick, 0.0) * self.tick_hours / MEMORY_HOURS)
        kept = LASTING_SHARE + (1.0 - LASTING_SHARE) * fading
        supply = ELASTICITY * math.log(max(gpus, 1.0) / self.usual_gpus[pool])
        reference = max(self.view.pools[pool].term_reserve, LEAST_PRICE)
        return reference * math.exp(LEVEL + self.shape(tick) + kept * self.surprises[pool] - supply)

    def price(self, pool: int, tick: float, gpus: float) -> float:
        """Dollars per GPU-hour in that tick, if the pool then has so many GPUs."""
        return max(self._unbounded(pool, tick, gpus), max(self.view.pools[pool].reserve, LEAST_PRICE))

    def change(self, seconds: float) -> float:
        """The first pool's price so far ahead, over today's, with the blocks that have been bought for then."""
        view = self.view
        tick = view.tick + seconds / view.rules.tick_s
        gpus_now = gpus = max(view.pools[0].present_gpus, 1.0)
        if view.forwards is not None:
            for window in view.forwards.windows:
                if window.first_tick > tick or window.pool != view.pools[0].name:
                    break
                gpus = self.house_gpus[0] + window.nodes_sold * window.block_gpus
        return math.exp(self.shape(tick) - self.shape(view.tick) - ELASTICITY * math.log(gpus / gpus_now))


def _wholesale_gpus_now(view: View, pool: int) -> float:
    book = view.forwards
    return 0.0 if book is None else float(book.nodes_sold[pool] * view.pools[pool].block_gpus)
