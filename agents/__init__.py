"""Who plays, and what sets them playing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.analysis.equilibria import equilibrium
    from agents.analysis.evaluation import evaluate, sweep
    from agents.match import Match, play
    from agents.strategy import Strategy, tunable

__all__ = ["Match", "Strategy", "equilibrium", "evaluate", "play", "sweep", "tunable"]

# Imported on first use, so that `gpu-market --help` is quick.
_HOMES = {
    "match": ("Match", "play"),
    "strategy": ("Strategy", "tunable"),
    "analysis.evaluation": ("evaluate", "sweep"),
    "analysis.equilibria": ("equilibrium",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"agents.{module}"), name)
    raise AttributeError(f"module 'agents' has no attribute {name!r}")
