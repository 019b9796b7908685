from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import HEADROOM, bid_by_class, blocks, most_spent, serve_only, shaded
from market_env.bidding import workflows as steps
from market_env.bidding.outlook import Outlook
from market_env.bidding.outside import with_cloud_replicas
from market_env.bidding.supply import Appetite
from market_env.orders import Order
from market_env.views.market import View


@dataclass
class Planner:
    """Prices whole workflows against its budget's shadow price, which is what a dollar would earn on other work.

    usual: the shadow price when spending is on plan. least: the lowest that it falls to.
    gain: how hard it follows the plan's dollars over those that are left.
    curve: above 1 plans to spend early. backlog: the weight in the plan of work that has already come.
    width: how much more a wide gang may pay. running: multiplies the bid of a running job.
    slow, saving: the share of its slack that a job may spend on a slower GPU, and how much cheaper that must be.
    safety, patience: a job with more slack than this share of its length bids at most so many times the usual price.
    burst, thrift: how readily a job goes to the cloud, on demand and interruptible.
    hopeless: a job that bids under this share of the usual price is held back.
    margin: what a wholesale block must return on its cost. stake: the most of its budget that one may take.
    """

    roles = ("tenant",)
    usual: float = tunable(3.0, 1.0, 8.0)
    least: float = tunable(1.2, 1.0, 3.0)
    gain: float = tunable(1.5, 0.2, 4.0)
    curve: float = tunable(1.0, 0.5, 2.0)
    backlog: float = tunable(0.3, 0.0, 1.5)
    width: float = tunable(0.0, -0.3, 0.3)
    running: float = tunable(1.7, 1.0, 4.0)
    slow: float = tunable(0.6, 0.0, 1.2)
    saving: float = tunable(1.1, 0.6, 2.0)
    safety: float = tunable(0.25, 0.0, 1.0)
    patience: float = tunable(1.3, 0.7, 2.5)
    burst: float = tunable(0.8, 0.0, 2.0)
    thrift: float = tunable(0.8, 0.0, 1.6)
    hopeless: float = tunable(0.6, 0.0, 1.2)
    margin: float = tunable(1.1, 0.7, 1.7)
    stake: float = tunable(0.6, 0.0, 1.0)

    def act(self, view: View) -> list[Order]:
        if not view.rules.priced:
            return bid_by_class(view, 1.0, 1.0, 1.0)  # there is no budget to plan
        outlook = Outlook(view)
        bids = steps.bids_at_worth(view)
        steps.discount(bids, self.shadow_price(view, outlook, bids), self.width)
        steps.use_slower_gpus(bids, outlook, self.slow, self.saving)
        steps.protect_running_work(bids, self.running)
        steps.wait_for_better_prices(bids, outlook, self.safety, self.patience)
        steps.fall_back_on_cloud(bids, outlook, self.burst, self.thrift)
        steps.hold_back_hopeless(bids, outlook, self.hopeless)
        orders = self._serve(view)
        orders += steps.place(view, bids, most_spent(view, orders))
        return shaded(view, self._buy_block(view, outlook) + orders)

    def shadow_price(self, view: View, outlook: Outlook, bids: list[steps.JobBid]) -> float:
        """It rises as the money runs ahead of the plan."""
        backlog = steps.backlog_dollars(outlook, bids, self.usual * outlook.near[0])
        needed = steps.planned_dollars(view, self.curve) + self.backlog * backlog
        return max(self.usual * float((needed / max(steps.money_left(view), 0.01)) ** self.gain), self.least)

    def _buy_block(self, view: View, outlook: Outlook) -> list[Order]:
        """A dollar made on a block buys more work. Tenants take turns, after the brokers have booked their day."""
        if view.forwards is None or view.tick == 0 or not blocks.has_the_turn(view):
            return []
        pools = len(view.pools)
        appetite = Appetite([self.margin] * pools, patience=0.0, restraint=1.0, own_use=[0.0] * pools)
        return blocks.buy_best_blocks(outlook, appetite, self.stake * view.budget)

    def _serve(self, view: View) -> list[Order]:
        if view.service is None:
            return []
        orders, worth = serve_only(view, HEADROOM, 1.0)
        return with_cloud_replicas(view, orders, worth)

    def notes(self, view: View) -> dict[str, float]:
        """Recorded beside its orders."""
        outlook = Outlook(view)
        shadow_price = self.shadow_price(view, outlook, steps.bids_at_worth(view))
        return {"shadow price": shadow_price, "expected price": outlook.near[0]}
