"""Options and output that several commands share."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agents.cli.terminal import echo, plain

if TYPE_CHECKING:
    import pandas as pd

    from scenarios.schema.scenario import Scenario

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def pairs(_context: Any, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    """Parse a repeated NAME=VALUE option."""
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in given)}


@contextmanager
def _stdout_kept_for_json(context: click.Context) -> Iterator[None]:
    """Whatever else is printed, by a user's code or by a program that it starts, goes to stderr."""
    with ExitStack() as stack:
        context.meta["json"], flush = sys.stdout, sys.stdout.flush
        if sys.stdout is sys.__stdout__:
            flush()
            context.meta["json"] = kept = stack.enter_context(os.fdopen(os.dup(1), "w"))
            stack.callback(os.dup2, kept.fileno(), 1)
            stack.callback(flush)
            os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield


def _json_flag(context: click.Context, _option: click.Parameter, given: bool) -> bool:
    if given:
        context.with_resource(_stdout_kept_for_json(context))
    return given


as_json = click.option("--json", "as_json", is_flag=True, callback=_json_flag, help="Print JSON instead of a table.")
mechanism = click.option("--mechanism", metavar="NAME|FILE.py", help="Instead of the scenario's.")
changes = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", callback=pairs, help="Change a field: market.reserve=2."
)
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=YOURS",
    callback=pairs,
    help="Map a log's column, such as gpus, workers, submit, duration, team or value; or time, prompt and output.",
)
dates = click.option(
    "--dates",
    "day_first",
    type=click.Choice(["day-first", "month-first"]),
    callback=lambda _context, _option, given: given and given == "day-first",
    help="How to read 03/04/2025, if the log does not show it.",
)
timezone = click.option("--timezone", metavar="ZONE", help="Of times that state none, such as America/New_York.")
time_unit = click.option("--time-unit", metavar="UNIT", help="Of plain numbers whose header gives none: s, ms, min, h.")


def reading(command: Any) -> Any:
    """The options that say how to read a log."""
    return columns(dates(timezone(time_unit(command))))


gpus = click.option("--gpus", type=click.IntRange(1), help="Size of the cluster, in nodes of 8.")
workers = click.option("--workers", type=click.IntRange(1, 4096), help="Processes.  [default: one a core]")
key_variable = click.option(
    "--key-variable", default="", metavar="NAME", help="The environment variable that holds this server's key."
)
address = click.option("--address", metavar="HOST:PORT", help="Run on this Ray cluster.")


def custody(command: Any) -> Any:
    """The options that say what a tournament's file entries may reach."""
    trusted = click.option(
        "--trusted", is_flag=True, help="Run file entries outside the sandbox, with all your permissions."
    )
    endpoint = click.option("--endpoint", metavar="URL", help="Let file entries call this OpenAI-compatible server.")
    return trusted(endpoint(key_variable(command)))


def overrides(given: Mapping[str, str]) -> dict[str, Any]:
    """The values of --set, read as YAML."""
    from scenarios.parsing import parse_yaml

    return {key: parse_yaml(value, f"--set {key}") for key, value in given.items()}


def scenario_from(
    name: str, given: Mapping[str, str], mechanism: str | None = None, scripted: bool = True
) -> "Scenario":
    """With `scripted`, it warns of a mechanism that the scripts were not tuned for."""
    from agents.tuned import untuned_notes
    from market_env.clearing.resolving import mechanism_of, under
    from scenarios.loading import load

    scenario = under(load(name, overrides(given)), mechanism)
    if scripted:
        for note in untuned_notes(mechanism_of(scenario)):
            echo(note, err=True)
    return scenario


def print_json(document: object) -> None:
    """Print to the real stdout, which --json keeps for this alone."""
    click.echo(json.dumps(document, indent=2), click.get_current_context().meta.get("json"))


def print_frame(table: "pd.DataFrame") -> None:
    """Print a DataFrame, without its index."""
    print_table(table.columns, table.itertuples(index=False))


def print_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """Print rows under a header, with text to the left and numbers to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from market_env.plots.numbers import cell_text, is_words

    cells = [list(row) for row in rows]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        is_text = bool(cells) and is_words(cells[0][index])
        table.add_column(Text(plain(name)), justify="left" if is_text else "right", overflow="fold")
    for row in cells:
        table.add_row(*(Text(plain(cell_text(cell))) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 140
    console.print(table)
