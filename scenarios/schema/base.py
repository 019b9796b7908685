"""Number types, size limits and time series shared by every part of a scenario."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from scenarios.errors import unknown
from scenarios.hardware import GPUS
from scenarios.models import llm_named
from scenarios.units import DAY_S, HOUR_S

MAX_TICKS = 500_000
MAX_SEATS = 1024
MAX_GPUS = 100_000
MAX_JOBS = 1_000_000
MAX_REQUESTS = 5_000_000  # listed in a trace, or simulated one by one


class Model(BaseModel):
    """A part of a scenario: frozen, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


K = TypeVar("K")
V = TypeVar("V")


class ReadOnly(dict[K, V]):
    """Scenarios are shared between episodes, so a change to one would change them all."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a scenario cannot be changed; make another with scenarios.load(scenario, overrides)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> Any:
        return ReadOnly, (dict(self),)


Map = Annotated[dict[K, V], AfterValidator(lambda given: ReadOnly(given))]


def _known_gpu(name: str) -> str:
    if name not in GPUS:
        raise ValueError(unknown("GPU", name, GPUS))
    return name


def _known_llm(name: str) -> str:
    llm_named(name)
    return name


def _ascending(pair: Any) -> Any:
    if pair[0] > pair[1]:
        raise ValueError(f"a range is [low, high], got {list(pair)}")
    return pair


Amount = Annotated[float, Field(ge=0, le=1e12)]
Positive = Annotated[float, Field(gt=0, le=1e12)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Range = Annotated[tuple[Positive, Positive], AfterValidator(_ascending)]
AmountRange = Annotated[tuple[Amount, Amount], AfterValidator(_ascending)]
CountRange = Annotated[tuple[Count, Count], AfterValidator(_ascending)]
GpuName = Annotated[str, AfterValidator(_known_gpu)]
LlmName = Annotated[str, AfterValidator(_known_llm)]


class Signal(Model):
    """A quantity over time. A plain number is a constant."""

    mean: Amount = Field(description="The level, until `steps` changes it")
    swing: Share = Field(0.0, description="Size of the cycle, as a share of the level")
    period_s: Positive = Field(DAY_S, description="Length of the cycle")
    peak_s: Amount = Field(14 * HOUR_S, description="When in the cycle it peaks; episodes start at midnight")
    spread: Share = Field(0.0, description="Each episode scales the level by up to this share either way")
    noise: Share = Field(0.0, description="Standard deviation of slowly wandering log noise")
    steps: tuple[tuple[Amount, Amount], ...] = Field((), description="[from second, level] pairs, in order")
    repeat_s: Positive | None = Field(None, description="The steps start again after this long")
    jitter_s: Amount = Field(0.0, description="Each episode delays the steps by up to this long")

    @model_validator(mode="before")
    @classmethod
    def _constant(cls, given: Any) -> Any:
        return given if isinstance(given, dict | Signal) else {"mean": given}

    @model_validator(mode="after")
    def _steps_in_order(self) -> Self:
        times = [at_s for at_s, _ in self.steps]
        if times != sorted(times):
            raise ValueError("steps must be in time order")
        return self

    @property
    def highest(self) -> float:
        """The highest level, before cycle and noise."""
        return max([self.mean, *(level for _, level in self.steps)])
