"""A tournament's CSV files and its page."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from agents.tournament.highlights import Highlight
from agents.tournament.standings import Standings
from agents.tournament.statistics import CLOSE_ENOUGH, replicator
from agents.tournament.store import Store
from market_env.plots.numbers import money, money_with_interval, with_interval
from market_env.plots.page import Link, write_page
from market_env.plots.style import Picture, figure, intervals, side_legend
from scenarios.files import to_csv
from scenarios.outputs import output_file, write_output

Sections = dict[str, list[object]]
HOW_THEY_PLAYED = {
    "field": "each alone against the field",
    "duel": "against each other in pairs, with seats swapped",
    "market": "together in one market, each in every seat",
}
FIGURES = [
    "Rank is one more than the number of entries that are clearly better, after correcting for the many comparisons.",
    "Score runs from 0 for doing nothing to 1 for the best bundled script, and can pass it.",
    "Effect on others is the change in the other seats' dollars against having this seat idle.",
    "Share of bound is all tenants' job welfare over an upper bound with full hindsight.",
    "The last three come from episodes in which the entry played alone against the field.",
]


def leaderboard_table(standings: Standings, role: str | None = None) -> pd.DataFrame:
    """The leaderboard, as it is printed."""
    rows = standings.leaderboard(role)
    tied = pd.Series([(row["role"], row["rank"]) for row in rows]).duplicated(keep=False)
    table = pd.DataFrame({
        "role": [row["role"] for row in rows],
        "rank": [f"{row['rank']}=" if same else str(row["rank"]) for row, same in zip(rows, tied)],
        "entry": [row["name"] for row in rows],
        "reward ($)": pd.Series([with_interval(row["mean"], row["ci95"]) for row in rows], dtype=object),
        "seeds": [row["seeds"] for row in rows],
        "score": [row["score"] for row in rows],
        "effect on others ($)": [row["effect_on_others"] for row in rows],
        "share of bound": [row["share_of_bound"] for row in rows],
        "faults": [row["faults"] for row in rows],
    })  # fmt: skip
    return table if table.role.nunique() > 1 else table.drop(columns="role")


def doubt_sentence(standings: Standings) -> str:
    """How much of the order is settled, and what the rest would take."""
    close = f"shown to be within {CLOSE_ENOUGH:.0%} of each other"
    pairs = len(standings.pairs_in_doubt())
    if not pairs:
        return f"Every pair of entries is told apart, or {close}."
    more_seeds = max(row["more_seeds"] for row in standings.leaderboard())
    count = "One pair of entries is" if pairs == 1 else f"{pairs:,} pairs of entries are"
    return f"{count} neither told apart nor {close}. About {more_seeds:,} more seeds would settle that."


def _winner_sentence(standings: Standings, role: str) -> str:
    first = [row for row in standings.leaderboard(role) if row["rank"] == 1]
    earned = f"{money_with_interval(first[0]['mean'], first[0]['ci95'])} in an episode"
    if len(first) == 1:
        return f"The best {role} is {first[0]['name']}, which earns {earned}."
    names = ", ".join(row["name"] for row in first[:8]) + " and others" * (len(first) > 8)
    return f"No {role} is clearly better than these: {names}. The first of them earns {earned}."


def fault_sentences(standings: Standings) -> list[str]:
    """For each entry or rival that had any, how many and the first cause."""
    return [
        f"{entry.name}, in {causes.total()} episodes: {next(iter(causes))}"
        for entry, causes in zip(standings.settings.entries, standings.faults)
        if causes and (entry.ranked or entry.is_rival)
    ]


def leaderboard_plot(standings: Standings, role: str | None = None) -> Picture:
    """Each entry's mean, with its interval."""
    rows = standings.leaderboard(role)
    return intervals({row["name"]: (row["mean"], *row["ci95"]) for row in rows}, "reward ($), with its 95% interval")


def replicator_plot(payoffs: pd.DataFrame) -> Picture:
    """How a population would shift, given what each entry earns against each other."""
    shares = replicator(payoffs.to_numpy())
    with figure() as (picture, (panel,)):
        for index in np.argsort(-shares.mean(0))[:10]:
            panel.plot(shares[:, index], label=f" {payoffs.index[index]}")  # a label that starts with _ is hidden
        panel.set(title="Replicator dynamics from equal shares", xlabel="time", ylabel="share of the population")
        side_legend(panel)
    return picture


