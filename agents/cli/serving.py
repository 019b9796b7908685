"""serving predict, calibrate, measure and plan."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agents.cli import common
from agents.cli.terminal import echo
from agents.progress import progress_bar

if TYPE_CHECKING:
    from scenarios.readers.measurements import Run
    from scenarios.schema.serving import Profile

profile = click.option("--profile", type=common.FILE, help="Your own constants, instead of the bundled ones.")


def _profile(path: Path | None) -> "Profile":
    from market_env.serving.constants import bundled_profile
    from scenarios.parsing import read_yaml, validate
    from scenarios.schema.serving import Profile

    if path is None:
        return bundled_profile()
    return validate(Profile, read_yaml(path), str(path))


def _warn(runs: "list[Run]", profile: "Profile") -> None:
    from market_env.serving.caveats import caveats

    sentences: list[str] = []
    for run in runs:
        speculates = bool(run.spec_tokens or run.spec_steps)
        tokens = run.input_tokens + run.output_tokens
        sentences += caveats(run.gpu, run.model, run.engine, profile, speculates, run.tp, tokens)
    for sentence in dict.fromkeys(sentences):
        echo(sentence, err=True)


@click.group()
def serving() -> None:
    """Plan an LLM service, or predict, measure and fit its benchmark runs."""


@serving.command()
@click.argument("runs", type=common.FILE)
@profile
def predict(runs: Path, profile: Path | None) -> None:
    """Print the rows of a CSV with pred_ttft_ms, pred_tpot_ms and pred_output_tok_s added."""
    from market_env.planning.calibration import MEASURES, predict_runs
    from scenarios.files import to_csv
    from scenarios.readers.measurements import read_runs

    table, rows = read_runs(runs)
    predicted = predict_runs(rows, _profile(profile)).round(3)
    _warn(rows, _profile(profile))
    cells = table.cells.set_axis(table.header, axis=1)
    echo(to_csv(cells.assign(**{f"pred_{name}": predicted[:, i] for i, name in enumerate(MEASURES)})), nl=False)


@serving.command()
@click.argument("files", nargs=-1, required=True, type=common.FILE)
@click.option("--out", type=common.FILE, default="profile.json", help="Name it in a scenario as a service's profile.")
@profile
@click.option("--gpu", metavar="NAME|FILE.yaml", help="For vLLM result files, which do not name the hardware.")
@click.option("--weight-dtype", help="Likewise, such as fp8, if its model_id does not say.")
@click.option("--tp", type=int, help="Likewise: GPUs in a replica.")
@click.option("--gpu-count", type=int, help="Likewise: GPUs in all.")
@click.option("--model", metavar="NAME|CONFIG.json", help="Likewise, if its model_id is not recognised.")
@click.option("--engine", help="Likewise, if it is not vllm.")
def calibrate(files: tuple[Path, ...], out: Path, profile: Path | None, **deployment: object) -> None:
    """Fit the constants to measured runs: tables, or the JSON of `vllm bench serve` or AIPerf."""
    import numpy as np

    from market_env.planning.calibration import MEASURES, fit, measured, predict_runs
    from scenarios.outputs import check_file, write_output

    check_file(out, [*files, profile])
    read = _measured_runs(files, {name: value for name, value in deployment.items() if value is not None})
    runs = [run for run in read if run.arrival_s is None and np.isfinite(measured([run])).any()]
    if not runs:
        raise click.ClickException(f"no whole run has a measurement; expected one of {', '.join(MEASURES)}")
    start = _profile(profile)
    errors_before = 100 * np.abs(predict_runs(runs, start) / measured(runs) - 1)
    _warn(runs, start)
    fitted = fit(runs, start)
    errors_after = 100 * np.abs(predict_runs(runs, fitted) / measured(runs) - 1)
    write_output(out, fitted.model_dump_json(indent=1) + "\n")
    rows = [
        (name, int(np.isfinite(old).sum()), float(np.nanmedian(old)), float(np.nanmedian(new)))
        for name, old, new in zip(MEASURES, errors_before.T, errors_after.T)
        if np.isfinite(old).any()
    ]
    common.print_table(("measure", "runs", "median error before (%)", "after (%)"), rows)
    echo(f"Fitted to {len(runs)} of {len(read)} rows, and wrote {out}. Errors on other runs will be larger.")


def _measured_runs(files: tuple[Path, ...], deployment: dict[str, Any]) -> "list[Run]":
    """Prints whatever had to be inferred."""
    from scenarios.readers.benchmark_results import is_result_file, read_results
    from scenarios.readers.datasheet import gpu_from
    from scenarios.readers.measurements import read_runs
    from scenarios.readers.models.reading import model_from

    if "gpu" in deployment:
        deployment["gpu"] = gpu_from(deployment["gpu"])
    if "model" in deployment:
        deployment["model"] = model_from(deployment["model"])
    runs: list[Run] = []
    for path in files:
        if not is_result_file(path):
            runs += read_runs(path)[1]
            continue
        results = read_results(path, deployment)
        runs += results.runs
        for sentence in dict.fromkeys(results.inferred):
            echo(sentence)
    return runs


POSITIVE = click.FloatRange(0, 1e9, min_open=True)


@serving.command()
@click.option("--url", required=True, help="An OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1.")
@click.option("--served-model", help="Its name there.  [default: --model]")
@click.option("--model", default="", metavar="NAME|CONFIG.json", help="For the file, which `calibrate` reads.")
@click.option("--gpu", default="", metavar="NAME|FILE.yaml", help="Likewise.")
@click.option("--tp", type=click.IntRange(1), default=1, help="Likewise.")
@click.option("--engine", default="vllm", help="Likewise.")
@click.option("--weight-dtype", default="bf16", help="Likewise.")
@click.option(
    "--concurrency", type=click.IntRange(1, 1000), multiple=True, default=(1, 4, 16), help="One for each run."
)
@click.option("--rounds", type=click.IntRange(1, 1000), default=3, help="Requests for each client.")
@click.option("--prompt-tokens", type=click.IntRange(1, 10**6), default=256)
@click.option("--output-tokens", type=click.IntRange(2, 10**6), default=64)
@click.option("--timeout-s", type=POSITIVE, default=120.0, help="For each request.")
@common.key_variable
@click.option("--out", type=common.FILE, default="measured.csv")
def measure(
    url: str,
    served_model: str | None,
    concurrency: tuple[int, ...],
    rounds: int,
    prompt_tokens: int,
    output_tokens: int,
    timeout_s: float,
    key_variable: str,
    out: Path,
    **deployment: Any,
) -> None:
    """Time a short sweep on a real server, and write it as a file for `calibrate`."""
    import pandas as pd

    from agents.llm import live
    from scenarios.files import to_csv
    from scenarios.outputs import check_file, write_output

    check_file(out)
    server = live.Server(url, served_model or deployment["model"], timeout_s, key_variable)
    for name in ("gpu", "model"):
        if deployment[name] and Path(deployment[name]).exists():
            deployment[name] = str(Path(deployment[name]).resolve())
    live.measure(server, 1, 1, prompt_tokens, 2)  # warms it up
    rows = pd.DataFrame(
        live.measure(server, clients, clients * rounds, prompt_tokens, output_tokens)
        for clients in progress_bar(concurrency, len(concurrency), "Measuring")
    )
    if rows.failures.all():
        raise click.ClickException(f"every run had failures, the first from {rows.cause[0]}, so nothing was written")
    write_output(out, to_csv(rows.assign(**deployment)))
    common.print_table(rows.columns[1:], rows.iloc[:, 1:].astype(object).fillna("").itertuples(index=False))
    echo(f"Wrote {out}.")
    if not deployment["gpu"] or not deployment["model"]:
        echo("Fill in its gpu and model.")


@serving.command()
@click.option("--model", required=True, metavar="NAME|CONFIG.json")
@click.option("--requests", type=common.FILE, required=True, help="A trace of arrival times and lengths.")
@click.option("--ttft-ms", type=POSITIVE, default=1000.0, help="The target for the first token.")
@click.option("--tpot-ms", type=POSITIVE, default=50.0, help="And for each later one, on average.")
@click.option("--share", type=click.FloatRange(0, 1, min_open=True), default=0.99, help="Of requests, to meet both.")
@click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="GPU=DOLLARS",
    callback=common.pairs,
    help="For an hour of a GPU, or a FILE.yaml, to search.  [default: H100, H200 and A100 at list prices]",
)
@click.option("--api-price", type=POSITIVE, default=0.2, help="Dollars for a million tokens, for the break-even.")
@click.option("--max-gpus", type=click.IntRange(1, 1024), default=64)
@click.option("--gpus-per-node", type=click.IntRange(1, 128), default=8)
@click.option("--checkpoint", metavar="NAME|FOLDER", help="What the printed command loads.  [default: from --model]")
@click.option("--fp8", is_flag=True, help="Also try 8-bit weights.")
@click.option("--prefix-share", type=click.FloatRange(0, 1), default=0.0, help="If the trace has no block ids.")
@common.reading
@profile
@click.option("--out", type=common.FILE, help="An HTML page, with cost against compliance.")
@common.as_json
def plan(
    model: str,
    requests: Path,
    prices: dict[str, str],
    profile: Path | None,
    out: Path | None,
    as_json: bool,
    **asked: Any,
) -> None:
    """Find the cheapest GPUs and vLLM settings that serve a trace within its latency targets."""
    from pydantic import RootModel

    from market_env.planning.plan_report import PlanReport, checkpoint_of
    from market_env.planning.search import PRICES, Limits, Search
    from scenarios.outputs import check_file
    from scenarios.parsing import validate
    from scenarios.readers.datasheet import gpu_from
    from scenarios.readers.formats.requests import read_requests
    from scenarios.readers.models.reading import model_from
    from scenarios.schema.base import GpuName, Positive
    from scenarios.schema.serving import Service

    if out:
        check_file(out, [requests, profile])
    by_gpu = {gpu_from(gpu): dollars for gpu, dollars in prices.items()}
    listed_prices = validate(RootModel[dict[GpuName, Positive]], by_gpu, "--price").root
    fields = {
        "model": model_from(model),
        "profile": _profile(profile),
        "prefix_share": asked["prefix_share"],
        "slo_ttft_ms": asked["ttft_ms"],
        "slo_tpot_ms": asked["tpot_ms"],
        "timeout_s": 10 + asked["ttft_ms"] / 1e3,
    }
    trace = read_requests(requests, asked["columns"], asked["day_first"], asked["timezone"], asked["time_unit"])
    service = validate(Service, fields | trace.service_fields, "plan")
    limits = Limits(asked["share"], asked["max_gpus"], asked["gpus_per_node"], asked["fp8"])
    search = Search(service, listed_prices or PRICES, limits).run(progress_bar)
    report = PlanReport(search, asked["api_price"], asked["checkpoint"] or checkpoint_of(model))
    if out:
        report.write_page(out)
    summary = report.summary()
    if as_json:
        common.print_json(summary)
        return
    if summary["best"]:
        common.print_frame(report.table())
    echo("\n".join(report.lines()))
