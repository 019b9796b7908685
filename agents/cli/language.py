"""task and serve: the commands for language models."""

import click

from agents.cli import common
from agents.cli.terminal import echo
from agents.progress import progress_bar


@click.command()
@click.argument("task_id", metavar="TASK")
@click.argument("strategy", required=False)
@click.option("--seed", type=click.IntRange(0), default=0, help="The first.")
@click.option("--episodes", type=click.IntRange(1, 100_000), default=1)
@common.as_json
def task(task_id: str, strategy: str | None, seed: int, episodes: int, as_json: bool) -> None:
    """Score a strategy, such as `llm`, on a short task. With none, show the task as a model sees it."""
    from agents import catalogue
    from agents.llm import order_json, tasks
    from agents.order_fields import open_orders

    chosen_task = tasks.task_named(task_id)
    seeds = range(seed, seed + episodes)
    if strategy is None:
        episode = tasks.TaskEpisode(task_id, seed)
        schema = order_json.order_schema(open_orders(episode.view))
        common.print_json({"text": episode.text, "schema": schema}) if as_json else echo(episode.text)
        return
    with catalogue.blaming([strategy]):
        outcomes = [tasks.played(chosen_task, at, strategy) for at in progress_bar(seeds, episodes)]
    scores = [tasks.score(chosen_task, at, outcome) for at, outcome in zip(seeds, outcomes)]
    if as_json:
        common.print_json({"task": task_id, "score": sum(scores) / episodes, "scores": scores})
    else:
        echo(
            f"Mean score {sum(scores) / episodes:.2f}."
            if episodes > 1
            else tasks.feedback(chosen_task, seed, *outcomes)
        )


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8000)
@click.option("--host", default="127.0.0.1", help="There is no authentication, so take care with any other.")
@click.option("--sessions", type=click.IntRange(1, 10_000), default=256, help="The most at once.")
@click.option("--idle-s", type=click.FloatRange(0.1), default=300.0, help="A session that is silent so long is closed.")
def serve(port: int, host: str, sessions: int, idle_s: float) -> None:
    """Serve the tasks as an OpenEnv environment."""
    from agents.llm.extra import require_llm_extra

    require_llm_extra("openenv")
    from agents.llm.server import server

    server(host, port, sessions, idle_s).run()


COMMANDS = (task, serve)
