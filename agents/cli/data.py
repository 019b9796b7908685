"""import, compare and pack: the commands for a cluster's own data."""

from pathlib import Path
from typing import Any

import click

from agents.cli import common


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
    notes, dropped = read.pop("notes"), read.pop("dropped")
    read["ignored_columns"] = ", ".join(read["ignored_columns"]) or "none"
    figures = [*read.items()][:3] + [(f"dropped: {why}", count) for why, count in dropped.items()] + [*read.items()][3:]
    common.print_table((file.name, ""), [(name, cell_text(value)) for name, value in figures])
    click.echo("\n".join([*notes, *([f"Wrote {out}; play it with `gpu-market run {out}`."] if out else [])]))


@click.command()
@click.option("--jobs", type=common.FILE, required=True, help="A job log.")
@click.option("--gpus", type=click.IntRange(1), required=True, help="Size of the cluster, in nodes of 8.")
@click.option("--mechanisms", "named", multiple=True, metavar="A,B,...", help="[default: all eight]")
@click.argument("more", nargs=-1, metavar="")
@click.option("--seeds", type=click.IntRange(2, 1000), default=5, help="Draws of the assumed values and deadlines.")
@common.changes
@common.columns
@common.dates
@common.workers
@click.option("--out", type=common.FOLDER, required=True, help="For the report and its CSV files.")
@common.as_json
def compare(
    jobs: Path,
    gpus: int,
    named: tuple[str, ...],
    more: tuple[str, ...],
    seeds: int,
    changes: dict[str, str],
    columns: dict[str, str],
    day_first: bool | None,
    workers: int | None,
    out: Path,
    as_json: bool,
) -> None:
    """Play the same jobs under quotas and under markets, and report who gains."""
    from agents.comparison.report import mechanisms_table, write_report
    from agents.comparison.study import Comparison
    from agents.workers import Workers
    from scenarios.from_data import log_scenario
    from scenarios.outputs import claimed
    from scenarios.readers.any_file import read_job_log

    scenario, notes = log_scenario(read_job_log(jobs, columns, day_first), gpus, common.overrides(changes))
    mechanisms = [name.strip() for text in (*named, *more) for name in text.split(",") if name.strip()]
    comparison = Comparison(scenario, mechanisms, seeds)
    click.get_current_context().with_resource(claimed(out, "comparison", [jobs]))
    with Workers(workers) as pool:
        comparison.run(pool, common.track)
    page = write_report(comparison, notes, out)
    if as_json:
        common.print_json(comparison.summary() | {"notes": notes, "report": str(page)})
        return
    table = mechanisms_table(comparison)
    click.echo("\n".join(notes))
    common.print_table(table.columns, table.itertuples(index=False))
    click.echo(f"{comparison.verdict()}\nReport: {page}")


@click.command()
@click.option("--nodes", type=common.FILE, required=True, help="Alibaba's node list, or one like it.")
@click.option("--pods", type=common.FILE, required=True, help="Alibaba's pod list, or one like it.")
@click.option("--policy", type=click.Choice(["first_fit", "best_fit", "random", "fgd", "split"]), default="fgd")
@click.option("--seed", type=int, default=0)
@common.as_json
def pack(nodes: Path, pods: Path, policy: str, seed: int, as_json: bool) -> None:
    """Pack pods onto nodes until 130% of the cluster has been asked for, and report the share allocated."""
    from market_env.analysis import packing

    figures = packing.pack(nodes, pods, policy, seed)
    if as_json:
        common.print_json(figures)
    else:
        common.print_table(figures, [figures.values()])


COMMANDS = (import_, compare, pack)
