"""What is printed: a user's text stays text, and a command works when it is pasted."""

import logging
import re
import shlex
from pathlib import Path

import click

# Control characters but for tabs and line ends, and those that reorder text.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """With each character that a terminal would obey written out, as in \\x1b."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def echo(text: object, err: bool = False, nl: bool = True) -> None:
    """As `click.echo`, through `plain`."""
    click.echo(plain(text), err=err, nl=nl)


def command(name: str, path: Path) -> str:
    """One of our commands, on a file."""
    argument = f"./{path}" if str(path).startswith("-") else str(path)
    return shlex.join(["gpu-market", name, argument])


class PlainFormatter(logging.Formatter):
    """Passes warnings through `plain`."""

    def format(self, record: logging.LogRecord) -> str:
        """The message alone, without its level."""
        return plain(super().format(record))
