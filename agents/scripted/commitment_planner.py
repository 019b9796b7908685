from dataclasses import dataclass

from agents.strategy import tunable
from market_env.bidding import bid_for_term, mean_price, shaded
from market_env.bidding.finops import break_even_price, cut_idle_seats, host, route_within_budget
from market_env.orders import Order
from market_env.views.market import View

CUSHION = 0.02
FIRM_BID = 20.0  # losing the GPUs under routed traffic means a breach


@dataclass
class CommitmentPlanner:
    """Self-hosts while GPUs cost less than the API that they replace, and leases ahead to cover its teams.

    threshold: the expected GPU price, over the break-even one, below which it self-hosts.
    headroom: self-hosted capacity over load.
    margin: the recent spot price, over the term reserve, at which it leases.
    cover: the share of its teams' GPUs that it leases.
    """

    roles = ("finops",)
    threshold: float = tunable(1.0, 0.5, 1.3)
    headroom: float = tunable(1.4, 1.1, 3.0)
    margin: float = tunable(1.1, 0.8, 2.0)
    cover: float = tunable(0.3, 0.05, 1.0)

    def act(self, view: View) -> list[Order]:
        finops = view.finops
        assert finops is not None
        pool = view.pool(view.service.pool if view.service else None)
        expected = max(pool.price, pool.reserve)
        share = 1.0 if expected < self.threshold * break_even_price(view, finops, self.headroom) else 0.0
        orders = cut_idle_seats(finops) + route_within_budget(view, finops, share, CUSHION)
        orders += host(view, finops, share, self.headroom, FIRM_BID)
        worth = mean_price(pool) / self.margin
        if worth >= pool.term_reserve:
            gpus = self.cover * sum(team.last_gpus for team in finops.teams) - pool.owned_gpus
            orders += bid_for_term(view, pool, gpus, worth, view.ticks_left)
        return shaded(view, orders)
