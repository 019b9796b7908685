"""fit, compare and capacity: the commands that study a cluster of your own."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agents.cli import common
from agents.progress import progress_bar

if TYPE_CHECKING:
    from scenarios.schema.scenario import Scenario


def _from_log(
    path: Path, gpus: int | None, changes: dict[str, str], reading: dict[str, Any]
) -> tuple["Scenario", list[str]]:
    from scenarios.from_data import log_scenario
    from scenarios.readers.any_file import read_job_log

    scenario, notes = log_scenario(read_job_log(path, **reading), gpus, common.overrides(changes))
    return scenario, [note for note in notes if "set yours with --gpus" not in note]


@click.command()
@click.argument("log", type=common.FILE)
@click.option("--slurm", type=common.FOLDER, help="Holds the site's slurm.conf, associations.txt and qos.txt.")
@common.gpus
@common.reading
@common.workers
@click.option("--out", type=common.FOLDER, help="For waits.csv, scenario.yaml and report.html.")
@common.as_json
def fit(
    log: Path,
    slurm: Path | None,
    gpus: int | None,
    workers: int | None,
    out: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Replay a job log under today's scheduler, and set its waits beside the recorded ones."""
    from agents.twin import fitting, report
    from agents.workers import Workers
    from scenarios.outputs import FOLDERS, claimed
    from scenarios.readers.slurm_site import read_slurm_site

    if slurm and gpus:
        raise click.UsageError("slurm.conf gives the nodes, so leave out --gpus")
    site = read_slurm_site(slurm) if slurm else None
    scenario, notes = _from_log(log, gpus, {}, reading)
    if out:
        click.get_current_context().with_resource(claimed(out, FOLDERS["fit"], [log]))
    with Workers(workers) as pool:
        twin = fitting.from_slurm(scenario, site) if site else fitting.infer(scenario, pool, bool(gpus), progress_bar)
    twin.notes += [note for note in notes if note not in scenario.drawn_notes and "split by demand" not in note]
    page = report.write_report(twin, out) if out else None
    if as_json:
        common.print_json(twin.summary())
        return
    for grouping in ("jobs", "week", "team", "GPUs, up to"):
        table = report.waits_by(twin, grouping)
        common.print_table(table.columns, table.itertuples(index=False))
    click.echo("\n".join([*report.what_was_fitted(twin), report.verdict(twin), *[f"Report: {page}"] * bool(page)]))


@click.command()
@click.argument("more", nargs=-1, metavar="[SCENARIO]")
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
    more: tuple[str, ...],
    jobs: Path | None,
    gpus: int | None,
    named: tuple[str, ...],
    seeds: int,
    changes: dict[str, str],
    workers: int | None,
    out: Path,
    as_json: bool,
    **reading: Any,
) -> None:
    """Play the same jobs under today's scheduler, quotas and markets, and report who gains."""
    from agents.comparison.report import mechanisms_table, write_report
    from agents.comparison.study import Comparison
    from agents.own_mechanism import under
    from agents.twin import fitting
    from agents.workers import Workers
    from market_env.market.registry import CUSTOM, MECHANISMS
    from scenarios.outputs import FOLDERS, claimed

    sources = [] if jobs else [word for word in more if word not in MECHANISMS and not word.endswith(".py")][:1]
    if not (jobs or sources) or (gpus and not jobs):
        raise click.UsageError("give a SCENARIO, or a log with --jobs and perhaps --gpus")
    words = [
        name.strip() for text in (*named, *more) if text not in sources for name in text.split(",") if name.strip()
    ]
    files = [word for word in words if word.endswith(".py")]
    if len(files) > 1:
        raise click.UsageError("one mechanism of your own can be compared at a time")
    if jobs:
        scenario, notes = _from_log(jobs, gpus, {"market.mechanism": "backfill"} | changes, reading)
    else:
        scenario = common.scenario_from(sources[0], changes, scripted=False)
        notes = scenario.drawn_notes
    click.get_current_context().with_resource(claimed(out, FOLDERS["comparison"], [jobs, *sources]))
    with Workers(workers) as pool:
        twin = None
        if jobs and fitting.has_waits(scenario) and "market.mechanism" not in changes:
            twin = fitting.infer(scenario, pool, bool(gpus), progress_bar)
        elif jobs and not gpus:
            raise click.UsageError("the log has no recorded waits to fit a size to, so give --gpus")
        scenario = twin.scenario if twin else scenario
        own = under(scenario, files[0]).own_mechanism if files else None
        comparison = Comparison(scenario, [CUSTOM if word in files else word for word in words], seeds, own)
        comparison.twin = twin
        comparison.run(pool, progress_bar)
    page = write_report(comparison, notes, out)
    if as_json:
        common.print_json(comparison.summary() | {"notes": notes, "report": str(page)})
        return
    click.echo("\n".join(notes))
    if not (comparison.twin and comparison.twin.agreement.reasons):
        table = mechanisms_table(comparison)
        common.print_table(table.columns, table.itertuples(index=False))
    click.echo(f"{comparison.verdict()}\nReport: {page}")


DOLLARS = click.FloatRange(0, 1e6)


@click.command()
@click.argument("scenario")
@click.option("--share", type=click.FloatRange(0, 1), default=0.95, help="Of the jobs, that must start in time.")
@click.option("--within-hours", type=click.FloatRange(0, 1e6), default=1.0)
@click.option("--own", type=DOLLARS, default=1.3, help="Dollars per GPU-hour owned, used or not.")
@click.option("--reserve", type=DOLLARS, default=2.0, help="Likewise for a reserved one.")
@click.option("--rent", type=DOLLARS, default=6.88, help="Dollars per GPU-hour on demand.")
@common.changes
@common.workers
@click.option("--out", type=common.FOLDER, help="For capacity.csv and report.html.")
@common.as_json
def capacity(
    scenario: str, changes: dict[str, str], workers: int | None, out: Path | None, as_json: bool, **question: float
) -> None:
    """Waits against yearly cost for more or fewer nodes, and the cheapest way to meet a target."""
    from agents.twin.capacity import Question, study
    from agents.workers import Workers
    from scenarios.outputs import FOLDERS, claimed

    loaded = common.scenario_from(scenario, changes, scripted=False)
    if out:
        click.get_current_context().with_resource(claimed(out, FOLDERS["capacity study"], [scenario]))
    with Workers(workers) as pool:
        found = study(loaded, Question(**question), pool, progress_bar)
    page = found.write(out) if out else None
    if as_json:
        common.print_json(found.summary())
        return
    common.print_table(found.table().columns, found.table().itertuples(index=False))
    click.echo("\n".join([*found.notes, found.answer(), *[f"Report: {page}"] * bool(page)]))


COMMANDS = (fit, compare, capacity)
