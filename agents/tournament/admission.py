"""From what the organiser asks for to a tournament's settings: roles, rivals, seeds and late entries."""

import logging
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.catalogue import Recipe, names_for
from agents.tournament.entries import Entry, find_entries
from agents.tournament.player import Custody, Player
from agents.tournament.seating import seats_for
from agents.tournament.store import Format, Settings, StoredEntry, stored
from market_env.engine.game import ENV_VERSION
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import FLAGSHIP_ROLES, ROLES, Scenario, role_of

Seeds = int | range | str | None
FIRST_SEEDS = {"field": 30, "duel": 30, "market": 8}  # a market plays each entry in every seat on each seed
MAX_EPISODES = 5_000_000


@dataclass
class Admitted:
    """A tournament's settings, with its entries in the same order."""

    settings: Settings
    entries: list[Entry]
    left_out: list[str]


def seed_settings(seeds: Seeds, format: Format) -> dict[str, Any]:
    """A number gives so many secret seeds, and A:B or a range gives known ones. None spends them where in doubt."""
    if isinstance(seeds, str):
        first, colon, end = (part.strip() for part in seeds.partition(":"))
        if not first.isdecimal() or (colon and not end.isdecimal()):
            raise InputError(f"seeds are a number such as 30, or known ones such as 0:30, not {seeds!r}")
        seeds = range(int(first), int(end)) if colon else int(first)
    if seeds is None:
        return {"seeds": FIRST_SEEDS[format], "adaptive": True, "secret": secrets.token_hex(16)}
    if isinstance(seeds, range):
        if seeds.step != 1 or seeds.start < 0 or seeds.stop - seeds.start < 2:
            raise InputError("a tournament needs at least two seeds, one after another")
        return {"seeds": seeds.stop - seeds.start, "first_seed": seeds.start}
    if seeds < 2:
        raise InputError("a tournament needs at least two seeds")
    return {"seeds": seeds, "secret": secrets.token_hex(16)}


def _roles(entries: Sequence[Entry], seated: Sequence[str], custody: Custody) -> list[str]:
    """The role that each entry is ranked in."""
    playable = []
    for entry in entries:
        said = Player(entry, custody).roles()
        roles = [role for role in seated if role in said]
        if not roles and not entry.is_file:
            raise InputError(f"{entry.name} does not play {' or '.join(seated)}, which is all that can be seated")
        playable.append(roles or list(seated))  # a file that does not fit has its fault, and stops nobody else
    # A bundled script for one role shows what the tournament is for. A file does not, or it could change the others'.
    for role in seated:
        if all(role in roles for entry, roles in zip(entries, playable) if not entry.is_file):
            return [role if role in roles else roles[0] for roles in playable]
    return [roles[0] for roles in playable]


def _rival_seats(
    seat: str, rival: Entry, scenarios: Sequence[Scenario], ranked_roles: Sequence[str], custody: Custody
) -> list[str]:
    """The seat that is named, or else every seat of the rival's role that has no service."""
    specs = {name: spec for scenario in scenarios for name, spec in scenario.seats.items()}
    if seat and seat not in specs:
        raise InputError(f"rivals: {unknown('seat', seat, specs)}")
    roles = Player(rival, custody).roles()
    if rival.problem or (seat and role_of(seat) not in roles):
        raise InputError(f"rivals: {rival.problem or f'{rival.name} cannot play {seat}'}")
    if seat:
        return [seat]
    if set(roles) >= set(FLAGSHIP_ROLES):
        roles = tuple(ranked_roles)
    return [name for name, spec in specs.items() if role_of(name) in roles and spec.service is None]


