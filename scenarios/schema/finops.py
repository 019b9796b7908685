"""The organisation behind a finops seat: SaaS tools, LLM traffic and teams."""

from typing import Literal, Self

from pydantic import Field, model_validator

from scenarios.errors import unknown
from scenarios.schema.base import Amount, CountRange, Map, Model, Positive, ReadOnly, Share, Signal
from scenarios.schema.serving import Hosting

SELF_HOSTED = "self_hosted"


class Tool(Model):
    """A SaaS subscription, paid for by the seat."""

    seats: int = Field(ge=0, le=10**9, description="Seats paid for")
    active: int = Field(ge=0, description="Seats in use")
    price_per_month: Amount = Field(description="Dollars a seat")

    @model_validator(mode="after")
    def _active_are_paid(self) -> Self:
        if self.active > self.seats:
            raise ValueError(f"{self.active} active seats are more than the {self.seats} paid for")
        return self


class Tier(Model):
    """A paid API that serves some of the traffic."""

    weekly_requests: Positive = Field(description="Load at the start")
    weekly_cost: Amount = Field(description="Dollars for that load, which fixes the price of a request")
    p95_ms: Positive = Field(description="Latency at or below that load")
    sla_ms: Positive = Field(800.0, description="A higher p95 is a breach")
    quality: Amount = Field(1.0, description="Multiplies `request_value`")


class SelfHosted(Hosting):
    """The tier that runs on the seat's own GPUs; its SLA is `slo_ttft_ms`.

    It has the fields of Service from `model` to `lengths` too.
    """

    quality: Amount = Field(1.0, description="Multiplies `request_value`")


class Event(Model):
    """A surprise that lasts for the rest of the episode."""

    kind: Literal["idle_seats_on_one_tool", "idle_seats_across_tools", "more_requests"] = Field(
        description="What is added"
    )
    weekly_chance: Share = Field(description="Chance in a week")
    size: CountRange = Field(description="Seats, or weekly requests; uniform")
    tier: str | None = Field(None, description="The tier that gets more requests")


class Organisation(Model):
    """What a finops seat answers for. Its fiscal period is the episode."""

    teams: tuple[str, ...] = Field((), description="Tenant seats; their budgets are allowances")
    weekly_overhead: Amount = Field(1200.0, description="Dollars")
    tools: Map[str, Tool] = Field(default_factory=ReadOnly, description="By name")
    tiers: Map[str, Tier] = Field(default_factory=ReadOnly, description="By name")
    self_hosted: SelfHosted | None = Field(None, description="Adds the tier `self_hosted`, empty at the start")
    traffic: Signal = Field(Signal(mean=1), description="Multiplies the load on every tier")
    request_value: Amount = Field(0.15, description="Dollars for a request served at quality 1")
    events: tuple[Event, ...] = Field((), description="Seeded surprises")
    breach_per_week: Amount = Field(7500.0, description="Dollars for each tier in breach")
    churn_penalty: Amount = Field(15000.0, description="Dollars for trying to cut active seats")
    bankruptcy_penalty: Amount = Field(50000.0, description="Dollars")

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if SELF_HOSTED in self.tiers:
            raise ValueError(f"the tier name {SELF_HOSTED!r} is reserved")
        for event in self.events:
            if event.kind == "more_requests" and event.tier not in self.tiers:
                raise ValueError(f"events: {unknown('tier', event.tier, self.tiers)}")
            if event.kind != "more_requests" and not self.tools:
                raise ValueError(f"events: {event.kind} needs a tool")
        return self
