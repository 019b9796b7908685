"""exploit and equilibrium: the commands that test a mechanism."""

from pathlib import Path
from typing import Any

import click

from agents.cli import common
from agents.cli.terminal import echo
from agents.progress import progress_bar


def _learn(scenario: Any, seat: str, minutes: float, seeds: int, path: Path, workers: Any) -> dict[str, Any]:
    """Train the seat, and explain its gain over the seat's own script."""
    import tempfile

    from agents.analysis.explanation import explain
    from agents.catalogue import Recipe
    from agents.learning.train import run_with_progress
    from agents.learning.training import Training
    from agents.policies.policy import Policy

    with tempfile.TemporaryDirectory() as folder:
        training = Training(
            scenarios=[scenario], learners=[seat], out=Path(folder), seed=0, self_play=False, resume=False
        )
        run_with_progress(training, minutes, workers)
        Policy.load(training.policy_path).save(path)
    spec = scenario.seats[seat]
    found = explain(path, Recipe(spec.strategy, spec.params), scenario, seat, range(seeds)).to_json()
    return {name: found[name] for name in ("gain", "gain_ci95", "welfare_change", "others", "by_kind", "sentence")} | {
        "file": str(path)
    }


def _show_deviations(rows: list[dict[str, Any]]) -> None:
    from market_env.plots.numbers import with_interval

    def payers(row: dict[str, Any]) -> str:
        worst = sorted(row["others"].items(), key=lambda item: item[1])[:2]
        return ", ".join(f"{name} {change:,.0f}" for name, change in worst if change < -0.5)

    common.print_table(
        ("deviation", "with", "truthful ($)", "gain ($)", "welfare ($)", "who pays most"),
        [
            (
                row["deviation"],
                ", ".join(f"{key} {value:g}" for key, value in row["params"].items()),
                row["truthful"],
                with_interval(row["gain"], row["gain_ci95"]),
                row["welfare_change"],
                payers(row),
            )
            for row in rows
        ],
    )


@click.command()
@click.argument("scenario", default="baseline")
@common.mechanism
@click.option("--seat", help="Who tries the raw orders.  [default: the first tenant with no owner]")
@click.option(
    "--seeds", type=click.IntRange(2, 100_000), default=60, help="Fresh ones, to judge what the search found."
)
@click.option("--effort", type=click.FloatRange(0.01, 1000), default=1.0, help="Scales the number of tricks tried.")
@click.option("--learn", is_flag=True, help="Also train a best response, which is saved beside --out.")
@click.option("--minutes", type=click.FloatRange(0, 1e6, min_open=True), default=3.0, help="For --learn.")
@click.option("--out", type=common.FILE, default="best_exploit.py", help="The best trick, as a strategy file.")
@common.changes
@common.workers
@common.as_json
def exploit(
    scenario: str,
    mechanism: str | None,
    seat: str | None,
    seeds: int,
    effort: float,
    learn: bool,
    minutes: float,
    out: Path,
    changes: dict[str, str],
    workers: int | None,
    as_json: bool,
) -> None:
    """Search five named deviations and raw orders of every kind for a gain, and say who pays for it."""
    from agents.analysis import adversary
    from agents.analysis import exploit as named
    from agents.learning.ray_start import require_train_extra
    from agents.workers import Workers
    from scenarios.outputs import check_file

    loaded = common.scenario_from(scenario, changes, mechanism)
    seat = seat or [*named.independent_tenants(loaded), *loaded.seats][0]
    adversary.check_writable(out, [mechanism])
    if learn:
        require_train_extra()
        check_file(out.with_suffix(".safetensors"))
    with Workers(workers) as pool:
        trick, best = adversary.best_trick(loaded, seat, seeds, pool, effort, progress_bar)
        rows = named.exploit(loaded, seeds, pool, progress_bar)
        learned = _learn(loaded, seat, minutes, seeds, out.with_suffix(".safetensors"), pool) if learn else None
    adversary.write_trick(trick, best, out)
    if as_json:
        found = {"deviations": rows, "best": best | {"file": str(out)}, "learned": learned}
        common.print_json({"mechanism": loaded.market.mechanism, **found})
        return
    if rows:
        _show_deviations(rows)
    echo(f"{best['sentence']}\nWrote {out}, which `gpu-market evaluate` plays.")
    if learned:
        echo(f"A trained best response, in {learned['file']}: {learned['sentence']}")


@click.command()
@click.argument("scenario", default="baseline")
@common.mechanism
@click.option("--seeds", type=click.IntRange(2, 100_000), help="For each step.  [default: by the episode's size]")
@click.option("--rounds", type=click.IntRange(1, 100), default=4, help="Of 20 steps each.")
@common.changes
@common.workers
@common.as_json
def equilibrium(
    scenario: str,
    mechanism: str | None,
    seeds: int | None,
    rounds: int,
    changes: dict[str, str],
    workers: int | None,
    as_json: bool,
) -> None:
    """Let the tenants adapt their bids to a mechanism until none gains much, and report the market there."""
    from agents.analysis import equilibria
    from agents.workers import Workers
    from market_env.plots.numbers import money_with_interval

    loaded = common.scenario_from(scenario, changes, mechanism, scripted=False)
    with Workers(workers) as pool:
        found = equilibria.equilibrium(loaded, seeds=seeds, rounds=rounds, workers=pool, track=progress_bar)
    if not found["settled"]:
        echo("It did not settle, so these figures are no equilibrium. Try more --rounds or --seeds.", err=True)
    if as_json:
        common.print_json(found)
        return
    rows = [
        (seat, outcome["strategy"], outcome["reward"], outcome["regret"]) for seat, outcome in found["seats"].items()
    ]
    common.print_table(("seat", "strategy", "reward ($)", "could still gain ($)"), rows)
    welfare, price = (money_with_interval(found[name], found[f"{name}_ci95"]) for name in ("welfare", "mean_price"))
    echo(f"Welfare {welfare}, mean price {price}. One seat could still gain {found['regret_share']:.1%}.")


COMMANDS = (exploit, equilibrium)
