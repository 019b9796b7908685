import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from agents.cli import main

SHARED = Path(__file__).parents[2] / "shared"


def outside_folder(variable, name, what):
    folder = Path(os.environ.get(variable, SHARED / name))
    if not folder.is_dir():
        pytest.skip(f"{what} are not in {folder}; set {variable} to their folder")
    return folder


@pytest.fixture
def data():
    return outside_folder("GPU_MARKET_DATA", "data", "the public traces")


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
