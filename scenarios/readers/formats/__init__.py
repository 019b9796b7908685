"""One file for each format. Its `read(source)` returns None for another's file, and a lower `RANK` is asked first."""
