"""The forward curve, the book's depth, and each seat's position."""

import json

import numpy as np
import pandas as pd

from market_env.plots.frame import MOST_BANDS, seat_label
from market_env.plots.style import Picture, clock, figure, side_legend
from market_env.plots.tables import Tables
from scenarios.errors import InputError

CURVES = 3  # moments at which the curve is drawn


def _book(tables: Tables, pool: str | None) -> tuple[pd.DataFrame, str]:
    pool = pool or next(iter(tables.scenario.pools))
    rows = tables.forwards[tables.forwards.pool == pool]
    if rows[["price", "bid", "ask"]].isna().all(axis=None):
        raise InputError(f"there is no record of forward orders for {pool} to plot")
    return rows, pool


def _window_edges(tables: Tables, windows: "pd.Series[int]") -> tuple[str, "np.ndarray", "np.ndarray"]:
    scenario = tables.scenario
    assert scenario.market.forwards is not None
    unit, unit_s = clock(scenario.ticks * scenario.tick_s)
    length = scenario.market.forwards.window_ticks * scenario.tick_s / unit_s
    return unit, windows.to_numpy() * length, (windows.to_numpy() + 1) * length


def forward_curve(tables: Tables, pool: str | None = None) -> Picture:
    """Each window's last forward price and its asks at a few moments, over the spot price that followed."""
    rows, pool = _book(tables, pool)
    last = rows.dropna(subset="price").groupby("window", as_index=False).price.last()
    unit, starts, ends = _window_edges(tables, last.window)
    tick_length = tables.scenario.tick_s / clock(tables.scenario.ticks * tables.scenario.tick_s)[1]
    spot = tables.market[tables.market.pool == pool].price
    quoted = rows.dropna(subset="ask")
    with figure() as (picture, (panel,)):
        panel.stairs(spot, np.arange(len(spot) + 1) * tick_length, baseline=None, color="#aaaaaa", label="spot")
        panel.hlines(last.price, starts, ends, color="#222222", lw=2.5, label="last forward trade")
        for tick in quoted.tick.quantile(np.linspace(0.1, 0.9, CURVES), "nearest").dropna().unique():
            at_tick = quoted[quoted.tick == tick]
            _, starts, ends = _window_edges(tables, at_tick.window)
            panel.plot((starts + ends) / 2, at_tick.ask, ".--", label=f"asks at {tick * tick_length:g} {unit}")
        panel.set(title=f"The forward curve for {pool}", xlabel=f"delivery, {unit}", ylabel="$ per GPU-hour", ylim=0)
        side_legend(panel)
    return picture


def depth(tables: Tables, tick: int | None = None, pool: str | None = None) -> Picture:
    """Every resting order, by window and price. By default, the tick with most GPUs resting."""
    rows, pool = _book(tables, pool)
    tick = (rows.bid_gpus + rows.ask_gpus).groupby(rows.tick).sum().nlargest(1).index[0] if tick is None else tick
    rows = rows[rows.tick == tick]
    orders = [(window, *level) for window, text in zip(rows.window, rows["depth"]) for level in json.loads(text)]
    levels = (
        pd.DataFrame(orders, columns=["window", "price", "gpus"]).groupby(["window", "price"], as_index=False).sum()
    )
    if levels.empty:
        raise InputError(f"no order was resting for {pool} in tick {tick}")
    with figure() as (picture, (panel,)):
        for side_levels, label, colour in (
            (levels[levels.gpus > 0], "bids", "C2"),
            (levels[levels.gpus < 0], "asks", "C5"),
        ):
            widths = 0.8 * side_levels.gpus.abs() / levels.gpus.abs().max()
            panel.hlines(
                side_levels.price,
                side_levels.window - widths / 2,
                side_levels.window + widths / 2,
                color=colour,
                lw=4,
                label=label,
            )
        for window, price, gpus in zip(levels.window, levels.price, levels.gpus):
            panel.annotate(
                f"{abs(gpus):g} GPUs", (window, price), (0, 4), textcoords="offset points", ha="center", size=7
            )
        panel.set(title=f"The book for {pool} after tick {tick}", xlabel="delivery window", ylabel="$ per GPU-hour")
        panel.set(ylim=(0, 1.15 * levels.price.max()), xticks=rows.window)
        side_legend(panel)
    return picture


def positions(tables: Tables) -> Picture:
    """What each seat holds under leases, has bought for later, and rents outside."""
    scenario, rows = tables.scenario, tables.positions
    titles = {
        "leased_gpus": "Held under leases",
        "forward_gpus": "Bought for later windows, summed over them",
        "cloud_gpus": "In the cloud",
    }
    shown = [column for column in titles if rows[column].any()]
    if not shown:
        raise InputError("no seat took a position to plot")
    unit, unit_s = clock(scenario.ticks * scenario.tick_s)
    ticks = np.arange(tables.summary["ticks"] + 1)
    with figure(rows=len(shown), size=(9, 0.8 + 1.8 * len(shown)), sharex=True) as (picture, panels):
        for panel, column in zip(panels, shown):
            gpus = rows.pivot_table(column, "tick", "seat", "sum").reindex(ticks[:-1]).fillna(0)
            sizes = gpus.abs().sum()
            largest = sizes[sizes > 0].nlargest(MOST_BANDS).index
            for seat in largest:
                panel.stairs(gpus[seat], ticks * scenario.tick_s / unit_s, label=seat_label(scenario, seat), lw=1.3)
            cut = f", for the {MOST_BANDS} seats with most" if (sizes > 0).sum() > MOST_BANDS else ""
            panel.set(title=titles[column] + cut, ylabel="GPUs")
            side_legend(panel)
        panels[-1].set_xlabel(unit)
    return picture
