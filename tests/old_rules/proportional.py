"""The proportional rule of release 0.1.0, in which one step's price buys weight for all its seat's steps."""

from market_env import Award
from market_env.market.auction import by_price
from market_env.market.mechanisms import _share_out


def clear(steps, supply):
    spend, filled = [0.0] * len(supply.shares), [0] * len(steps)
    for step in steps:
        spend[step.seat] += step.price * step.milli_gpus
    _share_out(steps, by_price(steps), filled, supply.milli_gpus, spend, [0.0] * len(spend))
    short = sum(step.milli_gpus for step in steps) > supply.milli_gpus
    price = max(supply.reserve, short * sum(spend) / supply.milli_gpus)
    return [Award(index, milli, min(price, steps[index].price)) for index, milli in enumerate(filled) if milli]
