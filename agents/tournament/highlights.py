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
    page: str = ""


def _extremes(store: Store) -> dict[int, list[Highlight]]:
    """By ranked entry, its best and its worst in the tournament's own format."""
    settings = store.settings()
    found: dict[int, list[Highlight]] = {}
    for row in store.rows():
        if row["kind"] != settings.format:
            continue
        for index, seat, reward in zip(row["entries"], row["seats"], row["rewards"]):
            if settings.entries[index].ranked:
                this = Highlight(row["episode"], seat, reward, row)
                best, worst = found.get(index, [this, this])
                found[index] = [this if reward > best.reward else best, this if reward < worst.reward else worst]
    return found


def _page(replay: Replay) -> str:
    try:
        result, same = replay.play()
    except InputError:  # the standings do not need it
        return ""
    return viewer_page(result, f"Episode {replay.row['episode']}") if same else ""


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
