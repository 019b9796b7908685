from .analysis.benchmarking import benchmark
from .analysis.branching import what_if
from .analysis.equilibria import equilibrium
from .analysis.evaluation import evaluate, sweep
from .analysis.explanation import explain
from .analysis.measures import exploitability
from .cluster_study.comparison.compare import compare
from .cluster_study.twin.capacity import capacity
from .cluster_study.twin.fit import fit
from .environments import env, parallel_env
from .games.references import collusion_index, references
from .learning.config import ppo_config
from .learning.datasets import write_dataset
from .learning.train import train
from .match import Match, play
from .policies.as_strategy import as_strategy
from .strategy import Strategy, tunable
from .tournament.holding import run_tournament
from .vector import vector_env

__all__ = [
    "Match",
    "Strategy",
    "as_strategy",
    "benchmark",
    "capacity",
    "collusion_index",
    "compare",
    "env",
    "equilibrium",
    "evaluate",
    "explain",
    "exploitability",
    "fit",
    "parallel_env",
    "play",
    "ppo_config",
    "references",
    "run_tournament",
    "sweep",
    "train",
    "tunable",
    "vector_env",
    "what_if",
    "write_dataset",
]
