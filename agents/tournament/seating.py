"""Who sits where, in each format."""

from collections.abc import Mapping, Sequence
from random import Random

from agents.analysis.field import alike_seats
from agents.tournament.episodes import Seating
from scenarios.schema.scenario import Scenario, role_of


def seats_for(scenario: Scenario, role: str) -> list[str]:
    """The seats of one role, in the scenario's order."""
    return [seat for seat in scenario.seats if role_of(seat) == role]


def contested_seats(scenario: Scenario, role: str) -> list[str]:
    """The seats that entries rotate through: those that are like the role's first.

    Where none is, they are the role's seats of the same sort, with a service or without. Each entry plays each of them
    on each seed, so their differences cancel.
    """
    seats = seats_for(scenario, role)
    alike = alike_seats(scenario, seats[0])
    if len(alike) > 1:
        return alike
    serves = scenario.seats[seats[0]].service is not None
    same_sort = [seat for seat in seats if (scenario.seats[seat].service is not None) == serves]
    return same_sort if len(same_sort) > 1 else seats


def duel_seatings(seats: Sequence[str], first: int, second: int) -> list[Seating]:
    """The pair in the seats, both ways round."""
    orders = dict.fromkeys([(first, second), (second, first)])
    return [dict(zip(seats, order)) for order in orders]


def market_seatings(
    seats: Mapping[str, Sequence[str]], entries: Mapping[str, Sequence[int]], seed: int
) -> list[Seating]:
    """One seed's episodes, in which every entry plays every seat of its role. Both arguments are by role.

    Each role's entries stand in a ring, in an order that the seed draws, and the ring turns by one for each episode.
    With fewer entries than seats it has gaps, which the field fills.
    """
    rings: dict[str, list[int | None]] = {}
    for role, members in entries.items():
        rings[role] = [*members, *[None] * (len(seats[role]) - len(members))]
        Random(f"{seed}/{role}/ring").shuffle(rings[role])
    seatings = []
    for turned in range(max(map(len, rings.values()))):
        seating = {}
        for role, ring in rings.items():
            for place, seat in enumerate(seats[role]):
                member = ring[(place + turned) % len(ring)]
                if member is not None:
                    seating[seat] = member
        seatings.append(seating)
    return seatings


def drawn_rivals(populations: Mapping[str, Sequence[int]], scenario: Scenario, taken: Seating, seed: int) -> Seating:
    """A seat's draw depends on the seed alone, so every entry meets the same field."""
    return {
        seat: Random(f"{seed}/{seat}/rival").choice(members)
        for seat, members in populations.items()
        if seat in scenario.seats and seat not in taken
    }
