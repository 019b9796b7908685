"""The viewer as a widget, for Jupyter, VS Code and marimo."""

from pathlib import Path

import anywidget
import traitlets

from market_env.plots.page import page_html
from market_env.records.result import Result
from market_env.viewer.data import packed
from market_env.viewer.page import embedded_viewer, script, style
from scenarios.errors import InputError, unknown
from scenarios.outputs import write_output


class Viewer(anywidget.AnyWidget):
    """`tick`, `seat` and `job` follow what is chosen on the screen, and setting one moves the viewer."""

    _esm = script() + "\nexport default { render: showInWidget };"
    _css = style()
    data = traitlets.Unicode().tag(sync=True)
    tick = traitlets.CInt(0).tag(sync=True)
    seat = traitlets.Unicode().tag(sync=True)
    job = traitlets.Unicode().tag(sync=True)

    def __init__(self, result: Result, other: Result | None = None, *, tick: int = 0, seat: str = "", job: str = ""):
        if seat and seat not in result.scenario.seats:
            raise InputError(unknown("seat", seat, result.scenario.seats))
        if job:
            seat = result.jobs.set_index("job").seat[result.why(job).job]  # type: ignore[union-attr]
        if result.summary.get("ticks") and result.market.empty:
            raise InputError("it was played with record=False, so there is nothing to watch")
        super().__init__(data=packed(result, other), tick=tick, seat=seat, job=job)
        self._title = result.scenario.name

    def save(self, path: str | Path) -> None:
        """Write it as one HTML file, which opens at the tick, seat and job that are chosen now."""
        viewer = embedded_viewer(self.data, tick=self.tick, seat=self.seat, job=self.job)
        write_output(Path(path), page_html(self._title, {"": [viewer]}))

    def __repr__(self) -> str:
        return f"<a viewer of {self._title}; it shows in a notebook, or save(path) writes it as a page>"