def admit(
    given: Sequence[str],
    scenarios: Sequence[Scenario],
    role: str | None,
    seeds: Seeds,
    format: Format,
    rivals: Sequence[str],
    custody: Custody,
    out: Path,
) -> Admitted:
    """Raises InputError if it cannot be played. A rival is STRATEGY or SEAT=STRATEGY."""
    if format not in FIRST_SEEDS:
        raise InputError(unknown("format", format, FIRST_SEEDS))
    seed_fields = seed_settings(seeds, format)
    least_seats = 2 if format == "duel" else 1
    seated = [
        name
        for name in ROLES
        if role in (None, name) and all(len(seats_for(world, name)) >= least_seats for world in scenarios)
    ]
    if not seated and format == "duel":
        raise InputError(f"a duel needs two {role or 'like'} seats in every scenario")
    if not seated:
        raise InputError(f"not every scenario has a {role or 'common'} seat")
    found = find_entries(given or names_for(seated[0]))
    entries = found.entries
    custody.check(entries, out)
    roles = _roles(entries, seated, custody)
    listed = [stored(index, entry, roles[index], ranked=True) for index, entry in enumerate(entries)]
    ranked_count = len(entries)
    ranked_roles = list(dict.fromkeys(roles))
    for ranked_role in ranked_roles:
        present = {entry.source for entry in listed if entry.role == ranked_role and not entry.params}
        for name in names_for(ranked_role):
            if name not in present and name != "pretrained":
                entries.append(Entry(name, Recipe(name)))
                listed.append(stored(len(listed), entries[-1], ranked_role, ranked=False))
    duels = ranked_count**2 if format == "duel" else 0
    if len(scenarios) * seed_fields["seeds"] * (len(entries) + duels) > MAX_EPISODES:
        raise InputError(f"that is past the limit of {MAX_EPISODES:,} episodes")
    populations: dict[str, list[int]] = {}
    for text in rivals:
        named = re.fullmatch(r"(\w+_\d+)=(.+)", text)
        seat, strategy = named.groups() if named else ("", text)
        is_list = not Path(strategy).exists() and ":" not in strategy
        for rival in find_entries(strategy.split(",") if is_list else [strategy]).entries:
            custody.check([rival], out)
            for name in _rival_seats(seat, rival, scenarios, ranked_roles, custody):
                populations.setdefault(name, []).append(len(entries))
            listed.append(stored(len(entries), rival, "", ranked=False, is_rival=True))
            entries.append(rival)
    settings = Settings(
        format=format,
        role=roles[0],
        time_limit_s=custody.limit_s,
        entries=listed,
        rivals=populations,
        scenarios=list(scenarios),
        mechanism_digest=mechanism_digest(scenarios[0]),
        **seed_fields,
    )
    return Admitted(settings, entries, found.left_out)


def mechanism_digest(scenario: Scenario) -> str:
    """Of a user's own file, or nothing."""
    return scenario.own_mechanism.digest if scenario.own_mechanism else ""


def is_older(kept: Settings) -> bool:
    """Whether it was played under other rules than today's, so that no episode can be added."""
    return kept.version < 3 or kept.env_version != ENV_VERSION


def check_same_older(kept: Settings, given: Settings, folder: Path) -> None:
    """The command that held an older tournament gives its standings again, if it was finished."""

    def outline(settings: Settings) -> object:
        ranked = [entry.name for entry in settings.entries if entry.ranked]
        return settings.format, settings.role, settings.seeds, ranked, [world.name for world in settings.scenarios]

    if outline(kept) != outline(given) or not (folder / "leaderboard.csv").exists():
        raise InputError(f"{folder} holds a tournament that was played under older rules; choose another --out")


def resumed(kept: Settings, asked: Admitted, folder: Path) -> Admitted:
    """The stored tournament, with any new entries as a late wave. Raises InputError if anything else has changed."""

    def comparable(settings: Settings) -> dict[str, object]:
        fields = settings.model_dump(exclude={"entries", "role", "secret", "adaptive", "first_seed"})
        fields["seeds"] = settings.seeds, settings.adaptive, settings.first_seed, bool(settings.secret)
        fields["rivals"] = {
            seat: [settings.entries[index].digest + settings.entries[index].name for index in members]
            for seat, members in settings.rivals.items()
        }
        return fields

    def identity(entry: StoredEntry) -> tuple[object, ...]:
        return entry.name, entry.digest, entry.role, entry.is_rival

    before, now = comparable(kept), comparable(asked.settings)
    changed = [name for name in now if now[name] != before[name]]
    at_hand = {identity(listed): entry for listed, entry in zip(asked.settings.entries, asked.entries)}
    missing = sorted({entry.name for entry in kept.entries if identity(entry) not in at_hand and not entry.is_rival})
    if missing:
        changed.append(f"entries ({','.join(missing[:5])})")
    if changed:
        others = ", ".join(changed)
        raise InputError(f"{folder} holds a tournament with other {others}; choose another --out, or remove it")
    listed = list(kept.entries)
    entries = [at_hand[identity(entry)] for entry in listed]
    wave = 1 + max(entry.wave for entry in listed)
    for late in asked.settings.entries:
        is_known = any(identity(entry) == identity(late) and entry.ranked >= late.ranked for entry in kept.entries)
        if not is_known:
            entries.append(at_hand[identity(late)])
            listed.append(stored(len(listed), entries[-1], late.role, late.ranked, wave))
    if kept.format == "market" and len(listed) > len(kept.entries):
        logging.getLogger(__name__).warning(
            "New entries join, so the market is played again with everyone, on the same seeds. Every score may change."
        )
    return Admitted(kept.model_copy(update={"entries": listed}), entries, asked.left_out)
