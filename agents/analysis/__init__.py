"""Many episodes: evaluation, tuning, exploit search and equilibria."""
