"""tournament, new and check."""

from pathlib import Path
from typing import Any

import click

from agents.cli import common
from agents.cli.terminal import command, echo

role = click.option(
    "--role",
    type=click.Choice(["tenant", "broker", "finops", "operator", "house"]),
    help="[default: tenant, if it suits]",
)
time_limit = click.option(
    "--time-limit",
    "limit_s",
    type=click.FloatRange(0.01, 86400),
    default=5.0,
    help="CPU seconds that a file may take to load, and again to play an episode.",
)


@click.command()
@click.argument("entries", nargs=-1, metavar="[ENTRY]...")
@click.option("--scenario", "scenarios", multiple=True, default=["baseline"])
@role
@click.option(
    "--seeds",
    metavar="N|A:B",
    help="So many secret seeds, or the known ones from A up to B.  [default: secret ones, and more where in doubt]",
)
@click.option(
    "--format",
    type=click.Choice(["field", "duel", "market"]),
    default="field",
    help="Each alone against the field, in pairs, or all in one market.",
)
@click.option(
    "--rivals",
    multiple=True,
    metavar="[SEAT=]STRATEGY",
    help="Seats it as the field. Several, or a folder, are a population that each seed draws from.",
)
@time_limit
@common.custody
@common.mechanism
@common.changes
@common.workers
@common.address
@click.option("--out", type=common.FOLDER, required=True, help="The same command resumes in it.")
@common.as_json
def tournament(
    entries: tuple[str, ...],
    scenarios: tuple[str, ...],
    mechanism: str | None,
    changes: dict[str, str],
    limit_s: float,
    as_json: bool,
    **options: Any,
) -> None:
    """Rank entries: bundled names, .py files, policies or folders of them (default: the bundled strategies)."""
    from agents.tournament.holding import run_tournament

    loaded = [common.scenario_from(name, changes, mechanism) for name in scenarios]
    held = run_tournament(entries, loaded, time_limit_s=limit_s, **options)
    if as_json:
        common.print_json(held.summary())
        return
    common.print_frame(held.table())
    echo("\n".join([*held.remarks(), f"Report: {held.report}"]))


@click.command()
@click.argument("file", type=common.FILE)
def new(file: Path) -> None:
    """Write a short working strategy to start from."""
    if file.suffix != ".py":
        raise click.ClickException(f"{file}: a strategy's file ends in .py")
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x") as target:
        target.write((Path(__file__).parents[1] / "tournament" / "starter.py").read_text())
    echo(f"Wrote {file}. Next: {command('check', file)}")


@click.command()
@click.argument("file")
@role
@time_limit
@common.custody
def check(file: str, role: str | None, limit_s: float, **allowed: Any) -> None:
    """Play a strategy's file or folder exactly as a tournament would, and explain any failure."""
    from agents.tournament import conformance
    from agents.tournament.entries import find_entries
    from agents.tournament.holding import custody_for
    from agents.tournament.launcher import close_launchers
    from agents.tournament.player import Player

    entry, *others = find_entries([file]).entries
    if others:
        raise click.ClickException(f"{file} holds several entries; check one at a time")
    custody = custody_for(limit_s, **allowed)
    custody.check([entry])
    click.get_current_context().call_on_close(close_launchers)
    failed = 0
    for finding in conformance.check(entry, role or Player(entry, custody).roles()[0], custody):
        echo(f"{'ok  ' if finding.passed else 'FAIL'} {finding.check}{finding.detail and f': {finding.detail}'}")
        failed += not finding.passed
    if failed:
        raise click.ClickException(f"{file} failed {failed} of the checks")


COMMANDS = (tournament, new, check)
