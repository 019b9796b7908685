"""The fields of the compact spaces: short forecasts of prices, and a seat's work in a few totals."""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from market_env.bidding import nowcast
from market_env.bidding.blocks import window_price
from market_env.bidding.forwards import next_windows
from market_env.bidding.workflows import money_left
from market_env.spaces.assembling import Part
from market_env.spaces.declaring import Features, flag, log_ratio
from market_env.spaces.draft import Draft
from market_env.views.market import View
from scenarios.units import HOUR_S

POOLS: Final = 2  # that are described: the first and the last
WORTH_LEVELS: Final[tuple[float, ...]] = (1.0, 2.0, 3.0, 5.0)  # over the first pool's term reserve


@mypyc_attr(serializable=True)
class Forecasts(Part):
    """It has no heads."""

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """Demand, and each pool's price now and in the next window."""
        view, outlook = draft.view, draft.outlook
        book = view.forwards
        features.enter("demand")
        features.put("pressure", "Twice the log of the GPUs last bid for, over those there", _log_pressure(draft))
        features.put("last_chance", "1 if a window opens in the next tick", flag(len(next_windows(view)) > 0))
        for slot in range(POOLS):
            pool = slot * (len(view.pools) - 1)
            position = nowcast.next_window(view, pool)
            ahead = held = sold = 0.0
            if book is not None and position >= 0:
                window = book.windows[position]
                ahead = 2.0 * log_ratio(window_price(outlook, book, window), window.block_price)
                held = book.positions[position] / max(window.block_gpus, 8)
                sold = window.nodes_sold / 2.0
            price = log_ratio(nowcast.price_now(outlook, pool), outlook.references[pool])
            features.enter("forecast", slot)
            features.put("price", "Twice the log of this tick's price, over the term reserve", 2.0 * price)
            features.put("supply", "Log of its GPUs, over the usual number", _log_supply(draft, pool))
            features.put("ahead", "Twice the log of the next window's price, over the block price", min(ahead, 3.0))
            features.put("held", "Blocks that the seat holds in that window", held)
            features.put("sold", "Blocks that anyone holds in it, over 2", sold)


def _log_pressure(draft: Draft) -> float:
    return 2.0 * math.log(max(nowcast.pressure(draft.outlook), 0.2)) if draft.view.tick else 0.0


def _log_supply(draft: Draft, pool: int) -> float:
    return math.log(draft.outlook.gpus_now[pool] / draft.outlook.usual_gpus[pool])


@mypyc_attr(serializable=True)
class Backlog(Part):
    """It has no heads. Dollars are over a quarter of the seat's starting budget."""

    def observe_draft(self, features: Features, draft: Draft) -> None:
        """The work that can still earn something, by its worth."""
        view = draft.view
        unit = max(view.rules.starting_budget, 4.0) / 4.0
        reference = draft.outlook.references[0]
        hours = vec[float]([0.0] * len(WORTH_LEVELS))
        stake = 0.0
        gpus = 1e-9
        running = 0.0
        urgent = 0.0
        for bid in draft.bids:
            gpus += bid.job.gpus
            running += bid.job.gpus if bid.job.pool else 0.0
            urgent += bid.job.gpus if bid.slack_s < 2.0 * view.rules.tick_s else 0.0
            if bid.leads and bid.workflow.slack_s >= 0.0:
                stake += bid.workflow.value
                for index, level in enumerate(WORTH_LEVELS):
                    if bid.worth >= level * reference:
                        hours[index] += bid.workflow.gpu_hours
        open_value = 0.0
        for job in view.jobs:
            open_value += job.value
        announced = 0.0
        announced_hours = 0.0
        for work in view.announced:
            announced += work.value
            announced_hours += work.gpus * work.duration_s / HOUR_S
        for index in range(len(WORTH_LEVELS)):
            features.enter("worth", index)
            cost = hours[index] * reference / unit
            features.put("cost", "Of the work that is worth 1, 2, 3 and 5 times the term reserve, at that", cost)
        features.enter("backlog")
        features.put("money", "What it can still turn into work, less 2", money_left(view) / unit - 2.0)
        features.put("stake", "What its live workflows would earn and save, over 2", stake / unit / 2.0)
        features.put("open", "The value of all its unfinished jobs, over 2", open_value / unit / 2.0)
        features.put("announced", "Likewise for its announced jobs", announced / unit / 2.0)
        features.put("announced_cost", "Of those, at the term reserve", announced_hours * reference / unit)
        features.put("running", "The share of its ready GPUs that are running", running / gpus)
        features.put("urgent", "The share that have under two ticks of slack", urgent / gpus)


@mypyc_attr(serializable=True)
class Weather(Part):
    """What an operator's settings depend on, over all the nodes that are there. It has no heads."""

    def observe(self, features: Features, view: View) -> None:
        """The air, the tariff, the load and the heat."""
        cluster = view.cluster
        assert cluster is not None
        nodes = [node for node in cluster.nodes if not node.absent] or list(cluster.nodes)
        load = sum([node.gpu_utilization for node in nodes], 0.0) / len(nodes)
        hottest_c = max([node.temperature_c for node in nodes])
        tariff = cluster.electricity_per_kwh / max(cluster.work_fee, 1e-6)
        features.enter("cluster")
        features.put("ambient", "Degrees above 25, over 5", (nodes[0].ambient_c - 25.0) / 5.0)
        features.put("electricity", "Price of a kWh over the fee for an hour's work, in fifths", 5.0 * tariff - 1.0)
        features.put("load", "Mean utilisation, from -1 to 1", 2.0 * load - 1.0)
        features.put("hottest", "Degrees above 80, over 5", (hottest_c - 80.0) / 5.0)
        features.put("failed", "1 if a node has failed", flag(any(node.failed for node in nodes)))
