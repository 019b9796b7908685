"""serving predict and serving calibrate."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agents.cli import common

if TYPE_CHECKING:
    from scenarios.schema.serving import Profile

profile = click.option("--profile", type=common.FILE, help="Your own constants, instead of the bundled ones.")


def _profile(path: Path | None) -> "Profile":
    from market_env.serving.constants import bundled_profile
    from scenarios.files import read_text
    from scenarios.loading import MAX_YAML_BYTES, parse_yaml, validate
    from scenarios.schema.serving import Profile

    if path is None:
        return bundled_profile()
    return validate(Profile, parse_yaml(read_text(path, MAX_YAML_BYTES), str(path)), str(path))


@click.group()
def serving() -> None:
    """Predict benchmark runs of an LLM server, or fit the model to your own."""


@serving.command()
@click.argument("runs", type=common.FILE)
@profile
def predict(runs: Path, profile: Path | None) -> None:
    """Print the rows of a CSV with pred_ttft_ms, pred_tpot_ms and pred_output_tok_s added."""
    from market_env.analysis.calibration import MEASURES, predict_runs
    from scenarios.files import to_csv
    from scenarios.readers.measurements import read_runs

    table, rows = read_runs(runs)
    predicted = predict_runs(rows, _profile(profile)).round(3)
    cells = table.cells.set_axis(table.header, axis=1)
    click.echo(to_csv(cells.assign(**{f"pred_{name}": predicted[:, i] for i, name in enumerate(MEASURES)})), nl=False)


@serving.command()
@click.argument("files", nargs=-1, required=True, type=common.FILE)
@click.option("--out", type=common.FILE, default="profile.json", help="Name it in a scenario as a service's profile.")
@profile
@click.option("--gpu", help="For vLLM result files, which do not name the hardware.")
@click.option("--tp", type=int, help="Likewise: GPUs in a replica.")
@click.option("--gpu-count", type=int, help="Likewise: GPUs in all.")
@click.option("--model", help="Likewise, if its model_id is not recognised.")
@click.option("--engine", help="Likewise, if it is not vllm.")
def calibrate(files: tuple[Path, ...], out: Path, profile: Path | None, **deployment: object) -> None:
    """Fit the constants to measured runs: CSV files, or the results of `vllm bench serve`."""
    import numpy as np

    from market_env.analysis.calibration import MEASURES, fit, measured, predict_runs
    from scenarios.files import write_atomically
    from scenarios.outputs import check_file
    from scenarios.readers.measurements import read_runs, read_vllm_result

    check_file(out, "a serving profile", rb'(?s)\s*\{.*"factors"', [*files, profile])
    given = {key: value for key, value in deployment.items() if value is not None}
    read = [
        run
        for path in files
        for run in ([read_vllm_result(path, given)] if path.suffix == ".json" else read_runs(path)[1])
    ]
    runs = [run for run in read if run.arrival_s is None and np.isfinite(measured([run])).any()]
    if not runs:
        raise click.ClickException(f"no whole run has a measurement; expected one of {', '.join(MEASURES)}")
    start = _profile(profile)
    fitted = fit(runs, start)
    write_atomically(out, fitted.model_dump_json(indent=1) + "\n")
    before, after = (100 * np.abs(predict_runs(runs, own) / measured(runs) - 1) for own in (start, fitted))
    rows = [
        (name, int(np.isfinite(old).sum()), float(np.nanmedian(old)), float(np.nanmedian(new)))
        for name, old, new in zip(MEASURES, before.T, after.T)
        if np.isfinite(old).any()
    ]
    common.print_table(("measure", "runs", "median error before (%)", "after (%)"), rows)
    click.echo(f"Fitted to {len(runs)} of {len(read)} rows, and wrote {out}. Errors on other runs will be larger.")
