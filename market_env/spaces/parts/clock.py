"""The time, and how the budget is lasting."""

import math

from mypy_extensions import mypyc_attr

from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.views.market import View


@mypyc_attr(serializable=True)
class Clock(Part):
    """It has no heads."""

    def observe(self, features: Features, view: View) -> None:
        """The clock and the budget's pace."""
        rules = view.rules
        left = view.ticks_left / view.rules.ticks
        features.enter("time")
        features.put("left", "Share of the episode left", left)
        features.put("ending", "Rises from 0 to 1 over the last 16 ticks", max(1.0 - view.ticks_left / 16.0, 0.0))
        features.put("sin", "Time of day", math.sin(view.hour * math.pi / 12.0))
        features.put("cos", "Time of day", math.cos(view.hour * math.pi / 12.0))
        share = view.budget / max(rules.starting_budget, 1e-9)
        features.enter("budget")
        features.put("left", "Share of the budget neither spent nor committed", share)
        features.put("pace", "Log of that over the share of the episode left", log_ratio(share, max(left, 0.01)))
        features.put("bankrupt", "1 if bankrupt", flag(view.bankrupt))
