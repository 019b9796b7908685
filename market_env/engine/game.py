"""One episode, and the tick that calls the parts of the engine in order."""

from collections.abc import Callable
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.clearing.exchange import Exchange
from market_env.cluster.cluster import Cluster
from market_env.core.collector import collector_paused
from market_env.core.ledger import BANKRUPTCY, REQUEST_VALUE, Ledger
from market_env.core.seat import Seat
from market_env.engine.handlers import Parts, take_orders
from market_env.finops.owner import BudgetOwner
from market_env.jobs.book import JobBook
from market_env.jobs.cloud import Cloud
from market_env.jobs.runner import Runner
from market_env.jobs.scheduler import Scheduler
from market_env.market.lottery import Lottery
from market_env.market.pool import Pool
from market_env.market.quotas import quota_shares
from market_env.orders import Order
from market_env.serving.backend import Backend
from market_env.serving.service import Service
from scenarios.errors import InputError
from scenarios.randomness import Redraws
from scenarios.schema.scenario import Scenario
from scenarios.traffic import TrafficSource
from scenarios.units import MILLI, micros
from scenarios.workload import draw_shocks

ENV_VERSION: Final = 3  # rises whenever the rules or the spaces change


@mypyc_attr(serializable=True)
class Game:
    """Owns the clock, the lottery and the parts of the engine. It alone calls them in order."""

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        serving_backend: Callable[[], Backend] | None = None,
        keep_history: bool = False,
        redraws: Redraws = (),
    ) -> None:
        self.scenario = scenario
        self.seed = seed
        self.redraws = redraws
        self.ticks = scenario.ticks
        self.tick_s = scenario.tick_s
        self.tick = 0
        self.ledger = Ledger(keep_history)
        self.seats = [
            Seat(index, name, spec, len(scenario.pools)) for index, (name, spec) in enumerate(scenario.seats.items())
        ]
        self.by_name = {seat.name: seat for seat in self.seats}
        self.house_is_seated = "house_0" in self.by_name
        if self.house_is_seated:
            self.ledger.house = self.by_name["house_0"].account
        self.lottery = Lottery(seed, len(self.seats), redraws)
        self.services: list[Service | None] = []
        self.owners: list[BudgetOwner | None] = []
        try:
            with collector_paused():
                self.book = JobBook(scenario, seed, self.seats, self.ledger, serving_backend, redraws)
            self.exchange = Exchange(scenario, seed, self.seats, self.ledger, redraws)
        except InputError as error:
            raise InputError(f"{scenario.source}: {error}") from None
        self.pools = self.exchange.pools
        for seat in self.seats:
            seat.notes_fills = keep_history
            self._equip(seat, serving_backend)
        # Quotas and the idea of a typical job come from the whole workload, and a redraw must not change the past.
        as_first_drawn = Game(scenario, seed, serving_backend) if redraws else self
        plans = [job.plan for job in as_first_drawn.book.all]
        for pool, first_pool in zip(self.pools, as_first_drawn.pools):
            pool.shares = quota_shares(scenario, plans, pool.index, as_first_drawn._service_gpus(first_pool))
        self.cluster = Cluster(scenario, seed, self.by_name.get("operator_0"), redraws)
        self.cluster.expect([job.demand for job in as_first_drawn.book.all], self.pools)
        self.runner = Runner(self.book, self.cluster, scenario.job_rules.span_speed, keep_history)
        rules: list[str] = [spec.scheduling for spec in scenario.seats.values()]
        self.scheduler = Scheduler(self.runner, self.pools, self.services, rules, self.tick_s)
        if self.exchange.auctioneers[0].queues:
            self.scheduler.queues = self.exchange.auctioneers
        elif any(bool(group.gres or group.partitions) for group in scenario.nodes):
            raise InputError(
                f"{scenario.source}: only a scheduler keeps jobs to their partitions and types of GPU in a game; "
                "use compare for the other mechanisms, or remove `gres` and `partitions` from the nodes"
            )
        self.cloud = Cloud(scenario.cloud, self.scheduler, seed, self.ticks, redraws) if scenario.cloud else None
        self.parts = Parts(self.exchange, self.scheduler, self.cloud, self.owners)
        self.shocks = draw_shocks(scenario, seed, redraws)
        self.statements = [0] * len(self.seats)
        self.welfare = 0  # micro-dollars so far
        self.welfare_gain = 0  # and in the last tick
        self.measured_ticks = min(scenario.measured_ticks or self.ticks, self.ticks)
        self.price_sum = 0.0  # over the measured ticks, weighted by pool size
        self.busy_milli_s = 0.0
        self.absent_milli = 0  # summed over those ticks: wholesale nodes that were not there
        self._open_tick()

    def _equip(self, seat: Seat, serving_backend: Callable[[], Backend] | None) -> None:
        """Give a seat the service and the organisation that the scenario says it has."""
        scenario = self.scenario
        spec = scenario.seats[seat.name]
        hosting, organisation = spec.hosting, spec.organisation
        service: Service | None = None
        if hosting is not None:
            pool = self.pools[list(scenario.pools).index(hosting.pool) if hosting.pool else 0]
            gpus_per_node = max([group.gpus for group in scenario.nodes if group.gpu == pool.name])
            source = TrafficSource(hosting, seat.name, self.seed, self.ticks, self.tick_s, self.redraws)
            try:
                service = Service(seat, hosting, pool, gpus_per_node, source, serving_backend)
            except InputError as error:
                field = "service" if organisation is None else "organisation.self_hosted"
                raise InputError(f"{scenario.source}: seats.{seat.name}.{field}: {error}") from None
        self.services.append(service)
        if organisation is not None:
            seat.teams = [self.by_name[team] for team in organisation.teams]
            for team in seat.teams:
                team.organisation = seat.index
        self.owners.append(
            None
            if organisation is None
            else BudgetOwner(
                seat=seat,
                spec=organisation,
                service=service,
                scenario=scenario,
                seed=self.seed,
                ledger=self.ledger,
                redraws=self.redraws,
            )
        )

    def _service_gpus(self, pool: Pool) -> dict[str, float]:
        """By seat, what its service needs in this pool on average, with one replica to spare."""
        needed: dict[str, float] = {}
        for service in self.services:
            if service is not None and service.pool is pool:
                per_s = sum(service.source.counts) / (self.ticks * self.tick_s)
                needed[service.seat.name] = service.tp * (1.0 + per_s / service.capacity_per_s)
        return needed

    def done(self) -> bool:
        """Whether the last tick has been played."""
        return self.tick >= self.ticks

    def step(self, orders: list[list[Order]]) -> list[int]:
        """Play a tick with each seat's orders, and return each seat's gain in micro-dollars."""
        if self.done():
            raise InputError("the episode is over; reset it")
        tick = self.parts.tick = self.tick
        lottery = [self.seats[position] for position in self.lottery.draw(tick)]
        for seat in lottery:
            seat.forget_last_tick()
        for seat in lottery:
            take_orders(self.parts, seat, orders[seat.index])
        self.cluster.report_room(self.pools)
        self.exchange.clear(lottery, tick)
        self.cluster.begin_tick(self.exchange.curtailed_milli)
        self.scheduler.run(lottery, tick)
        if self.cloud is not None:
            self.cloud.run(self.seats, tick)
        self._settle(tick)
        self.tick += 1
        if self.done():
            self.book.close_books(self.tick * self.tick_s)
            self.runner.clear_missed()
        else:
            self._open_tick()
        for seat in self.seats:
            self.book.tidy(seat)
        self.welfare_gain = -self.ledger.outside.balance - self.welfare
        self.welfare += self.welfare_gain
        before = self.statements
        self.statements = [seat.statement() for seat in self.seats]
        return [now - then for now, then in zip(self.statements, before)]

    def _settle(self, tick: int) -> None:
        ledger = self.ledger
        for seat in self.seats:
            service = self.services[seat.index]
            owner = self.owners[seat.index]
            if service is not None:
                value = service.run(
                    self.cluster, self.runner.span_speed, tick, 0 if owner is None else owner.routed(tick)
                )
                ledger.post(ledger.outside, seat.account, REQUEST_VALUE, micros(value), "service")
        for pool in self.pools:
            if pool.leases:
                pool.charge_leases(ledger, tick)
        if self.exchange.forwards is not None:
            self.exchange.forwards.pay_for_nodes(ledger)
        self.cluster.settle(ledger, tick)
        for seat in self.seats:
            owner = self.owners[seat.index]
            if owner is not None:
                owner.settle(tick)
                for pool in self.pools:
                    listed = 0.0 if self.cloud is None else self.cloud.on_demand[pool.index]
                    owner.note_use(pool, listed or pool.price)
            if not seat.bankrupt and self._is_broke(seat, owner):
                self._declare_bankrupt(seat, owner)
            self.scheduler.settle(seat)
        if tick < self.measured_ticks:
            for pool in self.pools:
                self.price_sum += pool.price * pool.total_milli
                self.absent_milli += (pool.blocks - pool.blocks_sold) * pool.block_gpus * MILLI
            for node in self.cluster.nodes:
                self.busy_milli_s += node.busy_milli_s

    def _is_broke(self, seat: Seat, owner: BudgetOwner | None) -> bool:
        """Bidders cannot overspend, so they fail only by losing more than they had. The others have bills."""
        if seat.account is self.ledger.house:
            return False
        if seat.has_bills:
            return (seat.account.spent if owner is None else owner.spent()) > seat.budget
        return seat.stake + seat.account.balance < 0

    def _declare_bankrupt(self, seat: Seat, owner: BudgetOwner | None) -> None:
        seat.bankrupt = True
        seat.tell("bankrupt", "bankrupt")
        if owner is not None:
            self.ledger.post(seat.account, self.ledger.outside, BANKRUPTCY, micros(owner.spec.bankruptcy_penalty))
            for team in seat.teams:
                team.budget = min(team.budget, team.account.spent + team.committed)

    def _open_tick(self) -> None:
        self.ledger.tick = self.tick
        for pool in self.pools:
            pool.open_tick(self.tick)
        self.book.arrive(self.tick, self.tick * self.tick_s)
        if self.exchange.forwards is not None:
            self.exchange.forwards.open_tick(self.tick)
        if self.cluster.fail_and_repair(self.pools, self.tick):
            self.scheduler.lose_failed_nodes()
        for owner in self.owners:
            if owner is not None and self.tick:
                owner.surprise()
