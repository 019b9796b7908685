"""The panels of the `full` spaces, one to a file."""
