"""Tournaments, exploit search and checks on an entry."""
