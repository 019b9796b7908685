"""Finds the mechanism or scheduler that a scenario names, and clears a tick's orders with it."""
