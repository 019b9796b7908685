"""The commands that train, tune and score strategies."""

import shlex
from pathlib import Path
from typing import Any

import click

from agents.cli import common
from agents.cli.terminal import echo
from agents.progress import progress_bar


@click.command()
@click.argument("scenarios", nargs=-1, metavar="[SCENARIO]...")
@click.option("--learn", metavar="SEAT,...", help="The seats that learn.  [default: a game's, or tenant_0]")
@click.option("--minutes", type=click.FloatRange(0, 1e6, min_open=True), default=10.0)
@click.option("--steps", type=click.IntRange(1), help="Decisions to train for, instead; it then repeats exactly.")
@click.option("--spaces", metavar="NAME", help="Such as full, compact, flat or graph.  [default: the scenario's]")
@click.option("--per-seat", is_flag=True, help="A network for each seat, and not one for each role.")
@click.option("--config", type=common.FILE, help="PPO settings in YAML, such as `lr: 0.001`.")
@click.option("--module", type=common.FILE, help="A .py file with your own TorchRLModule.")
@click.option(
    "--from", "start_from", multiple=True, metavar="STRATEGY", help="Start as its clone. Repeat for each role."
)
@click.option("--algorithm", type=click.Choice(["ppo", "es"]), default="ppo", help="es is evolution strategies.")
@click.option("--memory", is_flag=True, help="A recurrent policy.")
@click.option("--central-critic", is_flag=True, help="The critic also sees the global state.")
@click.option("--rival", multiple=True, metavar="SEAT=STRATEGY", help="Repeat a seat to give it a population.")
@click.option(
    "--validation-seeds", type=click.IntRange(2, 10_000), default=64, help="The verdict has four times as many."
)
@click.option("--out", type=common.FOLDER, required=True, help="For the policy, checkpoints and logs.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--self-play", is_flag=True, help="Rivals are drawn from the scripts and past policies.")
@click.option("--resume", is_flag=True, help="Go on from the last checkpoint.")
@common.mechanism
@common.changes
@common.workers
@common.address
@common.as_json
def train(
    scenarios: tuple[str, ...],
    learn: str | None,
    rival: tuple[str, ...],
    mechanism: str | None,
    changes: dict[str, str],
    as_json: bool,
    **options: Any,
) -> None:
    """Train seats with RLlib's PPO, on one scenario or a mix."""
    from agents.learning import train as training

    names = [name for text in scenarios or ("baseline",) for name in text.split(",")]
    loaded = [common.scenario_from(name, changes, mechanism) for name in names]
    rivals: dict[str, list[str]] = {}
    for given in rival:
        seat, equals, strategy = given.partition("=")
        if not equals:
            raise click.BadParameter(f"expected SEAT=STRATEGY, got {given!r}", param_hint="--rival")
        rivals.setdefault(seat.strip(), []).append(strategy)
    trained = training.train(
        loaded, [seat.strip() for seat in learn.split(",")] if learn else None, rivals=rivals, **options
    )
    if as_json:
        common.print_json(trained.summary())
        return
    common.print_frame(trained.table())
    echo(f"Policy: {trained.policy}\nLearning curve: {trained.policy.with_name('learning_curve.png')}")


