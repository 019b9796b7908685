"""Builds each seat's view of a game. Looking changes nothing."""

from typing import final

from mypy_extensions import mypyc_attr

from market_env.cluster.cluster import Cluster
from market_env.core.seat import Seat
from market_env.engine.game import Game
from market_env.engine.viewing.ahead import Lookout
from market_env.engine.viewing.jobs import live_job
from market_env.jobs.job import Job
from market_env.market.pool import Pool
from market_env.orders import POWER_LEVELS
from market_env.views.live import Memos
from market_env.views.market import DemandView, JobView, LeaseView, OfferView, PoolView, RivalView, Rules, View
from market_env.views.roles import ClusterView, NodeView
from scenarios.units import MICROS, MILLI
from scenarios.vectors import zeros


@final
@mypyc_attr(serializable=True)
class ViewBuilder:
    """Owns what all seats see alike, which it builds once a tick."""

    def __init__(self, game: Game) -> None:
        exchange, book = game.exchange, game.book
        self.game = game
        self.rules = [
            Rules(
                ticks=game.ticks,
                tick_s=game.tick_s,
                mechanism=exchange.mechanism_name,
                acts_as=exchange.acts_as,
                priced=exchange.priced,
                miss_penalty=book.miss_penalty,
                restart_s=book.restart_s,
                term_max_ticks=exchange.term_max_ticks,
                inspection_fee=exchange.inspection_fee / MICROS,
                starting_budget=seat.stake / MICROS,
                bid_sets_payment=exchange.auctioneers[0].bid_sets_payment,
                preempts=exchange.auctioneers[0].preempts,
                spaces=game.scenario.spaces,
                scenario=game.scenario.name,
            )
            for seat in game.seats
        ]
        self.lookout = Lookout(game)
        self.total_milli = sum([pool.total_milli for pool in game.pools])
        # What everyone sees is built once a tick.
        self.tick = -1
        self.memos = Memos()
        self.seats: tuple[RivalView, ...] = ()
        self.offers: tuple[OfferView, ...] = ()
        self.leases: dict[int, list[LeaseView]] = {}

    def view(self, index: int) -> View:
        """For the seat at this position. It never changes, so it is safe to keep."""
        return self._view(index, is_live=False, with_announced=True)

    def live_view(self, index: int, with_announced: bool) -> View:
        """A quicker one, for bundled code alone. It has no messages, and its jobs are written over in the next tick."""
        return self._view(index, is_live=True, with_announced=with_announced)

    def _view(self, index: int, is_live: bool, with_announced: bool) -> View:
        game = self.game
        if self.tick != game.tick:
            self._refresh()
        seat = game.seats[index]
        service = game.services[index]
        owner = game.owners[index]
        leases = self.leases.get(index) if self.leases else None
        shocks = self.lookout.shocks(seat)
        return View(
            seat=seat.name,
            role=seat.role,
            tick=game.tick,
            ticks_left=game.ticks - game.tick,
            rules=self.rules[index],
            budget=seat.available() / MICROS,
            spent=seat.account.spent / MICROS,
            bankrupt=seat.bankrupt,
            pools=tuple(self._pool(pool, seat) for pool in game.pools),
            jobs=self._jobs(game.book.open[index], is_live),
            leases=() if leases is None else tuple(leases),
            offers=self.offers,
            seats=self.seats,
            events=() if is_live else tuple(seat.events),
            refusals=() if is_live else tuple(seat.refusals),
            event_types=() if is_live else tuple(seat.event_types),
            refusal_types=() if is_live else tuple(seat.refusal_types),
            demand_curve=self._demand_curve() if seat.inspecting else (),
            service=None if service is None else service.view(game.tick),
            finops=None if owner is None else owner.view(game.tick),
            cluster=self.cluster(game.cluster) if seat.role == "operator" else None,
            forwards=self.lookout.forward_view(seat),
            cloud=self.lookout.cloud,
            shocks=shocks,
            announced=self.lookout.announced(seat) if with_announced else (),
            memo=self.memos.for_seat(len(shocks)) if is_live else None,
        )

    def _jobs(self, jobs: list[Job], is_live: bool) -> tuple[JobView, ...]:
        game = self.game
        now_s = game.tick * game.tick_s
        if is_live:
            return tuple(live_job(job, game, now_s) for job in jobs)
        return tuple(live_job(job, game, now_s).snapshot() for job in jobs)

    def _refresh(self) -> None:
        game = self.game
        tick = self.tick = game.tick
        self.lookout.refresh()
        self.memos = Memos()
        self.seats = tuple(self._rival(seat) for seat in game.seats)
        self.offers = tuple(
            [
                OfferView(
                    id=key,
                    seller=offer.seller.name,
                    pool=offer.pool.name,
                    gpus=offer.milli / MILLI,
                    price=offer.price,
                    ticks=offer.end_tick - tick,
                    expires_in=offer.expiry_tick - tick,
                )
                for key, offer in game.exchange.resale.offers.items()
                if offer.expiry_tick > tick
            ]
        )
        self.leases = {}
        for pool in game.pools:
            for lease in pool.leases:
                gpus = lease.milli / MILLI
                left = lease.end_tick - tick
                self.leases.setdefault(lease.holder.index, []).append(
                    LeaseView(pool.name, gpus, lease.price, left, False)
                )
                if lease.landlord is not None:
                    self.leases.setdefault(lease.landlord.index, []).append(
                        LeaseView(pool.name, gpus, lease.price, left, True)
                    )

    def _rival(self, seat: Seat) -> RivalView:
        behaviour = _graded(seat.eagerness, "opportunistic", "steady", "aggressive")
        share = seat.bid_milli * len(self.game.seats) / self.total_milli  # 1 is an equal share of the cluster
        pressure = _graded(share, "low", "medium", "high")
        return RivalView(
            name=seat.name,
            role=seat.role,
            behaviour=behaviour,
            pressure=pressure,
            last_bid_gpus=seat.bid_milli / MILLI,
            last_bid_price=seat.bid_price,
        )

    def _pool(self, pool: Pool, seat: Seat) -> PoolView:
        holding = seat.holdings[pool.index]
        tick = min(self.tick, self.game.ticks - 1)
        return PoolView(
            name=pool.name,
            total_gpus=pool.total_milli / MILLI,
            free_gpus=max(pool.healthy_milli - pool.leased_milli, 0) / MILLI,
            term_gpus=pool.term_supply() / MILLI,
            owned_gpus=0.0 if seat.bankrupt else holding.term / MILLI,
            idle_gpus=max(holding.idle_milli_s, 0.0) / (MILLI * pool.tick_s),
            price=pool.price,
            term_price=pool.term_price,
            reserve=pool.reserves[tick],
            term_reserve=pool.term_reserves[tick],
            recent_prices=pool.recent_prices,
            unsold_gpus=pool.unsold_milli / MILLI,
            quota_gpus=pool.shares[seat.index] * pool.healthy_milli / MILLI,
            present_gpus=pool.healthy_milli / MILLI,
            block_gpus=pool.block_gpus,
        )

    def _demand_curve(self) -> tuple[DemandView, ...]:
        return tuple(
            [
                DemandView(pool.name, step.milli_gpus / MILLI, step.price)
                for pool in self.game.pools
                for step in sorted(pool.steps, key=lambda step: -step.price)
            ]
        )

    def cluster(self, cluster: Cluster) -> ClusterView:
        """The operator's part of a view."""
        game = self.game
        count = len(cluster.nodes)
        tick = min(game.tick, game.ticks - 1)
        vram_gb = zeros(count)
        spanning_gpus = zeros(count)
        spanning_s = zeros(count)
        for job in game.runner.running():
            spans = game.runner.spans(job)
            if spans or job.plan.vram_gb:
                for slot in job.slots:
                    index = slot.node.index
                    vram_gb[index] += job.plan.vram_gb * slot.demand.count
                    if spans:
                        spanning_gpus[index] += slot.demand.count
                        spanning_s[index] = max(spanning_s[index], job.remaining_s())
        for service in game.services:
            if service is not None:
                used_gib = service.memory_used_gib()
                for slots in service.placed:
                    for slot in slots:
                        vram_gb[slot.node.index] += used_gib * slot.demand.count
        nodes: list[NodeView] = []
        for machine in cluster.machines:
            node = machine.node
            cpus_used = (node.cpu_milli - node.free_cpu_milli) / MILLI
            nodes.append(
                NodeView(
                    index=node.index,
                    pool=node.model,
                    gpus=node.gpus,
                    failed=node.failed and not machine.absent,
                    gpu_utilization=machine.load,
                    cpu_utilization=cpus_used * MILLI / max(node.cpu_milli, 1),
                    memory_utilization=1.0 - node.free_ram_mib / max(node.ram_mib, 1),
                    vram_used_gb=vram_gb[node.index],
                    vram_gb=machine.memory_gb * node.gpus,
                    cpus_used=cpus_used,
                    cpus=node.cpu_milli / MILLI,
                    temperature_c=machine.temperature_c,
                    ambient_c=cluster.ambient_c[tick],
                    cooling=machine.cooling,
                    power=POWER_LEVELS[machine.cap],
                    speed=node.speed,
                    fragmentation=cluster.fragmentation.stranded_milli(node) / node.free_milli
                    if node.free_milli
                    else 0.0,
                    spanning_gpus=spanning_gpus[node.index],
                    spanning_s=spanning_s[node.index],
                    cost_per_tick=machine.cost,
                    absent=machine.absent,
                )
            )
        return ClusterView(
            nodes=tuple(nodes),
            placement=cluster.rule,
            fragmentation=cluster.fragmentation.score(cluster.nodes),
            electricity_per_kwh=cluster.electricity[tick],
            work_fee=cluster.work_fee,
            undelivered_penalty=cluster.undelivered_penalty,
            undelivered_gpus=cluster.undelivered_gpu_s / game.tick_s,
            last_cost=cluster.last_cost,
        )


def _graded(ratio: float, low: str, middle: str, high: str) -> str:
    """One of three words, which is all that a rival learns of the number."""
    if ratio > 2.5:
        return high
    return middle if ratio > 1.0 else low
