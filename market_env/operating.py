"""A public path to `market_env.plans.operating`."""

from market_env.plans.operating import follow_tariff, keep_cool

__all__ = ["follow_tariff", "keep_cool"]
