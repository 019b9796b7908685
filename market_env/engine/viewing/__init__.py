"""Builds each seat's view of the game."""
