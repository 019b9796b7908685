"""Who plays, and what sets them playing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.analysis.equilibria import equilibrium
    from agents.analysis.evaluation import evaluate, sweep
    from agents.analysis.explanation import explain
    from agents.environments import env, parallel_env
    from agents.learning.policy import as_strategy
    from agents.match import Match, play
    from agents.strategy import Strategy, tunable

__all__ = [
    "Match", "Strategy", "as_strategy", "env", "equilibrium", "evaluate", "explain", "parallel_env", "play", "sweep",
    "tunable",
]  # fmt: skip

# Imported on first use, so that `gpu-market --help` is quick.
_HOMES = {
    "match": ("Match", "play"),
    "strategy": ("Strategy", "tunable"),
    "environments": ("env", "parallel_env"),
    "learning.policy": ("as_strategy",),
    "analysis.evaluation": ("evaluate", "sweep"),
    "analysis.equilibria": ("equilibrium",),
    "analysis.explanation": ("explain",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"agents.{module}"), name)
    raise AttributeError(f"module 'agents' has no attribute {name!r}")