@click.command()
@click.argument("strategy")
@click.option("--scenario", default="baseline")
@click.option("--seat", help="[default: the first that it plays]")
@click.option("--seeds", type=click.IntRange(1, 10_000), default=20, help="Episodes for each candidate.")
@click.option("--rounds", type=click.IntRange(1), default=12)
@common.mechanism
@common.changes
@common.workers
@common.as_json
def tune(
    strategy: str,
    scenario: str,
    seat: str | None,
    seeds: int,
    rounds: int,
    mechanism: str | None,
    changes: dict[str, str],
    workers: int | None,
    as_json: bool,
) -> None:
    """Search a script's parameters with CMA-ES, and print it as a STRATEGY."""
    from agents import catalogue
    from agents.analysis import evaluation, tuning
    from agents.workers import Workers

    loaded = common.scenario_from(scenario, changes, mechanism)
    entrant = catalogue.recipe(strategy)
    seat = seat or evaluation.usual_seat(loaded, entrant.roles)
    with catalogue.blaming([strategy]), Workers(workers) as pool:
        evaluation.rewards(entrant, loaded, seat, [0])  # a wrong seat fails here, at once
        best = tuning.tune(entrant, loaded, seat, seeds, progress_bar(range(rounds), rounds, "Tuning"), pool)
        figures = evaluation.evaluate(best, loaded, seat, range(max(5 * seeds, 2)), entrant)
    written = f"{entrant.source}:{','.join(f'{key}={value:g}' for key, value in best.params.items())}"
    if as_json:
        common.print_json(figures | {"strategy": written, "params": dict(best.params)})
    else:
        _show(figures | {"strategy": "tuned", "against": "before"})
        echo(shlex.quote(written))


def _seed_range(_context: Any, _option: Any, given: str) -> range:
    first, _, last = given.rpartition(":")
    if not ((first or "0").isdecimal() and last.isdecimal() and 2 <= int(last) - int(first or 0) <= 10**7):
        raise click.BadParameter("expected A:B, from seed A up to but not including B, with 2 to 10,000,000 seeds")
    return range(int(first or 0), int(last))


def _show(figures: dict[str, Any]) -> None:
    rows = [(figures["strategy"], figures["mean"], *figures["ci95"])]
    if "gain" in figures:
        rows.append((f"gain over {figures['against']}", figures["gain"], *figures["gain_ci95"]))
    where = f"{figures['seat']} in {figures['scenario']}, {figures['episodes']} seeds"
    common.print_table((where, "mean ($)", "95% low", "95% high"), rows)


@click.command()
@click.argument("strategy")
@click.option("--scenario", default="baseline")
@click.option("--seat", help="[default: the first that it plays]")
@click.option("--seeds", default="0:200", metavar="A:B", callback=_seed_range)
@click.option("--against", metavar="STRATEGY", help="Also give the gain over this one, seed for seed.")
@common.mechanism
@common.changes
@common.as_json
def evaluate(
    strategy: str,
    scenario: str,
    seat: str | None,
    seeds: range,
    against: str | None,
    mechanism: str | None,
    changes: dict[str, str],
    as_json: bool,
) -> None:
    """A strategy's mean reward in dollars, with its 95% interval."""
    from agents import catalogue
    from agents.analysis import evaluation

    loaded = common.scenario_from(scenario, changes, mechanism)
    with catalogue.blaming([strategy, against or strategy]):
        figures = evaluation.evaluate(strategy, loaded, seat, progress_bar(seeds, len(seeds) * (not as_json)), against)
    if as_json:
        common.print_json(figures)
    else:
        _show(figures)


@click.command()
@click.argument("checkpoint", type=common.FOLDER)
@click.option("--out", type=common.FILE, default="policy.safetensors")
@click.option("--module", metavar="ID", help="Only this one of its modules.")
def export(checkpoint: Path, out: Path, module: str | None) -> None:
    """Turn an RLlib checkpoint into a policy file. A checkpoint holds pickles, so give it only your own."""
    from agents.learning.ray_start import require_train_extra
    from scenarios.outputs import check_file

    require_train_extra()
    if out.suffix != ".safetensors":
        raise click.ClickException(f"{out}: a policy's file ends in .safetensors")
    check_file(out)
    from agents.learning import export as exporting

    policy = exporting.export(checkpoint, module)
    policy.save(out)
    echo(f"Wrote {out}, which plays {', '.join(policy.by_role)} on the {policy.spaces.name} spaces.")


