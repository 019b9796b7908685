"""The manual's code runs, its generated pages are current, and the notebooks run."""

import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import click
import nbformat
import pytest
from nbclient import NotebookClient

from agents.cli import main
from agents.cli.examples import EXAMPLES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, cli, tmp_path, monkeypatch):
    """A block that opens with `# file: NAME` is saved, Python is run, and so is a `console` block's gpu-market."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "__main__"}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if saved := re.match(r"# file: (\S+)\n", code):
            Path(saved[1]).write_text(code[saved.end() :])
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "console":
            for line in re.findall(r"^\$ gpu-market (.*)", code, re.M):
                cli(*shlex.split(line, comments=True))
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_commands_example_parses(name):
    command, words = main, shlex.split(EXAMPLES[name])
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    assert "Example:" in command.get_help(command.make_context(name, words))


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run docs/generate.py"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.xdist_group("ray")  # groups start first, so these long tests leave no core idle at the end
def test_a_notebook_runs_and_is_committed_with_its_figures(path, tmp_path, monkeypatch):
    def has_figure(notebook):
        return any(
            "image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ())
        )

    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("QUICK", "1")
    notebook = nbformat.read(path, as_version=4)
    assert has_figure(notebook)
    assert has_figure(NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute())
