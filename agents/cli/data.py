"""import and pack: the commands that read a cluster's own data."""

from pathlib import Path
from typing import Any

import click

from agents.cli import common
from agents.cli.terminal import command, echo


@click.command("import")
@click.argument("file", type=common.FILE)
@click.option("--out", type=common.FILE, help="Write an editable scenario, such as scenario.yaml.")
@common.gpus
@common.reading
@common.as_json
def import_(file: Path, out: Path | None, gpus: int | None, as_json: bool, **reading: Any) -> None:
    """Read a job log, workflow, request trace or spot price history, and say what it holds."""
    from market_env.plots.numbers import cell_text
    from scenarios.from_data import write_scenario
    from scenarios.readers.any_file import describe, read_any

    contents = read_any(file, **reading)
    read = describe(contents)
    if out:
        read["notes"] = list(dict.fromkeys(write_scenario(contents, out, gpus) + read["notes"]))
    if as_json:
        common.print_json(read)
        return
    notes = read.pop("notes")
    dropped = read.pop("dropped")
    read["ignored_columns"] = ", ".join(read["ignored_columns"]) or "none"
    figures = [*read.items()][:3] + [(f"dropped: {why}", count) for why, count in dropped.items()] + [*read.items()][3:]
    common.print_table((file.name, ""), [(name, cell_text(value)) for name, value in figures])
    echo("\n".join(notes))
    if out:
        echo(f"Wrote {out}. Play it with: {command('run', out)}")


@click.command()
@click.option("--nodes", type=common.FILE, required=True, help="Alibaba's node list, or one like it.")
@click.option("--pods", type=common.FILE, required=True, help="Alibaba's pod list, or one like it.")
@click.option("--policy", type=click.Choice(["first_fit", "best_fit", "random", "fgd", "split"]), default="fgd")
@click.option("--seed", type=int, default=0)
@common.as_json
def pack(nodes: Path, pods: Path, policy: str, seed: int, as_json: bool) -> None:
    """Pack pods onto nodes until 130% of the cluster has been asked for, and report the share allocated."""
    from market_env.planning import packing

    figures = packing.pack(nodes, pods, policy, seed)
    if as_json:
        common.print_json(figures)
    else:
        common.print_table(figures, [figures.values()])


COMMANDS = (import_, pack)