def _write_episodes(store: Store, standings: Standings) -> None:
    """A line for each ranked entry in each episode. They are streamed, since there can be millions."""
    settings = standings.settings
    names = standings.names
    lines = (
        {
            "episode": row["episode"],
            "scenario": settings.scenarios[row["scenario"]].name,
            "seed": row["seed"],
            "format": row["kind"],
            "entry": names[index],
            "seat": row["seats"][place],
            "against": names[row["entries"][1 - place]] if row["kind"] == "duel" else "",
            "reward": row["rewards"][place],
            "fault": row["faults"][place],
        }
        for row in store.rows()
        for place, index in enumerate(row.get("entries", ()))
        if settings.entries[index].ranked
    )
    with output_file(store.folder / "episodes.csv") as file:
        while chunk := list(islice(lines, 5000)):
            text = to_csv(pd.DataFrame(chunk))
            file.write((text.partition("\n")[2] if file.tell() else text).encode())


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename_axis("entry").reset_index(allow_duplicates=True)


def _write_tables(standings: Standings, folder: Path) -> None:
    roles = standings.settings.roles()
    board = pd.DataFrame(standings.leaderboard())
    board[["ci95_low", "ci95_high"]] = board.pop("ci95").tolist()
    tables = {
        "leaderboard": board,
        "head_to_head": _with_names(pd.concat(map(standings.head_to_head, roles))),
        "payoffs": _with_names(pd.concat(map(standings.payoffs, roles))),
        "evolution": pd.concat(map(standings.evolution, roles)),
    }
    for name, table in tables.items():
        write_output(folder / f"{name}.csv", to_csv(table))
    _write_episodes(Store(folder), standings)


def _episode_cell(highlight: Highlight) -> object:
    text = f"episode {highlight.episode}: {money(highlight.reward, 2)}" + ", with a fault" * highlight.has_fault
    return Link(text, highlight.page) if highlight.page else text


def _role_sections(standings: Standings, role: str, highlights: Mapping[int, Sequence[Highlight]]) -> Sections:
    sections: Sections = {
        "Leaderboard": [leaderboard_table(standings, role), FIGURES, leaderboard_plot(standings, role)]
    }
    script, gains = standings.gains_by_kind(role)
    if not gains.empty:
        gains.insert(0, "in all", gains.sum(axis=1))
        sections["Where each gains and loses"] = [
            f"Dollars in an episode, less those of the best script, {script}, in the same seat on the same seeds.",
            _with_names(gains),
        ]
    episodes = [(standings.names[index], *map(_episode_cell, highlights[index])) for index in standings.in_order(role)]
    sections["Best and worst episodes"] = [
        "episodes.csv lists them all. To watch any other: gpu-market replay FOLDER --episode NUMBER --out DIR",
        pd.DataFrame(episodes, columns=["entry", "best", "worst"]),
    ]
    sections["Head to head"] = [
        "The share of seeds on which the row earned more than the column. A tie counts as half.",
        _with_names(standings.head_to_head(role)),
    ]
    payoffs = standings.payoffs(role)
    if len(payoffs):
        sections["Duels"] = [
            "Dollars that the row earned against the column, over both seats. Evolution is judged on these means, "
            "which have no intervals: treat close shares as ties.",
            _with_names(payoffs),
            standings.evolution(role),
            replicator_plot(payoffs),
        ]
    return sections


def write_report(
    standings: Standings, folder: Path, highlights: Mapping[int, Sequence[Highlight]], left_out: Sequence[str]
) -> Path:
    """Write the tables and the page, and return the page's path."""
    settings = standings.settings
    _write_tables(standings, folder)
    scenarios = ", ".join(scenario.name for scenario in settings.scenarios)
    seeds = "secret seeds, drawn for this tournament" if settings.secret else f"seeds from {settings.first_seed}"
    sections: Sections = {
        "": [
            *(_winner_sentence(standings, role) for role in settings.roles()),
            f"{len(settings.ranked())} entries played {scenarios}, {HOW_THEY_PLAYED[settings.format]}, on {seeds}.",
            doubt_sentence(standings),
        ]
    }
    if left_out:
        sections["Not played"] = [list(left_out)]
    if faults := fault_sentences(standings):
        sections["Faults"] = ["An entry gives no orders from a fault to the end of the episode.", faults]
    for role in settings.roles():
        for title, parts in _role_sections(standings, role, highlights).items():
            sections[f"{title}: {role}" if len(settings.roles()) > 1 else title] = parts
    write_page(folder / "report.html", "Tournament", sections)
    return folder / "report.html"
