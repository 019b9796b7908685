"""Nodes, placement, power and heat."""
