"""What is played: the scenario schema, the bundled scenarios, workloads and readers for real files."""

from scenarios.errors import InputError
from scenarios.loading import load, names
from scenarios.schema.scenario import Scenario

__all__ = ["InputError", "Scenario", "load", "names"]
