"""The one look that every picture has."""

import io
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE = Path(__file__).with_name("gpu_market.mplstyle")
STATUS_COLOURS = {"completed": "C2", "missed": "C5", "running": "C0", "paused": "C1", "pending": "#bbbbbb"}


class Picture(Figure):
    """A Figure that shows itself in Jupyter without pyplot, and so holds no global state."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with style.context(STYLE):  # tick labels are made only when it is drawn
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def data_uri(self) -> str:
        """The picture, to embed in a page."""
        return f"data:image/png;base64,{b64encode(self._repr_png_()).decode()}"


@contextmanager
def figure(
    columns: int = 1, rows: int = 1, size: tuple[float, float] = (9, 3.4), **options: Any
) -> Iterator[tuple[Picture, list[Axes]]]:
    with style.context(STYLE):
        picture = Picture(figsize=size)
        yield picture, list(picture.subplots(rows, columns, squeeze=False, **options).ravel())


def side_legend(panel: Axes) -> None:
    if panel.get_legend_handles_labels()[0]:
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))


def clock(horizon_s: float) -> tuple[str, float]:
    """The unit for a time axis, and its length in seconds."""
    for unit, unit_s, from_s in (("weeks", 604800, 3.5e6), ("days", 86400, 3e5), ("hours", 3600, 1e4)):
        if horizon_s >= from_s:
            return unit, unit_s
    return "minutes", 60


def intervals(rows: Mapping[str, tuple[float, float, float]], label: str) -> Picture:
    """A dot and a bar for each (mean, low, high), first at the top."""
    with figure(size=(9, 0.9 + 0.28 * len(rows))) as (picture, (panel,)):
        means, lows, highs = zip(*rows.values())
        panel.hlines(range(len(rows)), lows, highs)
        panel.plot(means, range(len(rows)), "o")
        panel.set_yticks(range(len(rows)), [name[:40] for name in rows])
        panel.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    return picture
