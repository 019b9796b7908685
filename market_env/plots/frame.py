"""The price over who holds the GPUs: for an episode's record, and as an environment's `rgb_array`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import ArrayLike, NDArray

from market_env.plots.style import Picture, clock, figure, side_legend
from scenarios.schema.scenario import Scenario

MOST_BANDS = 9


def seat_label(scenario: Scenario, seat: str) -> str:
    return f"{seat} {scenario.seats[seat].label[:24]}".strip()


def market_picture(
    scenario: Scenario, prices: Mapping[str, ArrayLike], held: NDArray[np.float64], there: ArrayLike | None = None
) -> Picture:
    """`held` is by tick and seat, and `there` is the GPUs that were up in each tick."""
    unit, unit_s = clock(scenario.ticks * scenario.tick_s)
    edges = np.arange(len(held) + 1) * scenario.tick_s / unit_s
    holders = [seat for seat in np.argsort(-held.sum(0), kind="stable") if held[:, seat].any()]
    bands = {seat_label(scenario, list(scenario.seats)[seat]): held[:, seat] for seat in sorted(holders[:MOST_BANDS])}
    if holders[MOST_BANDS:]:
        bands["others"] = held[:, holders[MOST_BANDS:]].sum(1)
    with figure(rows=2, size=(9, 5), sharex=True) as (picture, (top, bottom)):
        for pool, values in prices.items():
            top.stairs(values, edges, baseline=None, label=pool, lw=1.5)
        top.set(title="Spot price", ylabel="$ per GPU-hour", ylim=0)
        if bands:
            bottom.stackplot(edges, *([*band, band[-1]] for band in bands.values()), labels=bands, step="post", lw=0)
        capacity = np.full(len(held), sum(scenario.pools.values())) if there is None else there
        bottom.stairs(capacity, edges, baseline=None, color="#333333", lw=0.8, ls="--", label="capacity")
        bottom.set(title="Who holds the GPUs", ylabel="GPUs", xlabel=unit, ylim=0)
        bottom.set_xlim(0, scenario.ticks * scenario.tick_s / unit_s)
        side_legend(top)
        side_legend(bottom)
    return picture


def frame(scenario: Scenario, history: Sequence[tuple[float, list[float]]]) -> NDArray[np.uint8]:
    held = np.array([held_by_seat for _, held_by_seat in history]).reshape(len(history), len(scenario.seats))
    canvas = FigureCanvasAgg(market_picture(scenario, {next(iter(scenario.pools)): [p for p, _ in history]}, held))
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.array(canvas.buffer_rgba())[:, :, :3]  # type: ignore[no-untyped-call]
