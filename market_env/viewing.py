"""Builds each seat's view of a game. Looking changes nothing."""

from mypy_extensions import mypyc_attr

from market_env.cluster.cluster import Cluster
from market_env.core.seat import Seat
from market_env.game import Game
from market_env.jobs.job import RUNNING, STATUSES, Job
from market_env.market.auction import MILLI
from market_env.market.pool import Pool
from market_env.orders import POWER_LEVELS
from market_env.views.market import DemandView, JobView, LeaseView, OfferView, PoolView, RivalView, Rules, View
from market_env.views.roles import ClusterView, NodeView


@mypyc_attr(serializable=True)
class Viewer:
    def __init__(self, game: Game) -> None:
        exchange, book = game.exchange, game.book
        self.game = game
        self.rules = [
            Rules(
                game.ticks,
                game.tick_s,
                exchange.mechanism_name,
                exchange.priced,
                book.miss_penalty,
                book.restart_s,
                exchange.term_max_ticks,
                exchange.inspection_fee / 1e6,
                seat.stake / 1e6,
            )
            for seat in game.seats
        ]
        self.total_milli = sum([pool.total_milli for pool in game.pools])
        # What everyone sees is built once a tick.
        self.tick = -1
        self.seats: tuple[RivalView, ...] = ()
        self.offers: tuple[OfferView, ...] = ()
        self.leases: dict[int, list[LeaseView]] = {}

    def view(self, index: int) -> View:
        game = self.game
        if self.tick != game.tick:
            self._refresh()
        seat, service, owner = game.seats[index], game.services[index], game.owners[index]
        leases = self.leases.get(index)
        return View(
            seat.name,
            seat.role,
            game.tick,
            game.ticks - game.tick,
            self.rules[index],
            seat.available() / 1e6,
            seat.account.spent / 1e6,
            seat.bankrupt,
            tuple([self._pool(pool, seat) for pool in game.pools]),
            tuple([self._job(job) for job in game.book.open[index]]),
            () if leases is None else tuple(leases),
            self.offers,
            self.seats,
            tuple(seat.events),
            tuple(seat.refusals),
            self._demand_curve() if seat.inspecting else (),
            None if service is None else service.view(game.tick),
            None if owner is None else owner.view(game.tick),
            self.cluster(game.cluster) if seat.role == "operator" else None,
        )

    def _refresh(self) -> None:
        game = self.game
        tick = self.tick = game.tick
        self.seats = tuple([self._rival(seat) for seat in game.seats])
        self.offers = tuple(
            [
                OfferView(
                    key,
                    offer.seller.name,
                    offer.pool.name,
                    offer.milli / MILLI,
                    offer.price,
                    offer.end_tick - tick,
                    offer.expiry_tick - tick,
                )
                for key, offer in game.exchange.resale.offers.items()
                if offer.expiry_tick > tick
            ]
        )
        self.leases = {}
        for pool in game.pools:
            for lease in pool.leases:
                gpus, left = lease.milli / MILLI, lease.end_tick - tick
                self.leases.setdefault(lease.holder.index, []).append(
                    LeaseView(pool.name, gpus, lease.price, left, False)
                )
                if lease.landlord is not None:
                    self.leases.setdefault(lease.landlord.index, []).append(
                        LeaseView(pool.name, gpus, lease.price, left, True)
                    )

    def _rival(self, seat: Seat) -> RivalView:
        behaviour = "aggressive" if seat.eagerness > 2.5 else "steady" if seat.eagerness > 1.0 else "opportunistic"
        share = seat.bid_milli * len(self.game.seats) / self.total_milli  # 1 is an equal share of the cluster
        pressure = "high" if share > 2.5 else "medium" if share > 1.0 else "low"
        return RivalView(seat.name, seat.role, behaviour, pressure, seat.bid_milli / MILLI, seat.bid_price)

    def _pool(self, pool: Pool, seat: Seat) -> PoolView:
        holding, tick = seat.holdings[pool.index], min(self.tick, self.game.ticks - 1)
        return PoolView(
            pool.name,
            pool.total_milli / MILLI,
            max(pool.healthy_milli - pool.leased_milli, 0) / MILLI,
            pool.term_supply() / MILLI,
            0.0 if seat.bankrupt else holding.term / MILLI,
            max(holding.idle_milli_s, 0.0) / (MILLI * pool.tick_s),
            pool.price,
            pool.term_price,
            pool.reserves[tick],
            pool.term_reserves[tick],
            pool.recent_prices,
        )

    def _job(self, job: Job) -> JobView:
        game, plan = self.game, job.plan
        now_s, book = game.tick * game.tick_s, game.book
        running = job.status == RUNNING
        return JobView(
            job.name,
            job.kind,
            STATUSES[job.status],
            job.parents_left == 0,
            plan.gpus,
            job.remaining_s(),
            plan.deadline_s - now_s,
            job.latest_finish_s - now_s - job.needs_s(book.restart_s),
            plan.value,
            job.value_per_gpu_hour(now_s, game.tick_s, book.restart_s),
            job.done_s - job.checkpointed_s(book.checkpoint_s) if running else 0.0,
            plan.priority,
            job.delays,
            game.pools[job.pool].name if running else "",
            job.speeds,
            job.depends_on,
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
        game, count = self.game, len(cluster.nodes)
        tick = min(game.tick, game.ticks - 1)
        vram_gb, spanning_gpus, spanning_s = [0.0] * count, [0.0] * count, [0.0] * count
        for job in game.runner.running.values():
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
                for slots in service.placed:
                    for slot in slots:
                        vram_gb[slot.node.index] += service.memory_used_gib() * slot.demand.count
        nodes: list[NodeView] = []
        for machine in cluster.machines:
            node = machine.node
            cpus_used = (node.cpu_milli - node.free_cpu_milli) / 1000.0
            nodes.append(
                NodeView(
                    node.index,
                    node.model,
                    node.gpus,
                    node.failed,
                    machine.load,
                    cpus_used * 1000.0 / max(node.cpu_milli, 1),
                    1.0 - node.free_ram_mib / max(node.ram_mib, 1),
                    vram_gb[node.index],
                    machine.memory_gb * node.gpus,
                    cpus_used,
                    node.cpu_milli / 1000.0,
                    machine.temperature_c,
                    cluster.ambient_c[tick],
                    machine.cooling,
                    POWER_LEVELS[machine.cap],
                    node.speed,
                    cluster.fragmentation.stranded_milli(node) / node.free_milli if node.free_milli else 0.0,
                    spanning_gpus[node.index],
                    spanning_s[node.index],
                    machine.cost,
                )
            )
        return ClusterView(
            tuple(nodes),
            cluster.rule,
            cluster.fragmentation.score(cluster.nodes),
            cluster.electricity[tick],
            cluster.work_fee,
            cluster.undelivered_penalty,
            cluster.undelivered_gpu_s / game.tick_s,
            cluster.last_cost,
        )
