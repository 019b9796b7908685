"""fit, compare and capacity: the commands that study a cluster of your own."""

from pathlib import Path
from typing import Any

import click

from agents.cli import common
from agents.cli.terminal import echo


@click.command()
@click.argument("log", type=common.FILE)
@click.option("--slurm", type=common.FOLDER, help="Holds the site's slurm.conf, associations.txt and qos.txt.")
@common.gpus
@common.reading
@common.workers
@click.option("--out", type=common.FOLDER, help="For waits.csv, scenario.yaml and report.html.")
@common.as_json
def fit(log: Path, as_json: bool, **options: Any) -> None:
    """Replay a job log under today's scheduler, and set its waits beside the recorded ones."""
    from agents.cluster_study.twin import fit as fitting

    fitted = fitting.fit(log, **options)
    if as_json:
        common.print_json(fitted.summary())
        return
    for grouping in ("part", "week", "team", "GPUs, up to"):
        common.print_frame(fitted.waits(grouping))
    echo(fitted)
    if fitted.report:
        echo(f"Report: {fitted.report}")


@click.command()
@click.argument("scenario", required=False)
@click.option("--jobs", type=common.FILE, help="A job log, instead of a scenario.")
@click.option("--gpus", type=click.IntRange(1), help="With --jobs: the size, in nodes of 8.  [default: fitted]")
@click.option("--mechanisms", "named", multiple=True, metavar="A,B,...", help="One may be a FILE.py.  [default: all]")
@click.option("--seeds", type=click.IntRange(2, 1000), default=5, help="Draws of the assumed values and deadlines.")
@common.changes
@common.reading
@common.workers
@click.option("--out", type=common.FOLDER, required=True, help="For the report and its CSV files.")
@common.as_json
def compare(
    scenario: str | None, named: tuple[str, ...], changes: dict[str, str], as_json: bool, **options: Any
) -> None:
    """Play the same jobs under today's scheduler, quotas and markets, and report who gains."""
    from agents.cluster_study.comparison import compare as comparing

    mechanisms = [name.strip() for text in named for name in text.split(",") if name.strip()]
    compared = comparing.compare(scenario, mechanisms, overrides=common.overrides(changes), **options)
    if as_json:
        common.print_json(compared.summary())
        return
    echo("\n".join(compared.study.notes))
    if not compared.study.has_no_verdict:
        common.print_frame(compared.table())
    echo(f"{compared}\nReport: {compared.report}")


DOLLARS = click.FloatRange(0, 1e6)


@click.command()
@click.argument("scenario")
@click.option(
    "--share",
    type=click.FloatRange(0, 1),
    default=0.95,
    help="Of the jobs, that must be delayed by no more than --within-hours.",
)
@click.option("--within-hours", type=click.FloatRange(0, 1e6), default=1.0)
@click.option("--growth", default="1", metavar="FACTOR|PERCENT", help="More of the log's own work: 1.5, or 50%.")
@click.option("--own", type=DOLLARS, default=1.3, help="Dollars per GPU-hour owned, used or not.")
@click.option("--reserve", type=DOLLARS, default=2.0, help="Likewise for a reserved one.")
@click.option("--rent", type=DOLLARS, default=6.88, help="Dollars per GPU-hour on demand.")
@common.changes
@common.workers
@click.option("--out", type=common.FOLDER, help="For capacity.csv and report.html.")
@common.as_json
def capacity(scenario: str, changes: dict[str, str], as_json: bool, **options: Any) -> None:
    """Waits against yearly cost for more or fewer nodes, and the cheapest way to meet a target."""
    from agents.cluster_study.twin import capacity as sizing

    found = sizing.capacity(scenario, overrides=common.overrides(changes), **options)
    if as_json:
        common.print_json(found.summary())
        return
    if not found.doubt:
        common.print_frame(found.table())
    echo("\n".join([*found.notes, found.answer()]))
    if found.report:
        echo(f"Report: {found.report}")


COMMANDS = (fit, compare, capacity)
