"""An episode's tables, in memory and on disk."""
