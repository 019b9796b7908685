"""serving predict, calibrate, measure and plan."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agents.cli import common

if TYPE_CHECKING:
    from scenarios.readers.measurements import Run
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


def _warn(runs: "list[Run]", profile: "Profile") -> None:
    from market_env.serving.caveats import caveats

    kinds = dict.fromkeys((run.gpu, run.model, run.engine, bool(run.spec_tokens or run.spec_steps)) for run in runs)
    for sentence in dict.fromkeys(own for kind in kinds for own in caveats(*kind, profile)):
        click.echo(sentence, err=True)


@click.group()
def serving() -> None:
    """Plan an LLM service, or predict, measure and fit its benchmark runs."""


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
    _warn(rows, _profile(profile))
    cells = table.cells.set_axis(table.header, axis=1)
    click.echo(to_csv(cells.assign(**{f"pred_{name}": predicted[:, i] for i, name in enumerate(MEASURES)})), nl=False)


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
    """Fit the constants to measured runs: CSV files, or the results of `vllm bench serve`."""
    import numpy as np

    from market_env.analysis.calibration import MEASURES, fit, measured, predict_runs
    from scenarios.files import write_atomically
    from scenarios.outputs import check_file
    from scenarios.readers.measurements import read_runs, read_vllm_results
    from scenarios.readers.own_hardware import gpu_from, model_from

    check_file(out, "a serving profile", rb'(?s)\s*\{.*"factors"', [*files, profile])
    given = {key: value for key, value in deployment.items() if value is not None}
    given |= {key: named(str(given[key])) for key, named in (("gpu", gpu_from), ("model", model_from)) if key in given}
    read = [
        run
        for path in files
        for run in (read_vllm_results(path, given) if path.suffix in (".json", ".jsonl") else read_runs(path)[1])
    ]
    runs = [run for run in read if run.arrival_s is None and np.isfinite(measured([run])).any()]
    if not runs:
        raise click.ClickException(f"no whole run has a measurement; expected one of {', '.join(MEASURES)}")
    start = _profile(profile)
    _warn(runs, start)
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
@click.option("--out", type=common.FILE, default="measured.csv")
def measure(
    url: str,
    served_model: str | None,
    concurrency: tuple[int, ...],
    rounds: int,
    prompt_tokens: int,
    output_tokens: int,
    timeout_s: float,
    out: Path,
    **deployment: Any,
) -> None:
    """Time a short sweep on a real server, and write it as a file for `calibrate`."""
    import pandas as pd

    from agents.llm import live
    from scenarios.files import to_csv, write_atomically
    from scenarios.outputs import check_file

    check_file(out, "a file that measure wrote", rb"load,concurrency,num_requests,failures,")
    server = live.Server(url, served_model or deployment["model"], timeout_s)
    for key in (key for key in ("gpu", "model") if deployment[key] and Path(deployment[key]).exists()):
        deployment[key] = str(Path(deployment[key]).resolve())
    live.measure(server, 1, 1, prompt_tokens, 2)  # warms it up
    rows = pd.DataFrame(
        live.measure(server, clients, clients * rounds, prompt_tokens, output_tokens)
        for clients in common.track(concurrency, len(concurrency), "Measuring")
    )
    if rows.failures.all():
        raise click.ClickException(f"every run had failures, the first from {rows.cause[0]}, so nothing was written")
    write_atomically(out, to_csv(rows.assign(**deployment)))
    common.print_table(rows.columns[1:], rows.iloc[:, 1:].astype(object).fillna("").itertuples(index=False))
    click.echo(f"Wrote {out}." + " Fill in its gpu and model." * (not deployment["gpu"] or not deployment["model"]))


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
@click.option("--fp8", is_flag=True, help="Also try 8-bit weights.")
@click.option("--prefix-share", type=click.FloatRange(0, 1), default=0.0, help="If the trace has no block ids.")
@common.time_unit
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

    from market_env.analysis.planning import KNOWN_ERROR, PRICES, Plan
    from scenarios.loading import validate
    from scenarios.outputs import check_file
    from scenarios.readers.formats.requests import read_requests
    from scenarios.readers.own_hardware import gpu_from, model_from
    from scenarios.schema.base import GpuName, Positive
    from scenarios.schema.serving import Service

    if out:
        check_file(out, "a page that plan wrote", rb"(?s).*<title>A serving plan", [requests, profile])
    listed = validate(
        RootModel[dict[GpuName, Positive]], {gpu_from(gpu): own for gpu, own in prices.items()}, "--price"
    )
    fields = {"model": model_from(model), "profile": _profile(profile), "prefix_share": asked["prefix_share"]}
    fields |= {
        "slo_ttft_ms": asked["ttft_ms"],
        "slo_tpot_ms": asked["tpot_ms"],
        "timeout_s": 10 + asked["ttft_ms"] / 1e3,
    }
    service = validate(Service, fields | read_requests(requests, asked["time_unit"]).service_fields, "plan")
    made = Plan(service, listed.root or PRICES, asked["share"], asked["max_gpus"], asked["fp8"]).search(common.track)
    found = made.summary(asked["api_price"])
    lines = [f"Nothing meets the target. {found.get('obstacle')}"]
    if best := found["best"]:
        lines = [
            f"Buy {best['gpus']} {best['gpu']}, for ${best['dollars_per_hour']:,.2f} an hour: "
            f"{best['slo_compliance']:.1%} of requests meet the targets, and with one replica fewer "
            f"{best['with_one_fewer']:.1%}.",
            f"vllm serve MODEL {best['vllm_flags']}",
            f"If steps are {KNOWN_ERROR:.0%} slower than predicted, which is within the model's known error, buy "
            f"{found['gpus_with_margin'] or 'more than --max-gpus'}.",
            f"That is ${found['dollars_per_million_tokens']:.3f} for a million tokens. It beats an API at "
            f"${asked['api_price']:g} while traffic is over {found['break_even_traffic_share']:.0%} of this trace's.",
            *found["caveats"],
        ]
    if out:
        from market_env.plots.page import write_page
        from market_env.plots.planning import cost_against_compliance

        curves = {
            f"{own.gpu}, {own.tp} to a replica, {own.weight_bits} bits": {
                own.dollars_per_hour(count): share for count, share in own.exact.items()
            }
            for own in made.options
            if own.exact
        }
        write_page(out, "A serving plan", {"": [*lines, cost_against_compliance(curves, asked["share"])]})
    if as_json:
        common.print_json(found)
        return
    if best:
        columns = ("gpu", "gpus", "tp", "dollars_per_hour", "slo_compliance")
        common.print_table(columns, ([own[key] for key in columns] for own in found["confirmed"]))
    click.echo("\n".join(lines))
