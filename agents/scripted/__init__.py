"""The bundled strategies. A new file here is a new strategy, named after the file."""
