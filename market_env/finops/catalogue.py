"""What the organisation buys outside the market: API tiers and SaaS tools."""

from typing import Final

from mypy_extensions import mypyc_attr

WEEKS_PER_MONTH: Final = 4.33
CONGESTION: Final = 0.4


@mypyc_attr(serializable=True)
class Tier:
    """Somewhere to send requests. Price and value are dollars for each."""

    def __init__(
        self, name: str, weekly_requests: float, price: float, value: float, base_p95_ms: float, sla_ms: float
    ) -> None:
        self.name = name
        self.starting_requests = weekly_requests
        self.weekly_requests = weekly_requests
        self.unmanaged_requests = weekly_requests  # had nothing been routed
        self.price = price
        self.value = value
        self.base_p95_ms = base_p95_ms
        self.sla_ms = sla_ms
        self.p95_ms = base_p95_ms

    def congest(self, traffic: float) -> None:
        """Latency rises with the share of the tier's traffic that is above its starting load."""
        load = self.weekly_requests * traffic
        excess = max(load - self.starting_requests, 0.0) / load if load else 0.0
        self.p95_ms = self.base_p95_ms * (1.0 + CONGESTION * excess)

    def breached(self) -> bool:
        """Only a tier that has traffic can be."""
        return self.weekly_requests > 0.0 and self.p95_ms > self.sla_ms


@mypyc_attr(serializable=True)
class Tool:
    """A subscription, and the seats that it would have without a budget owner."""

    def __init__(self, name: str, seats: int, active: int, price_per_month: float) -> None:
        self.name = name
        self.seats = seats
        self.unmanaged_seats = seats  # had none been cut or added
        self.active = active
        self.price_per_month = price_per_month

    def weekly_cost(self, seats: int) -> float:
        """Dollars for so many seats."""
        return seats * self.price_per_month / WEEKS_PER_MONTH

    def grow(self, idle_seats: int) -> None:
        """Add seats that nobody uses."""
        self.seats += idle_seats
        self.unmanaged_seats += idle_seats
