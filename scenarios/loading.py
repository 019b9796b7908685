"""Finds a scenario, applies overrides, reads the files that it names and validates the result."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from scenarios.counting import with_counted_seats
from scenarios.errors import InputError, unknown
from scenarios.parsing import read_yaml, validate
from scenarios.schema.scenario import Scenario

BUNDLED = Path(__file__).parent / "bundled"

NAMES_IN_VERSION_1 = {"open_market": "thin_market"}  # what a file of that format meant by `extends`

ScenarioLike = str | Path | Scenario | Mapping[str, Any]


@cache
def names() -> tuple[str, ...]:
    """The names of the bundled scenarios, in alphabetical order."""
    return tuple(sorted(path.stem for path in BUNDLED.glob("*.yaml")))


def load(scenario: ScenarioLike = "baseline", overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Find and check a scenario.

    Args:
        scenario: A bundled name, a YAML file, a Scenario or a mapping of its fields.
        overrides: Changes to its fields, such as {"market.reserve": 2}.

    Returns:
        The scenario, with the files that it names read in.

    Raises:
        InputError: With the field and the cause, if it is not valid or is past a limit.
    """
    if isinstance(scenario, Mapping):
        return build(dict(scenario), str(scenario.get("name", "scenario")), overrides)
    if isinstance(scenario, Scenario):
        if not overrides:
            return scenario
        changed = build(scenario.model_dump(mode="json", exclude_defaults=True), scenario.source, overrides)
        keeps_code = scenario.own_mechanism is not None and "market.mechanism" not in overrides
        return changed.under(scenario.market.mechanism, scenario.own_mechanism) if keeps_code else changed
    if not overrides and scenario in names():
        return _bundled(str(scenario))
    return build(read_fields(scenario), str(scenario), overrides)


@cache
def _bundled(name: str) -> Scenario:
    return build(read_fields(name), name)


def build(fields: dict[str, Any], source: str, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """A scenario from its fields and some overrides. `source` names it in an error."""
    overrides = overrides or {}
    # A new strategy drops its seat's parameters, so those that are meant for it must come after it.
    for key, value in sorted(overrides.items(), key=lambda override: ".params" in override[0]):
        try:
            fields = _with(fields, key.split("."), value)
        except (ValueError, IndexError):
            raise InputError(f"{source}: {key}: there is no such item in the list") from None
    fields = with_counted_seats(fields, source)
    scenario = validate(Scenario, _read_named_files(fields, Path()), source)
    scenario._source = source
    return scenario


def nodes_of(gpus: int) -> list[dict[str, int]]:
    """Nodes of eight, and one for the rest."""
    return [{"count": count, "gpus": size} for count, size in ((gpus // 8, 8), (1, gpus % 8)) if count and size]


def read_fields(scenario: str | Path, folder: Path = Path(), depth: int = 0) -> dict[str, Any]:
    """A scenario's fields before validation, merged over those of the scenario that it `extends`."""
    path = BUNDLED / f"{scenario}.yaml" if scenario in names() else folder / scenario
    if not path.exists() and not path.suffix:
        raise InputError(unknown("scenario", str(scenario), names()))
    fields = read_yaml(path)
    if not isinstance(fields, dict):
        raise InputError(f"{path}: a scenario is a mapping of keys to values")
    fields = dict(_read_named_files({"name": path.stem, **fields}, path.parent))
    if "extends" not in fields:
        return fields
    if depth > 8:
        raise InputError(f"{path}: extends: the files extend each other in a circle")
    base = str(fields.pop("extends"))
    if fields.get("version") == 1:
        base = NAMES_IN_VERSION_1.get(base, base)
    inherited = read_fields(base, path.parent, depth + 1)
    if base == "open_market":  # a file that extends the flagship wants its world, and says for itself who learns
        del inherited["learners"]
    merged: dict[str, Any] = _merged(inherited, fields)
    return merged


def _merged(base: Any, changes: Any) -> Any:
    """Mappings merge, null removes a key, and anything else replaces."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    base = _without_old_params(base, changes)
    both = base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if value is not None}


def _without_old_params(fields: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A strategy that is swapped in does not inherit the old one's parameters."""
    if "strategy" in changes and changes["strategy"] != fields.get("strategy"):
        return {key: value for key, value in fields.items() if key != "params"}
    return fields


def _with(node: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    if isinstance(node, list):
        items = list(node)
        items[int(path[0])] = _with(items[int(path[0])], path[1:], value)
        return items
    fields = node if isinstance(node, dict) else {}
    if isinstance(node, int | float):  # shorthand for a signal with that mean
        fields = {"mean": node}
    if len(path) == 1:
        fields = _without_old_params(fields, {path[0]: value})
    missing_part: Any = [{}] if path[1:2] == ["0"] else None
    changed = fields | {path[0]: _with(fields.get(path[0], missing_part), path[1:], value)}
    return {key: item for key, item in changed.items() if item is not None}


def _read_named_files(node: Any, folder: Path, trail: tuple[str, ...] = ()) -> Any:
    """Replace paths with what the files hold, so that a Scenario stands alone."""
    if isinstance(node, dict):
        read = {}
        if trail[-1:] == ("service",) and isinstance(node.get("trace"), str):
            from scenarios.readers.formats.requests import read_requests

            read = read_requests(folder / node["trace"], has_options=False).service_fields
        rest = {key: value for key, value in node.items() if not (read and key == "trace")}
        return read | {key: _read_named_files(value, folder, (*trail, key)) for key, value in rest.items()}
    if isinstance(node, list) and trail == ("jobs",):
        return [
            _read_named_files(job, folder, ("job",))
            if isinstance(job, dict) and job.keys() & {"batch", "deploy"}
            else job
            for job in node
        ]
    if isinstance(node, list | tuple) and trail[-1:] in (("arrivals",), ("graphs",)):
        return [_read_named_files(item, folder, (*trail, "*")) for item in node]
    if isinstance(node, Path):
        node = str(node)
    if not isinstance(node, str):
        return node
    match trail:
        case ("jobs",):
            from scenarios.readers.formats.job_table import read_listed_jobs

            return read_listed_jobs(folder / node)
        case (*_, "graphs", "*"):
            from scenarios.readers.any_file import read_stages

            return read_stages(folder / node)
        case ("market", "reserve" | "term_reserve") if Path(node).suffix == ".json":
            from scenarios.readers.formats.prices import read_prices

            return read_prices(folder / node).signal
        case (*_, "service" | "self_hosted" | "batch" | "deploy", "model"):
            from scenarios.readers.models.reading import model_from

            return model_from(node, folder)
        case (*_, "service" | "self_hosted", "profile"):
            return read_yaml(folder / node)
    return node
