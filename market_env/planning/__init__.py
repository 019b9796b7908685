"""Bounds and experiments that use the engine without playing it."""
