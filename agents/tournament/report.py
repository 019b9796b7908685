"""A tournament's CSV files and its page."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from agents.tournament.episodes import seats_for
from agents.tournament.standings import Standings
from agents.tournament.statistics import replicator
from agents.tournament.store import Store
from market_env.plots.numbers import with_interval
from market_env.plots.page import write_page
from market_env.plots.style import Picture, figure, intervals, side_legend
from scenarios.files import to_csv
from scenarios.outputs import output_file, write_output

LISTED_EPISODES = 3  # of each entry's worst, on the page


def leaderboard_table(standings: Standings) -> pd.DataFrame:
    """The leaderboard, as it is printed."""
    rows = standings.leaderboard()
    tied = pd.Series([row["rank"] for row in rows]).duplicated(keep=False)
    return pd.DataFrame({
        "rank": [f"{row['rank']}{'=' * same}" for row, same in zip(rows, tied)],
        "entry": [row["name"] for row in rows],
        "reward ($)": pd.Series([with_interval(row["mean"], row["ci95"]) for row in rows], dtype=object),
        "score": [row["score"] for row in rows],
        "effect on others ($)": [row["effect_on_others"] for row in rows],
        "share of bound": [row["share_of_bound"] for row in rows],
        "faults": [row["faults"] for row in rows],
    })  # fmt: skip


def leaderboard_plot(standings: Standings) -> Picture:
    """Each entry's mean, with its interval."""
    rows = standings.leaderboard()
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


def _write_episodes(store: Store, standings: Standings) -> pd.DataFrame:
    """Streams them to CSV, and returns each entry's worst."""
    settings, names = standings.settings, standings.names
    lines = (
        (row["episode"], settings.scenarios[row["scenario"]].name, row["seed"], names[entry_index], seat,
         names[other] if len(row["entries"]) == 2 else "", reward, fault)
        for row in store.rows() if "episode" in row
        for entry_index, other, seat, reward, fault in zip(
            row["entries"], row["entries"][::-1], seats_for(settings.scenarios[row["scenario"]], settings.role),
            row["rewards"], row["faults"],
        )
        if entry_index in standings.ranked
    )  # fmt: skip
    columns = ["episode", "scenario", "seed", "entry", "seat", "against", "reward", "fault"]
    worst = None
    with output_file(store.folder / "episodes.csv") as file:
        while chunk := list(islice(lines, 5000)):
            table = pd.DataFrame(chunk, columns=columns)
            file.write((to_csv(table) if worst is None else to_csv(table).partition("\n")[2]).encode())
            worst = (
                pd.concat([worst, table]).sort_values("reward", kind="stable").groupby("entry").head(LISTED_EPISODES)
            )
    assert worst is not None
    return worst.sort_values(["entry", "reward"]).drop(columns="fault")


def write_report(standings: Standings, folder: Path) -> Path:
    """Write the tables and the page, and return the page's path."""
    settings = standings.settings
    rows = standings.leaderboard()
    board = pd.DataFrame(rows)
    board[["ci95_low", "ci95_high"]] = board.pop("ci95").tolist()
    wins = standings.head_to_head()
    payoffs = standings.payoffs()
    evolution = standings.evolution()
    square = {"head_to_head": wins, "payoffs": payoffs}
    tables = {name: table.rename_axis("entry").reset_index(allow_duplicates=True) for name, table in square.items()}
    for name, table in (tables | {"leaderboard": board, "evolution": evolution}).items():
        write_output(folder / f"{name}.csv", to_csv(table))
    against = "the scenario's scripts" if settings.format == "field" else "each other, with seats swapped"
    sections: dict[str, list[object]] = {
        "": [
            f"{len(rows)} entries played the {settings.role} against {against}, on the same {settings.seeds} seeds of "
            f"{', '.join(scenario.name for scenario in settings.scenarios)}."
        ],
        "Leaderboard": [
            leaderboard_table(standings),
            [
                "Rank is one more than the number of entries whose paired lead has a 95% interval above zero.",
                "Score runs from 0 for doing nothing to 1 for the best bundled script, and can pass it.",
                "Effect on others is the change in the other seats' dollars against having this seat idle.",
                "Share of bound is all tenants' job welfare over an upper bound with full hindsight.",
            ],
            leaderboard_plot(standings),
        ],
    }
    if faults := [f"{row['name']}, in {row['faults']} episodes: {row['cause']}" for row in rows if row["faults"]]:
        sections["Faults"] = ["An entry gives no orders from a fault to the end of the episode.", faults]
    sections["Head to head"] = [
        "The share of seeds on which the row earned more than the column.",
        tables["head_to_head"],
    ]
    if len(payoffs):
        sections["Duels"] = [
            "Dollars that the row earned against the column, over both seats. Evolution is judged on these means, "
            "which have no intervals: treat close shares as ties.",
            tables["payoffs"],
            evolution,
            replicator_plot(payoffs),
        ]
    sections["Episodes"] = [
        "Each entry's worst are below, and episodes.csv lists all. To watch one: "
        "gpu-market replay FOLDER --episode NUMBER --out DIR",
        _write_episodes(Store(folder), standings),
    ]
    write_page(folder / "report.html", "Tournament", sections)
    return folder / "report.html"
