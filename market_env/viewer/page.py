"""The viewer's code as one script, and as part of a page that needs no network."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from market_env.plots.page import Embedded, page_html
from market_env.records.result import Result
from market_env.viewer.data import packed

HERE = Path(__file__).parent
MODULE_SYNTAX = re.compile(r"^(import [^;]*;\n|export )", re.MULTILINE)


@cache
def script() -> str:
    """The modules joined into one scope, which needs no bundler since each only declares what it exports."""
    modules = [MODULE_SYNTAX.sub("", path.read_text("utf-8")) for path in sorted((HERE / "js").glob("*.js"))]
    licence = (HERE / "vendor/uPlot.LICENSE.txt").read_text("utf-8")
    return "\n".join([f"/* uPlot\n{licence}*/", (HERE / "vendor/uPlot.iife.min.js").read_text("utf-8"), *modules])


@cache
def style() -> str:
    """The plotting library's, and ours."""
    return "\n".join((HERE / name).read_text("utf-8") for name in ("vendor/uPlot.min.css", "viewer.css"))


def embedded_viewer(data: str, **choice: object) -> Embedded:
    """A part for `write_page`, from what `packed` gives. It opens at that tick, seat and job, or at its address's."""
    start = f'showOnPage(document.getElementById("viewer"), "{data}", "{urlencode(choice)}");'
    return Embedded(f'<style>{style()}</style><div id="viewer"></div><script type="module">{script()}{start}</script>')


def viewer_page(result: Result, title: str, paragraphs: Sequence[str] = ()) -> str:
    """A whole page with the viewer, under any paragraphs."""
    return page_html(title, {"": [*paragraphs, embedded_viewer(packed(result))]})
