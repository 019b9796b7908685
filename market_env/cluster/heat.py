"""A node's power, temperature and throttling. Every constant here is an assumption."""

import math
from typing import Final

from mypy_extensions import mypyc_attr

from market_env.cluster.node import Node
from scenarios.hardware import GPUS
from scenarios.units import HOUR_S, MILLI

IDLE_POWER: Final = 0.1  # of TDP
BUSY_POWER: Final[tuple[float, ...]] = (0.55, 0.8, 1.0)  # of TDP, under a low, normal and high cap
CAP_SPEED: Final[tuple[float, ...]] = (0.88, 1.0, 1.06)
RISE_AT_TDP_C: Final[tuple[float, ...]] = (95.0, 76.0, 62.0, 50.0)  # above ambient, by cooling level
COOLING_POWER: Final[tuple[float, ...]] = (0.02, 0.08, 0.18, 0.34)  # of TDP, by cooling level
THROTTLE_FROM_C: Final = 85.0
THROTTLE_PER_C: Final = 0.03
SLOWEST: Final = 0.4
NORMAL: Final = 1
STARTING_COOLING: Final = 2
STARTING_LOAD: Final = 0.8


def throttle(temperature_c: float) -> float:
    """The share of its speed that a GPU keeps."""
    return max(1.0 - THROTTLE_PER_C * max(temperature_c - THROTTLE_FROM_C, 0.0), SLOWEST)


def power_share(load: float, cap: int) -> float:
    """GPU power over TDP."""
    return IDLE_POWER + (BUSY_POWER[cap] - IDLE_POWER) * load


def settles_at_c(ambient_c: float, load: float, cap: int, cooling: int) -> float:
    """Where a node's temperature ends up if nothing changes."""
    return ambient_c + RISE_AT_TDP_C[cooling] * power_share(load, cap)


def least_cooling(ambient_c: float, load: float, cap: int, limit_c: float = THROTTLE_FROM_C) -> int:
    """The lowest level at which a node settles within the limit, or the highest if none does."""
    for level in range(3):
        if settles_at_c(ambient_c, load, cap, level) <= limit_c:
            return level
    return 3


@mypyc_attr(serializable=True)
class Machine:
    """The physical side of a node."""

    def __init__(self, node: Node, upkeep_per_hour: float, ambient_c: float, inertia_s: float, tick_s: float) -> None:
        gpu = GPUS[node.model]
        self.node = node
        self.tdp_kw = gpu.tdp_w * node.gpus / 1000.0
        self.memory_gb = float(gpu.memory_gib)
        self.upkeep_per_hour = upkeep_per_hour
        self.tick_s = tick_s
        self.heat_kept = math.exp(-tick_s / inertia_s)
        self.cap = NORMAL
        self.cooling = STARTING_COOLING
        self.temperature_c = settles_at_c(ambient_c, STARTING_LOAD, NORMAL, STARTING_COOLING)
        self.load = 0.0
        self.cost = 0.0  # of the last tick
        self.repaired_tick = 0
        self.block_rank = 0  # a wholesale node is there while its pool has sold this many blocks
        self.absent = False  # its node then counts as failed, but needs no repair and no upkeep

    def set_speed(self) -> None:
        """From its power cap and its temperature as the tick opens."""
        self.node.speed = CAP_SPEED[self.cap] * throttle(self.temperature_c)

    def run(self, ambient_c: float) -> float:
        """Move the temperature on by a tick of steady power, and return the kWh used."""
        self.load = min(max(self.node.busy_milli_s / (self.node.gpus * MILLI * self.tick_s), 0.0), 1.0)
        drawn = self.load * throttle(self.temperature_c)
        target_c = ambient_c if self.node.failed else settles_at_c(ambient_c, drawn, self.cap, self.cooling)
        self.temperature_c = target_c + (self.temperature_c - target_c) * self.heat_kept
        if self.node.failed:
            return 0.0
        return self.tdp_kw * (power_share(drawn, self.cap) + COOLING_POWER[self.cooling]) * self.tick_s / HOUR_S
