"""What a mechanism is given and what it returns. Quantities are thousandths of a GPU."""

from typing import Final, Protocol

from mypy_extensions import mypyc_attr

from market_env.core.frozen import Frozen
from market_env.core.sorting import descending
from scenarios.errors import InputError

MILLI: Final = 1000


def to_milli(gpus: float) -> int:
    return int(gpus * 1000.0 + 0.5)


@mypyc_attr(acyclic=True)
class Step(Frozen):
    """One step of a seat's bid."""

    def __init__(self, seat: int, milli_gpus: int, price: float, whole: bool = False, running: bool = False) -> None:
        self.seat: Final = seat
        self.milli_gpus: Final = milli_gpus
        self.price: Final = price  # dollars per GPU-hour
        self.whole: Final = whole  # all or nothing
        self.running: Final = running  # it had these GPUs in the last tick


class Supply(Frozen):
    """What is for sale."""

    def __init__(
        self,
        milli_gpus: int,
        reserve: float = 0.0,
        posted_price: float = 0.0,
        shares: tuple[float, ...] = (),
        usage: tuple[float, ...] = (),
    ) -> None:
        self.milli_gpus: Final = milli_gpus
        self.reserve: Final = reserve
        self.posted_price: Final = posted_price
        self.shares: Final = shares  # each seat's quota; they sum to 1
        self.usage: Final = usage  # each seat's GPU-hours so far, fading with time


@mypyc_attr(acyclic=True)
class Award(Frozen):
    """GPUs for the step at a position, and their price per GPU-hour."""

    def __init__(self, step: int, milli_gpus: int, price: float) -> None:
        self.step: Final = step
        self.milli_gpus: Final = milli_gpus
        self.price: Final = price


class Mechanism(Protocol):
    """A pure function. Steps come in lottery order, at or above the reserve, so a stable sort breaks ties fairly."""

    def __call__(self, steps: list[Step], supply: Supply, /) -> list[Award]: ...


def check_awards(awards: list[Award], steps: list[Step], supply: Supply) -> None:
    """Hold a mechanism to the rules that the rest of the engine relies on."""
    seen = [False] * len(steps)
    total = 0
    for award in awards:
        if not 0 <= award.step < len(steps) or seen[award.step]:
            raise InputError(f"the mechanism returned {award}, whose step does not exist or is awarded twice")
        step = steps[award.step]
        seen[award.step] = True
        total += award.milli_gpus
        if not 0 < award.milli_gpus <= step.milli_gpus or (step.whole and award.milli_gpus < step.milli_gpus):
            raise InputError(f"the mechanism returned {award}, a quantity that {step} does not allow")
        if not 0.0 <= award.price <= step.price:
            raise InputError(f"the mechanism returned {award}, a price that {step} does not allow")
    if total > supply.milli_gpus:
        raise InputError(f"the mechanism awarded {total / 1000:g} GPUs of {supply.milli_gpus / 1000:g}")


def by_price(steps: list[Step]) -> list[int]:
    """Positions of the steps, highest price first, ties in the order given."""
    return descending([step.price for step in steps])


def running_first(steps: list[Step], order: list[int]) -> list[int]:
    return [index for index in order if steps[index].running] + [index for index in order if not steps[index].running]


def fit(step: Step, already: int, room: int) -> int:
    """How much more of a step fits in the room."""
    wanted = step.milli_gpus - already
    if wanted <= room:
        return wanted
    return 0 if step.whole else room


def fill(steps: list[Step], order: list[int], room: int) -> list[int]:
    """Each step's quantity when they are served in order, skipping those that do not fit."""
    filled = [0] * len(steps)
    for index in order:
        taken = fit(steps[index], 0, room)
        filled[index] = taken
        room -= taken
    return filled


def at_price(filled: list[int], price: float) -> list[Award]:
    return [Award(index, milli, price) for index, milli in enumerate(filled) if milli > 0]
