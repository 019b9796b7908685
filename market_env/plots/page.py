"""A self-contained HTML page of paragraphs, lists, tables and pictures. All text is escaped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from market_env.plots.numbers import cell_text, is_words
from scenarios.outputs import write_output


@dataclass(frozen=True)
class Link:
    """A table's cell that leads to another page."""

    text: str
    href: str


@dataclass(frozen=True)
class Embedded:
    """HTML of our own, which holds no user's text."""

    embedded_html: str


def write_page(path: Path, title: str, sections: Mapping[str, Sequence[Any]]) -> None:
    """Each heading's parts are paragraphs, lists of them, DataFrames or pictures."""
    write_output(path, page_html(title, sections))


def page_html(title: str, sections: Mapping[str, Sequence[Any]]) -> str:
    """The HTML that `write_page` writes."""
    return _rendered("page.html.jinja", title=title, sections=sections)


def notebook_html(*parts: Any) -> str:
    """The same kinds of parts, for an object's `_repr_html_`."""
    # Without these classes, a notebook sets the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{_rendered("sections.html.jinja", sections={"": parts})}</div>'


def _rendered(template: str, **values: Any) -> str:
    from jinja2 import Environment, FileSystemLoader  # only a page needs it

    jinja = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    jinja.filters["cell"] = cell_text
    jinja.tests["words"] = is_words
    return jinja.get_template(template).render(**values)
