"""The scenario format, one module for each part."""
