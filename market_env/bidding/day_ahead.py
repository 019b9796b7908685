"""The rest of a flagship day as one lab can expect it: prices, arrivals, and the shadow price of its budget."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.bidding.outlook import SHOCK_IMPACT
from market_env.bidding.workflows import JobBid, money_left
from market_env.views.market import View
from scenarios.units import HOUR_S

TICKS: Final = 96
TICK_S: Final = 900.0
# The H100's usual price, as (tick, dollars per GPU-hour). It jumps where the brokers' blocks begin and end.
USUAL_PRICES: Final[list[tuple[int, float]]] = [
    (0, 1.5), (7, 1.8), (15, 3.0), (16, 1.7), (17, 2.3), (23, 2.7), (24, 2.25), (29, 2.6), (32, 2.15), (35, 2.3),
    (48, 2.4), (63, 2.4), (64, 2.9), (71, 2.4), (79, 2.0), (80, 2.9), (84, 2.7), (88, 2.0), (92, 1.0), (95, 1.0),
]  # fmt: skip
NOTICE_TICKS: Final = 8  # within which a lab knows its work and any shock
UNKNOWN_LOAD: Final = 1.15  # past that, for the shocks that it cannot see yet
FADING: Final = 0.93  # of the passing part of a surprise in the price, in each tick
MEDIAN_WORTH: Final = 7.8  # dollars for a GPU-hour of work, with the penalty that it avoids
WORTH_SHAPE: Final = 3.4  # of the log-logistic distribution of that worth
CUTOFF_SHAPE: Final = 8.0  # how sharply known work is dropped as its worth falls under its cost
LEAST_SHADOW: Final = 0.8
MOST_SHADOW: Final = 8.0
HALVINGS: Final = 7


def fits_the_flagship(view: View) -> bool:
    """Whether the seat is a tenant without a service, in a market like the one that these figures are from."""
    rules = view.rules
    is_such_a_day = rules.ticks == TICKS and rules.tick_s == TICK_S and rules.acts_as == "uniform"
    return is_such_a_day and len(view.pools) == 2 and view.forwards is not None and view.service is None


def _usual_log_prices() -> list[float]:
    logs: list[float] = []
    for (first, first_price), (last, last_price) in zip(USUAL_PRICES, USUAL_PRICES[1:]):
        for tick in range(first, last):
            logs.append(math.log(first_price + (last_price - first_price) * (tick - first) / (last - first)))
    return [*logs, math.log(USUAL_PRICES[-1][1])]


USUAL_LOG_PRICES: Final[list[float]] = _usual_log_prices()


def _arriving_gpu_hours(tick: int) -> float:
    """For one lab. Work that could not end by midnight does not arrive."""
    return 2.5 * 1.35 * (1.0 + 0.45 * math.cos((tick - 44) * math.pi / 48.0)) * min((TICKS - tick) / 14.0, 1.0)


def _shock_load(view: View, tick: int, lag: int, lingering: int) -> float:
    """Of a known shock that is felt in that tick, or 0."""
    for shock in view.shocks:
        if shock.first_tick + lag <= tick < shock.end_tick + lingering:
            return shock.load
    return 0.0


@mypyc_attr(serializable=True)
class DayAhead:
    """Remembers how far the day's prices have been from the usual ones."""

    def __init__(self) -> None:
        self.surprises = 0.0  # summed over the ticks so far
        self.log_prices: list[float] = []  # of the first pool, from this tick to the last

    def update(self, view: View, price_now: float) -> None:
        """Once in each tick."""
        usual: list[float] = []
        for tick in range(view.tick, TICKS):
            unseen_shocks = 0.05 if tick > view.tick + NOTICE_TICKS + 4 else 0.0
            load = _shock_load(view, tick, 2, 6) or 1.0
            usual.append(USUAL_LOG_PRICES[tick] + unseen_shocks + SHOCK_IMPACT * math.log(load))
        surprise = math.log(price_now) - usual[0]
        self.surprises += surprise
        lasting = 0.5 * self.surprises / (view.tick + 12.0)
        passing = surprise - lasting
        self.log_prices = []
        for log_price in usual:
            self.log_prices.append(max(log_price + lasting + passing, 0.0))
            passing *= FADING

    def mean_log_price(self, ticks: int) -> float:
        """Over so many ticks from now."""
        ticks = min(max(ticks, 1), len(self.log_prices))
        total = 0.0
        for ahead in range(ticks):
            total += self.log_prices[ahead]
        return total / ticks

    def shadow_price(self, view: View, bids: list[JobBid], caution: float) -> float:
        """At which known, announced and expected work would just use up the money, by bisection."""
        known = _known_work(view, bids)
        prices = [math.exp(log_price) for log_price in self.log_prices]
        price_soon = sum(prices[:14], 0.0) / len(prices[:14])
        coming: list[tuple[float, float]] = []  # GPU-hours, and the price when they will run
        for tick in range(view.tick + NOTICE_TICKS + 1, TICKS):
            load = _shock_load(view, tick, 0, 0) or UNKNOWN_LOAD
            coming.append((load * _arriving_gpu_hours(tick), prices[min(tick + 5, TICKS - 1) - view.tick]))
        money = money_left(view)
        low, high = LEAST_SHADOW, MOST_SHADOW
        for _ in range(HALVINGS):
            shadow = math.sqrt(low * high)
            dollars = 0.0
            for value, gpu_hours in known:
                cost = price_soon * gpu_hours
                dollars += cost / (1.0 + math.pow(shadow * cost / max(value, 1e-6), CUTOFF_SHAPE))
            for gpu_hours, price in coming:
                dollars += gpu_hours * price / (1.0 + math.pow(shadow * price / MEDIAN_WORTH, WORTH_SHAPE))
            if caution * dollars > money:
                low = shadow
            else:
                high = shadow
        return math.sqrt(low * high)


def _known_work(view: View, bids: list[JobBid]) -> list[tuple[float, float]]:
    """The dollars at stake and the GPU-hours of each open workflow, and of each that has been announced."""
    open_work = {bid.workflow.number: (bid.workflow.value, bid.workflow.gpu_hours) for bid in bids}
    announced: dict[str, tuple[float, float]] = {}
    for job in view.announced:
        workflow = job.name.rpartition(".")[0]
        value, gpu_hours = announced.get(workflow, (0.0, 0.0))
        value += (1.0 + view.rules.miss_penalty) * job.value
        announced[workflow] = (value, gpu_hours + job.gpus * job.duration_s / HOUR_S)
    return [*open_work.values(), *announced.values()]
