import math
from dataclasses import dataclass

from agents.scripted.planner import Planner
from agents.strategy import tunable
from agents.tuned import tuned_params
from market_env.bidding import arbitrage, blocks, most_spent, nowcast, scheduling
from market_env.bidding import workflows as steps
from market_env.bidding.day_ahead import DayAhead, fits_the_flagship
from market_env.bidding.outlook import Outlook
from market_env.bidding.supply import Appetite
from market_env.orders import Order
from market_env.views.market import View

SPARE_DOLLARS = 60.0  # that trading never takes from its jobs
BLOCK_STAKE = 0.8  # the most of its budget that blocks may take


@dataclass
class Expert:
    """The strongest script for a lab of the flagship. In any other kind of market it plays as `planner`.

    It forecasts the rest of the day's prices, and takes the shadow price at which the work to come would just use up
    its money. A job bids the price that it expects to be beaten at in just enough ticks to finish on time.

    least: the lowest shadow price. caution: multiplies the spending that it expects.
    overhead: what work costs, over its price.
    commit, shun: how far a job's limit rises with its workflow's surplus, and falls with a loss.
    spread: of log prices around the forecast. eagerness: added to the log of each bid.
    safety: ticks of slack that a job keeps. running: the weight of what a preemption loses.
    slow, saving: as in `planner`. crowding: added to the saving for each share of slack that is spent.
    hand_over: the share of a tick that a job waits for its own seat's GPUs to come free.
    hopeless, thrift, margin: as in `planner`. edge: as in `merchant`.
    """

    roles = ("tenant",)
    least: float = tunable(1.2, 1.0, 2.5)
    caution: float = tunable(1.28, 0.7, 1.6)
    overhead: float = tunable(1.07, 0.8, 1.6)
    commit: float = tunable(0.65, 0.0, 3.0)
    shun: float = tunable(0.8, 0.0, 2.0)
    spread: float = tunable(0.23, 0.05, 0.5)
    eagerness: float = tunable(0.04, -0.3, 0.3)
    safety: float = tunable(1.85, 0.0, 3.0)
    running: float = tunable(0.68, 0.0, 2.0)
    slow: float = tunable(0.66, 0.2, 1.1)
    saving: float = tunable(1.0, 0.7, 1.4)
    crowding: float = tunable(0.09, 0.0, 0.6)
    hand_over: float = tunable(0.77, 0.0, 1.0)
    hopeless: float = tunable(0.89, 0.3, 1.1)
    thrift: float = tunable(0.97, 0.5, 1.5)
    margin: float = tunable(1.2, 0.9, 1.7)
    edge: float = tunable(1.0, 0.8, 1.5)

    def __post_init__(self) -> None:
        self.day = DayAhead()
        self.shadow_price = 2.0
        self.gpus_before: list[float] = []
        self.planner = Planner(**tuned_params("planner", "tenant", "uniform/full"))

    def act(self, view: View) -> list[Order]:
        if not fits_the_flagship(view):
            return self.planner.act(view)
        outlook = Outlook(view)
        ahead = arbitrage.lift_cheap_asks(outlook, self.edge, view.budget - SPARE_DOLLARS)
        growths = [now / before for now, before in zip(outlook.gpus_now, self.gpus_before or outlook.gpus_now)]
        self.gpus_before = outlook.gpus_now
        outlook.near = [nowcast.price_now(outlook, pool, growth) for pool, growth in enumerate(growths)]
        self.day.update(view, outlook.near[0])
        bids = steps.bids_at_worth(view)
        if view.tick % 2 == 0:
            self.shadow_price = max(self.day.shadow_price(view, bids, self.caution), self.least)
        for bid in bids:
            scheduling.choose_pool(bid, outlook, self.slow, self.saving, self.crowding)
            self._set_price(view, bid)
        steps.fall_back_on_cloud(bids, outlook, 0.0, self.thrift)
        scheduling.hold_back_worthless(bids)
        scheduling.wait_for_hand_overs(bids, outlook, self.hand_over)
        orders = arbitrage.lease_and_resell(outlook, outlook.near[0], self.edge) if view.budget > SPARE_DOLLARS else []
        orders += steps.place(view, bids, most_spent(view, orders))
        return (ahead or self._buy_block(view, outlook)) + orders

    def _set_price(self, view: View, bid: steps.JobBid) -> None:
        job, tick_s = bid.job, view.rules.tick_s
        mean_log_price = self.day.mean_log_price(int(job.deadline_in_s / tick_s))
        busy = 1.0 - (bid.slack_s - self.safety * tick_s) / max(job.deadline_in_s, 1.0)  # the share of ticks it needs
        busy = min(max(busy, 0.1), 1.0)
        cost = self.overhead * math.exp(mean_log_price - self.spread * (1.0 - busy))
        surplus = bid.worth / self.shadow_price - cost
        bid.limit = bid.price = max(cost + surplus * (1.0 + (self.commit if surplus > 0 else self.shun)), 0.0)
        if busy < 1.0:
            normal_quantile = math.log(busy / (1.0 - busy)) / 1.7  # the logistic approximation
            bid.price = min(bid.limit, math.exp(mean_log_price + self.eagerness + self.spread * normal_quantile))
        if job.pool:
            bid.price *= 1.0 + self.running * (job.unsaved_s + view.rules.restart_s) / tick_s
        elif not job.cloud_pool and job.remaining_s > tick_s and bid.limit < self.hopeless * cost:
            bid.pool = 0
            bid.limit = bid.price = 0.0

    def _buy_block(self, view: View, outlook: Outlook) -> list[Order]:
        if view.tick == 0 or not blocks.has_the_turn(view):
            return []
        pools = len(view.pools)
        appetite = Appetite([self.margin] * pools, patience=0.0, restraint=1.0, own_use=[0.0] * pools)
        return blocks.buy_best_blocks(outlook, appetite, BLOCK_STAKE * view.budget)

    def notes(self, view: View) -> dict[str, float]:
        """Recorded beside its orders."""
        return {"shadow price": self.shadow_price} if fits_the_flagship(view) else self.planner.notes(view)
