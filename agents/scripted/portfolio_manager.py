from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import shaded
from market_env.bidding.finops import (
    bidding_at_most,
    break_even_price,
    cut_idle_seats,
    host,
    left_after,
    reserve_for_teams,
    route_within_budget,
    top_up_allowances,
)
from market_env.bidding.forwards import Forecast, buy_blocks, next_windows
from market_env.bidding.outside import with_cloud_replicas
from market_env.orders import Order, configure_service
from market_env.views.market import View
from market_env.views.roles import FinOpsView

CUSHION = 0.02
FIRM_BID = 20.0  # losing the GPUs under routed traffic means a breach
REVIEW_EVERY_TICKS = 4


@dataclass
class PortfolioManager:
    """Chooses among reserved, spot and cloud GPUs for its organisation, and moves allowance to the team that uses it.

    Teams that are given a whole day's money bid it away against each other, so it tops them up as they go.

    threshold: the GPU price, over the break-even one, below which it self-hosts, with the cloud behind it.
    headroom: self-hosted capacity over load.
    cover: the share of its teams' GPUs that it reserves.
    premium: the most that it pays forward, over the spot price that it expects.
    margin: the expected spot price, over the block price, at which it buys a node. Each lowers its teams' price too.
    release: a team's allowance, over the part of its first one that is due for the time left.
    keep: the share of the remaining budget that it never gives to the teams.
    """

    roles = ("finops",)
    threshold: float = tunable(1.0, 0.5, 1.6)
    headroom: float = tunable(1.2, 1.1, 3.0)
    cover: float = tunable(0.8, 0.1, 1.5)
    premium: float = tunable(1.0, 0.6, 1.4)
    margin: float = tunable(0.7, 0.3, 1.5)
    release: float = tunable(0.6, 0.3, 1.2)
    keep: float = tunable(0.1, 0.02, 0.5)

    def __post_init__(self) -> None:
        self.forecast = Forecast()
        self.first_allowances: list[float] = []

    def act(self, view: View) -> list[Order]:
        finops, service = view.finops, view.service
        assert finops is not None
        self.forecast.update(view)
        pool = view.pool(service.pool if service else None)
        worth = self.threshold * break_even_price(view, finops, self.headroom)
        share = 1.0 if max(pool.price, pool.reserve) < worth else 0.0
        orders = cut_idle_seats(finops) + route_within_budget(view, finops, share, CUSHION)
        if service is not None and view.tick == 0:
            orders.append(configure_service(batch_cap=256, quantization_tier="INT8"))
        orders += with_cloud_replicas(view, host(view, finops, share, self.headroom, FIRM_BID), FIRM_BID)
        if (view.tick + 1) % REVIEW_EVERY_TICKS == 0 and finops.teams:
            orders += self._reserve(view, finops)
        self.first_allowances = self.first_allowances or [team.allowance for team in finops.teams]
        due = [self.release * first * view.ticks_left / view.rules.ticks for first in self.first_allowances]
        orders = top_up_allowances(view, finops, due, self.keep * finops.remaining) + orders
        return shaded(view, bidding_at_most(view, orders, left_after(view, finops, orders)))

    def _reserve(self, view: View, finops: FinOpsView) -> list[Order]:
        book, forecast = view.forwards, self.forecast
        if book is None:
            return []
        wanted = [at for at in next_windows(view) if forecast.block_return(view, book, at) >= self.margin]
        limits = [self.premium * forecast.window_price(view, book, window) for window in book.windows]
        return buy_blocks(view, wanted, self.keep * finops.remaining) or reserve_for_teams(
            view, finops, self.cover, limits
        )
