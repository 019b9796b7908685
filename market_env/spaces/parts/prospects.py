"""What a bidder can expect: of prices, and of its own money."""

import math

from mypy_extensions import mypyc_attr

from market_env.bidding.workflows import money_left, planned_dollars
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.units import HOUR_S


def log_pace(view: View) -> float:
    """The log of the money left, over what would be left at an even pace."""
    return min(log_ratio(money_left(view), planned_dollars(view, 1.0)), 3.0)


@mypyc_attr(serializable=True)
class Prospects(Part):
    """It has no heads."""

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """Prices ahead, the pace of spending, and the work that is known."""
        view = draft.view
        outlook = draft.outlook
        near = outlook.near[0]
        money = max(money_left(view), 1.0)
        known = 0.0
        rich = 0.0
        announced = 0.0
        for job in view.jobs:
            dollars = near * job.gpus * job.remaining_s / HOUR_S
            known += dollars if job.slack_s >= 0.0 else 0.0
            rich += dollars if job.value_per_gpu_hour >= 2.5 * near else 0.0
        for work in view.announced:
            announced += near * work.gpus * work.duration_s / HOUR_S
        features.enter("prospects")
        features.put(
            "pace", "Twice the log of its money, prepaid GPUs included, over an even pace's", 2.0 * log_pace(view)
        )
        features.put(
            "time", "Log share of the episode left", math.log(max(view.ticks_left, 1) / view.rules.ticks) / 2.0
        )
        features.put("known", "Log(1 + the cost of its live work, over its money)", math.log(1.0 + known / money))
        features.put("rich", "Likewise for the work that is worth 2.5 times the price", math.log(1.0 + rich / money))
        features.put("announced", "Likewise for announced work", math.log(1.0 + announced / money))
        features.put(
            "in_2_hours", "Log of the price to expect then, over today's", 2.0 * math.log(outlook.change(2 * HOUR_S))
        )
        features.put("in_6_hours", "Likewise", 2.0 * math.log(outlook.change(6 * HOUR_S)))
        features.put("surprise", "Log of the recent price, over the one that was expected", outlook.surprises[0])
        features.put("shock", "1 if it knows of a shock, now or soon", flag(len(view.shocks) > 0))
        features.put("pays_its_bid", "1 if a bid sets its own payment", flag(view.rules.bid_sets_payment))
