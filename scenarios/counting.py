"""A seat's `count`, which makes more seats like it, or fewer."""

import copy
from itertools import count
from typing import Any

from scenarios.errors import InputError
from scenarios.schema.base import MAX_SEATS
from scenarios.schema.scenario import role_of


def with_counted_seats(fields: dict[str, Any], source: str) -> dict[str, Any]:
    """A scenario's fields, in which each seat that states a `count` has that many of its role and label."""
    seats = fields.get("seats")
    if not isinstance(seats, dict) or not all(isinstance(seat, dict) for seat in seats.values()):
        return fields
    counted = [name for name, seat in seats.items() if "count" in seat]
    if not counted:
        return fields
    seats = {name: copy.deepcopy(seat) for name, seat in seats.items()}  # one by one, since YAML aliases share them
    for name in counted:
        if name not in seats:
            continue
        wanted = seats[name].pop("count")
        if type(wanted) is not int or not 1 <= wanted <= MAX_SEATS:
            raise InputError(f"{source}: seats.{name}.count: give a whole number from 1 to {MAX_SEATS:,}")
        _resize(seats, name, wanted)
    return fields | {"seats": seats}


def _resize(seats: dict[str, Any], name: str, wanted: int) -> None:
    """New seats take the lowest free numbers. Those of a team join its owner, whose budget grows by theirs."""
    role, label = role_of(str(name)), seats[name].get("label")
    others = [other for other, seat in seats.items() if (role_of(str(other)), seat.get("label")) == (role, label)]
    others.remove(name)
    for other in others[wanted - 1 :]:
        if owner := _owner_of(seats, other):
            owner["organisation"]["teams"] = [team for team in owner["organisation"]["teams"] if team != other]
        del seats[other]
    free_names = (f"{role}_{number}" for number in count() if f"{role}_{number}" not in seats)
    owner = _owner_of(seats, name)
    for _ in range(wanted - 1 - len(others)):
        new_name = next(free_names)
        seats[new_name] = seats[name]
        if owner:
            owner["organisation"]["teams"] = [*owner["organisation"]["teams"], new_name]
            if all(isinstance(seat.get("budget"), int | float) for seat in (owner, seats[name])):
                owner["budget"] += seats[name]["budget"]


def _owner_of(seats: dict[str, Any], team: str) -> Any:
    for seat in seats.values():
        organisation = seat.get("organisation")
        teams = organisation.get("teams") if isinstance(organisation, dict) else None
        if isinstance(teams, list | tuple) and team in teams:
            return seat
    return None
