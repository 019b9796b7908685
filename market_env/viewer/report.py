"""An episode as one HTML page."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from market_env.plots.page import write_page
from market_env.records.result import Result
from market_env.viewer.data import packed
from market_env.viewer.page import embedded_viewer
from scenarios.errors import InputError

PICTURES = {
    "The whole episode": ("market",),
    "Leases, forwards and the cloud": ("forward_curve", "positions"),
    "Jobs": ("gantt", "graph"),
    "Serving": ("serving",),
    "Nodes": ("heat",),
    "Money": ("budget", "money"),
}


def write_report(result: Result, path: Path, notes: Sequence[str] = ()) -> Path:
    """Write the page, and return its path."""
    seats = result.seats[["seat", "label", "strategy", "reward", "spent", "gpu_hours"]]
    seats = seats.assign(bankrupt=result.seats.bankrupt.map({True: "yes", False: ""}))
    sections: dict[str, list[object]] = {"": [result.scenario.description, repr(result), list(notes)]}
    sections[""].append(embedded_viewer(packed(result)))
    sections["Seats"] = [seats]
    for heading, kinds in PICTURES.items():
        for kind in kinds:
            with suppress(InputError):  # this episode has nothing of that kind
                picture = result.plot(kind)
                sections.setdefault(heading, []).append(picture)
    first_seats = {role: seat for seat, role in zip(result.seats.seat[::-1], result.seats.role[::-1])}
    for role in ("broker", "finops", "operator", "house"):
        with suppress(KeyError, InputError):  # it has no such seat, or one that did nothing
            picture = result.plot("day", seat=first_seats[role])
            sections.setdefault("Each role's day", []).append(picture)
    sections.setdefault("Money", []).extend(["Showback, in dollars:", result.showback()])
    refusals = result.messages[result.messages.kind == "refusal"]
    if len(refusals):
        sections["The commonest refused orders"] = [refusals.value_counts(["seat", "text"]).head(10).reset_index()]
    write_page(path, f"{result.scenario.name}, seed {result.summary['seed']}", sections)
    return path
