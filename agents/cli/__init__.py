"""The `gpu-market` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
from typing import Any

import click

from agents.cli import cluster, compete, data, language, learn, mechanisms, play, serving
from agents.cli.examples import add_examples
from agents.cli.terminal import PlainFormatter, plain


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """Bad input is one line, not a traceback."""
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except click.ClickException as error:
            error.message = plain(error.message)  # type: ignore[misc]
            raise
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(plain(cause)) from None
        except ValueError as error:
            from scenarios.errors import InputError

            if not isinstance(error, InputError):
                raise
            raise click.ClickException(plain(" ".join(str(error).splitlines()))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="gpu-market")
def main() -> None:
    """A simulator of a GPU-capacity market. Start with `gpu-market run`."""
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # arrays are small, and workers fill the cores
        os.environ.setdefault(variable, "1")
    if logging.lastResort:
        logging.lastResort.setFormatter(PlainFormatter())


for command in (
    *play.COMMANDS,
    *data.COMMANDS,
    *cluster.COMMANDS,
    *learn.COMMANDS,
    *compete.COMMANDS,
    *mechanisms.COMMANDS,
    *language.COMMANDS,
    serving.serving,
):
    main.add_command(command)
add_examples(main)
