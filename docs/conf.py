"""Sphinx's settings. The pages are plain Markdown, so what only a site needs is added to them here."""

import importlib
from importlib import metadata

from pygments.lexers import TextLexer

project = "gpu-market"
release = metadata.version(project)
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*.md", "docs/games/*.md", "notebooks/*.ipynb"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks are committed with their output
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]  # a widget needs a kernel
suppress_warnings = ["mystnb.unknown_mime_type"]
default_role = "code"
autodoc_typehints = "none"

CONTENTS = {
    "Start": ["docs/tutorial", "docs/games", "docs/glossary"],
    "Guides": [
        *("docs/training", "docs/exploring", "docs/tournaments", "docs/strategies", "docs/mechanisms"),
        *("docs/own_data", "docs/serving", "docs/language_models"),
    ],
    "Notebooks": ["notebooks/*"],
    "Reference": ["docs/rules", "docs/scenarios", "docs/fields", "docs/reference", "docs/spaces", "docs/api"],
    "Project": ["docs/benchmarks", "docs/validation", "docs/architecture", "docs/upgrading", "CONTRIBUTING"],
}
PACKAGES = ("agents", "market_env", "scenarios", "agents.llm")


def toctree(pages, caption=""):
    options = [":hidden:", ":glob:", *([f":caption: {caption}"] if caption else [])]
    return "\n".join(["\n```{toctree}", *options, *pages, "```\n"])


def api():
    parts = []
    for package in PACKAGES:
        members = ", ".join(importlib.import_module(package).__all__)
        parts.append(f"\n## {package}\n\n```{{eval-rst}}\n.. automodule:: {package}\n   :members: {members}\n```\n")
    for name in ("agents.match.Match", "market_env.records.result.Result", "agents.learning.rl_module.SlotModule"):
        directive = f".. autoclass:: {name}\n   :members:\n   :no-index:"
        parts.append(f"\n## {name.rpartition('.')[2]}\n\n```{{eval-rst}}\n{directive}\n```\n")
    return "".join([*parts, "\n## Orders\n\n```{eval-rst}\n.. automodule:: market_env.orders\n   :members:\n```\n"])


def add_to_page(_app, name, source):
    if name == root_doc:
        source[0] += "".join(toctree(pages, caption) for caption, pages in CONTENTS.items())
    elif name == "docs/games":
        source[0] += toctree(["games/*"])
    elif name == "docs/api":
        source[0] += api()


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_to_page)
