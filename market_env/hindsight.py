"""A public path to `market_env.analysis.hindsight`."""

from market_env.analysis.hindsight import hindsight_bound

__all__ = ["hindsight_bound"]
