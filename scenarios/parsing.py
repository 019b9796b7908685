"""Parses users' YAML within limits, and checks fields against a schema with one line for the first fault."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import Node, ScalarNode

from scenarios.errors import InputError
from scenarios.files import read_text

MAX_YAML_BYTES = 2_000_000  # long job lists belong in a CSV beside the scenario
MAX_YAML_VALUES = 500_000  # aliases can make a short file expand without end
MAX_YAML_DEPTH = 50

M = TypeVar("M", bound=BaseModel)


def read_yaml(path: Path) -> Any:
    """What a YAML or JSON file holds."""
    return parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))


def validate(model: type[M], fields: Any, source: str) -> M:
    """Validate, and turn the first complaint into one line."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            cause = "unknown key"
        elif first["type"] != "value_error" and isinstance(first["input"], str | int | float):
            cause += f", got {first['input']!r}"
        place = ".".join(str(part) for part in first["loc"])
        raise InputError(": ".join(part for part in (source, place, cause) if part)) from None


def _expanded_values(node: Node, known: dict[int, int], depth: int = 0) -> int:
    """How many values a node holds once aliases and merge keys are written out, without writing them out."""
    if depth > MAX_YAML_DEPTH:
        raise RecursionError
    if id(node) not in known:
        items = [] if isinstance(node, ScalarNode) else node.value
        children = [part for item in items for part in (item if isinstance(item, tuple) else [item])]
        known[id(node)] = 1 + sum(_expanded_values(child, known, depth + 1) for child in children)
    return known[id(node)]


def parse_yaml(text: str, source: str) -> Any:
    """What the text holds. `source` names it in an error."""
    too_many = InputError(f"{source}: past the limit of {MAX_YAML_VALUES:,} values")
    if text.count(",") + text.count("- ") > MAX_YAML_VALUES:  # parsing that many takes long
        raise too_many
    too_deep = InputError(f"{source}: nested past the limit of {MAX_YAML_DEPTH} levels")
    if re.search(rf"(?:[\[{{]\s*){{{MAX_YAML_DEPTH + 1}}}", text):  # likewise
        raise too_deep
    try:
        yaml = YAML(typ="safe", pure=True)
        root = yaml.compose(text)
        if root is not None and _expanded_values(root, {}) > MAX_YAML_VALUES:
            raise too_many
        return None if root is None else yaml.constructor.construct_document(root)
    except RecursionError:
        raise too_deep from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", None) or error).split())
        raise InputError(f"{source}: {f'line {mark.line + 1}: ' if mark else ''}{cause}") from None
