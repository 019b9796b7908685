"""A GPU from a YAML file of datasheet figures."""

from pathlib import Path

from scenarios.hardware import GPUS
from scenarios.parsing import read_yaml, validate
from scenarios.schema.datasheet import Datasheet


def gpu_from(text: str, folder: Path = Path()) -> str:
    """A GPU's name as it is, or the name of the GPU whose datasheet is at that path."""
    if text in GPUS or Path(text).suffix.lower() not in (".yaml", ".yml"):
        return text
    path = folder / text
    return validate(Datasheet, read_yaml(path), str(path)).register()
