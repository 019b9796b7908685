"""A finops seat through a tick: surprises, its orders, and the organisation's bills."""

from typing import Final

from mypy_extensions import mypyc_attr

from market_env.core.ledger import (
    API,
    BREACH,
    CHURN,
    CLOUD,
    CLOUD_SPOT,
    JOB_VALUE,
    MISS_PENALTY,
    OVERHEAD,
    REQUEST_VALUE,
    RESALE,
    SAAS,
    SPOT,
    TERM,
    Ledger,
)
from market_env.core.seat import Seat
from market_env.finops.catalogue import Tier, Tool
from market_env.market.pool import Pool
from market_env.orders import change_seats, route_traffic, set_allowance
from market_env.serving.service import Service
from market_env.views.roles import FinOpsView, TeamView, TierView, ToolView
from scenarios.errors import unknown
from scenarios.randomness import Redraws, integer, redraw, series, stream
from scenarios.schema.finops import SELF_HOSTED, Organisation
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MICROS, MILLI, MS, WEEK_S, micros

GPU_SPENDING: Final[tuple[int, ...]] = (SPOT, TERM, RESALE, CLOUD, CLOUD_SPOT)


@mypyc_attr(serializable=True)
class BudgetOwner:
    """Owns an organisation's tools, tiers and allowances, and pays its bills."""

    def __init__(
        self,
        seat: Seat,
        spec: Organisation,
        service: Service | None,
        scenario: Scenario,
        seed: int,
        ledger: Ledger,
        redraws: Redraws,
    ) -> None:
        self.seat = seat
        self.spec = spec
        self.service = service
        self.ledger = ledger
        self.ticks = scenario.ticks
        self.tick_weeks = scenario.tick_s / WEEK_S
        self.miss_penalty = scenario.job_rules.miss_penalty
        self.overhead = spec.weekly_overhead
        self.traffic = series(spec.traffic, seed, f"traffic/{seat.name}", scenario.ticks, scenario.tick_s, redraws)
        self.rng = stream(seed, f"events/{seat.name}")
        self.redraws = redraws
        self.tools = {
            name: Tool(name, tool.seats, tool.active, tool.price_per_month) for name, tool in spec.tools.items()
        }
        self.tiers = {
            name: Tier(
                name=name,
                weekly_requests=tier.weekly_requests,
                price=tier.weekly_cost / tier.weekly_requests,
                value=tier.quality * spec.request_value,
                base_p95_ms=tier.p95_ms,
                sla_ms=tier.sla_ms,
            )
            for name, tier in spec.tiers.items()
        }
        self.paid_tiers = list(self.tiers.values())
        self.own_tier: Tier | None = None
        if service is not None and spec.self_hosted is not None:
            service.request_value = spec.request_value * spec.self_hosted.quality
            self.own_tier = Tier(
                name=SELF_HOSTED,
                weekly_requests=0.0,
                price=0.0,
                value=service.value_per_request(),
                base_p95_ms=0.0,
                sla_ms=spec.self_hosted.slo_ttft_ms,
            )
            self.tiers[SELF_HOSTED] = self.own_tier
        self.savings = 0.0
        # GPU-hours of the whole organisation so far, and what those that it used would have cost on demand.
        self.used_hours = 0.0
        self.committed_hours = 0.0
        self.covered_hours = 0.0
        self.on_demand_cost = 0.0
        self.gpu_spend = [0] * (1 + len(seat.teams))  # so far: its own, then each team's
        self.last_gpu_spend = [0] * (1 + len(seat.teams))

    def surprise(self) -> None:
        """The same draws are made whatever the seat has done."""
        if self.redraws:
            redraw(self.rng, f"events/{self.seat.name}", self.redraws, self.ledger.tick)
        for event in self.spec.events:
            chance = event.weekly_chance * self.tick_weeks
            happens = self.rng.random() < chance
            size = integer(self.rng, event.size[0], event.size[1])
            pick = self.rng.random()
            if not happens:
                continue
            tools = list(self.tools.values())
            if event.kind == "more_requests":
                tier = self.tiers[str(event.tier)]
                tier.weekly_requests += size
                tier.unmanaged_requests += size
            elif event.kind == "idle_seats_on_one_tool":
                tools[int(pick * len(tools))].grow(size)
            else:
                for index, tool in enumerate(tools):
                    tool.grow((size + index) // len(tools))
            self.seat.tell("organisation_changed", f"{event.kind.replace('_', ' ')}: {size:,}")

    def route(self, order: route_traffic) -> None:
        """Move traffic between tiers, from this tick on."""
        source = self.tiers.get(order.source)
        target = self.tiers.get(order.target)
        if source is None or target is None:
            self.seat.refuse(
                order, "unknown_name", unknown("tier", order.source if source is None else order.target, self.tiers)
            )
            return
        moved = source.weekly_requests * order.share
        source.weekly_requests -= moved
        target.weekly_requests += moved

    def change_seats(self, order: change_seats) -> None:
        """A cut stops at the active seats, and asking for more costs the churn penalty."""
        tool = self.tools.get(order.tool)
        if tool is None:
            self.seat.refuse(order, "unknown_name", unknown("tool", order.tool, self.tools))
            return
        if tool.seats + order.seats < tool.active:
            self.seat.tell("churn", f"the cut to {tool.name} stopped at its {tool.active} active seats, with churn")
            self._pay(CHURN, self.spec.churn_penalty, tool.name)
        tool.seats = max(tool.seats + order.seats, tool.active)

    def set_allowance(self, order: set_allowance) -> None:
        """An allowance never falls below the rent that the team has already promised."""
        for team in self.seat.teams:
            if team.name == order.team:
                budget = team.account.spent + max(micros(order.dollars), team.committed)
                if budget - team.budget > self.seat.available():
                    self.seat.refuse(
                        order, "over_budget", f"only ${self.seat.available() / MICROS:,.2f} is left to give"
                    )
                else:
                    team.budget = budget
                return
        self.seat.refuse(order, "unknown_name", unknown("team", order.team, [team.name for team in self.seat.teams]))

    def _pay(self, kind: int, dollars: float, item: str, quantity: float = 0.0) -> None:
        self.ledger.post(self.seat.account, self.ledger.outside, kind, micros(dollars), item, quantity)

    def routed(self, tick: int) -> int:
        """Requests for the self-hosted tier in this tick."""
        if self.own_tier is None or self.seat.bankrupt:
            return 0
        return int(self.own_tier.weekly_requests * self.traffic[tick] * self.tick_weeks + 0.5)

    def settle(self, tick: int) -> None:
        """Post the tick's bills and the value of its paid traffic."""
        weeks = self.tick_weeks
        traffic = self.traffic[tick]
        self._pay(OVERHEAD, self.overhead * weeks, "overhead", weeks)
        for tool in self.tools.values():
            self._pay(SAAS, tool.weekly_cost(tool.seats) * weeks, tool.name, tool.seats * weeks)
            self.savings += tool.weekly_cost(tool.unmanaged_seats - tool.seats) * weeks
        for index, member in enumerate([self.seat, *self.seat.teams]):
            spend = -sum(member.account.total(kind) for kind in GPU_SPENDING)
            self.last_gpu_spend[index] = spend - self.gpu_spend[index]
            self.gpu_spend[index] = spend
        self.savings -= self.last_gpu_spend[0] / MICROS
        if self.seat.bankrupt:
            self._go_unserved(traffic * weeks)
            return
        for tier in self.paid_tiers:
            requests = tier.weekly_requests * traffic * weeks
            tier.congest(traffic)
            self._pay(API, requests * tier.price, tier.name, requests)
            self.ledger.post(
                self.ledger.outside, self.seat.account, REQUEST_VALUE, micros(requests * tier.value), tier.name
            )
            self.savings += (tier.unmanaged_requests * traffic * weeks - requests) * tier.price
        if self.own_tier is not None and self.service is not None:
            self.own_tier.p95_ms = self.service.report.ttft_p95_s * MS
            self.own_tier.value = self.service.value_per_request()
        for tier in self.tiers.values():
            if tier.breached():
                self._pay(BREACH, self.spec.breach_per_week * weeks, tier.name)

    def note_use(self, pool: Pool, on_demand_price: float) -> None:
        """Add the tick's use of a pool. Its use counts against its leases first, as a cloud's discounts do."""
        inside = 0.0
        leased = 0.0
        outside = 0.0
        for member in [self.seat, *self.seat.teams]:
            holding = member.holdings[pool.index]
            inside += holding.held * pool.tick_s - max(holding.idle_milli_s, 0.0)
            leased += holding.leased * pool.tick_s
            outside += holding.cloud_milli_s
        self.used_hours += (inside + outside) / (MILLI * HOUR_S)
        self.committed_hours += leased / (MILLI * HOUR_S)
        self.covered_hours += min(inside, leased) / (MILLI * HOUR_S)
        self.on_demand_cost += on_demand_price * (inside + outside) / (MILLI * HOUR_S)

    def _go_unserved(self, weeks: float) -> None:
        """A bankrupt's traffic is missed, and every tier that customers counted on is in breach."""
        for tier in self.paid_tiers:
            self._pay(MISS_PENALTY, self.miss_penalty * tier.unmanaged_requests * weeks * tier.value, tier.name)
            self._pay(BREACH, self.spec.breach_per_week * self.tick_weeks, tier.name)

    def spent(self) -> int:
        """Micro-dollars so far, its teams' included."""
        total = self.seat.account.spent
        for team in self.seat.teams:
            total += team.account.spent
        return total

    def view(self, tick: int) -> FinOpsView:
        """As the tick opens."""
        traffic = self.traffic[min(tick, self.ticks - 1)]
        gpu_spend = sum(spend for spend in self.gpu_spend)  # compiled, summing a generator is a plain loop
        burn = self.overhead + sum(spend for spend in self.last_gpu_spend) / MICROS / self.tick_weeks
        breaches = 0
        for tool in self.tools.values():
            burn += tool.weekly_cost(tool.seats)
        for tier in self.tiers.values():
            burn += tier.weekly_requests * traffic * tier.price
            breaches += 1 if tier.breached() else 0
        budget = self.seat.budget / MICROS
        spent = self.spent() / MICROS
        tiers = [
            TierView(
                name=t.name,
                weekly_requests=t.weekly_requests,
                starting_requests=t.starting_requests,
                price=t.price,
                value=t.value,
                base_p95_ms=t.base_p95_ms,
                p95_ms=t.p95_ms,
                sla_ms=t.sla_ms,
                breached=t.breached(),
            )
            for t in self.tiers.values()
        ]
        tools = [
            ToolView(t.name, t.seats, t.active, t.seats - t.active, t.price_per_month) for t in self.tools.values()
        ]
        teams = [
            TeamView(
                name=team.name,
                allowance=(team.budget - team.account.spent) / MICROS,
                spent=team.account.spent / MICROS,
                last_gpus=sum(holding.held for holding in team.holdings) / MILLI,
                last_spend=self.last_gpu_spend[index + 1] / MICROS,
                gpus_by_pool=tuple(holding.held / MILLI for holding in team.holdings),
                delivered=team.account.total(JOB_VALUE) / MICROS,
                first_allowance=team.stake / MICROS,
            )
            for index, team in enumerate(self.seat.teams)
        ]
        overrun = spent + burn * (self.ticks - tick) * self.tick_weeks - budget
        return FinOpsView(
            budget=budget,
            spent=spent,
            remaining=budget - spent,
            weekly_burn=burn,
            projected_overrun=overrun,
            savings=self.savings,
            breaches=breaches,
            traffic=traffic,
            tiers=tuple(tiers),
            tools=tuple(tools),
            teams=tuple(teams),
            coverage=self.covered_hours / self.used_hours if self.used_hours else 0.0,
            commitment_use=self.covered_hours / self.committed_hours if self.committed_hours else 0.0,
            effective_savings=1.0 - gpu_spend / MICROS / self.on_demand_cost if self.on_demand_cost else 0.0,
        )
