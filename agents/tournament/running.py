"""Plans a tournament, plays what is not yet played, and replays any of its episodes."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import combinations_with_replacement
from pathlib import Path

from agents.catalogue import Recipe, names_for
from agents.tournament.entries import Entry, Player, find_entries
from agents.tournament.episodes import BLOCK_SEEDS, Block, play_block, seat_players, seats_for
from agents.tournament.standings import Standings
from agents.tournament.store import Format, Settings, Store, stored
from agents.workers import Workers
from market_env.game import ENV_VERSION
from market_env.market.resolving import under
from market_env.records.result import Result, older_rules
from scenarios.errors import InputError
from scenarios.progress import Track, untracked
from scenarios.schema.scenario import ROLES, Scenario

FINALISTS = 6  # in the field format, the leaders that also duel
FINAL_SEEDS = 10
MAX_EPISODES = 5_000_000


def _role(entries: Sequence[Entry], scenarios: Sequence[Scenario], given: str | None) -> str:
    """The first that every scenario seats and every bundled entry plays."""
    seated = [role for role in ROLES if given in (None, role) and all(seats_for(s, role) for s in scenarios)]
    bundled = [entry for entry in entries if not entry.is_file]
    for role in (role for role in seated if all(role in entry.recipe.roles for entry in bundled)):
        return role
    if not seated:
        raise InputError(f"not every scenario has a {given or 'common'} seat")
    misfit = next(entry for entry in bundled if seated[0] not in entry.recipe.roles)
    raise InputError(f"{misfit.name} does not play {seated[0]}; a tournament is for one role, set with --role")


def play_tournament(
    given: Sequence[str],
    scenarios: Sequence[Scenario],
    out: Path,
    workers: Workers,
    role: str | None = None,
    seeds: int = 30,
    format: Format = "field",
    limit_s: float = 5.0,
    track: Track = untracked,
) -> Standings:
    """Play whatever the folder does not hold yet, and return the standings."""
    entries = find_entries(given)
    role = _role(entries, scenarios, role)
    entries = entries or find_entries(names_for(role))
    ranked = len(entries)
    present = {entry.recipe.source for entry in entries if not entry.is_file and not entry.recipe.params}
    entries += [Entry(name, Recipe(name)) for name in names_for(role) if name not in {*present, "pretrained"}]
    can_duel = all(len(seats_for(scenario, role)) > 1 for scenario in scenarios)
    if format == "duel" and not can_duel:
        raise InputError(f"a duel needs two {role} seats in every scenario")
    if len(scenarios) * seeds * (len(entries) + (ranked**2 if format == "duel" else 0)) > MAX_EPISODES:
        raise InputError(f"that is past the limit of {MAX_EPISODES:,} episodes")
    kept = [stored(index, entry, index < ranked) for index, entry in enumerate(entries)]
    store = Store(out)
    settings = Settings(
        format=format,
        role=role,
        seeds=seeds,
        time_limit_s=limit_s,
        entries=kept,
        scenarios=list(scenarios),
        mechanism_digest=_mechanism_digest(scenarios[0]),
    )
    if store.finished_under_older_rules(settings):
        return Standings(store)
    played = store.open(settings, entries)

    def play(lineups: Sequence[tuple[int, ...]], count: int) -> None:
        nonlocal played
        blocks = [
            Block(
                scenario_index=at,
                scenario=scenario,
                role=role,
                entries=tuple((i, entries[i]) for i in lineup),
                seeds=range(count)[first:][:BLOCK_SEEDS],
                limit_s=limit_s,
            )
            for lineup in lineups
            for at, scenario in enumerate(scenarios)
            for first in range(0, count, BLOCK_SEEDS)
        ]
        left = blocks[played:]
        played = max(played - len(blocks), 0)
        for rows in track(workers.map(play_block, left), len(left)):
            store.append(rows)

    play([*((index,) for index in range(len(entries))), ()], seeds)
    if format == "duel":
        play(list(combinations_with_replacement(range(ranked), 2)), seeds)
    elif can_duel:
        means = Standings(store).field.mean((1, 2))
        faulty = {row["entries"][0] for row in store.rows() if len(row.get("entries", ())) == 1 and row["faults"][0]}
        leaders = sorted((i for i in range(ranked) if i not in faulty), key=lambda i: -means[i])[:FINALISTS]
        play(list(combinations_with_replacement(leaders, 2)) if len(leaders) > 1 else [], min(seeds, FINAL_SEEDS))
    return Standings(store)


def replay_episode(folder: Path, number: int, mechanism: str | None = None) -> tuple[Result, bool]:
    """The episode in full, and whether its rewards are the recorded ones. This runs the stored entries' code."""
    store = Store(folder)
    settings = store.settings()
    row = next((row for row in store.rows() if row.get("episode") == number), None)
    if row is None:
        raise InputError(f"{folder}: there is no episode {number}; episodes.csv lists them")
    scenario = under(settings.scenarios[row["scenario"]], mechanism)
    if settings.mechanism_digest != _mechanism_digest(scenario):
        raise InputError(f"{folder}: give --mechanism the file that it was played under, unchanged")
    with ExitStack() as stack:
        players = {
            seat: stack.enter_context(closing(Player(store.entry(settings.entries[index]), settings.time_limit_s)))
            for seat, index in zip(seats_for(scenario, settings.role), row["entries"])
        }
        match = seat_players(scenario, row["seed"], players, row["fault_ticks"], record=True).run()
    same = [match.scores()[seat] for seat in players] == row["rewards"]
    if not same and settings.env_version != ENV_VERSION:
        raise InputError(f"{folder}: {older_rules(settings.env_version)}")
    return match.result(), same


def _mechanism_digest(scenario: Scenario) -> str:
    return scenario.own_mechanism.digest if scenario.own_mechanism else ""
