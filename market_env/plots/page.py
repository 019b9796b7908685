"""A self-contained HTML page of paragraphs, lists, tables and pictures. All text is escaped."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from scenarios.files import write_atomically


class Figures(str):
    """Text that a table sets as a number, such as an interval."""


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:z,.0f}" if abs(cell) >= 1000 else f"{cell:z,.2f}"
    return "" if cell is None else str(cell)


def with_interval(mean: float, interval: Sequence[float]) -> Figures:
    return Figures(f"{cell_text(float(mean))} ± {cell_text(float(interval[1] - interval[0]) / 2)}")


def is_words(cell: Any) -> bool:
    return isinstance(cell, str) and not isinstance(cell, Figures)


def write_page(path: Path, title: str, sections: Mapping[str, Sequence[Any]]) -> None:
    jinja = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    jinja.filters["cell"] = cell_text
    jinja.tests |= {"words": is_words, "wordy": lambda column: any(map(is_words, column.head(5)))}
    write_atomically(path, jinja.get_template("page.html.jinja").render(title=title, sections=sections))
