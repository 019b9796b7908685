"""Trained policies as they play: their files and networks, which need neither Ray nor torch."""
