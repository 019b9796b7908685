"""Who plays, and what sets them playing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.analysis.benchmarking import benchmark
    from agents.analysis.branching import what_if
    from agents.analysis.equilibria import equilibrium
    from agents.analysis.evaluation import evaluate, sweep
    from agents.analysis.explanation import explain
    from agents.comparison.compare import compare
    from agents.environments import env, parallel_env
    from agents.learning.datasets import write_dataset
    from agents.learning.train import train
    from agents.match import Match, play
    from agents.policies.as_strategy import as_strategy
    from agents.strategy import Strategy, tunable
    from agents.tournament.holding import run_tournament
    from agents.twin.capacity import capacity
    from agents.twin.fit import fit
    from agents.vector import vector_env

__all__ = [
    "Match", "Strategy", "as_strategy", "benchmark", "capacity", "compare", "env", "equilibrium", "evaluate", "explain",
    "fit", "parallel_env", "play", "run_tournament", "sweep", "train", "tunable", "vector_env", "what_if",
    "write_dataset",
]  # fmt: skip

# Imported on first use, so that `gpu-market --help` is quick.
_HOMES = {
    "match": ("Match", "play"),
    "strategy": ("Strategy", "tunable"),
    "environments": ("env", "parallel_env"),
    "policies.as_strategy": ("as_strategy",),
    "analysis.evaluation": ("evaluate", "sweep"),
    "analysis.benchmarking": ("benchmark",),
    "analysis.branching": ("what_if",),
    "analysis.equilibria": ("equilibrium",),
    "analysis.explanation": ("explain",),
    "learning.train": ("train",),
    "tournament.holding": ("run_tournament",),
    "vector": ("vector_env",),
    "learning.datasets": ("write_dataset",),
    "twin.fit": ("fit",),
    "twin.capacity": ("capacity",),
    "comparison.compare": ("compare",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"agents.{module}"), name)
    raise AttributeError(f"module 'agents' has no attribute {name!r}")
