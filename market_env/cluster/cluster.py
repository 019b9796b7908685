"""The whole cluster through a tick: failures, the operator's settings, energy and the operator's pay."""

import math

from mypy_extensions import mypyc_attr

from market_env.cluster.fragmentation import Fragmentation
from market_env.cluster.heat import Machine, least_cooling
from market_env.cluster.node import MIB_PER_GB, Demand, Node
from market_env.cluster.placement import Placer
from market_env.core.ledger import ENERGY, UNDELIVERED, UPKEEP, WORK_FEE, Ledger
from market_env.core.seat import Seat
from market_env.market.pool import Pool
from market_env.orders import POWER_LEVELS, OperatorOrder, allocate, maintain, migrate_load, set_cooling, set_placement
from scenarios.hardware import GPUS
from scenarios.randomness import Redraws, exponential, series, stream
from scenarios.schema.scenario import Scenario
from scenarios.units import HOUR_S, MILLI, micros


def _pool_of(node: Node, pools: list[Pool]) -> Pool:
    for pool in pools:
        if pool.name == node.model:
            return pool
    raise AssertionError(node.model)


@mypyc_attr(serializable=True)
class Cluster:
    """Owns the nodes' failures, heat and energy, the placement rule, and the operator's side of the books."""

    def __init__(self, scenario: Scenario, seed: int, operator: Seat | None, redraws: Redraws = ()) -> None:
        facility = scenario.facility
        ticks = scenario.ticks
        tick_s = scenario.tick_s
        self.operator = operator
        self.seed = seed
        self.tick_s = tick_s
        self.rule: str = facility.placement
        self.work_fee = facility.work_fee
        self.undelivered_penalty = facility.undelivered_penalty
        self.maintenance_fee = facility.maintenance_fee
        self.ambient_c = series(facility.ambient_c, seed, "ambient", ticks, tick_s, redraws)
        self.electricity = series(facility.electricity_per_kwh, seed, "electricity", ticks, tick_s, redraws)
        self.machines: list[Machine] = []
        blocks: dict[str, int] = {}
        for group in scenario.nodes:
            for position in range(group.count):
                node = Node(
                    len(self.machines), group.gpu, group.gpus, int(group.cpus * MILLI), int(group.ram_gb * MIB_PER_GB)
                )
                self.machines.append(
                    Machine(node, group.upkeep_per_hour, self.ambient_c[0], facility.thermal_inertia_s, tick_s)
                )
                if group.wholesale:
                    if position % group.pod == 0:
                        blocks[group.gpu] = blocks.get(group.gpu, 0) + 1
                    self.machines[-1].block_rank = blocks[group.gpu]
        self.nodes = [machine.node for machine in self.machines]
        self.work_rates = [float(GPUS[pool].work_rate) for pool in scenario.pools]
        self.fragmentation = Fragmentation([])
        self.placers: list[Placer] = []
        self.failures: dict[int, list[tuple[int, int]]] = {}  # tick -> (node, ticks to repair)
        if facility.failure_every_s is not None:
            every_ticks = facility.failure_every_s / tick_s
            for from_tick, its_seed in [(1, seed), *redraws]:
                self._draw_failures(its_seed, range(from_tick, ticks), every_ticks, facility.repair_s / tick_s)
        self.migrations: dict[tuple[int, bool], Node] = {}  # ordered for this tick, by (node, spanning gangs only)
        self.work_gpu_s = 0.0  # in this tick, in H100 terms
        self.undelivered_gpu_s = 0.0
        self.last_cost = 0.0
        self.kwh = 0.0

    def expect(self, workload: list[Demand], pools: list[Pool]) -> None:
        """Learn what typical jobs look like, for fragmentation."""
        largest = max([node.gpus for node in self.nodes])
        self.fragmentation = Fragmentation([d if d.count <= largest else d.part(largest) for d in workload])
        rng = stream(self.seed, "placement")
        self.placers = [
            Placer([n for n in self.nodes if n.model == pool.name], self.fragmentation, rng) for pool in pools
        ]

        for pool, placer in zip(pools, self.placers):
            pool.node_sizes = tuple([node.gpus * MILLI for node in placer.nodes])

    def _draw_failures(self, seed: int, ticks: range, every_ticks: float, repair_ticks: float) -> None:
        """They take the place of any that were drawn for those ticks."""
        self.failures = {tick: nodes for tick, nodes in self.failures.items() if tick < ticks.start}
        rng = stream(seed, "failures")
        for node in self.nodes:
            tick = ticks.start - 1 + math.ceil(exponential(rng) * every_ticks)
            while tick < ticks.stop:
                down = max(math.ceil(exponential(rng) * repair_ticks), 1)
                self.failures.setdefault(tick, []).append((node.index, down))
                tick += down + math.ceil(exponential(rng) * every_ticks)

    def fail_and_repair(self, pools: list[Pool], tick: int) -> bool:
        """Bring nodes down and up, wholesale ones included. Returns whether one has just gone."""
        for index, down in self.failures.get(tick) or []:
            self.machines[index].repaired_tick = tick + down
            if self.operator is not None and not self.machines[index].absent:
                self.operator.tell("node_failed", f"node {index} failed")
        gone = False
        for machine in self.machines:
            node = machine.node
            if machine.block_rank:
                machine.absent = machine.block_rank > _pool_of(node, pools).blocks_sold
            if node.failed != (machine.absent or machine.repaired_tick > tick):
                node.failed = not node.failed
                gone = gone or node.failed
                _pool_of(node, pools).healthy_milli += (-MILLI if node.failed else MILLI) * node.gpus
        return gone

    def report_room(self, pools: list[Pool]) -> None:
        """Tell each pool what is free on its nodes, for its mechanism."""
        for pool in pools:
            nodes = self.placers[pool.index].nodes
            pool.node_room = tuple([-1 if node.failed else node.free_milli for node in nodes])

    def place_by(self, order: set_placement) -> None:
        """New work is placed by this rule from now on."""
        self.rule = order.rule

    def cool(self, seat: Seat, order: set_cooling) -> None:
        """The level holds until it is changed."""
        for machine in self._chosen(seat, order, order.node):
            machine.cooling = order.level

    def cap_power(self, seat: Seat, order: allocate) -> None:
        """The cap holds until it is changed."""
        for machine in self._chosen(seat, order, order.node):
            machine.cap = POWER_LEVELS.index(order.power)

    def migrate(self, seat: Seat, order: migrate_load) -> None:
        """Note the migration, which happens once the tick's preemptions have made room."""
        for machine in self._chosen(seat, order, order.node):
            self.migrations[machine.node.index, order.spanning_only] = machine.node

    def repair(self, seat: Seat, order: maintain, ledger: Ledger, tick: int) -> None:
        """Charge the fee for each failed node, which is back in the next tick."""
        failed = [
            machine for machine in self._chosen(seat, order, order.node) if machine.node.failed and not machine.absent
        ]
        if not failed:
            seat.refuse(order, "unsuitable", "nothing there has failed")
        for machine in failed:
            machine.repaired_tick = tick + 1
            ledger.post(seat.account, ledger.outside, UPKEEP, micros(self.maintenance_fee), "repair")

    def _chosen(self, seat: Seat, order: OperatorOrder, node: int | None) -> list[Machine]:
        if node is None:
            return self.machines
        if node >= len(self.machines):
            seat.refuse(
                order, "unknown_name", f"there is no node {node}; they are numbered 0 to {len(self.machines) - 1}"
            )
        return self.machines[node : node + 1]

    def begin_tick(self, curtailed_milli: int) -> None:
        """Fix each node's speed for the tick. Leased GPUs lost to failures count as not delivered."""
        self.work_gpu_s = 0.0
        self.undelivered_gpu_s = curtailed_milli * self.tick_s / MILLI
        for machine in self.machines:
            machine.set_speed()
            machine.node.busy_milli_s = (machine.node.gpus * MILLI - machine.node.free_milli) * self.tick_s

    def deliver(self, pool: int, gpus: float, seconds: float, new_work_s: float, speed: float) -> None:
        """Book a gang's stretch on the nodes: new work earns the fee, and speed below 1 is time not delivered."""
        self.work_gpu_s += gpus * new_work_s * self.work_rates[pool]
        self.undelivered_gpu_s += gpus * seconds * max(1.0 - speed, 0.0)

    def settle(self, ledger: Ledger, tick: int) -> None:
        """Run the nodes' heat through the tick, and post energy, upkeep and the operator's pay."""
        operator = self.operator
        ambient_c = self.ambient_c[tick]
        price = self.electricity[tick]
        kwh, upkeep = 0.0, 0.0
        for machine in self.machines:
            if operator is None or operator.bankrupt:
                load = machine.node.busy_milli_s / (machine.node.gpus * MILLI * self.tick_s)
                machine.cooling = least_cooling(ambient_c, load, machine.cap)
            used = machine.run(ambient_c)
            kept = 0.0 if machine.absent else machine.upkeep_per_hour * self.tick_s / HOUR_S
            machine.cost = used * price + kept
            kwh += used
            upkeep += kept
        self.kwh += kwh
        self.last_cost = kwh * price + upkeep
        payer = ledger.house if operator is None else operator.account
        ledger.post(payer, ledger.outside, ENERGY, micros(kwh * price), "electricity", kwh)
        ledger.post(payer, ledger.outside, UPKEEP, micros(upkeep), "nodes")
        if operator is not None:
            ledger.post(
                payer, ledger.house, UNDELIVERED, micros(self.undelivered_penalty * self.undelivered_gpu_s / HOUR_S)
            )
            if not operator.bankrupt:
                ledger.post(ledger.house, payer, WORK_FEE, micros(self.work_fee * self.work_gpu_s / HOUR_S))
