"""What each role does over the day, as lines by tick. The viewer and `plot("day")` draw the same ones."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from market_env.plots.frame import MOST_BANDS
from market_env.plots.style import Picture, clock, figure, side_legend
from market_env.plots.tables import Tables
from scenarios.errors import InputError, unknown
from scenarios.schema.scenario import role_of
from scenarios.units import HOUR_S, MICROS

Charts = dict[str, pd.DataFrame]  # by title: a row for each tick, and a column for each line


def _lines(rows: pd.DataFrame, values: str, columns: str) -> pd.DataFrame:
    """A page draws a hundred of these, and `pivot_table` is several times as slow."""
    return rows[values].astype(float).groupby([rows.tick, rows[columns]]).sum().unstack()


def _in_pool_order(lines: pd.DataFrame, pools: list[str]) -> pd.DataFrame:
    """So that a pool has the colour that it has in the chart of prices."""
    places = {pool: place for place, pool in enumerate(pools)}
    return lines[sorted(lines, key=lambda name: places.get(str(name).partition(" ")[0], len(pools)))]


def _stock(tables: Tables, seat: str) -> Charts:
    positions = tables.positions[tables.positions.seat == seat]
    sales = tables.ledger[(tables.ledger.payee == seat) & (tables.ledger.kind == "resale")]
    sales = sales.assign(
        gpus=sales.quantity * HOUR_S / tables.scenario.tick_s,
        to=sales["item"] + np.where(sales.payer.str.startswith("house"), " in the auction", " under contract"),
    )
    return {
        "GPUs held under leases": _lines(positions, "leased_gpus", "pool"),
        "GPUs for later windows, summed over them": _lines(positions, "forward_gpus", "pool"),
        "GPUs sold": _lines(sales, "gpus", "to"),
    }


def _tenant(tables: Tables, seat: str) -> Charts:
    positions = tables.positions[tables.positions.seat == seat]
    return {
        "GPUs held": _lines(positions, "held_gpus", "pool"),
        "GPUs in the cloud": _lines(positions, "cloud_gpus", "pool"),
    } | _stock(tables, seat)


def _owner(tables: Tables, seat: str) -> Charts:
    teams = tables.seats.seat[tables.seats.owner == seat]
    calls = tables.ledger[(tables.ledger.payer == seat) & (tables.ledger.kind == "api")]
    routed = _lines(calls, "quantity", "item") / tables.scenario.tick_s
    hosted = tables.serving[tables.serving.seat == seat].set_index("tick").arrival_rate.rename("self-hosted")
    return {
        "Allowance left ($)": _lines(tables.holdings[tables.holdings.seat.isin(teams)], "budget_left", "seat"),
        "Requests a second, by where they are routed": routed.join(hosted, how="outer"),
    } | _stock(tables, seat)


def _operator(tables: Tables, seat: str) -> Charts:
    nodes = tables.nodes[~tables.nodes.failed.astype(bool)].assign(one=1)
    temperatures = nodes.groupby("tick").temperature_c.agg(["max", "mean"])
    return {
        "Nodes at each power cap": _lines(nodes[nodes.power != ""], "one", "power"),
        "Nodes at each level of cooling": _lines(nodes, "one", "cooling"),
        "Temperature (°C)": temperatures.rename(columns={"max": "hottest node"}),
    }


def _house(tables: Tables, seat: str) -> Charts:
    rent = tables.ledger[(tables.ledger.payee == seat) & tables.ledger.kind.str.endswith("_rent")]
    return {
        "Reserve ($ per GPU-hour)": _lines(tables.market, "reserve", "pool"),
        "Rent ($)": _lines(rent, "micro_dollars", "item") / MICROS,
    }


BY_ROLE: dict[str, Callable[[Tables, str], Charts]] = {
    "tenant": _tenant,
    "broker": _stock,
    "finops": _owner,
    "operator": _operator,
    "house": _house,
}


def role_charts(tables: Tables, seat: str) -> Charts:
    """Those of the seat's role, without any line that is zero all day."""
    if tables.holdings.empty:
        return {}
    # A long record notes its nodes only in some ticks.
    ticks = (tables.nodes if role_of(seat) == "operator" else tables.holdings).tick.unique()
    charts = {}
    for title, lines in BY_ROLE[role_of(seat)](tables, seat).items():
        lines = lines.reindex(ticks).astype(float).fillna(0.0).rename(columns=str)
        if lines.any(axis=None):
            charts[title] = _in_pool_order(lines.loc[:, lines.any()], list(tables.scenario.pools)).iloc[:, :MOST_BANDS]
    return charts


def day(tables: Tables, seat: str | None = None) -> Picture:
    """A broker's stock and sales, an owner's allowances and routing, an operator's settings or the house's reserve."""
    seat = seat or next(iter(tables.scenario.seats))
    if seat not in tables.scenario.seats:
        raise InputError(unknown("seat", seat, tables.scenario.seats))
    charts = role_charts(tables, seat)
    if not charts:
        raise InputError(f"there is no record of {seat} holding or setting anything to plot")
    unit, unit_s = clock(tables.scenario.ticks * tables.scenario.tick_s)
    with figure(rows=len(charts), size=(9, 0.6 + 1.7 * len(charts)), sharex=True) as (picture, panels):
        for panel, (title, lines) in zip(panels, charts.items()):
            for name, values in lines.items():
                panel.step(lines.index * tables.scenario.tick_s / unit_s, values, where="post", label=name)
            panel.set_title(f"{seat}: {title}", parse_math=False)
            side_legend(panel)
        panels[-1].set_xlabel(unit)
    return picture
