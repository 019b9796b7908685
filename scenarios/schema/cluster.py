"""Nodes, and the building around them."""

from typing import Literal

from pydantic import Field

from scenarios.schema.base import Amount, Count, GpuName, Model, Positive, Signal
from scenarios.units import HOUR_S

PlacementRule = Literal["first_fit", "best_fit", "random", "fgd", "compact", "split"]


class NodeGroup(Model):
    """Identical nodes. All nodes of one GPU type form a pool."""

    gpu: GpuName = Field("H100", description="GPU type")
    count: Count = Field(1, description="Nodes")
    gpus: Count = Field(8, le=128, description="GPUs in each")
    cpus: Positive = Field(128.0, description="CPU cores in each")
    ram_gb: Positive = Field(2048.0, description="RAM in each")
    upkeep_per_hour: Amount = Field(0.0, description="Dollars that each costs to keep, besides energy")
    wholesale: bool = Field(False, description="Each is there only while it is sold as a block")
    pod: Count = Field(1, description="Wholesale nodes in one block")
    price_factor: Positive = Field(1.0, description="Scales the pool's reserve and posted prices")
    gres: str = Field("", description="The site's own name for this type of GPU, which a job can ask for")
    partitions: tuple[str, ...] = Field((), description="Whose jobs may use them; empty means any")


class Facility(Model):
    """Weather, power, failures and the operator's contract."""

    placement: PlacementRule = Field("split", description="Placement rule at the start")
    ambient_c: Signal = Field(Signal(mean=22), description="Inlet air temperature")
    electricity_per_kwh: Signal = Field(Signal(mean=0.12), description="Dollars")
    thermal_inertia_s: Positive = Field(1200.0, description="Time constant of a node's temperature")
    failure_every_s: Positive | None = Field(None, description="Mean time between one node's failures")
    repair_s: Positive = Field(3 * HOUR_S, description="Mean time to repair")
    maintenance_fee: Amount = Field(1.5, description="Dollars for an immediate repair")
    work_fee: Amount = Field(0.25, description="Operator's dollars per H100-hour of work delivered")
    undelivered_penalty: Amount = Field(0.1, description="Operator's dollars per leased GPU-hour not delivered")
