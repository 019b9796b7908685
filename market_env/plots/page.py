"""A self-contained HTML page of paragraphs, lists, tables and pictures. All text is escaped."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from market_env.plots.numbers import cell_text, is_words
from scenarios.outputs import write_output


def write_page(path: Path, title: str, sections: Mapping[str, Sequence[Any]]) -> None:
    jinja = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    jinja.filters["cell"] = cell_text
    jinja.tests["words"] = is_words
    write_output(path, jinja.get_template("page.html.jinja").render(title=title, sections=sections))
