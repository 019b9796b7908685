"""run, replay and list."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agents.cli import common
from agents.cli.terminal import echo

if TYPE_CHECKING:
    from market_env.records.result import Result
    from scenarios.schema.scenario import Scenario


def _scenario(
    name: str | None,
    changes: dict[str, Any],
    jobs: Path | None,
    requests: Path | None,
    gpus: int | None,
    **reading: Any,
) -> tuple["Scenario", list[str]]:
    """With notes on what was read and assumed."""
    from scenarios.loading import load, nodes_of

    if jobs is not None:
        if name or requests:
            raise click.UsageError("--jobs makes its own scenario; change it with --set, or edit what `import` writes")
        from scenarios.from_data import log_scenario
        from scenarios.readers.any_file import read_job_log

        return log_scenario(read_job_log(jobs, **reading), gpus, changes)
    scenario = load(name or ("static_workload" if requests else "baseline"), changes)
    notes = []
    if gpus is not None:
        if len(scenario.pools) > 1:
            raise click.UsageError("--gpus suits one GPU type; use --set nodes.0.count=N")
        scenario = load(
            scenario, {"nodes": [scenario.nodes[0].model_dump() | node_group for node_group in nodes_of(gpus)]}
        )
    if requests is not None:
        from scenarios.from_data import row_count_note, trace_overrides
        from scenarios.readers.formats.requests import read_requests

        trace = read_requests(requests, **reading)
        budget = {} if name else {"seats.tenant_0.budget": 1e9}
        played = budget | trace_overrides(trace, scenario)
        scenario = load(scenario, {key: value for key, value in played.items() if key not in changes})
        notes.append(row_count_note(trace))
    return scenario, notes + scenario.drawn_notes


def _show(result: "Result", notes: list[str]) -> None:
    echo(repr(result))
    seats = result.summary["seats"]
    specs = result.scenario.seats
    common.print_table(
        ("seat", "team", "strategy", "reward ($)", "spent ($)", "GPU-hours", ""),
        [
            (
                name,
                specs[name].label,
                outcome["strategy"],
                outcome["reward"],
                outcome["spent"],
                outcome["gpu_hours"],
                "bankrupt" * outcome["bankrupt"],
            )
            for name, outcome in seats.items()
        ],
    )
    for name, outcome in seats.items():
        if served := outcome.get("requests"):
            counts = ", ".join(f"{served[key]:,} {key}" for key in ("arrived", "served", "dropped", "waiting"))
            echo(f"{name}'s requests: {counts}; {served['slo_compliance']:.1%} within the SLO")
    for note in notes:
        echo(note)


def _save(result: "Result", out: Path, notes: list[str]) -> None:
    from market_env.viewer.report import write_report

    if aside := result.save(out):
        echo(f"{out} held another episode, which is now in {aside}.", err=True)
    echo(f"Report: {write_report(result, out / 'report.html', notes)}", err=True)


@click.command()
@click.argument("scenario", required=False)
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option(
    "--seat",
    "seats",
    multiple=True,
    metavar="SEAT=STRATEGY",
    callback=common.pairs,
    help="A name, a .py file or a policy.",
)
@common.mechanism
@common.changes
@click.option("--jobs", type=common.FILE, help="Play a whole job log or workflow.")
@common.reading
@click.option("--requests", type=common.FILE, help="Send an Azure or Mooncake trace to the service.")
@common.gpus
@click.option("--out", type=common.FOLDER, help="Write the episode's tables and an HTML report.")
@click.option("--focus", type=common.FILE, help="Write the charges as FOCUS 1.0 CSV.")
@click.option("--live", nargs=2, metavar="URL MODEL", help="Time a sample of the requests on this real server.")
@click.option("--live-tokens", type=click.IntRange(1), default=100_000, help="The most that it sends and asks for.")
@click.option("--live-scale", type=click.FloatRange(0.001, 1), default=1.0, help="Shortens those requests.")
@common.key_variable
@common.as_json
def run(
    scenario: str | None,
    seed: int,
    seats: dict[str, str],
    mechanism: str | None,
    changes: dict[str, str],
    out: Path | None,
    focus: Path | None,
    as_json: bool,
    live: tuple[str, str] | None,
    live_tokens: int,
    live_scale: float,
    key_variable: str,
    **sources: Any,
) -> None:
    """Play one episode of SCENARIO, a bundled name or a YAML file (default: baseline)."""
    from agents.catalogue import blaming
    from agents.match import play
    from market_env.clearing.resolving import under
    from market_env.records.folder import RECORD_FOLDER
    from scenarios.files import to_csv
    from scenarios.outputs import check_file, check_folder, write_output

    inputs = [scenario, mechanism, sources["jobs"], sources["requests"], *seats.values()]
    if focus:
        check_file(focus, inputs)
    if out:
        check_folder(out, RECORD_FOLDER, inputs)
    loaded, notes = _scenario(scenario, common.overrides(changes), **sources)
    loaded = under(loaded, mechanism)
    backend = None
    if live:
        from agents.llm.live import Live, Server

        backend = Live(Server(*live, key_variable=key_variable), live_tokens, scale=live_scale)
    with blaming(seats.values()):
        result = play(loaded, seed, seats, record=bool(out or focus), serving_backend=backend)
    notes += result.summary["warnings"]
    if as_json:
        common.print_json(result.summary | {"notes": notes})
    else:
        _show(result, notes)
        if any(spec.organisation and spec.organisation.teams for spec in loaded.seats.values()):
            from market_env.records.billing import SHOWBACK, showback_rows

            common.print_table(("showback", *SHOWBACK[1:]), showback_rows(result.rows("seats")))
    if focus:
        write_output(focus, to_csv(result.focus()))
    if out:
        _save(result, out, notes)


@click.command()
@click.argument("folder", type=common.FOLDER)
@click.option("--episode", type=int, help="In a tournament's folder, the episode's number.")
@click.option("--out", type=common.FOLDER, help="Write the episode's tables and an HTML report.")
@click.option("--mechanism", metavar="FILE.py", help="The mechanism's file, if it was played under your own.")
@common.custody
@common.as_json
def replay(
    folder: Path, episode: int | None, out: Path | None, mechanism: str | None, as_json: bool, **allowed: Any
) -> None:
    """Play a recorded episode again, and confirm the same result."""
    from market_env.records.result import Result

    if out and out.resolve() == folder.resolve():
        raise click.ClickException(f"{out} is this command's input; choose another place for the output")
    if episode is not None:
        from agents.tournament.holding import custody_for
        from agents.tournament.launcher import close_launchers
        from agents.tournament.replaying import replay_episode

        click.get_current_context().call_on_close(close_launchers)
        result, same = replay_episode(folder, episode, mechanism, custody_for(0.0, **allowed))
    elif (folder / "tournament.json").exists():
        raise click.UsageError(f"{folder} holds a tournament; choose one of its episodes with --episode")
    else:
        result = Result.load(folder)
        same = result.agrees_with(result.replay(mechanism))
    if not same:
        raise click.ClickException(f"{folder}: the replay differs from the record")
    if as_json:
        common.print_json(result.summary | {"same": True})
    else:
        _show(result, ["The replay gives the same result as the record."])
    if out:
        _save(result, out, [])


@click.command("list")
@common.as_json
def list_(as_json: bool) -> None:
    """Show the bundled scenarios, games, strategies, mechanisms and tasks."""
    import scenarios
    from agents import catalogue
    from agents.games import GAMES
    from agents.games.references import references
    from agents.llm.tasks import TASKS
    from market_env.clearing.registry import MECHANISMS, description
    from market_env.plots.numbers import money

    recipes = {name: catalogue.Recipe(name) for name in catalogue.names()}
    listing = {
        "scenarios": {name: scenarios.load(name).description for name in scenarios.names()},
        "strategies": {
            name: f"({bundled.roles[0] if len(bundled.roles) == 1 else 'any'}) {bundled.maker.__doc__.splitlines()[0]}"
            for name, bundled in recipes.items()
        },
        "mechanisms": {name: description(name) for name in MECHANISMS},
    }
    if as_json:
        games = {game: references(game) for game in GAMES}
        common.print_json(listing | {"games": games, "tasks": [task.listing() for task in TASKS.values()]})
        return
    listing["games"] = {
        game: ", ".join(f"{name} {money(dollars)}" for name, dollars in references(game).items()) for game in GAMES
    }
    listing["tasks"] = {name: task.about for name, task in TASKS.items()}
    for kind, described in listing.items():
        common.print_table((kind, ""), described.items())


COMMANDS = (run, replay, list_)
