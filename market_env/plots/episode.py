"""The pictures of an episode, by name."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from market_env.core.ledger import KINDS
from market_env.plots import forwards, jobs, numbers, roles
from market_env.plots.frame import MOST_BANDS, market_picture, seat_label
from market_env.plots.style import Picture, clock, figure, side_legend
from market_env.plots.tables import Tables
from scenarios.errors import InputError, unknown


def _needed(table: pd.DataFrame, what: str) -> pd.DataFrame:
    if table.empty:
        raise InputError(f"there is no record of {what} to plot")
    return table


def _times(tables: Tables, ticks: object) -> tuple[str, "np.ndarray"]:
    unit, unit_s = clock(tables.scenario.ticks * tables.scenario.tick_s)
    return unit, (np.asarray(ticks) + 1) * tables.scenario.tick_s / unit_s


def market(tables: Tables) -> Picture:
    held = _needed(tables.holdings, "ticks").pivot(index="tick", columns="seat", values="gpus")
    prices = {str(pool): rows.price for pool, rows in tables.market.groupby("pool", sort=False)}
    there = sum(tables.scenario.pools.values()) - tables.market.groupby("tick").failed_gpus.sum()
    return market_picture(tables.scenario, prices, held[list(tables.scenario.seats)].to_numpy(), there.to_numpy())


def auction(tables: Tables, tick: int | None = None, pool: str | None = None) -> Picture:
    """By default, the tick with most GPUs bid for."""
    pool = pool or next(iter(tables.scenario.pools))
    bids = _needed(tables.bids[tables.bids.pool == pool], f"bids for {pool}")
    tick = bids.groupby("tick").gpus.sum().nlargest(1).index[0] if tick is None else tick
    steps = _needed(bids[bids.tick == tick], f"bids in tick {tick}").sort_values(
        "price", ascending=False, kind="stable"
    )
    cleared = tables.market[(tables.market.tick == tick) & (tables.market.pool == pool)].iloc[0]
    starts = steps.gpus.cumsum() - steps.gpus
    top = max(steps.price.max(), cleared.reserve, 0.01)
    ceiling = min(top, 5 * max(cleared.price, steps.price.median()) or top) * 1.08
    with figure() as (picture, (panel,)):
        asks, won = steps.buys_back.astype(bool), steps.won_gpus > 0
        kinds = (
            (won & ~asks, "bids that won", "C0"),
            (~won & ~asks, "bids that lost", "#c4c4c4"),
            (asks, "holders' asking prices", "C2"),
        )
        for chosen, label, colour in (kind for kind in kinds if kind[0].any()):
            panel.bar(
                starts[chosen],
                steps.price[chosen],
                steps.gpus[chosen],
                align="edge",
                color=colour,
                ec="white",
                label=label,
            )
        supply = [0, cleared.supply_gpus, cleared.supply_gpus], [cleared.reserve, cleared.reserve, ceiling]
        panel.plot(*supply, color="C1", label="supply, from the reserve")
        panel.axhline(cleared.price, color="#333333", ls="--", lw=1, label=f"price, ${cleared.price:.2f}")
        panel.set(title=f"Supply and demand for {pool} in tick {tick}", xlabel="GPUs", ylabel="$ per GPU-hour")
        panel.set(ylim=(0, ceiling), xlim=0)
        side_legend(panel)
    return picture


def serving(tables: Tables, seat: str | None = None) -> Picture:
    seat = seat or _needed(tables.serving, "a service").seat.iloc[0]
    rows = _needed(tables.serving[tables.serving.seat == seat], f"a service in {seat}")
    unit, times = _times(tables, rows.tick)
    with figure(rows=2, size=(9, 4.6), sharex=True) as (picture, (top, bottom)):
        for column, label in (("ttft_p50_ms", "median"), ("ttft_p99_ms", "p99")):
            top.plot(times, rows[column].replace(0, np.nan), label=label)
        top.axhline(rows.slo_ttft_ms.iloc[0], color="C5", ls="--", lw=1, label="SLO")
        top.set(title=f"{seat}'s time to first token", ylabel="ms", yscale="log")
        top.yaxis.set_major_formatter("{x:,g}")
        top.yaxis.set_minor_formatter("")
        bottom.plot(times, rows.arrival_rate, color="#999999", label="arrived")
        bottom.plot(
            times, rows.served / tables.scenario.tick_s * rows.slo_compliance, color="C2", label="within the SLO"
        )
        bottom.set(title="Requests", ylabel="per second", xlabel=unit, ylim=0)
        side_legend(top)
        side_legend(bottom)
    return picture


def notes(tables: Tables, seat: str | None = None) -> Picture:
    """The numbers that a seat's strategy left, by default those of the first seat that left any."""
    numbers = _needed(tables.notes.dropna(subset="number"), "notes")
    seat = seat or numbers.seat.iloc[0]
    by_name = list(_needed(numbers[numbers.seat == seat], f"notes by {seat}").groupby("name", sort=False))[:MOST_BANDS]
    with figure(rows=len(by_name), size=(9, 0.6 + 1.7 * len(by_name)), sharex=True) as (picture, panels):
        for panel, (name, rows) in zip(panels, by_name):
            unit, times = _times(tables, rows.tick)
            panel.plot(times, rows.number)
            panel.set_title(f"{seat}: {name}", parse_math=False)
        panels[-1].set(xlabel=unit)
    return picture


