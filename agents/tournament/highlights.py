"""Each entry's best and worst episode, as pages to watch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agents.tournament.admission import is_older
from agents.tournament.episodes import Row
from agents.tournament.player import Custody
from agents.tournament.replaying import Replay
from agents.tournament.store import Store
from agents.workers import Workers
from market_env.viewer.page import viewer_page
from scenarios.errors import InputError
from scenarios.outputs import write_output
from scenarios.schema.scenario import Scenario


@dataclass(frozen=True)
class Highlight:
    """One entry's part in one episode. `page` is empty where it could not be played again."""

    episode: int
    seat: str
    reward: float
    row: Row
    has_fault: bool = False
    page: str = ""


def _extremes(store: Store) -> dict[int, list[Highlight]]:
    """By ranked entry, its best and its worst in the tournament's own format. One with a fault counts as worse."""
    settings = store.settings()
    found: dict[int, list[Highlight]] = {}
    for row in store.rows():
        if row["kind"] != settings.format:
            continue
        for index, seat, reward, fault in zip(row["entries"], row["seats"], row["rewards"], row["faults"]):
            if settings.entries[index].ranked:
                this = Highlight(row["episode"], seat, reward, row, bool(fault))
                best, worst = found.get(index, [this, this])
                found[index] = [
                    this if reward > best.reward else best,
                    min(worst, this, key=lambda own: (not own.has_fault, own.reward)),
                ]
    return found


def _page(replay: Replay) -> str:
    try:
        result, same = replay.play()
    except InputError:  # the standings do not need it
        return ""
    row = replay.row
    faults = [*zip(row["seats"], row["fault_ticks"], row["faults"])]
    faults += [(seat, tick, fault) for seat, (_, tick, fault) in row["rivals"].items()]
    told = [
        f"{replay.entries[seat].name}, as {seat}, failed in tick {tick} and gave no orders from then on: {fault}"
        for seat, tick, fault in faults
        if fault
    ]
    return viewer_page(result, f"Episode {row['episode']}", told) if same else ""


def _replays(store: Store, scenarios: Sequence[Scenario], custody: Custody, rows: list[Row]) -> dict[int, Replay]:
    replays = {}
    for row in rows:
        with suppress(InputError):  # as for a language model, which is never asked again
            replays[row["episode"]] = Replay.of(store, scenarios[row["scenario"]], row, custody)
    return replays


def write_highlights(
    store: Store, scenarios: Sequence[Scenario], custody: Custody, workers: Workers
) -> dict[int, list[Highlight]]:
    """Write the pages that the folder lacks. Entries that call an endpoint are not run again, since that costs."""
    extremes = _extremes(store)
    rows = {highlight.episode: highlight.row for pair in extremes.values() for highlight in pair}
    paths = {episode: store.folder / "episodes" / f"{episode}.html" for episode in rows}
    missing = [row for episode, row in rows.items() if not paths[episode].exists()]
    if not custody.relay and not is_older(store.settings()):
        replays = _replays(store, scenarios, custody, missing)
        for episode, page in zip(replays, workers.map(_page, replays.values())):
            if page:
                write_output(paths[episode], page)

    def linked(highlight: Highlight) -> Highlight:
        if not paths[highlight.episode].exists():
            return highlight
        return replace(highlight, page=f"episodes/{highlight.episode}.html#seat={highlight.seat}")

    return {index: [linked(highlight) for highlight in pair] for index, pair in extremes.items()}