@click.command()
@click.argument("strategy")
@click.option("--against", metavar="STRATEGY", required=True)
@click.option("--scenario", default="baseline")
@click.option("--seat", help="[default: the first that both play]")
@click.option("--seeds", default="0:40", metavar="A:B", callback=_seed_range)
@click.option("--out", type=common.FILE, help="Also write it as an HTML page, with pictures.")
@common.mechanism
@common.changes
@common.as_json
def explain(
    strategy: str,
    against: str,
    scenario: str,
    seat: str | None,
    seeds: range,
    out: Path | None,
    mechanism: str | None,
    changes: dict[str, str],
    as_json: bool,
) -> None:
    """Where one strategy's gain over another comes from, and how each one's bids answer price, slack and budget."""
    from agents import catalogue
    from agents.analysis import explanation
    from market_env.plots.page import write_page
    from market_env.viewer.data import packed
    from market_env.viewer.page import embedded_viewer
    from scenarios.outputs import check_file

    loaded = common.scenario_from(scenario, changes, mechanism)
    if out:
        check_file(out, [strategy, against, scenario])
    with catalogue.blaming([strategy, against]):
        found = explanation.explain(strategy, against, loaded, seat, progress_bar(seeds, len(seeds)))
    tables = {
        "By kind": found.table(),
        "Jobs' value and penalties, by gang": found.by_gang,
        "The jobs that differ most": found.by_job[:8],
    }
    if out:
        sections: dict[str, list[Any]] = {
            "": [str(found), found.plot()],
            **{name: [table] for name, table in tables.items()},
        }
        sections["A typical seed, side by side"] = [embedded_viewer(packed(*found.episodes()), seat=found.seat)]
        write_page(out, f"Explaining {found.names[0]} against {found.names[1]}", sections)
    if as_json:
        common.print_json(found.to_json())
        return
    echo(found)
    blocks = found.by_hour.groupby(found.by_hour.index * 6 // max(len(found.by_hour), 1))
    for table in (*tables.values(), blocks.agg(from_hour=("hour", "min"), gain=("gain", "sum")), found.bids):
        if len(table):
            common.print_frame(table)


@click.command()
@click.argument("policies", nargs=-1, required=True, metavar="POLICY...")
@click.option("--name", help="Of the method.  [default: the first policy's]")
@click.option("--game", "games", multiple=True, help="[default: those on the flagship]")
@click.option("--role", "roles", multiple=True, help="[default: each that they play]")
@click.option("--seeds", type=click.IntRange(2, 100_000), default=40, help="Episodes for each task.")
@common.workers
@click.option("--out", type=common.FILE, help="For the episodes, as marl-eval's JSON.")
@common.as_json
def benchmark(
    policies: tuple[str, ...],
    name: str | None,
    games: tuple[str, ...],
    roles: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Score one method on the games. Give a policy, or a folder of them named by steps, for each training seed."""
    from agents import catalogue
    from agents.analysis import benchmarking
    from agents.analysis.suite import FLAGSHIP_GAMES
    from scenarios.schema.scenario import ROLES

    with catalogue.blaming(policies):
        methods: Any = {name: policies} if name else policies
        found = benchmarking.benchmark(methods, games=games or FLAGSHIP_GAMES, roles=roles or ROLES, **options)
    if as_json:
        common.print_json(found.summary())
        return
    for table in (found.table(), found.cross_play_table()):
        if len(table):
            common.print_frame(table)


@click.command()
@click.argument("strategy")
@click.argument("dataset_id", metavar="ID")
@click.option("--scenario", default="open_market")
@click.option("--seat", help="[default: the first that it plays]")
@click.option("--seeds", default="0:100", metavar="A:B", callback=_seed_range)
def dataset(strategy: str, dataset_id: str, scenario: str, seat: str | None, seeds: range) -> None:
    """Write a strategy's play as a Minari dataset."""
    from agents import catalogue
    from agents.learning.datasets import write_dataset

    with catalogue.blaming([strategy]):
        written = write_dataset(strategy, dataset_id, scenario, seat, progress_bar(seeds, len(seeds)))
    echo(f"Wrote {written.total_steps:,} steps. Load them with minari.load_dataset({dataset_id!r}).")


COMMANDS = (train, export, tune, evaluate, explain, benchmark, dataset)
