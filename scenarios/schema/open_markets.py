"""What lies around the auctions: a forward book, an outside cloud and shocks to demand. Each is off unless given."""

from pydantic import Field

from scenarios.schema.base import Amount, Count, GpuName, Map, Model, Positive, Range
from scenarios.units import HOUR_S


class Forwards(Model):
    """A book of limit orders for each delivery window, and the blocks that the house sells into it."""

    window_ticks: Count = Field(8, description="Length of a window; window 0 starts with the episode")
    windows_ahead: int = Field(6, ge=1, le=64, description="Windows that can be traded")
    block_windows: int = Field(6, ge=1, le=1024, description="Length of a block, which is one pod of wholesale nodes")
    block_price: Amount = Field(2.0, description="Dollars per GPU-hour, times the pool's `price_factor`")


class CloudPrice(Model):
    """Dollars per GPU-hour for one GPU type."""

    on_demand: Positive = Field(description="Always there")
    interruptible: Positive | None = Field(None, description="There only some of the time")


class Cloud(Model):
    """Capacity outside the cluster, billed by the second."""

    prices: Map[GpuName, CloudPrice] = Field(min_length=1, description="By pool")
    startup_s: Amount = Field(600.0, description="Billed time before work starts there")
    up_s: Positive = Field(1.5 * HOUR_S, description="Mean time for which interruptible capacity lasts")
    down_s: Positive = Field(3 * HOUR_S, description="Mean time until it is back")


class Shocks(Model):
    """Spells in which more work, or less, arrives for every tenant."""

    every_s: Positive = Field(12 * HOUR_S, description="Mean time between them")
    duration_s: Range = Field((2 * HOUR_S, 5 * HOUR_S), description="Uniform")
    load: Range = Field((1.5, 3.0), description="Multiplies arrivals; uniform")
    inspection_notice_s: Amount = Field(6 * HOUR_S, description="How far ahead `inspect_market` shows them")
