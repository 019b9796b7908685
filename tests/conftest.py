import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from agents.cli import main

DATA = Path(os.environ.get("GPU_MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public traces are not in {DATA}; set GPU_MARKET_DATA to their folder")
    return DATA


class Command:
    """Runs gpu-market in this process."""

    def __call__(self, *arguments):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        """The one line that a failing command prints."""
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 1, result.output
        (line,) = result.stderr.splitlines()
        return line


@pytest.fixture
def cli():
    return Command()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write
