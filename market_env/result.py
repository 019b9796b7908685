"""A public path to `market_env.records.result`."""

from market_env.records.result import Result

__all__ = ["Result"]
