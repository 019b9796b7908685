from dataclasses import dataclass

from agents.strategy import tunable
from market_env.orders import Order, configure_service
from market_env.plans.bidding import shaded
from market_env.plans.finops import (
    break_even_price,
    cut_idle_seats,
    host,
    reserve_for_teams,
    route_within_budget,
    share_allowances,
)
from market_env.plans.forwards import Forecast, buy_blocks, next_windows, pool_index
from market_env.plans.outside import with_cloud_replicas
from market_env.views.market import View
from market_env.views.roles import FinOpsView

CUSHION = 0.02
FIRM_BID = 20.0  # losing the GPUs under routed traffic means a breach
REVIEW_EVERY_TICKS = 4


@dataclass
class PortfolioManager:
    """Chooses among reserved, spot and cloud GPUs for its organisation, and moves allowance to the team that uses it.

    threshold: the GPU price, over the break-even one, below which it self-hosts, with the cloud behind it.
    headroom: self-hosted capacity over load.
    cover: the share of its teams' GPUs that it reserves.
    premium: the most that it pays forward, over the spot price that it expects.
    margin: the expected spot price, over the block price, at which it buys a node that its teams would fill.
    keep: the share of the remaining budget that it keeps from the teams at the start; less as time runs out.
    """

    roles = ("finops",)
    threshold: float = tunable(1.0, 0.5, 1.6)
    headroom: float = tunable(1.2, 1.1, 3.0)
    cover: float = tunable(0.6, 0.1, 1.2)
    premium: float = tunable(1.0, 0.6, 1.4)
    margin: float = tunable(1.1, 0.6, 2.0)
    keep: float = tunable(0.3, 0.05, 0.8)

    def __post_init__(self) -> None:
        self.forecast = Forecast()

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
        elif view.tick % REVIEW_EVERY_TICKS == 0 and finops.teams:
            orders = share_allowances(view, finops, self.keep * finops.remaining) + orders
        return shaded(view, orders)

    def _reserve(self, view: View, finops: FinOpsView) -> list[Order]:
        book, forecast = view.forwards, self.forecast
        if book is None:
            return []
        wanted = []
        for at in next_windows(view):
            window = book.windows[at]
            used = sum(team.gpus_by_pool[pool_index(view, window.pool)] for team in finops.teams)
            fills = self.cover * used - book.positions[at] >= window.block_gpus
            wanted += [at] * (fills and forecast.block_return(view, book, at) >= self.margin)
        limits = [self.premium * forecast.window_price(view, book, window) for window in book.windows]
        return buy_blocks(view, wanted, view.budget / 3) or reserve_for_teams(view, finops, self.cover, limits)
