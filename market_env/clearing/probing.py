"""Learns what a user's mechanism is like by putting it through small auctions, so that it need declare nothing."""

from collections.abc import Callable
from functools import cache
from random import Random

from market_env.clearing.registry import BUNDLED
from market_env.market.auction import Award, Step, Supply
from scenarios.units import MILLI

Clear = Callable[[list[Step], Supply], list[Award]]
Outcome = list[tuple[int, int, float]]  # each award's step, quantity and price

PROBES = 40
SHARES = (0.5, 0.3, 0.2)


def bundled_twin(clear: Clear) -> str:
    """The bundled mechanism that clears every probe just as this one does, or an empty name."""
    alike = [name for name, kind in BUNDLED.items() if not kind.queues]
    for index, (steps, supply) in enumerate(_probes()):
        outcome = _outcome(clear(list(steps), supply))
        alike = [name for name in alike if _bundled_outcomes(name)[index] == outcome]
        if not alike:
            return ""
    return alike[0]


def pays_its_bid(clear: Clear) -> bool:
    """Whether a winner pays more when it raises its bid."""
    supply = Supply(milli_gpus=8000, reserve=1.0, posted_price=2.0, shares=(0.4, 0.3, 0.3), usage=(0.0, 0.0, 0.0))
    paid: list[float] = []
    for price in (8.0, 16.0):
        steps = [Step(0, 4000, price), Step(1, 4000, 5.0), Step(2, 4000, 3.0)]
        paid += [award.price for award in clear(steps, supply) if award.step == 0]
    return len(paid) == 2 and paid[1] > paid[0] + 1e-9


def _outcome(awards: list[Award]) -> Outcome:
    return sorted((award.step, award.milli_gpus, round(award.price, 9)) for award in awards)


@cache
def _bundled_outcomes(name: str) -> list[Outcome]:
    mechanism = BUNDLED[name]()
    return [_outcome(mechanism.clear(list(steps), supply)) for steps, supply in _probes()]


@cache
def _probes() -> list[tuple[list[Step], Supply]]:
    """Scarce and slack auctions, with gangs, running work and unequal usage."""
    rng = Random("probes")
    probes = []
    for _ in range(PROBES):
        steps = [
            Step(
                seat=rng.randrange(len(SHARES)),
                milli_gpus=MILLI * rng.choice((1, 2, 4, 8)),
                price=rng.uniform(1.0, 9.0),
                whole=rng.random() < 0.6,
                running=rng.random() < 0.3,
            )
            for _ in range(rng.randint(2, 8))
        ]
        usage = tuple(rng.uniform(0.0, 50.0) for _ in SHARES)
        probes.append((steps, Supply(16 * MILLI, reserve=1.0, posted_price=2.0, shares=SHARES, usage=usage)))
    return probes