def heat(tables: Tables) -> Picture:
    from market_env.cluster.heat import THROTTLE_FROM_C

    grid = _needed(tables.nodes, "nodes").pivot(index="node", columns="tick", values="temperature_c")
    unit, times = _times(tables, grid.columns)
    with figure(rows=2, size=(9, 4.6), sharex=True) as (picture, (top, bottom)):
        extent = 0, times[-1], len(grid) - 0.5, -0.5
        image = top.imshow(
            grid, aspect="auto", cmap="inferno", vmin=20, vmax=100, extent=extent, interpolation="nearest"
        )
        picture.colorbar(image, cax=top.inset_axes((1.02, 0, 0.02, 1)), label="°C")
        top.set(title="Node temperature", ylabel="node")
        top.locator_params(axis="y", integer=True, min_n_ticks=1)
        top.grid(False)
        bottom.plot(times, grid.max(), color="C5", label="hottest node")
        bottom.plot(times, tables.nodes.groupby("tick").ambient_c.first(), label="ambient")
        bottom.axhline(THROTTLE_FROM_C, color="#333333", ls="--", lw=1, label="throttling")
        bottom.set(ylabel="°C", xlabel=unit)
        side_legend(bottom)
    return picture


def budget(tables: Tables) -> Picture:
    spent = _needed(tables.holdings, "ticks").pivot(index="tick", columns="seat", values="spent")
    limits = {name: spec.budget for name, spec in tables.scenario.seats.items() if 0 < spec.budget < 1e9}
    if not limits:
        raise InputError("no seat has a budget to plot")
    unit, times = _times(tables, [-1, *spent.index])
    with figure() as (picture, (panel,)):
        for seat, limit in list(limits.items())[:MOST_BANDS]:
            panel.plot(times, [100, *(100 - 100 * spent[seat] / limit)], label=seat_label(tables.scenario, seat))
        panel.plot(_times(tables, [-1, tables.scenario.ticks - 1])[1], [100, 0], "k:", lw=1, label="even pace")
        panel.set(title="Budget burn-down", ylabel="% of the starting budget left", xlabel=unit)
        side_legend(panel)
    return picture


def money(tables: Tables, seat: str | None = None) -> Picture:
    """A waterfall from income to what is left."""
    seat = seat or next(iter(tables.scenario.seats))
    seats = tables.seats
    if seat not in tables.scenario.seats:
        raise InputError(unknown("seat", seat, tables.scenario.seats))
    kinds = seats[(seats.seat == seat) | (seats.owner == seat)][list(KINDS)].sum()
    kinds = kinds[kinds != 0].sort_values(ascending=False)
    with figure(size=(9, 1.4 + 0.32 * len(kinds))) as (picture, (panel,)):
        names = [*(kind.replace("_", " ") for kind in kinds.index), "reward"]
        colours = [*("C2" if amount > 0 else "C5" for amount in kinds), "C0"]
        amounts = [*kinds, kinds.sum()]
        bars = panel.barh(names, amounts, left=[*(kinds.cumsum() - kinds), 0], color=colours)
        for name, bar, amount in zip(names, bars, amounts):
            right = max(bar.get_x(), bar.get_x() + bar.get_width())
            panel.annotate(numbers.money(amount, 2), (right, name), (4, 0), textcoords="offset points", va="center")
        panel.use_sticky_edges = False
        panel.margins(x=0.13)
        panel.invert_yaxis()
        panel.set(title=f"Where {seat}'s money came from and went", xlabel="$")
    return picture


PLOTS: dict[str, Callable[..., Picture]] = {
    plot.__name__: plot
    for plot in (
        market,
        auction,
        jobs.gantt,
        jobs.graph,
        serving,
        notes,
        heat,
        budget,
        money,
        roles.day,
        forwards.forward_curve,
        forwards.depth,
        forwards.positions,
    )
}
