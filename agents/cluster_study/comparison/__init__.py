"""One log under quotas and under markets."""
